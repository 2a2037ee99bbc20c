"""What the planner knows about a device, and its thresholds for each family of GPUs."""

from typing import NamedTuple


class Tuning(NamedTuple):
    sub_group_size: int  # fixed when the kernels are built, in target/
    group_size: int  # at most kMaxGroupSize
    items_per_unit: int  # work-items that keep one compute unit busy
    waves: int  # work-groups to aim for, as a multiple of those that fit at once
    reads_per_item: int  # along a row, before another item joins in
    tile_lines: int  # lines of results side by side in a work-group that reads down columns
    short_row_bytes: int  # rows up to this long get one item for several of them
    prefetch_bytes: int  # how far ahead short rows are asked for, for each compute unit
    prefetch_stride: int = 64


TUNINGS = {
    # Measured on an H100 with the rows of `dpreduce bench`.
    "nvidia": Tuning(32, 256, 768, 1, 32, 32, 16, 48 << 10),
    # Unmeasured. A compute unit is a vector engine, with 8 threads of one sub-group each.
    "intel": Tuning(16, 256, 128, 1, 32, 16, 16, 0),
}


class Device(NamedTuple):
    name: str
    family: str  # "cpu", or a key of TUNINGS
    compute_units: int
    fp64: bool = True
    max_group_size: int = 256

    @property
    def tuning(self) -> Tuning:
        """A SYCL CPU device runs the Intel GPU kernels when an option asks for them."""
        return TUNINGS["intel" if self.family == "cpu" else self.family]
