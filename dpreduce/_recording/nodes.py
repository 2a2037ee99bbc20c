"""The graph as it grows. Its nodes are objects, so an array is freed once nothing refers to it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dpreduce._arrays.base import View
from dpreduce._core.codes import COMPLEX
from dpreduce._graph import graph


class Slot(NamedTuple):
    """A real array."""

    number: int
    real: Any
    view: View
    name: str


class Node:
    """As graph.Node. An input's detail is its Slot, and a number's its value or its Entry."""

    __slots__ = ("__weakref__", "code", "depth", "detail", "key", "operands", "operation", "shape")

    def __init__(
        self,
        operation: str,
        code: str,
        shape: tuple[int, ...],
        operands: tuple["Node", ...] = (),
        detail: Any = None,
    ) -> None:
        self.operation, self.code, self.shape = operation, code, shape
        self.operands, self.detail, self.key = operands, detail, None
        self.depth: int = 1 + max((x.depth for x in operands), default=0)

    def become_input(self, slot: Slot) -> None:
        self.operation, self.operands, self.detail = graph.INPUT, (), slot
        self.depth, self.key = 1, None


def in_order(roots: Iterable[Node]) -> list[Node]:
    done: dict[Node, None] = {}
    pending = [(x, False) for x in roots][::-1]
    while pending:
        node, opened = pending.pop()
        if opened:
            done[node] = None
        elif node not in done:
            pending += [(node, True), *((x, False) for x in reversed(node.operands))]
    return list(done)


class Flat(NamedTuple):
    graph: graph.Graph
    inputs: dict[str, Slot]
    numbers: list[tuple[Any, str]]


def flattened(results: Sequence[Node], first: Slot) -> Flat:
    """It has nothing in it that differs between equal graphs. Without an input, `first` is one."""
    places: dict[Node, int] = {}
    nodes, inputs, numbers, words = list[graph.Node](), dict[str, Slot](), [], 0
    for node in in_order(results):
        detail = node.detail
        if node.operation == graph.INPUT:
            inputs[detail := f"@{len(inputs)}@"] = node.detail
        elif node.operation == graph.NUMBER:
            numbers.append((node.detail, node.code))
            detail, words = words, words + 1 + (node.code in COMPLEX)
        operands = tuple([places[x] for x in node.operands])
        places[node] = len(nodes)
        nodes.append(graph.Node(node.operation, node.code, node.shape, operands, detail))
    whole = graph.Graph(tuple(nodes), tuple(places[node] for node in results))
    return Flat(whole, inputs or {"@0@": first}, numbers)
