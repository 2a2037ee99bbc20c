"""Cuts a product, or stored tiles, into the jobs of one kernel."""

import math
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div
from dpreduce._kernels.matrix_shapes import MatrixShape
from dpreduce._kernels.structs import TEAM_DEPTH
from dpreduce._plans.gemm.planner.task import ROWS, Sizes
from dpreduce._plans.reduce.planner.cpu import MAX_PIECE

# Limits of the kernels.
STAGE_DEPTH = 4 * TEAM_DEPTH
MATRIX_DEPTH, MATRIX_CHUNK = 64, 8  # matrix::kBlockSide and kChunk
STORED_TILE = 64  # GroupStoredTiles' side
CPU_ROW_BYTES = 1024  # SimdEpilogue::kRows
CPU_COLUMNS = 96  # SimdProduct::kColumns
CPU_STRIP_BYTES = 64  # kStrip, with AVX2
LARGEST_JOB = 1 << 29  # a GPU's kernels count a job's columns in 30 bits

# An unforced plan splits a longer K for accuracy. A CPU adds in blocks, so it can go further.
LONGEST_GROUP_SUM = 1 << 14
LONGEST_CPU_SUM = 1 << 19
# Squares all have one sign, so their sums grow, and round more. These are the limits for them.
LONGEST_GROUP_SQUARES, LONGEST_CPU_SQUARES = 1 << 7, 1 << 13

# Estimates, in steps of depth: a tile's prologue and epilogue, and the launches after a split.
TILE_OVERHEAD = 16
SPLIT_OVERHEAD = 96
# Smaller tiles load more for each multiplication.
SLOWDOWN_FOR_TEAMS = {1: 1.0, 2: 1.15, 4: 1.3}
# Jobs are cut by size and never by the number of threads, so threads cannot change a result's bits.
CPU_JOBS = 128
CPU_JOB_WORK = 1 << 21  # multiplications that repay the dealing of a job
CPU_PACKING = 24  # multiplications that take as long as packing one element
CPU_SPLIT_DEPTH = 2048


class Tiling(NamedTuple):
    """What one job covers."""

    rows: int
    columns: int
    depth_jobs: int = 1
    teams: int = 1
    matrix: MatrixShape | None = None

    @property
    def kind(self) -> str:
        """Of the product's kernel."""
        return self.matrix.kind if self.matrix else f"teams{self.teams}"

    def jobs(self, sizes: Sizes) -> tuple[int, int]:
        """Along the rows and the columns. Rows without columns still have results."""
        rows, columns, _ = sizes[ROWS:]
        return ceil_div(rows, self.rows), max(ceil_div(columns, self.columns), 1)

    def job_depth(self, depth: int) -> int:
        share = ceil_div(depth, self.depth_jobs)
        # Whole stages keep the loads aligned, but must not leave the last job without work.
        units = (MATRIX_DEPTH, MATRIX_CHUNK) if self.matrix else (STAGE_DEPTH, 4)
        rounded = (ceil_div(share, unit) * unit for unit in units)
        fitting = (size for size in rounded if 0 < (self.depth_jobs - 1) * size < depth)
        return next(fitting, share)


def busy_jobs(depth: int, most: int, stage: int = STAGE_DEPTH) -> int:
    """At most so many, each with whole stages."""
    stages = max(ceil_div(depth, stage), 1)
    return ceil_div(stages, ceil_div(stages, max(most, 1)))


def group_tile(device: Device, value: str, teams: int) -> tuple[int, int]:
    """The rows and columns of GroupTiles' tile."""
    side = 8 if device.kernels.sub_group_size == 32 and value == "f4" else 4
    return side * (16 if teams < 4 else 8), side * (16 if teams < 2 else 8)


