from fractions import Fraction

import numpy as np
import pytest
from guards import guarded_scratch
from oracle import BFLOAT16, on_device

import dpreduce as dr
from dpreduce._plans.order.ranks import METHODS, PICKING

Q = np.array([0, 0.1, 0.25, 1 / 3, 0.5, 0.75, 0.999, 1], "f4")
MANY = np.arange(65, dtype="f4") / 64  # on any device, these take a sort
# One shape for each way to select: alone, across, in a team, and by few or many digits.
SHAPES = [((37, 101), 1), ((50, 45), 0), ((3, 3000), 1), ((40_001, 2), 0), ((300_000,), 0)]


def same(lib, got, want):
    got, want = lib.get(got), np.asarray(want)
    assert (got.dtype, got.shape) == (on_device(want.dtype, lib.fp64), want.shape)
    if got.dtype.kind != "f":
        return np.testing.assert_array_equal(got, want)
    np.testing.assert_allclose(got, want, rtol=4 * np.finfo(got.dtype).eps)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("kind", ["random", "sorted", "constant", "clustered", "signs"])
def test_selection_is_exact(lib, plans, shape, axis, kind):
    rng = np.random.default_rng(0)
    x = {
        "random": rng.normal(size=shape) * 10.0 ** rng.integers(-20, 20, shape),
        "sorted": np.sort(rng.random(shape), axis),
        "constant": np.full(shape, -2.5),
        "clustered": 1 + rng.integers(0, 4, shape) * 2.0**-23,
        "signs": rng.choice([-np.inf, -1e-45, 0, 1e-45, np.inf], shape),
    }[kind].astype("f4")
    array = lib.put(x)
    with guarded_scratch(lib):
        got = dr.quantile(array, Q[::2], axis, method="higher")
    np.testing.assert_array_equal(lib.get(got), np.quantile(x, Q[::2], axis, method="higher"))
    np.testing.assert_array_equal(lib.get(dr.median(array, axis)), np.median(x, axis))
    np.testing.assert_array_equal(lib.get(array), x)


@pytest.mark.parametrize(("shape", "axis"), [*SHAPES, ((3, 40, 5, 130), (3, 1))])
def test_nan_wins_or_is_left_out(lib, plans, shape, axis):
    rng = np.random.default_rng(1)
    x = rng.random(shape, "f4") + 1
    x[rng.random(shape) < 2 / np.prod(np.take(shape, axis))] = -np.nan
    same(lib, dr.median(lib.put(x), axis, keepdims=True), np.median(x, axis, keepdims=True))
    x[rng.random(shape) < 0.3] = np.nan
    same(lib, dr.nanmedian(lib.put(x), axis), np.nanmedian(x, axis))
    want = np.nanpercentile(x.astype("f8"), np.float32([10, 62.5]), axis).astype("f4")
    same(lib, dr.nanpercentile(lib.put(x), np.array([10, 62.5], "f4"), axis), want)


@pytest.mark.parametrize("code", ["f8", "f2", "i8", "u8", "u4", "i1", "?"])
@pytest.mark.parametrize("shape", [(9, 40), (1, 40_000)])
def test_types(lib, plans, code, shape):
    x = np.random.default_rng(2).integers(0, 256, (*shape, np.dtype(code).itemsize), "u1")
    x = x[..., 0] > 99 if code == "?" else x.view(code)[..., 0]
    x[x != x] = 1
    x[0, :2] = (np.iinfo(code).max, np.iinfo(code).min) if code[0] in "iu" else 1
    q = [0, 0.3, 1]
    same(lib, dr.quantile(lib.put(x), q, 1, method="lower"), np.quantile(x, q, 1, method="lower"))
    same(lib, dr.median(lib.put(x), 1), np.median(x, 1))


@pytest.mark.parametrize("method", METHODS)
def test_every_method(lib, method):
    for length in 1, 2, 4, 7, 12:
        x = np.random.default_rng(length).random((20, length), "f4") + 1
        want = np.quantile(x.astype("f8"), Q, 1, method=method).astype("f4")
        same(lib, dr.quantile(lib.put(x), Q, 1, method=method), want)
        assert method not in PICKING or np.isin(want, x).all()


@pytest.mark.parametrize("q", [0.3, 1, [0.3], np.float32(0.25), np.float64(0.3), [0, 1], []])
@pytest.mark.parametrize("code", ["f4", "i2", ">f8"])
def test_result_types_are_numpys(q, code):
    x = np.arange(12).reshape(3, 4).astype(code)
    for name in "quantile", "percentile":
        got, want = getattr(dr, name)(x, q, 0), getattr(np, name)(x, q, 0)
        np.testing.assert_allclose(
            got, want.astype(want.dtype.newbyteorder("=")), rtol=1e-6, strict=True
        )


def test_the_middle_does_not_overflow(lib, plans):
    x = np.array([[3e38, 3.2e38], [-3e38, 3e38], [1, np.inf], [np.inf, np.inf]], "f4")
    same(lib, dr.median(lib.put(x), 1), x.astype("f8").mean(1).astype("f4"))
    same(lib, dr.quantile(lib.put(x[1]), 0.25), np.float32(-1.5e38))


@pytest.mark.parametrize("code", ["f2", "f4"])
@pytest.mark.parametrize("method", METHODS)
def test_a_narrow_q_finds_numpys_elements(method, code):
    percents = np.arange(101, dtype=code)
    for length in 10, 11, 100, 101, 1001:
        x = np.arange(float(length))
        for name, q in ("percentile", percents), ("nanquantile", percents / 100):
            got, want = (getattr(module, name)(x, q, method=method) for module in (dr, np))
            np.testing.assert_allclose(got, want, atol=1e-3)


