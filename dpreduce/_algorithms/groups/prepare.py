"""Everything about a grouped reduction that does not depend on the data."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._algorithms.groups import types
from dpreduce._algorithms.groups.cpu_plan import plan_for_cpu
from dpreduce._algorithms.groups.gpu_plan import plan_for_gpu
from dpreduce._algorithms.groups.task import GroupTask
from dpreduce._algorithms.reduce import framed
from dpreduce._algorithms.reduce.framed import Buffers, Framed
from dpreduce._algorithms.reduce.kernel import with_samples
from dpreduce._algorithms.reduce.prepare import Initial, ReduceRequest
from dpreduce._algorithms.reduce.settings import Settings
from dpreduce._algorithms.reduce.steps import copying
from dpreduce._backends import host
from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._kernels import expression, structs
from dpreduce._kernels.framed_catalogue import GROUPED, grouping
from dpreduce._kernels.operators import WIDE_SUMS
from dpreduce._runtime.program import OUT, Program, Result, Site, Step

INDICES, SCRATCH, TOO_LARGE = "indices", "scratch", "too_large"
NARROW_INDEX, INDEX = np.dtype("i4"), np.dtype("i8")
SHORT_AXIS = 32  # below this, vectors lie across the other axes wherever those are
LARGEST_BYTES = 1 << 56

Scratch = tuple[str, tuple[int, ...], np.dtype]


class GroupRequest(NamedTuple):
    """Its inputs are the reduction's own, and then the labels or offsets."""

    reduction: ReduceRequest
    axes: tuple[int, ...]  # in the order of the labels'
    groups: int
    by_segments: bool
    fill: Initial | None = None
    checks_labels: bool = False  # a second result says whether one is too large

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        device, first = site.device(), inputs["a"]
        arrays = {name: x for name, x in inputs.items() if name != INDICES}
        on_gpu = framed.runs_work_groups("groups", site, device, ("two_pass", "atomic"))
        typed, initial = types.grouped_types(self.reduction, arrays, device.fp64)
        fill = types.fill_bits(self.reduction, typed, self.fill)
        outer, inner = self._other_axes(first)
        sizes = [math.prod(first.shape[d] for d in axes) for axes in (outer, self.axes, inner)]
        if sizes[2] == 1 and device.fp64 and not on_gpu and not self.by_segments:
            typed = types.widened(typed)
        operator, value = typed.operator, typed.value
        row = GROUPED[operator]
        state = row.state_bytes if operator in WIDE_SUMS else host.state_bytes(operator, value)
        task = GroupTask(
            grouping(operator, value), sizes[0], sizes[1], sizes[2], self.groups, self.by_segments,
            state, first.dtype.itemsize, fill is not None,
        )  # fmt: skip
        if task.results * state > LARGEST_BYTES:
            raise MemoryError(f"{self.groups:,} groups are more than any memory holds")
        shown = {d: first.shape[d] for d in outer} | {min(self.axes): self.groups}
        shown |= {d: first.shape[d] for d in inner}
        written, result = dtype_of(typed.written), dtype_of(typed.result)
        results = [framed.laid_out(OUT, written, shown)]
        results += [Result(TOO_LARGE, (), BYTE, None)] * self.checks_labels

        chosen, sort = Framed(task.kernel, "", (), {}, None, why="there are no results"), None
        steps: list[Step] = []
        scratch: list[Scratch] = []
        if task.results:
            finish = site.options.finish
            chosen, sort = (
                plan_for_gpu(task, device, finish) if on_gpu else (plan_for_cpu(task), None)
            )
            name, indices = _packed(site, inputs[INDICES], steps, scratch)
            scratch += [(SCRATCH, (chosen.scratch_bytes,), BYTE)] * bool(chosen.scratch_bytes)
            flag = TOO_LARGE if self.checks_labels else None
            buffers = Buffers(OUT, name, SCRATCH if chosen.scratch_bytes else None, flag)
            if flag:
                steps.append(framed.filling(site, device, flag, 1, "u1", b""))
            if fill is not None:
                steps.append(framed.filling(site, device, OUT, task.results, typed.written, fill))
            if sort:
                scratch.append(("offsets", (self.groups + 1,), INDEX))
                steps.append(_sorting(site, sort, name, indices, buffers._replace(out="offsets")))
                buffers = buffers._replace(given="offsets")
            reduction, described = self.reduction, list(arrays.values())
            settings = Settings(
                reduction.rule, typed, task.length, reduction.parameter, initial, 0, 0, False
            )
            fields: dict[str, int | bytes] = {
                "problem": structs.PROBLEM.pack(**settings.packed()),
                **{x: getattr(task, x) for x in ("outer", "length", "inner", "groups")},
                "step": size_of(typed.written),
                "wide_indices": indices.dtype == INDEX,
                "skips_empty": task.skips_empty,
            }
            source = framed.source_of(described, (*outer, *self.axes, *inner), ())
            source = with_samples(source, typed, row, value, arrays, framed.elements_of(described))
            told = chosen._replace(fields=fields | dict(chosen.fields))
            steps.append(framed.framed_step(site, told, source, list(arrays), buffers))
        total = sum(math.prod(shape) * dtype.itemsize for _, shape, dtype in scratch)
        chosen = chosen._replace(scratch_bytes=total)
        return Program(
            framed.plan_of(site, device, chosen, task.results, task.length // max(self.groups, 1)),
            tuple(steps),
            (),
            written,
            scratch=tuple(scratch),
            cast=None if written == result else result,
            results=tuple(results),
        )

    def _other_axes(self, array: Description) -> tuple[list[int], list[int]]:
        """Those that lie outside the grouped ones in memory, and those inside."""
        kept = framed.by_distance(array, [d for d in range(len(array.shape)) if d not in self.axes])
        own = min(framed.distance(array, d) for d in self.axes)
        if math.prod(array.shape[d] for d in self.axes) < SHORT_AXIS:
            own = math.inf
        inside = [place for place, d in enumerate(kept) if framed.distance(array, d) < own]
        split = min(inside, default=len(kept))
        return kept[:split], kept[split:]


def _packed(
    site: Site, given: Description, steps: list[Step], scratch: list[Scratch]
) -> tuple[str, Description]:
    """The kernels read contiguous int32 or int64. Anything else is copied first."""
    fits = given.dtype.itemsize < 4 or given.dtype.newbyteorder("=") == NARROW_INDEX
    dtype = NARROW_INDEX if fits else INDEX
    packed = Description(dtype, given.shape, contiguous_strides(given.shape, dtype.itemsize), 0)
    steps_alike = zip(given.shape, given.strides, packed.strides, strict=True)
    if given.dtype == dtype and given.aligned and all(n < 2 or a == b for n, a, b in steps_alike):
        return INDICES, given
    scratch.append(("packed", given.shape, dtype))
    steps.append(copying(site, INDICES, given, "packed", packed))
    return "packed", packed


def _sorting(site: Site, sort: Framed, name: str, labels: Description, buffers: Buffers) -> Step:
    label = expression.cast(framed.elements_of([labels])[0].re, "i8")
    source = framed.source_of([labels], range(len(labels.shape)), (label,))
    return framed.framed_step(site, sort, source, [name], buffers)
