"""Turns any strided view and set of axes into a few dimensions in memory order."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from numpy.exceptions import AxisError


class Dim(NamedTuple):
    size: int
    stride: int  # bytes of input
    step: int  # bytes of output for a kept dimension, logical index for a reduced one


class Layout(NamedTuple):
    """Neither list is empty, and each starts with the dimension that a kernel walks."""

    kept: tuple[Dim, ...]
    reduced: tuple[Dim, ...]
    input_shift: int  # bytes from each array's first element to where the kernel starts
    output_shift: int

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


def normalise(
    shape: Sequence[int],
    strides: Sequence[int],
    axes: frozenset[int],
    output_strides: Sequence[int],
    *,
    item_size: int,
    indexed: bool,
) -> Layout:
    """`output_strides` has one entry for each kept axis."""
    kept_axes = [d for d in range(len(shape)) if d not in axes]
    kept = [
        Dim(shape[d], strides[d], step) for d, step in zip(kept_axes, output_strides, strict=True)
    ]
    ordered = sorted(axes)
    index_steps = contiguous_strides([shape[d] for d in ordered], 1 if indexed else 0)
    reduced = [
        Dim(shape[d], strides[d], step) for d, step in zip(ordered, index_steps, strict=True)
    ]
    if any(dim.size == 0 for dim in reduced):
        reduced = [Dim(0, item_size, 0)]

    kept, input_shift, output_shift = _forwards(kept)
    # An indexed operator needs indices that rise as it reads, so it keeps a view's direction.
    if not indexed:
        reduced, reduced_shift, _ = _forwards(reduced)
        input_shift += reduced_shift
    return Layout(
        _merged(kept) or (Dim(1, 0, 0),),
        _merged(reduced) or (Dim(1, item_size, 1),),
        input_shift,
        output_shift,
    )


def longest_first(dims: tuple[Dim, ...]) -> tuple[Dim, ...]:
    longest = max(range(len(dims)), key=lambda d: dims[d].size)
    return (dims[longest], *dims[:longest], *dims[longest + 1 :])


def _distance(dim: Dim) -> float:
    # A broadcast dimension goes outermost, so that the inner one can be dense.
    return abs(dim.stride) or math.inf


def _forwards(dims: list[Dim]) -> tuple[list[Dim], int, int]:
    backwards = [dim for dim in dims if dim.stride < 0]
    return (
        [Dim(dim.size, -dim.stride, -dim.step) if dim.stride < 0 else dim for dim in dims],
        sum((dim.size - 1) * dim.stride for dim in backwards),
        sum((dim.size - 1) * dim.step for dim in backwards),
    )


def _merged(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    merged: list[Dim] = []
    proper = (dim for dim in dims if dim.size != 1)
    for dim in sorted(proper, key=lambda dim: (_distance(dim), abs(dim.step))):
        last = merged[-1] if merged else None
        if last and (dim.stride, dim.step) == (last.stride * last.size, last.step * last.size):
            merged[-1] = last._replace(size=last.size * dim.size)
        else:
            merged.append(dim)
    return tuple(merged)