def resident_groups(device: Device, matrix: MatrixShape | None = None) -> int:
    if matrix and device.architecture == "nvidia":
        return device.compute_units * matrix.groups_per_unit
    return max(device.compute_units * device.kernels.heavy_items_per_unit // device.group_size, 1)


def tile_group_product(
    sizes: Sizes, device: Device, value: str, teams: int, depth_jobs: int | None
) -> tuple[float, Tiling]:
    """The best tiling with this many teams, and the multiplications that would take as long."""
    rows, columns, depth = sizes[ROWS:]
    tile_rows, tile_columns = group_tile(device, value, teams)
    strips = max(math.prod(sizes[:ROWS]) * ceil_div(rows, tile_rows), 1)
    across, resident = max(ceil_div(columns, tile_columns), 1), resident_groups(device)
    filling = min(resident // (strips * across), depth // (teams * SPLIT_OVERHEAD))

    def estimate(splits: int) -> tuple[float, Tiling]:
        run = min(tiles_per_job(strips * splits, across, resident), LARGEST_JOB // tile_columns)
        waves = ceil_div(strips * splits * ceil_div(across, run), resident)
        steps = ceil_div(depth, splits * teams * TEAM_DEPTH) * TEAM_DEPTH + TILE_OVERHEAD
        time = waves * run * steps * SLOWDOWN_FOR_TEAMS[teams] + SPLIT_OVERHEAD * (splits > 1)
        work = time * resident * tile_rows * tile_columns * teams
        return work, Tiling(tile_rows, run * tile_columns, splits, teams)

    fewest = ceil_div(depth, teams * LONGEST_GROUP_SUM)
    unforced = [busy_jobs(depth, jobs) for jobs in (fewest, max(filling, fewest))]
    return min(map(estimate, [depth_jobs] if depth_jobs else unforced))


def tile_group_stored(sizes: Sizes, device: Device) -> Tiling:
    rows, columns, _ = sizes[ROWS:]
    strips = max(math.prod(sizes[:ROWS]) * ceil_div(rows, STORED_TILE), 1)
    resident = max(device.compute_units * device.kernels.items_per_unit // device.group_size, 1)
    run = tiles_per_job(strips, max(ceil_div(columns, STORED_TILE), 1), resident)
    return Tiling(STORED_TILE, run * STORED_TILE)


def tiles_per_job(strips: int, across: int, resident: int, start: float = 0.25) -> int:
    """The longest run of tiles along the columns that leaves the last wave of jobs well filled. To
    `start` a job takes as long as so many tiles."""

    def time(run: int) -> float:
        return ceil_div(strips * ceil_div(across, run), resident) * (run + start)

    jobs_across = [max(waves * resident // strips, 1) for waves in range(1, 17)]
    return min((ceil_div(across, jobs) for jobs in (1, *jobs_across)), key=time)


def cpu_work(sizes: Sizes, value: str) -> float:
    """The multiplications that would take as long as SimdProduct."""
    rows, columns, depth = sizes[ROWS:]
    strip = CPU_STRIP_BYTES // size_of(value)
    padded = ceil_div(rows, strip) * strip
    return math.prod(sizes[:ROWS]) * (padded * columns + CPU_PACKING * (rows + columns)) * depth


def tile_for_cpu(sizes: Sizes, value: str, depth_jobs: int | None) -> Tiling:
    rows, columns, depth = (max(size, 1) for size in sizes[ROWS:])
    batches = max(math.prod(sizes[:ROWS]), 1)
    most_rows = CPU_ROW_BYTES // size_of(value)
    strips = batches * ceil_div(rows, most_rows)
    across = ceil_div(columns, CPU_COLUMNS)
    if depth_jobs is None:
        filling = min(CPU_JOBS // 2 // (strips * across), depth // CPU_SPLIT_DEPTH)
        depth_jobs = busy_jobs(depth, max(filling, ceil_div(depth, LONGEST_CPU_SUM)))
    work = batches * rows * columns * (depth + TILE_OVERHEAD)
    wanted = max(min(work // CPU_JOB_WORK, CPU_JOBS) // depth_jobs, 1)
    if strips * across * 8 < wanted:
        most_rows //= 4
    job_rows = ceil_div(ceil_div(rows, ceil_div(rows, most_rows)), 32) * 32
    run = min(ceil_div(across, ceil_div(wanted, strips)), MAX_PIECE // CPU_COLUMNS)
    return Tiling(job_rows, run * CPU_COLUMNS, depth_jobs)
