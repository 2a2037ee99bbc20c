"""The modules that the build ships."""

import re
from unittest import mock

import numpy as np
import pytest
from example_loaders import example_image, example_loader, module_names
from link_every_module import declares_fp64, faults_of, ptx_faults, spirv_faults

import dpreduce as dr
from dpreduce import _native
from dpreduce._kernels import expression, linker, ptx
from dpreduce._kernels.catalogue import Kernel
from dpreduce._kernels.generated.monoid import EARLY, LATE, Result, leaves
from dpreduce._kernels.images import kernel_image, shipped
from dpreduce._kernels.operators import uses_fp64
from dpreduce._monoids.combined import Written
from dpreduce._runtime import fallback

pytestmark = [pytest.mark.backend("sycl", "cuda"), pytest.mark.usefixtures("no_disk_cache")]
NAMES = module_names(_native.image_names())
READY_MADE = [name.split("/") for name in NAMES if "_loaded_" not in name]


def test_only_float64_kernels_ask_for_fp64():
    images = [(target, name) for target, name in READY_MADE if target != "ptx"]
    assert images
    for target, name in images:
        operator, (_, value), _ = Kernel.named(name)
        assert declares_fp64(kernel_image(target, name)) == uses_fp64(operator, value), name


def test_ptx_is_whole_and_begins_by_waiting_if_it_starts_early():
    names = [name for target, name in READY_MADE if target == "ptx"] + ["sum_loaded_f4_parallel"]
    for name in names:
        image = example_image("ptx", name)
        assert not list(ptx_faults(image)), name
        head, body = ptx.starting_early(image).split(b".entry ")
        assert b".target sm_90" in head, name
        assert body.partition(b"{")[2].split()[0] == b"griddepcontrol.wait;", name


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize(
    "name", [name for name in NAMES if re.search("/(max_loaded_f8|generated2?_)", name)]
)
def test_bitcode_links_for_every_target(name, awkward):
    """tools/link_every_module.py does this for all of it."""
    assert faults_of(name, awkward, validator=()) == []


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("name", [name for name in NAMES if re.search("/map_.*f4.*@update", name)])
def test_a_map_in_place_links_and_never_reads_a_stale_cache(name, awkward):
    assert faults_of(name, awkward, validator=()) == []
    assert b"ld.global.nc" not in example_image(*name.split("/"), awkward=awkward)


@pytest.mark.parametrize("batch", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("kind", ["parallel", "perpendicular", "cooperative"])
def test_a_generated_reduction_links_whatever_its_batch(kind, batch):
    name = f"generated2_loaded_u4_{kind}"
    loader = example_loader("ptx", Kernel.named(name))
    loader = loader._replace(operator=loader.operator._replace(batch=batch))
    assert not list(ptx_faults(kernel_image("ptx", name, loader)))


def test_a_module_does_not_depend_on_those_that_were_linked_before():
    names = ["min_loaded_f4_parallel", "max_loaded_f4_parallel"] * 3
    assert len({example_image("spirv", name) for name in names}) == 2


def test_a_link_that_dies_falls_back_to_the_host(lib, monkeypatch):
    def write_what_llvm_cannot_emit(code, loader, target, name, constants):
        code.declare("declare i32 @llvm.x86.rdpid()")
        with code.function(f"void @__sycl_kernel_{name}(ptr %out)"):
            code.do(f"store volatile i32 {code.let('call i32 @llvm.x86.rdpid()')}, ptr %out")
            code.do("ret void")

    # No other test or library has these types, so the kernel is in no cache.
    x, y = (
        lib.put(np.arange(9, dtype="i1" if lib.module == "torch" else "i2")),
        lib.put(np.ones(9, "c8")),
    )
    with monkeypatch.context() as broken:
        broken.setattr(linker, "write_entry", write_what_llvm_cannot_emit)
        broken.setattr(fallback, "_warned_devices", set())
        with pytest.warns(RuntimeWarning, match=r"could not be linked \(LLVM ERROR"):
            assert lib.get(dr.vecdot(x, y)) == 36
    assert dr.explain(dr.vecdot, x, y).backend == lib.backend


def test_the_helper_is_replaced_after_an_interrupt_or_its_death(monkeypatch):
    names = "max_loaded_f4_parallel", "min_loaded_f4_parallel"
    images = [example_image("spirv", name) for name in names]
    monkeypatch.setattr(
        linker._helper.process, "stdout", mock.Mock(wraps=linker._helper.process.stdout)
    )
    linker._helper.process.stdout.readline.side_effect = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        example_image("spirv", names[0])
    assert example_image("spirv", names[1]) == images[1]
    linker._helper.process.kill()
    linker._helper.process.wait()
    assert example_image("spirv", names[0]) == images[0]


def test_the_checks_of_a_linked_module_can_fail():
    name = "sum_loaded_f8_cooperative"
    single, simd = Kernel.named(name.replace("f8", "f4")), Kernel.named("sum_loaded_f4_parallel")
    assert list(spirv_faults("spirv", single, example_image("xe", name))) == [
        "is wrong about float64",
        "is wrong about the code of named barriers",
    ]
    assert "imports llvm.prefetch.p1" in spirv_faults(
        "spirv", simd, example_image("simd", simd.name)
    )
    assert len(list(ptx_faults(b".extern .func f; st.global.u32 [%rd1], %rd2;"))) == 3


def test_ptx_hides_a_negation_from_a_maximum():
    name = "generated1_loaded_u4_parallel"
    start, sides = expression.constant(0, "i4"), (leaves(x, ["i4"])[0] for x in (EARLY, LATE))
    largest = Written((start,), (expression.at_least(*sides),), commutes=True)
    loader = example_loader("ptx", Kernel.named(name))
    result = Result(leaves(EARLY, ["i4"]), expression.constant(0, "i8"), 4)
    loader = loader._replace(
        parts=(expression.bits(-expression.reinterpret(expression.element(0, "f4").re, "i4")),),
        operator=loader.operator._replace(monoid=largest, sample=("i4",), results=(result,)),
    )
    bitcode = shipped("ptx", name)
    as_linked = linker.link(
        "ptx", linker.assembly_for("ptx", name, lambda: bitcode, loader), bitcode
    )
    assert "takes the maximum or minimum of a negated integer" in ptx_faults(as_linked)
    assert not list(ptx_faults(kernel_image("ptx", name, loader)))
