"""Makes the output of DPC++'s llvm-spirv valid. `spirv-val` refuses it for three reasons."""

import array
from collections.abc import Iterator

HEADER_WORDS = 5
OP_EXTENSION, OP_ENTRY_POINT, OP_CAPABILITY, OP_VARIABLE = 10, 15, 17, 59
OP_LOOP_MERGE, OP_LOOP_CONTROL, LOOP_CONTROL_CAPABILITY = 246, 5887, 5886
LOOP_CONTROL_EXTENSION = b"SPV_INTEL_unstructured_loop_controls"
OP_PHI, OP_LABEL = 245, 248
FUNCTION_STORAGE = 7
LISTS_EVERY_VARIABLE = 0x10400  # the version from which an entry point does

Instruction = tuple[int, list[int]]


def mended(module: bytes) -> bytes:
    words = array.array("I", module)
    listed = _with_loop_controls(_with_phis_first(_instructions(words)))
    if words[1] >= LISTS_EVERY_VARIABLE:
        _complete_the_interface(listed)
    del words[HEADER_WORDS:]
    for opcode, operands in listed:
        words.extend([len(operands) + 1 << 16 | opcode, *operands])
    return words.tobytes()


def _instructions(words: "array.array[int]") -> Iterator[Instruction]:
    at = HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        yield opcode, words[at + 1 : at + length].tolist()
        at += length


def _with_phis_first(instructions: Iterator[Instruction]) -> list[Instruction]:
    """A phi that is a loop's condition comes out at the end of its block."""
    listed: list[Instruction] = []
    after_phis = 0
    for instruction in instructions:
        if instruction[0] == OP_PHI:
            listed.insert(after_phis, instruction)
            after_phis += 1
        else:
            listed.append(instruction)
            after_phis = len(listed) if instruction[0] == OP_LABEL else after_phis
    return listed


def _with_loop_controls(listed: list[Instruction]) -> list[Instruction]:
    """OpLoopMerge carries the hints to unroll, but names the wrong blocks. Intel's instruction for
    those hints names none."""
    if all(opcode != OP_LOOP_MERGE for opcode, _ in listed):
        return listed
    # Some loops have it many times over.
    listed = [
        (OP_LOOP_CONTROL, operands[2:]) if opcode == OP_LOOP_MERGE else (opcode, operands)
        for at, (opcode, operands) in enumerate(listed)
        if opcode != OP_LOOP_MERGE or listed[at + 1][0] != OP_LOOP_MERGE
    ]
    name = LOOP_CONTROL_EXTENSION + bytes(4 - len(LOOP_CONTROL_EXTENSION) % 4)
    at = sum(opcode == OP_CAPABILITY for opcode, _ in listed)
    listed[at:at] = [
        (OP_CAPABILITY, [LOOP_CONTROL_CAPABILITY]),
        (OP_EXTENSION, array.array("I", name).tolist()),
    ]
    return listed


def _complete_the_interface(listed: list[Instruction]) -> None:
    """The entry point lists its built-ins, but not its local memory or constants."""
    variables = [x[1] for opcode, x in listed if opcode == OP_VARIABLE and x[2] != FUNCTION_STORAGE]
    for opcode, operands in listed:
        if opcode == OP_ENTRY_POINT:
            # The last word of its name is the first whose highest byte is zero.
            end = next(at for at in range(2, len(operands)) if not operands[at] >> 24)
            operands[end + 1 :] = variables
