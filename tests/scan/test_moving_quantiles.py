"""Medians and quantiles of moving windows, against NumPy's of each window and against pandas."""

import warnings

import numpy as np
import pytest
from fusing import skip_tensors

import dpreduce as dr

on_the_host = pytest.mark.backend("host")
SHORT, LONG = 6, 451  # one for each way of moving a window


def one_by_one(x, window, name, axis=-1, min_count=None, center=False, **keywords):
    x, after, found = np.moveaxis(x, axis, -1), (window - 1) // 2 * center, []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for end in range(after + 1, x.shape[-1] + after + 1):
            own = x[..., max(end - window, 0) : end]
            count = (own == own).sum(-1) if "nan" in name else own.shape[-1]
            value = getattr(np, name)(own, axis=-1, **keywords)
            found.append(np.where(count >= (min_count or window), value, np.nan))
    return np.stack(found, axis % x.ndim + np.ndim(keywords.get("q", 0)))


def with_gaps(shape, code="f4"):
    rng = np.random.default_rng(0)
    x = rng.integers(-300, 300, shape).astype(code)
    x[rng.random(shape) < 0.1] = np.nan
    return x


@pytest.mark.parametrize("window", [SHORT, LONG])
def test_every_back_end(lib, plans, window):
    pd = pytest.importorskip("pandas")
    x, least = with_gaps((3001, 19)), window - window // 9
    x[900:1500, 2] = np.nan
    got = dr.moving(lib.put(x), window, "nanquantile", q=[0.5, 0.9], axis=0, min_count=least)
    rolling = pd.DataFrame(x).rolling(window, min_periods=least)
    np.testing.assert_allclose(lib.get(got), [rolling.median(), rolling.quantile(0.9)], atol=1e-4)


@on_the_host
@pytest.mark.parametrize("window", [1, 2, 31, 100, 101, 128, 129, 999, 5000, 20_000, 10**9])
def test_any_length_of_window(window):
    pd = pytest.importorskip("pandas")
    x = with_gaps(9001, "f8")
    for data in x, np.sort(x), -np.sort(x), np.sign(x):
        for center in False, True:
            got = dr.moving(data, window, dr.nanmedian, min_count=1, center=center)
            rolling = pd.Series(data).rolling(min(window, 20_000), min_periods=1, center=center)
            np.testing.assert_array_equal(got, rolling.median())


@on_the_host
@pytest.mark.parametrize("window", [SHORT, LONG])
@pytest.mark.parametrize("code", ["f2", ">f4", "b1", "i1", "i4", "u4", "i8"])
def test_types_and_their_extremes(code, window):
    x = np.random.default_rng(0).integers(0, 99, 600).astype(code)
    if x.dtype.kind in "iu":
        x[::3], x[1::7] = np.iinfo(code).max, np.iinfo(code).min
    keywords = {"q": [0, 0.3, 1], "method": "nearest", "min_count": 2, "center": True}
    got = dr.moving(x, window, "quantile", **keywords)
    assert got.dtype == (x.dtype.newbyteorder("=") if x.dtype.kind == "f" else "f8")
    np.testing.assert_array_equal(got, one_by_one(x.astype("f8"), window, "quantile", **keywords))


@on_the_host
@pytest.mark.parametrize("method", ["linear", "midpoint", "hazen", "inverted_cdf", "higher"])
def test_methods_and_layouts(method):
    x = with_gaps((5, 40, 6), "f8")[::-1, :, ::2].transpose(2, 0, 1)
    for axis, name in (1, "percentile"), (2, "nanpercentile"):
        keywords = {"q": [[10], [75]], "method": method, "axis": axis, "min_count": 2}
        got = dr.moving(x, 4, name, **keywords)
        np.testing.assert_allclose(got, one_by_one(x, 4, name, **keywords), atol=1e-12, strict=True)


@on_the_host
@pytest.mark.parametrize("window", [SHORT + 1, LONG])
def test_nan_and_infinity_affect_only_their_windows(window):
    x = np.random.default_rng(0).normal(size=1500)
    x[[20, 21, 700, 1400]] = np.inf, -np.inf, np.nan, np.inf
    np.testing.assert_array_equal(dr.moving(x, window, "median"), one_by_one(x, window, "median"))


@on_the_host
def test_large_neighbours_do_not_overflow():
    assert dr.moving(np.array([-(2**63), 2**63 - 1]), 2, "median")[1] == -0.5
    assert dr.moving(np.full(2, 1.5e308), 2, "median")[1] == 1.5e308


