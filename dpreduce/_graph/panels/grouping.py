"""Finds the kernels that can work on one panel of a large array before the next is made."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._graph import stages, views
from dpreduce._graph.kernels import MOST_SCALARS, Loop, scalars_of
from dpreduce._graph.sequence import buffers_read
from dpreduce._graph.values import POSITIONS, Read, contents

Members = dict[Loop, int]  # in their order, each with its axis that is cut


class Source(NamedTuple):
    """How a read runs through what a kernel writes."""

    plane: int  # which of the writer's outputs
    walk: views.Walk


def source_of(read: Read, reader: Loop, writer: Loop) -> Source | None:
    outputs = writer.outputs()
    starts = [k for k, x in enumerate(outputs) if x.offset <= read.offset]
    if read.seams or not starts or (own := outputs[starts[-1]]).code != read.code:
        return None
    dims = list(zip(writer.output_shape, own.strides, strict=True))
    walk = views.walk(dims, read.offset - own.offset, reader.shape, read.strides)
    return walk and Source(starts[-1], walk)


def matching_axes(read: Read, reader: Loop, writer: Loop) -> dict[int, int]:
    """The writer's axes that an axis of the reader follows index by index, each with that axis."""
    if not (source := source_of(read, reader, writer)):
        return {}
    moves, found = source.walk[1], {}
    for own, size in enumerate(writer.output_shape):
        movers = [d for d, move in enumerate(moves) if move[own]]
        is_alone = len(movers) == 1 and sum(map(abs, moves[movers[0]])) == 1
        if is_alone and moves[movers[0]][own] == 1 and reader.shape[movers[0]] == size:
            found[own] = movers[0]
    return found


def bytes_written(kernel: Loop) -> int:
    return math.prod(kernel.output_shape) * sum(size_of(x.code) for x in kernel.outputs())


class Grouping:
    """The kernels come in an order in which they could run. `kept` names the buffers that have to
    be whole afterwards, and an array of `large` bytes is worth keeping in panels."""

    def __init__(
        self, kernels: Sequence[Loop], kept: Collection[str], large: int, fp64: bool
    ) -> None:
        self.kernels, self.kept, self.large, self.fp64 = kernels, kept, large, fp64
        self.readers: dict[str, list[Loop]] = defaultdict(list)
        self.writers: dict[str, list[Loop]] = defaultdict(list)
        for kernel in kernels:
            for name in buffers_read(kernel):
                self.readers[name].append(kernel)
            for name in kernel.written():
                self.writers[name].append(kernel)

    def members(self, first: Loop, axis: int, panels: int, *, with_feeders: bool) -> Members:
        """`first`, and the kernels that can follow it through so many panels along this axis."""
        members = self._without_small_ends(self._followers(first, axis, panels), first)
        return self._with_feeders(members, panels) if with_feeders else members

    def is_local(self, kernel: Loop, members: Members) -> bool:
        """Whether only the members need what this one writes."""
        (name,) = kernel.written()
        is_alone = len(self.writers[name]) == 1 and members[kernel] not in kernel.reduced_axes
        return is_alone and name not in self.kept and all(x in members for x in self.readers[name])

    def _followers(self, first: Loop, axis: int, panels: int) -> Members:
        members, writers = {first: axis}, dict.fromkeys(first.written(), first)
        unfinished: set[str] = set()  # until the last panel is done
        for kernel in self.kernels:
            names = buffers_read(kernel)
            if names.isdisjoint(writers) and names.isdisjoint(unfinished):
                continue
            axes = {
                matching_axes(x, kernel, writers[x.buffer]).get(members[writers[x.buffer]])
                for x in contents(kernel.numbers()).reads
                if x.buffer in writers and not kernel.panels
            }
            own = axes.pop() if len(axes) == 1 and names.isdisjoint(unfinished) else None
            if own is not None and self._can_cut(kernel, own, panels):
                members[kernel], (name,) = own, kernel.written()
                if own not in kernel.reduced_axes and len(self.writers[name]) == 1:
                    writers[name] = kernel
                    continue
            unfinished.update(kernel.written())
        return members

    def _without_small_ends(self, members: Members, first: Loop) -> Members:
        """Work on small results is better done once, after the last panel."""
        large = {x.written()[0] for x in members if x is first or bytes_written(x) >= self.large}
        needed, found = set[str](), {first}
        for kernel in reversed(members):
            names = buffers_read(kernel)
            if not large.isdisjoint(names) or not needed.isdisjoint(kernel.written()):
                needed |= names
                found.add(kernel)
        return {x: axis for x, axis in members.items() if x in found}

    def _with_feeders(self, members: Members, panels: int) -> Members:
        """Adds the kernels that make large arrays for the members alone."""
        members = dict(members)
        for kernel in reversed(self.kernels):
            if kernel in members or kernel.panels or bytes_written(kernel) < self.large:
                continue
            (name,) = kernel.written()
            readers = self.readers[name]
            if name in self.kept or len(self.writers[name]) > 1 or set(readers) - members.keys():
                continue
            axes = {
                {d: own for own, d in matching_axes(x, reader, kernel).items()}.get(members[reader])
                for reader in readers
                for x in contents(reader.numbers()).reads
                if x.buffer == name
            }
            own = axes.pop() if len(axes) == 1 else None
            if own is not None and self._can_cut(kernel, own, panels):
                members[kernel] = own
        return {x: members[x] for x in self.kernels if x in members}

    def _can_cut(self, kernel: Loop, axis: int, panels: int) -> bool:
        if not can_cut(kernel, axis):
            return False
        if not kernel.reduction or axis not in kernel.reduced_axes:
            return True
        outermost = min(d for d in kernel.reduced_axes if kernel.shape[d] > 1)
        if kernel.reduction.request.rule.keeps_order and axis != outermost:
            return False
        return stages.can_keep(kernel, panels * math.prod(kernel.output_shape), self.fp64)


def can_cut(kernel: Loop, axis: int) -> bool:
    """Whether it can work on a stretch of this axis, if partial states can be kept."""
    if kernel.scan or kernel.panels or (kernel.product and axis in kernel.reduced_axes):
        return False
    if kernel.phases and axis == kernel.order[-1]:
        return False
    found = contents(kernel.numbers())
    # Each array of positions, and perhaps an index, takes one more scalar.
    scalars = scalars_of(found) + 1 + sum(x.buffer == POSITIONS for x in found.reads)
    return scalars <= MOST_SCALARS and not any(x.strides[axis] for x in found.seam_positions)
