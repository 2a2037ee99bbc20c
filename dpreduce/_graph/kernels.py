"""The kernels of a fused program, and the buffers between them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._graph import values
from dpreduce._graph.graph import Reduction, Running, Shape
from dpreduce._graph.values import Contents, Read, Value
from dpreduce._kernels.expression import Number
from dpreduce._kernels.loader import Phase
from dpreduce._kernels.structs import MOST_ARRAYS
from dpreduce._plans.reduce.prepare import ReduceRequest

# What one kernel takes. A GPU's holds up to 16 copies of the expression, and has to build quickly.
MOST_SCALARS, MOST_COST = 48, 500


class Pass(NamedTuple):
    request: ReduceRequest
    operands: Mapping[str, Value]
    axes: frozenset[int]
    target: str
    text: str


class Scan(NamedTuple):
    running: Running
    operand: Value
    target: Read
    text: str


@dataclass(eq=False)
class Kernel:
    shape: Shape
    order: tuple[int, ...]  # of the axes that are longer than one, the outermost first
    stores: list[tuple[Read, Value]] = field(default_factory=list)
    reduction: Pass | None = None
    phases: tuple[Phase, ...] = ()
    scan: Scan | None = None  # such a kernel does nothing else

    def numbers(self) -> Iterator[Number]:
        yield from (Number(phase.sample) for phase in self.phases)
        yield from (value.number for _, value in self.stores)
        if self.reduction:
            yield from (value.number for value in self.reduction.operands.values())
        if self.scan:
            yield self.scan.operand.number

    def written(self) -> list[str]:
        targets = [self.reduction.target] if self.reduction else []
        targets += [self.scan.target.buffer] if self.scan else []
        return [*targets, *(read.buffer for read, _ in self.stores)]

    def replace_reads(self, new: Mapping[Read, Number]) -> None:
        def replaced(value: Value) -> Value:
            return value._replace(number=values.with_reads(value.number, new.get))

        self.stores = [(read, replaced(value)) for read, value in self.stores]
        if self.reduction:
            operands = {role: replaced(x) for role, x in self.reduction.operands.items()}
            self.reduction = self.reduction._replace(operands=operands)


class Buffer(NamedTuple):
    size: int  # in bytes
    shape: Shape
    code: str
    why: str


class Origin(NamedTuple):
    """What a stored value was made from."""

    read: Read
    source: Value
    reduction: Reduction | None = None


def fits(found: Contents, stores: int = 1) -> bool:
    few = len(found.reads) + stores < MOST_ARRAYS and len(found.scalars) <= MOST_SCALARS
    return few and found.cost <= MOST_COST


def memory_order(shape: Shape, reads: Iterable[Read]) -> tuple[int, ...]:
    """That of the largest array. C order, if all are broadcast."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    whole = [read for read in reads if read.elements(shape) == math.prod(shape)]
    if largest := max(whole, key=lambda read: size_of(read.code), default=None):
        axes.sort(key=lambda axis: -abs(largest.strides[axis]))
    return tuple(axes)


@dataclass
class Schedule:
    kernels: list[Kernel] = field(default_factory=list)
    buffers: dict[str, Buffer] = field(default_factory=dict)
    origins: dict[tuple[str, int], Origin] = field(default_factory=dict)  # by buffer and offset

    def allocate(self, buffer: Buffer) -> str:
        self.buffers[name := f"t{len(self.buffers) + 1}"] = buffer
        return name

    def store(self, value: Value, why: str, order: tuple[int, ...] | None = None) -> Value:
        """Adds a map."""
        shape, size = value.shape, size_of(value.code)
        if order is None:
            order = memory_order(shape, values.contents([value.number]).reads)
        order = tuple(axis for axis in order if shape[axis] != 1)
        name = self.allocate(Buffer(math.prod(shape) * size, shape, value.code, why))
        read = Read(name, value.code, 0, values.laid_out(shape, order, size))
        self.kernels.append(Kernel(shape, order, [(read, value)]))
        self.origins[name, 0] = Origin(read, value)
        return values.stored_value(read, shape, name)

    def add_scan(self, running: Running, operand: Value, code: str, text: str) -> Value:
        shape, size = operand.shape, size_of(code)
        order = memory_order(shape, values.contents([operand.number]).reads)
        why = "it is the result of a scan or a window"
        name = self.allocate(Buffer(math.prod(shape) * size, shape, code, why))
        read = Read(name, code, 0, values.laid_out(shape, order, size))
        self.kernels.append(Kernel(shape, order, scan=Scan(running, operand, read, text)))
        return values.stored_value(read, shape, name)
