"""Plans for normalisations on a CPU: the tiles of rows, and the pieces that are swept."""

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.layout import longest_first
from dpreduce._core.options import Options
from dpreduce._core.plan import (
    Geometry,
    ReductionPlan,
    SimdSchedule,
    Task,
    ceil_div,
    power_below,
)
from dpreduce._kernels.operators import NORMALISERS
from dpreduce._plans.reduce.planner.cpu import MAX_JOBS, simd_plan

# Limits of normalise/simd_rows.hpp.
BUFFER_BYTES = 32 << 10
TILE_BYTES = 512
TILE_STATE_BYTES = 6 * TILE_BYTES

# Unmeasured one by one.
PIECE_BYTES = 16 << 10
SHORTEST_VECTOR_ROW = 24
ENOUGH_TILES = 16
SPLIT_BYTES = 1 << 20
MOST_SPLITS = 256  # each merges the states of them all


def plan_rows_for_cpu(task: Task, backend: str, device: Device, options: Options) -> ReductionPlan:
    layout, value_size = task.layout, size_of(task.types.value)
    length = max(layout.length, 1)
    if layout.length < SHORTEST_VECTOR_ROW and layout.kept[0].size < 8:
        layout = layout._replace(kept=longest_first(layout.kept))
    across = max(layout.kept[0].size, 1)
    short = layout.length < SHORTEST_VECTOR_ROW and across > layout.length
    parallel = not short and not (layout.kept_is_closer and across >= 8)
    parallel = options.lines == "parallel" if options.lines else parallel

    row_bytes = length * task.item_size
    job_bytes = max(device.cpu.job_bytes, layout.results * row_bytes // MAX_JOBS)
    if parallel:
        columns, piece = min(across, max(job_bytes // row_bytes, 1)), PIECE_BYTES // value_size
    else:
        # A narrower tile, if that lets whole rows fit the buffer.
        width = power_below(BUFFER_BYTES // length) if length * 128 <= BUFFER_BYTES else TILE_BYTES
        columns = min(across, min(width, TILE_BYTES) // value_size)
        piece = BUFFER_BYTES // (ceil_div(columns * value_size, 64) * 64)
    tiles_per_row = ceil_div(across, columns)
    tiles = tiles_per_row * (layout.results // across)

    wanted = min(columns * row_bytes // SPLIT_BYTES, MOST_SPLITS) if tiles < ENOUGH_TILES else 1
    chunk = ceil_div(length, max(wanted, 2 if options.finish else 1))
    chunk = ceil_div(chunk, piece) * piece if chunk > piece else chunk
    splits = max(ceil_div(length, chunk), 2 if options.finish else 1)
    tiles_per_job = max(job_bytes * splits // (columns * row_bytes), 1)
    state_bytes = NORMALISERS[task.operator].state_bytes
    states = layout.results * state_bytes if parallel else tiles * TILE_STATE_BYTES
    schedule = SimdSchedule(tiles, tiles_per_row, tiles_per_job, chunk, 1, columns, piece)
    lines = "parallel" if parallel else "perpendicular"
    scratch = states * splits if splits > 1 else 0
    geometry = Geometry(layout, schedule, splits, partial_bytes=scratch, normalises=True)
    why = "vectors run along each row" if parallel else "each lane takes a row"
    why += "; the threads share it, and read it twice" if splits > 1 else ", in the cache"
    return simd_plan(task, backend, device, options, geometry, lines, why)
