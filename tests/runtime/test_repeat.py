"""The short way for a call that has been made before."""

import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dpreduce as dr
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
def test_calls_that_share_a_slot_are_told_apart():
    """There are several times as many as slots, and neighbours differ in one thing alone."""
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


@on_the_host
def test_a_running_call_survives_the_loss_of_its_slot():
    x = np.ones((300, 4000), "i4")
    with ThreadPoolExecutor(2) as pool:
        results = [pool.submit(dr.sum, x, axis=0) for _ in range(200)]
        while not results[-1].done():
            forget_plans()
    assert all((result.result() == 300).all() for result in results)
