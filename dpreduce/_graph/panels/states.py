"""A reduction along the axis that is cut. Each panel leaves its states, and one more kernel merges
and finishes those."""

import math
from collections.abc import Mapping
from dataclasses import replace

from dpreduce._core.codes import size_of
from dpreduce._core.layout import contiguous_strides
from dpreduce._graph import values
from dpreduce._graph.kernels import Loop, Schedule, Temporary, planes_of
from dpreduce._graph.values import POSITIONS, Read, Value
from dpreduce._kernels.casts import converted
from dpreduce._plans.reduce.staged import INDEX, Staged

MOST_BYTES = 8 << 20  # of the states of all panels


def _staged(kernel: Loop, fp64: bool) -> Staged:
    assert kernel.reduction
    request, operands, axes, *_ = kernel.reduction
    if isinstance(request, Staged):
        return request
    codes = tuple((role, x.code) for role, x in operands.items())
    return Staged(request, codes, kernel.shape, axes, fp64)


def can_keep(kernel: Loop, axis: int, panels: int, fp64: bool) -> bool:
    staged = _staged(kernel, fp64)
    outermost = min(d for d in staged.axes if kernel.shape[d] > 1)
    if staged.rule.keeps_order and axis != outermost:
        return False
    size = panels * math.prod(kernel.output_shape) * sum(map(size_of, staged.state_codes))
    return size <= MOST_BYTES and staged.can_take_states


def in_two_stages(
    schedule: Schedule, kernel: Loop, axis: int, panels: int, fp64: bool
) -> tuple[Loop, int, Loop]:
    """The kernel for the panels, the bytes from one panel's states to the next's, and the kernel
    that follows the last panel."""
    reduction = kernel.reduction
    assert reduction
    staged, operands = _staged(kernel, fp64), dict(reduction.operands)
    if staged is not reduction.request and staged.is_indexed:
        operands[INDEX] = _indices(staged)
    first = staged._replace(leaves_states=True)
    shape = tuple(panels if d == axis else n for d, n in enumerate(kernel.output_shape))
    size = planes_of("", first.typed, kernel.output_shape)[1]
    why = "it holds the partial states of each panel"
    name = schedule.allocate(Temporary(panels * size, shape, first.state_codes[0], why))
    planes = planes_of(name, first.typed, kernel.output_shape)[0]
    leaving = reduction._replace(request=first, operands=operands, typed=first.typed, target=name)

    def of_all_panels(plane: Read) -> Value:
        strides = tuple(size if d == axis else x for d, x in enumerate(plane.strides))
        return values.stored_value(plane._replace(strides=strides), shape, name)

    fields: Mapping[str, Value] = {
        f"other{k}" if k else "a": of_all_panels(x) for k, x in enumerate(planes)
    }
    last, text = staged._replace(takes_states=True), f"merge({name})"
    order = (axis, *(d for d, n in enumerate(shape) if n != 1 and d != axis))
    merging = reduction._replace(request=last, operands=fields, text=text)
    return replace(kernel, reduction=leaving), size, Loop(shape, order, reduction=merging)


def _indices(staged: Staged) -> Value:
    axes, shape = sorted(staged.axes), staged.shape
    steps = dict(zip(axes, contiguous_strides([shape[d] for d in axes], 1), strict=True))
    read = Read(POSITIONS, "i8", 0, tuple(steps.get(d, 0) for d in range(len(shape))))
    wide = values.stored_value(read, shape, "position")
    return wide._replace(code=staged.index_code, number=converted(wide.number, staged.index_code))
