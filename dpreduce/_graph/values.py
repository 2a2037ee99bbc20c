"""A value that is not stored: an expression over reads of the arrays that are."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dpreduce._core.codes import COMPLEX, size_of
from dpreduce._core.layout import broadcast_strides
from dpreduce._graph.node import Shape
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import computed_as
from dpreduce._kernels.expression import Expression, Number

READ = "read"
POSITIONS = "positions"  # a buffer that is never loaded, since each element is its own offset
TILE = "tile"  # stands for a buffer in a product's epilogue. The kernel has it in its own memory
# In steps such as an addition. The others cost one.
_COSTS = {"divide": 4, "remainder": 4, "rarely": 4}
_FREE = ("reinterpret", "on_nvidia", "hopefully")


class Read(NamedTuple):
    """Where each position's element lies. An axis of size one has a stride of zero."""

    buffer: str
    code: str
    offset: int
    strides: tuple[int, ...]
    # Where one of these positions is not negative, the element lies so many bytes further on.
    seams: tuple[tuple["Read", int], ...] = ()

    @property
    def is_strided(self) -> bool:
        """Whether an array could be a view of these elements."""
        return self.buffer != POSITIONS and not self.seams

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
        """The read, if the value is no more than a view of a stored array."""
        leaf = self.number.re
        if leaf.operation != READ or self.number != read_as_number(leaf.detail[0]):
            return None
        read: Read = leaf.detail[0]
        return read if read.code == self.code and read.is_strided else None


class Contents(NamedTuple):
    reads: tuple[Read, ...]
    scalars: tuple[Expression, ...]
    cost: int

    @property
    def seam_positions(self) -> list[Read]:
        return list(dict.fromkeys(x for read in self.reads for x, _ in read.seams))

    @property
    def arrays(self) -> int:
        """How many a kernel needs for these reads."""
        return len(self.reads) + len({x.strides for x in self.seam_positions})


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
    return _contents(tuple([part for number in numbers for part in number.parts]))


@functools.lru_cache(maxsize=512)
def _contents(parts: tuple[Expression, ...]) -> Contents:
    """The scheduler asks about the same value many times over."""
    found = ex.in_order(parts)
    return Contents(
        tuple(dict.fromkeys([x.detail[0] for x in found if x.operation == READ])),
        tuple([x for x in found if x.operation == "scalar"]),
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


def broadcast(value: Value, shape: Shape) -> Value:
    if shape == value.shape:
        return value
    return moved(
        value, shape, lambda x: (x.offset, broadcast_strides(value.shape, x.strides, len(shape)))
    )


def moved(value: Value, shape: Shape, place: Callable[[Read], tuple[int, Shape]]) -> Value:
    """The value with another shape. `place` gives the new offset and strides of each read."""

    def new(read: Read) -> Read:
        offset, strides = (0, (0,) * len(shape)) if 0 in shape else place(read)
        seams = tuple((new(positions), jump) for positions, jump in read.seams if 0 not in shape)
        return Read(
            read.buffer, read.code, offset, broadcast_strides(shape, strides, len(shape)), seams
        )

    return value._replace(
        shape=shape, number=with_reads(value.number, lambda x: read_as_number(new(x)))
    )
