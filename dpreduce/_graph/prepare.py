"""Makes a program of a graph, for the layouts of its inputs."""

import math
from collections.abc import Mapping, Sequence

from dpreduce._core.devices import Device
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._graph import broadcasts, rows, sequence
from dpreduce._graph.kernels import Loop, Schedule
from dpreduce._graph.node import Graph, Node, outermost_first
from dpreduce._graph.passes import described
from dpreduce._graph.plan import FusedPlan, FusedStep, Stored
from dpreduce._graph.scheduler import Scheduler
from dpreduce._graph.values import POSITIONS, Read, contents, extent, read_as_number
from dpreduce._graph.wording import bare
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import encoded
from dpreduce._kernels.dispatch import pack_words
from dpreduce._kernels.expression import Number
from dpreduce._plans.shared import computed as loaded
from dpreduce._plans.shared.computed import Computed, Seam
from dpreduce._plans.shared.framed import Buffers, aligned
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime import side_by_side
from dpreduce._runtime.program import OUT, SCRATCH, Buffer, Launch, Operand, Program, Site, bound

PACKED, PACKED_BYTES = "small buffers", 1 << 16


def program_for(
    graph: Graph, site: Site, inputs: Mapping[str, Description]
) -> tuple[Program, list[int]]:
    """The program, and the places in `graph.held` of the further results that it stores."""
    device, options = site.device(tuned=True), site.options
    work_groups = uses_work_groups(site.backend, device, options)
    scheduler = Scheduler(graph, inputs, device.fp64)
    schedule, names = scheduler.schedule, scheduler.results
    if work_groups and not (options.strategy or options.finish or options.barrier):
        rows.add_phases(schedule, device)
    broadcasts.arrange(schedule, work_groups)
    kernels = sequence.in_sequence(schedule, names, graph.overlaps)
    homes = sequence.shared_scratch(schedule, kernels, names)
    binder = _Binder(site, device, inputs, homes)
    launches, notes = [], []
    for kernel in kernels:
        plan, launch = side_by_side.unbound(binder.bound, kernel)
        launches += [launch] if launch else []
        notes += [_note(schedule, kernel, plan, names)] if plan else []
    sizes = {name: schedule.buffers[name].size for name in homes.values()}
    sizes |= {SCRATCH: binder.scan_bytes} if binder.scan_bytes else {}
    places = _packed(sizes)
    nodes = *graph.results, *(graph.held[k] for k in scheduler.kept)
    program = Program(
        FusedPlan(tuple(notes)),  # type: ignore[arg-type]
        launches=tuple(x.moved(places) for x in side_by_side.bound(site, launches)),
        results=tuple(map(_result, names, nodes)),
        scratch=tuple(Buffer(name, (size,), BYTE) for name, size in sizes.items()),
    )
    return program, scheduler.kept


def _packed(sizes: dict[str, int]) -> dict[str, Operand]:
    """Moves the small buffers into one, since to allocate takes as long as to launch. Returns their
    places."""
    places, end = {}, 0
    for name in [name for name, size in sizes.items() if size <= PACKED_BYTES]:
        places[name], end = (PACKED, end), end + aligned(max(sizes.pop(name), 1))
    sizes |= {PACKED: end} if places else {}
    return places


def _result(name: str, node: Node) -> Buffer:
    form = node.step.form
    return Buffer(name, tuple(form.shape[d] for d in outermost_first(form.strides)), form.dtype)


