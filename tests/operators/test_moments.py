"""skew, kurtosis, covariance and correlation, against two passes in float64 and against SciPy."""

import itertools
import pickle

import numpy as np
import pytest
from written import each, fetched, fused, in_chunks, put

import dpreduce as dr

on_the_host = pytest.mark.backend("host")
PLAIN = ["skew", "kurtosis", "covariance", "correlation"]
NAMES = [*PLAIN, *(f"nan{name}" for name in PLAIN)]
SOME = ["kurtosis", "nancorrelation"]  # one of each operator, where every test builds kernels


def arrays_in(x):
    return x if isinstance(x, tuple) else (x,)


def expected(name, x, axis, ddof=1):
    arrays = np.array(np.broadcast_arrays(*arrays_in(x)), "f8")
    arrays = np.moveaxis(arrays, axis + 1, -1)
    present = (arrays == arrays).all(0) | (not name.startswith("nan"))
    count, name = present.sum(-1), name.removeprefix("nan")
    with np.errstate(all="ignore"):
        for _ in range(2):
            arrays = np.where(present, arrays, 0)
            arrays = np.where(present, arrays - (arrays.sum(-1) / count)[..., None], 0)
        if name == "covariance":
            return np.where(count > ddof, arrays.prod(0).sum(-1) / (count - ddof), np.nan)
        scores = arrays / np.sqrt((arrays**2).sum(-1) / count)[..., None]
        terms = {"skew": scores[0] ** 3, "kurtosis": scores[0] ** 4, "correlation": scores.prod(0)}
        return terms[name].sum(-1) / count - 3 * (name == "kurtosis")


def sample(name, shape, offset=1e5, code="f4"):
    """Skewed, correlated and far from zero."""
    rng = np.random.default_rng(0)
    x, y = rng.gamma(2, size=(2, *shape))
    pair = np.array([x + offset, x + y - 3 * offset], code)
    if name.startswith("nan"):
        pair[rng.random(pair.shape) < 0.1] = np.nan
    return tuple(pair) if "co" in name else pair[0]


def called(name, x, **keywords):
    return getattr(dr, name)(*arrays_in(x), **keywords)


def assert_close(lib, got, wanted, code="f4"):
    tolerance = {"f2": 2e-3, "f4": 2e-5, "f8": 1e-11}[code]
    wanted = np.asarray(wanted, code)
    np.testing.assert_allclose(fetched(lib, got), wanted, tolerance, tolerance, strict=True)


def at(x, places, axis=0):
    return each(lambda y: y.take(places, axis), x)


@pytest.mark.parametrize("name", NAMES)
def test_float32_around_a_large_offset(lib, plans, name):
    layouts = [((3, 20_001), 1), ((900, 21), 0)]
    for shape, axis in [layouts[NAMES.index(name) % 3 % 2]] if lib.backend == "sycl" else layouts:
        x = sample(name, shape)
        assert_close(lib, called(name, put(lib, x), axis=axis), expected(name, x, axis))


def check_running(lib, name, x, own):
    places, labels = [0, 1, 2, 18, 19, 450, 899], np.random.default_rng(1).integers(-1, 3, 900)
    wanted = [expected(name, at(x, range(t + 1)), 0) for t in places]
    assert_close(lib, fetched(lib, dr.scan(own, name, axis=0))[places], wanted)
    wanted = [expected(name, at(x, range(max(t - 19, 0), t + 1)), 0) for t in places]
    got = fetched(lib, dr.moving(own, 20, name, axis=0, min_count=1))
    assert_close(lib, got[places], wanted)
    wanted = [expected(name, at(x, np.flatnonzero(labels == k)), 0) for k in range(4)]
    assert_close(lib, dr.group_reduce(own, labels, name, size=4), wanted)


@pytest.mark.parametrize("name", SOME)
def test_scans_windows_and_groups(lib, plans, name):
    x = sample(name, (900, 21))
    check_running(lib, name, x, put(lib, x))


@on_the_host
@pytest.mark.parametrize("name", [*SOME, "nanskew", "covariance"])
def test_on_dask(lib, name):
    x = sample(name, (900, 21))
    lazy = in_chunks(x, (300, 21))
    assert_close(lib, called(name, lazy, axis=0), expected(name, x, 0))
    check_running(lib, name, x, lazy)


@on_the_host
def test_on_dask_the_default_axes_are_the_same(lib):
    x, y = sample("covariance", (900, 21))
    lazy = in_chunks(x, (300, 21))
    assert_close(lib, dr.kurtosis(lazy), expected("kurtosis", x, 0))
    assert_close(lib, dr.covariance(lazy, y), expected("covariance", (x.ravel(), y.ravel()), 0))


@pytest.mark.parametrize("name", SOME)
def test_an_accumulator(lib, name):
    x = sample(name, (900, 21))
    early, late = dr.Accumulator(name, 0), dr.Accumulator(name, 0)
    early.update(put(lib, at(x, range(300))))
    late.update(*arrays_in(put(lib, at(x, range(300, 900)))))
    early.merge(pickle.loads(pickle.dumps(late)))
    assert_close(lib, early.result(), expected(name, x, 0))


