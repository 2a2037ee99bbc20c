"""Chooses the loop order of kernels whose arrays are all broadcast.

Such a kernel waits for no memory, so it takes the order that suits the vectors. An array that lies
across them is first copied.
"""

import functools
import math
from collections.abc import Sequence

from dpreduce._core.codes import size_of
from dpreduce._graph import values
from dpreduce._graph.kernels import Loop, Schedule
from dpreduce._graph.values import Read, contents
from dpreduce._kernels.expression import Number

LEAST_POSITIONS = 1 << 16  # below, a launch costs more than any order
LEAST_REUSE = 8  # of an element, for a copy to pay
# In cycles of a CPU. Measured on a Zen 3.
COPY_COST = 2  # of an element
RESULT_COST = 300  # of merging the lanes, if vectors run along the reduced axis
LINE_COST, LONGEST_LINE = 60, 128  # of finding a line, if they run across results
STATE_COST = 0.3  # of each sample then, as the states are in the cache
# In bytes from a GPU's first-level cache. Measured on an H100.
GPU_CACHE_BYTES, FAR_COST = 128 << 10, 5  # of a byte in a larger array
GPU_COPY_COST, GPU_RESULT_COST, GPU_STATE_COST = 80, 1000, 4
Axes = frozenset[int]


def arrange(schedule: Schedule, work_groups: bool) -> None:
    copies: dict[tuple[Read, tuple[int, ...], tuple[int, ...]], Number] = {}
    for kernel in list(schedule.kernels):
        shape, positions = kernel.shape, math.prod(kernel.shape)
        if positions < LEAST_POSITIONS or kernel.phases or kernel.is_closed:
            continue
        reads = contents(kernel.numbers()).reads
        small = [x for x in reads if x.is_strided and x.elements(shape) * LEAST_REUSE <= positions]
        if kernel.reduction and len(small) == len(reads):
            kernel.order = _best_order(kernel, reads, work_groups)
        new = {}
        # A GPU's item also steps down the columns, and a known stride saves it multiplications.
        reduced = kernel.reduction.axes if kernel.reduction and work_groups else ()
        for read in small:
            walked = (d for d in kernel.order[-2:] if d == kernel.order[-1] or d in reduced)
            if not any(_lies_across(read, d) for d in [d for d in walked if read.strides[d]][-1:]):
                continue
            own = tuple(n if stride else 1 for n, stride in zip(shape, read.strides, strict=True))
            if (key := (read, own, kernel.order)) not in copies:
                value = values.stored_value(read, own, read.buffer)
                why = "it is small, and is read often in another order than its own"
                copies[key] = schedule.store(value, why, kernel.order).number
            new[read] = copies[key]
        kernel.replace_reads(new)


def _lies_across(read: Read, axis: int) -> bool:
    return read.strides[axis] not in (0, size_of(read.code))


def _stretches(kernel: Loop, reads: Sequence[Read], reduced: Axes) -> list[list[int]]:
    """Axes that follow each other in every array are as good as one."""
    found: list[list[int]] = []
    for axis in kernel.order:
        outer, size = found[-1][-1] if found else axis, kernel.shape[axis]
        follows = all(read.strides[outer] == size * read.strides[axis] for read in reads)
        if found and follows and (outer in reduced) == (axis in reduced):
            found[-1].append(axis)
        else:
            found.append([axis])
    return found


def _best_order(kernel: Loop, reads: Sequence[Read], work_groups: bool) -> tuple[int, ...]:
    assert kernel.reduction
    reduced = kernel.reduction.axes
    cost = functools.partial(_gpu_cost if work_groups else _cpu_cost, kernel, reads, reduced)
    line = min(_stretches(kernel, reads, reduced), key=cost)
    others = sorted((axis for axis in kernel.order if axis not in line), key=reduced.__contains__)
    return (*others, *line)


def _copied_share(kernel: Loop, reads: Sequence[Read], line: list[int]) -> float:
    copied = sum(read.elements(kernel.shape) for read in reads if _lies_across(read, line[-1]))
    return copied / math.prod(kernel.shape)


def _cpu_cost(kernel: Loop, reads: Sequence[Read], reduced: Axes, line: list[int]) -> float:
    """Of one sample, if vectors run along these axes."""
    length = math.prod(kernel.shape[axis] for axis in line)
    copying = COPY_COST * _copied_share(kernel, reads, line)
    if line[0] in reduced:
        return copying + RESULT_COST / length
    return copying + LINE_COST / min(length, LONGEST_LINE) + STATE_COST


def _gpu_cost(kernel: Loop, reads: Sequence[Read], reduced: Axes, line: list[int]) -> float:
    """The bytes that one sample takes from the first-level cache, or their worth. Across results,
    an item's columns share what they have in common."""
    assert kernel.reduction
    length = math.prod(kernel.shape[axis] for axis in line)
    columns = 4 if len(kernel.reduction.operands) <= 2 and length % 4 == 0 else 1
    cost = GPU_COPY_COST * _copied_share(kernel, reads, line)
    cost += GPU_RESULT_COST / length if line[0] in reduced else GPU_STATE_COST
    for read in (read for read in reads if any(read.strides[axis] for axis in reduced)):
        far = FAR_COST if values.extent(read, kernel.shape) > GPU_CACHE_BYTES else 1
        cost += size_of(read.code) * (far if read.strides[line[-1]] else 1 / columns)
    return cost
