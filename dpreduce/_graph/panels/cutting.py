"""Makes the kernels of one panel out of those for the whole arrays."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from dpreduce._core.codes import size_of
from dpreduce._core.layout import broadcast_strides
from dpreduce._core.plan import ceil_div
from dpreduce._graph import values
from dpreduce._graph.kernels import Alias, Loop, Product, Schedule, Temporary, planes_of
from dpreduce._graph.node import Shape, outermost_first
from dpreduce._graph.panels.grouping import Members, source_of
from dpreduce._graph.values import POSITIONS, Read, Value
from dpreduce._kernels.expression import Expression, Number

A_PANEL = "it is one panel of an array that is never stored whole"


def whole_name(alias: str) -> str:
    return alias.partition("|")[0]


class Cutter:
    """Cuts `step` indices out of each member's axis. `local` has the members whose results need not
    outlast a panel, and `state_bytes` the distance between the panels' states for those that
    reduce along that axis. `level` counts the loops over panels around this one."""

    def __init__(
        self,
        members: Members,
        local: Collection[Loop],
        state_bytes: Mapping[Loop, int],
        step: int,
        level: int,
    ) -> None:
        self.members, self.local, self.state_bytes = members, local, state_bytes
        self.step, self.level = step, level
        self.aliases: dict[str, Alias] = {}

    def panel(self, schedule: Schedule, height: int) -> Schedule:
        """The last panel may be lower than the step."""
        own = Schedule(numbers=schedule.numbers)
        twins: dict[str, tuple[Loop, Loop]] = {}  # the writer of each local buffer, whole and cut
        for kernel, axis in self.members.items():
            shape = tuple(height if d == axis else n for d, n in enumerate(kernel.shape))
            cut = self._reading(kernel, shape, twins)
            if cut.product:
                cut.product = _repeated(cut.product, ceil_div(kernel.shape[axis], self.step))
            if kernel in self.local or self._needs_a_copy(kernel):
                self._write_locally(own, cut)
                twins[cut.written()[0]] = kernel, cut
                own.kernels += [] if kernel in self.local else self._copies(kernel, cut)
            else:
                self._write_in_place(kernel, cut)
            own.kernels.append(cut)
        return own

    def _alias(self, buffer: str, shift: int) -> str:
        name = f"{buffer}|{self.level}|{shift}"
        self.aliases[name] = Alias(buffer, shift)
        return name

    def _part_of(self, read: Read, axis: int, shape: Shape) -> Read:
        """The first panel's part of a whole array, under a name that moves on with the panels."""
        shift = read.strides[axis] * self.step
        buffer = self._alias(read.buffer, shift) if shift else read.buffer
        return read._replace(buffer=buffer, strides=broadcast_strides(shape, read.strides, 0))

    def _reading(self, kernel: Loop, shape: Shape, twins: Mapping[str, tuple[Loop, Loop]]) -> Loop:
        def new(read: Read) -> Number:
            if read.buffer in twins:
                return values.read_as_number(_in_twin(read, kernel, shape, *twins[read.buffer]))
            part = self._part_of(read, self.members[kernel], shape)
            if read.buffer != POSITIONS or part.buffer == POSITIONS:
                return values.read_as_number(part)
            # Positions have no address to shift, so the launch is given the panel's first.
            first = Expression("scalar", "i8", detail=part.buffer)
            return Number(values.read_as_number(part._replace(buffer=POSITIONS)).re + first)

        def cut(value: Value) -> Value:
            return value._replace(shape=shape, number=values.with_reads(value.number, new))

        found = replace(
            kernel,
            shape=shape,
            order=tuple(d for d in kernel.order if shape[d] != 1),
            phases=tuple(
                x._replace(sample=values.with_reads(Number(x.sample), new).re)
                for x in kernel.phases
            ),
        )
        found.replace_values(cut)
        return found

    def _needs_a_copy(self, kernel: Loop) -> bool:
        """A reduction writes its results without gaps."""
        if not kernel.reduction or kernel in self.state_bytes:
            return False
        before = kernel.output_shape[: self.members[kernel]]
        return bool(kernel.reduction.typed.planes) or any(n != 1 for n in before)

    def _copies(self, kernel: Loop, cut: Loop) -> list[Loop]:
        shape, axis = cut.output_shape, self.members[kernel]
        order = tuple(d for d, n in enumerate(shape) if n != 1)
        stores = (
            (self._part_of(whole, axis, shape), values.stored_value(own, shape, own.buffer))
            for whole, own in zip(kernel.outputs(), cut.outputs(), strict=True)
        )
        return [Loop(shape, order, [store]) for store in stores]

    def _write_locally(self, schedule: Schedule, cut: Loop) -> None:
        whole, shape = cut.outputs()[0], cut.output_shape
        if cut.reduction:
            size = planes_of(whole.buffer, cut.reduction.typed, shape)[1]
        else:
            order = outermost_first(whole.strides)
            own = Read(
                whole.buffer, whole.code, 0, values.laid_out(shape, order, size_of(whole.code))
            )
            size = values.extent(own, shape)
            cut.retarget(own)
        schedule.buffers[whole.buffer] = Temporary(size, shape, whole.code, A_PANEL)

    def _write_in_place(self, kernel: Loop, cut: Loop) -> None:
        whole = kernel.outputs()[0]
        if kernel in self.state_bytes:
            cut.retarget(whole._replace(buffer=self._alias(whole.buffer, self.state_bytes[kernel])))
        else:
            cut.retarget(self._part_of(whole, self.members[kernel], cut.shape))


def _repeated(product: Product, panels: int) -> Product:
    """A vendor that copies operands does so for every panel, and may hold all those copies."""
    if not (vendor := product.contraction.vendor) or not vendor.copies_slices:
        return product
    vendor = vendor._replace(repeats=vendor.repeats * panels)
    return product._replace(contraction=product.contraction._replace(vendor=vendor))


def _in_twin(read: Read, reader: Loop, shape: Shape, whole: Loop, cut: Loop) -> Read:
    """The same elements in a panel's own buffer."""
    source = source_of(read, reader, whole)
    assert source
    own, (start, moves) = cut.outputs()[source.plane], source.walk
    offset, *strides = (
        sum(count * stride for count, stride in zip(index, own.strides, strict=True))
        for index in (start, *moves)
    )
    return own._replace(offset=own.offset + offset, strides=broadcast_strides(shape, strides, 0))
