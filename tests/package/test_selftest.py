"""dpreduce selftest."""

import sys

import pytest

from dpreduce._cli import selftest
from dpreduce._cli.main import main


@pytest.fixture
def sabotage(monkeypatch):
    """Makes the children's dpreduce.gemm run this statement, with the right answer in `result`."""

    def install(statement):
        program = f"""
import ctypes, sys, time, dpreduce
from dpreduce._cli.selftest_checks import main
right = dpreduce.gemm
def gemm(*args, **keywords):
    result = right(*args, **keywords)
    {statement}
    return result
dpreduce.gemm = gemm
main(*sys.argv[1:])
"""
        monkeypatch.setattr(selftest, "CHILD", (sys.executable, "-c", program))

    return install


@pytest.mark.backend("host")
def test_the_host_passes(capsys):
    assert main(["selftest", "--backend", "host"]) == 0
    report = capsys.readouterr().out
    assert report.startswith("dpreduce 0.")
    for group in "reductions", "loaders", "gemm", "tiles", "fused":
        assert f"ok     {group} instruction_set=baseline" in report


@pytest.mark.backend("sycl", "cuda")
def test_a_device_passes_with_each_barrier_that_it_has(lib, capsys):
    assert main(["selftest", "--backend", lib.backend, "--only", "tiles strategy"]) == 0
    report = capsys.readouterr().out
    assert "ok     tiles strategy=cooperative barrier=work_group" in report
    assert ("barrier=named" in report) == (lib.backend == "cuda")


@pytest.mark.backend("host")
@pytest.mark.parametrize(
    ("statement", "state", "detail"),
    [
        ("result = result * 1.01", "FAILED", "reduce=None: wrong answer"),
        ("raise RuntimeError('lost')", "FAILED", "RuntimeError: lost"),
        ("ctypes.string_at(0)", "CRASH", "Segmentation fault in float16 256x128x512"),
        ("time.sleep(600)", "HANG", "limit of 10 s in float16 256x128x512"),
    ],
)
def test_a_fault_is_reported_as_what_it_is(sabotage, capsys, statement, state, detail):
    sabotage(statement)
    arguments = ["--backend", "host", "--only", "gemm instruction_set=baseline", "--timeout", "10"]
    assert main(["selftest", *arguments]) == 1
    report = capsys.readouterr().out
    assert f"{state:<7}gemm" in report
    assert detail in report
    assert "bug report" in report


@pytest.mark.backend("host")
def test_a_filter_that_matches_nothing_is_no_pass(capsys):
    assert main(["selftest", "--backend", "host", "--only", "median"]) == 1
    assert "no group" in capsys.readouterr().err
