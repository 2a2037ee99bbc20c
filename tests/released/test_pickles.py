"""Today's pickles hold no private path, and those of earlier releases open all the same."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import surface
from subprocesses import run_python

import dpreduce as dr

SAVED = Path(__file__).parent / "saved"
RELEASES = ["release_754252b", "release_a5ea432"]


def assert_alike(got, want):
    assert type(got) is type(want)
    if isinstance(want, dr.Accumulator):
        assert (repr(got), got.count) == (repr(want), want.count)
        if want.count:
            np.testing.assert_equal(got.result(), want.result())
    elif isinstance(want, tuple):
        np.testing.assert_equal(got._asdict(), want._asdict())
    else:
        assert vars(got) == vars(want)


@pytest.fixture(params=["protocol 0", "pickle", "cloudpickle", "distributed.protocol.pickle"])
def reopened(request):
    """Gives a value back from a pickle, which must hold no private path."""

    def reopen(value):
        if request.param == "protocol 0":
            pickled = pickle.dumps(value, 0)
        else:
            pickled = pytest.importorskip(request.param).dumps(value)
        assert b"dpreduce._" not in pickled, value
        return pickle.loads(pickled)

    return reopen


def test_public_functions_and_classes_are_pickled_by_their_public_names(reopened):
    for name, value in surface.public_objects().items():
        assert reopened(value) is value, name


@pytest.mark.backend("host")
def test_accumulators_and_results_are_pickled_without_private_paths(reopened):
    stored = surface.pickles()
    for value in *stored["halves"], *stored["empty"], stored["stats"], *surface.results().values():
        assert_alike(reopened(value), value)


@pytest.mark.parametrize("release", ["pickles_1", *RELEASES])
def test_a_stored_pickle_opens_in_a_process_that_has_imported_nothing(release):
    program = f"""
        import pickle
        stored = pickle.load(open({str(SAVED / f"{release}.pickle")!r}, "rb"))
        print(b"dpreduce._" in pickle.dumps(stored))
    """
    assert run_python(program) == "False"


@pytest.mark.parametrize("release", RELEASES)
def test_stored_functions_and_plans_are_todays(release):
    stored = pickle.loads((SAVED / f"{release}.pickle").read_bytes())
    assert stored["public"].items() <= surface.public_objects().items()
    plans = [value for name, value in stored["results"].items() if "plan" in name]
    assert len(plans) >= 5
    assert all(str(plan).startswith("backend ") for plan in plans)


@pytest.mark.backend("host")
@pytest.mark.parametrize("name", ["top_k", "options", "masked accumulator"])
def test_a_stored_result_is_todays(name):
    stored = pickle.loads((SAVED / "release_a5ea432.pickle").read_bytes())["results"]
    assert_alike(stored[name], surface.results()[name])


def test_a_path_that_no_release_had_stays_missing():
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(b"cdpreduce._algorithms.sort\nsort\n.")
    with pytest.raises(AttributeError):
        pickle.loads(b"cdpreduce._states\nsum\n.")


@pytest.mark.backend("host")
def test_stored_operators_and_moments_go_on():
    """Each has seen the first two rows. A formula names its operations, so those have to stay."""
    stored = pickle.loads((SAVED / "operators_2.pickle").read_bytes())
    x = np.array([[1, 7], [2, 3], [8, 4], [3, 3]], "f4")
    y = x[::-1] / 4
    for name in "skew", "nankurtosis":
        got = stored[name].update(x[2:]).result()
        np.testing.assert_allclose(got, getattr(dr, name)(x), rtol=1e-5)
    for name in "covariance", "nancorrelation":
        got = stored[name].update(x[2:], y[2:]).result()
        np.testing.assert_allclose(got, getattr(dr, name)(x, y, 0), rtol=1e-5)
    _, level = stored["affine"].update((y[2:], x[2:])).result()
    np.testing.assert_allclose(level, dr.recurrence(y, x, axis=0)[-1])
    assert stored["capped sum"].update(x[2:]).result().tolist() == [14, 15.5]
