"""Turns any strided view and set of axes into a few dimensions in memory order."""

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.exceptions import AxisError

Axis = SupportsIndex | Sequence[SupportsIndex] | None  # as users give it


class Description(NamedTuple):
    """An array, less its data."""

    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    misalignment: int  # its address modulo 16, or a multiple of that

    @property
    def aligned(self) -> bool:
        used = (stride for size, stride in zip(self.shape, self.strides, strict=True) if size > 1)
        unit = self.dtype.itemsize // (2 if self.dtype.kind == "c" else 1)
        return all(offset % unit == 0 for offset in (self.misalignment, *used))


class Dim(NamedTuple):
    size: int
    stride: int  # bytes of input
    step: int  # bytes of output for a kept dimension, logical index for a reduced one
    others: tuple[int, ...] = ()  # bytes of each further input

    @property
    def strides(self) -> tuple[int, ...]:
        return self.stride, *self.others

    def times(self, factor: int) -> "Dim":
        """With steps over so many elements."""
        others = tuple(factor * stride for stride in self.others)
        return Dim(self.size, factor * self.stride, factor * self.step, others)


class Shifts(NamedTuple):
    """Bytes from each array's first element to where the kernel starts."""

    inputs: tuple[int, ...]
    output: int


class Layout(NamedTuple):
    """Neither list is empty, and each starts with the dimension that a kernel walks."""

    kept: tuple[Dim, ...]
    reduced: tuple[Dim, ...]
    shifts: Shifts

    @property
    def results(self) -> int:
        return math.prod(dim.size for dim in self.kept)

    @property
    def length(self) -> int:
        return math.prod(dim.size for dim in self.reduced)

    @property
    def runs(self) -> int:
        return math.prod(dim.size for dim in self.reduced[1:])

    @property
    def kept_is_closer(self) -> bool:
        """Whether neighbours in memory belong to different results."""
        kept, reduced = self.kept[0], self.reduced[0]
        return kept.size > 1 and (reduced.size <= 1 or _distance(kept) < _distance(reduced))


def as_axis(axis: Any) -> int | tuple[int, ...]:
    """A user's axis argument as plain integers."""
    if isinstance(axis, tuple | list):
        return tuple(_as_integer(entry) for entry in axis)
    return _as_integer(axis)


def _as_integer(axis: Any) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"an axis must be an integer, not {type(axis).__name__}")
    return operator.index(axis)


def reduced_axes(axis: int | tuple[int, ...] | None, rank: int) -> frozenset[int]:
    if axis is None:
        return frozenset(range(rank))
    listed = axis if isinstance(axis, tuple) else (axis,)
    for entry in listed:
        if not -rank <= entry < rank:
            raise AxisError(entry, rank)
    axes = frozenset(entry % rank for entry in listed)
    if len(axes) < len(listed):
        raise ValueError(f"repeated axis in axis={axis}")
    return axes


def listed_axes(axis: Axis, rank: int) -> tuple[int, ...]:
    """A user's axes in the order given, counted from the first."""
    if axis is None:
        return tuple(range(rank))
    reduced_axes(listed := as_axis(axis), rank)
    return tuple(d % rank for d in (listed if isinstance(listed, tuple) else (listed,)))


def contiguous_strides(shape: Sequence[int], item_size: int) -> tuple[int, ...]:
    return tuple(item_size * math.prod(shape[d + 1 :]) for d in range(len(shape)))


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(size in (1, wanted) for size, wanted in pairs)


def broadcast_strides(shape: Sequence[int], strides: Sequence[int], rank: int) -> tuple[int, ...]:
    own = [stride * (size != 1) for size, stride in zip(shape, strides, strict=True)]
    return (*[0] * (rank - len(own)), *own)


def require_one_axis(name: str, axis: int | tuple[int, ...] | None) -> None:
    if isinstance(axis, tuple):
        raise TypeError(f"{name} takes one integer axis or None, not {axis}")


def require_out_shape(out: Description, shape: tuple[int, ...]) -> None:
    if out.shape != shape:
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {shape}")


