"""When the vendor's GEMM, followed by dpreduce's epilogue, beats the fused kernel."""

from typing import NamedTuple

from dpreduce._planner.devices import Device
from dpreduce._planner.gemm_task import COLUMNS, DEPTH, ROWS, GemmTask, Operand, Sizes
from dpreduce._planner.gemm_tiles import Tiling


class Vendor(NamedTuple):
    name: str
    copies_slices: bool = False  # it copies any operand that is not contiguous


class Crossover(NamedTuple):
    work: int  # the multiplications in one product that repay a call to the library
    depths: dict[int, int]  # by element size, the K from which storing a panel costs little
    thin: int  # with fewer rows or columns, most of a fused kernel's tile is padding


CROSSOVERS = {
    "nvidia": Crossover(1 << 27, {2: 32, 4: 512, 8: 64}, 32),
    "cpu": Crossover(1 << 27, {2: 512, 4: 512, 8: 512}, 4),
    # Unmeasured.
    "intel": Crossover(1 << 27, {2: 128, 4: 128, 8: 128}, 16),
}
# With a panel, this stays under the 64 MB that a reduction may use.
SLICE_COPY_BYTES = 24 << 20
LARGEST_BLAS_INDEX = (1 << 31) - 1


def reason_for_vendor(
    task: GemmTask, device: Device, vendor: Vendor, panel: Sizes, own: Tiling
) -> str | None:
    """None if the fused kernel should run."""
    assert task.b is not None
    rows, columns, depth = task.sizes[ROWS:]
    crossover = CROSSOVERS[device.family]
    sides = (task.a, ROWS, panel[-2]), (task.b, COLUMNS, panel[-1])
    if not all(is_blas_matrix(x, task.sizes, side, DEPTH) for x, side, _ in sides):
        return None
    copied = sum(
        length * depth * x.dtype.itemsize
        for x, side, length in sides
        if max(x.strides[side] * length, x.strides[DEPTH] * depth)
        > length * depth * x.dtype.itemsize
    )
    if vendor.copies_slices and copied > SLICE_COPY_BYTES:
        return None

    feeds = " and feeds the fused epilogue in panels" if task.has_epilogue else ""
    if min(rows, columns) < crossover.thin:
        thin_work = max(rows, columns) * crossover.thin * depth
        if thin_work >= crossover.work // 16 and own.depth_jobs == 1 and depth >= 32:
            return f"the product is thin, so {vendor.name} computes it{feeds}"
    deep = depth >= crossover.depths[task.a.dtype.itemsize]
    if rows * columns * depth >= crossover.work and deep and own.depth_jobs == 1:
        return f"the product is large and deep, so {vendor.name} computes it{feeds}"
    return None


def is_blas_matrix(operand: Operand, sizes: Sizes, first: int, second: int) -> bool:
    """Whether it is contiguous along one of two dimensions, with room for that along the other."""
    size = operand.dtype.itemsize
    if not operand.dtype.isnative or not operand.aligned_to(size):
        return False
    if max(sizes[first], sizes[second]) > LARGEST_BLAS_INDEX:
        return False
    return any(
        (sizes[near] == 1 or operand.strides[near] == size)
        and (sizes[far] == 1 or sizes[near] <= operand.strides[far] // size <= LARGEST_BLAS_INDEX)
        for near, far in ((first, second), (second, first))
    )
