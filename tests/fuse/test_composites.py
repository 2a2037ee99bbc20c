"""norm, cov, corrcoef, allclose, array_equal, trace and trapezoid, against NumPy's."""

import tracemalloc

import numpy as np
import pytest
from fusing import assert_same, uniform

import dpreduce as dr
from dpreduce import _covariance

host_only = pytest.mark.backend("host")
X, Y = uniform((7, 300), (3, 300))
COUNTS = np.random.default_rng(0).integers(0, 4, 300, "i4")


def check(lib, name, *args, tolerance=1e-5, **keywords):
    def put(x):
        return lib.put(x) if isinstance(x, np.ndarray) else x

    ours, theirs = (getattr(x, name, None) or getattr(x.linalg, name) for x in (dr, np))
    got = lib.get(ours(*map(put, args), **{key: put(x) for key, x in keywords.items()}))
    want = np.asarray(theirs(*args, **keywords))
    assert_same(got, want if lib.fp64 else want.astype(got.dtype), tolerance, name)


@pytest.mark.parametrize("order", [None, "fro", 1, -1, np.inf, -np.inf])
def test_matrix_norms(lib, order):
    check(lib, "norm", X - 0.5, order)
    if lib.backend != "sycl":
        stack = (X * 20 - 10).reshape(7, 20, 15)
        check(lib, "norm", stack.astype("i4"), order, (2, 0), True)
        check(lib, "matrix_norm", stack * (1 + 1j), ord=order)


@host_only
def test_vector_norms_and_bad_orders(lib):
    for order, axis in (None, None), (None, 1), (3, 0), (0, -1), (-np.inf, (1,)):
        check(lib, "norm", X, order, axis)
    assert dr.linalg.norm(np.ones((0, 3), "f4"), np.inf) == 0
    for order in 2, -2, "nuc":
        with pytest.raises(ValueError, match="needs singular values"):
            dr.linalg.matrix_norm(X, ord=order)
    for order, axis, message in (
        (3, None, "for matrices"),
        ("fro", 0, "for vectors"),
        (1, (0, -2), "Dup"),
    ):
        with pytest.raises(ValueError, match=message):
            dr.linalg.norm(X, order, axis)


def test_allclose_and_array_equal(lib):
    special = np.array([1, 0, np.inf, -np.inf, np.nan], "f4")
    for other in special, special * np.float32(1 + 3e-6), special + np.float32(1e-3), -special:
        for name in "allclose", "array_equal":
            check(lib, name, special[:4], other[:4])
            check(lib, name, special, other)
            check(lib, name, special, other, equal_nan=True)


@host_only
def test_comparisons_with_numbers_lists_and_other_shapes(lib):
    check(lib, "allclose", X, 0.5, atol=0.5)
    check(lib, "allclose", 0.5, X, rtol=X[0])
    check(lib, "allclose", COUNTS, COUNTS + 1, 0, 1)
    check(lib, "allclose", COUNTS.astype("u1"), COUNTS.astype("u1") + 1, 0, 1)
    check(lib, "allclose", X * 1j, X * 1j + 1e-9)
    check(lib, "array_equal", COUNTS[:2], COUNTS[:2].tolist())
    check(lib, "array_equal", X, X[:1])
    check(lib, "array_equal", X[:0], X[:0])
    assert dr.allclose(1, 1 + 1e-9) and not dr.array_equal(1, 2)
    with pytest.raises(ValueError, match="broadcast"):
        dr.allclose(X, Y)


def test_trace(lib):
    stack = COUNTS.reshape(5, 6, 10)
    check(lib, "trace", X, 2)
    check(lib, "trace", stack, -1, 2, 0)
    check(lib, "trace", X, 400)
    out = lib.put(np.zeros(10, "f4"))
    assert dr.trace(lib.put(stack), out=out) is out
    assert_same(lib.get(out), stack.trace().astype("f4"))
    with pytest.raises(ValueError, match="out= has shape"):
        dr.trace(lib.put(X), out=out)


def test_trapezoid(lib):
    check(lib, "trapezoid", X, dx=0.25)
    check(lib, "trapezoid", X, np.sort(X[:, 0]), axis=0)
    check(lib, "trapezoid", X, np.sort(X))
    check(lib, "trapezoid", COUNTS)


