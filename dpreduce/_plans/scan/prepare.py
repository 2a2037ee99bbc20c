"""Everything about a scan or a moving window that does not depend on the data."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dpreduce._backends import load_backend
from dpreduce._core.codes import Types, is_inexact
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.layout import Description, contiguous_strides, require_out_shape
from dpreduce._core.plan import Plan
from dpreduce._kernels.catalogue import LOADED, kernel_name
from dpreduce._kernels.framed_catalogue import SCANS, WINDOWS, compiled_values, running
from dpreduce._kernels.loader import require_few_arrays
from dpreduce._kernels.structs import FRAME_BUFFERS
from dpreduce._plans.reduce import generating, states
from dpreduce._plans.reduce.framing import Fitted, shared_by
from dpreduce._plans.reduce.prepare import ReduceRequest, mixed_types
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import Member, in_planes, plane_starts
from dpreduce._plans.scan import window_plan
from dpreduce._plans.scan.samples import Compiled, members_of
from dpreduce._plans.scan.window_plan import Window
from dpreduce._plans.shared import framed, scan_plan
from dpreduce._plans.shared.computed import Computed, guide_of
from dpreduce._plans.shared.framed import Buffers, Framed
from dpreduce._plans.shared.scan_plan import ScanTask
from dpreduce._runtime.program import OUT, SCRATCH, Buffer, Launch, Program, Site

CARRIED, CARRIED_ON = "carried", "carried_on"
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
    wanted: tuple[int, ...] = ()  # the results to write, if it has several and not all are needed

    @property
    def carries(self) -> bool:
        return self.part is not None and self.window is None

    def types(self, arrays: Mapping[str, Description], fp64: bool) -> tuple[Typed, list[Member]]:
        """Those of the results that it writes, and the members that make them."""
        members = members_of(self.reduction, arrays, fp64, self.window is not None)
        typed = mixed_types(members) if self.reduction.joined else members[0].call.typed
        planes = tuple(typed.planes[k] for k in self.wanted) or typed.planes
        if len(planes) == 1:
            return typed._replace(written=planes[0], result=planes[0], planes=(), fields=0), members
        return typed._replace(planes=planes), members

    def shape_for(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.axis is None:
            return (math.prod(shape) + self.leads,)
        return tuple(size + self.leads * (d == self.axis) for d, size in enumerate(shape))

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        arrays = {name: x for name, x in inputs.items() if name != CARRIED}
        (typed, _), guide = self.types(arrays, site.device().fp64), guide_of(list(arrays.values()))
        written, shape = dtype_of(typed.written), self.shape_for(guide.shape)
        outer, inner = self._beside(guide)
        order = [*outer, self.axis or 0, *inner]
        packed = contiguous_strides([shape[d] for d in order], written.itemsize)
        strides = tuple(packed[order.index(d)] for d in range(len(shape)))
        target, writes_out = Description(written, shape, strides, 0), False
        if out:
            require_out_shape(out, shape)
            steps_whole = not any(x % written.itemsize for x in out.strides)
            if out.dtype == written and out.aligned and steps_whole and not overlaps:
                writes_out = _step(out, outer) is not None and _step(out, inner) is not None
                target = out if writes_out else target

        buffers = Buffers(
            OUT, CARRIED if CARRIED in inputs else None, extra=CARRIED_ON if self.carries else None
        )
        plan, launch, chosen = self.bound(site, arrays, Computed.of(arrays), guide, target, buffers)
        scratch = (Buffer(SCRATCH, (chosen.scratch_bytes,), BYTE),) * bool(chosen.scratch_bytes)
        declared = framed.laid_out(OUT, written, {d: shape[d] for d in order})
        if typed.planes:
            declared = in_planes(typed, declared.shape)._replace(axes=declared.axes)
        results = declared, *[Buffer(CARRIED_ON, (chosen.carried_bytes,), BYTE)] * self.carries
        return Program(plan, (launch,) if launch else (), () if writes_out else results, scratch)

    def bound(
        self,
        site: Site,
        operands: Mapping[str, Description],
        computed: Computed,
        guide: Description,
        target: Description,
        buffers: Buffers,
    ) -> Bound:
        """The kernel walks the axes as they lie in `guide`. Its scratch is called SCRATCH. Several
        results each lie as `target` does, with its strides counting their own elements."""
        device, shape = site.device(), guide.shape
        on_gpu = framed.runs_work_groups("scans and windows", site, device)
        (typed, members), (outer, inner) = self.types(operands, device.fp64), self._beside(guide)
        axes = list(range(len(shape))) if self.axis is None else [self.axis]
        length = math.prod(shape[d] for d in axes)
        if length < framed.SHORT_AXIS and not (inner or on_gpu or self.carries):
            outer, inner = inner, outer
        sizes = _count(shape, outer), _count(shape, axes), _count(shape, inner)
        start, whole = self.part or Part(0, length)
        window = self.window and self.window.within(sizes[1])
        _check_counts(members, window, whole)
        kind, longest = WINDOWS if window else SCANS, window.size if window else whole
        in_vectors = not window or window.fills_vectors(*sizes)

        compiled, (operator, value) = Compiled.of(members[0].call, bool(window)), typed[:2]
        targets = load_backend(site.backend).targets(on_gpu, site.options)
        suits = on_gpu or not window or (in_vectors and longest <= window_plan.LONGEST_COUNT)
        fitted, unit = None, 1
        if suits and len(members) == 1 and _is_compiled(compiled, kind, targets):
            operator = compiled.call.typed.operator
            kernel = running(operator, value, kind)
            state_bytes = states.state_bytes(None, operator, value)
        else:
            computed, shared = shared_by(
                members,
                computed,
                list(operands),
                axes,
                longest,
                first_index=start,
                last_index=whole,
            )
            shared = shared._replace(min_count=window and window.min_count)
            built = generating.built(
                generating.lowered(members, shared), shared, wanted=self.wanted
            )
            starts = plane_starts(typed, math.prod(target.shape))[:-1] or [0]
            fitted, unit = (
                Fitted.of(built.placed(starts), kind, on_gpu=on_gpu),
                target.dtype.itemsize,
            )
            kernel, state_bytes = fitted.kernel, fitted.state_bytes
        require_few_arrays(len(computed.arrays) + FRAME_BUFFERS)

        stride = target.strides[self.axis or 0]
        is_packed = stride == target.dtype.itemsize and not self.reverse
        task = ScanTask(
            kernel, *sizes, state_bytes, self.carries, self.leads, compiled.is_plain, is_packed
        )
        if window:
            plan_window = window_plan.plan_for_gpu if on_gpu else window_plan.plan_for_cpu
            chosen, steps = plan_window(task, window, device), window_plan.CPU_STEPS
        else:
            chosen = (
                scan_plan.plan_for_gpu(task, device) if on_gpu else scan_plan.plan_for_cpu(task)
            )
            steps = scan_plan.cpu_steps(task, chosen)
        plan = framed.plan_of(site, device, chosen, math.prod(target.shape), longest)
        plan = replace(plan, kernel=kernel_name(operator, Types(LOADED, value), kind))
        if 0 in target.shape:
            return Bound(plan, None, chosen)

        last, way = (length - 1, -1) if self.reverse else (0, 1)
        fields: dict[str, int | bytes] = {
            "outer": task.outer,
            "length": task.length,
            "inner": task.inner,
            "first_result": (last + self.leads) * stride // unit,
            "outer_step": (_step(target, outer) or 0) // unit,
            "step": way * stride // unit,
            "inner_step": (_step(target, inner) or 0) // unit,
            "resumes": buffers.given is not None,
            "carries": self.carries,
        }
        if window:
            fields |= {"window": window.size, "after": window.after, "min_count": window.min_count}
        walked = _reversed(computed, axes * self.reverse)._replace(order=(*outer, *axes, *inner))
        if fitted:
            source = fitted.source(walked, steps, in_vectors=in_vectors)
        else:
            source, fields = compiled.source(walked, list(operands)), fields | compiled.fields()
        stages = [stage for stage in chosen.stages if length or stage.name == "lead"]
        told = chosen._replace(fields={**chosen.fields, **fields}, stages=stages)
        buffers = buffers._replace(scratch=SCRATCH if chosen.scratch_bytes else None)
        launch = framed.framed_launch(site, told, source, walked.names, buffers, walked.shifts)
        return Bound(plan, launch, chosen)

    def _beside(self, array: Description) -> tuple[list[int], list[int]]:
        if self.axis is None:
            return [], []
        if self.carries:  # every part must number its states alike
            return list(range(self.axis)), list(range(self.axis + 1, len(array.shape)))
        return framed.beside(array, [self.axis])


def _count(shape: Sequence[int], axes: Sequence[int]) -> int:
    return max(math.prod(shape[d] for d in axes), 1)


def _is_compiled(compiled: Compiled, kind: str, targets: Sequence[str]) -> bool:
    operator, value = compiled.call.typed[:2]
    return compiled.can_write and any(value in compiled_values(kind, operator, x) for x in targets)


def _check_counts(members: Sequence[Member], window: Window | None, length: int) -> None:
    if not window:
        return
    if window.size > LONGEST_WINDOW:
        raise ValueError(f"a window holds at most {LONGEST_WINDOW:,} elements, not {window.size:,}")
    for rule, typed, *_ in (member.call for member in members):
        largest = length if "arg" in rule.name else window.size
        counts = "arg" in rule.name or not (is_inexact(typed.value) or rule.written)
        if counts and typed.result == "f4" and largest > EXACT_IN_FLOAT32:
            raise ValueError(f"this device has no float64, and float32 cannot count to {largest:,}")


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
