"""The public normalisations. docs/fused.md says what their results mean."""

import math
import numbers
from typing import Any

from dpreduce._algorithms.normalise.prepare import RowRequest, row_axes
from dpreduce._arrays.base import View
from dpreduce._core.layout import Axis, as_axis
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import broadcast, companion, view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import traceable


@traceable
@repeatable
def softmax(x: Any, axis: Axis = -1, *, out: Any = None) -> Any:
    """exp(x) / sum(exp(x)) along the axis. -inf gets 0, and a row of -inf alone is NaN."""
    return _normalise("softmax", x, axis, out)


@traceable
@repeatable
def log_softmax(x: Any, axis: Axis = -1, *, out: Any = None) -> Any:
    """x - logsumexp(x) along the axis."""
    return _normalise("log_softmax", x, axis, out)


@traceable
@repeatable
def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    out: Any = None,
) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias along the axis.

    `weight` and `bias` have one value for each position along it.
    """
    return _normalise("layer_norm", x, axis, out, _checked(eps), weight=weight, bias=bias)


@traceable
@repeatable
def rms_norm(
    x: Any, weight: Any = None, *, axis: Axis = -1, eps: float = 1e-5, out: Any = None
) -> Any:
    """x / sqrt(mean(x**2) + eps) * weight along the axis."""
    return _normalise("rms_norm", x, axis, out, _checked(eps), weight=weight)


NORMALISATIONS = (softmax, log_softmax, layer_norm, rms_norm)


def _normalise(name: str, x: Any, axis: Any, out: Any, eps: float = 0.0, **terms: Any) -> Any:
    source = view_of(x)
    target = None if out is None else source.kind.view_out(out, source)
    axes = row_axes(axis if axis is None or type(axis) is int else as_axis(axis), len(source.shape))
    inputs = {"x": source}
    refuse_shape(terms.get("weight"), source.shape, axis)
    for role, term in terms.items():
        if term is not None:
            inputs[role] = _along_row(role, companion(role, term, source), source.shape, axes)
    return engine.call(RowRequest(name, axes, eps), inputs, target, out, in_place=("x",))


def refuse_shape(weight: Any, shape: tuple[int, ...], axis: Any) -> None:
    """PyTorch's functions take the row's shape where these take the weight."""
    if (
        not isinstance(weight, tuple | list)
        or not weight
        or any(type(n) is not int for n in weight)
    ):
        return
    listed = range(len(shape)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    row = tuple(shape[d] for d in sorted(d % len(shape) for d in listed)) if shape else ()
    trailing = isinstance(weight, tuple) and weight == shape[-len(weight) :]
    if (trailing or tuple(weight) == row) and weight != [1]:
        raise TypeError(
            f"the second argument is the weight, and {weight} is the row's shape, as PyTorch takes "
            "it. Leave it out and choose the row with axis=, or pass the weight as an array"
        )


def _along_row(role: str, term: View, shape: tuple[int, ...], axes: range) -> View:
    if len(term.shape) == len(shape) and all(n == 1 or d in axes for d, n in enumerate(term.shape)):
        term = term.permuted(axes)  # it broadcasts against x itself
    return broadcast(role, term, shape[axes.start : axes.stop])


def _checked(eps: object) -> float:
    if not isinstance(eps, numbers.Real):
        raise TypeError(f"eps must be a real number, not {type(eps).__name__}")
    if not 0 <= float(eps) < math.inf:
        raise ValueError(f"eps must be finite and not negative, got {eps}")
    return float(eps)
