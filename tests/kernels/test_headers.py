"""Programs of a user's own, built against the installed headers and run."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.backend("sycl")
CHECKOUT = Path(__file__).parents[2]


def run(*command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def shell(tmp_path):
    """Runs a command for a user who built from source, and has only dpreduce on PATH."""
    kept = "HOME", "PYTHONPATH", "DPREDUCE_ICPX"
    variables = {name: os.environ[name] for name in kept if name in os.environ}
    variables["XDG_CACHE_HOME"] = os.environ["USERS_CACHE_HOME"]
    if icpx := variables.get("DPREDUCE_ICPX"):
        variables["DPREDUCE_ICPX"] = shutil.which(icpx)
    else:
        run(sys.executable, CHECKOUT / "sycl/cmake/fetch_dpcpp.py", env=os.environ | variables)
    variables["PATH"] = sysconfig.get_path("scripts")
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(CHECKOUT / folder)
    return lambda command: run("/bin/sh", "-ec", command, cwd=tmp_path, env=variables)


def build_and_run(shell, source):
    return shell(f"dpreduce compile {source} -Wall -Werror -o program && ./program")


def test_the_manuals_command_runs_the_kernel_sum(shell):
    manual = (CHECKOUT / "docs/cooperative.md").read_text()
    (command,) = re.findall(r"^```sh\n(.*?)^```", manual, re.S | re.M)
    assert shell(command) == "0 of 203 sums are wrong\n"


def test_the_example(shell):
    assert build_and_run(shell, "examples/split_k.cpp") == "0 of 2048 values are wrong\n"


def test_the_example_with_the_matrix_instruction(shell):
    assert build_and_run(shell, "examples/matrix_unit.cpp") == "0 of 2048 values are wrong\n"


@pytest.mark.parametrize("helper", ["cooperative", "epilogue"])
def test_a_helper_for_many_shapes(shell, helper):
    lines = build_and_run(shell, f"tests/kernels/{helper}_shapes.cpp").splitlines()
    assert [line.partition(": ")[2] for line in lines] == ["0 faults"] * 6, lines
