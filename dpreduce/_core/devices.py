"""What the planner knows about a device, and its thresholds for each architecture."""

from typing import NamedTuple

MAX_GROUP_SIZE = 256  # kMaxGroupSize; the cooperative kernels need exactly this
# The matrix instructions, as plans name them. A SYCL CPU device has the last.
MMA_SYNC, WGMMA, DPAS, EMULATED_DPAS = "mma.sync", "wgmma", "DPAS", "emulated DPAS"


class RowShape(NamedTuple):
    """One way to run a normalisation."""

    held_bytes: int  # of a row, by each item; one of the catalogue's HELD_BYTES
    group_size: int
    items_per_unit: int


class Architecture(NamedTuple):
    """What follows from how an architecture's kernels are built."""

    sub_group_size: int  # fixed in target/
    items_per_unit: int  # work-items that run at once on one compute unit
    heavy_items_per_unit: int  # likewise for kernels with more registers, such as the products'
    light_items_per_unit: int  # and for those of short rows, which need fewer
    row_shapes: tuple[RowShape, ...]  # smaller work-groups first


class GpuThresholds(NamedTuple):
    """Where one strategy gives way to another. `dpreduce bench --tune` measures these."""

    group_size: int
    row_waves: int  # of work-groups that fill the device, when rows are split
    column_waves: int  # likewise for columns
    reads_per_item: int  # along a row, before another item joins in
    tile_lines: int  # lines of results side by side in a work-group that reads down columns
    short_row_bytes: int  # packed rows up to this long go through local memory
    short_column_length: int  # and so do the columns of up to so many rows


class CpuThresholds(NamedTuple):
    """Likewise for the SIMD loops."""

    streams: int  # that a core reads in turns; a single one is prefetched by software
    job_bytes: int
    short_row_vectors: int  # below this, merging a row's lanes costs more than transposing it
    staged_tile_bytes: int  # of input, in a tile of short rows
    slab_bytes: int  # narrow matrices up to this size are staged side by side
    folded_row_bytes: int
    lookahead_bytes: int  # the least


Thresholds = GpuThresholds | CpuThresholds
# What the kernels allow. Saved tables hold these values, so none may ever be removed.
CHOICES = {
    "group_size": (64, 128, 256),
    "row_waves": (1, 2, 4, 8, 16),
    "column_waves": (1, 2, 4, 8),
    "reads_per_item": (4, 8, 16, 32, 64),
    "tile_lines": (8, 16, 32, 64, 128),
    "short_row_bytes": (64, 128, 256, 512, 1024),
    "short_column_length": (0, 4, 8, 16),
    "streams": (1, 4),
    "job_bytes": (256 << 10, 512 << 10, 1 << 20, 2 << 20),
    "short_row_vectors": (8, 16, 24, 32, 64),
    "staged_tile_bytes": (2 << 10, 4 << 10, 8 << 10, 16 << 10),
    "slab_bytes": (512, 2 << 10, 4 << 10, 8 << 10),
    "folded_row_bytes": (128, 256, 512, 1024),
    "lookahead_bytes": (2 << 10, 4 << 10, 8 << 10, 16 << 10),
}


def _intel(threads: int) -> Architecture:
    """Unmeasured. A compute unit is a vector engine, and each of its threads runs one sub-group."""
    items = 16 * threads
    return Architecture(16, items, items, items, (RowShape(32, 256, items),))


_NVIDIA_ROWS = (
    RowShape(64, 128, 1024),
    RowShape(64, 256, 1024),
    RowShape(128, 128, 640),
    RowShape(128, 256, 768),
)
ARCHITECTURES = {
    # Measured on an H100 and an H200, by varying each over the rows of `dpreduce bench`.
    "nvidia": Architecture(32, 768, 512, 1280, _NVIDIA_ROWS),
    "intel": _intel(8),
}
GPU_THRESHOLDS = {
    "nvidia": GpuThresholds(256, 1, 1, 32, 16, 512, 16),  # from `bench --tune` on an H100
    "intel": GpuThresholds(256, 1, 1, 32, 16, 256, 4),  # unmeasured
}
CPU_THRESHOLDS = {
    # Measured on an AMD EPYC (Zen 3), by varying each over the sweep of `dpreduce bench`.
    "usual": CpuThresholds(4, 512 << 10, 32, 4 << 10, 2 << 10, 256, 4 << 10),
    # Measured on AMD EPYCs (Zen 4 and 5), where four streams read a third slower than one.
    "zen4": CpuThresholds(1, 512 << 10, 32, 4 << 10, 2 << 10, 256, 8 << 10),
    # Measured on a Xeon (Skylake), where one stream is quicker too.
    "intel": CpuThresholds(1, 512 << 10, 32, 8 << 10, 2 << 10, 256, 4 << 10),
}


class Device(NamedTuple):
    name: str
    architecture: str  # "cpu", or a key of ARCHITECTURES
    compute_units: int
    fp64: bool = True
    max_group_size: int = 256
    named_barriers: bool = False
    cluster_size: int = 0  # the most work-groups in a cluster; 0 if it has none
    processor: str = "usual"  # a key of CPU_THRESHOLDS
    threads_per_unit: int | None = None  # on an Intel GPU whose driver tells
    matrix_unit: str | None = None
    tuned: Thresholds | None = None
    tuned_by: str | None = None  # the file that they came from

    @property
    def _gpu_architecture(self) -> str:
        """A SYCL CPU device runs the Intel GPU kernels when an option asks for them."""
        return "intel" if self.architecture == "cpu" else self.architecture

    @property
    def kernels(self) -> Architecture:
        threads = self.threads_per_unit
        return _intel(threads) if threads else ARCHITECTURES[self._gpu_architecture]

    @property
    def gpu(self) -> GpuThresholds:
        tuned = self.tuned
        return tuned if isinstance(tuned, GpuThresholds) else GPU_THRESHOLDS[self._gpu_architecture]

    @property
    def cpu(self) -> CpuThresholds:
        tuned = self.tuned
        return tuned if isinstance(tuned, CpuThresholds) else CPU_THRESHOLDS[self.processor]

    @property
    def thresholds(self) -> Thresholds:
        """Those that unforced calls follow."""
        return self.cpu if self.architecture == "cpu" else self.gpu

    @property
    def group_size(self) -> int:
        """The largest."""
        return min(MAX_GROUP_SIZE, 1 << self.max_group_size.bit_length() - 1)
