"""Each rule of tools/check_intel_isa.py can fail. These need no ocloc."""

import struct

import check_intel_driver
import check_intel_isa as check
import debian_packages
import ocloc
import pytest
from intel_gpus import GPUS
from intel_isa import Module, Report, division_faults, read_report, violations

GPU = {gpu.name.split("-")[0]: gpu for gpu in GPUS}
PLAIN, NAMED = "spirv/sum_f4_f4_short_rows", "xe/sum_loaded_f4_cooperative"
CLEAN = Report(16, 0, 2080, False, 0, 1, 0)

# In the form that ocloc 26.27 writes, cut short.
METADATA = """\
kernels:
  - name:            Intel_Symbol_Table_Void_Program
    execution_env:
      simd_size:       8
  - name:            __sycl_kernel_{kernel}
    execution_env:
      barrier_count:   {barriers}
      simd_size:       16
      slm_size:        2080
{more}\
    payload_arguments:
      - arg_type:        arg_bypointer
        size:            8
"""
BUFFER = """\
    per_thread_memory_buffers:
      - type:            scratch
        usage:           single_space
        size:            1024
"""
WAIT = "(W)     sync.bar                             {}\n"


def compiled(name, *, barriers=1, more="", assembly=""):
    metadata = METADATA.format(kernel=Module.named(name).kernel, barriers=barriers, more=more)
    return ocloc.Compiled(metadata, WAIT.format("null") + WAIT.format("0x0") + assembly)


def spirv_with_float(bits):
    return struct.pack("<10I", 0x07230203, 0x10400, 0, 2, 0, 2 << 16 | 17, 6, 3 << 16 | 22, 1, bits)


@pytest.mark.parametrize(
    ("name", "gpu", "changes", "fault"),
    [
        (PLAIN, "pvc", {"simd_width": 32}, "SIMD32"),
        (PLAIN, "acm", {"scratch_bytes": 32}, "spills"),
        ("spirv/sum_f8_f8_parallel", "mtl", {"scratch_bytes": 32}, "spills"),
        ("spirv/variance_f4_f4_parallel", "mtl", {"scratch_bytes": 32}, "spills"),
        ("spirv/variance_f8_f8_parallel", "bmg", {"scratch_bytes": 32}, "spills"),
        ("spirv/gemm_f4_f4_teams1", "mtl", {"scratch_bytes": 32}, "spills"),
        ("spirv/sum_loaded_f4_scans@along", "tgllp", {"scratch_bytes": 32}, "spills"),
        ("spirv/sum_loaded_f8_windows@along", "mtl", {"scratch_bytes": 32}, "spills"),
        ("spirv/generated2_loaded_u4_scans@dense_along", "mtl", {"scratch_bytes": 32}, "spills"),
        (PLAIN, "mtl", {"slm_bytes": 65537}, "SLM"),
        (PLAIN, "pvc", {"slm_bytes": 131073}, "SLM"),
        (PLAIN, "mtl", {"fp64_instructions": 1}, "fp64 instructions"),
        ("spirv/sum_u8_u8_parallel", "pvc", {"declares_fp64": True}, "fp64 type"),
        (NAMED, "pvc", {"barriers": 32}, "lacks named"),
        (NAMED, "bmg", {"named_waits": 1}, "lacks named"),
        (PLAIN, "pvc", {"barriers": 32}, "has named"),
        (PLAIN, "bmg", {"named_waits": 1}, "has named"),
    ],
)
def test_a_violation_is_found(name, gpu, changes, fault):
    (found,) = violations(Module.named(name), GPU[gpu], CLEAN._replace(**changes))
    assert fault in found


@pytest.mark.parametrize(
    ("name", "gpu", "changes"),
    [
        (PLAIN, "mtl", {"slm_bytes": 65536}),
        (PLAIN, "pvc", {"fp64_instructions": 200}),
        (NAMED, "bmg", {"barriers": 32, "named_waits": 1}),
        ("spirv/gemm_mixed_f4_teams1", "pvc", {"scratch_bytes": 32}),
        ("spirv/variance_i8_i8_parallel", "mtl", {"scratch_bytes": 32, "declares_fp64": True}),
        ("spirv/sum_i1_f8_parallel", "mtl", {"fp64_instructions": 1, "declares_fp64": True}),
    ],
)
def test_what_is_allowed(name, gpu, changes):
    assert violations(Module.named(name), GPU[gpu], CLEAN._replace(**changes)) == []


