"""Programs of a user's own, built against the installed headers and run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dpreduce as dr

pytestmark = pytest.mark.backend("sycl")
CHECKOUT = Path(__file__).parents[2]


def run(*command, **variables):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=600, env=os.environ | variables
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_and_run(source, folder):
    """With the compiler that built the package."""
    icpx = os.environ.get("DPREDUCE_ICPX") or run(
        sys.executable,
        CHECKOUT / "sycl/cmake/fetch_dpcpp.py",
        XDG_CACHE_HOME=os.environ["USERS_CACHE_HOME"],
    )
    libraries = Path(shutil.which(icpx)).resolve().parent.parent / "lib"
    program = folder / "program"
    flags = ["-fsycl", "-fp-model=precise", "-Wall", "-Werror", f"-I{dr.get_include()}"]
    run(icpx, *flags, CHECKOUT / source, "-o", program)
    return run(program, LD_LIBRARY_PATH=str(libraries))


def test_the_example(tmp_path):
    assert build_and_run("examples/split_k.cpp", tmp_path) == "0 of 2048 values are wrong\n"


def test_the_example_with_the_matrix_instruction(tmp_path):
    assert build_and_run("examples/matrix_unit.cpp", tmp_path) == "0 of 2048 values are wrong\n"


def test_cooperative_reduce_for_many_shapes(tmp_path):
    lines = build_and_run("tests/kernels/cooperative_shapes.cpp", tmp_path).splitlines()
    assert [line.partition(": ")[2] for line in lines] == ["0 faults"] * 6, lines
