"""Runs plans in the extension's own SIMD loops and threads."""

import functools
import math
from collections.abc import Iterator, Sequence

from dpreduce import _native
from dpreduce._arrays.base import Allocator, View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import BoundKernel, Places, Scalars, Step, largest_workspace
from dpreduce._backends.processor import processor_kind
from dpreduce._core.codes import Types
from dpreduce._core.devices import Device
from dpreduce._core.options import Options
from dpreduce._kernels.catalogue import LOADED, MERGE, Kernel, kernel_name
from dpreduce._kernels.dispatch import Dispatch, pack_words
from dpreduce._kernels.images import host_loader

CGROUP_QUOTA = "/sys/fs/cgroup/cpu.max"
_NO_CODE = 0, 0, (), 0


def instruction_sets(options: Options) -> list[str]:
    """Those that a call may use, best first."""
    available = _native.instruction_sets()
    if options.instruction_set not in (None, *available):
        raise ValueError(f"this processor cannot run {options.instruction_set}")
    return available[available.index(options.instruction_set or available[0]) :]


@functools.cache
def _quota() -> int | None:
    """A container may see every processor of its machine, yet be paid for only a few."""
    try:
        with open(CGROUP_QUOTA) as limits:
            quota, period = limits.read().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):
        return None


def default_threads() -> int:
    allowed = _native.available_threads()
    return min(allowed, _quota() or allowed)


def state_bytes(operator: str, value: str) -> int:
    """Of an operator whose loops are compiled."""
    return _native.state_bytes(f"baseline/{kernel_name(operator, Types(value, value), MERGE)}")


def describe(place: None, options: Options) -> Device:
    name = f"the CPU ({instruction_sets(options)[0]})"
    return Device(name, "cpu", default_threads(), processor=processor_kind())


def targets(work_groups: bool, options: Options) -> tuple[str, ...]:
    return (*instruction_sets(options)[:-1], _native.baseline_target)


def bind(dispatch: Dispatch, place: None, options: Options) -> BoundKernel:
    return HostKernel(dispatch, options)


def steps(launches: Sequence[tuple["HostKernel", Places, Scalars]], like: View) -> Iterator[Step]:
    for kernel, operands, scalars in launches:
        threads = kernel.thread_count if kernel.threads > 1 else None
        yield Step(operands, scalars, None, kernel.call, threads, kernel.has_workspace)


def workspace(kernels: Sequence[BoundKernel], like: View) -> Allocator:
    return NUMPY.scratch_allocator(largest_workspace(kernels).partial_bytes, like)


class HostKernel(BoundKernel):
    def __init__(self, dispatch: Dispatch, options: Options) -> None:
        super().__init__(dispatch)
        sets = instruction_sets(options)
        operator, (element, value), kind = Kernel.named(dispatch.kernel)
        # A loop that reads the operator's own type also takes a loader.
        kernel = kernel_name(operator, Types(value if element == LOADED else element, value), kind)
        loop = next(filter(_native.has_loop, (f"{name}/{kernel}" for name in sets)))
        compiled = host_loader(dispatch.loader, sets[0]) if dispatch.loader else _NO_CODE
        loader, steps, code, _ = compiled
        words = pack_words(dispatch.words)
        self.call = _native.HostCall(
            loop, dispatch.shifts, dispatch.passes, dispatch.table, loader, steps, words, code
        )
        jobs = max((groups for _, groups, _ in dispatch.passes), default=1)
        self.threads = min(options.threads or jobs, jobs)

    def thread_count(self) -> int:
        """Affinity can change between calls."""
        return 1 if self.threads == 1 else min(self.threads, default_threads())
