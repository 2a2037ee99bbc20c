"""Everything about a grouped reduction that does not depend on the data."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._backends import load_backend
from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._kernels import expression, structs
from dpreduce._kernels.framed_catalogue import GROUPED, GROUPS, compiled_values, grouping
from dpreduce._kernels.loader import require_few_arrays
from dpreduce._kernels.operators import WIDE_SUMS
from dpreduce._plans.groups import types
from dpreduce._plans.groups.cpu_plan import plan_for_cpu
from dpreduce._plans.groups.gpu_plan import plan_for_gpu
from dpreduce._plans.groups.task import GroupTask
from dpreduce._plans.reduce import generating
from dpreduce._plans.reduce.framing import Fitted, shared_by
from dpreduce._plans.reduce.kernel import with_samples
from dpreduce._plans.reduce.prepare import Initial, ReduceRequest
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import in_planes, plane_starts
from dpreduce._plans.reduce.states import state_bytes
from dpreduce._plans.shared import framed
from dpreduce._plans.shared.computed import Computed, guide_of
from dpreduce._plans.shared.framed import Buffers, Framed
from dpreduce._plans.shared.reducing import copying
from dpreduce._runtime.program import OUT, SCRATCH, Buffer, Launch, Program, Site

INDICES, TOO_LARGE = "indices", "too_large"
NARROW_INDEX, INDEX = np.dtype("i4"), np.dtype("i8")
LARGEST_BYTES = 1 << 56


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
        (member,) = self.reduction.members(arrays, device.fp64, counts=True)
        typed, guide = member.call.typed, guide_of(list(arrays.values()))
        fills = types.fills(self.reduction, typed, self.fill)
        outer, inner = framed.beside(guide, self.axes)
        if math.prod(first.shape[d] for d in self.axes) < framed.SHORT_AXIS and not inner:
            outer, inner = inner, outer
        sizes = [math.prod(first.shape[d] for d in axes) for axes in (outer, self.axes, inner)]
        targets = load_backend(site.backend).targets(on_gpu, site.options)
        is_compiled = any(
            typed.value in compiled_values(GROUPS, typed.operator, x) for x in targets
        )
        if is_compiled and sizes[2] == 1 and device.fp64 and not (on_gpu or self.by_segments):
            typed = types.widened(typed)
        call = member.call._replace(typed=typed, length=sizes[1])
        shown = {d: first.shape[d] for d in outer} | {min(self.axes): self.groups}
        shown |= {d: first.shape[d] for d in inner}
        written, result = dtype_of(typed.written), dtype_of(typed.result)
        declared = framed.laid_out(OUT, written, shown)._replace(
            cast=None if written == result else result
        )
        if typed.planes:
            declared = in_planes(typed, declared.shape)._replace(axes=declared.axes)
        results = declared, *[Buffer(TOO_LARGE, (), BYTE)] * self.checks_labels

        computed, fitted = Computed.of(arrays)._replace(order=(*outer, *self.axes, *inner)), None
        if not is_compiled:
            members = [member._replace(call=call)]
            computed, shared = shared_by(members, computed, list(arrays), self.axes, sizes[1])
            built = generating.built(generating.lowered(members, shared), shared)
            built = built.in_planes(typed, math.prod(shown.values()))
            fitted = Fitted.of(built, GROUPS, on_gpu=on_gpu)
        require_few_arrays(len(computed.arrays) + structs.FRAME_BUFFERS)
        task, draft = self._task(typed, fitted, sizes, first, skips_empty=bool(fills)), _Draft(site)
        chosen = Framed(task.kernel, "", (), {}, None, why="there are no results")
        if task.results:
            chosen, sort = (
                plan_for_gpu(task, device, site.options.finish)
                if on_gpu
                else (plan_for_cpu(task), None)
            )
            for start, (code, bits) in zip(plane_starts(typed, task.results), fills, strict=False):
                filling = framed.filling(site, device, OUT, task.results, code, bits)
                draft.launches.append(filling.moved({OUT: (OUT, start)}))
            buffers, wide = draft.set_up(inputs[INDICES], chosen, sort, self)
            fields: dict[str, int | bytes] = {
                x: getattr(task, x) for x in ("outer", "length", "inner", "groups", "skips_empty")
            }
            fields |= {"step": size_of(typed.written), "wide_indices": wide}
            if fitted:
                steps = "clear merge write " + ("absorb move" if self.by_segments else "scatter")
                source = fitted.source(computed, steps, in_vectors=task.inner > 1)
            else:
                fields["problem"] = structs.PROBLEM.pack(**call.packed())
                _, source = computed.walked(frozenset(computed.order), (), 1, indexed=False)
                row = GROUPED[typed.operator]
                source = with_samples(source, typed, row, typed.value, arrays, computed.operands)
            told = chosen._replace(fields={**chosen.fields, **fields})
            draft.launches.append(framed.framed_launch(site, told, source, computed.names, buffers))
        total = sum(x.nbytes for x in draft.scratch)
        chosen = chosen._replace(kernel=grouping(typed.operator, typed.value), scratch_bytes=total)
        plan = framed.plan_of(
            site, device, chosen, task.results, task.length // max(self.groups, 1)
        )
        return Program(plan, tuple(draft.launches), results, tuple(draft.scratch))

    def _task(
        self,
        typed: Typed,
        fitted: Fitted | None,
        sizes: list[int],
        first: Description,
        *,
        skips_empty: bool,
    ) -> GroupTask:
        wide, (outer, length, inner) = WIDE_SUMS.get(typed.operator), sizes
        own = fitted or wide
        state = own.state_bytes if own else state_bytes(None, typed.operator, typed.value)
        if outer * self.groups * inner * state > LARGEST_BYTES:
            raise MemoryError(f"{self.groups:,} groups are more than any memory holds")
        return GroupTask(
            fitted.kernel if fitted else grouping(typed.operator, typed.value),
            outer, length, inner,
            self.groups, self.by_segments, state, first.dtype.itemsize, skips_empty,
            not fitted or fitted.built.operator.monoid.is_commutative,
        )  # fmt: skip


class _Draft:
    """The launches and the scratch of a program that is being written."""

    def __init__(self, site: Site) -> None:
        self.site, self.launches, self.scratch = site, list[Launch](), list[Buffer]()

    def set_up(
        self, indices: Description, chosen: Framed, sort: Framed | None, request: GroupRequest
    ) -> tuple[Buffers, bool]:
        """Adds what comes before the kernel. Returns its buffers, and `wide_indices`."""
        site, buffers = self.site, Buffers(OUT, INDICES)
        if packed := _packed(indices):
            self.scratch.append(Buffer("packed", packed.shape, packed.dtype))
            self.launches += copying(site, INDICES, indices, "packed", packed)
            buffers, indices = buffers._replace(given="packed"), packed
        if chosen.scratch_bytes:
            self.scratch.append(Buffer(SCRATCH, (chosen.scratch_bytes,), BYTE))
            buffers = buffers._replace(scratch=SCRATCH)
        if request.checks_labels:
            self.launches.append(framed.filling(site, site.device(), TOO_LARGE, 1, "u1", b""))
            buffers = buffers._replace(extra=TOO_LARGE)
        if not sort:
            return buffers, indices.dtype == INDEX
        self.scratch.append(Buffer("offsets", (request.groups + 1,), INDEX))
        label = expression.cast(framed.elements_of([indices])[0].re, "i8")
        source = framed.source_of([indices], range(len(indices.shape)), (label,))
        sorting = buffers._replace(out="offsets")
        self.launches.append(
            framed.framed_launch(site, sort, source, [str(buffers.given)], sorting)
        )
        return buffers._replace(given="offsets"), True


def _packed(given: Description) -> Description | None:
    """The copy that labels or offsets need, as the kernels read only contiguous int32 or int64."""
    fits = given.dtype.itemsize < 4 or given.dtype.newbyteorder("=") == NARROW_INDEX
    dtype = NARROW_INDEX if fits else INDEX
    packed = Description(dtype, given.shape, contiguous_strides(given.shape, dtype.itemsize), 0)
    dims = zip(given.shape, given.strides, packed.strides, strict=True)
    is_ready = given.dtype == dtype and given.aligned and all(n < 2 or a == b for n, a, b in dims)
    return None if is_ready else packed
