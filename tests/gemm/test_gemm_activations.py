"""Named activations, which run as generated epilogues."""

import tracemalloc

import numpy as np
import pytest
from products import check_gemm, normal, whole_numbers

import dpreduce as dr
from dpreduce._plans.gemm.planner.task import ACTIVATIONS


@pytest.mark.backend("host", "cuda")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_each_with_every_term(lib, dtype, activation):
    a, b, c = normal((140, 9), dtype), normal((9, 132), dtype), normal((140, 132), dtype)
    keywords = {"alpha": 0.5, "beta": -2, "c": c, "activation": activation}
    check_gemm(lib, a, b, **keywords, bias=normal((132,), dtype))
    check_gemm(lib, a, b, **keywords, bias=normal((140, 1), dtype), reduce="min", axis=1)


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize(("split_k", "dtype"), [(1, "f2"), (2, "f4"), (4, "f8")])
def test_teams_that_split_k_meet_before_the_epilogue(lib, split_k, dtype):
    if not lib.fp64 and dtype == "f8":
        pytest.skip("the device has no float64")
    a, b = normal((135, 139), dtype), normal((139, 267), dtype)
    keywords = {"bias": normal((267,), dtype), "activation": "gelu", "split_k": split_k}
    for ending in {}, {"reduce": ["argmax", "mean"], "axis": 1}:
        with dr.options(matrix_unit=False):
            plan = check_gemm(lib, a, b, **keywords, **ending)
        assert "generated epilogue" in plan.why
        assert plan.teams == plan.splits == split_k


def test_out_may_be_strided_or_the_term_that_is_read(lib, plans):
    a, b, c = whole_numbers((70, 9)), whole_numbers((9, 50)), whole_numbers((70, 50))
    margins = lib.put(np.full((52, 142), 7, "f4"))
    dr.gemm(lib.put(a), lib.put(b), activation="relu", out=margins[1:-1, 1:-1:2].T)
    want = np.full((52, 142), 7, "f4")
    want[1:-1, 1:-1:2] = np.maximum(a @ b, 0).T
    np.testing.assert_array_equal(lib.get(margins), want)

    updated = lib.put(c)
    dr.gemm(lib.put(a), lib.put(b), beta=2, c=updated, activation="relu", out=updated)
    np.testing.assert_array_equal(lib.get(updated), np.maximum(a @ b + 2 * c, 0))


@pytest.mark.backend("host")
@pytest.mark.parametrize("depth", [8, 600])
def test_an_update_in_place_makes_no_copy(depth):
    a, c = np.ones((5000, depth), "f4"), np.ones((5000, 5000), "f4", order="F")
    tracemalloc.start()
    try:
        dr.gemm(a, a.T, beta=-1, c=c, activation="relu", out=c)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (c == depth - 1).all()
    assert peak < 40e6  # c is 100 MB


@pytest.mark.backend("host", "cuda")
def test_empty_products(lib):
    def call(a_shape, b_shape, **keywords):
        a, b = lib.put(np.ones(a_shape, "f4")), lib.put(np.ones(b_shape, "f4"))
        assert dr.explain(dr.gemm, a, b, activation="sigmoid", **keywords).depth == a_shape[-1]
        return lib.get(dr.gemm(a, b, activation="sigmoid", **keywords))

    assert (call((20, 0), (0, 30)) == 0.5).all()
    assert call((0, 4), (4, 3)).shape == (0, 3)
    assert call((2, 4), (4, 0), reduce="sum", axis=1).tolist() == [0, 0]
