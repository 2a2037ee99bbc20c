"""Makes a program of a graph, for the layouts of its inputs."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dpreduce._arrays.base import View
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._graph import broadcasts, rows, sequence
from dpreduce._graph.casts import encoded
from dpreduce._graph.graph import Graph
from dpreduce._graph.kernels import Kernel, Schedule
from dpreduce._graph.passes import described
from dpreduce._graph.plan import FusedPlan, FusedStep, Stored
from dpreduce._graph.scheduler import Scheduler
from dpreduce._graph.values import Read, contents, extent, read_as_number
from dpreduce._graph.wording import bare
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._plans.shared.computed import Computed
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime.program import KernelStep, Program, Result, Site, Step

SCAN_SCRATCH = "states"


class FuseRequest(NamedTuple):
    graph: Graph

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        device, options = site.device(tuned=True), site.options
        work_groups = uses_work_groups(site.backend, device, options)
        scheduler = Scheduler(self.graph, inputs, device.fp64)
        schedule, names = scheduler.schedule, [read.buffer for read in scheduler.results]
        if work_groups and not (options.strategy or options.finish or options.barrier):
            rows.add_phases(schedule, device)
        broadcasts.arrange(schedule, work_groups)
        kernels = sequence.in_sequence(schedule, names)
        homes = sequence.shared_scratch(schedule, kernels, names)
        binder = _Binder(site, device, inputs, homes)
        steps, notes = [], []
        for kernel in kernels:
            plan, step = binder.bound(kernel)
            steps += [step] if step else []
            notes += [_note(schedule, kernel, plan, names)] if plan else []
        sizes = {name: schedule.buffers[name].size for name in homes.values()}
        sizes |= {SCAN_SCRATCH: binder.scan_bytes} if binder.scan_bytes else {}
        shapes = (self.graph.nodes[number].shape for number in self.graph.results)
        return Program(
            FusedPlan(tuple(notes)),  # type: ignore[arg-type]
            tuple(steps),
            (),
            BYTE,
            scratch=tuple((name, (size,), BYTE) for name, size in sizes.items()),
            results=tuple(map(_result, scheduler.results, shapes)),
        )


def _result(read: Read, shape: tuple[int, ...]) -> Result:
    order = list(range(len(shape)))
    moving = [axis for axis in order if read.strides[axis] and 0 not in shape]
    for place, axis in zip(moving, sorted(moving, key=lambda d: -read.strides[d]), strict=True):
        order[place] = axis
    axes = None if order == sorted(order) else tuple(map(order.index, range(len(shape))))
    return Result(read.buffer, tuple(shape[axis] for axis in order), dtype_of(read.code), axes)


def _note(schedule: Schedule, kernel: Kernel, plan: Plan, results: Sequence[str]) -> FusedStep:
    texts = [f"{read.buffer} = {bare(value.text)}" for read, value in kernel.stores]
    if kernel.reduction:
        texts.insert(0, f"{kernel.reduction.target} = {kernel.reduction.text}")
    if kernel.scan:
        texts.append(f"{kernel.scan.target.buffer} = {kernel.scan.text}")
    stored = []
    for name in kernel.written():
        _, shape, code, why = schedule.buffers[name]
        stored.append(Stored(name, shape, dtype_of(code), why, name in results))
    return FusedStep("; ".join(texts), plan, tuple(stored))


class _ScalarStep:
    """Launches a kernel with those of the call's scalars that it uses, and any of its own."""

    def __init__(self, step: KernelStep, names: Sequence[str], scalars: Sequence[Expression]):
        self.launch, self.views_in = step.launch, operator.itemgetter(*names)
        self.words = [x.detail for x in scalars]

    def __call__(self, arrays: Mapping[str, View], scalars: bytes) -> None:
        own = b""
        for word in self.words:
            own += scalars[8 * word : 8 * word + 8] if type(word) is int else word
        self.launch(self.views_in(arrays), own)


