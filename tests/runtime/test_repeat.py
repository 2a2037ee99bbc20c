"""The short way for a call that has been made before."""

import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import dpreduce as dr
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._runtime import engine
from dpreduce._runtime.repeat import forget_plans

on_the_host = pytest.mark.backend("host")


def test_a_repeated_call_sees_new_data_and_gives_a_new_result(lib):
    first, second = (lib.put(np.full((3, 5), value, "f4")) for value in (1, 2))
    results = [dr.sum(x, axis=1) for x in (first, second, first)]
    assert [lib.get(result).tolist() for result in results] == [[5] * 3, [10] * 3, [5] * 3]
    for axis in True, 1.0:
        with pytest.raises(TypeError, match="must be an integer"):
            dr.sum(first, axis=axis)


@on_the_host
def test_similar_calls_are_told_apart():
    """There are several times as many as are kept, and neighbours differ in one thing alone."""
    memory = np.random.default_rng(0).integers(1, 60, 4096, "u1")
    views = [
        np.ndarray((rows, columns), dtype, memory, strides=(pitch, 4))
        for rows in range(1, 7)
        for columns in range(1, 7)
        for pitch in (24, 28, 32, 36)
        for dtype in ("<i4", ">i4", "u4", "i2", "u1")
    ]
    for view in views * 2:
        for name in "sum", "max":
            for keywords in {"axis": 0}, {"axis": 1}, {"axis": 1, "keepdims": True}:
                got, expected = (getattr(library, name)(view, **keywords) for library in (dr, np))
                assert (got.dtype, got.tolist()) == (expected.dtype, expected.tolist())


@on_the_host
def test_an_array_that_changes_in_place_is_looked_at_again():
    x = np.arange(6, dtype="i4")
    assert dr.argmax(x, axis=0) == 5
    x.resize((2, 3), refcheck=False)
    assert dr.argmax(x, axis=0).tolist() == [1, 1, 1]
    assert [dr.var(x, ddof=ddof) for ddof in (1, 2, 1)] == pytest.approx([3.5, 4.375, 3.5])
    assert dr.sum(pickle.loads(pickle.dumps(x))) == 15


@on_the_host
@pytest.mark.parametrize("shape", [(5,), (3, 5), (1 << 20,)])
def test_a_repeated_call_keeps_and_loses_no_references(shape):
    x = np.ones(shape, "f4")
    dr.sum(x, axis=0)
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    for _ in range(100):
        dr.sum(x, axis=0)
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == before
    watched = weakref.ref(x), weakref.ref(dr.sum(x, axis=0, keepdims=True))
    del x
    assert [alive() for alive in watched] == [None, None]


@on_the_host
def test_a_repeated_call_looks_at_its_out_and_mask_again():
    x, out = np.arange(12.0).reshape(3, 4), np.zeros(4)
    for mask in x > 4, x > 8, (x > 4)[0], np.asfortranarray(x > 5), np.array(False):
        for _ in range(2):
            assert dr.sum(x, 0, out=out, where=mask) is out
            np.testing.assert_array_equal(out, x.sum(0, where=mask))
    # These have the layouts of calls that went before.
    assert dr.sum(x, 0, out=out).tolist() == dr.sum(x, 0, out=x[1]).tolist() == [12, 15, 18, 21]
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        dr.sum(x, 0, out=out)
    with pytest.raises(TypeError, match="must hold booleans"):
        dr.sum(x, 0, where=(x > 4).view("u1"))


@pytest.mark.backend("sycl")
def test_a_repeated_call_refuses_an_out_on_a_device_that_has_become_read_only(lib):
    x, out = lib.put(np.ones((3, 4), "f4")), lib.put(np.zeros(4, "f4"))
    for scale in 1, 2, 3:
        assert dr.sum(x * scale, 0, out=out) is out
        assert lib.get(out).tolist() == [3 * scale] * 4
    out.flags.writable = False
    with pytest.raises(ValueError, match="read-only"):
        dr.sum(x, 0, out=out)


@on_the_host
def test_a_running_call_survives_being_forgotten():
    x = np.ones((300, 4000), "i4")
    with ThreadPoolExecutor(2) as pool:
        results = [pool.submit(dr.sum, x, axis=0) for _ in range(200)]
        while not results[-1].done():
            forget_plans()
    assert all((result.result() == 300).all() for result in results)


