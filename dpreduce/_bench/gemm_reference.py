"""What counts as a right answer from gemm or cooperative_reduce, on random data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._core.dtypes import BFLOAT16, from_bfloat16, from_numpy


def _wide(numbers: Any) -> np.ndarray:
    given = np.asarray(numbers)
    return (from_bfloat16(given) if from_numpy(given.dtype) == BFLOAT16 else given).astype("f8")


def _rounding_error(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    coarse = from_numpy(dtype) == BFLOAT16  # float32, less its low 16 bits
    limits, widening = np.finfo("f4" if coarse else dtype), 2**16 if coarse else 1
    return np.asarray(widening * (limits.eps * np.abs(values) + limits.smallest_subnormal))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


ACTIVATIONS: dict[str | None, Callable[[np.ndarray], np.ndarray]] = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * np.vectorize(math.erfc, otypes="d")(-x / math.sqrt(2)) / 2,
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "silu": lambda x: x * _sigmoid(x),
}


class GemmReference:
    """Values from float64 arithmetic, and how far each may be off."""

    def __init__(self, values: np.ndarray, scale: np.ndarray, dtype: np.dtype) -> None:
        """The error of each value is a few roundings of its `scale`."""
        self.rounding = 4 * float(np.finfo("f8" if dtype.itemsize == 8 else "f4").eps)
        self.values, self.error = values, self.rounding * scale

    @classmethod
    def of_product(cls, a: np.ndarray, b: np.ndarray) -> "GemmReference":
        wide_a, wide_b = _wide(a), _wide(b)
        values = wide_a @ wide_b
        # Partial sums wander as far as the terms' norm, or head straight for the total. A bound
        # from the sum of magnitudes would be wide enough to let TF32 pass.
        partial_sums = np.sqrt(np.square(wide_a) @ np.square(wide_b)) + np.abs(values)
        return cls(values, math.sqrt(a.shape[-1]) * partial_sums, a.dtype)

    @classmethod
    def of_tiles(cls, tiles: np.ndarray, op: str) -> "GemmReference":
        values = getattr(np, op)(_wide(tiles), axis=0)
        if op == "sum":
            return cls(values, np.abs(_wide(tiles)).sum(axis=0), tiles.dtype)
        return cls(values, np.abs(values) * math.sqrt(len(tiles)) * (op == "prod"), tiles.dtype)

    def accepts(
        self,
        result: np.ndarray,
        *,
        alpha: float = 1,
        beta: float = 0,
        c: Any = 0,
        bias: Any = 0,
        activation: str | None = None,
        reduce: str | None = None,
        axis: Any = None,
        keepdims: bool = False,
    ) -> bool:
        terms = [alpha * self.values, beta * _wide(c), _wide(bias)]
        values = ACTIVATIONS[activation](terms[0] + terms[1] + terms[2])
        # No activation is steeper than 1.2.
        error = 1.2 * (abs(alpha) * self.error + self.rounding * sum(map(np.abs, terms)))
        error = error + self.rounding * np.abs(values)
        over = {"axis": axis, "keepdims": keepdims}
        if reduce in ("sum", "mean"):
            values, error = (getattr(np, reduce)(x, **over) for x in (values, error))
        elif reduce == "logsumexp":
            peak = np.max(values, axis=axis, keepdims=True)
            values = np.log(np.sum(np.exp(values - peak), **over)) + np.max(values, **over)
            error = np.max(error, **over) + self.rounding * (1 + np.abs(values))
        elif reduce:
            best, error = getattr(np, reduce[-3:])(values, **over), np.max(error, **over)
            if reduce.startswith("arg"):
                # Rounding may decide between values that are all but equal.
                result, error = _chosen(values, result, axis, np.shape(best)), 2 * error
            values = best
        error = error + _rounding_error(values, result.dtype)
        return result.shape == np.shape(values) and bool(
            np.all(np.abs(_wide(result) - values) <= error)
        )


def _chosen(values: np.ndarray, indices: np.ndarray, axis: int | None, shape: Any) -> np.ndarray:
    """The values that these indices pick, or NaN if they are no such indices."""
    if axis is None:
        values, axis = values.ravel(), 0
    valid = indices.dtype == np.int64 and indices.shape == shape
    if not valid or np.any((indices < 0) | (indices >= values.shape[axis])):
        return np.full(shape, np.nan)
    kept = list(values.shape)
    kept[axis] = 1
    return np.take_along_axis(values, indices.reshape(kept), axis).reshape(shape)
