"""Generates the loader of a map on a GPU: the functions that map/group.hpp declares."""

from dpreduce._core.codes import size_of
from dpreduce._kernels import gpu_loader
from dpreduce._kernels.expression import row_total
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import BROADCAST, Loader
from dpreduce._kernels.routine import write_routine
from dpreduce._kernels.structs import MAP_BATCH, MOST_PHASES


def write_loader(module: Module, loader: Loader, target: str) -> None:
    inputs, (generic, _, convention, *_) = Inputs(module, loader, target), module.dialect
    arguments = (
        f"{gpu_loader.write_cursor(inputs)}, i64 %index, i64 %gap, i32 %count, "
        f"{generic} %samples, i32 %phase, {generic} %totals"
    )
    summing = sum(phase.sums << number for number, phase in enumerate(loader.phases))
    gpu_loader.write_constant(module, "dpreduce_phases", len(loader.phases))
    gpu_loader.write_constant(module, "dpreduce_phases_that_sum", summing)
    for count in 1, MAP_BATCH:
        head = f"{convention} void @dpreduce_step_{count}({arguments}) {gpu_loader.INLINE}"
        with module.function(head):
            # The phase is a constant in each call, so inlining keeps one branch.
            for phase in *range(len(loader.phases)), MOST_PHASES:
                with module.when(module.let(f"icmp eq i32 %phase, {phase}")):
                    _write_phase(inputs, phase, count)
            module.do("ret void")


def _write_phase(inputs: Inputs, phase: int, count: int) -> None:
    module, loader, width = inputs.module, inputs.loader, min(inputs.loader.width, count)
    if loader.routine:
        # An item has one position, and lines of one sample leave no rest for the single steps.
        if count == MAP_BATCH:
            write_routine(inputs, loader.routine, "%index")
        return
    lines = _line_starts(inputs, count // width)
    evaluations = gpu_loader.read_lines(inputs, lines, width)
    for number, earlier in enumerate(loader.phases[:phase]):
        code, size = earlier.sample.code, size_of(earlier.sample.code)
        total = module.load(type_of(code), module.dialect.generic, "%totals", number * size, size)
        for evaluate in evaluations:
            evaluate.known[row_total(number, code)] = total
    if phase == MOST_PHASES:
        gpu_loader.evaluate_all(module, evaluations, [x for parts in loader.stores for x in parts])
        gpu_loader.store_lines(inputs, lines, evaluations)
    else:
        gpu_loader.evaluate_all(module, evaluations, [loader.phases[phase].sample])
        gpu_loader.put_samples(module, evaluations, [loader.phases[phase].sample])


def _line_starts(inputs: Inputs, lines: int) -> list[list[str]]:
    module, loader = inputs.module, inputs.loader
    distances = ["0"]
    # A missing line repeats the first. In place that is safe, as a batch's loads come first.
    for line in range(1, lines):
        exists = module.let(f"icmp sgt i32 %count, {line}")
        distances.append(module.choose(exists, module.index("mul", "%gap", line), 0))
    if loader.seeks_each_line:
        offsets = [inputs.seek(module.index("add", "%index", x))[1] for x in distances]
        return [
            [inputs.moved(k, inputs.array(k), own[k]) for own in offsets]
            for k in range(len(loader.arrays))
        ]
    starts = []
    for k, access in enumerate(loader.arrays):
        stride, row = inputs.line_stride(k), gpu_loader.start_of(inputs, k)
        first = inputs.moved(k, row, module.index("mul", "%index", stride))
        moved = [inputs.moved(k, first, module.index("mul", x, stride)) for x in distances]
        starts.append([first] * lines if access.step == BROADCAST else moved)
    return starts