FAMILIES = {
    "sum": lambda x, y, labels: dr.sum(x, 0, initial=2),
    "stats": lambda x, y, labels: dr.stats(x, ["min", "var"], axis=1),
    "average": lambda x, y, labels: dr.average(x, 0, y, returned=True),
    "vecdot": lambda x, y, labels: dr.vecdot(x, y),
    "softmax": lambda x, y, labels: dr.softmax(x),
    "out": lambda x, y, labels: dr.softmax(x, out=y),
    "in place": lambda x, y, labels: dr.cumsum(x, 1, out=x),
    "gemm": lambda x, y, labels: dr.gemm(x, y, alpha=2, reduce=["max", "argmax"], axis=1),
    "groups": lambda x, y, labels: dr.group_reduce(x, labels, "sum", size=3),
    "groups of no size": lambda x, y, labels: dr.group_reduce(x, labels, "sum"),
    "segments": lambda x, y, labels: dr.segment_reduce(x, labels, "sum"),
    "bincount": lambda x, y, labels: dr.bincount(labels, minlength=4),
    "quantile": lambda x, y, labels: dr.quantile(x, [0.25, 0.5], axis=1),
    "top_k": lambda x, y, labels: dr.top_k(x, 2),
    "moving": lambda x, y, labels: dr.moving(x, 3, "max"),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_repeats_without_planning(lib, family):
    def data(seed):
        rng = np.random.default_rng(seed)
        rising = np.sort([2, *rng.integers(0, 3, 7)])  # so that they are offsets too
        return [lib.put(x) for x in (*rng.random((2, 8, 8), "f4"), rising)]

    arrays = data(0)

    def outcome(seed):
        for array, values in zip(arrays, data(seed), strict=True):
            array[...] = values
        found = FAMILIES[family](*arrays)
        return [lib.get(x).copy() for x in (found if isinstance(found, tuple) else [found])]

    forget_plans()
    first = outcome(1)
    forget_plans()
    outcome(2)
    with mock.patch.object(engine, "call", side_effect=AssertionError("it went the usual way")):
        np.testing.assert_equal(outcome(1), first)


@on_the_host
@pytest.mark.parametrize("masked", [False, True])
def test_an_accumulator_repeats_without_planning(masked):
    chunks = np.random.default_rng(0).random((3, 8, 4))
    where = chunks > 0.2 if masked else [True] * 3
    variance = dr.Accumulator("var", axis=0).update(chunks[0], where=where[0])
    with mock.patch.object(engine, "_run", side_effect=AssertionError("it went the usual way")):
        variance.update(chunks[1], where=where[1]).update(chunks[2], where=where[2])
    expected = chunks.var((0, 1), where=where if masked else True)
    np.testing.assert_allclose(variance.result(), expected)


@on_the_host
def test_a_repeated_call_that_finds_no_memory_raises_or_goes_the_usual_way(monkeypatch):
    x = np.ones((3, 4))
    allocate = mock.Mock(side_effect=[RuntimeError, MemoryError])
    monkeypatch.setattr(type(NUMPY), "allocator", lambda *_: (allocate, None))
    forget_plans()
    try:
        assert [dr.sum(x, axis=0).tolist() for _ in range(2)] == [[3] * 4] * 2
        with pytest.raises(MemoryError):
            dr.sum(x, axis=0)
    finally:
        forget_plans()


@on_the_host
@pytest.mark.parametrize("family", FAMILIES)
def test_a_remembered_call_holds_none_of_its_arrays(family):
    forget_plans()
    arrays = [np.ones((8, 8)), np.ones((8, 8)), np.zeros(8, int)]
    watched = list(map(weakref.ref, arrays))
    FAMILIES[family](*arrays)
    del arrays
    gc.collect()
    assert [alive() for alive in watched] == [None] * 3


@on_the_host
def test_a_repeated_call_makes_its_checks_of_the_data_again():
    x, labels, weights, q = np.arange(4.0), np.zeros(4, int), np.ones(4), np.array(0.0)
    integers, centre, ddof = np.arange(4), np.array(1), np.array(0)
    for _ in range(2):
        dr.group_reduce(x, labels, "sum", size=2), dr.average(x, weights=weights)
        dr.var(integers, mean=centre), dr.nanargmax(x), dr.nanmedian(x)
        assert (dr.quantile(x, q), dr.var(x, ddof=ddof)) == (0, 1.25)
        assert dr.group_reduce(x, labels, "sum").tolist() == [6]
    labels[3], weights[:], q[()], centre[()], ddof[()] = 2, 0, 1, 2**60, 2
    assert (dr.quantile(x, q), dr.var(x, ddof=ddof)) == (3, 2.5)
    assert dr.group_reduce(x, labels, "sum").tolist() == [3, 0, 3]
    with pytest.raises(ValueError, match="label 2 is too large"):
        dr.group_reduce(x, labels, "sum", size=2)
    with pytest.raises(ZeroDivisionError):
        dr.average(x, weights=weights)
    with pytest.raises(ValueError, match="would be rounded"):
        dr.var(integers, mean=centre)
    x[:] = np.nan
    with pytest.raises(ValueError, match="All-NaN"):
        dr.nanargmax(x)
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        dr.nanmedian(x)


def test_a_repeated_call_looks_at_labels_and_offsets_again(lib):
    x = lib.put(np.arange(1, 5, dtype="f4"))

    def outcomes(numbers):
        own = lib.put(np.array(numbers))
        yield lib.get(dr.group_reduce(x, own, "sum")).tolist()
        for call in (lambda: dr.segment_reduce(x, own, "sum")), (lambda: dr.bincount(own)):
            try:
                yield lib.get(call()).tolist()
            except ValueError as error:
                yield str(error)

    for _ in range(2):
        assert list(outcomes([0, 1, 1, 2])) == [[1, 5, 4], [1, 0, 2], [1, 2, 1]]
        assert list(outcomes([0, 2, 2, 3])) == [[1, 0, 5, 4], [3, 0, 3], [1, 0, 2, 1]]
        assert "must not fall" in list(outcomes([0, 2, 1, 2]))[1]
        assert "outside an axis of 4" in list(outcomes([0, 1, 2, 5]))[1]
        sums, _, counts = outcomes([-1, 1, 1, 2])
        assert sums == [0, 5, 4]
        assert "no negative" in counts
    with pytest.raises(ValueError, match="outside an axis of 2"):
        dr.segment_reduce(x[:2], lib.put(np.array([0, 2, 2, 3])), "sum")


@on_the_host
def test_constants_that_are_equal_are_told_apart():
    x, names = np.array([-0.0]), ["min"]
    assert [np.signbit(dr.max(x[:0], initial=z)) for z in (0.0, -0.0)] == [False, True]
    assert [np.signbit(dr.max(x - 1, initial=z)) for z in (0.0, -0.0)] == [False, True]
    assert dr.stats(x, names)._fields == ("min",)
    names[0] = "max"
    assert dr.stats(x, names)._fields == ("max",)


@on_the_host
def test_a_repeated_call_sees_an_overlap_that_the_first_had_not():
    memory = np.arange(64.0)
    dr.cumsum(memory[:16], out=memory[32:48])
    expected = memory[:16].cumsum()
    np.testing.assert_array_equal(dr.cumsum(memory[:16], out=memory[4:20]), expected)


def test_one_array_in_two_roles_does_not_mix_up_two_views(lib):
    x = lib.put(np.ones(4, "f4"))
    for _ in range(2):
        dr.cumsum(out=x, a=x)
    assert dr.cumsum(out=x, a=x[...]) is x
    assert lib.get(x).tolist() == [1, 4, 10, 20]


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"alpha": 2, "activation": "relu"},
        {"reduce": "max", "axis": 1},
        {"reduce": "argmin", "axis": 0, "keepdims": True},
        {"reduce": "sum"},
        {"reduce": ["max", "argmax"], "axis": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(16, 16, 16), (300, 8, 700), (5, 9000, 3)])
