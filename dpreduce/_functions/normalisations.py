"""The public normalisations. docs/normalisations.md says what their results mean."""

import math
import numbers
from typing import Any

from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._core.help import SAME_SHAPE, array_function
from dpreduce._core.layout import Axis, as_axis
from dpreduce._plans.normalise.prepare import RowRequest, row_axes
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import broadcast, companion, view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import traceable

_TEXTS = {
    "axis": "int, tuple of int or None: The axis of a row, or neighbouring axes. None means all.",
    "weight": "array_like, optional: A factor for each position in a row.",
    "bias": "array_like, optional: A term for each position in a row.",
    "eps": "float: It is added under the square root.",
}


@array_function(SAME_SHAPE, _TEXTS)
@traceable
@repeatable
def softmax(x: Any, axis: Axis = -1, *, out: Any = None) -> Any:
    """`exp(x) / sum(exp(x))` along each row, without overflow on the way.

    An element of -inf gets 0, and a row of -inf alone is NaN.

    Examples
    --------
    >>> dr.softmax([1000.0, 1000.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    return _normalise("softmax", x, axis, out)


@array_function(SAME_SHAPE, _TEXTS)
@traceable
@repeatable
def log_softmax(x: Any, axis: Axis = -1, *, out: Any = None) -> Any:
    """`x - logsumexp(x)` along each row, which is the logarithm of `softmax`.

    Examples
    --------
    >>> dr.log_softmax([5.0, 5.0])
    array([-0.69314718, -0.69314718])
    """
    return _normalise("log_softmax", x, axis, out)


@array_function(SAME_SHAPE, _TEXTS)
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
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias` along each row.

    Examples
    --------
    >>> dr.layer_norm([1.0, 3.0], bias=[10.0, 20.0], eps=0)
    array([ 9., 21.])
    """
    return _normalise("layer_norm", x, axis, out, _checked(eps), weight=weight, bias=bias)


@array_function(SAME_SHAPE, _TEXTS)
@traceable
@repeatable
def rms_norm(
    x: Any, weight: Any = None, *, axis: Axis = -1, eps: float = 1e-5, out: Any = None
) -> Any:
    """`x / sqrt(mean(x**2) + eps) * weight` along each row.

    Examples
    --------
    >>> dr.rms_norm([1.0, 7.0], eps=0)
    array([0.2, 1.4])
    """
    return _normalise("rms_norm", x, axis, out, _checked(eps), weight=weight)


NORMALISATIONS = (softmax, log_softmax, layer_norm, rms_norm)


def _normalise(name: str, x: Any, axis: Any, out: Any, eps: float = 0.0, **terms: Any) -> Any:
    require_one_unit(**terms, out=out)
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