class _Binder:
    def __init__(
        self,
        site: Site,
        device: Device,
        inputs: Mapping[str, Description],
        homes: Mapping[str, str],
    ) -> None:
        self.site, self.device, self.inputs, self.homes = site, device, inputs, homes
        self.scan_bytes = 0

    def bound(self, kernel: Kernel) -> tuple[Plan | None, Step | None]:
        reduction, scan = kernel.reduction, kernel.scan
        if not reduction and 0 in kernel.shape:
            return None, None
        if reduction and not kernel.stores and len(reduction.operands) == 1:
            read = reduction.operands["a"].plain_read
            if read and read.elements(kernel.shape) == math.prod(kernel.shape):
                return self._plain(kernel, read)
        reads, scalars, _ = contents(kernel.numbers())
        # The first array decides how a GPU reads, so it is a large one that moves along a line.
        line = kernel.order[-1:]
        reads.sort(key=lambda x: (not any(x.strides[d] for d in line), -extent(x, kernel.shape)))
        if not reads and not kernel.stores:  # the kernel takes at least one
            reads = [Read(next(iter(self.inputs)), "u1", 0, (0,) * len(kernel.shape))]
        leaves = {x: ex.scalar(number, x.code) for number, x in enumerate(scalars)}
        for number, read in enumerate(reads):
            leaves |= zip(
                read_as_number(read).parts, ex.element(number, read.code).parts, strict=True
            )
        reads += [read for read, _ in kernel.stores]
        operands = reduction.operands if reduction else {"a": scan.operand} if scan else {}
        computed = Computed(
            tuple(self._described(read, kernel.shape) for read in reads),
            tuple(read.offset for read in reads),
            kernel.order,
            tuple(Number(*ex.substituted(x.number.parts, leaves)) for x in operands.values()),
            tuple(ex.substituted(encoded(x.number, x.code), leaves) for _, x in kernel.stores),
            len(scalars),
        )
        names = [self.homes.get(x, x) for x in (*(x.buffer for x in reads), kernel.written()[0])]
        if reduction:
            program = reduction.request.prepare(
                self.site, described(operands), None, False, computed
            )
            plan, steps = program.plan, program.steps
        elif scan:
            target = self._described(scan.target, kernel.shape)
            plan, own = scan.running.bound(self.site, described(operands)["a"], computed, target)
            self.scan_bytes, steps = max(self.scan_bytes, plan.scratch_bytes), (own,) if own else ()
            names = [
                names[-1],
                SCAN_SCRATCH if plan.scratch_bytes else names[-1],
                names[-1],
                *names,
            ]
        else:
            phases = (
                x._replace(sample=ex.substituted([x.sample], leaves)[0]) for x in kernel.phases
            )
            plan, dispatch = plan_map(self.site, self.device, computed, tuple(phases))
            steps = (KernelStep(self.site, dispatch, ()),)
        match steps:
            case (KernelStep() as step,):
                return plan, _ScalarStep(step, names, scalars)
        return plan, None

    def _plain(self, kernel: Kernel, read: Read) -> tuple[Plan, Step | None]:
        """It may have a ready-made kernel."""
        assert kernel.reduction
        described = self._described(read, kernel.shape)
        program = kernel.reduction.request.prepare(self.site, {"a": described}, None, False)
        source, target = (self.homes.get(x, x) for x in (read.buffer, kernel.reduction.target))
        match program.steps:
            case (KernelStep(launch=launch),):

                def step(arrays: Mapping[str, View], scalars: bytes) -> None:
                    view = arrays[source]
                    launch(
                        (view.part(read.offset, (), ()) if read.offset else view, arrays[target]),
                        b"",
                    )

                return program.plan, step
        return program.plan, None

    def _described(self, read: Read, shape: tuple[int, ...]) -> Description:
        given, dtype = self.inputs.get(read.buffer), dtype_of(read.code)
        if given and given.dtype.itemsize == dtype.itemsize:
            dtype = given.dtype  # it may be swapped
        start = read.offset + (given.misalignment if given else 0)
        return Description(dtype, shape, read.strides, start % 16)
