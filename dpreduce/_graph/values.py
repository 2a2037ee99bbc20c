"""A value that is not stored: an expression over reads of the arrays that are."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dpreduce._core.codes import COMPLEX, size_of
from dpreduce._core.layout import broadcast_strides
from dpreduce._graph import graph
from dpreduce._graph.casts import computed_as
from dpreduce._graph.graph import Shape
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number

READ = "read"
# In steps such as an addition. The others cost one.
_COSTS = {"divide": 4, "remainder": 4, "rarely": 4}
_FREE = ("reinterpret", "on_nvidia", "hopefully")


class Read(NamedTuple):
    """Where each position's element lies. An axis of size one has a stride of zero."""

    buffer: str
    code: str
    offset: int
    strides: tuple[int, ...]

    def elements(self, shape: Shape) -> int:
        """Without those that a broadcast repeats."""
        return math.prod(n for n, stride in zip(shape, self.strides, strict=True) if stride)


class Value(NamedTuple):
    shape: Shape
    code: str
    number: Number
    text: str  # for explain

    @property
    def plain_read(self) -> Read | None:
        """If that is all it is."""
        leaf = self.number.re
        if leaf.operation != READ or self.number != read_as_number(leaf.detail[0]):
            return None
        read: Read = leaf.detail[0]
        return read if read.code == self.code else None


class Contents(NamedTuple):
    reads: list[Read]
    scalars: list[Expression]
    cost: int


def read_as_number(read: Read) -> Number:
    parts = range(1 + (read.code in COMPLEX))
    return Number(*(Expression(READ, computed_as(read.code), detail=(read, k)) for k in parts))


def stored_value(read: Read, shape: Shape, text: str) -> Value:
    read = read._replace(strides=broadcast_strides(shape, read.strides, len(shape)))
    return Value(shape, read.code, read_as_number(read), text)


def fixed_scalar(number: float, code: str) -> Expression:
    """It follows from a size, so it must not be compiled in."""
    return Expression("scalar", code, detail=ex.bits_of(number, code).to_bytes(8, "little"))


def contents(numbers: Iterable[Number]) -> Contents:
    found = ex.in_order(part for number in numbers for part in number.parts)
    return Contents(
        list(dict.fromkeys(x.detail[0] for x in found if x.operation == READ)),
        [x for x in found if x.operation == "scalar"],
        sum(_COSTS.get(x.operation, 1) for x in found if x.operands and x.operation not in _FREE),
    )


def with_reads(number: Number, new: Callable[[Read], Number | None]) -> Number:
    """`new` gives what stands for a read, or None to keep it."""
    leaves: dict[Expression, Expression] = {}
    for read in contents([number]).reads:
        if other := new(read):
            leaves.update(zip(read_as_number(read).parts, other.parts, strict=True))
    return Number(*ex.substituted(number.parts, leaves))


def laid_out(shape: Shape, order: Sequence[int], item_size: int) -> tuple[int, ...]:
    """The strides of an array with no gaps. An order lists axes, the outermost first."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = item_size * (shape[axis] != 1)
        item_size *= shape[axis]
    return tuple(strides)


def extent(read: Read, shape: Shape) -> int:
    return read.elements(shape) * size_of(read.code)


def viewed(value: Value, view: str, shape: Shape, detail: Any = None) -> Value | None:
    """None for a reshape that would need a copy."""
    if view in (graph.BROADCAST, graph.RESHAPE) and shape == value.shape:
        return value
    moved = {}
    for read in contents([value.number]).reads:
        offset, strides = _moved(read, value.shape, view, shape, detail)
        if strides is None:
            return None
        moved[read] = stored_value(read._replace(offset=offset, strides=strides), shape, "").number
    return value._replace(shape=shape, number=with_reads(value.number, moved.get))


def broadcast(value: Value, shape: Shape) -> Value:
    return viewed(value, graph.BROADCAST, shape) or value


def _moved(
    read: Read, old: Shape, view: str, shape: Shape, detail: Any
) -> tuple[int, tuple[int, ...] | None]:
    _, _, offset, strides = read
    if 0 in shape:
        return 0, (0,) * len(shape)
    if view == graph.BROADCAST:
        return offset, broadcast_strides(old, strides, len(shape))
    if view == graph.TRANSPOSE:
        return offset, tuple(strides[axis] for axis in detail)
    if view == graph.DIAGONAL:
        return offset, (*strides[:-2], strides[-2] + strides[-1])
    if view == graph.RESHAPE:
        return offset, _reshaped(old, strides, shape)
    remaining, kept = iter(strides), []
    for entry in detail:
        stride = 0 if entry is None else next(remaining)
        offset += stride * (entry.start if isinstance(entry, range) else entry or 0)
        if not isinstance(entry, int):
            kept.append(entry.step * stride if entry else 0)
    return offset, tuple(kept)


def _reshaped(old: Shape, strides: Sequence[int], shape: Shape) -> tuple[int, ...] | None:
    """Each new axis has to lie within one stretch of old ones that merge."""
    dims = [dim for dim in zip(old, strides, strict=True) if dim[0] > 1]
    found, left, step = [], 1, 0
    for size in reversed(shape):
        while left % size:
            more, stride = dims.pop()
            if left > 1 and stride != left * step:
                return None
            left, step = left * more, step if left > 1 else stride
        found.append(step)
        left, step = left // size, step * size
    return tuple(reversed(found))