def test_a_repeated_product_is_like_the_first(lib, shape, keywords):
    def outcome(seed):
        rng = np.random.default_rng(seed)
        a, b, bias = (lib.put(rng.random(x, "f4")) for x in (shape[:2], shape[1:], shape[2]))
        found = dr.gemm(a, b, bias=bias, **keywords)
        parts = found if isinstance(found, tuple) else [found]
        return type(found), [(type(x), lib.get(x)) for x in parts]

    forget_plans()
    first = outcome(1)
    forget_plans()
    outcome(2)
    np.testing.assert_equal(outcome(1), first)


def test_a_small_product_repeats_without_views(lib):
    a = lib.put(np.ones((16, 16), "f4"))
    for _ in range(2):
        dr.gemm(a, a, reduce="max", axis=1)
    with mock.patch.object(engine, "execute", side_effect=AssertionError("it made views")):
        assert lib.get(dr.gemm(a, a, reduce="max", axis=1)).tolist() == [16] * 16


@on_the_host
def test_a_repeated_product_adds_to_its_out_each_time():
    a, total = np.ones((4, 4)), np.zeros((4, 4))
    for count in range(1, 4):
        assert dr.gemm(a, a, beta=1, c=total, out=total) is total
        assert (total == 4 * count).all()


@on_the_host
def test_a_repeated_product_asks_again_whether_the_vendor_is_exact(monkeypatch):
    a = np.ones((600, 600), "f4")
    assert dr.explain(dr.gemm, a, a).vendor
    dr.gemm(a, a)
    monkeypatch.setenv("MKL_BLAS_COMPUTE_MODE", "FLOAT_TO_BF16")
    with mock.patch.object(engine, "call", wraps=engine.call) as usual_way:
        dr.gemm(a, a)
    assert usual_way.call_args.args[0].vendor is None


@pytest.mark.backend("sycl")
def test_a_repeated_call_looks_at_offsets_and_kinds_of_memory_again(lib):
    data = np.arange(64, dtype="f4").reshape(4, 16)
    for kind in "device", "shared", "host", "device":
        x, weights = lib.xp.asarray(data, usm_type=kind), lib.put(np.ones(16, "f4"))
        for row in range(4):
            total, product = dr.sum(x[row]), dr.vecdot(x[row], weights)
            assert (total.usm_type, product.usm_type) == (kind, "device")
            assert float(total) == float(product) == data[row].sum()


@pytest.mark.backend("sycl")
def test_a_remembered_call_holds_no_memory_of_a_device(lib):
    forget_plans()
    x = lib.put(np.ones((8, 8), "f4"))
    inner = x.get_array()
    before = sys.getrefcount(inner)
    for _ in range(3):
        lib.get(dr.sum(x, 0))
    assert sys.getrefcount(inner) == before


def test_a_call_that_launches_nothing_can_be_repeated(lib):
    x = lib.put(np.ones((3, 4), "f4"))
    assert [dr.top_k(x, 0).values.shape for _ in range(2)] == [(3, 0)] * 2
