"""Makes a program of a graph, for the layouts of its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description
from dpreduce._core.plan import GemmPlan
from dpreduce._graph import broadcasts, rows, sequence
from dpreduce._graph.binding import Binder
from dpreduce._graph.epilogues import Feeder
from dpreduce._graph.kernels import Loop, Schedule, Temporary, memory_order
from dpreduce._graph.launches import Launcher
from dpreduce._graph.node import Graph, Node, outermost_first
from dpreduce._graph.panels import choosing
from dpreduce._graph.panels.cutting import whole_name
from dpreduce._graph.plan import FusedPlan, FusedStep, Stored
from dpreduce._graph.scheduler import Scheduler
from dpreduce._graph.values import Read
from dpreduce._graph.wording import bare
from dpreduce._plans.shared.framed import aligned
from dpreduce._runtime.program import Buffer, Operand, Program, Site

PACKED, PACKED_BYTES = "small buffers", 1 << 16
# The host's pool keeps only a few blocks for the next call, so scratch of up to this size is one.
HOST_BLOCK_BYTES = 31 << 20


def program_for(
    graph: Graph, site: Site, inputs: Mapping[str, Description], target: Read | None = None
) -> tuple[Program, list[int], list[int]]:
    """The program, and two lists of places in `graph.held`: of the further results that it stores,
    and of the huge values that it leaves to be made again. If a map stores the only result, it
    writes the `target` in place of a new array. That is an input, which it may also read."""
    device, options = site.device(tuned=True), site.options
    work_groups = uses_work_groups(site.backend, device, options)
    scheduler = Scheduler(graph, inputs, device.fp64)
    schedule, names = scheduler.schedule, scheduler.results
    if target and _redirect(schedule, names[0], target):
        names = [target.buffer]
    if work_groups and not (options.strategy or options.finish or options.barrier):
        rows.add_phases(schedule, device)
    broadcasts.arrange(schedule, work_groups)
    on_cpu = choosing.HOST if site.backend == "host" else choosing.SYCL_CPU
    machine = on_cpu if device.architecture == "cpu" else choosing.GPU
    choosing.cut(schedule, names, machine, Feeder(site, device, inputs))
    kernels = sequence.in_sequence(schedule, names, graph.overlaps)
    homes = sequence.shared_scratch(schedule, kernels, names)
    launcher = Launcher(Binder(site, device, inputs), kernels, homes)
    notes = _notes(launcher, kernels, schedule.buffers, names)
    sizes = {name: schedule.buffers[name].size for name in homes.values()} | launcher.scratch
    is_one_block = site.backend == "host" and sum(sizes.values()) <= HOST_BLOCK_BYTES
    places = _packed(sizes, HOST_BLOCK_BYTES if is_one_block else PACKED_BYTES)
    nodes = *graph.results, *(graph.held[k] for k in scheduler.kept)
    program = Program(
        FusedPlan(tuple(notes)),  # type: ignore[arg-type]
        launches=tuple(x.moved(places) for x in launcher.listed()),
        results=tuple(x for x in map(_result, names, nodes) if x.name not in inputs),
        scratch=tuple(Buffer(name, (size,), BYTE) for name, size in sizes.items()),
    )
    return program, scheduler.kept, scheduler.remade


def _redirect(schedule: Schedule, result: str, target: Read) -> bool:
    (kernel,) = (x for x in schedule.kernels if result in x.written())
    if kernel.stores:
        kernel.retarget(target)
        kernel.order, kernel.in_place = memory_order(kernel.shape, [target]), True
    return bool(kernel.stores)


def _packed(sizes: dict[str, int], largest: int) -> dict[str, Operand]:
    """Moves the small buffers into one, since to allocate takes as long as to launch. Returns their
    places."""
    places, end = {}, 0
    for name in [name for name, size in sizes.items() if size <= largest]:
        places[name], end = (PACKED, end), end + aligned(max(sizes.pop(name), 1))
    sizes |= {PACKED: end} if places else {}
    return places


def _result(name: str, node: Node) -> Buffer:
    form = node.step.form
    return Buffer(name, tuple(form.shape[d] for d in outermost_first(form.strides)), form.dtype)


def _notes(
    launcher: Launcher,
    kernels: Sequence[Loop],
    buffers: Mapping[str, Temporary],
    results: Sequence[str],
    panels: int = 1,
) -> Iterator[FusedStep]:
    """A kernel that runs on each of so many panels is described once, for the first."""
    for kernel in kernels:
        if kernel.panels:
            body, count = kernel.panels.usual, panels * kernel.panels.count
            yield from _notes(launcher, body.kernels, {**buffers, **body.buffers}, results, count)
        elif plan := launcher.first_of(kernel).plan:
            if isinstance(plan, GemmPlan):
                plan = replace(plan, panels=plan.panels * panels)
            names = [whole_name(name) for name in kernel.written()]
            work = kernel.reduction or kernel.scan or kernel.product
            texts = [*([work.text] if work else []), *(bare(x.text) for _, x in kernel.stores)]
            text = "; ".join(f"{name} = {x}" for name, x in zip(names, texts, strict=True))
            text = f"{kernel.feeding.text} tile by tile; {text}" if kernel.feeding else text
            stored = (
                Stored(name, x.shape, dtype_of(x.code), x.why, name in results)
                for name in dict.fromkeys(names)
                if (x := buffers.get(name))
            )
            yield FusedStep(
                text + f", in each of {panels:,} panels" * (panels > 1), plan, tuple(stored)
            )