@pytest.mark.parametrize(
    ("output", "changes"),
    [
        ({}, {}),
        ({"more": "      spill_size:      768\n" + BUFFER}, {"scratch_bytes": 768}),
        ({"more": "      private_size:    512\n"}, {"scratch_bytes": 512}),
        ({"more": BUFFER}, {"scratch_bytes": 1024}),
        ({"assembly": "mov (1|M0)  r1.7<1>:df  1.0:df\n"}, {"fp64_instructions": 1}),
        ({"barriers": 32, "assembly": WAIT.format("f3.0:uw")}, {"barriers": 32, "named_waits": 1}),
    ],
)
def test_the_compilers_output_is_read(output, changes):
    report = read_report(Module.named(PLAIN), spirv_with_float(32), compiled(PLAIN, **output))
    assert report == CLEAN._replace(**changes)


@pytest.mark.parametrize(
    ("gpu", "assembly", "faults"),
    [
        ("pvc", " math.invm \n math.rsqtm ", []),
        ("bmg", " math.inv \n math.rsqtm ", ["divides inexactly"]),
        ("ptl", " math.invm \n math.sqt ", ["takes roots inexactly"]),
        ("acm", " math.inv \n mad \n mad ", []),
        ("tgllp", " math.inv \n mad ", ["divides inexactly"]),
    ],
)
def test_inexact_division_is_found(gpu, assembly, faults):
    by_default = compiled(PLAIN, assembly=" math.inv \n mad ")
    assert division_faults(GPU[gpu], compiled(PLAIN, assembly=assembly), by_default) == faults


def test_a_double_in_the_spirv_is_seen():
    assert read_report(Module.named(PLAIN), spirv_with_float(64), compiled(PLAIN)).declares_fp64


def test_metadata_without_the_kernel_is_an_error():
    with pytest.raises(ValueError, match="does not describe"):
        read_report(Module.named(PLAIN), spirv_with_float(32), compiled(NAMED))


@pytest.mark.backend("sycl")
def test_the_sample_has_every_kind_of_kernel_on_every_gpu():
    def kinds(modules):
        return {
            (m.target, m.operator, m.kind, gpu) for m in modules for gpu in GPUS if m.runs_on(gpu)
        }

    modules = check.intel_modules(check._native.image_names())
    assert {module.target for module in modules} == {"spirv", "xe"}
    assert kinds(check.sample(modules)) == kinds(modules)


class FakeOcloc:
    def __init__(self, output):
        self.output = output

    def version(self):
        return "0"

    def compile(self, module, device, flags):
        if self.output is None:
            raise debian_packages.CommandFailed("a crash")
        return self.output


@pytest.mark.parametrize(
    ("names", "only", "output", "status", "text"),
    [
        ([PLAIN, NAMED], PLAIN, compiled(PLAIN), 0, "6 compilations"),
        ([PLAIN, NAMED], PLAIN, compiled(PLAIN, more=BUFFER), 1, "6 violations"),
        ([PLAIN, NAMED], NAMED, compiled(NAMED), 1, "3 violations"),
        ([PLAIN, NAMED], PLAIN, None, 1, "a crash"),
        ([PLAIN, NAMED], "misspelt", None, 1, "no module's name"),
        ([PLAIN], PLAIN, compiled(PLAIN), 1, "no xe modules"),
    ],
    ids=["clean", "spill", "no barrier", "crash", "no match", "no target"],
)
def test_the_exit_status(monkeypatch, capsys, names, only, output, status, text):
    monkeypatch.setattr(check, "find_ocloc", lambda: FakeOcloc(output))
    monkeypatch.setattr(check._native, "image_names", lambda: names)
    monkeypatch.setattr(check, "example_image", lambda *_: spirv_with_float(32))
    assert check.main(["--only", only]) == status
    assert text in capsys.readouterr().out


@pytest.mark.parametrize("tool", [check, check_intel_driver], ids=["ISA", "driver"])
def test_a_failed_fetch_skips_loudly_and_leaves_nothing(monkeypatch, capsys, tmp_path, tool):
    def unpack(packages, root, *source):
        (root / "usr").mkdir()
        raise debian_packages.CommandFailed("the mirror is down")

    monkeypatch.delenv("DPREDUCE_OCLOC", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(debian_packages, "unpack", unpack)
    assert tool.main([]) == 0
    printed = capsys.readouterr().out
    assert "SKIPPED" in printed and "the mirror is down" in printed
    assert [path.name for path in (tmp_path / "dpreduce").iterdir()] == ["intel-gpu.lock"]


def test_a_wrong_override_fails_instead_of_skipping(monkeypatch, tmp_path):
    monkeypatch.setenv("DPREDUCE_OCLOC", str(tmp_path / "absent"))
    assert check.main([]) == 1
