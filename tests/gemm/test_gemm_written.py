"""gemm and cooperative_reduce with an activation or an Operator that the user wrote."""

import math

import numpy as np
import pytest
from fusing import assert_same
from products import normal, on_device, whole_numbers

import dpreduce as dr

TOTAL = dr.Operator(lambda p, q: p + q, identity=0.0, commutative=True)
A, B = whole_numbers((2, 70, 20)), whole_numbers((20, 90))
C, BIAS = whole_numbers((70, 90), seed=1), whole_numbers((90,))


def gemm(lib, a=A, b=B, **keywords):
    found = dr.gemm(lib.put(a), lib.put(b), **on_device(lib, keywords))
    return tuple(map(lib.get, found)) if isinstance(found, tuple) else lib.get(found)


def capped(x):
    return np.where(x > 0, np.minimum(x, 6), x / 4)


@pytest.mark.usefixtures("tiny_panels")
@pytest.mark.parametrize(
    ("reduce", "axis"),
    [(None, None), ("sum", -1), ("argmax", -2), ("argmin", None), ("mean", (-2, -1))],
)
def test_a_function_is_the_activation(lib, reduce, axis):
    want = capped(2 * A @ B - C + BIAS)
    want = getattr(want, reduce)(axis, keepdims=True) if reduce else want
    terms = {"alpha": 2, "beta": -1, "c": C, "bias": BIAS, "keepdims": True}
    assert_same(gemm(lib, activation=capped, reduce=reduce, axis=axis, **terms), want, 1e-6)


def test_a_list_and_the_best_k_follow_a_function(lib):
    want = -abs(A @ B)
    found = dr.gemm(lib.put(A), lib.put(B), activation=lambda x: -abs(x), reduce=["min", "sum"])
    assert (lib.get(found.min), lib.get(found.sum)) == (want.min(), want.sum())
    for axis in -1, -2:
        best = gemm(lib, activation=lambda x: -abs(x), reduce="top_k", k=3, axis=axis)
        for got, wanted in zip(best, dr.top_k(want, 3, axis=axis), strict=True):
            assert_same(got, wanted)


def test_the_activation_is_recorded_on_every_call(lib):
    a, b = lib.put(A), lib.put(B)

    def above(x):
        return x > limit

    for limit in 0, 3, 5:
        assert lib.get(dr.gemm(a, b, activation=above, reduce="sum")) == (limit < A @ B).sum()


def test_the_activation_may_be_a_function_of_the_arrays_library(lib):
    function = np.tanh if lib.module == "torch" else lib.xp.tanh
    assert_same(gemm(lib, activation=function), np.tanh(A @ B), 1e-6)


@pytest.mark.usefixtures("tiny_panels")
def test_an_operator_may_have_a_tuple_as_its_state(lib):
    def merge(p, q):
        return np.maximum(p[0], q[0]), p[1] + q[1]

    both, z = dr.Operator(merge, (-math.inf, 0)), A @ B
    found = gemm(lib, activation=lambda x: (x, (x > 0).astype("i4")), reduce=both, axis=-1)
    assert_same(found[0], z.max(-1))
    assert_same(found[1], (z > 0).sum(-1, dtype="i4"))


@pytest.mark.parametrize("name", ["relu", "gelu", "sigmoid", "tanh", "silu"])
@pytest.mark.backend("host")
def test_a_named_activation_is_the_same_before_an_operator(lib, name):
    special = [math.nan, math.inf, -math.inf, -1e30, 1e30, -9]
    a = np.array([*special, *3 * normal((200,))], "f4")[:, None]
    keywords = {"a": a, "b": np.ones((1, 1), "f4"), "activation": name, "axis": 1}
    found, want = (gemm(lib, reduce=x, **keywords) for x in (TOTAL, "sum"))
    np.testing.assert_allclose(found, want, 1e-5, 1e-30)


