"""What a stretch of a traced function computes, less its data."""

from typing import Any, NamedTuple, Protocol

from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import KernelStep, Site

# The operations that are not elementwise, each with what its `detail` is.
INPUT = "input"  # the array's name
NUMBER = "number"  # the first of its words among the call's scalars
REDUCE = "reduce"  # a Reduction. Reduced axes stay, with a size of one
SCAN = "scan"  # a Running
INDEX = "index"  # for each axis, an integer or a range, with None for a new axis
TRANSPOSE = "transpose"  # the axes
DIAGONAL = "diagonal"  # None. It is that of the last two axes, which have one size
BROADCAST, RESHAPE = "broadcast", "reshape"  # None
VIEWS = (INDEX, TRANSPOSE, DIAGONAL, BROADCAST, RESHAPE)

Shape = tuple[int, ...]


class Reduction(NamedTuple):
    request: ReduceRequest
    roles: tuple[str, ...]  # of the operands, which have one shape
    axes: frozenset[int]


class Running(Protocol):
    """A scan or a moving window along one axis. The family of scans provides it."""

    @property
    def text(self) -> tuple[str, str]:
        """Its function, and the arguments after the array."""

    def bound(
        self, site: Site, operand: Description, computed: Computed, target: Description
    ) -> tuple[Plan, KernelStep | None]:
        """The kernel takes a frame's buffers first. The second of those is the plan's scratch."""


class Node(NamedTuple):
    """An elementwise operation broadcasts its operands, which already have the right types."""

    operation: str
    code: str
    shape: Shape
    operands: tuple[int, ...] = ()  # the numbers of earlier nodes
    detail: Any = None


class Graph(NamedTuple):
    nodes: tuple[Node, ...]
    results: tuple[int, ...]  # each becomes a new array
