"""Operands that are expressions over other arrays, as those of a fused function are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpreduce._core.dtypes import code_of, is_swapped
from dpreduce._core.layout import Description, Dim, Layout, Shifts, as_one_array, in_memory_order
from dpreduce._kernels.expression import Number, bits, intrinsic
from dpreduce._kernels.loader import POSITION, Input, Seam, Source, Stores

__all__ = ["POSITIONS", "Computed", "Seam"]

# The type of an array that is never loaded. An element, read as "i8", is the array's shift plus
# each of its indices times that axis's stride.
POSITIONS = np.dtype([("position", "i8")])


class Computed(NamedTuple):
    arrays: tuple[Description, ...]  # of one shape. Those that are stored to come last
    shifts: tuple[int, ...]  # bytes from each one's address to its first element
    order: tuple[int, ...]  # in which to walk the axes, the outermost first
    operands: tuple[Number, ...]
    stores: Stores
    scalars: int
    in_place: bool = False  # a map may store to the very elements that it reads
    seams: tuple[Seam, ...] = ()  # only in arrays that are read

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays[0].shape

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
        return packed._replace(shifts=Shifts(self.shifts, 0)), source
