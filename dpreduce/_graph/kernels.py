"""The kernels of a fused program, and the buffers between them."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._graph import values
from dpreduce._graph.node import Contraction, Reduction, Shape
from dpreduce._graph.values import POSITIONS, Contents, Read, Value
from dpreduce._kernels.expression import Number
from dpreduce._kernels.loader import Phase
from dpreduce._kernels.structs import MOST_ARRAYS
from dpreduce._plans.gemm.generated import Way
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import plane_starts
from dpreduce._plans.reduce.staged import Staged
from dpreduce._plans.scan.prepare import ScanRequest

# What one kernel takes. A GPU's holds up to 16 copies of the expression, and has to build quickly.
MOST_SCALARS, MOST_COST = 48, 500


class Reducing(NamedTuple):
    request: ReduceRequest | Staged
    operands: Mapping[str, Value]
    axes: frozenset[int]
    typed: Typed
    target: str
    text: str


class Scan(NamedTuple):
    request: ScanRequest
    operands: Mapping[str, Value]
    target: Read
    text: str


class Product(NamedTuple):
    """A matrix product of two plain reads, which sums over its kernel's last axis."""

    contraction: Contraction
    operands: Mapping[str, Value]
    target: Read
    text: str


class Feeding(NamedTuple):
    """The product that a kernel is the epilogue of. It has the kernel's axes."""

    contraction: Contraction
    # With one more axis, which is summed. The first moves from row to row.
    factors: tuple[Read, Read]
    groups: Sequence[Sequence[int]]  # the axes of two batch dimensions, the rows and the columns
    sizes: Shape  # of those, and of the sum
    way: Way
    results: Shape  # of what a reduction writes, with a place for each job that shares a result
    text: str


class Alias(NamedTuple):
    """A name for the part of a buffer that a panel works on."""

    buffer: str
    shift: int  # in bytes, from one panel to the next


@dataclass(eq=False)
class Body:
    """The kernels of one panel, with the buffers that only they use."""

    kernels: list["Loop"]
    buffers: Mapping[str, "Temporary"]
    homes: Mapping[str, str]  # the buffer whose memory each takes

    @property
    def peak_bytes(self) -> int:
        inner = (x.panels.usual.peak_bytes for x in self.kernels if x.panels)
        return sum(self.buffers[x].size for x in set(self.homes.values())) + max(inner, default=0)


class Panels(NamedTuple):
    """Kernels that run in turn on each stretch of an axis."""

    count: int  # type: ignore[assignment]
    usual: Body
    last: Body
    aliases: Mapping[str, Alias]
    read: frozenset[str]  # this and the next are buffers of the schedule around it
    written: tuple[str, ...]

    def body(self, number: int) -> Body:
        return self.last if number == self.count - 1 else self.usual


@dataclass(eq=False)
class Loop:
    """One kernel's walk over the positions of a shape, and all that it does at each."""

    shape: Shape
    order: tuple[int, ...]  # of the axes that are longer than one, the outermost first
    stores: list[tuple[Read, Value]] = field(default_factory=list)
    reduction: Reducing | None = None
    phases: tuple[Phase, ...] = ()
    # A kernel with one of these three does nothing else.
    scan: Scan | None = None
    product: Product | None = None
    panels: Panels | None = None
    feeding: Feeding | None = None
    is_factor: bool = False  # it stores an operand of a matrix product
    in_place: bool = False  # it writes to an input

    @property
    def operands(self) -> Mapping[str, Value]:
        work = self.reduction or self.scan or self.product
        return work.operands if work else {}

    @property
    def is_closed(self) -> bool:
        """Whether it has no room for other work."""
        return bool(self.scan or self.product or self.panels or self.feeding)

    @property
    def reduced_axes(self) -> frozenset[int]:
        if self.product:
            return frozenset([len(self.shape) - 1])
        return self.reduction.axes if self.reduction else frozenset()

    @property
    def output_shape(self) -> Shape:
        return tuple(1 if d in self.reduced_axes else n for d, n in enumerate(self.shape))

    def outputs(self) -> list[Read]:
        if self.reduction:
            return planes_of(self.reduction.target, self.reduction.typed, self.output_shape)[0]
        work = self.scan or self.product
        return [work.target] if work else [read for read, _ in self.stores]

    def retarget(self, target: Read) -> None:
        """For a kernel that writes one buffer."""
        if self.reduction:
            self.reduction = self.reduction._replace(target=target.buffer)
        elif self.product:
            self.product = self.product._replace(target=target)
        else:
            self.stores = [(target, value) for _, value in self.stores]

    def numbers(self) -> Iterator[Number]:
        yield from (Number(phase.sample) for phase in self.phases)
        yield from (value.number for _, value in self.stores)
        yield from (value.number for value in self.operands.values())
        yield from map(values.read_as_number, self.feeding.factors if self.feeding else ())
        for name in sorted(self.panels.read) if self.panels else ():
            yield values.read_as_number(Read(name, "u1", 0, ()))

    def written(self) -> list[str]:
        targets = [self.reduction.target] if self.reduction else []
        targets += [x.target.buffer for x in (self.scan, self.product) if x]
        targets += self.panels.written if self.panels else ()
        return [*targets, *(read.buffer for read, _ in self.stores)]

    def replace_reads(self, new: Mapping[Read, Number]) -> None:
        self.replace_values(lambda x: x._replace(number=values.with_reads(x.number, new.get)))

    def replace_values(self, new: Callable[[Value], Value]) -> None:
        self.stores = [(read, new(value)) for read, value in self.stores]
        operands = {role: new(x) for role, x in self.operands.items()}
        self.reduction = self.reduction and self.reduction._replace(operands=operands)
        self.product = self.product and self.product._replace(operands=operands)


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


def scalars_of(found: Contents) -> int:
    return len(found.scalars) + len(found.seam_positions) + sum(len(x.seams) for x in found.reads)


def fits(found: Contents, stores: int = 1) -> bool:
    has_room = found.arrays + stores < MOST_ARRAYS and scalars_of(found) <= MOST_SCALARS
    return has_room and found.cost <= MOST_COST


def planes_of(buffer: str, typed: Typed, shape: Shape) -> tuple[list[Read], int]:
    """A read of each result of a reduction, and the bytes that they take together."""
    codes, count = typed.planes or (typed.written,), math.prod(shape)
    *starts, size = plane_starts(typed, count) if typed.planes else (0, count * size_of(codes[0]))
    reads = [
        Read(buffer, code, start, values.laid_out(shape, range(len(shape)), size_of(code)))
        for code, start in zip(codes, starts, strict=True)
    ]
    return reads, size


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
    # For its buffers' names. The schedules of its panels share them.
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def allocate(self, buffer: Temporary) -> str:
        self.buffers[name := f"t{next(self.numbers)}"] = buffer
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
