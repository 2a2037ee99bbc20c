import numpy as np
import pytest
from guards import guarded_scratch

import dpreduce as dr
from dpreduce._plans.gemm import kept_best, top
from dpreduce._runtime.repeat import forget_plans


def check(lib, got, x, k, axis, mode):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    best = np.argsort(-ranks if mode == "largest" else ranks, axis, "stable").take(range(k), axis)
    np.testing.assert_array_equal(lib.get(got.indices), best, strict=True)
    np.testing.assert_array_equal(
        lib.get(got.values), np.take_along_axis(x, best, axis), strict=True
    )


@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((50, 7), 1, 7),
        ((9, 3000), 1, 10),
        ((300, 5, 7), 0, 4),
        ((300_000,), 0, 33),
        ((3, 2000), 1, 500),
    ],
)
@pytest.mark.parametrize("mode", ["largest", "smallest"])
def test_the_first_index_wins_a_tie(lib, plans, shape, axis, k, mode):
    rng = np.random.default_rng(0)
    ties = rng.choice(
        [-np.inf, -0.0, 0, 1, np.inf, np.nan], shape, p=[0.001, 0.3, 0.3, 0.397, 0.001, 0.001]
    )
    for x in rng.normal(size=shape), ties, np.sort(rng.normal(size=shape), axis):
        with guarded_scratch(lib):
            got = dr.top_k(lib.put(x.astype("f4")), k, axis=axis, mode=mode)
        check(lib, got, x.astype("f4"), k, axis, mode)


@pytest.mark.parametrize("code", ["f8", "f2", "i8", "u8", "i4", "u1", "?"])
def test_types_to_their_limits(lib, plans, code):
    ends = (np.iinfo(code).min, np.iinfo(code).max) if code[0] in "iu" else (-np.inf, np.nan)
    x = np.random.default_rng(0).choice(np.array([*ends, 0, 1], code), (4, 90))
    for mode in "largest", "smallest":
        check(lib, dr.top_k(lib.put(x), 85, mode=mode), x, 85, 1, mode)


def test_all_axes_and_no_results(lib):
    x = np.random.default_rng(0).random((4, 6), "f4").T
    check(lib, dr.top_k(lib.put(x), 3, axis=None), x.ravel(), 3, 0, "largest")
    assert dr.top_k(lib.put(x), 0).indices.shape == (6, 0)
    assert dr.top_k(lib.put(x[:0]), 2).values.shape == (0, 2)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"k": 3}, ValueError, "more than the 2"),
        ({"k": -1}, ValueError, "non-negative"),
        ({"k": 1.0}, TypeError, "integer"),
        ({"k": 1, "mode": "best"}, ValueError, "unknown mode"),
        ({"k": 1, "axis": (0, 1)}, TypeError, "one integer axis"),
    ],
)
def test_bad_arguments(keywords, error, message):
    x = np.ones((2, 2), "f4")
    with pytest.raises(error, match=message):
        dr.top_k(x, **keywords)
    with pytest.raises(error, match=message):
        dr.gemm(x, x, reduce="top_k", **keywords)


@pytest.mark.parametrize("panel_bytes", [3000, 1 << 20])
@pytest.mark.parametrize(("axis", "code"), [(-1, "f4"), (-2, "f4"), (None, "f2")])
def test_in_a_product(lib, monkeypatch, panel_bytes, axis, code):
    for name in "CPU_PANEL", "GPU_PANEL":
        monkeypatch.setattr(top, name, (panel_bytes, 16))
    if panel_bytes == 3000:  # a GPU would keep the best in the epilogue, and use no panels
        monkeypatch.setattr(kept_best, "program_of", lambda *_: None)
    forget_plans()
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-5, 6, x).astype(code) for x in ((3, 1, 45, 9), (2, 9, 130), (130,)))
    keywords = {"alpha": -2, "bias": lib.put(bias), "reduce": "top_k", "axis": axis, "k": 32}
    got = dr.gemm(lib.put(a), lib.put(b), mode="smallest", **keywords)
    check(lib, got, -2 * (a @ b) + bias, 32, axis or -1, "smallest")
    assert (dr.explain(dr.gemm, lib.put(a), lib.put(b), **keywords).panels > 1) == (
        panel_bytes == 3000
    )
    forget_plans()


def test_a_search_stores_no_distances(lib):
    points = lib.put(np.zeros((100_000, 16), "f4"))
    assert dr.explain(dr.gemm, points, points.T, reduce="top_k", k=32).scratch_bytes < 64 << 20


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reduce": "top_k"}, "needs k="),
        ({"reduce": "top_k", "k": 33}, "at most 32"),
        ({"k": 1}, "belong"),
    ],
)
def test_bad_arguments_of_a_product(keywords, message):
    with pytest.raises(ValueError, match=message):
        dr.gemm(np.ones((40, 40)), np.ones((40, 40)), **keywords)
