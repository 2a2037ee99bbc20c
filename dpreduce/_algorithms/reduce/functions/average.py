"""average: a mean, with or without weights."""

from typing import Any

import numpy as np

from dpreduce._algorithms.reduce import rules
from dpreduce._algorithms.reduce.prepare import Request
from dpreduce._algorithms.reduce.public import reduction
from dpreduce._arrays.base import View
from dpreduce._core import options as _options
from dpreduce._core.layout import Axis, as_axis, reduced_axes
from dpreduce._runtime.arguments import broadcast, companion, view_of, weighted_axes
from dpreduce._runtime.engine import compute, compute_planes, summary


@reduction
def average(
    a: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """sum(a * weights) / sum(weights) over the given axes, and with `returned` that divisor too.

    `weights` has the shape of `a`, or of the axes in the order that they are listed, or as many
    dimensions as `a` and broadcasts to it. Weights that sum to zero raise ZeroDivisionError.
    """
    source = view_of(a)
    kind = source.kind
    listed = None if axis is None else as_axis(axis)
    reduced_axes(listed, len(source.shape))  # a bad axis comes before what it does to weights
    other = (
        None if weights is None else _spread(companion("weights", weights, source), source, listed)
    )
    rule = rules.AVERAGE if other else rules.MEAN
    request = Request(rule, listed, None, bool(keepdims), 0.0, _options.current.get())
    if other:
        plan, planes = compute_planes(request, source, other, None)
        if planes is None:
            return plan
        result, totals = planes
        if not summary(rules.ALL, totals):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    else:
        prepared, mean = compute(request, source, None, None, None)
        if mean is None:
            return prepared.plan
        result = totals = mean
        if returned:
            totals = kind.empty(mean.shape, mean.dtype, mean)
            kind.assign(totals, kind.from_host(np.array(prepared.plan.length), mean))
    return (kind.present(result), kind.present(totals)) if returned else kind.present(result)


def _spread(weights: View, source: View, axis: int | tuple[int, ...] | None) -> View:
    """The weights with the source's shape."""
    shape = source.shape
    listed = weighted_axes(weights.shape, shape, axis)
    if listed is None:
        return broadcast("weights", weights, shape)
    strides = dict(zip(listed, weights.strides, strict=True))
    return weights.part(0, shape, tuple(strides.get(d, 0) for d in range(len(shape))))
