import numpy as np
import pytest

import dpreduce as dr


@pytest.mark.parametrize("code", ["i4", "u1", "?"])
def test_bincount(lib, plans, code):
    x = np.random.default_rng(0).integers(0, 200, 5000).astype(code)
    np.testing.assert_array_equal(lib.get(dr.bincount(lib.put(x))), np.bincount(x), strict=True)
    weights = np.linspace(0, 1, 5000, dtype="f4")
    got = lib.get(dr.bincount(lib.put(x), lib.put(weights), minlength=230))
    assert got.dtype == ("f8" if lib.fp64 else "f4")
    np.testing.assert_allclose(got, np.bincount(x, weights, 230), rtol=1e-6)


@pytest.mark.parametrize("code", ["f4", "f8", "f2", "i2"])
def test_values_at_the_edges_fall_as_in_numpy(lib, plans, code):
    if code == "i2":
        lib.need_fp64()
    edges = np.linspace(-3.3, 700.1, 98).astype(code)
    around = [np.nextafter(edges, edges + way) for way in (-1, 1)] if code[0] == "f" else []
    x = np.concatenate([edges, *around]).reshape(7, -1).T
    for arguments in (97,), (97, (edges[0], edges[-1])), (edges,), ([-np.inf, 0, 0, 9, np.inf],):
        (counts, own), (want, theirs) = (
            dr.histogram(lib.put(x), *arguments),
            np.histogram(x, *arguments),
        )
        np.testing.assert_array_equal(lib.get(own), theirs, strict=lib.fp64)
        np.testing.assert_array_equal(lib.get(counts), want, strict=True)


def test_wide_integers_are_compared_exactly(lib, plans):
    x = (1 << 62) + np.arange(6)
    assert lib.get(dr.histogram(lib.put(x), x[[0, 1, 4]])[0]).tolist() == [1, 4]


def test_weights_density_and_gaps(lib, plans):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(2, 40, 50)).astype("f4")
    x[::7] = np.nan
    for density in False, True:
        got = dr.histogram(lib.put(x), 9, (-2, 2), density, lib.put(abs(weights)))[0]
        want = np.histogram(x, 9, (-2, 2), density, abs(weights))[0]
        np.testing.assert_allclose(lib.get(got), want, rtol=1e-6, strict=lib.fp64)


@pytest.mark.parametrize("x", [[], [2.5], 2.5, [3, 3]])
def test_no_range(x):
    np.testing.assert_equal(dr.histogram(x, 3), np.histogram(x, 3))
    assert dr.bincount([], minlength=2).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dr.bincount([1, -1]), ValueError, "negative"),
        (lambda: dr.bincount([[1]]), ValueError, "too deep"),
        (lambda: dr.bincount([1.5]), TypeError, "integer array"),
        (lambda: dr.bincount([1], [1, 2]), ValueError, "same shape"),
        (lambda: dr.histogram([1, np.nan]), ValueError, "not finite"),
        (lambda: dr.histogram([1], 0), ValueError, "positive"),
        (lambda: dr.histogram([1], 1 << 31), ValueError, "at most"),
        (lambda: dr.histogram([1], [2, 1]), ValueError, "monotonically"),
        (lambda: dr.histogram([1], "auto"), NotImplementedError, "histogram_bin_edges"),
        (lambda: dr.histogram([1j]), TypeError, "no order"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("code", "weight"), [("u1", 200), ("i1", 100), ("f2", 6e4), ("?", 1)])
def test_a_density_is_not_added_up_in_the_weights_type(lib, code, weight):
    x, weights = np.float32([0.5, 1.5, 1.5, 1.5]), np.full(4, weight, code)
    got, _ = dr.histogram(lib.put(x), 2, (0, 2), True, lib.put(weights))
    np.testing.assert_allclose(lib.get(got), [0.25, 0.75])


@pytest.mark.parametrize(("code", "edge"), [("i1", 100), ("f2", 6e4), ("i8", 2**62 + 2**61)])
def test_a_density_has_bins_wider_than_their_type(code, edge):
    x, edges = np.zeros(3, code), np.array([-edge, edge], code)
    assert dr.histogram(x, edges, density=True)[0] == pytest.approx([0.5 / edge], rel=1e-9, abs=0)


def test_the_density_of_chunks_with_narrow_weights():
    da = pytest.importorskip("dask.array")
    x, weights = (
        da.from_array(v, 2) for v in (np.int8([-5, 110, 110, 110]), np.full(4, 200, "u1"))
    )
    got, _ = dr.histogram(x, np.int8([-100, 100, 120]), density=True, weights=weights)
    np.testing.assert_allclose(got.compute(), [0.25 / 200, 0.75 / 20])
