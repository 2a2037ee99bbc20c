"""dpreduce as a drop-in. dpnp's own tests run from tests/upstream."""

import subprocess
import sys

import numpy as np
import pytest
from subprocesses import run_python

import dpreduce as dr

pytestmark = pytest.mark.backend("sycl")
METHODS = ("sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "mean", "var", "std")


@pytest.fixture
def dpnp(lib):
    yield lib.xp
    dr.unpatch_dpnp()


def test_functions_and_methods_are_rerouted_and_restored(dpnp, launches):
    before = dict(vars(dpnp)), dict(vars(dpnp.linalg))
    x = dpnp.ones(3, dtype="f4")
    with dr.patch_dpnp(defer=False):
        for count, name in enumerate(METHODS, 1):
            getattr(x, name)()
            assert len(launches) == count, name
        assert float(dpnp.linalg.vector_norm(x, ord=1)) == 3
        assert float(dpnp.nansum(a=x, where=[True, False, True], initial=5)) == 7
        assert dr.explain(dpnp.sum, x).backend == "sycl"
        assert dpnp.sum.__doc__ == before[0]["sum"].__doc__
    x.sum()
    assert len(launches) == len(METHODS) + 2
    assert (vars(dpnp), vars(dpnp.linalg)) == before


def test_blocks_nest_and_a_plain_call_lasts(dpnp):
    original = dpnp.sum
    with pytest.raises(KeyError), dr.patch_dpnp():
        with dr.patch_dpnp():
            patched = dpnp.sum
        assert dpnp.sum is patched is not original
        raise KeyError
    assert dpnp.sum is original

    dr.patch_dpnp()
    dr.patch_dpnp()
    with dr.patch_dpnp():
        pass
    assert dpnp.sum is not original
    dr.unpatch_dpnp()
    dr.unpatch_dpnp()
    assert dpnp.sum is original


def test_a_patched_function_keeps_dpnps_manners(dpnp):
    dr.patch_dpnp()
    x = dpnp.full(3, np.nan, dtype="f4")
    assert type(dpnp.sum(x.get_array())) is dpnp.ndarray
    with pytest.raises(TypeError, match="supported type"):
        dpnp.sum(np.ones(3))
    with pytest.warns(RuntimeWarning, match="All-NaN") as caught:
        dpnp.nanmax(x)
    assert caught[0].filename == __file__


def test_patching_without_dpnp_says_what_to_install():
    program = """
        import sys; sys.modules["dpnp"] = None
        import dpreduce
        try:
            dpreduce.patch_dpnp()
        except ImportError as error:
            print(error)
    """
    assert "pip install" in run_python(program)


def dpreduce_run(*words):
    command = [sys.executable, "-m", "dpreduce", "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_run_is_like_python_with_dpnp_patched(tmp_path):
    (tmp_path / "sibling.py").write_text("STATUS = 3")
    script = tmp_path / "script.py"
    script.write_text(
        "import atexit, pickle, sys, sibling\n"
        "class Own: pass\n"
        "atexit.register(lambda: print(len(pickle.dumps([Own(), sum])) > 0))\n"
        "from dpnp import arange, sum\n"
        "print(__name__, sys.argv[1:], sum(arange(4), initial=10))\n"
        "sys.exit(sibling.STATUS)\n"
    )
    done = dpreduce_run(script, "--", "--help")
    assert (done.stdout, done.returncode) == ("__main__ ['--', '--help'] 16\nTrue\n", 3)


REPORTED = """import dpnp
x = dpnp.ones((70, 70), dtype="f4")
for _ in range(3):
    x = 0.01 * x
    x = dpnp.sort(x @ x)
    top = x[dpnp.asarray([0])]
print(float(x.max()) > 0, type(x._array_obj).__name__)
x.sycl_queue.wait()
"""


def test_the_report_says_by_line_what_was_fused_left_and_waited_for(tmp_path):
    (script := tmp_path / "script.py").write_text(REPORTED)
    done = dpreduce_run("--report", script)
    assert done.stdout == "True usm_ndarray\n"
    summary, _, *rows = (" ".join(x.split()) for x in done.stderr.strip().splitlines())
    assert summary == "dpreduce fused 8 operations, left 9 unfused, and waited 3 times."
    assert rows == [
        "script.py:2 1",
        "script.py:4 3",
        "script.py:5 3 3 x sort (no kernel does it)",
        "script.py:6 0 3 x asarray (its data come from the host); "
        "3 x getitem (no kernel indexes by an array or a list)",
        "script.py:7 1 1 x float; 1 x _array_obj (its memory is exported from here on)",
        "script.py:8 0 1 x wait",
    ]


def test_run_without_deferral(tmp_path):
    program = (
        "import dpnp; print(type(vars(dpnp.ndarray)['_array_obj']), dpnp.ones(2).sum(initial=1))"
    )
    (script := tmp_path / "script.py").write_text(program)
    assert dpreduce_run("--no-defer", script).stdout == "<class 'member_descriptor'> 3.\n"


def test_run_reports_the_scripts_own_failure(tmp_path):
    script = tmp_path / "script.py"
    missing = dpreduce_run(script)
    assert (missing.returncode, "no such file" in missing.stderr) == (2, True)
    script.write_text("1 / 0")
    failed = dpreduce_run(script)
    assert (failed.returncode, failed.stderr.count('File "')) == (1, 1)
    assert "ZeroDivisionError" in failed.stderr


@pytest.mark.backend("sycl")
def test_the_patched_norm_is_as_careful_as_ours(lib):
    x, norm = lib.xp.asarray([[3e30, 4e30]], dtype="f4"), lib.xp.linalg.norm
    with dr.patch_dpnp():
        linalg = lib.xp.linalg
        results = [
            linalg.norm(x),
            linalg.norm(x, axis=1),
            linalg.norm(x[0], 2),
            linalg.matrix_norm(x),
        ]
        assert float(linalg.norm(x, 1)) == float(x[0, 1])  # a matrix's, which stays dpnp's
    np.testing.assert_allclose([lib.get(own).item() for own in results], 5e30, rtol=1e-6)
    assert lib.xp.linalg.norm is norm
