"""top_k."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.fork import imported
from dpreduce._core.help import ONE_AXIS, tuple_function
from dpreduce._core.layout import Description, as_axis, listed_axes, require_one_axis
from dpreduce._core.names import (
    Mode,
)
from dpreduce._plans.order.slices import Slices
from dpreduce._plans.shared import framed, keys, top_plan
from dpreduce._plans.shared.framed import Buffers
from dpreduce._plans.shared.top_plan import TopK, TopTask
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_count, view_of
from dpreduce._runtime.program import OUT, Program, Site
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


class TopRequest(NamedTuple):
    axes: tuple[int, ...]
    k: int
    largest: bool

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        device, array = site.device(), inputs["a"]
        on_gpu = framed.runs_work_groups("top_k", site, device)
        element, slices = keys.ordered_code("top_k", array), Slices.of(array, self.axes)
        top_plan.require_enough(self.k, slices.length)
        count, length, k = (max(size, 1) for size in (slices.number, slices.length, self.k))
        task = TopTask(element, element, count, length, k, self.largest, slices.across)
        chosen = top_plan.plan_top(task, device, on_gpu)
        steps, scratch = [], [("lists", (chosen.scratch_bytes,), BYTE)] * bool(chosen.scratch_bytes)
        if slices.number and self.k:
            order = slices.order(list(self.axes), chosen.across)
            buffers = Buffers(OUT, None, "lists" if scratch else None, "indices")
            source = framed.source_of([array], order, (task.key,))
            steps.append(framed.framed_step(site, chosen, source, ["a"], buffers))
        shown = {d: array.shape[d] for d in slices.kept} | {min(self.axes, default=0): self.k}
        types = {OUT: dtype_of(element), "indices": np.dtype("i8")}
        return Program(
            framed.plan_of(site, device, chosen, slices.number, slices.length),
            tuple(steps),
            (),
            BYTE,
            scratch=tuple(scratch),
            results=tuple(framed.laid_out(name, dtype, shown) for name, dtype in types.items()),
        )
