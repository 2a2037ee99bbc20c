"""The kernels of a fused program, and the buffers between them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._graph import values
from dpreduce._graph.node import Reduction, Shape
from dpreduce._graph.values import POSITIONS, Contents, Read, Value
from dpreduce._kernels.expression import Number
from dpreduce._kernels.loader import Phase
from dpreduce._kernels.structs import MOST_ARRAYS
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import plane_starts
from dpreduce._plans.scan.prepare import ScanRequest

# What one kernel takes. A GPU's holds up to 16 copies of the expression, and has to build quickly.
MOST_SCALARS, MOST_COST = 48, 500


class Reducing(NamedTuple):
    request: ReduceRequest
    operands: Mapping[str, Value]
    axes: frozenset[int]
    target: str
    text: str


class Scan(NamedTuple):
    request: ScanRequest
    operands: Mapping[str, Value]
    target: Read
    text: str


@dataclass(eq=False)
class Loop:
    """One kernel's walk over the positions of a shape, and all that it does at each."""

    shape: Shape
    order: tuple[int, ...]  # of the axes that are longer than one, the outermost first
    stores: list[tuple[Read, Value]] = field(default_factory=list)
    reduction: Reducing | None = None
    phases: tuple[Phase, ...] = ()
    scan: Scan | None = None  # such a kernel does nothing else
    in_place: bool = False  # it writes to an input

    @property
    def operands(self) -> Mapping[str, Value]:
        work = self.reduction or self.scan
        return work.operands if work else {}

    def numbers(self) -> Iterator[Number]:
        yield from (Number(phase.sample) for phase in self.phases)
        yield from (value.number for _, value in self.stores)
        yield from (value.number for value in self.operands.values())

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


class Temporary(NamedTuple):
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
    scalars = (
        len(found.scalars) + len(found.seam_positions) + sum(len(x.seams) for x in found.reads)
    )
    return (
        found.arrays + stores < MOST_ARRAYS and scalars <= MOST_SCALARS and found.cost <= MOST_COST
    )


def memory_order(shape: Shape, reads: Iterable[Read]) -> tuple[int, ...]:
    """That of the largest array. C order, if all are broadcast."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    whole = [x for x in reads if x.buffer != POSITIONS and x.elements(shape) == math.prod(shape)]
    if largest := max(whole, key=lambda read: size_of(read.code), default=None):
        axes.sort(key=lambda axis: -abs(largest.strides[axis]))
    return tuple(axes)


@dataclass
class Schedule:
    kernels: list[Loop] = field(default_factory=list)
    writes: list[Loop] = field(default_factory=list)  # to inputs, after the kernels that read them
    buffers: dict[str, Temporary] = field(default_factory=dict)
    origins: dict[tuple[str, int], Origin] = field(default_factory=dict)  # by buffer and offset

    def allocate(self, buffer: Temporary) -> str:
        self.buffers[name := f"t{len(self.buffers) + 1}"] = buffer
        return name

    def new_array(self, shape: Shape, code: str, order: Shape, why: str) -> Read:
        size = size_of(code)
        name = self.allocate(Temporary(math.prod(shape) * size, shape, code, why))
        return Read(name, code, 0, values.laid_out(shape, order, size))

    def store(self, value: Value, why: str, order: Shape | None = None) -> Value:
        """Adds a map."""
        shape = value.shape
        if order is None:
            order = memory_order(shape, values.contents([value.number]).reads)
        order = tuple(axis for axis in order if shape[axis] != 1)
        read = self.new_array(shape, value.code, order, why)
        self.kernels.append(Loop(shape, order, [(read, value)]))
        self.origins[read.buffer, 0] = Origin(read, value)
        return values.stored_value(read, shape, read.buffer)

    def add_scan(
        self, request: ScanRequest, operands: Mapping[str, Value], typed: Typed, text: str
    ) -> list[Value]:
        shape, why = operands["a"].shape, "it is the result of a scan or a window"
        order = memory_order(shape, values.contents(x.number for x in operands.values()).reads)
        reads = [target := self.new_array(shape, typed.written, order, why)]
        if typed.planes:
            *starts, size = plane_starts(typed, math.prod(shape))
            self.buffers[target.buffer] = Temporary(size, shape, typed.planes[0], why)
            reads = [
                Read(target.buffer, code, start, values.laid_out(shape, order, size_of(code)))
                for code, start in zip(typed.planes, starts, strict=True)
            ]
        self.kernels.append(Loop(shape, order, scan=Scan(request, operands, target, text)))
        return [values.stored_value(read, shape, read.buffer) for read in reads]
