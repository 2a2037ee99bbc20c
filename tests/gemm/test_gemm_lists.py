"""A list in reduce=."""

import pickle

import numpy as np
import pytest
from products import check_gemm, check_tiles, kernel_settings, normal, random_product, whole_numbers

import dpreduce as dr
from dpreduce._core.options import override
from dpreduce._plans.gemm.planner.task import REDUCERS


def test_each_field_is_what_its_own_call_gives(lib):
    a, b = lib.put(whole_numbers((150, 9))), lib.put(whole_numbers((9, 300)))
    for names in ["min", "argmin"], ("argmax",), ["mean", "argmax", "min", "sum", "max"]:
        for axis in 0, 1, None:
            results = dr.gemm(a, b, reduce=names, axis=axis, keepdims=True)
            assert results._fields == tuple(names)
            for name in names:
                alone = lib.get(dr.gemm(a, b, reduce=name, axis=axis, keepdims=True))
                np.testing.assert_array_equal(lib.get(getattr(results, name)), alone, strict=True)


@pytest.mark.parametrize("in_panels", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_random_lists(lib, dtype, in_panels, request):
    if in_panels:
        request.getfixturevalue("small_panels")
    rng = np.random.default_rng(3)
    for _ in range(40):
        a, b, keywords = random_product(rng, lib, dtype, [1, 3, 40, 130, 300], plain=True)
        names = rng.choice(REDUCERS, rng.integers(1, 5), replace=False).tolist()
        keywords.update(reduce=names, axis=[-1, -2, None][rng.integers(3)])
        keywords["alpha"] = -(2**-6)  # so that a sum fits float16
        if rng.random() < 0.3:
            keywords["split_k"] = min(int(rng.choice([2, 3, 17])), a.shape[-1])
        with override(**rng.choice(kernel_settings(lib))):
            check_gemm(lib, a, b, **keywords)


@pytest.mark.parametrize("op", ["sum", "max"])
def test_stored_tiles(lib, op):
    for names in ["argmax", "max"], ["logsumexp", "min"]:
        check_tiles(lib, normal((3, 70, 90)), op, reduce=names, axis=0)


def test_an_extreme_and_its_index_store_no_product(lib):
    one = lib.put(np.ones(1, "f4"))
    a, b = lib.xp.broadcast_to(one, (1000, 8)), lib.xp.broadcast_to(one, (8, 4000))
    assert dr.explain(dr.gemm, a, b, reduce=["min", "argmin"], axis=1).scratch_bytes < 2e6


@pytest.mark.parametrize("columns", [2, 5000])
@pytest.mark.parametrize("names", [["min", "argmin"], list(REDUCERS)])
def test_memory_does_not_grow_with_the_rows(lib, names, columns):
    one = lib.put(np.ones(1, "f2"))
    for a_shape in (1 << 24, 4096), (1 << 22, 4, 8):
        a, b = (lib.xp.broadcast_to(one, x) for x in (a_shape, (a_shape[-1], columns)))
        for axis in -1, None:
            assert dr.explain(dr.gemm, a, b, reduce=names, axis=axis).scratch_bytes < 64e6


def test_empty_products(lib):
    a, b = lib.put(np.ones((2, 4), "f4")), lib.put(np.ones((4, 0), "f4"))
    total, spread = map(lib.get, dr.gemm(a, b, reduce=["sum", "logsumexp"], axis=1))
    assert (total.tolist(), spread.tolist()) == ([0, 0], [-np.inf] * 2)
    assert [tuple(x.shape) for x in dr.gemm(a, b, reduce=["min", "argmax"], axis=0)] == [(0,)] * 2
    with pytest.raises(ValueError, match="max of no elements"):
        dr.gemm(a, b, reduce=["sum", "max"], axis=1)


@pytest.mark.backend("host")
def test_bad_lists():
    a = np.ones((2, 2), "f4")
    for keywords, kind, message in (
        ({"reduce": []}, ValueError, "at least one"),
        ({"reduce": ["min", "min"]}, ValueError, "only once"),
        ({"reduce": ["min", "agrmin"]}, ValueError, "unknown reduce 'agrmin'"),
        ({"reduce": {"min", "max"}}, ValueError, "unknown reduce"),
        ({"reduce": ["min", "argmin"], "axis": (0, 1)}, TypeError, "argmin"),
        ({"reduce": ["min"], "out": np.zeros((), "f4")}, ValueError, "out= takes one result"),
    ):
        with pytest.raises(kind, match=message):
            dr.gemm(a, a, **keywords)


@pytest.mark.backend("host")
def test_the_result_can_be_pickled():
    a = np.eye(2, dtype="f4")
    copy = pickle.loads(pickle.dumps(dr.gemm(a, a, reduce=["logsumexp", "argmin"])))
    assert copy._fields == ("logsumexp", "argmin")
    assert copy.argmin == 1