def test_a_float16_q_serves_more_elements_than_it_can_count():
    got = dr.quantile(np.arange(100_001.0), np.float16([0, 0.25, 1]))
    assert got.tolist() == [0, 25_000, 100_000]


@pytest.mark.parametrize("q", [MANY[::16][1:], MANY], ids=["few", "many"])
def test_huge_integers_cancel_exactly(lib, plans, q):
    lib.need_fp64()
    x = np.array([[-(2**63), 2**63 - 1], [2**62 + 3, -(2**62) - 1], [-(2**60) - 1, 3 * 2**60 + 7]])
    want = [
        [float(min(v) + (max(v) - min(v)) * Fraction(t)) for v in x.tolist()] for t in q.tolist()
    ]
    same(lib, dr.quantile(lib.put(x), q, 1), want)
    assert lib.get(dr.median(lib.put(x), 1))[:2].tolist() == [-0.5, 1]


@pytest.mark.parametrize(("shape", "axis"), [((700,), None), ((9, 40), 0), ((3, 40, 2, 5), (3, 1))])
def test_many_quantiles(lib, plans, shape, axis):
    rng = np.random.default_rng(3)
    x = (rng.random(shape, "f4") + 1) * -1
    assert "sorts" in dr.explain(dr.quantile, lib.put(x), MANY, axis).why
    for gaps in 0, 1, x.size // 4:
        x.flat[rng.choice(x.size, gaps)] = np.nan
        array = lib.put(x)
        for name in "quantile", "nanquantile":
            got = getattr(dr, name)(array, MANY.reshape(5, 13), axis, keepdims=True)
            want = getattr(np, name)(x, MANY, axis, keepdims=True)
            same(lib, got, want.reshape(5, 13, *want.shape[1:]))
        np.testing.assert_array_equal(lib.get(array), x)


@pytest.mark.parametrize("code", ["f8", "f2", "u8", "u4", "i1", "?"])
def test_many_quantiles_of_each_type(lib, code):
    x = np.random.default_rng(4).integers(0, 256, (3, 50, np.dtype(code).itemsize), "u1")
    x = x[..., 0] > 99 if code == "?" else x.view(code)[..., 0]
    x[x != x] = 1
    got = dr.quantile(lib.put(x), MANY, 1, method="nearest")
    same(lib, got, np.quantile(x, MANY, 1, method="nearest"))


def test_many_quantiles_of_slices_that_threads_share():
    x = np.random.default_rng(5).random((3, 200_000), "f4")
    x[1] = np.nan
    with dr.options(threads=2), pytest.warns(RuntimeWarning, match="All-NaN"):
        got = dr.nanquantile(x, MANY, 1, method="lower")
    np.testing.assert_array_equal(got, np.quantile(x, MANY, 1, method="lower"))


def test_bfloat16():
    x = np.array([1, 2, 4, 300], BFLOAT16)
    assert (dr.median(x), dr.median(x).dtype) == (3, BFLOAT16)


def test_nothing_to_select_from(lib, plans):
    assert np.isnan(lib.get(dr.median(lib.put(np.ones((0, 3), "f4")), 0))).tolist() == [True] * 3
    assert dr.median(lib.put(np.ones((0, 3), "f4")), 1).shape == (0,)
    for length in 5, 40_000:
        gaps = np.full((2, length), np.nan, "f4")
        gaps[0, 3] = 7
        np.testing.assert_array_equal(lib.get(dr.nanmedian(lib.put(gaps), 1)), [7, np.nan])


def test_the_host_warns_of_a_slice_without_numbers():
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        dr.nanmedian([[1, 2], [np.nan, np.nan]], 1)


def test_out(lib):
    x, out = np.arange(6, dtype="f4").reshape(2, 3), lib.put(np.zeros((2, 3), "i4"))
    assert dr.percentile(lib.put(x), np.array([0, 100], "f4"), 0, out) is out
    np.testing.assert_array_equal(lib.get(out), x)
    with pytest.raises(ValueError, match="out= has shape"):
        dr.median(lib.put(x), 0, out)


@pytest.mark.parametrize("shape", [(1 << 22,), (64, 1 << 16), (400, 10_000), (1 << 18, 16)])
def test_scratch_stays_under_a_quarter(lib, plans, shape):
    x = lib.put(np.zeros(shape, "u1"))
    for axis in 0, -1:
        assert dr.explain(dr.quantile, x, Q, axis).scratch_bytes < np.prod(shape) / 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dr.quantile([1], 1.5), ValueError, r"Quantiles must be in the range \[0, 1\]"),
        (lambda: dr.percentile([1], np.nan), ValueError, "Percentiles must"),
        (lambda: dr.quantile([1], 1j), TypeError, "real numbers"),
        (lambda: dr.quantile([1], 1, method="best"), ValueError, "unknown method"),
        (lambda: dr.quantile([1], 1, weights=[1]), ValueError, "inverted_cdf"),
        (lambda: dr.quantile(np.ones(0, int), 1), ValueError, "is empty"),
        (lambda: dr.median([1j]), TypeError, "no order"),
        (lambda: dr.median([1], (0, 0)), ValueError, "repeated axis"),
        (lambda: dr.median(np.ma.masked_less([1, 2], 2)), TypeError, "mask"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
