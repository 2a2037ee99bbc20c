"""Operands that are expressions over other arrays, as those of a fused function are."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreduce._core.dtypes import code_of, is_swapped
from dpreduce._core.layout import (
    Description,
    Dim,
    Layout,
    Shifts,
    as_one_array,
    contiguous_strides,
    in_memory_order,
)
from dpreduce._kernels.expression import Expression, Number, bits, cast, element, intrinsic
from dpreduce._kernels.loader import POSITION, Input, Seam, Source, Stores
from dpreduce._runtime.program import OUT

__all__ = ["POSITIONS", "Computed", "Seam", "guide_of"]

# The type of an array that is never loaded. An element, read as "i8", is the array's shift plus
# each of its indices times that axis's stride.
POSITIONS = np.dtype([("position", "i8")])


def guide_of(arrays: Sequence[Description]) -> Description:
    """The array whose order a kernel should follow: the first that is least broadcast."""

    def moving(x: Description) -> int:
        dims = zip(x.shape, x.strides, strict=True)
        return math.prod(size for size, stride in dims if stride) * (x.dtype != POSITIONS)

    return max(arrays, key=moving)


class Computed(NamedTuple):
    arrays: tuple[Description, ...]  # of one shape. Those that are stored to come last
    shifts: tuple[int, ...]  # bytes from each one's address to its first element
    order: tuple[int, ...]  # in which to walk the axes, the outermost first
    operands: tuple[Number, ...]
    stores: Stores
    scalars: int
    in_place: bool = False  # a map may store to the very elements that it reads
    seams: tuple[Seam, ...] = ()  # only in arrays that are read
    names: tuple[str, ...] = ()  # that a launch has for the arrays

    @classmethod
    def of(cls, arrays: Mapping[str, Description]) -> "Computed":
        """Operands that are these arrays themselves. They are walked as they lie in memory."""
        own, guide = tuple(arrays.values()), guide_of(list(arrays.values()))
        order = sorted(range(len(guide.shape)), key=lambda d: -(abs(guide.strides[d]) or math.inf))
        operands = tuple(element(k, code_of(x.dtype, "")) for k, x in enumerate(own))
        return cls(own, (0,) * len(own), tuple(order), operands, (), 0, names=tuple(arrays))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays[0].shape

    def with_index(
        self, axes: Sequence[int], first: int = 0, last: int | None = None
    ) -> tuple["Computed", Expression]:
        """Adds an array that counts through these axes from `first`, and gives its element. No
        index exceeds `last`, which is that of the final element unless it is given."""
        sizes, place = [self.shape[d] for d in axes], len(self.arrays) - len(self.stores)
        steps = dict(zip(axes, contiguous_strides(sizes, 1), strict=True))
        strides = tuple(steps.get(d, 0) for d in range(len(self.shape)))

        def inserted(items: tuple[Any, ...], item: Any) -> tuple[Any, ...]:
            return *items[:place], item, *items[place:]

        # The positions are never loaded, so any memory will do for them.
        arrays = inserted(self.arrays, Description(POSITIONS, self.shape, strides, 0))
        shifts, names = inserted(self.shifts, first), inserted(self.names, OUT)
        is_narrow = (math.prod(sizes) if last is None else last) < np.iinfo(np.int32).max
        index = cast(element(place, "i8").re, "i4" if is_narrow else "i8")
        return self._replace(arrays=arrays, shifts=shifts, names=names), index

    def walked(
        self, axes: frozenset[int], steps: Sequence[int], item_size: int, *, indexed: bool
    ) -> tuple[Layout, Source]:
        """The array that a loader stands for. The source has no parts yet."""
        # Layouts follow the first array, so one that lies in the right order is put before them.
        leading, stride = [0] * len(self.shape), 1
        for axis in reversed(self.order):
            leading[axis], stride = stride, stride * max(self.shape[axis], 1)
        strides = [leading, *(array.strides for array in self.arrays)]
        layout = in_memory_order(self.shape, strides, axes, steps, item_size=1, indexed=indexed)
        packed, dims = as_one_array(layout, item_size)
        inputs = tuple(
            Input(POSITION, False, 0, shift)
            if x.dtype == POSITIONS
            else Input(code_of(x.dtype, ""), is_swapped(x.dtype), x.misalignment)
            for x, shift in zip(self.arrays, self.shifts, strict=True)
        )
        stores = tuple(
            tuple(intrinsic("bswap", bits(x)) for x in parts) if inputs[k].swapped else parts
            for k, parts in enumerate(self.stores, len(inputs) - len(self.stores))
        )
        own = (Dim(dim.size, dim.others[0], 0, dim.others[1:]) for dim in dims)
        source = Source((), (), inputs, tuple(own), stores, self.scalars, self.seams)
        source = source._replace(in_place=self.in_place)
        return packed._replace(shifts=Shifts(self.shifts, 0)), source
