"""Any mix of reductions over the same axes shares a pass, and each still gives its own result."""

import numpy as np
import pytest
from written import SUM, fetched, fused, in_chunks

import dpreduce as dr

on_the_host = pytest.mark.backend("host")
X = np.random.default_rng(0).gamma(2, size=(900, 21)).astype("f4") + 1000
MIX = ["argmin", "skew", "max", "var"]


def standardised(x, power):
    return (((x - x.mean(0)) / x.std(0)) ** power).mean(0)


def expected(name, x):
    x = x.astype("c16" if x.dtype.kind == "c" else "f8")
    if name in ("skew", "kurtosis"):
        return standardised(x, 3) if name == "skew" else standardised(x, 4) - 3
    return (x == x).sum(0) if name == "count" else getattr(np, name)(x, axis=0)


def check(lib, got, names, x, place=...):
    assert len(got) == len(names)
    for name, own in zip(names, got, strict=True):
        own = fetched(lib, own)[place]
        np.testing.assert_allclose(own, expected(name, x), 2e-5, 2e-5, err_msg=name)


def passes(f, *arrays):
    """The kernels that reduce the first axis. A small one may copy their results."""
    plan = dr.explain(f, *arrays)
    assert all(step.plan for step in plan.steps)
    return sum(kernel.length == len(arrays[0]) for kernel in plan.kernels)


def test_stats(lib, plans):
    got = dr.stats(lib.put(X), MIX, 0)
    assert got._fields == tuple(MIX)
    check(lib, got, MIX, X)


def test_scans_and_windows(lib, plans):
    check(lib, dr.scan(lib.put(X), MIX, axis=0), MIX, X[:500], 499)
    got = dr.moving(lib.put(X), 40, MIX, axis=0)
    check(lib, (got.argmin - 860, *got[1:]), MIX, X[-40:], -1)
    assert all(np.isnan(lib.get(own)[:39]).all() for own in got)


@pytest.mark.backend("sycl")
def test_each_is_one_launch(lib, launches):
    x = lib.put(X)
    for call in (
        lambda: dr.stats(x, MIX, 0),
        lambda: dr.scan(x, MIX, axis=0),
        lambda: dr.moving(x, 40, MIX, axis=0),
    ):
        launches.clear()
        call()
        assert len(launches) == 1


@on_the_host
@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("i8", ["kurtosis", "sum", "argmax", "count_nonzero"]),
        ("f8", ["nanmean", "nanargmax", "count", "max", "nanstd"]),
        ("c8", ["var", "mean", "max"]),
    ],
)
def test_other_types(lib, code, names):
    x = ((X - 1000) * 3).astype(code)
    x = x + 1j * x[::-1] if code == "c8" else x
    if code == "f8":
        x[::7, ::2] = np.nan
    check(lib, dr.stats(x, names, 0), names, x)
    check(lib, dr.scan(x, names, axis=0, reverse=True), names, x, 0)


@on_the_host
def test_in_a_window_each_name_counts_its_own_elements():
    got = dr.moving([1.0, np.nan, 3.0, 5.0], 3, ["nanmean", "nanmax", "max"], min_count=2)
    np.testing.assert_array_equal(got[:2], [[np.nan, np.nan, 2, 4], [np.nan, np.nan, 3, 5]])
    assert np.isnan(got.max).all()


@on_the_host
def test_a_mix_that_is_too_large_for_one_kernel(lib):
    names, x = ["kurtosis", "min", "skew", "std", "argmax", "ptp"], X.astype("f8")
    check(lib, dr.stats(x, names, 0), names, x)


@on_the_host
def test_in_chunks_and_groups(lib):
    total = dr.Accumulator(MIX, 0).update(X[:300]).update(X[300:])
    check(lib, total.result(), MIX, X)
    check(lib, dr.group_reduce(X, np.arange(900) // 500, MIX), MIX, X[:500], 0)
    lazy = in_chunks(X, (300, 21))
    check(lib, dr.stats(lazy, MIX, 0), MIX, X)
    check(lib, dr.scan(lazy, MIX, axis=0), MIX, X, -1)


def test_fused_reductions_of_every_kind(lib, plans):
    def f(x):
        return x.argmin(0), dr.skew(x), x.max(0), dr.reduce(x, SUM.operator, 0), (x > 1002).sum(0)

    f, own = fused(lib, f), lib.put(X)
    *got, count = f(own)
    check(lib, got, ["argmin", "skew", "max", "sum"], X)
    np.testing.assert_array_equal(lib.get(count), (X > 1002).sum(0))
    assert passes(f, own) == 1


def test_a_pair_links_the_passes_of_its_arrays(lib):
    f = fused(lib, lambda x, y: (x.mean(0), y.max(0), dr.covariance(x, y, 0, ddof=0)))
    own = lib.put(X), lib.put(X.copy())
    check(lib, f(*own), ["mean", "max", "var"], X)
    assert passes(f, *own) == 1


@on_the_host
def test_lists_in_fused_code(lib):
    f = dr.fuse(lambda x: dr.stats(x + 0, MIX, 0))
    check(lib, f(X), MIX, X)
    assert passes(f, X) == 1
    f = dr.fuse(lambda x: dr.scan(x + 0, MIX, axis=0))
    check(lib, f(X), MIX, X, -1)
    assert passes(f, X) == 1


@on_the_host
def test_members_keep_their_own_keywords(lib):
    mask = np.arange(900)[:, None] % 2 == 0
    f = dr.fuse(lambda x, mask: (x.var(0), x.var(0, ddof=5), x.sum(0, where=mask), x.sum(0)))
    plain, corrected, even, total = f(X, mask)
    check(lib, (plain, corrected * (895 / 900), total), ["var", "var", "sum"], X)
    check(lib, [even], ["sum"], X[::2])
    assert passes(f, X, mask) == 1
