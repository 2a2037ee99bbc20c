"""Labels each element with the number of its bin."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._core.dtypes import code_of
from dpreduce._core.layout import Description
from dpreduce._core.plan import ceil_div
from dpreduce._kernels import expression
from dpreduce._kernels.framed_catalogue import binning
from dpreduce._plans.shared import framed
from dpreduce._plans.shared.framed import CPU_JOB_ELEMENTS, Buffers, Framed, Stage
from dpreduce._runtime.program import OUT, Buffer, Program, Site

LABEL = np.dtype("i4")
MOST_BINS = (1 << 31) - 2
LABELS_PER_ITEM = 8


class BinRequest(NamedTuple):
    """The elements of "a" are compared with the "edges" in the type of those."""

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        device, array, edges = site.device(), inputs["a"], inputs["edges"]
        on_gpu = framed.runs_work_groups("histogram", site, device, ("two_pass", "atomic"))
        length, value = math.prod(array.shape), code_of(edges.dtype, "")
        piece = device.group_size * LABELS_PER_ITEM if on_gpu else CPU_JOB_ELEMENTS
        chosen = Framed(
            binning(value),
            "",
            [Stage("", ceil_div(length, piece))],
            {"length": length, "bins": edges.shape[0] - 1, "piece": piece},
            device.group_size if on_gpu else None,
        )
        sample = expression.cast(framed.elements_of([array])[0].re, value)
        source = framed.source_of([array], range(len(array.shape)), (sample,))
        launch = framed.framed_launch(site, chosen, source, ["a"], Buffers(OUT, "edges"))
        plan = framed.plan_of(site, device, chosen, length, 1)
        return Program(plan, (launch,) * bool(length), (Buffer(OUT, array.shape, LABEL),))
