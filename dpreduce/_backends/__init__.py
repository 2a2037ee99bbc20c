"""One module for each way to run a kernel. A back end is imported when it is first needed."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, cast

from dpreduce import _native
from dpreduce._arrays.base import View
from dpreduce._core.devices import Device
from dpreduce._core.fork import imported
from dpreduce._core.options import Options
from dpreduce._core.plan import Workspace
from dpreduce._kernels.dispatch import Dispatch

# A launch's own bytes, None for all the call's, or 8-byte words: each the number of one of the
# call's, or itself.
Scalars = bytes | tuple[int | bytes, ...] | None
# For each operand, the place of its array among those of a run, and the bytes to add.
Places = Sequence[tuple[int, int]]


class BoundKernel:
    """A kernel that a back end has made ready, with all its constant arguments."""

    def __init__(self, dispatch: Dispatch) -> None:
        self.workspace = dispatch.workspace or Workspace()
        self.has_workspace = any(self.workspace)


class Step(NamedTuple):
    """One turn of the loop in executable.hpp."""

    operands: Places
    scalars: Scalars
    # Takes the arrays, their addresses, the scalars and the workspace. It serves if `call` cannot.
    in_python: Callable[[list[Any], list[int], bytes, Any], None] | None
    call: _native.HostCall | _native.CudaCall | None = None
    setting: Callable[[], int] | None = None  # gives the stream, or more threads than one
    has_workspace: bool = False


def largest_workspace(kernels: Sequence[BoundKernel]) -> Workspace:
    return Workspace(*map(max, zip(*(x.workspace for x in kernels), strict=True)))


class Backend(Protocol):
    def describe(self, place: Any, options: Options) -> Device: ...

    def targets(self, work_groups: bool, options: Options) -> tuple[str, ...]:
        """Where the catalogue lists the kernels that it may run, best first."""

    def bind(self, dispatch: Dispatch, place: Any, options: Options) -> BoundKernel: ...

    def steps(self, launches: Sequence[tuple[Any, Places, Scalars]], like: View) -> Iterable[Step]:
        """For consecutive launches of its own kernels."""

    def workspace(self, kernels: Sequence[Any], like: View) -> tuple[Callable[[], Any], Any]:
        """An allocator of the memory that these kernels, which all need some, use in turn."""


def load_backend(name: str) -> Backend:
    return cast(Backend, imported(f"{__name__}.{name}"))
