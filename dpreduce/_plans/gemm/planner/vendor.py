"""When the vendor's GEMM, followed by dpreduce's epilogue, beats the fused kernel."""

import math
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div
from dpreduce._plans.gemm.planner.task import COLUMNS, DEPTH, ROWS, GemmTask, Operand, Sizes
from dpreduce._plans.gemm.planner.tiles import group_tile, resident_groups


class Vendor(NamedTuple):
    name: str
    copies_slices: bool = False  # it copies any operand that is not contiguous
    repeats: int = 1  # how often the whole product runs, if it is one panel of a larger one


class Speeds(NamedTuple):
    """The first three are what one compute unit does in a nanosecond."""

    own: dict[int, float]  # multiplications, by the element's size
    vendor: dict[int, float]
    bytes: float
    panel_nanoseconds: int  # however small a panel is, it takes this long
    least_depth: int  # below this, the fused kernel wins whatever the speeds


SPEEDS = {
    # Measured on an H200, with products of 8192 x 8192 and K from 16 to 1024.
    "nvidia": Speeds({2: 160, 4: 160, 8: 55}, {2: 2000, 4: 188, 8: 230}, 25, 100_000, 32),
    # Measured on an AMD EPYC with AVX2, with products of 2048 x 2048 and K from 16 to 1024.
    "cpu": Speeds({2: 40, 4: 42, 8: 21}, {2: 45, 4: 45, 8: 22}, 8, 1_000_000, 256),
    # Unmeasured.
    "intel": Speeds({2: 10, 4: 10, 8: 5}, {2: 22, 4: 22, 8: 16}, 2, 300_000, 32),
}
# A product with no more values than this leaves a library only K to split, at half its speed.
FEW_VALUES = 128 * 128
# With a panel, this stays under the 64 MB that a reduction may use.
SLICE_COPY_BYTES = 24 << 20
LARGEST_BLAS_INDEX = (1 << 31) - 1


def vendor_can_serve(task: GemmTask, vendor: Vendor, panel: Sizes) -> bool:
    """Whether it can read the operands where they lie."""
    assert task.b is not None
    sizes, copied = (*panel, task.sizes[DEPTH]), 0
    for x, side in (task.a, ROWS), (task.b, COLUMNS):
        if not _is_blas_matrix(x, task.sizes, side):
            return False
        if vendor.copies_slices and not x.is_packed(sizes, side, DEPTH):
            copied += sizes[side] * sizes[DEPTH] * x.dtype.itemsize
    # Calls are queued faster than they run, so all the copies can be alive at once.
    return all(task.sizes) and copied * _panels(task, panel) * vendor.repeats <= SLICE_COPY_BYTES


def plain_nanoseconds(task: GemmTask, device: Device, work: float) -> float:
    """For so many multiplications by a kernel without matrix units."""
    return work / SPEEDS[device.architecture].own[task.a.dtype.itemsize] / device.compute_units


def vendor_is_faster(task: GemmTask, device: Device, panel: Sizes, own_nanoseconds: float) -> bool:
    speeds, size = SPEEDS[device.architecture], task.a.dtype.itemsize
    rows, columns, depth = task.sizes[ROWS:]
    if depth < speeds.least_depth:
        return False
    speed = speeds.vendor[size] / (2 if rows * columns <= FEW_VALUES else 1)
    each = max(rows * columns * depth / speed, (rows + columns) * depth * size / speeds.bytes)
    if task.has_epilogue or size != size_of(task.value):
        each += 2 * rows * columns * size_of(task.value) / speeds.bytes
    theirs = max(
        task.batches * each / device.compute_units, _panels(task, panel) * speeds.panel_nanoseconds
    )
    return theirs < own_nanoseconds


def values_in_a_wave(device: Device, size: int, depth: int) -> int:
    """How many values of a product a GPU works on at once, when every compute unit has its tiles.

    `size` is that of a factor's element. The answer is zero on a CPU, and also if calling the
    vendor for a panel of so many values would take longer than multiplying them.
    """
    if device.architecture == "cpu":
        return 0
    speeds = SPEEDS[device.architecture]
    values = resident_groups(device) * math.prod(group_tile(device, "f4", 1))
    nanoseconds = values * depth / speeds.vendor[size] / device.compute_units
    return values if nanoseconds >= speeds.panel_nanoseconds else 0


def _panels(task: GemmTask, panel: Sizes) -> int:
    return math.prod(map(ceil_div, task.sizes, panel))


def _is_blas_matrix(operand: Operand, sizes: Sizes, side: int) -> bool:
    """Whether it is contiguous along one of its dimensions, with room for that along the other."""
    size = operand.dtype.itemsize
    if not operand.dtype.isnative or not operand.aligned_to(size):
        return False
    if max(sizes[side], sizes[DEPTH]) > LARGEST_BLAS_INDEX:
        return False
    return any(
        (sizes[near] == 1 or operand.strides[near] == size)
        and (sizes[far] == 1 or sizes[near] <= operand.strides[far] // size <= LARGEST_BLAS_INDEX)
        for near, far in ((side, DEPTH), (DEPTH, side))
    )
