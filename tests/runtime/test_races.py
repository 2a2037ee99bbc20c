"""A few small calls through each way that work-groups share local memory, for racecheck."""

import numpy as np
import pytest
from calls import check_call, sample
from fusing import skip_tensors
from products import check_best, whole_numbers
from row_calls import NAMES, normal, run, terms_for
from stats_calls import MIXES, check_stats, with_gaps

import dpreduce as dr

pytestmark = pytest.mark.backend("cuda")


@pytest.fixture(params=["two_pass", "cluster"])
def finish(request, lib):
    if request.param == "cluster" and not lib.has_clusters:
        pytest.skip("this GPU has no clusters")
    return request.param


@pytest.mark.parametrize("name", NAMES)
def test_normalisations(lib, finish, name):
    with dr.options(finish=finish):
        for shape, axis in ((2, 70_000), 1), ((3, 2048), 1), ((700, 9), 0):
            run(lib, name, normal(shape), axis, **terms_for(name, shape[axis]))


@pytest.mark.parametrize("strategy", ["item", "work_group", "tree"])
def test_reductions(lib, finish, strategy):
    with dr.options(finish=finish, strategy=strategy):
        for shape, axis in ((2, 140_000), 1), ((600, 12), 0):
            data = sample("sum", "f4", shape)
            check_call(lib, "argmax", data, axis)
            check_call(lib, "var", data, axis, where=data > np.float32(-1))


def test_a_tuple(lib, finish):
    with dr.options(finish=finish):
        for shape, axis in ((3, 9000), 1), ((600, 12), 0):
            check_stats(lib, with_gaps("f4", shape), MIXES["summary"], axis)


@pytest.mark.parametrize("split_k", [1, 2])
def test_matrix_units(lib, split_k):
    a, b = whole_numbers((136, 328), "f2"), whole_numbers((328, 264), "f2")
    got = dr.gemm(lib.put(a), lib.put(b), reduce="argmax", axis=1, split_k=split_k)
    np.testing.assert_array_equal(lib.get(got), (a.astype("f8") @ b.astype("f8")).argmax(1))


@pytest.mark.parametrize("split_k", [1, 2, 4])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_generated_epilogue(lib, dtype, split_k):
    a, b = whole_numbers((136, 328), dtype), whole_numbers((328, 264), dtype)
    got = dr.gemm(lib.put(a), lib.put(b), activation="relu", reduce="max", axis=1, split_k=split_k)
    wanted = np.maximum(a.astype("f8") @ b.astype("f8"), 0).max(1)
    np.testing.assert_array_equal(lib.get(got), wanted.astype(dtype))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_the_best_of_each_row_of_a_product(lib, dtype):
    check_best(lib, whole_numbers((70, 16), dtype), whole_numbers((16, 1000), dtype), 10, "largest")


@pytest.mark.parametrize("length", [128, 2048, 9000])
def test_rows_that_a_map_reduces_first(lib, length):
    skip_tensors(lib)
    x = whole_numbers((9, length), "f4")

    def shifted(x):
        below = x - x.max(1, keepdims=True)
        return below - below.sum(1, keepdims=True)

    np.testing.assert_array_equal(lib.get(dr.fuse(shifted)(lib.put(x))), shifted(x))


@pytest.mark.parametrize("size", [5, 3000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_groups(lib, size, dtype):
    x, labels = whole_numbers((20_000,), dtype), np.random.default_rng(0).integers(0, size, 20_000)
    got = dr.group_reduce(lib.put(x), lib.put(labels), "sum", size=size)
    np.testing.assert_array_equal(lib.get(got), np.bincount(labels, x, size))


@pytest.mark.parametrize(("shape", "axis"), [((2, 70_001), 1), ((9, 301), 1), ((41, 70), 0)])
def test_selections_scans_and_windows(lib, shape, axis):
    data = whole_numbers(shape, "f4")
    x, windows = lib.put(data), np.lib.stride_tricks.sliding_window_view(data, 30, axis)
    for got, wanted in (
        (dr.median(x, axis), np.median(data, axis)),
        (dr.top_k(x, 5, axis=axis).indices, np.argsort(-data, axis, "stable").take(range(5), axis)),
        (dr.cumsum(x, axis), data.cumsum(axis)),
    ):
        np.testing.assert_array_equal(lib.get(got), wanted)
    peaks = lib.get(dr.moving(x, 30, "max", axis=axis))
    np.testing.assert_array_equal(np.delete(peaks, range(29), axis), windows.max(-1))


@pytest.mark.parametrize("window", [5, 30, 200, 3500])
def test_windows_of_each_size_of_team(lib, window):
    data = whole_numbers((2, 9001), "f4")
    wanted = np.lib.stride_tricks.sliding_window_view(data, window, 1).sum(-1)
    got = lib.get(dr.moving(lib.put(data), window, "sum"))
    np.testing.assert_array_equal(got[:, window - 1 :], wanted)


@pytest.mark.parametrize(("shape", "axis"), [((2, 70_001), 1), ((600, 12), 0)])
def test_a_written_operator_with_a_number_in_local_memory(lib, shape, axis):
    data = abs(whole_numbers(shape, "i4"))
    x, totals = lib.put(data), data.cumsum(axis)
    in_order, in_any = (
        dr.Operator(lambda p, q: (p + q) & 0xFFFF, 0, commutative=flag) for flag in (False, True)
    )
    for operator in in_order, in_any:
        got = lib.get(dr.reduce(x, operator, axis))
        np.testing.assert_array_equal(got, data.sum(axis) & 0xFFFF)
    np.testing.assert_array_equal(lib.get(dr.scan(x, in_order, axis=axis)), totals & 0xFFFF)
    windows = np.lib.stride_tricks.sliding_window_view(data, 30, axis).sum(-1)
    got = lib.get(dr.moving(x, 30, in_order, axis=axis))
    np.testing.assert_array_equal(np.delete(got, range(29), axis), windows & 0xFFFF)
