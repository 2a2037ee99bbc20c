"""Decides which arrays are made in panels, along which axis, and how large the panels are."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._core.plan import ceil_div
from dpreduce._graph import epilogues, products, sequence, stages
from dpreduce._graph.epilogues import Feeder
from dpreduce._graph.kernels import Body, Feeding, Loop, Panels, Schedule
from dpreduce._graph.panels import reshaping
from dpreduce._graph.panels.cutting import Cutter
from dpreduce._graph.panels.grouping import Grouping, Members, bytes_written, can_cut
from dpreduce._graph.sequence import buffers_read
from dpreduce._plans.gemm.planner.vendor import values_in_a_wave
from dpreduce._plans.shared.framed import aligned

# For all the buffers of a panel. With states and a product's own scratch, that is under 64 MB.
MOST_BYTES = 32 << 20
MOST_PASSES = 3  # that make a product again. A loop that reads it in every turn gets it stored
FORBIDDING = 1 << 10  # how much more it counts to store a temporary beyond MOST_BYTES
WHOLE_TILES = 32  # of rows or columns, in a panel that is not the last
GPU_TILE = 128  # the rows or columns of a usual tile, also of the vendor's
TALL = 256  # rows that make full use of a product's other factor


class Machine(NamedTuple):
    """What panels cost on a kind of device. The unit is one multiplication in a matrix product."""

    cache_bytes: int
    launch: int
    far: int  # of writing an element to memory and reading it back, in place of the cache
    packing: int  # of getting an element of a factor ready


# The CPUs' were measured on a Zen 3. The GPU's follow from an H100's data sheet.
HOST = Machine(4 << 20, 1 << 20, 24, 16)
SYCL_CPU = HOST._replace(launch=1 << 23)
GPU = Machine(24 << 20, 1 << 26, 64, 64)


class Choice(NamedTuple):
    cost: float
    members: Members
    step: int


def cut(
    schedule: Schedule, kept: Collection[str], machine: Machine, feeder: Feeder, level: int = 0
) -> None:
    """Gives large products their epilogues, or else replaces kernels by loops over panels. `kept`
    names the buffers that are needed whole."""
    needed = {*kept, *_all_read(schedule.writes)}
    if not level and not any(_may_lead(x, machine) or _is_asked_for(x) for x in schedule.kernels):
        return
    kernels = list(sequence.levels(schedule.kernels, needed))

    def may_go(kernel: Loop) -> bool:
        return kernel in kernels and needed.isdisjoint(kernel.written())

    def feeding_of(kernel: Loop) -> tuple[Loop, Feeding] | None:
        return feeder.feeding_of(kernel, kernels) if kernel.product else None

    def needs_panels(first: Loop) -> bool:
        """An epilogue is not enough if its kernel reads or writes another large temporary."""
        if not (fed := feeding_of(first)):
            return True
        reader, names = fed[0], buffers_read(fed[0])
        large = [x for x in kernels if x.product and x is not first and x.written()[0] in names]
        large += [] if reader.reduction or reader.is_factor else [reader]  # those lead themselves
        return any(may_go(x) and bytes_written(x) > machine.cache_bytes for x in large)

    for first in sorted(kernels, key=lambda x: not x.product):
        if may_go(first) and _may_lead(first, machine):
            if first.product:
                reshaping.follow_reader(first, kernels)
            if needs_panels(first):
                found = _Attempt(schedule, first, needed, machine, feeder, level).replacing(kernels)
                kernels = list(sequence.levels(found, needed))
    # A small product keeps its ready-made kernel, which takes no time to build.
    for product in [x for x in kernels if level or _may_lead(x, machine) or _is_asked_for(x)]:
        if may_go(product) and (fed := feeding_of(product)):
            kernels = [x for x in kernels if x not in (product, fed[0])]
            kernels += epilogues.attach(schedule, product, *fed, feeder.device.fp64)
    schedule.kernels = kernels


def _is_asked_for(kernel: Loop) -> bool:
    """Whether it is a call of `gemm`, which promises an epilogue at any size."""
    return bool(kernel.product and kernel.product.contraction.is_asked_for)


def _may_lead(kernel: Loop, machine: Machine) -> bool:
    """Whether its result is too large to store without need."""
    if kernel.product or kernel.is_factor:
        return bytes_written(kernel) > machine.cache_bytes
    return bool(kernel.reduction) and bytes_written(kernel) > MOST_BYTES


class _Attempt:
    """Tries to do without the whole result of the `first` kernel."""

    def __init__(
        self,
        schedule: Schedule,
        first: Loop,
        kept: Collection[str],
        machine: Machine,
        feeder: Feeder,
        level: int,
    ) -> None:
        self.schedule, self.first, self.kept = schedule, first, kept
        self.machine, self.feeder, self.level = machine, feeder, level
        self.fp64 = feeder.device.fp64
        (self.name,) = first.written()

    def replacing(self, kernels: Sequence[Loop]) -> Sequence[Loop]:
        """The kernels with loops over panels among them, or else as they are. Readers that cannot
        share a loop, as the sum and the quotient of a softmax down columns, get one each."""
        first, rest, loops = self.first, list(kernels), list[Loop]()
        affordable = math.inf
        if bytes_written(first) <= MOST_BYTES:
            affordable = math.prod(first.output_shape) * self.machine.far
        for done in range(MOST_PASSES if first.product else 1):
            needed = {*self.kept, *_all_read(loops)}
            grouping = Grouping(rest, needed, self.machine.cache_bytes // 2, self.fp64)
            choices = sorted(self._choices(grouping, is_first=not done), key=lambda x: x.cost)
            tried = ((x, self._loops(grouping, x)) for x in choices if x.cost < affordable)
            if not (found := next(((x, own) for x, own in tried if own), None)):
                break
            choice, (loop, *merges) = found
            affordable -= choice.cost
            loops.append(loop)
            rest = [x for x in rest if x is first or x not in choice.members]
            rest = list(sequence.levels([*rest, *merges], _all_written([*rest, *merges])))
            if not any(self.name in buffers_read(x) for x in rest):
                return [*loops, *(x for x in rest if x is not first)]
        return kernels

    def _choices(self, grouping: Grouping, *, is_first: bool) -> Iterator[Choice]:
        first, readers = self.first, grouping.readers[self.name]

        def members(axis: int, panels: int) -> Members:
            found = grouping.members(first, axis, panels, with_feeders=False)
            # The factors of a product that is made again have to last.
            if is_first and all(x in found for x in readers):
                return grouping.members(first, axis, panels, with_feeders=True)
            return found

        for axis, size in enumerate(first.output_shape):
            if size == 1 or not can_cut(first, axis):
                continue
            total = sum(map(bytes_written, self._local(grouping, members(axis, 1))))
            budgets = self.machine.cache_bytes, MOST_BYTES * 7 // 8
            steps = {_even_step(size, budget * size // total) for budget in budgets}
            if 0 < (filling := self._step_of_a_wave(axis)) < min(steps):
                steps.add(filling)
            for step in sorted(steps | ({TALL} if min(steps) < TALL else set())):
                own = members(axis, ceil_div(size, step)) if step < size else {}
                if any(x in own for x in readers):
                    yield Choice(self._cost(grouping, own, step), own, step)

    def _step_of_a_wave(self, axis: int) -> int:
        """The rows or columns of a product whose tiles fill a GPU once, or else zero."""
        first, shape = self.first, self.first.output_shape
        if not first.product:
            return 0
        size = min(size_of(x.code) for x in first.operands.values())
        values = values_in_a_wave(self.feeder.device, size, first.shape[-1])
        return values * shape[axis] // math.prod(shape) // GPU_TILE * GPU_TILE

    def _local(self, grouping: Grouping, members: Members) -> list[Loop]:
        return [x for x in members if x is self.first or grouping.is_local(x, members)]

    def _cost(self, grouping: Grouping, members: Members, step: int) -> float:
        """Beyond that of making the first kernel's result once, in the cache."""
        first, machine = self.first, self.machine
        size, elements = first.shape[members[first]], math.prod(first.output_shape)
        local = self._local(grouping, members)
        again = math.prod(first.shape) + elements * machine.packing
        cost = float(ceil_div(size, step) * len(members) * machine.launch)
        if filling := self._step_of_a_wave(members[first]):
            # A panel's last wave takes as long as a full one.
            cost += math.prod(first.shape) * (aligned(step, filling) / step - 1)
        for kernel, axis in members.items():
            if kernel.product and any(axis in side for side in products.sides(kernel)):
                cost += math.prod(kernel.shape) * machine.packing / step
            if axis in kernel.reduced_axes:
                cost += machine.launch + elements
            elif kernel not in local and kernel.written()[0] not in self.kept:
                far = machine.far * (FORBIDDING if bytes_written(kernel) > MOST_BYTES else 1)
                cost += math.prod(kernel.output_shape) * far
        panel_bytes = sum(map(bytes_written, local)) * step / size
        if panel_bytes > MOST_BYTES:  # so another axis will be cut too
            results = _all_written([x for x in members if x.reduction])
            waits = any(
                x in members and not results.isdisjoint(buffers_read(x))
                for x in grouping.readers[self.name]
            )
            cost += again * waits + elements * machine.launch * 4 / machine.cache_bytes
        elif panel_bytes > machine.cache_bytes * 5 / 4:
            cost += elements * machine.far * math.sqrt(panel_bytes / MOST_BYTES)
        return cost + again * any(x not in members for x in grouping.readers[self.name])

    def _loops(self, grouping: Grouping, choice: Choice) -> list[Loop]:
        """The loop over panels, and the merges that follow it. None if it needs too much memory."""
        first, step = self.first, choice.step
        size, local = first.shape[choice.members[first]], self._local(grouping, choice.members)
        members, state_bytes, merges = Members(), dict[Loop, int](), []
        for kernel, axis in choice.members.items():
            own = kernel
            if axis in kernel.reduced_axes:
                along, fp64 = (axis, ceil_div(size, step)), self.fp64
                leaving, distance, merge = stages.in_two_stages(
                    self.schedule, kernel, kernel.output_shape, fp64, along
                )
                state_bytes[own := replace(kernel, reduction=leaving)] = distance
                merges.append(merge)
            members[own] = axis
        cutter = Cutter(members, local, state_bytes, step, self.level)
        heights = dict.fromkeys((step, size % step or step))
        bodies = [self._body(cutter.panel(self.schedule, height)) for height in heights]
        if max(x.peak_bytes for x in bodies) > MOST_BYTES:
            return []
        panels = Panels(
            ceil_div(size, step),
            bodies[0],
            bodies[-1],
            cutter.aliases,
            frozenset(_all_read(members) - _all_written(members)),
            tuple(dict.fromkeys(x.written()[0] for x in members if x not in local)),
        )
        return [Loop((), (), panels=panels), *merges]

    def _body(self, panel: Schedule) -> Body:
        kept = _all_written(panel.kernels) - panel.buffers.keys()
        cut(panel, kept, self.machine, self.feeder, self.level + 1)
        kernels = sequence.in_sequence(panel, sorted(kept), frozenset())
        return Body(kernels, panel.buffers, sequence.shared_scratch(panel, kernels, kept))


def _all_read(kernels: Collection[Loop]) -> set[str]:
    return {name for x in kernels for name in buffers_read(x)}


def _all_written(kernels: Collection[Loop]) -> set[str]:
    return {name for x in kernels for name in x.written()}


def _even_step(size: int, most: int) -> int:
    unit = WHOLE_TILES if most >= WHOLE_TILES else 1
    return aligned(ceil_div(size, ceil_div(size, max(most // unit * unit, 1))), unit)
