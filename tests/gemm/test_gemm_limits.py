"""What a product must not read, allocate or plan."""

import tracemalloc

import numpy as np
import pytest
from products import normal

import dpreduce as dr
from dpreduce._plans.gemm import gathering, sequence, vendor
from dpreduce._runtime.repeat import forget_plans


def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)


@pytest.mark.parametrize("keywords", [{}, {"split_k": 2}, {"reduce": "max", "axis": 0}], ids=str)
def test_with_no_alpha_the_operands_are_not_read(lib, keywords):
    poison, c = lib.put(np.full((3, 3), np.nan, "f4")), lib.put(np.full((3, 3), 4, "f4"))
    assert (lib.get(dr.gemm(poison, poison, alpha=0, beta=2, c=c, **keywords)) == 8).all()
    assert (lib.get(dr.cooperative_reduce(poison[None], "max", alpha=0, bias=c)) == 4).all()
    with pytest.raises(ValueError, match="do not match"):
        dr.gemm(poison, poison[:2], alpha=0)


@pytest.mark.parametrize("split_k", [None, 1, 4, 40])
@pytest.mark.parametrize("role", ["c", "bias"])
def test_a_term_is_updated_in_place(lib, small_panels, split_k, role):
    a, b, c = normal((131, 90)), normal((90, 203)), normal((131, 203))
    out, beta = lib.put(c), {"beta": 1} if role == "c" else {}
    dr.gemm(lib.put(a), lib.put(b), **{role: out}, **beta, split_k=split_k, out=out)
    np.testing.assert_allclose(lib.get(out), a.astype("f8") @ b + c, atol=1e-4)


@pytest.mark.backend("host")
@pytest.mark.parametrize(("side", "depth", "split_k"), [(5000, 4, None), (3, 1 << 22, 1 << 22)])
def test_it_keeps_to_64_mb(side, depth, split_k):
    a, c = np.ones((side, depth), "f4"), np.ones((side, side), "f4")
    tracemalloc.start()
    dr.gemm(a, a.T, c=c, beta=1, out=c, split_k=split_k)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6 and (c == depth + 1).all()


@pytest.mark.backend("host")
def test_impossible_sizes_are_refused():
    with pytest.raises(ValueError, match="too much memory"):
        dr.gemm(ones(2, 1 << 30), ones(1 << 30, 2), split_k=1 << 30)
    with pytest.raises(ValueError, match="too large"):
        dr.gemm(ones(1 << 40, 1), ones(1, 1 << 40), reduce="sum")
    with pytest.raises(ValueError, match="too large"):
        dr.explain(dr.sum, ones(1 << 60))


@pytest.mark.backend("host")
def test_planning_does_not_grow_with_the_panels(monkeypatch):
    made, make = [], sequence.kernel_launch
    monkeypatch.setattr(sequence, "kernel_launch", lambda *x, **k: made.append(x) or make(*x, **k))
    plan = dr.explain(dr.gemm, ones(*(2, 1) * 14, 1, 2).copy(), ones(*(1, 2) * 14, 2, 1).copy())
    assert (plan.panels, len(made)) == (512, 1)


@pytest.mark.parametrize("reduce", [None, "sum", "argmax"])
def test_panels_that_are_worked_out_as_the_call_runs(lib, monkeypatch, reduce):
    monkeypatch.setattr(sequence, "LISTED_PANELS", 2)
    a, b = normal((3, 1, 2, 1, 2, 5, 7)), normal((1, 2, 1, 3, 1, 7, 3))
    got = lib.get(dr.gemm(lib.put(a), lib.put(b), reduce=reduce))
    np.testing.assert_allclose(got, getattr(np, reduce or "array")(a.astype("f8") @ b), atol=1e-3)


@pytest.mark.backend("host")
def test_blas_is_given_blocks(monkeypatch):
    monkeypatch.setattr(vendor, "BLAS_WORK", 300)
    a, b, out = normal((37, 9)), normal((9, 53)), np.empty((37, 53), "f4")
    vendor._multiply_on_host(a, b, out)
    np.testing.assert_allclose(out, a @ b, atol=1e-5)


IN_TURNS = (2, 1) * 4, (1, 2) * 4  # batch dimensions of which no two merge


@pytest.mark.parametrize("room", [gathering.GATHERED_BYTES, 5000], ids=["at once", "in blocks"])
def test_many_small_batch_dimensions_share_launches(lib, monkeypatch, room):
    monkeypatch.setattr(gathering, "GATHERED_BYTES", room)
    forget_plans()
    a, b, c = normal((*IN_TURNS[0], 2, 3)), normal((*IN_TURNS[1], 3, 5)), normal((2,) * 9 + (5,))
    c, bias = c.transpose(*range(8)[::-1], 8, 9), normal((2, 1))
    want = a @ b + 2 * c + bias
    x, y, terms = lib.put(a), lib.put(b), {"beta": 2, "c": lib.put(c), "bias": lib.put(bias)}
    assert dr.explain(dr.gemm, x, y, **terms).panels == (8 if room == 5000 else 1)
    for reduce, axis in ("sum", -2), ("argmax", None), ("max", (-2, -1)):
        got = dr.gemm(x, y, **terms, reduce=reduce, axis=axis)
        np.testing.assert_allclose(lib.get(got), getattr(want, reduce)(axis), atol=1e-5)
    best = dr.gemm(x, y, **terms, reduce="top_k", k=1).values
    np.testing.assert_allclose(lib.get(best)[..., 0], want.max(-1), atol=1e-5)
    assert dr.gemm(x, y, **terms, out=terms["c"]) is terms["c"]
    np.testing.assert_allclose(lib.get(terms["c"]), want, atol=1e-5)
    forget_plans()
