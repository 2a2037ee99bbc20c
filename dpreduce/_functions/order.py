"""top_k, the largest or smallest elements along an axis."""

import functools
from typing import Any, SupportsIndex

from dpreduce._arrays import is_lazy
from dpreduce._core.fork import imported
from dpreduce._core.help import ONE_AXIS, tuple_function
from dpreduce._core.layout import as_axis, listed_axes, require_one_axis
from dpreduce._core.names import Mode
from dpreduce._plans.order.top import TopRequest
from dpreduce._plans.shared import top_plan
from dpreduce._plans.shared.top_plan import TopK
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_count, view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable


@tuple_function(
    "named tuple: The arrays `values` and `indices`, with `k` entries along the axis.",
    ONE_AXIS
    | {
        "k": "int: How many elements to keep.",
        "mode": 'str: Whether to keep the "largest" or the "smallest".',
    },
)
@untraceable
@repeatable
def top_k(
    x: Any,
    k: SupportsIndex,
    *,
    axis: SupportsIndex | None = -1,
    mode: Mode = "largest",
) -> Any:
    """The `k` largest or smallest elements along an axis, and their indices.

    The best comes first, and the first index wins a tie. NaN is larger than any number.

    Examples
    --------
    >>> dr.top_k([3, 9, 1, 9], 3)
    TopK(values=array([9, 9, 3]), indices=array([1, 3, 0]))
    """
    k, largest = as_count("k", k), top_plan.is_largest(mode)
    require_one_axis("top_k", None if axis is None else as_axis(axis))
    if is_lazy(x):
        axes, whole_axes = listed_axes(axis, x.ndim), imported("dpreduce._streaming.whole_axes")
        top_plan.require_enough(k, whole_axes.length_of(x, axes))
        shown = [(k,)] if axis is None else [(k,) if d in axes else d for d in range(x.ndim)]
        own, example = (functools.partial(top_k, k=n) for n in (k, 1))
        return whole_axes.mapped(own, example, x, axes, shown, {"axis": axis, "mode": mode})
    source = view_of(x)
    request = TopRequest(listed_axes(axis, len(source.shape)), k, largest)
    return engine.call(request, {"a": source}, ending=engine.Gathered(TopK))