@on_the_host
def test_keywords_reach_every_form(lib):
    x = sample("covariance", (900, 21))
    wanted, total = expected("covariance", x, 0, ddof=0), dr.Accumulator("covariance", 0, ddof=0)
    assert_close(lib, dr.covariance(*x, 0, ddof=0, keepdims=True), wanted[None])
    assert_close(lib, total.update(x).result(), wanted)
    assert_close(lib, dr.scan(x, "covariance", axis=0, ddof=0)[-1], wanted)
    with pytest.raises(ValueError, match="cannot merge"):
        total.merge(dr.Accumulator("covariance", 0).update(x))
    where = np.arange(900) % 3 > 0
    wanted = expected("kurtosis", x[0][where], 0) + 3
    assert_close(lib, dr.kurtosis(x[0], fisher=False, where=where[:, None]), wanted)
    total = dr.Accumulator("kurtosis", 0, fisher=False)
    assert_close(lib, total.update(x[0][where]).result(), wanted)


def test_in_fused_code(lib):
    x, y = sample("correlation", (900, 21))
    f = fused(lib, lambda x, y: dr.correlation(x, -y, 0) + dr.skew(2 * x))
    wanted = expected("skew", x, 0) - expected("correlation", (x, y), 0)
    assert_close(lib, f(lib.put(x), lib.put(y)), wanted)


@on_the_host
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("bias", [True, False])
def test_scipy_gives_the_same(lib, bias):
    """In the smallest samples there is no correction, or no result."""
    scipy = pytest.importorskip("scipy.stats")
    for length in 0, 1, 2, 3, 4, 50:
        x = sample("skew", (length, 20), 0, "f8")
        x[:, 0], x[:1, 1] = 0.25, np.nan
        assert_close(lib, dr.skew(x, bias=bias), scipy.skew(x, bias=bias), "f8")
        for fisher, policy in (True, "propagate"), (False, "omit"):
            how = 0, fisher, bias, policy
            assert_close(lib, dr.kurtosis(x, *how), scipy.kurtosis(x, *how), "f8")


def test_nan_policy_can_raise(lib):
    x = np.array([1, 1, 7, np.nan], "f4")
    assert_close(lib, dr.skew(lib.put(x[:3]), nan_policy="raise"), 0.5**0.5)
    assert_close(lib, dr.skew(lib.put(x), nan_policy="raise", where=lib.put(x == x)), 0.5**0.5)
    with pytest.raises(ValueError, match="contains NaN"):
        dr.skew(lib.put(x), nan_policy="raise")


@pytest.mark.parametrize("name", SOME)
def test_constant_data_and_infinities_give_nan(lib, plans, name):
    x = sample(name, (900, 21))
    first = arrays_in(x)[0]
    first[:, 0], first[0, 1], first[450, 2], first[-1, 3] = 1e6 + 0.1, np.inf, -np.inf, np.inf
    arrays_in(x)[-1][[0, 450, -1], 4:] = 0
    wanted = expected(name, x, 0)
    assert np.isnan(wanted[0])
    assert_close(lib, called(name, put(lib, x), axis=0), wanted)


@pytest.mark.parametrize("name", SOME)
def test_float32_reaches_as_far_as_its_variance(lib, plans, name):
    """Beyond that the result is NaN, and not some number that looks right."""
    scales = np.array([1e-30, 1e-21, 1e30, 1e18, *np.logspace(-18, 16, 17)], "f4")
    x = sample(name, (900, 21), 0)
    arrays_in(x)[0][...] *= scales
    wanted, own = expected(name, x, 0), put(lib, x)
    wanted[:4] = np.nan
    assert_close(lib, called(name, own, axis=0), wanted)
    assert_close(lib, dr.scan(own, name, axis=0)[-1], wanted)


def test_a_correlation_stays_within_one(lib):
    x = sample("skew", (900, 21), 0)
    for sign in 1, -1:
        got = sign * lib.get(dr.correlation(lib.put(x), lib.put(x * np.float32(sign * 0.3)), 0))
        assert ((got > 1 - 1e-6) & (got <= 1)).all()


@pytest.mark.parametrize("name", ["skew", "covariance"])
def test_timestamps_keep_their_last_digits(lib, name):
    lib.need_fp64()
    x = sample(name, (900, 21), 0, "i8")
    own = put(lib, each(lambda y: y + 17 * 10**17, x))
    assert_close(lib, called(name, own, axis=0), expected(name, x, 0), "f8")
    wanted = expected(name, at(x, range(800, 900)), 0)
    assert_close(lib, dr.moving(own, 100, name, axis=0)[-1], wanted, "f8")


@on_the_host
def test_types_and_bad_arguments(lib):
    x = sample("correlation", (50,), 0, "u1")
    for codes, result in (("f2", "f2"), "f2"), (("u1", "f4"), "f4"), (("u1", "u1"), "f8"):
        got = dr.correlation(*itertools.starmap(np.array, zip(x, codes, strict=True)))
        assert_close(lib, got, expected("correlation", x, 0), result)
    with pytest.raises(TypeError, match="not defined for complex"):
        dr.skew([1j, 2])
    with pytest.raises(TypeError, match="not defined for complex"):
        dr.covariance([1, 2], [1j, 2])
    with pytest.raises(ValueError, match="nan_policy must be"):
        dr.kurtosis([1, 2], nan_policy="skip")
    with pytest.raises(TypeError, match="takes a tuple of 2 arrays"):
        dr.moving(x[0], 3, "correlation")
    with pytest.raises(ValueError, match="do not broadcast"):
        dr.covariance([1, 2], [1, 2, 3])
