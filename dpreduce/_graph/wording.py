"""How `explain` writes what a kernel computes."""

from collections.abc import Sequence

from dpreduce._core.dtypes import dtype_of, name_of
from dpreduce._graph.graph import Node
from dpreduce._graph.operations import CAST, KNOWN_POWER

LONGEST = 100
_NAMES = (
    "add subtract multiply divide floor_divide remainder power less less_equal greater "
    "greater_equal equal not_equal bitwise_and bitwise_or bitwise_xor left_shift right_shift"
)
_SYMBOLS = "+ - * / // % ** < <= > >= == != & | ^ << >>"
_OPERATORS = dict(zip(_NAMES.split(), _SYMBOLS.split(), strict=True))


def formula(node: Node, operands: Sequence[str]) -> str:
    """Views are left out. A number is written as its word's index between dollar signs."""
    if sum(map(len, operands)) > LONGEST:
        operands = [text if len(text) < LONGEST // 4 else "..." for text in operands]
    if node.operation == KNOWN_POWER:
        return f"({operands[0]} ** {node.detail:g})"
    if symbol := _OPERATORS.get(node.operation):
        return f"({operands[0]} {symbol} {operands[1]})"
    return call(
        name_of(dtype_of(node.code)) if node.operation == CAST else node.operation, operands
    )


def call(name: str, operands: Sequence[str]) -> str:
    return f"{name}({', '.join(map(bare, operands))})"


def bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") else text
