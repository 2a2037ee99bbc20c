"""recurrence, against a loop in a wider type."""

import itertools

import numpy as np
import pytest
from written import assert_same, fetched, fused, in_chunks

import dpreduce as dr

on_the_host = pytest.mark.backend("host")
SHAPES = [((70_001,), 0), ((900, 21), 0), ((300, 9), 1)]
EPS = float(np.finfo("f4").eps)


def looped(a, b, axis=-1, initial=0.0, code="f8"):
    a, b = (np.moveaxis(x, axis, 0).astype(code) for x in np.broadcast_arrays(a, b))
    with np.errstate(all="ignore"):
        steps = itertools.accumulate(
            zip(a, b, strict=True), lambda y, x: x[0] * y + x[1], initial=initial
        )
        return np.moveaxis(np.array(list(steps)[1:]), 0, axis)


def check(lib, got, a, b, axis=-1, initial=0.0):
    """The error is measured against the result that nothing cancels in."""
    got, wanted = fetched(lib, got), looped(a, b, axis, initial)
    assert (got.shape, got.dtype) == (wanted.shape, "f4")
    scale = looped(np.abs(a), np.abs(b), axis, np.abs(initial))
    assert (abs(got - wanted) <= 4 * EPS * scale + 1e-37).all()


def positions(shape, axis):
    return np.indices(shape)[axis]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_float32_loses_no_digits(lib, plans, shape, axis):
    rng = np.random.default_rng(0)
    for a, b in (
        (rng.uniform(-1, 1, shape), rng.normal(size=shape)),
        (1 - rng.uniform(0, 1e-4, shape), rng.normal(1e4, 1, shape)),
    ):
        a, b = a.astype("f4"), b.astype("f4")
        check(lib, dr.recurrence(lib.put(a), lib.put(b), axis=axis), a, b, axis)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_a_gain_out_of_range_does_no_harm(lib, plans, shape, axis):
    """Powers of two have exact results."""
    t, last = positions(shape, axis), shape[axis] - 1
    for a, b in (
        (2 + 0 * t, 0 * t),
        (2 + 0 * t, t == max(last - 20, 0)),
        (2.0**127 + 0 * t, t == last),
        (np.where(t % 16 < 8, 2.0**25, 2.0**-25), (t == 0) * 2.0**-100),
        (np.where(t % 16 < 8, 2.0**-25, 2.0**25), (t == 0) * 2.0**100),
    ):
        got = dr.recurrence(lib.put(a.astype("f4")), lib.put(b.astype("f4")), axis=axis)
        assert_same(lib, got, looped(a, b, axis).astype("f4"))


@pytest.mark.parametrize(("shape", "axis"), SHAPES[:2])
def test_nan_and_infinities_spread_only_forwards(lib, plans, shape, axis):
    t, middle = positions(shape, axis), shape[axis] // 2
    ones = np.ones(shape, "f4")

    def spoilt(value):
        return np.where(t == middle, np.float32(value), ones)

    for a, b, later in (
        (ones, spoilt(np.nan), np.nan),
        (spoilt(np.nan), ones, np.nan),
        (ones, spoilt(-np.inf), -np.inf),
    ):
        got = dr.recurrence(lib.put(a), lib.put(b), axis=axis)
        assert_same(lib, got, np.where(t < middle, t + 1, later).astype("f4"))
    got = lib.get(dr.recurrence(lib.put(spoilt(np.inf)), lib.put(ones), axis=axis))
    np.testing.assert_array_equal(np.isfinite(got), t < middle)
    got = dr.recurrence(lib.put(2 * ones), lib.put((t == 0).astype("f4")), axis=axis)
    assert_same(lib, got, np.where(t < 128, 2.0 ** (t % 128), np.inf).astype("f4"))


def test_a_number_as_the_factor_and_an_initial_value(lib, plans):
    b = np.random.default_rng(1).normal(size=(3, 5000)).astype("f4")
    initial = np.array([1e3, -5, 0], "f4")
    for a in 0.5, -0.875, 1, 0:
        check(lib, dr.recurrence(a, lib.put(b), initial=lib.put(initial)), a, b, initial=initial)


@on_the_host
def test_what_broadcasts(lib):
    b = np.random.default_rng(2).normal(size=(4, 30, 5)).astype("f4")
    a, start = b[0, :, :1], b[:, 0]
    for initial, wanted in (2, 2), (start, start), (start[:, None], start), (start[0], start[0]):
        check(lib, dr.recurrence(a, b, axis=1, initial=initial), a, b, 1, wanted)
    check(lib, dr.recurrence(a[:, 0], 1), a[:, 0], 1)
    assert dr.recurrence(0.5, b[..., :0], initial=1).shape == (4, 30, 0)


@on_the_host
@pytest.mark.parametrize(("given", "result"), [("f2", "f2"), ("i2", "f8"), ("f8", "f8")])
def test_types(given, result):
    got = dr.recurrence(0.5, np.array([4, 0, 1], given))
    np.testing.assert_array_equal(got, np.array([4, 2, 2], result), strict=True)


def test_float64(lib):
    lib.need_fp64()
    a, b = np.random.default_rng(3).uniform(0.99, 1, (2, 20_001))
    got = lib.get(dr.recurrence(lib.put(a), lib.put(b)))
    np.testing.assert_allclose(got, looped(a, b, code="g"), 1e-14)
    assert not lib.get(dr.recurrence(lib.put(a + 1e300), lib.put(b * 0))).any()


def test_in_fused_code(lib):
    b = np.random.default_rng(4).normal(size=(3, 5000)).astype("f4")
    f = fused(lib, lambda a, b: dr.recurrence(a, b * 2, initial=b[:, 0]))
    for a in 0.5, 0.5, 0.25:
        check(lib, f(a, lib.put(b)), a, b * 2, initial=b[:, 0])


@on_the_host
def test_on_dask_only_the_first_chunk_takes_the_initial_value(lib):
    a, b = np.random.default_rng(5).uniform(-1, 1, (2, 3, 500)).astype("f4")
    initial = np.array([1, 2, 3], "f4")
    check(lib, dr.recurrence(a, in_chunks(b, (2, 70)), initial=initial), a, b, initial=initial)
    assert not dr.recurrence(2, in_chunks(b * 0, (2, 200))).compute().any()


@on_the_host
def test_bad_arguments():
    b = np.ones((2, 3))
    for a, initial in (1j, 0), (b * 1j, 0), (1, 1j):
        with pytest.raises(TypeError, match="not defined for complex"):
            dr.recurrence(a, b, initial=initial)
    with pytest.raises(ValueError, match="needs one value for each slice"):
        dr.recurrence(1, b, initial=b)
    with pytest.raises(ValueError, match="do not broadcast"):
        dr.recurrence(b.T, b)
    with pytest.raises(TypeError, match="axis must be an integer"):
        dr.recurrence(1, b, axis=None)