def in_memory_order(
    shape: Sequence[int],
    input_strides: Sequence[Sequence[int]],
    axes: frozenset[int],
    output_strides: Sequence[int],
    *,
    item_size: int,
    indexed: bool,
) -> Layout:
    """It follows the first input. `output_strides` has one entry for each kept axis."""
    first, *others = input_strides
    still = (0,) * len(others)

    def dims(numbers: Sequence[int], steps: Sequence[int]) -> list[Dim]:
        return [
            Dim(shape[d], first[d], step, tuple(strides[d] for strides in others))
            for d, step in zip(numbers, steps, strict=True)
        ]

    kept = dims([d for d in range(len(shape)) if d not in axes], output_strides)
    ordered = sorted(axes)
    reduced = dims(ordered, contiguous_strides([shape[d] for d in ordered], 1 if indexed else 0))
    if any(dim.size == 0 for dim in reduced):
        reduced = [Dim(0, item_size, 0, still)]

    # An indexed operator needs indices that rise as it reads, so it keeps a view's direction.
    turned = [dim for dim in (kept if indexed else kept + reduced) if dim.stride < 0]
    reaches = [Dim(1, 0, 0, still), *(dim.times(dim.size - 1) for dim in turned)]
    starts = tuple(map(sum, zip(*(reach.strides for reach in reaches), strict=True)))
    return Layout(
        _merged(map(_forwards, kept)) or (Dim(1, 0, 0, still),),
        _merged(reduced if indexed else map(_forwards, reduced)) or (Dim(1, item_size, 1, still),),
        Shifts(starts, sum(reach.step for reach in reaches)),
    )


def as_one_array(layout: Layout, item_size: int) -> tuple[Layout, tuple[Dim, ...]]:
    """The layout of a contiguous array in the inputs' order, which a loader can stand for. With it
    come the inputs' own dimensions in that order, merged as far as they allow."""
    dims = [*layout.kept, *layout.reduced]
    order = sorted(range(len(dims)), key=lambda d: (dims[d].size <= 1, _distance(dims[d])))
    sizes = (max(dims[d].size, 1) for d in order)
    strides = dict(zip(order, accumulate(sizes, operator.mul, initial=item_size), strict=False))
    packed = tuple(
        Dim(dim.size, strides[d] if dim.size > 1 else item_size, dim.step)
        for d, dim in enumerate(dims)
    )
    real = _merged(dims[d]._replace(step=0) for d in order if dims[d].size)
    split = len(layout.kept)
    return Layout(packed[:split], packed[split:], layout.shifts), real or (
        dims[-1]._replace(size=1),
    )


def with_cells(layout: Layout, item_size: int) -> Layout | None:
    """The two inner kept dimensions as one, whose stride is from one cell of neighbours to the
    next."""
    if len(layout.kept) < 2:
        return None
    cell, outer, *rest = layout.kept
    if cell.stride != item_size or outer.step != cell.size * cell.step:
        return None
    return layout._replace(kept=(Dim(cell.size * outer.size, outer.stride, cell.step), *rest))


def longest_first(dims: tuple[Dim, ...]) -> tuple[Dim, ...]:
    longest = max(range(len(dims)), key=lambda d: dims[d].size)
    return (dims[longest], *dims[:longest], *dims[longest + 1 :])


def _distance(dim: Dim) -> float:
    # A broadcast dimension goes outermost, so that the inner one can be dense.
    return next((abs(stride) for stride in dim.strides if stride), math.inf)


def _forwards(dim: Dim) -> Dim:
    return dim.times(-1) if dim.stride < 0 else dim


def _merged(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    merged: list[Dim] = []
    proper = (dim for dim in dims if dim.size != 1)
    for dim in sorted(proper, key=lambda dim: (_distance(dim), abs(dim.step))):
        last = merged[-1] if merged else None
        if last and dim[1:] == last.times(last.size)[1:]:
            merged[-1] = last._replace(size=last.size * dim.size)
        else:
            merged.append(dim)
    return tuple(merged)
