"""average: a mean, with or without weights."""

import math
from typing import Any

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.help import REDUCED, array_function
from dpreduce._core.layout import Axis, as_axis, reduced_axes
from dpreduce._functions.call import Call, Extras, summary
from dpreduce._functions.public import reduction
from dpreduce._plans.reduce import rules
from dpreduce._runtime.arguments import broadcast, companion, view_of, weighted_axes

_TEXTS = {
    "weights": "array_like, optional: It has the shape of `a`, or of the axes in the order given, "
    "or it has as many dimensions as `a` and broadcasts to it.",
    "returned": "bool: Whether to return a tuple of the average and the sum of the weights.",
}


@array_function(REDUCED, _TEXTS)
@reduction
def average(
    a: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Call:
    """The weighted mean `sum(a * weights) / sum(weights)` over the given axes.

    Weights that sum to zero raise ZeroDivisionError, and the call waits for a device to find that
    out.

    Examples
    --------
    >>> dr.average([[1, 2], [3, 4]], axis=1, weights=[3, 1])
    array([1.25, 3.25])
    """
    source = view_of(a)
    kind = source.kind
    listed = None if axis is None else as_axis(axis)
    # A bad axis comes before what it does to weights.
    length = math.prod(source.shape[d] for d in reduced_axes(listed, len(source.shape)))
    counts = returned and weights is None

    def present(results: list[View]) -> Any:
        mean, totals = results[0], results[-1]
        if counts:
            totals = kind.empty(mean.shape, mean.dtype, mean)
            kind.assign(totals, kind.from_host(np.array(length), mean))
        return (kind.present(mean), kind.present(totals)) if returned else kind.present(mean)

    rule, extras = rules.MEAN, Extras(present=present)
    if weights is not None:
        other = _spread(companion("weights", weights, source), source, listed)
        rule, extras = rules.AVERAGE, Extras((other,), check=_require_weight, present=present)
    return Call(rule, source, listed, None, None, keepdims, extras=extras)


@array_function(REDUCED, _TEXTS)
@reduction
def nanaverage(
    a: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Call:
    """The weighted mean over the given axes, with each NaN and its weight left out.

    A slice with no weight left gives NaN, and raises nothing.

    Examples
    --------
    >>> dr.nanaverage([[1.0, np.nan], [3.0, 4.0]], axis=1, weights=[3, 1])
    array([1.  , 3.25])
    """
    source = view_of(a)
    kind, listed = source.kind, None if axis is None else as_axis(axis)
    reduced_axes(listed, len(source.shape))
    casts_counts = returned and weights is None

    def present(results: list[View]) -> Any:
        mean, totals = results[0], results[-1]
        if casts_counts:
            counts, totals = totals, kind.empty(mean.shape, mean.dtype, mean)
            kind.assign(totals, counts)
        return (kind.present(mean), kind.present(totals)) if returned else kind.present(mean)

    rule, extras = (
        rules.NANMEAN,
        Extras(present=present, passes=((rules.COUNT, 0),) * bool(returned)),
    )
    if weights is not None:
        other = _spread(companion("weights", weights, source), source, listed)
        rule, extras = rules.NANAVERAGE, Extras((other,), present=present)
    return Call(rule, source, listed, None, None, keepdims, extras=extras)


def _require_weight(results: list[View]) -> None:
    if not summary(rules.ALL, results[1]):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")


def _spread(weights: View, source: View, axis: int | tuple[int, ...] | None) -> View:
    """The weights with the source's shape."""
    shape = source.shape
    listed = weighted_axes(weights.shape, shape, axis)
    if listed is None:
        return broadcast("weights", weights, shape)
    strides = dict(zip(listed, weights.strides, strict=True))
    return weights.part(0, shape, tuple(strides.get(d, 0) for d in range(len(shape))))
