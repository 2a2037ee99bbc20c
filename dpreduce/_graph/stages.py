"""A reduction whose elements come in parts. Each part leaves its states, and one more kernel merges
and finishes those."""

from collections.abc import Sequence

from dpreduce._core.codes import size_of
from dpreduce._core.layout import contiguous_strides
from dpreduce._graph import values
from dpreduce._graph.kernels import Loop, Reducing, Schedule, Temporary, planes_of
from dpreduce._graph.node import Shape
from dpreduce._graph.values import POSITIONS, Read, Value
from dpreduce._kernels.casts import converted
from dpreduce._plans.reduce.staged import INDEX, Staged

MOST_BYTES = 8 << 20  # of the states of all parts


def staged(kernel: Loop, fp64: bool) -> tuple[Reducing, Staged]:
    """The kernel's reduction in a form that can run on a part of the elements, and the request
    of that form."""
    reduction = kernel.reduction
    assert reduction
    if isinstance(reduction.request, Staged):
        return reduction, reduction.request
    codes = tuple((role, x.code) for role, x in reduction.operands.items())
    request = Staged(reduction.request, codes, kernel.shape, reduction.axes, fp64)
    index = {INDEX: _indices(request)} if request.is_indexed else {}
    return reduction._replace(request=request, operands={**reduction.operands, **index}), request


def _indices(request: Staged) -> Value:
    axes, shape, code = sorted(request.axes), request.shape, request.index_code
    steps = dict(zip(axes, contiguous_strides([shape[d] for d in axes], 1), strict=True))
    read = Read(POSITIONS, "i8", 0, tuple(steps.get(d, 0) for d in range(len(shape))))
    wide = values.stored_value(read, shape, "position")
    return wide._replace(code=code, number=converted(wide.number, code))


def can_keep(kernel: Loop, states: int, fp64: bool) -> bool:
    """Whether there is room for so many of its states."""
    request = staged(kernel, fp64)[1]
    size = states * sum(map(size_of, request.state_codes))
    return size <= MOST_BYTES and request.can_take_states


def in_two_stages(
    schedule: Schedule, kernel: Loop, part: Shape, fp64: bool, along: tuple[int, int] | None = None
) -> tuple[Reducing, int, Loop]:
    """The reduction that leaves states of the shape `part`, their bytes, and the kernel that merges
    them. `along` is an axis and a count, if there are so many such parts, one after another."""
    reduction, request = staged(kernel, fp64)
    first, (axis, count) = request._replace(leaves_states=True), along or (-1, 1)
    shape = tuple(count if d == axis else n for d, n in enumerate(part))
    planes, size = planes_of("", first.typed, part)
    name = schedule.allocate(
        Temporary(count * size, shape, planes[0].code, "it holds partial states")
    )

    def of_all_parts(plane: Read) -> Value:
        strides = tuple(size if d == axis else x for d, x in enumerate(plane.strides))
        return values.stored_value(plane._replace(buffer=name, strides=strides), shape, name)

    fields = {f"other{k}" if k else "a": of_all_parts(x) for k, x in enumerate(planes)}
    last = request._replace(takes_states=True)
    merging = reduction._replace(request=last, operands=fields, text=f"merge({name})")
    order: Sequence[int] = sorted(
        (d for d, n in enumerate(shape) if n != 1), key=lambda d: d != axis
    )
    leaving = reduction._replace(request=first, typed=first.typed, target=name)
    return leaving, size, Loop(shape, tuple(order), reduction=merging)
