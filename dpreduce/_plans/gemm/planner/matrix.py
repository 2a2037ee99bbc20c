"""Whether a product runs on matrix units, and in which tiles."""

import math
from typing import NamedTuple

from dpreduce._core.devices import (
    DPAS,
    EMULATED_DPAS,
    MMA_SYNC,
    WGMMA,
    Device,
)
from dpreduce._core.options import Options
from dpreduce._core.plan import ceil_div
from dpreduce._kernels import matrix_shapes
from dpreduce._kernels.loader import CACHE_LINE_BYTES
from dpreduce._kernels.matrix_shapes import MatrixShape
from dpreduce._plans.gemm.planner.task import COLUMNS, DEPTH, ROWS, GemmTask, Operand
from dpreduce._plans.gemm.planner.tiles import (
    LARGEST_JOB,
    LONGEST_GROUP_SUM,
    MATRIX_CHUNK,
    MATRIX_DEPTH,
    Tiling,
    busy_jobs,
    resident_groups,
    tiles_per_job,
)


class MatrixKernel(NamedTuple):
    shape: MatrixShape
    unit: str
    speed: float  # multiplications by one compute unit in a nanosecond
    overhead: int  # the steps of depth that take as long as a tile's epilogue


# NVIDIA's were measured on an H100, with K from 64 to 8192. Intel's are unmeasured.
_WIDE, _SPLIT = matrix_shapes.MMA
_SPLITTING = MatrixKernel(_SPLIT, MMA_SYNC, 600, 128)
KERNELS = {
    MMA_SYNC: (MatrixKernel(_WIDE, MMA_SYNC, 1150, 64), _SPLITTING),
    WGMMA: (
        MatrixKernel(matrix_shapes.WGMMA[0], WGMMA, 2300, 128),
        MatrixKernel(matrix_shapes.WGMMA[1], WGMMA, 2600, 168),
        _SPLITTING,
    ),
    **{
        unit: tuple(MatrixKernel(x, unit, 60 / x.teams**0.5, 64) for x in matrix_shapes.DPAS)
        for unit in (DPAS, EMULATED_DPAS)
    },
}
MATRIX_TEAMS = (1, 2)
GATHERED_SLOWDOWN = 4  # for an operand that cannot be copied in chunks
# A stage takes so much longer if its lines straddle those of the cache. Measured on an H200.
STRADDLING_COST = 0.6
SPLIT_NANOSECONDS = 10_000  # the launches after a split
LEAST_SPLIT_DEPTH = 4 * MATRIX_DEPTH
# If the rows that are at work do not fit the cache, so many jobs share each strip of them.
CACHED_BYTES, JOBS_SHARING_ROWS = 16 << 20, 8


def matrix_kernels(
    task: GemmTask, backend: str, device: Device, options: Options, split: int | None
) -> tuple[MatrixKernel, ...]:
    """Those that may serve a product. There are none if it is not to use a matrix unit."""
    obstacle = _obstacle(task, backend, device, options, split)
    if obstacle and options.matrix_unit:
        raise ValueError(f"matrix_unit=True cannot serve this gemm: {obstacle}")
    wanted = device.architecture != "cpu" if options.matrix_unit is None else options.matrix_unit
    return KERNELS[str(device.matrix_unit)] if wanted and not obstacle and all(task.sizes) else ()


def _obstacle(
    task: GemmTask, backend: str, device: Device, options: Options, split: int | None
) -> str | None:
    if task.differences:
        return "a matrix unit cannot subtract before it multiplies"
    if not device.matrix_unit:
        return f"{device.name} has no matrix unit that dpreduce can use"
    if task.a.dtype.itemsize != 2:
        return f"a matrix unit would round {task.a.dtype}. It takes float16 and bfloat16"
    if options.strategy == "item":
        return "strategy='item' has no work-groups"
    if not task.plain(backend):
        return "an operand is unaligned"
    # A tensor core truncates its sums, so their errors do not cancel as the plain kernel's do.
    if split and task.sizes[DEPTH] > split * LONGEST_GROUP_SUM:
        return f"the forced split leaves more than {LONGEST_GROUP_SUM:,} terms in a row"
    return None


def tile_matrix_product(
    task: GemmTask, device: Device, kernel: MatrixKernel, depth_jobs: int | None
) -> tuple[float, Tiling]:
    """The best tiling for this kernel, and its nanoseconds."""
    assert task.b
    (rows, columns, depth), shape = task.sizes[ROWS:], kernel.shape
    strips = math.prod(task.sizes[:ROWS]) * ceil_div(rows, shape.rows)
    across, resident = ceil_div(columns, shape.columns), resident_groups(device, shape)
    in_chunks = task.a.is_dense(ROWS, DEPTH, MATRIX_CHUNK)
    in_chunks &= task.b.is_dense(COLUMNS, DEPTH, MATRIX_CHUNK)
    speed = kernel.speed * device.compute_units / resident / (1 if in_chunks else GATHERED_SLOWDOWN)
    straddling = shape.rows * _straddles(task.a, ROWS) + shape.columns * _straddles(task.b, COLUMNS)
    per_step = 1 + STRADDLING_COST * straddling / (shape.rows + shape.columns)

    def estimate(splits: int) -> tuple[float, Tiling]:
        steps = ceil_div(depth, splits * MATRIX_DEPTH) * MATRIX_DEPTH
        run = min(tiles_per_job(strips * splits, across, resident), LARGEST_JOB // shape.columns)
        if min(strips * splits, resident) * shape.rows * steps * 2 > CACHED_BYTES:
            run = min(run, ceil_div(across, JOBS_SHARING_ROWS))
        waves = ceil_div(strips * splits * ceil_div(across, run), resident)
        each = shape.rows * shape.columns * (per_step * steps + kernel.overhead) / speed
        tiling = Tiling(shape.rows, run * shape.columns, splits, shape.teams, shape)
        return waves * run * each + SPLIT_NANOSECONDS * (splits > 1), tiling

    fewest = ceil_div(depth, shape.teams * LONGEST_GROUP_SUM)
    filling = min(resident // (strips * across), depth // LEAST_SPLIT_DEPTH)
    unforced = [busy_jobs(depth, jobs, MATRIX_DEPTH) for jobs in (fewest, max(filling, fewest))]
    return min(map(estimate, [depth_jobs] if depth_jobs else unforced))


def _straddles(operand: Operand, side: int) -> bool:
    return not operand.is_dense(side, DEPTH, CACHE_LINE_BYTES // operand.dtype.itemsize)
