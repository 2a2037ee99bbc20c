"""The epilogue's functions over their whole range, and its special values."""

import numpy as np
import pytest
from products import kernel_settings

import dpreduce as dr
from dpreduce._bench.gemm_reference import ACTIVATIONS
from dpreduce._core.options import override

NAN, INF = np.nan, np.inf


def through_epilogue(lib, values, **keywords):
    """The results of each family of kernels, for a product that equals `values`."""
    tiles = lib.put(values[None])
    for setting in kernel_settings(lib):
        with override(**setting):
            yield lib.get(dr.cooperative_reduce(tiles, **keywords))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("activation", [name for name in ACTIVATIONS if name])
def test_activations_keep_their_relative_accuracy(lib, activation, dtype):
    limits = np.finfo(dtype)
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 4000), np.linspace(0, 40, 8000)])
    x = np.stack([sizes, -sizes]).astype(dtype)
    want = ACTIVATIONS[activation](x.astype("f8" if activation == "gelu" else np.longdouble))
    # Far out in gelu's tail, one rounding of x^2 changes the result that much.
    roundings = 4 + (np.square(np.clip(x, -40, 0)) * 1.5 if activation == "gelu" else 0)
    for got in through_epilogue(lib, x, activation=activation):
        assert (abs(got - want) <= roundings * limits.eps * abs(want) + 1000 * limits.tiny).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_activations_at_infinity_and_nan(lib, dtype):
    x = np.array([[-INF, INF, NAN, 0]], dtype)
    limits = {"sigmoid": [0, 1, NAN, 0.5], "tanh": [-1, 1, NAN, 0]}
    for activation in filter(None, ACTIVATIONS):
        for got in through_epilogue(lib, x, activation=activation):
            np.testing.assert_array_equal(got[0], limits.get(activation, [0, INF, NAN, 0]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_special_values_in_reductions(lib, dtype):
    largest = np.finfo(dtype).max
    x = np.full((7, 300), -INF, dtype)
    x[1, 200] = 1e-20
    x[2, [5, 290]] = INF
    x[3, [7, 100, 250]] = INF, NAN, NAN
    x[4, [0, 299]] = -largest, largest
    x[5, 77] = -largest
    x[6, 0] = NAN
    for values, axis in (x, 1), (x.T, 0):
        for got in through_epilogue(lib, values, reduce="logsumexp", axis=axis):
            want = np.array([-INF, 1e-20, INF, NAN, largest, -largest, NAN], dtype)
            np.testing.assert_array_equal(got, want)
        for reduce in "max", "min", "argmax", "argmin", "sum":
            for got in through_epilogue(lib, values, reduce=reduce, axis=axis):
                with np.errstate(invalid="ignore"):
                    np.testing.assert_array_equal(got, getattr(np, reduce)(x, axis=1), reduce)


def test_logsumexp_of_a_long_slowly_rising_row(lib):
    x = np.linspace(-3, 2, 1 << 21, dtype="f4")[None]
    want = np.log(np.exp(x.astype("f8")).sum())
    for got in through_epilogue(lib, x, reduce="logsumexp", axis=1):
        assert abs(got[0] - want) < 2e-6


def test_an_infinity_stays_in_its_own_row_and_column(lib):
    """Padding must not turn it into NaN elsewhere."""
    a, b = np.ones((37, 13), "f4"), np.ones((13, 21), "f4")
    a[36, 12] = b[12, 20] = INF
    for split_k in None, 1, 4:
        got = dr.gemm(lib.put(a), lib.put(b), split_k=split_k)
        np.testing.assert_array_equal(lib.get(got), np.einsum("ik,kj", a, b))
        got = dr.gemm(lib.put(a), lib.put(b), reduce="min", axis=1, split_k=split_k)
        assert lib.get(got).tolist() == [13] * 36 + [INF]
