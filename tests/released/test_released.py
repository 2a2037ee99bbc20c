"""Programs and pickles of releases 754252b and a5ea432, which wrote the files in saved/."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import surface
from surface import ACCUMULATIONS, HALF, REAL, STATISTICS, fed

import dpreduce as dr

SAVED = Path(__file__).parent / "saved"
RELEASED = json.loads((SAVED / "surface.json").read_text())
PUBLIC_HEADERS = (
    "cooperative",
    "epilogue",
    "team_product",
    "matrix",
    "target/named_barrier",
    "ops/order",
    "ops/contract",
)


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_signature_has_only_gained_optional_arguments(name):
    then, now = RELEASED["signatures"][name], surface.signatures()[name]
    positional = [parameter for parameter in then if parameter[1].startswith("POSITIONAL")]
    assert now[: len(positional)] == positional
    assert [parameter for parameter in now if parameter in then or parameter[2] is None] == then


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_flags_and_their_choices(command):
    now = surface.flags()[command]
    for flag, choices in RELEASED["flags"][command].items():
        assert set(choices) <= set(now[flag])


def test_a_plan_keeps_its_fields():
    assert surface.plan_fields()[: len(RELEASED["plan"])] == RELEASED["plan"]


def test_the_public_headers_keep_their_paths():
    folder = Path(dr.get_include()) / "dpreduce"
    assert [name for name in PUBLIC_HEADERS if not (folder / f"{name}.hpp").is_file()] == []


@pytest.fixture(params=["pickles_1", "release_a5ea432"])
def pickled(request):
    return (SAVED / f"{request.param}.pickle").read_bytes()


def whole(case, part):
    name, data, companions, keywords = case
    keywords = keywords | {role: array[part] for role, array in companions.items()}
    if not isinstance(name, str):
        return dr.stats(data[part], name, 0, **keywords)
    arrays = [data[part], keywords.pop("x2")] if "x2" in keywords else [data[part]]
    return getattr(dr, name, dr.linalg.vector_norm)(*arrays, axis=0, **keywords)


def assert_same(got, expected):
    for ours, theirs in zip(
        *(x if isinstance(x, tuple) else [x] for x in (got, expected)), strict=True
    ):
        tolerance = 40 * np.finfo(theirs.dtype).eps if theirs.dtype.kind in "fc" else 0
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, strict=True)


@pytest.mark.backend("host")
@pytest.mark.parametrize("number", range(len(ACCUMULATIONS)))
def test_a_stored_accumulator_finishes_goes_on_and_merges(pickled, number):
    case = ACCUMULATIONS[number]
    first, second = (pickle.loads(pickled)["halves"][number] for _ in range(2))
    assert first.count == HALF
    assert_same(first.result(), whole(case, slice(HALF)))
    rest = fed(dr.Accumulator(case[0], 0, **case[3]), case, slice(HALF, None))
    for total in fed(first, case, slice(HALF, None)), second.merge(rest):
        assert_same(total.result(), whole(case, slice(None)))


def test_a_stored_accumulator_with_no_data_goes_on(pickled):
    fresh, empty = pickle.loads(pickled)["empty"]
    assert fresh.update([1.0, 3.0]).result() == pytest.approx(2**0.5)
    assert empty.update(np.ones(3, "f4")).result() == 3


def test_stored_statistics_open(pickled):
    stored = pickle.loads(pickled)["stats"]
    assert stored._fields == tuple(STATISTICS)
    assert_same(stored, (REAL.max(0), REAL.argmin(0), REAL.mean(0)))