def test_cov_and_corrcoef(lib, monkeypatch):
    monkeypatch.setattr(_covariance, "NARROWEST_PANEL", 128)
    monkeypatch.setattr(_covariance, "LOWEST_STRIP", 3)
    monkeypatch.setattr(_covariance, "PANEL_BYTES", {"cpu": 0, "gpu": 0})
    check(lib, "cov", X + 1000, tolerance=1e-9 if lib.fp64 else 1e-3)
    check(lib, "corrcoef", X, Y)
    check(lib, "cov", X.T, rowvar=False, ddof=2, fweights=COUNTS, aweights=Y[0])


@host_only
def test_covs_other_arguments(lib):
    check(lib, "cov", X[0])
    check(lib, "cov", X[0], X[1], bias=True)
    check(lib, "cov", X.T, Y[0], False, fweights=COUNTS)
    check(lib, "cov", X, aweights=Y[0], dtype="f4")
    check(lib, "cov", X, dtype="f4")
    check(lib, "cov", COUNTS.reshape(6, 50))
    check(lib, "cov", X + 1j * X[::-1], Y)
    check(lib, "corrcoef", X + 1j * X[::-1])
    check(lib, "corrcoef", X[0])
    check(lib, "cov", X[:0])


@host_only
def test_covs_bad_input():
    for keywords, error, message in (
        ({"y": Y[:, 1:]}, ValueError, "300 observations, and y has 299"),
        ({"y": Y[None]}, ValueError, "more than 2 dimensions"),
        ({"ddof": 0.5}, ValueError, "ddof"),
        ({"fweights": Y[0]}, TypeError, "must be integer"),
        ({"fweights": -COUNTS}, ValueError, "negative"),
        ({"aweights": Y}, ValueError, "one dimension"),
        ({"aweights": Y[0, 1:]}, ValueError, "numbers of samples"),
        ({"fweights": COUNTS * 0, "ddof": -1}, ZeroDivisionError, "sum to zero"),
    ):
        with pytest.raises(error, match=message):
            dr.cov(X, **keywords)
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        assert np.isnan(dr.cov(X[:, :1])).all()
    with pytest.raises(TypeError, match="mask"):
        dr.cov(np.ma.masked_less(X, 0.1))


@host_only
def test_cov_stores_no_centred_copy():
    (x,) = uniform((32, 1 << 19))
    dr.cov(x)
    tracemalloc.start()
    dr.cov(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


@pytest.mark.backend("sycl")
def test_they_are_patched(lib):
    xp, x = lib.xp, lib.put(X)
    theirs = xp.linalg.norm(x, 2)
    with dr.patch_dpnp():
        assert xp.cov.dpreduce_function is dr.cov
        assert len(dr.explain(xp.linalg.norm, x, 1).kernels) == 2
        assert_same(lib.get(x.trace()), X.trace(), 1e-6)
        assert xp.linalg.norm(x, 2) == theirs
        with pytest.raises(TypeError):
            xp.allclose(x, X)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_constant_has_no_variance_and_no_correlation(lib, weighted):
    x = np.repeat(np.float32([[0.1], [0.7], [1e8 / 3]]), 300, 1)
    if weighted:
        x[:, 0] = 1e30
        weights = lib.put(np.float32([0, *Y[0, 1:]]))
        assert not lib.get(dr.cov(lib.put(x), aweights=weights)).any()
    for length in () if weighted else (3, 7, 300):
        for own in [x, x.astype("f8") / 7][: 1 + lib.fp64]:
            assert np.isnan(lib.get(dr.corrcoef(lib.put(own[:, :length]), dtype=own.dtype))).all()


@host_only
def test_narrow_types_do_not_overflow_on_the_way():
    got = dr.corrcoef(np.float16([[0, 1000, 2000], [4000, 2000, 0]]), dtype="f2")
    np.testing.assert_array_equal(got, np.float16([[1, -1], [-1, 1]]), strict=True)
    for trapezoid in dr.trapezoid, dr.fuse(lambda *args: dr.trapezoid(*args)):
        assert trapezoid(np.uint8([200, 200]), np.int8([-100, 100])) == 40_000
        assert trapezoid(np.int8([1, 1]), np.uint8([5, 2])) == -3
        assert trapezoid(np.int8([2, 2, 2]), np.array([False, True, False])) == 4
        half = trapezoid(np.float16([6e4, 6e4]))
        assert (half, half.dtype) == (6e4, "f2")
