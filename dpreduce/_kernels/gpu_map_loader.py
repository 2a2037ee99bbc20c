"""Generates the loader of a map on a GPU: the functions that map/group.hpp declares."""

import itertools

from dpreduce._core.codes import size_of
from dpreduce._kernels import gpu_loader
from dpreduce._kernels.expression import row_total
from dpreduce._kernels.held_rows import kept_values, roots_of
from dpreduce._kernels.hopeful import evaluate_all
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import BROADCAST, Loader
from dpreduce._kernels.routine import write_routine
from dpreduce._kernels.structs import MAP_BATCH, MOST_PHASES


def write_loader(module: Module, loader: Loader, target: str) -> None:
    inputs, (generic, _, convention, *_) = Inputs(module, loader, target), module.dialect
    arguments = (
        f"{gpu_loader.write_cursor(inputs)}, i64 %index, i64 %gap, i32 %count, "
        f"{generic} %samples, i32 %phase, {generic} %totals, {generic} %held"
    )
    summing = sum(phase.sums << number for number, phase in enumerate(loader.phases))
    gpu_loader.write_constant(module, "dpreduce_phases", len(loader.phases))
    gpu_loader.write_constant(module, "dpreduce_phases_that_sum", summing)
    gpu_loader.write_constant(module, "dpreduce_holds", int(loader.held > 0))
    for count in [loader.held] if loader.held else [1, MAP_BATCH]:
        head = f"{convention} void @dpreduce_step_{count}({arguments}) {gpu_loader.INLINE}"
        with module.function(head):
            # The phase is a constant in each call, so inlining keeps one branch.
            for phase in *range(len(loader.phases)), MOST_PHASES:
                with module.when(module.let(f"icmp eq i32 %phase, {phase}")):
                    _write_phase(inputs, phase, count)
            module.do("ret void")


def _write_phase(inputs: Inputs, phase: int, count: int) -> None:
    module, loader, generic = inputs.module, inputs.loader, inputs.module.dialect.generic
    if loader.routine:
        # An item has one position, and lines of one sample leave no rest for the single steps.
        if count == MAP_BATCH:
            write_routine(inputs, loader.routine, "%index")
        return
    lines = _line_starts(inputs, count)
    evaluations = gpu_loader.read_lines(inputs, lines, count)
    for number, earlier in enumerate(loader.phases[:phase]):
        code, size = earlier.sample.code, size_of(earlier.sample.code)
        total = module.load(type_of(code), generic, "%totals", number * size, size)
        for evaluate in evaluations:
            evaluate.known[row_total(number, code)] = total
    roots, turn = roots_of(loader), min(phase, len(loader.phases))
    kept = kept_values(roots) if loader.held else {}
    places = list(enumerate(itertools.product(kept, evaluations)))
    for place, (x, evaluate) in places:
        if turn in kept[x][1:]:
            evaluate.known[x] = module.load(type_of(x.code), generic, "%held", 8 * place)
    made = [x for x, phases in kept.items() if turn == phases[0]]
    evaluate_all(module, evaluations, [*roots[turn], *made])
    for place, (x, evaluate) in places:
        if x in made:
            module.store(f"{type_of(x.code)} {evaluate(x)}", generic, "%held", 8 * place)
    if phase == MOST_PHASES:
        gpu_loader.store_lines(inputs, lines, evaluations)
    else:
        gpu_loader.put_samples(module, evaluations, roots[turn])


def _line_starts(inputs: Inputs, count: int) -> list[list[str]]:
    module, loader, width = inputs.module, inputs.loader, min(inputs.loader.width, count)
    lines = count // width
    distances = ["0"]
    # A missing line repeats the first. In place that is safe, as a batch's loads come first.
    for line in range(1, lines):
        exists = module.let(f"icmp sgt i32 %count, {line}")
        distances.append(module.choose(exists, module.index("mul", "%gap", line), 0))
    if loader.seeks_each_line:
        return _sought(inputs, [module.index("add", "%index", x) for x in distances], width)
    starts = []
    for k, access in enumerate(loader.arrays):
        stride, row = inputs.line_stride(k), gpu_loader.start_of(inputs, k)
        first = inputs.moved(k, row, module.index("mul", "%index", stride))
        moved = [inputs.moved(k, first, module.index("mul", x, stride)) for x in distances]
        starts.append([first] * lines if access.step == BROADCAST else moved)
    return starts


def _sought(inputs: Inputs, firsts: list[str], width: int) -> list[list[str]]:
    """For lines that start at these positions. If they straddle rows, each sample is a line of its
    own in the arrays that are not packed."""
    module, loader = inputs.module, inputs.loader
    steps = range(width if loader.straddles else 1)
    offsets = [inputs.seek(module.index("add", first, j))[1] for first in firsts for j in steps]
    starts = []
    for k, access in enumerate(loader.arrays):
        own = [x[k] for x in offsets]
        if loader.straddles and access.whole_lines:
            own = [module.index("mul", first, size_of(access.code)) for first in firsts]
        starts.append([inputs.moved(k, inputs.array(k), offset) for offset in own])
    return starts
