"""How `explain` writes what a kernel computes."""

from collections.abc import Sequence
from string import ascii_letters

from dpreduce._core.dtypes import name_of
from dpreduce._graph.node import Contraction, Shape, Step
from dpreduce._graph.operations import CAST, KNOWN_POWER
from dpreduce._plans.scan.prepare import ScanRequest

LONGEST = 100
_NAMES = (
    "add subtract multiply divide floor_divide remainder power less less_equal greater "
    "greater_equal equal not_equal bitwise_and bitwise_or bitwise_xor left_shift right_shift"
)
_SYMBOLS = "+ - * / // % ** < <= > >= == != & | ^ << >>"
_OPERATORS = dict(zip(_NAMES.split(), _SYMBOLS.split(), strict=True))


def formula(step: Step, operands: Sequence[str]) -> str:
    """A number is written as its word's index between dollar signs."""
    if sum(map(len, operands)) > LONGEST:
        operands = [text if len(text) < LONGEST // 4 else "..." for text in operands]
    if step.operation == KNOWN_POWER:
        return f"({operands[0]} ** {step.detail[1]:g})"
    if symbol := _OPERATORS.get(step.operation):
        return f"({operands[0]} {symbol} {operands[1]})"
    return call(name_of(step.form.dtype) if step.operation == CAST else step.operation, operands)


def running(request: ScanRequest, operands: Sequence[str]) -> str:
    reduction, axis, reverse, _, window, *_ = request
    names = ", ".join(x.request.rule.name for x in reduction.joined) or reduction.rule.name
    arguments = f"{names}, axis={axis}" + ", reversed" * reverse
    if window:
        return call("moving", [*operands, f"{window.size}, {arguments}"])
    return call("scan", [*operands, arguments])


def multiplied(contraction: Contraction, rank: int, operands: Sequence[str]) -> str:
    """The result has so many axes."""
    if contraction.differences:
        return call("squared_distances", operands)
    if contraction.labels == ((0, 2), (2, 1)) and rank == 2:
        return " @ ".join(operands)
    letters = ascii_letters * 2
    inputs = ",".join("".join(letters[x] for x in own) for own in contraction.labels)
    return call("einsum", [f"'{inputs}->{letters[:rank]}'", *operands])


def call(name: str, operands: Sequence[str]) -> str:
    return f"{name}({', '.join(map(bare, operands))})"


def subscript(whole: Shape, start: Sequence[int], shape: Shape, moves: Sequence[Shape]) -> str:
    """How Python would index an array of the shape `whole` for a view. `start` is the index of the
    view's first element, and `moves` has the change of index along each of the view's axes."""
    if shape == whole and all(move[d] == 1 for d, move in enumerate(moves) if shape[d] > 1):
        return ""
    entries, walked = [[str(index)] for index in start], list[int]()
    leading = last = list[str]()
    for size, move in zip(shape, moves, strict=True):
        match [axis for axis, step in enumerate(move) if step]:
            case []:
                last.append("None")
            case [axis] if axis not in walked:
                first, step = start[axis], move[axis]
                own, full = range(first, first + size * step, step), range(whole[axis])[::step]
                stop = (
                    own.stop - whole[axis] if 0 < whole[axis] - own.stop <= 2 < size else own.stop
                )
                text = f"{first}" * (first != full.start) + ":" + f"{stop}" * (own[-1] != full[-1])
                last = entries[axis] = [text + f":{step}" * (step != 1)]
                walked.append(axis)
            case _:
                return f"[as {list(shape)}]"
    key = [*leading, *(text for entry in entries for text in entry)]
    return f"[{', '.join(key)}]" * (set(key) != {":"}) + ".T" * (walked != sorted(walked))


def bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") and text.endswith(")") else text
