"""The program of top_k."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.layout import Description
from dpreduce._plans.order.slices import Slices
from dpreduce._plans.shared import framed, keys, top_plan
from dpreduce._plans.shared.framed import Buffers
from dpreduce._plans.shared.top_plan import TopTask
from dpreduce._runtime.program import OUT, Buffer, Program, Site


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
        launches, scratch = (
            [],
            (Buffer("lists", (chosen.scratch_bytes,), BYTE),) * bool(chosen.scratch_bytes),
        )
        if slices.number and self.k:
            order = slices.order(list(self.axes), chosen.across)
            buffers = Buffers(OUT, None, "lists" if scratch else None, "indices")
            source = framed.source_of([array], order, (task.key,))
            launches.append(framed.framed_launch(site, chosen, source, ["a"], buffers))
        shown = {d: array.shape[d] for d in slices.kept} | {min(self.axes, default=0): self.k}
        types = {OUT: dtype_of(element), "indices": np.dtype("i8")}
        return Program(
            framed.plan_of(site, device, chosen, slices.number, slices.length),
            tuple(launches),
            scratch=scratch,
            results=tuple(framed.laid_out(name, dtype, shown) for name, dtype in types.items()),
        )
