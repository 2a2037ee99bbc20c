"""dpreduce demo and doctor."""

import pytest
from subprocesses import run_python

import dpreduce as dr
from dpreduce._cli.main import main


def test_demo(lib, capsys):
    assert main(["demo", "--backend", lib.backend]) == 0
    printed = capsys.readouterr().out
    assert f"{lib.backend} on" in printed
    assert "matches a float64 reference" in printed
    assert printed.count("GB/s") == 2


def test_doctor_tries_each_back_end(request, capsys):
    assert main(["doctor"]) == 0
    states = [tuple(line.split()[:2]) for line in capsys.readouterr().out.splitlines()]
    for backend in request.config.backends:
        assert (backend, "ok") in states


def test_doctor_names_the_cure_for_a_missing_package():
    program = """
        import sys
        sys.modules["dpctl"] = sys.modules["cuda.bindings"] = None
        from dpreduce._cli.main import main
        main(["doctor"])
    """
    printed = run_python(program)
    cures = ("pip install dpnp", "pip install cuda-bindings")
    assert all(cure in printed for cure in cures) or printed.count("built host-only") == 2


@pytest.mark.backend("sycl")
def test_doctor_names_a_setting_that_hides_the_cpu_device():
    program = "from dpreduce._cli.main import main; main(['doctor'])"
    assert "unset that variable" in run_python(program, ONEAPI_DEVICE_SELECTOR="level_zero:*")


def test_a_wrong_answer_fails_the_demo(monkeypatch, capsys):
    right = dr.sum
    monkeypatch.setattr(dr, "sum", lambda *args, **keywords: right(*args, **keywords) * 1.001)
    plan = dr.explain(dr.max, [1])
    monkeypatch.setattr(dr, "explain", lambda *args, **keywords: plan)
    assert main(["demo", "--backend", "host"]) == 1
    assert "WRONG" in capsys.readouterr().out
