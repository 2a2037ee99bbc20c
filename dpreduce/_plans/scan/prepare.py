"""Everything about a scan or a moving window that does not depend on the data."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dpreduce._backends import host, load_backend
from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.layout import Description, contiguous_strides, require_out_shape
from dpreduce._core.plan import Plan
from dpreduce._kernels import expression as ex
from dpreduce._kernels.loader import require_few_arrays
from dpreduce._kernels.structs import FRAME_BUFFERS
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.scan.cpu_plan import plan_for_cpu
from dpreduce._plans.scan.gpu_plan import plan_for_gpu
from dpreduce._plans.scan.samples import Samples
from dpreduce._plans.scan.task import ScanTask, Window
from dpreduce._plans.shared import framed
from dpreduce._plans.shared.computed import Computed
from dpreduce._plans.shared.framed import Buffers, Framed
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime.program import OUT, Buffer, Launch, Program, Site, bound

SCRATCH, INTEGERS, CARRIED, CARRIED_ON = "scratch", "integers", "carried", "carried_on"
LONGEST_WINDOW = (1 << 32) - 2
EXACT_IN_FLOAT32 = 1 << 24


class Part(NamedTuple):
    """Of a longer axis."""

    start: int
    whole: int


class Bound(NamedTuple):
    plan: Plan
    launch: Launch | None
    chosen: Framed


class ScanRequest(NamedTuple):
    """Its inputs are the reduction's own, and for any part of a scan but the first, CARRIED."""

    reduction: ReduceRequest
    axis: int | None  # None runs through all elements in C order, into a vector
    reverse: bool = False
    leads: bool = False  # the result of no elements comes first
    window: Window | None = None
    part: Part | None = None

    @property
    def carries(self) -> bool:
        return self.part is not None and self.window is None

    def samples(self, arrays: Mapping[str, Description], fp64: bool) -> Samples:
        return Samples.of(self.reduction, arrays, fp64, self.window is not None)

    def shape_for(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.axis is None:
            return (math.prod(shape) + self.leads,)
        return tuple(size + self.leads * (d == self.axis) for d, size in enumerate(shape))

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        arrays = {name: x for name, x in inputs.items() if name != CARRIED}
        samples, first = self.samples(arrays, site.device().fp64), inputs["a"]
        written, result = dtype_of(samples.typed.written), dtype_of(samples.typed.result)
        shape = self.shape_for(first.shape)
        outer, inner = self._beside(first)
        order = [*outer, self.axis or 0, *inner]
        packed = contiguous_strides([shape[d] for d in order], written.itemsize)
        strides = tuple(packed[order.index(d)] for d in range(len(shape)))
        target, writes_out = Description(written, shape, strides, 0), False
        if out:
            require_out_shape(out, shape)
            if out.dtype == written == result and out.aligned and not overlaps:
                writes_out = _step(out, outer) is not None and _step(out, inner) is not None
                target = out if writes_out else target

        described = tuple(arrays.values())
        computed = Computed(
            described, (0,) * len(arrays), (), tuple(framed.elements_of(described)), (), 0
        )
        buffers = Buffers(
            INTEGERS if samples.gives_integers else OUT,
            CARRIED if CARRIED in inputs else None,
            extra=CARRIED_ON if self.carries else None,
        )
        plan, launch, chosen = self.bound(
            site, arrays, computed, first, target, list(arrays), buffers
        )
        launches = [launch] if launch else []
        scratch = [Buffer(SCRATCH, (chosen.scratch_bytes,), BYTE)] * bool(chosen.scratch_bytes)
        if samples.gives_integers:
            scratch.append(Buffer(INTEGERS, shape, written))
            launches += [_as_floats(site, math.prod(shape), samples.typed.result)] if launch else []
            written = result
        declared = framed.laid_out(OUT, written, {d: shape[d] for d in order})
        results = [declared._replace(cast=None if written == result else result)]
        results += [Buffer(CARRIED_ON, (chosen.carried_bytes,), BYTE)] * self.carries
        return Program(plan, tuple(launches), () if writes_out else tuple(results), tuple(scratch))

    def bound(
        self,
        site: Site,
        operands: Mapping[str, Description],
        computed: Computed,
        guide: Description,
        target: Description,
        names: Sequence[str],
        buffers: Buffers,
    ) -> Bound:
        """The kernel walks the axes as they lie in `guide`. Its scratch is called SCRATCH."""
        device, shape = site.device(), guide.shape
        on_gpu = framed.runs_work_groups("scans and windows", site, device)
        require_few_arrays(len(computed.arrays) + FRAME_BUFFERS)
        samples, (outer, inner) = self.samples(operands, device.fp64), self._beside(guide)
        axes = list(range(len(shape))) if self.axis is None else [self.axis]
        length = math.prod(shape[d] for d in axes)
        if length < framed.SHORT_AXIS and not (inner or on_gpu or self.carries):
            outer, inner = inner, outer
        sizes = [math.prod(shape[d] for d in x) for x in (outer, axes, inner)]
        is_packed = target.strides[self.axis or 0] == target.dtype.itemsize and not self.reverse
        task = self._task(samples, sizes, is_packed)
        targets = load_backend(site.backend).targets(on_gpu, site.options)
        chosen = plan_for_gpu(task, device) if on_gpu else plan_for_cpu(task, device, targets)
        plan = framed.plan_of(site, device, chosen, math.prod(target.shape), task.longest)
        if 0 in target.shape:
            return Bound(plan, None, chosen)

        stride, start = target.strides[self.axis or 0], self.part.start if self.part else 0
        last, way = (length - 1, -1) if self.reverse else (0, 1)
        fields = samples.fields() | {
            "outer": task.outer,
            "length": task.length,
            "inner": task.inner,
            "first_result": (last + self.leads) * stride,
            "outer_step": _step(target, outer) or 0,
            "step": way * stride,
            "inner_step": _step(target, inner) or 0,
            "first_index": start + last,
            "index_step": way,
            "resumes": buffers.given is not None,
            "carries": self.carries,
        }
        if window := task.window:
            fields |= {"window": window.size, "after": window.after, "min_count": window.min_count}
        stages = [stage for stage in chosen.stages if length or stage.name == "lead"]
        told = chosen._replace(fields={**chosen.fields, **fields}, stages=stages)
        walked = _reversed(computed, axes * self.reverse)._replace(order=(*outer, *axes, *inner))
        buffers = buffers._replace(scratch=SCRATCH if chosen.scratch_bytes else None)
        source = samples.source(walked, list(operands))
        return Bound(
            plan, framed.framed_launch(site, told, source, names, buffers, walked.shifts), chosen
        )

    def _beside(self, array: Description) -> tuple[list[int], list[int]]:
        if self.axis is None:
            return [], []
        if self.carries:  # every part must number its states alike
            return list(range(self.axis)), list(range(self.axis + 1, len(array.shape)))
        return framed.beside(array, [self.axis])

    def _task(self, samples: Samples, sizes: Sequence[int], is_packed: bool) -> ScanTask:
        (outer, length, inner), typed = (max(size, 1) for size in sizes), samples.typed
        window, whole = (
            self.window and self.window.within(length),
            self.part.whole if self.part else length,
        )
        if window and window.size > LONGEST_WINDOW:
            raise ValueError(
                f"a window holds at most {LONGEST_WINDOW:,} elements, not {window.size:,}"
            )
        largest = whole if "arg" in self.reduction.rule.name or not window else window.size
        if samples.gives_integers and typed.result == "f4" and largest > EXACT_IN_FLOAT32:
            raise ValueError(f"this device has no float64, and float32 cannot count to {largest:,}")
        return ScanTask(
            typed.operator, typed.value, outer, length, inner,
            host.state_bytes(typed.operator, typed.value), window,
            window.size if window else whole, self.carries, self.leads, samples.is_plain, is_packed,
        )  # fmt: skip


def _step(array: Description, axes: Sequence[int]) -> int | None:
    """Of these axes taken as one. None if they cannot be."""
    dims = [(array.shape[d], array.strides[d]) for d in axes if array.shape[d] > 1]
    merges = all(far == size * near for (_, far), (size, near) in itertools.pairwise(dims))
    return (dims[-1][1] if dims else 0) if merges else None


def _reversed(computed: Computed, axes: Sequence[int]) -> Computed:
    arrays, shifts = [], []
    for x, shift in zip(computed.arrays, computed.shifts, strict=True):
        reach = sum((x.shape[d] - 1) * x.strides[d] for d in axes)
        strides = tuple(-stride if d in axes else stride for d, stride in enumerate(x.strides))
        arrays.append(x._replace(strides=strides, misalignment=(x.misalignment + reach) % 16))
        shifts.append(shift + reach)
    return computed._replace(arrays=tuple(arrays), shifts=tuple(shifts))


def _as_floats(site: Site, count: int, real: str) -> Launch:
    arrays = tuple(Description(dtype_of(x), (count,), (size_of(x),), 0) for x in ("i8", real))
    integer = ex.element(0, "i8").re
    value = ex.select(integer < 0, math.nan, ex.cast(integer, real))
    computed = Computed(arrays, (0, 0), (0,), (), ((value,),), 0)
    return bound(site, plan_map(site, site.device(), computed, ())[1], (INTEGERS, OUT, OUT))
