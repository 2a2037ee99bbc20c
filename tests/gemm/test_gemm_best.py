"""reduce="top_k" on a GPU, whose product keeps each row's best values in its epilogue."""

import numpy as np
import pytest
from products import WITHOUT_DPAS, check_best, whole_numbers

from dpreduce._core.options import override

pytestmark = pytest.mark.backend("sycl", "cuda")


@pytest.fixture(autouse=True)
def as_on_a_gpu(lib):
    with override(device=WITHOUT_DPAS if lib.backend == "sycl" else None, matrix_unit=False):
        yield


@pytest.mark.parametrize("k", [1, 10, 16])
def test_ties_edges_and_rows_that_several_jobs_share(lib, k):
    finishes = set()
    for rows, columns in (1, 16), (70, 61), (131, 5000):
        a, b = whole_numbers((rows, 9)), whole_numbers((9, columns))
        finishes.add(check_best(lib, a, b, k, "smallest").finish)
    assert finishes == {"none", "two_pass"}


def test_rows_in_which_every_value_beats_the_earlier_ones(lib):
    rising = np.arange(700, dtype="f4")[None]
    check_best(lib, np.array([[1], [-1], [0]], "f4"), rising, 32, "largest")


@pytest.mark.parametrize(("dtype", "axis"), [("f2", -1), ("f8", -2)])
def test_batches_with_every_term(lib, dtype, axis):
    if not lib.fp64 and dtype == "f8":
        pytest.skip("the device has no float64")
    a, b = whole_numbers((3, 1, 45, 9), dtype), whole_numbers((2, 9, 132), dtype)
    terms = {"c": whole_numbers((45, 132), dtype), "bias": whole_numbers((132,), dtype)}
    check_best(lib, a, b, 20, "largest", axis, alpha=-2, beta=0.5, **terms)


@pytest.mark.parametrize("mode", ["largest", "smallest"])
def test_nan_is_the_largest_and_the_zeros_tie(lib, mode):
    bias = np.array([0.0, -np.nan, np.inf, -0.0, np.nan, -np.inf, 1e-45, -1e-45, 0.0], "f4")
    zeros = np.zeros((2, 1), "f4"), np.zeros((1, len(bias)), "f4")
    check_best(lib, *zeros, len(bias), mode, alpha=-1, bias=bias)
