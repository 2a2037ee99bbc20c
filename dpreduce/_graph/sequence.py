"""Puts a schedule's kernels in order, merges those that can be one, and finds them memory."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence

from dpreduce._core.codes import size_of
from dpreduce._graph import values
from dpreduce._graph.kernels import Loop, Schedule, fits
from dpreduce._graph.node import Shape
from dpreduce._graph.values import Read, Value, contents

NEIGHBOURS = 8  # that a map tries to join
# Maps that read nothing in common save only a launch together, and a large kernel builds slowly.
MOST_UNRELATED_STORES = 4
Overlaps = Container[tuple[str, str]]


def buffers_read(kernel: Loop) -> set[str]:
    return {read.buffer for read in contents(kernel.numbers()).reads}


def levels(kernels: Sequence[Loop], results: Iterable[str]) -> dict[Loop, int]:
    """The kernels that these buffers need, in an order in which they can run. Those of one level do
    not depend on each other."""
    makers: dict[str, list[Loop]] = defaultdict(list)
    for kernel in kernels:
        for name in kernel.written():
            makers[name].append(kernel)
    found: dict[Loop, int] = {}
    pending = [kernel for name in results for kernel in makers[name]]
    while pending:
        needed = [kernel for name in buffers_read(pending[-1]) for kernel in makers[name]]
        if missing := [kernel for kernel in needed if kernel not in found]:
            pending += missing
        else:
            found[pending.pop()] = 1 + max((found[kernel] for kernel in needed), default=0)
    ordered = sorted((x for x in kernels if x in found), key=found.__getitem__)
    return {x: found[x] for x in ordered}


def in_sequence(schedule: Schedule, results: Iterable[str], overlaps: Overlaps) -> list[Loop]:
    """Kernels that nothing needs are dropped."""
    written_from = (name for write in schedule.writes for name in buffers_read(write))
    level_of = levels(schedule.kernels, [*results, *written_from])
    merged: dict[int, list[Loop]] = defaultdict(list)
    for kernel in sorted(schedule.kernels, key=lambda kernel: not kernel.reduction):
        if kernel in level_of:
            same = merged[level_of[kernel]]
            if not any(_joins(kernel, host) for host in same[-NEIGHBOURS:]):
                same.append(kernel)
    kernels = [kernel for level in sorted(merged) for kernel in merged[level]]
    for write in schedule.writes:
        _add_write(kernels, write, overlaps)
    return kernels


def _add_write(kernels: list[Loop], write: Loop, overlaps: Overlaps) -> None:
    """A write joins an earlier map, unless a kernel from there on makes what it reads, or needs the
    elements that it overwrites. The map itself may read each element just before it is written."""
    needed, target = buffers_read(write), write.written()[0]
    for host in kernels[: -NEIGHBOURS - 1 : -1]:
        if not needed.isdisjoint(host.written()):
            break
        old = {x for x in contents(host.numbers()).reads if (target, x.buffer) in overlaps}
        stores = None if host.reduction or host.phases else _in_axes_of(host, write)
        if stores and old <= {stores[0][0]} and _joins(write, host):
            return
        if old:
            break
    kernels.append(write)


def _joins(kernel: Loop, host: Loop) -> bool:
    """Gives the host a map's stores, if it can take them. A reduction's loader can store too, which
    pays if it reads the same arrays."""
    if kernel.reduction or kernel.is_closed or host.is_closed:
        return False
    if kernel.phases not in ((), host.phases):
        return False
    if host.reduction and host.reduction.request.rule.keeps_order:
        return False  # its kernel may read an element twice
    is_full = host.reduction or len(host.stores) >= MOST_UNRELATED_STORES
    if is_full and buffers_read(kernel).isdisjoint(buffers_read(host)):
        return False
    stores = _in_axes_of(host, kernel)
    if not stores or (kernel.phases and kernel.shape != host.shape):
        return False
    dense = (values.laid_out(host.shape, host.order, size_of(x.code)) for x, _ in stores)
    if host.reduction and [x.strides for x, _ in stores] != list(dense):
        return False  # only a map's loader stores with any strides
    together = contents([*(x.number for _, x in stores), *host.numbers()])
    if not fits(together, len(stores) + len(host.stores)):
        return False
    host.stores += stores
    host.in_place |= kernel.in_place
    return True


def _in_axes_of(host: Loop, kernel: Loop) -> list[tuple[Read, Value]] | None:
    """A map's stores with the host's shape, if the two walk the same sizes in the same order."""
    if [kernel.shape[d] for d in kernel.order] != [host.shape[d] for d in host.order]:
        return None
    own_axis = dict(zip(host.order, kernel.order, strict=True))

    def place(read: Read) -> tuple[int, Shape]:
        axes = range(len(host.shape))
        return read.offset, tuple(read.strides[own_axis[d]] if d in own_axis else 0 for d in axes)

    return [
        (read._replace(strides=place(read)[1]), values.moved(value, host.shape, place))
        for read, value in kernel.stores
    ]


def shared_scratch(
    schedule: Schedule, kernels: Sequence[Loop], results: Collection[str]
) -> dict[str, str]:
    """For each buffer that is no result, the one whose memory it takes: itself, or an earlier one
    of its size that is no longer read."""
    last_reader = {name: kernel for kernel in kernels for name in buffers_read(kernel)}
    homes: dict[str, str] = {}
    free: dict[int, list[str]] = defaultdict(list)
    for kernel in kernels:
        for name in kernel.written():
            if name in schedule.buffers and name not in results and name not in homes:
                vacant = free[schedule.buffers[name].size]
                homes[name] = vacant.pop() if vacant else name
        for name in sorted(buffers_read(kernel)):
            if name in homes and last_reader[name] is kernel:
                free[schedule.buffers[name].size].append(homes[name])
    return homes
