"""What the planner knows about a device, and its thresholds for each family of GPUs."""

from typing import NamedTuple

MAX_GROUP_SIZE = 256  # kMaxGroupSize; the cooperative kernels need exactly this


class RowShape(NamedTuple):
    """One way to run a normalisation."""

    held_bytes: int  # of a row, by each item; one of the registry's HELD_BYTES
    group_size: int
    items_per_unit: int


class Tuning(NamedTuple):
    sub_group_size: int  # fixed when the kernels are built, in target/
    group_size: int  # at most MAX_GROUP_SIZE
    items_per_unit: int  # work-items that run at once on one compute unit
    product_items_per_unit: int  # likewise for the product kernels, which take more registers
    reads_per_item: int  # along a row, before another item joins in
    tile_lines: int  # lines of results side by side in a work-group that reads down columns
    short_row_bytes: int  # packed rows up to this long go through local memory; 1024 at most
    row_shapes: tuple[RowShape, ...]  # smaller work-groups first


_NVIDIA_ROWS = (
    RowShape(64, 128, 1024),
    RowShape(64, 256, 1024),
    RowShape(128, 128, 640),
    RowShape(128, 256, 768),
)
TUNINGS = {
    # Measured on an H200, by varying each over the rows of `dpreduce bench`.
    "nvidia": Tuning(32, 256, 768, 512, 32, 32, 512, _NVIDIA_ROWS),
    # Unmeasured. A compute unit is a vector engine, with 8 threads of one sub-group each.
    "intel": Tuning(16, 256, 128, 128, 32, 16, 256, (RowShape(32, 256, 128),)),
}


class Device(NamedTuple):
    name: str
    family: str  # "cpu", or a key of TUNINGS
    compute_units: int
    fp64: bool = True
    max_group_size: int = 256
    named_barriers: bool = False
    cluster_size: int = 0  # the most work-groups in a cluster; 0 if it has none

    @property
    def tuning(self) -> Tuning:
        """A SYCL CPU device runs the Intel GPU kernels when an option asks for them."""
        return TUNINGS["intel" if self.family == "cpu" else self.family]

    @property
    def group_size(self) -> int:
        return min(self.tuning.group_size, 1 << self.max_group_size.bit_length() - 1)
