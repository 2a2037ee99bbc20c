"""Quantiles with weights=, against NumPy's."""

import numpy as np
import pytest

import dpreduce as dr

on_the_host = pytest.mark.backend("host")
CDF = {"method": "inverted_cdf"}
SHARES = [0, 0.1, 0.25, 0.5, 0.8, 1]


def agree(name, x, q, weights, put=np.asarray, get=np.asarray, **keywords):
    got = getattr(dr, name)(put(x), q, weights=put(weights), **CDF, **keywords)
    want = getattr(np, name)(x, q, weights=weights, **CDF, **keywords)
    np.testing.assert_array_equal(get(got), want, strict=True)


@pytest.mark.parametrize("code", ["f4", "f8"])
def test_ties_zero_weights_and_nan(lib, plans, code):
    rng = np.random.default_rng(0)
    x = (rng.integers(-9, 9, (5, 37)) + rng.integers(0, 4, (5, 37)) * 2.0**-45).astype(code)
    x[1, ::3], x[2, :2] = np.nan, [np.inf, -np.inf]
    weights = rng.integers(0, 4, x.shape).astype("f4")
    for name in "quantile", "nanquantile":
        agree(name, x, np.array(SHARES, code), weights, lib.put, lib.get, axis=1)


@on_the_host
@pytest.mark.parametrize("code", ["f2", "i1", "u4", "i8", "u8", ">f8"])
def test_types_and_their_limits(code):
    x = np.random.default_rng(0).integers(0, 99, 30).astype(code)
    limits = np.finfo(code) if x.dtype.kind == "f" else np.iinfo(code)
    x[:4] = limits.max, limits.min, limits.max, limits.min
    got = dr.percentile(x, [0, 30, 100], weights=np.arange(30) % 3, **CDF)
    assert got.dtype == x.dtype.newbyteorder("=")
    assert (got == np.percentile(x, [0, 30, 100], weights=np.arange(30) % 3, **CDF)).all()


@on_the_host
@pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), (0, 1, 2)], ids=str)
def test_axes(axis):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 10, 7))[:, ::-2].T
    agree("quantile", x, SHARES, rng.random(x.shape), axis=axis)
    if axis is not None:
        weights = rng.random([x.shape[d] for d in np.atleast_1d(axis)])
        agree("percentile", x, 30, weights, axis=axis, keepdims=True)


@on_the_host
@pytest.mark.parametrize("code", ["f8", "f4", "f2"])
def test_shares_that_tie_with_q_round_as_in_numpy(code):
    for n in 10, 30:
        agree("quantile", np.arange(n), (np.arange(n + 1) / n).astype(code), np.full(n, 1 / n))


@on_the_host
@pytest.mark.parametrize("shape", [(1_100_000,), (2, 3, 400_000)], ids=str)
def test_more_than_a_block(shape):
    rng = np.random.default_rng(0)
    agree("quantile", 1 + rng.random(shape) / 99, SHARES, rng.random(shape[-1]), axis=-1)


@on_the_host
def test_out_lists_and_slices_without_numbers():
    out = np.zeros(2, "f4")
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        found = dr.nanquantile([[np.nan] * 2, [1, 2]], 0.5, 1, out, weights=[1, 3], **CDF)
    assert found is out
    np.testing.assert_array_equal(out, [np.nan, 2])
    assert dr.quantile([3, 1, 2], 0, weights=[True, False, True], **CDF) == 2
    assert dr.quantile(7, 0.5, weights=2, **CDF) == 7
    assert np.isnan(dr.quantile([], 0.5, weights=[], **CDF))


@on_the_host
def test_chunks():
    da, rng = pytest.importorskip("dask.array"), np.random.default_rng(0)
    x, weights = rng.random((9, 8)), rng.random(9)
    got = dr.quantile(da.from_array(x, 4), SHARES, 0, weights=weights, **CDF)
    np.testing.assert_array_equal(got.compute(), np.quantile(x, SHARES, 0, weights=weights, **CDF))


@on_the_host
@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"method": "linear"}, ValueError, "inverted_cdf"),
        ({"weights": [1, -1]}, ValueError, "non-negative"),
        ({"weights": [0, 0]}, ValueError, "all zero"),
        ({"weights": [1, np.nan]}, ValueError, "NaN"),
        ({"weights": [1, np.inf]}, ValueError, "infinity"),
        ({"weights": [1, 1j]}, TypeError, "real"),
        ({"weights": [1, 2, 3]}, ValueError, "shape"),
        ({"axis": None}, TypeError, "Axis must be specified"),
        ({"weights": np.ma.masked_equal([1, 2], 1)}, TypeError, "mask"),
    ],
)
def test_bad_weights(keywords, error, message):
    for function in dr.quantile, dr.nanquantile:
        with pytest.raises(error, match=message):
            function(np.ones((3, 2)), 0.5, **{"axis": 1, "weights": [1, 2]} | CDF | keywords)
