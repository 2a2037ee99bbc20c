"""Generates the epilogue of a GPU's product: the functions that gemm/tile_loader.hpp declares."""

import itertools
from collections.abc import Iterable

from dpreduce._core.codes import size_of
from dpreduce._kernels import gpu_loader
from dpreduce._kernels.generated.words import word_count
from dpreduce._kernels.hopeful import evaluate_all
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import BROADCAST, Loader


def write_loader(module: Module, loader: Loader, target: str, counts: Iterable[int]) -> None:
    """`counts` are the numbers of values that the kernel hands over at once."""
    assert loader.tile
    inputs, (generic, _, convention, *_) = Inputs(module, loader, target), module.dialect
    cursor = gpu_loader.write_cursor(inputs)
    arguments = f"{cursor}, i64 %row, i64 %column, i64 %gap, {generic} %values, {generic} %samples"
    constants = loader.tile._asdict() | {
        "state_words": word_count(loader.operator.monoid.codes) if loader.operator else 0,
        "ignores_edge": not loader.stores and all(x.step == BROADCAST for x in loader.arrays[1:]),
    }
    for name, value in constants.items():
        gpu_loader.write_constant(module, f"dpreduce_{name}", int(value))
    head = f"{convention} void @dpreduce_prefetch({cursor}, i64 %column) {gpu_loader.INLINE}"
    with module.function(head):
        if module.dialect.is_ptx:
            _prefetch(inputs)
        module.do("ret void")
    for count in counts:
        head = f"{convention} void @dpreduce_take_{count}({arguments}) {gpu_loader.INLINE}"
        with module.function(head):
            _take(inputs, count)
            module.do("ret void")


def _prefetch(inputs: Inputs) -> None:
    module, loader, memory = inputs.module, inputs.loader, inputs.module.dialect.memory
    for k, access in enumerate(loader.arrays[1 : loader.reads], 1):
        is_shared = access.down == BROADCAST and access.step != BROADCAST
        if is_shared and not inputs.holds_positions(k) and not loader.seams_of(k):
            offset = module.index("mul", "%column", inputs.line_stride(k))
            at = inputs.moved(k, gpu_loader.start_of(inputs, k), offset)
            module.do(f'call void asm sideeffect "prefetch.global.L1 [$0];", "l"({memory} {at})')


def _take(inputs: Inputs, count: int) -> None:
    module, loader, width = inputs.module, inputs.loader, min(inputs.loader.width, count)
    code, size = loader.arrays[0].code, size_of(loader.arrays[0].code)
    values = [
        module.load(type_of(code), module.dialect.generic, "%values", j * size, size)
        for j in range(count)
    ]
    lines = [_line_starts(inputs, k, count // width) for k in range(len(loader.arrays))]
    evaluations = gpu_loader.read_lines(inputs, lines, count, values)
    evaluate_all(module, evaluations, [*loader.parts, *itertools.chain(*loader.stores)])
    room = loader.operator and loader.operator.words
    gpu_loader.put_samples(module, evaluations, loader.parts, room)
    gpu_loader.store_lines(inputs, lines, evaluations)


def _line_starts(inputs: Inputs, array: int, lines: int) -> list[str]:
    module, stride = inputs.module, inputs.line_stride(array)
    down = module.index("mul", "%row", inputs.run_stride(array))
    offset = module.plus_product(down, "%column", stride)
    first = inputs.moved(array, gpu_loader.start_of(inputs, array), offset)
    if inputs.loader.arrays[array].step == BROADCAST:
        return [first] * lines
    pitch = module.index("mul", "%gap", stride)
    return [inputs.moved(array, first, module.index("mul", pitch, line)) for line in range(lines)]
