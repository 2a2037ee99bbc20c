"""ewm, against its definition and against pandas."""

import numpy as np
import pytest
from written import fetched, fused, in_chunks

import dpreduce as dr

on_the_host = pytest.mark.backend("host")


def defined(x, name, alpha):
    """The last result of each row, from all its weights. A gap at the end changes nothing."""
    present = np.isfinite(x)
    at, x = np.arange(x.shape[-1]), np.where(present, x, 0).astype("f8")
    ages = np.where(present, at, 0).max(-1, keepdims=True) - at
    with np.errstate(all="ignore"):
        weights = np.where(present, (1.0 - alpha) ** ages, 0)
        total = weights.sum(-1)
        mean = (weights * x).sum(-1) / total
        pairs = 2 * (weights[..., 1:] * weights.cumsum(-1)[..., :-1]).sum(-1)
        variance = (weights * (x - mean[..., None]) ** 2).sum(-1) * total
        variance = np.where(pairs > 0, variance / pairs, np.nan)
    return {"mean": mean, "var": variance, "std": np.sqrt(variance)}[name]


def check(lib, got, x, name, alpha, axis=-1):
    got, length = fetched(lib, got), x.shape[axis]
    assert (got.shape, got.dtype) == (x.shape, x.dtype)
    got, x = np.moveaxis(got, axis, -1), np.moveaxis(x, axis, -1)
    for t in {0, 1, 2, length - 1, *np.random.default_rng(0).integers(0, length, 8)}:
        wanted = defined(x[..., : t + 1], name, alpha)
        rtol, atol = (2e-7, 1e-6) if name == "mean" else (2e-5, 1e-9)
        np.testing.assert_allclose(got[..., t], wanted, rtol, atol)


def with_gaps(shape, axis, offset=0.0):
    rng, t = np.random.default_rng(1), np.indices(shape)[axis] / shape[axis]
    x = rng.normal(offset, 1, shape).astype("f4")
    x[(rng.random(shape) < 0.2) | (t < 0.1)] = np.nan
    x[rng.random(shape) < 0.01] = np.inf
    return x


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((900, 21), 0), ((300, 9), 1)])
@pytest.mark.parametrize("name", ["mean", "std"])
def test_float32_with_gaps_and_a_large_offset(lib, plans, shape, axis, name):
    for offset in 0, 1e6:
        x = with_gaps(shape, axis, offset)
        for alpha in 1, 0.5, 0.02, 1e-4, 1e-12:
            check(lib, dr.ewm(lib.put(x), name, alpha=alpha, axis=axis), x, name, alpha, axis)


@on_the_host
@pytest.mark.parametrize("name", ["mean", "var", "std"])
def test_pandas_gives_the_same(name):
    x = with_gaps((400, 20), 0).astype("f8")
    x[:, 0], x[:, 1], x[0, 2] = np.nan, 0.1, 7
    frame = pytest.importorskip("pandas").DataFrame(x)
    for alpha in 1, 0.2, 1e-9:
        wanted = getattr(frame.ewm(alpha=alpha), name)().to_numpy(copy=True)
        if name != "mean":  # of a single observation, pandas' rounding sometimes makes that 0
            wanted[np.isfinite(x).cumsum(0) < 2] = np.nan
        np.testing.assert_allclose(dr.ewm(x, name, alpha=alpha, axis=0), wanted, 1e-9, 1e-12)


def test_a_result_lasts_through_a_long_gap(lib, plans):
    x = np.full(70_001, np.nan, "f4")
    x[:50], x[-2:] = np.arange(50) % 7, (100, 102)
    for name, last in ("mean", 101 + 1 / 3), ("std", 2**0.5):
        got = lib.get(dr.ewm(lib.put(x), name, alpha=0.5))
        np.testing.assert_allclose(got[49:-2], defined(x[:50], name, 0.5), 1e-6)
        assert got[-1] == pytest.approx(last)


def test_the_variance_after_a_gap_is_right_or_nan(lib):
    """The past's weight goes through the subnormal numbers on its way to zero."""
    x = np.full((21, 2200), np.nan, "f4")
    gaps = np.array([100, 600, *range(1650, 2125, 25)])
    x[:, :3], x[np.arange(21), gaps] = (0, 1, 0.5), 2
    got = lib.get(dr.ewm(lib.put(np.ascontiguousarray(x.T)), "std", alpha=0.05, axis=0))[-1]
    is_known = (gaps < 700) | ~np.isnan(got)
    np.testing.assert_allclose(got[is_known], defined(x, "std", 0.05)[is_known], 1e-4)


def test_an_alpha_close_to_one_leaves_the_past_its_weight(lib):
    x = np.array([1e15, 0, 0], "f4")
    got = lib.get(dr.ewm(lib.put(x), "mean", alpha=0.999999))
    np.testing.assert_allclose(got, [1e15, 1e9, 1e3], 1e-5)


def test_a_huge_value_leaves_no_error_once_it_has_faded(lib):
    x = np.random.default_rng(2).normal(size=70_001).astype("f4")
    x[3] = 1e15
    for name in "mean", "std":
        got = lib.get(dr.ewm(lib.put(x), name, alpha=0.5))
        assert got[300] == pytest.approx(defined(x[:301], name, 0.5), abs=1e-5)


def test_in_fused_code(lib):
    x, f = with_gaps((3, 5000), 1), fused(lib, lambda x, alpha: dr.ewm(-x, "var", alpha=alpha))
    for alpha in 0.1, 0.1, 0.3:
        check(lib, f(lib.put(x), alpha), -x, "var", alpha)


@on_the_host
def test_on_dask(lib):
    x = with_gaps((900, 21), 0, 1e6)
    x[300:500] = np.nan
    for name in "mean", "std":
        check(lib, dr.ewm(in_chunks(x, (80, 21)), name, alpha=0.02, axis=0), x, name, 0.02, 0)


@on_the_host
def test_types_and_bad_arguments():
    np.testing.assert_allclose(dr.ewm([0, 3], dr.mean, alpha=0.5), [0.0, 2.0], strict=True)
    assert dr.ewm(np.ones(0, "f2"), "var", alpha=0.5).dtype == "f2"
    for alpha in 0, -0.1, 1.1, np.nan:
        with pytest.raises(ValueError, match="alpha must lie above 0"):
            dr.ewm([1.0], "mean", alpha=alpha)
    with pytest.raises(TypeError, match="alpha must be a real number"):
        dr.ewm([1.0], "mean", alpha="0.5")
    with pytest.raises(ValueError, match="takes 'mean', 'var' or 'std'"):
        dr.ewm([1.0], "sum", alpha=0.5)
    with pytest.raises(TypeError, match="not defined for complex"):
        dr.ewm([1j], "mean", alpha=0.5)
