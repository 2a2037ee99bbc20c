"""Generates a GPU's loader: the functions behind Cursor in loader.hpp."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from dpreduce._core.codes import size_of
from dpreduce._kernels.evaluate import Evaluation, stored_code
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.hopeful import evaluate_all
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import BROADCAST, CACHE_LINE_BYTES, LINE_BYTES, Access, Loader

INLINE = "alwaysinline nounwind"


def write_loader(module: Module, loader: Loader, target: str, counts: Iterable[int]) -> None:
    """`counts` are the numbers of samples that the kernel loads at once."""
    inputs, (generic, memory, convention, *_) = Inputs(module, loader, target), module.dialect
    cursor = write_cursor(inputs)
    write_constant(module, "dpreduce_in_blocks", int(loader.in_blocks))

    with module.function(f"{convention} i32 @dpreduce_head({cursor}) {INLINE}"):
        head = "0"
        if whole := {size_of(x.code): k for k, x in enumerate(loader.arrays) if x.whole_lines}:
            address = module.let(f"ptrtoint {memory} {start_of(inputs, whole[max(whole)])} to i64")
            gap = module.index(
                "and", module.index("sub", 0, address), loader.width * max(whole) - 1
            )
            head = module.index("lshr", gap, max(whole).bit_length() - 1)
        elif loader.aligns_stores:
            # The offset and not the address, so that no allocation can change a sum's order.
            offset = module.load("i64", generic, "%offsets", 8 * (len(loader.arrays) - 1))
            gap = module.index("and", module.index("sub", 0, offset), CACHE_LINE_BYTES - 1)
            head = module.index("lshr", gap, size_of(loader.arrays[-1].code).bit_length() - 1)
        module.do(f"ret i32 {module.let(f'trunc i64 {head} to i32')}")

    arguments = f"{cursor}, i64 %index, i64 %gap, i32 %count, i64 %down, {generic} %samples"
    for count in counts:
        with module.function(f"{convention} void @dpreduce_load_{count}({arguments}) {INLINE}"):
            width = min(loader.width, count)
            find = _starts_across if loader.columns else _starts_along
            lines = [find(inputs, k, count, width) for k in range(len(loader.arrays))]
            evaluations = read_lines(inputs, lines, count)
            evaluate_all(module, evaluations, [*loader.parts, *itertools.chain(*loader.stores)])
            put_samples(
                module, evaluations, loader.parts, loader.operator and loader.operator.words
            )
            store_lines(inputs, lines, evaluations)
            module.do("ret void")


def write_cursor(inputs: Inputs) -> str:
    """What a map's loader has too. Returns the arguments that stand for a cursor."""
    module, (generic, _, convention, *_) = inputs.module, inputs.module.dialect
    cursor = f"{generic} %inputs, {generic} %offsets"
    write_constant(module, "dpreduce_width", inputs.loader.width)
    with module.function(f"{convention} void @dpreduce_seek({cursor}, i64 %position) {INLINE}"):
        sample = "%position" if inputs.loader.frame else inputs.samples_in("%position")
        for array, offset in enumerate(inputs.seek(sample)[1]):
            module.store(f"i64 {offset}", generic, "%offsets", 8 * array)
        module.do("ret void")
    return cursor


def write_constant(module: Module, name: str, value: int) -> None:
    with module.function(f"{module.dialect.convention} i32 @{name}() {INLINE}"):
        module.do(f"ret i32 {value}")


def start_of(inputs: Inputs, array: int) -> str:
    offset = inputs.module.load("i64", inputs.module.dialect.generic, "%offsets", 8 * array)
    return inputs.moved(array, inputs.array(array), offset)


