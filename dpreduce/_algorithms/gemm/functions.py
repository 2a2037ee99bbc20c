"""The public functions, and the checks of their scalar arguments."""

import numbers
import operator
from typing import Any, SupportsIndex

from dpreduce._algorithms.gemm.engine import run
from dpreduce._algorithms.gemm.planner.task import ACTIVATIONS, COMBINERS, REDUCERS
from dpreduce._algorithms.gemm.request import Request
from dpreduce._core.layout import Axis, as_axis
from dpreduce._core.options import current


def gemm(
    a: Any,
    b: Any,
    *,
    alpha: float = 1,
    beta: float = 0,
    c: Any = None,
    bias: Any = None,
    activation: str | None = None,
    reduce: str | None = None,
    axis: Axis = None,
    keepdims: bool = False,
    split_k: SupportsIndex | None = None,
    out: Any = None,
) -> Any:
    """`reduce(activation(alpha * a @ b + beta * c + bias), axis)`, with no full-size temporary.

    Args:
        a: Of shape (..., M, K): float16, float32 or float64. float16 is accumulated in float32.
        b: Of shape (..., K, N) and the same type. The leading dimensions broadcast.
        c: Broadcasts to (..., M, N). It is not read if `beta` is 0.
        bias: Broadcasts likewise: (N,) is added to every row, and (M, 1) to every column.
        activation: "relu", "gelu", "sigmoid", "tanh" or "silu".
        reduce: "sum", "mean", "max", "min", "argmax", "argmin" or "logsumexp".
        axis: The product's last axis, its last but one, both, or None for every axis.
        split_k: Forces dpreduce's own kernel, with K split into this many parts.
    """
    alpha, beta = _real("alpha", alpha), _real("beta", beta)
    if beta and c is None:
        raise ValueError(f"beta={beta} scales c, but no c was given")
    if split_k is not None:
        if isinstance(split_k, bool) or not hasattr(split_k, "__index__"):
            raise TypeError(f"split_k must be an integer, not {type(split_k).__name__}")
        split_k = operator.index(split_k)
    request = _request(None, alpha, beta, activation, reduce, axis, keepdims, split_k)
    return run(request, {"a": a, "b": b}, {"c": c, "bias": bias}, out, alpha, beta)


def cooperative_reduce(
    tiles: Any,
    op: str = "sum",
    *,
    alpha: float = 1,
    bias: Any = None,
    activation: str | None = None,
    reduce: str | None = None,
    axis: Axis = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """Combines the partial results of a split-K product, and applies `gemm`'s epilogue.

    Args:
        tiles: Of shape (L, ..., M, N): float16, float32 or float64.
        op: What combines the L tiles: "sum", "prod", "max" or "min".
        axis: Counts in the combined array, of shape (..., M, N).
    """
    _require_known("op", op, COMBINERS)
    alpha = _real("alpha", alpha)
    request = _request(op, alpha, 0, activation, reduce, axis, keepdims, None)
    return run(request, {"tiles": tiles}, {"bias": bias}, out, alpha, 0)


def _request(
    combiner: str | None,
    alpha: float,
    beta: float,
    activation: str | None,
    reduce: str | None,
    axis: Any,
    keepdims: bool,
    split_k: int | None,
) -> Request:
    if activation is not None:
        _require_known("activation", activation, ACTIVATIONS)
    if reduce is not None:
        _require_known("reduce", reduce, REDUCERS)
    elif axis is not None:
        raise ValueError(f"axis={axis} says what reduce= runs over, but no reduce= was given")
    axis = None if axis is None else as_axis(axis)
    return Request(
        combiner,
        alpha != 1,
        beta != 0,
        activation,
        reduce,
        axis,
        bool(keepdims),
        split_k,
        current.get(),
    )


def _real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    return float(value)


def _require_known(name: str, value: object, known: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(known)}")