@pytest.mark.usefixtures("tiny_panels")
@pytest.mark.parametrize("op", ["sum", "max"])
def test_tiles_take_both(lib, op):
    tiles = whole_numbers((3, 70, 90))
    found = dr.cooperative_reduce(
        lib.put(tiles), op, bias=lib.put(BIAS), activation=capped, reduce=TOTAL, axis=0
    )
    assert_same(lib.get(found), capped(getattr(tiles, op)(0) + BIAS).sum(0))


def test_halves_are_not_rounded_before_the_epilogue(lib):
    a, b = np.full((40, 64), 64, "f2"), np.full((64, 50), 32, "f2")
    keywords = {"activation": lambda x: (x + 1) / 4096, "reduce": "max", "axis": 1}
    assert_same(gemm(lib, a, b, **keywords), np.full(40, 32, "f2"))
    out = np.zeros(40, "f4")
    assert_same(gemm(lib, a, b, out=out, **keywords), np.full(40, 32 + 2**-12, "f4"))


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_the_cooperative_split_and_the_matrix_unit_feed_it(lib, dtype):
    if dtype == "f2" and lib.module != "dpnp" and lib.backend == "sycl":
        pytest.skip("one library is enough for the emulated unit")
    a, b = lib.put(A[0].astype(dtype)), lib.put(B.astype(dtype))
    keywords = {"activation": capped, "reduce": "max", "axis": 1, "split_k": 2}
    with dr.options(matrix_unit=dtype == "f2" or None):
        product = dr.explain(dr.gemm, a, b, **keywords).kernels[0]
        assert (product.teams, bool(product.unit)) == (2, dtype == "f2")
        assert_same(lib.get(dr.gemm(a, b, **keywords)), capped(A[0] @ B).max(1).astype(dtype))


def test_out_may_be_strided_or_be_c(lib):
    a, b, c = lib.put(A[0]), lib.put(B), lib.put(C)
    for out in lib.put(np.zeros_like(C)), lib.put(np.zeros((90, 70), "f4").T), c:
        assert dr.gemm(a, b, beta=1, c=c, activation=capped, out=out) is out
        assert_same(lib.get(out), capped(A[0] @ B + C))


def test_operands_that_are_empty_or_not_read(lib):
    spoilt = np.full_like(A, math.nan)
    keywords = {"bias": BIAS, "activation": capped}
    assert_same(gemm(lib, spoilt, alpha=0, **keywords), capped(0 * A @ B + BIAS))
    assert_same(gemm(lib, A[..., :0], B[:0], **keywords), capped(0 * A @ B + BIAS))
    assert_same(gemm(lib, A, B[:, :0], reduce=TOTAL, axis=-1), np.zeros((2, 70), "f4"))
    assert gemm(lib, A[:, :0], **keywords).shape == (2, 0, 90)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"activation": lambda x: max(x, 0)}, TypeError, "activation must not look at a value"),
        ({"activation": lambda x: x * BIAS}, TypeError, "but no other array"),
        ({"activation": lambda x: 1.0}, TypeError, "not made of its argument"),
        ({"activation": lambda x: (x, x)}, TypeError, "must return one value"),
        ({"activation": lambda x: x * 1j}, TypeError, "gives complex numbers"),
        ({"activation": np.sort}, TypeError, "the activation uses sort"),
        ({"reduce": dr.Operator(lambda p, q: p, (0, 0))}, TypeError, "a tuple of 2"),
        ({"reduce": TOTAL, "axis": 0}, ValueError, "is not possible"),
        ({"reduce": TOTAL, "out": np.zeros((), "i4")}, TypeError, "out= must be float32"),
        ({"reduce": TOTAL, "out": np.zeros(3, "f4")}, ValueError, "out= has shape"),
        ({"reduce": [TOTAL]}, ValueError, "unknown reduce"),
    ],
)
def test_bad_epilogues(keywords, error, message):
    with pytest.raises(error, match=message):
        dr.gemm(A, B, **keywords)
