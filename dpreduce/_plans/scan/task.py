"""What the planners of scans and windows are given."""

from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._kernels.catalogue import Kernel
from dpreduce._kernels.framed_catalogue import SCANS, WINDOWS, running
from dpreduce._kernels.operators import OPERATORS

WHY_OF_WINDOWS = "each window is a suffix of one block, merged with a prefix of the next"


class Window(NamedTuple):
    """It reaches so many elements before and after its own."""

    before: int
    after: int
    min_count: int

    @property
    def size(self) -> int:
        return self.before + 1 + self.after

    def within(self, length: int) -> "Window":
        """The same along an axis of this length."""
        own = Window(min(self.before, length - 1), min(self.after, length - 1), self.min_count)
        return own._replace(min_count=min(self.min_count, own.size + 1))


class ScanTask(NamedTuple):
    """The samples are an array of outer x length x inner, and none of those is zero."""

    operator: str
    value: str
    outer: int
    length: int
    inner: int
    state_bytes: int
    window: Window | None
    longest: int  # the most elements behind one result
    carries: bool  # states go on to another launch, whose plan must lay them out alike
    leads: bool
    is_plain: bool  # there is no initial value, and results keep the operator's type
    is_packed: bool  # results lie side by side along the axis

    @property
    def kernel(self) -> Kernel:
        return running(self.operator, self.value, WINDOWS if self.window else SCANS)

    @property
    def element_bytes(self) -> int:
        """Of a window, with the part that says whether it counts."""
        return (OPERATORS[self.operator].parts + 1) * size_of(self.value)


def why_of_scan(pieces: int) -> str:
    if pieces == 1:
        return "each slice is read once, and its state runs along it"
    return "the slices are few and long, so their pieces are first reduced, and then scanned"
