"""Medians and quantiles of groups and segments, against NumPy's of each group."""

import warnings

import numpy as np
import pytest

import dpreduce as dr

on_the_host = pytest.mark.backend("host")


def one_by_one(x, labels, name, axis=0, **keywords):
    """No group may be empty."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        groups = (x.compress(labels == k, axis) for k in range(labels.max() + 1))
        found = [getattr(np, name)(own, axis=axis, **keywords) for own in groups]
    return np.stack(found, axis + np.ndim(keywords.get("q", 0)))


def uneven_labels(rng, groups):
    """Each group has a size of its own, and some elements are in none."""
    return rng.permutation(np.repeat(np.arange(-2, groups), np.r_[3, 3, 1 : groups + 1]))


@pytest.mark.parametrize("columns", [(), (2,)], ids=["vector", "matrix"])
def test_groups_of_many_sizes(lib, plans, columns):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(-1, 10), np.r_[5, 129:139]))
    x = rng.normal(size=(len(labels), *columns)).astype("f4")
    x[np.flatnonzero(labels == 3)[::9]] = x[labels == 5] = np.nan
    for name in "median", "nanmedian":
        got = lib.get(dr.group_reduce(lib.put(x), lib.put(labels), name, size=11))
        np.testing.assert_allclose(got[:10], one_by_one(x, labels, name), rtol=1e-6, strict=True)
        assert np.isnan(got[10]).all()


@on_the_host
@pytest.mark.parametrize("code", ["f8", "f2", "i2", "u4", "i8", ">f4"])
@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_types_and_methods(code, method):
    rng = np.random.default_rng(0)
    labels = uneven_labels(rng, 20)
    x, keywords = (
        rng.uniform(-99, 99, len(labels)).astype("i8" if "u" in code else code).astype(code),
        {"q": [0, 30], "method": method},
    )
    got = dr.group_reduce(x, labels.astype("i1"), dr.percentile, **keywords)
    assert got.dtype == dr.percentile(x, **keywords).dtype
    np.testing.assert_allclose(got, one_by_one(x.astype("f8"), labels, "percentile", **keywords))


@on_the_host
def test_wide_integers_stay_exact():
    labels = uneven_labels(np.random.default_rng(0), 18)
    x, keywords = (1 << 62) + np.arange(len(labels)), {"q": 0.5, "method": "lower"}
    got = dr.group_reduce(x, labels, "quantile", **keywords)
    np.testing.assert_array_equal(got, one_by_one(x, labels, "quantile", **keywords), strict=True)


@on_the_host
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_axes(name):
    rng = np.random.default_rng(0)
    labels = uneven_labels(rng, 20)
    x = rng.normal(size=(4, len(labels), 6))[::-1, :, ::2]
    x[rng.random(x.shape) < 0.05] = np.nan
    want = one_by_one(x, labels, name, 1, q=[0.2, 0.9])
    np.testing.assert_allclose(dr.group_reduce(x, labels, name, axis=1, q=[0.2, 0.9]), want)
    folded, own = x.reshape(4, 12, 18, 3).transpose(0, 2, 3, 1), labels.reshape(12, 18)
    np.testing.assert_allclose(dr.group_reduce(folded, own, name, axis=(3, 1), q=[0.2, 0.9]), want)


def test_segments(lib):
    x, offsets = np.float32([9, 1, 5, 2, 8, 3, 4]), np.array([1, 4, 4, 6])
    got = dr.segment_reduce(lib.put(x), lib.put(offsets), "median", fill_value=-1)
    assert lib.get(got).tolist() == [2, -1, 5.5]


@on_the_host
def test_empty_groups():
    lower = {"q": 0.5, "method": "lower"}
    assert dr.group_reduce([4, 7], [1, 1], "quantile", **lower).tolist() == [0, 4]
    assert dr.group_reduce([4, 7], [1, 1], "quantile", fill_value=-9, **lower).tolist() == [-9, 4]
    assert np.isnan(dr.group_reduce([], [], "median", size=2)).tolist() == [True, True]
    assert dr.group_reduce([1.0], [-1], "median").shape == (0,)
    assert dr.group_reduce(np.ones((2, 0)), [0, 1], "median").shape == (2, 0)


@on_the_host
def test_tables_and_chunks():
    pd, da = pytest.importorskip("pandas"), pytest.importorskip("dask.array")
    x, labels = np.random.default_rng(0).random((30, 4)), np.arange(30) % 4
    table = pd.DataFrame(x).astype("Float64").mask(x < 0.2)
    want = table.groupby(labels).median().to_numpy("f8")
    np.testing.assert_allclose(dr.group_reduce(table, pd.Series(labels), "nanmedian"), want)
    got = dr.group_reduce(da.from_array(x, (7, 2)), labels, "quantile", q=[0.1, 0.5])
    assert got.shape == (2, 4, 4)
    np.testing.assert_allclose(got.compute(), one_by_one(x, labels, "quantile", q=[0.1, 0.5]))


@on_the_host
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"reduction": "quantile"}, TypeError, "needs q="),
        ({"reduction": "quantile", "q": 50}, ValueError, "range"),
        ({"where": [True, False]}, TypeError, "not where="),
        ({"size": 1}, ValueError, "too large"),
        ({"labels": [0]}, ValueError, "labels has shape"),
        ({"x": [1j, 2j]}, TypeError, "no order"),
        ({"x": np.ma.masked_equal([1, 2], 1)}, TypeError, "mask"),
        ({"fill_value": "x"}, TypeError, "real number"),
        ({"reduction": "quantile", "q": 1, "fill_value": np.nan}, ValueError, "does not fit"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        dr.group_reduce(**{"x": [1, 2], "labels": [0, 1], "reduction": "median"} | changes)