def _note(schedule: Schedule, kernel: Loop, plan: Plan, results: Sequence[str]) -> FusedStep:
    texts = [f"{read.buffer} = {bare(value.text)}" for read, value in kernel.stores]
    if kernel.reduction:
        texts.insert(0, f"{kernel.reduction.target} = {kernel.reduction.text}")
    if kernel.scan:
        texts.append(f"{kernel.scan.target.buffer} = {kernel.scan.text}")
    stored = []
    for name in (name for name in dict.fromkeys(kernel.written()) if name in schedule.buffers):
        _, shape, code, why = schedule.buffers[name]
        stored.append(Stored(name, shape, dtype_of(code), why, name in results))
    return FusedStep("; ".join(texts), plan, tuple(stored))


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

    def bound(self, kernel: Loop) -> tuple[Plan | None, Launch | None]:
        reduction, scan, operands = kernel.reduction, kernel.scan, described(kernel.operands)
        if not reduction and 0 in kernel.shape:
            return None, None
        target = {OUT: (self._home(kernel.written()[0]), 0)}
        if reduction and not kernel.stores and len(operands) == 1:
            read = reduction.operands["a"].plain_read
            if read and read.elements(kernel.shape) == math.prod(kernel.shape):
                # A reduction of a plain array may have a ready-made kernel.
                source = {"a": self._described(read, kernel.shape)}
                plan, launch = self._only_launch(
                    reduction.request.prepare(self.site, source, None, False)
                )
                return plan, launch and launch.moved(
                    target | {"a": (self._home(read.buffer), read.offset)}
                )
        computed, words, leaves = self._computed(kernel)
        if reduction:
            program = reduction.request.prepare(self.site, operands, None, False, computed)
            plan, launch = self._only_launch(program)
        elif scan:
            result = self._described(scan.target, kernel.shape)
            plan, launch, _ = scan.request.bound(
                self.site, operands, computed, result, result, Buffers(OUT)
            )
            self.scan_bytes = max(self.scan_bytes, plan.scratch_bytes)
        else:
            phases = (
                x._replace(sample=ex.substituted([x.sample], leaves)[0]) for x in kernel.phases
            )
            plan, dispatch = plan_map(self.site, self.device, computed, tuple(phases))
            launch = bound(self.site, dispatch, (*computed.names, OUT))
        return plan, launch and launch.moved(target)._replace(scalars=words)

    def _only_launch(self, program: Program) -> tuple[Plan, Launch | None]:
        self.scan_bytes = max([self.scan_bytes, *(x.nbytes for x in program.scratch)])
        return program.plan, next(iter(program.launches), None)

    def _computed(
        self, kernel: Loop
    ) -> tuple[Computed, tuple[int | bytes, ...], dict[ex.Expression, ex.Expression]]:
        """What the kernel's loader does, the scalars that it takes, and its own
        names for the leaves of the schedule's expressions."""
        found = contents(kernel.numbers())
        # The first array decides how a GPU reads, so it is a large one that moves along a line.
        reads = sorted(
            found.reads,
            key=lambda x: (
                x.buffer == POSITIONS,
                not any(x.strides[d] for d in kernel.order[-1:]),
                -extent(x, kernel.shape),
            ),
        )
        if not kernel.stores and all(x.buffer == POSITIONS for x in reads):
            reads.insert(0, Read(kernel.written()[0], "u1", 0, (0,) * len(kernel.shape)))
        leaves = {x: ex.scalar(number, x.code) for number, x in enumerate(found.scalars)}
        for number, read in enumerate(reads):
            parts = read_as_number(read).parts, ex.element(number, read.code).parts
            leaves |= zip(*parts, strict=True)
        words: list[int | bytes] = [x.detail for x in found.scalars]
        thresholds = {x: len(words) + k for k, x in enumerate(found.seam_positions)}
        words += [pack_words([-x.offset]) for x in thresholds]
        counters, seams = list(dict.fromkeys(x._replace(offset=0) for x in thresholds)), []
        for number, read in enumerate(reads):
            for positions, jump in read.seams:
                counter = len(reads) + counters.index(positions._replace(offset=0))
                seams.append(Seam(number, counter, thresholds[positions], len(words)))
                words.append(pack_words([jump]))
        reads += *counters, *(read for read, _ in kernel.stores)
        computed = Computed(
            tuple(self._described(read, kernel.shape) for read in reads),
            tuple(read.offset for read in reads),
            kernel.order,
            tuple(
                Number(*ex.substituted(x.number.parts, leaves)) for x in kernel.operands.values()
            ),
            tuple(ex.substituted(encoded(x.number, x.code), leaves) for _, x in kernel.stores),
            len(words),
            kernel.in_place,
            tuple(seams),
            # Positions are not loaded, so any memory will do for them.
            tuple(OUT if x.buffer == POSITIONS else self._home(x.buffer) for x in reads),
        )
        return computed, tuple(words), leaves

    def _home(self, buffer: str) -> str:
        return self.homes.get(buffer, buffer)

    def _described(self, read: Read, shape: tuple[int, ...]) -> Description:
        if read.buffer == POSITIONS:
            return Description(loaded.POSITIONS, shape, read.strides, 0)
        given, dtype = self.inputs.get(read.buffer), dtype_of(read.code)
        if given and given.dtype.itemsize == dtype.itemsize:
            dtype = given.dtype  # it may be swapped
        start = read.offset + (given.misalignment if given else 0)
        return Description(dtype, shape, read.strides, start % 16)
