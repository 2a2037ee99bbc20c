"""histogram2d and histogramdd, against NumPy's."""

import numpy as np
import pytest

import dpreduce as dr

on_the_host = pytest.mark.backend("host")


def same(got, want, get=np.asarray, strict=True):
    np.testing.assert_allclose(get(got[0]), want[0], rtol=1e-12 if strict else 1e-5, strict=strict)
    for own, theirs in zip(got[1], want[1], strict=True):
        np.testing.assert_array_equal(get(own), theirs, strict=strict)


def test_points_on_edges_outside_and_with_nan(lib, plans):
    rng = np.random.default_rng(0)
    points = (rng.integers(-8, 9, (900, 3)) / 4).astype("f4")
    weights = rng.normal(1, 1, 900).astype("f4")
    same(dr.histogramdd(lib.put(points), 4), np.histogramdd(points, 4), lib.get, lib.fp64)
    points[::7, 1], points[::11, 0] = np.nan, np.inf
    bins, outer = (4, [-2, 0, 0.5, 1], 2), [(-1, 1), None, (0, 2)]
    for density in False, True:
        got = dr.histogramdd(lib.put(points), bins, outer, density, lib.put(weights))
        same(got, np.histogramdd(points, bins, outer, density, weights), lib.get, lib.fp64)


@on_the_host
@pytest.mark.parametrize("codes", ["f8 f8", "f4 i2", "f2 f2", "u1 i8", ">f4 f8"])
@pytest.mark.parametrize("bins", [5, (3, 4), [0, 2, 7], ([0, 9], 2), np.array([2, 3])], ids=str)
def test_two_coordinates(codes, bins):
    rng = np.random.default_rng(0)
    x, y = (rng.uniform(0, 9, 400).astype(code)[::-2] for code in codes.split())
    got, want = dr.histogram2d(x, y, bins), np.histogram2d(x, y, bins)
    same((got[0], got[1:]), (want[0], want[1:]))


@on_the_host
@pytest.mark.parametrize(
    "sample",
    [
        [1, 2, 2],
        [[1, 2, 3], [4, 4, 4]],
        np.arange(5.0),
        np.empty((0, 2)),
        [[], []],
        np.ones((1, 4)),
    ],
    ids=str,
)
def test_the_forms_of_a_sample(sample):
    same(dr.histogramdd(sample, 2), np.histogramdd(sample, 2))


@on_the_host
def test_tables_and_chunks():
    pd, da = pytest.importorskip("pandas"), pytest.importorskip("dask.array")
    points = np.random.default_rng(0).random((50, 3))
    table, weights = pd.DataFrame(points), points[:, 0]
    same(dr.histogramdd(table, 3), np.histogramdd(points, 3))
    same(dr.histogramdd([table[0], table[2]], 3), np.histogramdd(points[:, ::2], 3))
    chunks = da.from_array(points, (20, 2))
    for keywords in {}, {"density": True, "weights": weights}:
        got = dr.histogramdd(chunks, 3, **keywords)
        assert isinstance(got[0], da.Array)
        same(got, np.histogramdd(points, 3, **keywords))


@pytest.mark.backend("sycl")
def test_dpnp_is_patched(lib, patched):
    x = np.float32([0, 1, 1, 4])
    got = patched.histogram2d(lib.put(x), lib.put(x) * 2, 2)
    assert patched.histogram2d.dpreduce_function is dr.histogram2d
    assert all(type(own) is patched.ndarray for own in got)
    assert lib.get(got[0]).tolist() == [[3, 0], [0, 1]]


@on_the_host
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dr.histogram2d([1, 2], [1]), ValueError, "same length"),
        (lambda: dr.histogram2d([[1]], [[1]]), ValueError, "vectors"),
        (lambda: dr.histogram2d([1], [np.nan]), ValueError, "not finite in dimension 1"),
        (lambda: dr.histogram2d([1], [1], 0), ValueError, "positive"),
        (lambda: dr.histogram2d([1], [1], 2.5), TypeError, "integer"),
        (lambda: dr.histogram2d([1], [1], "auto"), TypeError, "integer"),
        (lambda: dr.histogram2d([1], [1], 1 << 16), ValueError, "at most"),
        (lambda: dr.histogram2d([1], [1], [3, 2, 1]), ValueError, "monotonically"),
        (lambda: dr.histogram2d([1], [1], range=(0, 1)), ValueError, "pair"),
        (lambda: dr.histogram2d([1], [1], range=[(1, 0), None]), ValueError, "larger than min"),
        (lambda: dr.histogram2d([1], [1], weights=[1, 2]), ValueError, "same shape"),
        (lambda: dr.histogram2d([1], [1], weights=[1j]), TypeError, "real numbers"),
        (lambda: dr.histogram2d([1j], [1]), TypeError, "no order"),
        (lambda: dr.histogram2d(np.ma.masked_equal([1, 2], 1), [1, 2]), TypeError, "mask"),
        (lambda: dr.histogramdd(np.ones((2, 2, 2))), ValueError, "a row for each point"),
        (lambda: dr.histogramdd(np.ones((5, 2)), (1, 2, 3)), ValueError, "3 entries"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