def _starts_along(inputs: Inputs, array: int, count: int, width: int) -> list[str]:
    module, stride = inputs.module, inputs.line_stride(array)
    starts = [inputs.moved(array, start_of(inputs, array), module.index("mul", "%index", stride))]
    if inputs.loader.arrays[array].step == BROADCAST:
        return starts * (count // width)
    pitch = module.index("mul", "%gap", stride)
    for _ in range(1, count // width):
        starts.append(inputs.moved(array, starts[-1], pitch))
    return starts


def _starts_across(inputs: Inputs, array: int, count: int, width: int) -> list[str]:
    module, columns, access = inputs.module, inputs.loader.columns, inputs.loader.arrays[array]
    top = module.index("mul", "%index", inputs.run_stride(array))
    starts = [inputs.moved(array, start_of(inputs, array), top)]
    pitch = module.index("mul", "%gap", inputs.line_stride(array))
    for line in range(1, columns // width):
        # A missing column repeats the first.
        exists = module.let(f"icmp sgt i32 %count, {line}")
        offset = module.choose(exists, module.index("mul", pitch, line), 0)
        starts.append(
            starts[0] if access.step == BROADCAST else inputs.moved(array, starts[0], offset)
        )
    row, down = list(starts), module.index("mul", "%down", inputs.run_stride(array))
    for _ in range(1, count // columns):
        if access.down != BROADCAST:
            moved = {at: inputs.moved(array, at, down) for at in dict.fromkeys(row)}
            row = [moved[at] for at in row]
        starts += row
    return starts


def read_lines(
    inputs: Inputs, lines: Sequence[Sequence[str]], count: int, given: Sequence[str] = ()
) -> list[Evaluation]:
    """One for each of so many samples, given where each array's lines start. All loads come first,
    so that they are in flight together, and so that a map can store to what it reads. The first
    array is not read if its elements are `given`."""
    module, loader = inputs.module, inputs.loader
    stored = [[[x] for x in given]] if given else []
    for array in range(len(stored), loader.reads):
        if loader.arrays[array].whole_blocks:
            rows = _whole_line(
                module, lines[array][0], loader.arrays[array], count // loader.columns
            )
            stored.append([element for element in rows for _ in range(loader.columns)])
            continue
        needed = array, *(seam.positions for seam in loader.seams_of(array))
        starts = list(zip(*(lines[k] for k in needed), strict=True))
        width = count // len(starts)
        loaded = {
            at: _read_line(inputs, array, dict(zip(needed, at, strict=True)), width)
            for at in dict.fromkeys(starts)
        }
        stored.append([element for at in starts for element in loaded[at]])
    return [
        Evaluation(module, 1, loader.arrays, [own[j] for own in stored], inputs.number)
        for j in range(count)
    ]


def put_samples(
    module: Module,
    evaluations: Sequence[Evaluation],
    parts: Sequence[Expression],
    room: int | None = None,
) -> None:
    """A sample may have room for more parts than these."""
    for (j, evaluate), (k, part) in itertools.product(enumerate(evaluations), enumerate(parts)):
        value, size = f"{type_of(part.code)} {evaluate(part)}", size_of(part.code)
        offset = (j * (room or len(parts)) + k) * size
        module.store(value, module.dialect.generic, "%samples", offset, size)


def store_lines(
    inputs: Inputs, lines: Sequence[Sequence[str]], evaluations: Sequence[Evaluation]
) -> None:
    for array, parts in enumerate(inputs.loader.stores, inputs.loader.reads):
        width = len(evaluations) // len(lines[array])
        for line, at in enumerate(lines[array]):
            own = evaluations[line * width : (line + 1) * width]
            _store_line(inputs, array, at, [[evaluate(x) for x in parts] for evaluate in own])


def _read_line(
    inputs: Inputs, array: int, starts: Mapping[int, str], width: int
) -> list[list[str]]:
    """The parts of an array's element, for each sample. `starts` has the line's address in that
    array, and in the positions of its seams."""
    module, access, memory = (
        inputs.module,
        inputs.loader.arrays[array],
        inputs.module.dialect.memory,
    )
    code = stored_code(access)
    parts = range(0, size_of(access.code), size_of(code))
    if access.whole_lines:
        return _whole_line(module, starts[array], access, width)

    def element(j: int) -> list[str]:
        at = {
            k: inputs.moved(k, start, module.index("mul", j, inputs.line_stride(k)))
            for k, start in starts.items()
        }
        if inputs.holds_positions(array):
            return [at[array]]
        align = size_of(code) if access.aligned else 1
        offsets = (inputs.plus_jumps(str(part), array, at) for part in parts)
        return [module.load(type_of(code), memory, at[array], x, align) for x in offsets]

    is_still = all(inputs.loader.arrays[k].step == BROADCAST for k in starts)
    return [element(0)] * width if is_still else list(map(element, range(width)))


def _store_line(inputs: Inputs, array: int, at: str, elements: list[list[str]]) -> None:
    module, access, memory = (
        inputs.module,
        inputs.loader.arrays[array],
        inputs.module.dialect.memory,
    )
    code, size = stored_code(access), size_of(stored_code(access))
    values = [part for parts in elements for part in parts]
    if access.whole_lines and len(values) > 1:
        count = min(len(values), LINE_BYTES // size)
        for first in range(0, len(values), count):
            line = module.vector(values[first : first + count], code, count)
            module.store(f"{type_of(code, count)} {line}", memory, at, first * size, count * size)
        return
    align = size if access.aligned else 1
    for j, parts in enumerate(elements):
        start = module.moved(memory, at, module.index("mul", j, inputs.line_stride(array)))
        for k, part in enumerate(parts):
            module.store(f"{type_of(code)} {part}", memory, start, k * size, align)


def _whole_line(module: Module, at: str, access: Access, width: int) -> list[list[str]]:
    """The parts of so many elements. Narrow ones stay packed in words while they are in flight."""
    code, values = stored_code(access), []
    size = size_of(code)
    parts = size_of(access.code) // size
    count = width * parts
    load_bytes = min(count * size, LINE_BYTES)
    word = code if size >= 4 else f"u{min(load_bytes, 4)}"
    words = load_bytes // size_of(word)
    for offset in range(0, count * size, load_bytes):
        line = module.load(type_of(word, words), module.dialect.memory, at, offset, load_bytes)
        for k in range(words):
            one = module.lane(line, word, words, k)
            if word == code:
                values.append(one)
                continue
            for shift in range(0, 8 * size_of(word), 8 * size):
                low = module.let(f"lshr {type_of(word)} {one}, {shift}")
                values.append(module.let(f"trunc {type_of(word)} {low} to {type_of(code)}"))
    return [values[j : j + parts] for j in range(0, count, parts)]
