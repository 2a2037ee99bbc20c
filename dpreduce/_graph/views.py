"""Views and rolls of a value that is not stored. They only change where its reads go."""

from collections.abc import Sequence

from dpreduce._core.codes import size_of
from dpreduce._graph import values, wording
from dpreduce._graph.node import Form, Shape, outermost_first
from dpreduce._graph.values import POSITIONS, Read, Value, contents
from dpreduce._kernels.expression import Number

Dims = Sequence[tuple[int, int]]  # each with its size and its stride
Walk = tuple[list[int], list[Shape]]  # the first index, and how each axis of a view changes it


def walk(dims: Dims, offset: int, shape: Shape, strides: Shape) -> Walk | None:
    """How a view with this offset, shape and strides runs through an array with these dimensions.
    None if one of its axes leaves a dimension, as that of a flattened matrix does."""
    order = outermost_first([stride * (size > 1) for size, stride in dims])

    def index_at(rest: int) -> list[int]:
        index = [0] * len(dims)
        for d in (d for d in order if dims[d][0] > 1 and dims[d][1] > 0):
            index[d], rest = divmod(rest, dims[d][1])
        return index

    start, moves = index_at(offset), []
    for size, stride in zip(shape, strides, strict=True):
        second = index_at(offset + stride) if size > 1 else start
        moves.append(tuple(b - a for a, b in zip(start, second, strict=True)))
    for d, (size, _) in enumerate(dims):
        reaches = [(n - 1) * move[d] for n, move in zip(shape, moves, strict=True)]
        low, high = sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)
        if start[d] + low < 0 or start[d] + high >= size:
            return None
    return start, moves


def subscript(shape: Shape, strides: Shape, offset: int, view: Form) -> str:
    """The view of an array with this shape and these strides, as `explain` writes it."""
    found = walk(list(zip(shape, strides, strict=True)), offset, view.shape, view.strides)
    if not found or not view.size:
        return f"[as {list(view.shape)}]"
    return wording.subscript(shape, found[0], view.shape, found[1])


def viewed(value: Value, strides: Shape, offset: int, view: Form) -> Value | None:
    """The view that `value` would have if it were stored with these strides. None if no strides of
    its own reads give that."""
    text = value.text + subscript(value.shape, strides, offset, view)
    if view.code != value.code:  # the real or the imaginary part
        part = offset % size_of(value.code) // size_of(view.code)
        value = Value(value.shape, view.code, Number(value.number.parts[part]), "")
        text += (".real", ".imag")[part]
    found = contents([value.number])
    reads = [*found.reads, *found.seam_positions]
    # Neighbouring axes are as good as one if they follow each other in every read.
    axes, dims = list[int](), list[tuple[int, int]]()
    for axis in (d for d in reversed(outermost_first(strides)) if value.shape[d] > 1):
        if axes and all(x.strides[axis] == dims[-1][0] * x.strides[axes[-1]] for x in reads):
            dims[-1] = dims[-1][0] * value.shape[axis], dims[-1][1]
        else:
            axes.append(axis)
            dims.append((value.shape[axis], strides[axis]))
    path = walk(dims, offset, view.shape, view.strides) if view.size else ([], [])
    if path is None:
        return None

    def place(read: Read) -> tuple[int, Shape]:
        start, *steps = (
            sum(count * read.strides[axis] for count, axis in zip(index, axes, strict=True))
            for index in (path[0], *path[1])
        )
        return read.offset + start, tuple(steps)

    return values.moved(value, view.shape, place)._replace(text=text)


def without_ones(value: Value, shape: Shape) -> Value:
    """The value in a shape that differs from its own only by axes of size one."""

    def place(read: Read) -> tuple[int, Shape]:
        own = (stride for n, stride in zip(value.shape, read.strides, strict=True) if n != 1)
        return read.offset, tuple(0 if n == 1 else next(own) for n in shape)

    return value if shape == value.shape else values.moved(value, shape, place)


def rolled(value: Value, axis: int, shift: int) -> Value | None:
    """Each read gets a seam where the axis wraps. None if the value depends on its position along
    that axis, as one that has been rolled there does."""
    found, size = contents([value.number]), value.shape[axis]
    positions = [x for x in found.reads if x.buffer == POSITIONS] + found.seam_positions
    if any(x.strides[axis] for x in positions):
        return None
    wraps = Read(POSITIONS, "i8", -shift, tuple(int(d == axis) for d in range(len(value.shape))))

    def new(read: Read) -> Number | None:
        if not (stride := read.strides[axis]):
            return None
        offset, seams = (
            read.offset + (size - shift) * stride,
            (*read.seams, (wraps, -size * stride)),
        )
        return values.read_as_number(read._replace(offset=offset, seams=seams))

    text = wording.call("roll", [value.text, f"{shift}, axis={axis}"])
    return value._replace(number=values.with_reads(value.number, new), text=text)
