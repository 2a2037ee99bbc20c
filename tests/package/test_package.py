"""The installed package."""

from importlib import metadata
from pathlib import Path

from subprocesses import run_python

import dpreduce as dr
from dpreduce import _native

CHECKOUT = Path(__file__).parents[2]


def test_import_and_a_host_call_load_no_other_library():
    program = """
        import sys, dpreduce
        dpreduce.sum([1]), dpreduce.nanmean([1.0]), dpreduce.argmax([1.0]), dpreduce.softmax([1.0])
        heavy = {"cuda", "cupy", "dpctl", "dpnp", "jax", "llvmlite", "torch"}
        print(sorted(heavy & set(sys.modules)))
    """
    assert run_python(program) == "[]"


def test_every_public_name_is_listed_and_loads_on_first_use():
    program = """
        import sys, dpreduce
        loaded = "dpreduce._plans.gemm" in sys.modules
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
