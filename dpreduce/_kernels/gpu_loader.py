"""Generates a GPU's loader: the functions behind Cursor in loader.hpp."""

from collections.abc import Iterable

from dpreduce._core.codes import size_of
from dpreduce._kernels.evaluate import Evaluation, stored_code
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.ir import Module, type_of
from dpreduce._kernels.loader import BROADCAST, LINE_BYTES, Loader


def write_loader(module: Module, loader: Loader, target: str, counts: Iterable[int]) -> None:
    """`counts` are the numbers of samples that the kernel loads at once."""
    inputs, (generic, memory, convention, *_) = Inputs(module, loader, target), module.dialect
    cursor, inline = f"{generic} %inputs, {generic} %offsets", "alwaysinline nounwind"

    with module.function(f"{convention} i32 @dpreduce_width() {inline}"):
        module.do(f"ret i32 {loader.width}")

    with module.function(f"{convention} void @dpreduce_seek({cursor}, i64 %position) {inline}"):
        for array, offset in enumerate(inputs.seek(inputs.samples_in("%position"))[1]):
            module.store(f"i64 {offset}", generic, "%offsets", 8 * array)
        module.do("ret void")

    with module.function(f"{convention} i32 @dpreduce_head({cursor}) {inline}"):
        head = "0"
        if whole := {size_of(x.code): k for k, x in enumerate(loader.arrays) if x.whole_lines}:
            address = module.let(f"ptrtoint {memory} {_start(inputs, whole[max(whole)])} to i64")
            gap = module.index("and", module.index("sub", 0, address), LINE_BYTES - 1)
            head = module.index("lshr", gap, max(whole).bit_length() - 1)
        module.do(f"ret i32 {module.let(f'trunc i64 {head} to i32')}")

    arguments = f"{cursor}, i64 %index, i64 %gap, i32 %count, {generic} %samples"
    for count in counts:
        with module.function(f"{convention} void @dpreduce_load_{count}({arguments}) {inline}"):
            _write_load(inputs, count)
            module.do("ret void")


def _start(inputs: Inputs, array: int) -> str:
    module, (generic, memory, *_) = inputs.module, inputs.module.dialect
    return module.moved(
        memory, inputs.array(array), module.load("i64", generic, "%offsets", 8 * array)
    )


def _write_load(inputs: Inputs, count: int) -> None:
    """All loads come first, so that they are in flight together."""
    module, loader, width = inputs.module, inputs.loader, min(inputs.loader.width, count)
    stored = [_read(inputs, array, count // width, width) for array in range(len(loader.arrays))]
    for j in range(count):
        evaluate = Evaluation(module, 1, loader.arrays, [own[j] for own in stored], inputs.word)
        for k, part in enumerate(loader.parts, j * len(loader.parts)):
            value = f"{type_of(part.code)} {evaluate(part)}"
            module.store(value, module.dialect.generic, "%samples", k * loader.unit, loader.unit)


def _read(inputs: Inputs, array: int, lines: int, width: int) -> list[list[str]]:
    """The parts of an array's element, for each sample."""
    module, loader, memory = inputs.module, inputs.loader, inputs.module.dialect.memory
    access, stride = loader.arrays[array], inputs.line_stride(array)
    code = stored_code(access)
    parts, align = (
        range(0, size_of(access.code), size_of(code)),
        size_of(code) if access.aligned else 1,
    )
    run_stride = inputs.word(loader.run_stride(array)) if loader.across else stride
    first = module.moved(memory, _start(inputs, array), module.index("mul", "%index", run_stride))

    def element(at: str) -> list[str]:
        return [module.load(type_of(code), memory, at, offset, align) for offset in parts]

    if access.step == BROADCAST:
        return [element(first)] * (lines * width)
    found, at, pitch = [], first, module.index("mul", "%gap", stride)
    for line in range(lines):
        if line and loader.across:
            # A missing column repeats the first.
            exists = module.let(f"icmp sgt i32 %count, {line}")
            at = module.moved(
                memory, first, module.choose(exists, module.index("mul", pitch, line), 0)
            )
        elif line:
            at = module.moved(memory, at, pitch)
        if access.whole_lines:
            values = _whole_line(module, at, code, width * len(parts))
            found += [values[j : j + len(parts)] for j in range(0, len(values), len(parts))]
        else:
            found += [
                element(module.moved(memory, at, module.index("mul", j, stride)))
                for j in range(width)
            ]
    return found


def _whole_line(module: Module, at: str, code: str, count: int) -> list[str]:
    """Narrow elements stay packed in words while their load is in flight."""
    size, values = size_of(code), []
    load_bytes = min(count * size, LINE_BYTES)
    word = code if size >= 4 else f"u{min(load_bytes, 4)}"
    words = load_bytes // size_of(word)
    for offset in range(0, count * size, load_bytes):
        line = module.load(type_of(word, words), module.dialect.memory, at, offset, load_bytes)
        for k in range(words):
            one = (
                line
                if words == 1
                else module.let(f"extractelement {type_of(word, words)} {line}, i32 {k}")
            )
            if word == code:
                values.append(one)
                continue
            for shift in range(0, 8 * size_of(word), 8 * size):
                low = module.let(f"lshr {type_of(word)} {one}, {shift}")
                values.append(module.let(f"trunc {type_of(word)} {low} to {type_of(code)}"))
    return values