@on_the_host
def test_out_and_repeated_calls():
    x = with_gaps((50, 3), "f8")
    wanted = one_by_one(x, 5, "nanmedian", 0, 1)
    for out in np.empty((3, 50)).T, np.empty((3, 50)).T, np.empty((50, 3), "f4"), x:
        assert dr.moving(x, 5, "nanmedian", axis=0, min_count=1, out=out) is out
        np.testing.assert_array_equal(out, wanted)
    q = np.zeros(1)
    for q[0] in 0, 0, 1:
        assert dr.moving(np.arange(3.0), 3, "quantile", q=q)[0, 2] == 2 * q[0]


@on_the_host
def test_too_few_elements():
    assert np.isnan(dr.moving(np.ones(3), 4, "median")).all()
    for shape in (0, 3), (3, 0):
        assert dr.moving(np.ones(shape), 2, "quantile", q=[0.5]).shape == (1, *shape)
    assert dr.moving(np.ones(3), 2, "quantile", q=[]).shape == (0, 3)


@on_the_host
def test_scratch_does_not_grow_with_the_product_of_length_and_window():
    x = np.broadcast_to(np.float32(0), 1 << 24)
    for window in 30, 30_000, 1 << 20:
        assert dr.explain(dr.moving, x, window, "median").scratch_bytes <= 2 * x.nbytes


def test_in_a_fused_function(lib):
    skip_tensors(lib)
    x = with_gaps((40, 19))
    got = dr.fuse(lambda y: y - dr.moving(y * 2, SHORT, "nanmedian", axis=0, min_count=1))
    wanted = x - one_by_one(x * 2, SHORT, "nanmedian", 0, 1)
    np.testing.assert_array_equal(lib.get(got(lib.put(x))), wanted)


@on_the_host
@pytest.mark.parametrize("q", [0.5, [0.1, 0.9], []])
def test_dask(q):
    da = pytest.importorskip("dask.array")
    x, keywords = with_gaps((60, 4)), {"q": q, "axis": 0, "min_count": 3, "center": True}
    got = dr.moving(da.from_array(x, (7, 3)), 20, "nanquantile", **keywords)
    wanted = dr.moving(x, 20, "nanquantile", **keywords)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_array_equal(got.compute(), wanted, strict=True)


@on_the_host
@pytest.mark.parametrize("chunks", [None, {"t": 11}])
@pytest.mark.parametrize("keywords", [{}, {"min_periods": 2, "center": True}])
def test_the_accessor_has_xarrays_results(chunks, keywords):
    xr = pytest.importorskip("xarray")
    pytest.importorskip("dpreduce.xarray")
    variables = {"a": (("x", "t"), with_gaps((3, 40), "f8")), "b": ("t", np.arange(40) % 7)}
    data = xr.Dataset(variables, {"t": np.arange(40)}, {"title": "gaps"})
    got = (data.chunk(chunks) if chunks else data).dr.rolling(t=6, **keywords).median()
    assert bool(got.chunks) == bool(chunks)
    xr.testing.assert_identical(got.compute(), data.rolling(t=6, **keywords).median())


@on_the_host
@pytest.mark.parametrize(
    ("x", "name", "keywords", "error", "message"),
    [
        (np.ones(4), "quantile", {}, TypeError, "of windows needs q="),
        (np.ones(4), "median", {"where": True}, TypeError, "not where="),
        (np.ones(4), "quantile", {"q": 2}, ValueError, "range"),
        (np.ones(4), "quantile", {"q": 0, "method": "best"}, ValueError, "unknown method"),
        (np.ones(4), "median", {"out": np.ones(4, int)}, TypeError, "may give NaN"),
        (np.ones(4), "median", {"out": np.ones(5)}, ValueError, "shape"),
        (np.ones(4), "median", {"axis": 1}, np.exceptions.AxisError, "axis"),
        (np.ones(4), "median", {"min_count": 3}, ValueError, "min_count"),
        (np.ones(()), "median", {}, ValueError, "at least one axis"),
        (np.ones(4, complex), "median", {}, TypeError, "real numbers"),
        (np.ma.ones(4), "median", {}, TypeError, "mask"),
    ],
)
def test_bad_input(x, name, keywords, error, message):
    with pytest.raises(error, match=message):
        dr.moving(x, 2, name, **keywords)
