"""Turns any strided view and set of axes into a few dimensions in memory order."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex

from numpy.exceptions import AxisError

Axis = SupportsIndex | Sequence[SupportsIndex] | None  # as users give it


class Dim(NamedTuple):
    size: int
    stride: int  # bytes of input
    step: int  # bytes of output for a kept dimension, logical index for a reduced one
    other_stride: int = 0
    mask_stride: int = 0

    def times(self, factor: int) -> tuple[int, ...]:
        """How far so many elements reach in each array."""
        return tuple(factor * step for step in self[1:])


class Shifts(NamedTuple):
    """Bytes from each array's first element to where the kernel starts."""

    input: int
    other: int
    mask: int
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


def contiguous_strides(shape: Sequence[int], item_size: int) -> tuple[int, ...]:
    return tuple(item_size * math.prod(shape[d + 1 :]) for d in range(len(shape)))


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(size in (1, wanted) for size, wanted in pairs)


def broadcast_strides(shape: Sequence[int], strides: Sequence[int], rank: int) -> tuple[int, ...]:
    own = [stride * (size != 1) for size, stride in zip(shape, strides, strict=True)]
    return (*[0] * (rank - len(own)), *own)


def normalise(
    shape: Sequence[int],
    strides: Sequence[int],
    axes: frozenset[int],
    output_strides: Sequence[int],
    *,
    item_size: int,
    indexed: bool,
    other_strides: Sequence[int] | None = None,
    mask_strides: Sequence[int] | None = None,
) -> Layout:
    """`output_strides` has one entry for each kept axis."""

    def dims(numbers: Sequence[int], steps: Sequence[int]) -> list[Dim]:
        return [
            Dim(
                shape[d],
                strides[d],
                step,
                *(x[d] if x else 0 for x in (other_strides, mask_strides)),
            )
            for d, step in zip(numbers, steps, strict=True)
        ]

    kept = dims([d for d in range(len(shape)) if d not in axes], output_strides)
    ordered = sorted(axes)
    reduced = dims(ordered, contiguous_strides([shape[d] for d in ordered], 1 if indexed else 0))
    if any(dim.size == 0 for dim in reduced):
        reduced = [Dim(0, item_size, 0)]

    # An indexed operator needs indices that rise as it reads, so it keeps a view's direction.
    turned = [dim for dim in (kept if indexed else kept + reduced) if dim.stride < 0]
    reaches = [(0, 0, 0, 0), *(dim.times(dim.size - 1) for dim in turned)]
    in_input, in_output, in_other, in_mask = map(sum, zip(*reaches, strict=True))
    return Layout(
        _merged(map(_forwards, kept)) or (Dim(1, 0, 0),),
        _merged(reduced if indexed else map(_forwards, reduced)) or (Dim(1, item_size, 1),),
        Shifts(in_input, in_other, in_mask, in_output),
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
    return abs(dim.stride) or abs(dim.other_stride) or abs(dim.mask_stride) or math.inf


def _forwards(dim: Dim) -> Dim:
    return Dim(dim.size, *dim.times(-1)) if dim.stride < 0 else dim


def _merged(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    merged: list[Dim] = []
    proper = (dim for dim in dims if dim.size != 1)
    for dim in sorted(proper, key=lambda dim: (_distance(dim), abs(dim.step))):
        last = merged[-1] if merged else None
        if last and dim.times(1) == last.times(last.size):
            merged[-1] = last._replace(size=last.size * dim.size)
        else:
            merged.append(dim)
    return tuple(merged)
