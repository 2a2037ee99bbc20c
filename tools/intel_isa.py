"""Reads what Intel's GPU compiler made of a module, and judges it."""

import re
from typing import NamedTuple

from intel_gpus import Gpu
from link_every_module import declares_fp64
from ocloc import Compiled

from dpreduce._core.devices import ARCHITECTURES
from dpreduce._kernels import matrix_shapes
from dpreduce._kernels.catalogue import GENERATED, LOADED, MAP, MIXED
from dpreduce._kernels.framed_catalogue import RUNNING
from dpreduce._kernels.operators import NORMALISERS, OPERATORS, uses_fp64

SIMD_WIDTH = ARCHITECTURES["intel"].sub_group_size


class Module(NamedTuple):
    target: str
    operator: str
    element: str
    value: str
    kind: str

    @classmethod
    def named(cls, name: str) -> "Module":
        target, kernel = name.split("/")
        return cls(target, *kernel.split("_", 3))

    @property
    def kernel(self) -> str:
        return "_".join(self[1:])

    @property
    def name(self) -> str:
        return f"{self.target}/{self.kernel}"

    @property
    def family(self) -> str:
        """Its kind, less any variant."""
        return self.kind.partition("@")[0]

    @property
    def may_use_fp64(self) -> bool:
        return uses_fp64(self.operator, self.value)

    @property
    def has_named_barriers(self) -> bool:
        has_one_team = self.family == matrix_shapes.DPAS[0].kind
        return self.target == "xe" and not has_one_team

    @property
    def is_for_matrix_units(self) -> bool:
        return self.family in matrix_shapes.KINDS

    @property
    def is_for_gpus(self) -> bool:
        """Only a CPU device runs the stand-in for DPAS."""
        return self.target == "xe" or not self.is_for_matrix_units

    def runs_on(self, gpu: Gpu) -> bool:
        return (gpu.fp64 or not self.may_use_fp64) and (gpu.wide or self.target != "xe")


class Report(NamedTuple):
    simd_width: int
    scratch_bytes: int  # spills and private memory, for one hardware thread
    slm_bytes: int
    declares_fp64: bool  # in the SPIR-V
    fp64_instructions: int
    barriers: int  # reserved for the kernel, counting the work-group's
    named_waits: int
    dpas_instructions: int = 0


def is_main(module: Module, gpu: Gpu) -> bool:
    """Whether the kernel must keep everything in registers."""
    if module.operator == "gemm" and (module.element, module.kind, gpu.name) == (
        "f8",
        "teams4",
        "ptl-h",
    ):
        return False  # it spills about 1 KB there, though it fits the registers of Xe2
    if (module.operator, module.value, gpu.name) == ("top", "i8", "tgllp"):
        return False  # it takes 512 B there, where 64-bit integers are emulated
    if module.operator.startswith(GENERATED):
        # Two numbers, as below. Its state is counted in words, and the older GPUs get floats.
        return int(module.operator.removeprefix(GENERATED)) <= (4 if gpu.wide else 2)
    if module.family in RUNNING:
        return True  # also in float64, which the other kernels with loaders have no room for
    if module.operator == MAP or module.operator not in (*OPERATORS, *NORMALISERS, "gemm"):
        return gpu.wide or not module.may_use_fp64
    if module.operator in OPERATORS and OPERATORS[module.operator].columns < 4:
        return False  # a tuple of stats, whose states alone can fill an item's registers
    # Products, and the operators that keep more than two numbers.
    large = module.operator == "gemm" or (OPERATORS | NORMALISERS)[module.operator].state_bytes > 16
    cramped = module.may_use_fp64 and not gpu.wide  # an item has room for only 32 doubles
    if module.operator == "gemm" and module.element == LOADED:
        return not cramped
    if module.element in (LOADED, MIXED):
        # Such a kernel also holds the addresses of several arrays, or their formats.
        return not large and not cramped
    return not (large and cramped)


def violations(module: Module, gpu: Gpu, report: Report) -> list[str]:
    found = []
    if report.simd_width != SIMD_WIDTH:
        found.append(f"is SIMD{report.simd_width}, not SIMD{SIMD_WIDTH}")
    if report.scratch_bytes and is_main(module, gpu):
        found.append(f"spills: it has {report.scratch_bytes} B of scratch or private memory")
    if report.slm_bytes > gpu.slm_bytes:
        found.append(f"needs {report.slm_bytes} B of SLM, and the limit is {gpu.slm_bytes}")
    if not module.may_use_fp64:
        if report.declares_fp64:
            found.append("declares an fp64 type")
        # The later GPUs divide integers in doubles.
        if report.fp64_instructions and not gpu.wide:
            found.append(f"has {report.fp64_instructions} fp64 instructions")
    reserves_named = report.barriers > 1
    if module.has_named_barriers and not (reserves_named and report.named_waits):
        found.append("lacks named barriers")
    if not module.has_named_barriers and (reserves_named or report.named_waits):
        found.append("has named barriers")
    if module.is_for_matrix_units != bool(report.dpas_instructions):
        found.append("lacks DPAS" if module.is_for_matrix_units else "has DPAS")
    return found


def division_faults(gpu: Gpu, built: Compiled, by_default: Compiled) -> list[str]:
    """Of a kernel that divides float32 and takes its root, with the flags and with none."""
    if gpu.wide:
        steps = {"math.invm": "divides", "math.rsqtm": "takes roots"}
        return [f"{verb} inexactly" for step, verb in steps.items() if step not in built.assembly]
    # The older GPUs have no such steps. Their compiler corrects the quotient with ordinary ones.
    corrects = built.assembly.count(" mad ") > by_default.assembly.count(" mad ")
    return [] if corrects else ["divides inexactly"]


def read_report(module: Module, spirv: bytes, compiled: Compiled) -> Report:
    symbol = module.kernel.partition("@")[0]
    # The compiler adds a dummy kernel, with a width of its own.
    entry = re.search(
        rf"^  - name: +__sycl_kernel_{symbol}\n((?:    .*\n)+)", compiled.metadata, re.M
    )
    if not entry or "simd_size:" not in entry[1]:
        raise ValueError("the compiler's metadata does not describe the kernel")

    def field(name: str) -> int:
        """The compiler leaves out a field that is zero."""
        found = re.search(rf"^ +{name}: +(\d+)", entry[1], re.M)
        return int(found[1]) if found else 0

    buffers = re.search(r"per_thread_memory_buffers:\n((?:      .*\n)+)", entry[1])
    reserved = sum(map(int, re.findall(r" size: +(\d+)", buffers[1] if buffers else "")))
    barrier_ids = re.findall(r"sync\.bar +(\S+)", compiled.assembly)
    return Report(
        simd_width=field("simd_size"),
        # The buffers are rounded up, so they count only where nothing says what fills them.
        scratch_bytes=field("spill_size") + field("private_size") or reserved,
        slm_bytes=field("slm_size"),
        declares_fp64=declares_fp64(spirv),
        fp64_instructions=len(re.findall(r"^.*:df\b", compiled.assembly, re.M)),
        barriers=field("barrier_count"),
        named_waits=sum(barrier not in ("null", "0x0") for barrier in barrier_ids),
        dpas_instructions=len(re.findall(r"\bdpas\.8x8\b", compiled.assembly)),
    )
