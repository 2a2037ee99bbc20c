"""One module for each way to run a kernel. A back end is imported when it is first needed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

from dpreduce import _native
from dpreduce._arrays.base import View
from dpreduce._core.devices import Device
from dpreduce._core.fork import imported
from dpreduce._core.options import Options
from dpreduce._kernels.dispatch import Dispatch

# Takes the kernel's arrays, with its output last, and the call's scalars.
Launch = Callable[[Sequence[View], bytes], None]


class ByAddress(NamedTuple):
    """A launch as replay.hpp makes it. A function takes addresses and scalars, and may decline."""

    target: _native.HostCall | _native.CudaCall | Callable[[Sequence[int], bytes], bool]
    partial_bytes: int = 0
    thread_count: Callable[[], int] | None = None  # None for one thread
    stream: Callable[[], int] | None = None  # of a CudaCall
    null_pointers: int = 0  # that follow its arrays


@runtime_checkable
class Replayable(Protocol):
    def by_address(self, kind: Any) -> ByAddress | None:
        """None if the launch needs views of its arrays."""


class Backend(Protocol):
    def describe(self, place: Any, options: Options) -> Device: ...

    def targets(self, work_groups: bool, options: Options) -> tuple[str, ...]:
        """Where the catalogue lists the kernels that it may run, best first."""

    def bind(self, dispatch: Dispatch, place: Any, options: Options) -> Launch: ...


def load_backend(name: str) -> Backend:
    return cast(Backend, imported(f"{__name__}.{name}"))
