"""The checks of those arguments of `gemm` and `cooperative_reduce` that are not arrays."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpreduce._core.layout import as_axis, require_one_axis
from dpreduce._functions.formula import Recordable
from dpreduce._plans.gemm.checks import Arguments
from dpreduce._plans.gemm.planner.task import ACTIVATIONS, REDUCERS
from dpreduce._plans.gemm.top import MOST_K
from dpreduce._plans.shared.top_plan import is_largest
from dpreduce._runtime.arguments import as_count


def checked_top(axis: Any, k: Any, mode: Any, keepdims: bool, out: Any) -> tuple[int, int, bool]:
    """The rest of a TopKRequest."""
    if k is None or keepdims or out is not None:
        raise ValueError("reduce='top_k' needs k=, and takes neither keepdims= nor out=")
    if (k := as_count("k", k)) > MOST_K:
        raise ValueError(f"reduce='top_k' keeps at most {MOST_K} values, not k={k}")
    axis = -1 if axis is None else as_axis(axis)
    require_one_axis("top_k", axis)
    return axis, k, is_largest("largest" if mode is None else mode)


def checked_arguments(
    combiner: str | None,
    alpha: float,
    beta: float,
    activation: Any,
    reduce: Any,
    axis: Any,
    keepdims: bool,
    split_k: int | None,
) -> Arguments:
    reduce = "sum" if isinstance(reduce, Recordable) else reduce  # which takes the same axes
    if activation is not None and not callable(activation):
        require_known("activation", activation, ACTIVATIONS)
    reducer = None if reduce is None else checked_reducers(reduce)
    if reducer is None and axis is not None:
        raise ValueError(f"axis={axis} says what reduce= runs over, but no reduce= was given")
    axis = None if axis is None else as_axis(axis)
    return Arguments(
        combiner,
        alpha != 1,
        alpha != 0,
        beta != 0,
        reducer,
        axis,
        bool(keepdims),
        split_k,
    )


def checked_reducers(reduce: str | Sequence[str]) -> str | tuple[str, ...]:
    if isinstance(reduce, str) or not isinstance(reduce, Sequence):
        require_known("reduce", reduce, REDUCERS)
        return reduce
    for name in reduce:
        require_known("reduce", name, REDUCERS)
    if not reduce or len(set(reduce)) < len(reduce):
        raise ValueError(f"reduce={reduce!r} must name at least one reduction, and each only once")
    return tuple(reduce)


def as_real(name: str, value: object) -> float:
    number = value.item() if isinstance(value, np.generic) and value.dtype.kind == "V" else value
    if not isinstance(number, numbers.Real):  # as a bfloat16 itself is not
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    return float(number)


def require_known(name: str, value: object, known: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(known)}")
