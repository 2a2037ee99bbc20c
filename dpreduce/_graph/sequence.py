"""Puts a schedule's kernels in order, merges those that can be one, and finds them memory."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from dpreduce._graph.kernels import Kernel, Schedule, fits
from dpreduce._graph.values import contents

NEIGHBOURS = 8  # that a map tries to join


def buffers_read(kernel: Kernel) -> set[str]:
    return {read.buffer for read in contents(kernel.numbers()).reads}


def in_sequence(schedule: Schedule, results: Iterable[str]) -> list[Kernel]:
    """Kernels of one level do not depend on each other. Those that no result needs are dropped."""
    makers = {name: kernel for kernel in schedule.kernels for name in kernel.written()}
    levels: dict[Kernel, int] = {}
    pending = [makers[name] for name in results]
    while pending:
        needed = [makers[name] for name in buffers_read(pending[-1]) if name in makers]
        if missing := [kernel for kernel in needed if kernel not in levels]:
            pending += missing
        else:
            levels[pending.pop()] = 1 + max((levels[kernel] for kernel in needed), default=0)
    merged: dict[int, list[Kernel]] = defaultdict(list)
    for kernel in sorted(schedule.kernels, key=lambda kernel: not kernel.reduction):
        if kernel not in levels:
            continue
        same = merged[levels[kernel]]
        if host := next((other for other in same[-NEIGHBOURS:] if _can_join(kernel, other)), None):
            host.stores += kernel.stores
        else:
            same.append(kernel)
    return [kernel for level in sorted(merged) for kernel in merged[level]]


def _can_join(kernel: Kernel, host: Kernel) -> bool:
    """A reduction's loader can store too, which pays if it reads the same arrays."""
    if kernel.reduction or kernel.scan or host.scan or kernel.phases not in ((), host.phases):
        return False
    if (kernel.shape, kernel.order) != (host.shape, host.order):
        return False
    if host.reduction and buffers_read(kernel).isdisjoint(buffers_read(host)):
        return False
    together = contents([*kernel.numbers(), *host.numbers()])
    return fits(together, len(kernel.stores) + len(host.stores))


def shared_scratch(
    schedule: Schedule, kernels: Sequence[Kernel], results: Collection[str]
) -> dict[str, str]:
    """For each buffer that is no result, the one whose memory it takes: itself, or an earlier one
    of its size that is no longer read."""
    last_reader = {name: kernel for kernel in kernels for name in buffers_read(kernel)}
    homes: dict[str, str] = {}
    free: dict[int, list[str]] = defaultdict(list)
    for kernel in kernels:
        for name in (name for name in kernel.written() if name not in results):
            vacant = free[schedule.buffers[name].size]
            homes[name] = vacant.pop() if vacant else name
        for name in sorted(buffers_read(kernel)):
            if name in homes and last_reader[name] is kernel:
                free[schedule.buffers[name].size].append(homes[name])
    return homes
