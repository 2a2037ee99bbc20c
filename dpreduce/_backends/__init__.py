"""One module for each way to run a kernel. A back end is imported when it is first needed."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from dpreduce._arrays.base import View
from dpreduce._core.devices import Device
from dpreduce._core.fork import imported
from dpreduce._core.options import Options
from dpreduce._kernels.dispatch import Dispatch

# Takes the kernel's arrays, with its output last, and the call's scalars.
Launch = Callable[[Sequence[View], bytes], None]


class Backend(Protocol):
    def describe(self, place: Any, options: Options) -> Device: ...

    def targets(self, work_groups: bool, options: Options) -> tuple[str, ...]:
        """Where the catalogue lists the kernels that it may run, best first."""

    def bind(self, dispatch: Dispatch, place: Any, options: Options) -> Launch: ...


def load_backend(name: str) -> Backend:
    return cast(Backend, imported(f"{__name__}.{name}"))
