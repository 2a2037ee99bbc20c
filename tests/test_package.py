"""The installed package."""

import re
import struct
from importlib import metadata
from pathlib import Path

import pytest
from subprocesses import run_python

import dpreduce as dr
from dpreduce import _native
from dpreduce._backends import kernel_image
from dpreduce._kernels import ptx as hopper
from dpreduce._kernels.catalogue import uses_fp64

CHECKOUT = Path(__file__).parent.parent


def test_import_and_a_host_call_load_no_other_library():
    program = """
        import sys, dpreduce
        dpreduce.sum([1])
        print(sorted({"cuda", "cupy", "dpctl", "dpnp", "jax", "torch"} & set(sys.modules)))
    """
    assert run_python(program) == "[]"


def test_every_public_name_is_listed_and_loads_on_first_use():
    program = """
        import sys, dpreduce
        loaded = "dpreduce._algorithms.gemm" in sys.modules
        print(loaded, set(dpreduce.__all__) - set(dir(dpreduce)))
        from dpreduce import *
        print(gemm([[2.0]], [[3.0]]), hasattr(dpreduce, "no_such_name"))
    """
    assert run_python(program).splitlines() == ["False set()", "[[6.]] False"]


def test_the_checkout_does_not_shadow_the_built_package():
    program = "import dpreduce as dr; print(dr.sum([1, 2]), dr._native.__file__)"
    assert run_python(program, cwd=CHECKOUT) == f"3 {_native.__file__}"


def test_the_version_is_the_distributions():
    assert dr.__version__ == metadata.version("dpreduce")


def test_the_headers_are_installed():
    assert (Path(dr.get_include()) / "dpreduce" / "ops" / "contract.hpp").is_file()


def test_the_extension_does_not_link_libsycl():
    assert b"libsycl.so" not in Path(_native.__file__).read_bytes()


def spirv_capabilities(module):
    words = struct.unpack_from("<64I", module, 20)
    capability = 2 << 16 | 17  # OpCapability, two words long
    return {words[i + 1] for i in range(0, 64, 2) if words[i] == capability}


@pytest.mark.backend("sycl", "cuda")
def test_only_float64_kernels_ask_for_fp64():
    float64 = 10
    images = [name for name in _native.image_names() if not name.startswith("ptx/")]
    assert images
    for image in images:
        family, kernel = image.split("/")
        operator, _, value, *_ = kernel.split("_")
        doubles = uses_fp64(operator, value)
        module = kernel_image(family, kernel)
        assert (float64 in spirv_capabilities(module)) == doubles, image


@pytest.mark.backend("sycl", "cuda")
def test_every_kernel_that_starts_early_begins_by_waiting():
    images = [name.split("/") for name in _native.image_names() if name.startswith("ptx/")]
    assert images
    for image in images:
        ptx = hopper.starting_early(kernel_image(*image))
        head, body = ptx.split(b".entry ")
        assert b".target sm_90" in head, image
        assert body.partition(b"{")[2].split()[0] == b"griddepcontrol.wait;", image


@pytest.mark.backend("sycl", "cuda")
def test_no_ptx_store_narrows_a_64_bit_register():
    """ptxas 13.0 gets that wrong if the register holds a double."""
    images = [name.split("/") for name in _native.image_names() if name.startswith("ptx/")]
    assert images
    for image in images:
        assert not re.search(rb"\sst\.\S*(8|16|32)\s[^;]*\],[^;]*%rd", kernel_image(*image)), image
