"""Operands that are expressions over other arrays, as those of a fused function are."""

from collections.abc import Sequence
from typing import NamedTuple

from dpreduce._core.dtypes import code_of, is_swapped
from dpreduce._core.layout import Description, Dim, Layout, Shifts, as_one_array, in_memory_order
from dpreduce._kernels.expression import Number
from dpreduce._kernels.loader import Input, Source, Stores


class Computed(NamedTuple):
    arrays: tuple[Description, ...]  # of one shape. Those that are stored to come last
    shifts: tuple[int, ...]  # bytes from each one's address to its first element
    order: tuple[int, ...]  # in which to walk the axes, the outermost first
    operands: tuple[Number, ...]
    stores: Stores
    scalars: int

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
        inputs = (
            Input(code_of(x.dtype, ""), is_swapped(x.dtype), x.misalignment) for x in self.arrays
        )
        own = (Dim(dim.size, dim.others[0], 0, dim.others[1:]) for dim in dims)
        source = Source((), (), tuple(inputs), tuple(own), self.stores, self.scalars)
        return packed._replace(shifts=Shifts(self.shifts, 0)), source
