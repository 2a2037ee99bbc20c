"""Plans for the SIMD loops, which the host and SYCL CPU devices share.

Jobs are cut by size and never by the number of threads, so threads cannot change a result's bits.
"""

import math

from dpreduce._core.devices import CpuThresholds, Device
from dpreduce._core.layout import Layout, longest_first, with_cells
from dpreduce._core.options import Options
from dpreduce._core.plan import (
    POOLED_PARTIAL_BYTES,
    Geometry,
    ReductionPlan,
    SimdSchedule,
    Task,
    ceil_div,
)
from dpreduce._kernels.catalogue import kernel_name, lane_bytes
from dpreduce._kernels.operators import OPERATORS
from dpreduce._kernels.structs import TILE_STATE_BYTES
from dpreduce._plans.reduce.planner import facts

# Limits of the kernels: kTileBytes and kMaxPiece.
TILE_BYTES = 4096
MAX_PIECE = 1 << 22

VECTOR_BYTES = 32
# Longer rows are no quicker transposed, as a loader's plane holds few. Measured on a Zen 3.
SHORT_LOADED_VECTORS = 24
# Times slab_bytes. A row whose size is no power of two takes two moves. Measured on a Zen 5.
NARROW_SLAB_FACTOR, ODD_SLAB_FACTOR = 4, 3
MOST_LANES = 16  # of a generated operator, whose states come in whole vectors
STREAMS, BATCH = 4, 8  # kStreams and kBatch
# Unmeasured one by one. The thresholds that are measured are in devices.py.
LONG_STREAM_BYTES = 64 << 10  # a shorter row is not worth reading in quarters
LARGEST_PREFETCHED_TILE_BYTES = 64 << 10
CACHED_BYTES = 1 << 20  # up to here, streams and prefetches only cost instructions
ROW_LOOKAHEAD_BYTES = 1024  # in each of a batch's rows
LOADED_ROW_VECTORS = 8  # what a loader's plane holds of a batch's rows
ROWS_PER_SPLIT = 512  # fewer, and merging a wide tile's partial states shows
ENOUGH_TILES = 64
MAX_JOBS = 1 << 16
LONGEST_HOST_JOB_BYTES = 64 << 20  # the host looks for Ctrl-C between jobs


def plan_for_cpu(task: Task, backend: str, device: Device, options: Options) -> ReductionPlan:
    limits = device.cpu
    lines, layout, why = _direction(task, limits, options.lines)
    parallel, cell = lines == "parallel", 1
    if not options.lines and (flat := _side_by_side(task, backend, limits)):
        lines, parallel, layout, cell = "perpendicular", False, flat, task.layout.kept[0].size
        why = "the matrices are small, so several are staged side by side"
    kept, reduced = layout.kept[0], layout.reduced[0]
    walked = reduced if parallel else kept
    dense = not task.loaded and cell == 1 and walked.stride == task.item_size

    result_bytes = max(layout.length, 1) * task.item_size
    job_bytes = max(limits.job_bytes, layout.results * result_bytes // MAX_JOBS)
    if backend == "host":
        job_bytes = min(job_bytes, LONGEST_HOST_JOB_BYTES)
    cached = layout.results * result_bytes <= CACHED_BYTES
    # Each of several arrays is a stream already, and four of each are too many.
    several_arrays = parallel and task.arrays > 1
    one_stream = (limits.streams == 1 or several_arrays) and not cached
    if parallel:
        columns, fold = _stream_shape(task, layout, job_bytes // result_bytes)
        lookahead = _run_lookahead(task, layout, limits) if one_stream else 0
        fold = 1 if lookahead else fold
    else:
        columns, fold = _tile_shape(task, layout, cell, limits)
        lookahead = _tile_lookahead(task, layout, columns, fold, cell, one_stream, limits)
    tiles_per_row = ceil_div(kept.size, columns) if kept.size else 0
    tiles = tiles_per_row * (layout.results // max(kept.size, 1))

    splits, split_bytes = 1, layout.results * facts.state_bytes(task)
    if 0 < tiles < ENOUGH_TILES:
        # Rounding to whole chunks can nearly double the splits, hence half the pool.
        splits = min(columns * result_bytes // job_bytes, POOLED_PARTIAL_BYTES // 2 // split_bytes)
        if not parallel:
            splits = min(splits, layout.length // ROWS_PER_SPLIT)
    if backend == "host":
        splits = max(splits, columns * result_bytes // LONGEST_HOST_JOB_BYTES)
    inner_chunk, outer_chunk = _chunks(layout, max(splits, 2 if options.finish else 1))
    inner_splits = ceil_div(max(reduced.size, 1), inner_chunk)
    outer_splits = ceil_div(layout.runs, outer_chunk)
    if options.finish and inner_splits * outer_splits == 1:
        inner_splits = 2
    splits = inner_splits * outer_splits
    if splits > 1:
        why += "; each result is cut into pieces for the threads to share"

    tiles_per_job = max(min(job_bytes * splits // (columns * result_bytes), tiles), 1)
    schedule = SimdSchedule(
        tiles,
        tiles_per_row,
        tiles_per_job,
        inner_chunk,
        outer_chunk,
        columns,
        fold,
        cell,
        lookahead,
        quarters=parallel and fold == 1 and not (lookahead or cached),
    )
    spare = MOST_LANES * task.generated.nbytes if task.generated else 0
    scratch = splits * split_bytes + spare if splits > 1 else 0
    geometry = Geometry(layout, schedule, inner_splits, outer_splits, dense, scratch)
    return simd_plan(task, backend, device, options, geometry, lines, why)


def simd_plan(
    task: Task,
    backend: str,
    device: Device,
    options: Options,
    geometry: Geometry,
    lines: str,
    why: str,
) -> ReductionPlan:
    """All that follows from the geometry, for reductions and normalisations alike."""
    schedule, splits = geometry.schedule, geometry.inner_splits * geometry.outer_splits
    assert isinstance(schedule, SimdSchedule)
    jobs = ceil_div(schedule.tiles, schedule.tiles_per_job) * splits
    return ReductionPlan(
        backend=backend,
        device=device.name,
        kernel=kernel_name(task.operator, task.types, lines),
        strategy="item",
        finish="two_pass" if splits > 1 else "none",
        lines=lines,
        results=geometry.layout.results,
        length=geometry.layout.length,
        splits=splits,
        groups=jobs if backend == "host" else min(jobs, options.threads or MAX_JOBS),
        group_size=1,
        scratch_bytes=geometry.partial_bytes,
        why=why,
        _geometry=geometry,
    )


def _most_columns(task: Task) -> int:
    most = TILE_BYTES // lane_bytes(task.operator, task.types)
    return (
        min(most, TILE_STATE_BYTES // task.generated.nbytes & -MOST_LANES)
        if task.generated
        else most
    )


def _lanes(task: Task) -> int:
    return VECTOR_BYTES // lane_bytes(task.operator, task.types)


def _direction(task: Task, limits: CpuThresholds, forced: str | None) -> tuple[str, Layout, str]:
    """The direction of the vectors, the layout with the dimensions to walk first, and why."""
    layout, lanes = task.layout, _lanes(task)
    kept, reduced = layout.kept[0], layout.reduced[0]
    along = layout._replace(reduced=longest_first(layout.reduced))
    # A tile numbers its rows from zero, which is the logical index only over one dimension.
    can_tile = not facts.is_indexed(task) or len(layout.reduced) == 1
    if forced:
        if forced == "perpendicular" and not can_tile:
            raise ValueError("perpendicular lines cannot index several dimensions on a CPU")
        return forced, layout, "the direction is forced"

    if layout.kept_is_closer:
        if kept.size >= lanes or (layout.length >= 8 * lanes and _can_fold(task, layout)):
            across = along if reduced.size < 8 else layout
            return "perpendicular", across, "neighbouring elements belong to different results"
    elif reduced.size >= 2 * lanes and not _rows_are_short(task, limits):
        return "parallel", layout, "the reduced axis is the closest in memory"

    kept_dims = layout.kept if kept.size >= lanes else longest_first(layout.kept)
    if can_tile and kept_dims[0].size >= min(lanes, along.reduced[0].size) > 1:
        why = "rows are too short for vectors, so each lane takes a row"
        return "perpendicular", layout._replace(kept=kept_dims), why
    if can_tile and layout.length <= 1:
        return "perpendicular", layout, "each result has at most one element"
    return "parallel", along, "no axis is both long and close in memory, so the longest is walked"


def _rows_are_short(task: Task, limits: CpuThresholds) -> bool:
    layout, lanes = task.layout, _lanes(task)
    # Only contiguous rows are transposed in whole vectors.
    if abs(layout.reduced[0].stride) != task.item_size or layout.results < 4 * lanes:
        return layout.length < 8 * lanes * (2 if task.generated else 1)
    return (
        layout.length < (SHORT_LOADED_VECTORS if task.loaded else limits.short_row_vectors) * lanes
    )


def _side_by_side(task: Task, backend: str, limits: CpuThresholds) -> Layout | None:
    """For the columns of many small matrices, each of which would make a poor tile."""
    layout = task.layout
    width = layout.kept[0].size * task.item_size
    if task.generated or OPERATORS[task.operator].parts > 1:
        return None
    if not layout.kept_is_closer or len(layout.reduced) > 1:
        return None
    flat, most = with_cells(layout, task.item_size), limits.slab_bytes
    # Rows that are narrower than a vector would be folded, at a scalar merge for every lane. So
    # larger matrices of them are worth staging, if there are enough to fill the lanes. A device's
    # staging is too slow for that.
    if backend == "host" and flat and layout.kept[0].size < 2 * _lanes(task) <= flat.kept[0].size:
        most *= ODD_SLAB_FACTOR if width.bit_count() > 1 else NARROW_SLAB_FACTOR
    return flat if width * layout.length <= most else None


def _can_fold(task: Task, layout: Layout) -> bool:
    kept = layout.kept[0]
    if len(layout.reduced) > 1 or kept.stride != task.item_size:
        return False
    # Narrow rows that do not follow each other can be staged, unless they come from a loader.
    return layout.reduced[0].stride == kept.size * kept.stride or (
        not task.loaded and kept.size * task.item_size < VECTOR_BYTES
    )


def _stream_shape(task: Task, layout: Layout, per_job: int) -> tuple[int, int]:
    """The results in a tile, and how many of them are read at once."""
    size = max(layout.kept[0].size, 1)
    if layout.kept_is_closer:
        # Interleaved results stay in one job, which finds all but the first in the cache.
        return min(size, max(per_job, 64)), 1
    if size < STREAMS or layout.reduced[0].size * task.item_size >= LONG_STREAM_BYTES:
        return min(size, max(per_job, 1)), 1
    return min(size, max(per_job & -STREAMS, STREAMS)), STREAMS


def _tile_shape(task: Task, layout: Layout, cell: int, limits: CpuThresholds) -> tuple[int, int]:
    """The results in a tile, and the rows that are folded into one."""
    kept = layout.kept[0]
    size, most = max(kept.size, 1), _most_columns(task)
    if kept.stride > task.item_size or cell > 1:
        # Staged columns come in whole vectors of any instruction set, if the cells allow.
        unit = 2 * _lanes(task)
        cells = unit // math.gcd(unit, cell) if cell <= unit else 1
        fitting = limits.staged_tile_bytes // (cell * max(layout.length, 1) * task.item_size)
        if fitting >= cells:
            cells *= fitting // cells
        elif unit % cell:
            # That tile would be too large, so an eighth of its lanes may be spare.
            fewer = range(max(fitting, 1), cells)
            cells = next((n for n in fewer if -n * cell % unit <= n * cell // 7), cells)
        return min(size, cells * cell, most // cell * cell), 1
    if not _can_fold(task, layout):
        return min(size, most), 1
    fold = min(limits.folded_row_bytes // task.item_size, most) // size
    if task.loaded:
        # Rows of whole vectors that follow each other are one line to a loader.
        unit = 2 * _lanes(task) // math.gcd(2 * _lanes(task), size)
        whole = unit * max(LOADED_ROW_VECTORS * 2 * _lanes(task) // (unit * size), 1)
        fold = whole if whole * size <= most else fold
    # Each folded column costs a scalar merge, which a short reduction does not repay. But a row
    # that is narrower than the widest vector must be staged.
    repaid = max(layout.length // 64, min(layout.length // 16, ceil_div(2 * _lanes(task), size)))
    return min(size, most), max(min(fold, repaid), 1)


def _run_lookahead(task: Task, layout: Layout, limits: CpuThresholds) -> int:
    """It may reach into the next run, and further only if the runs lie end to end."""
    if layout.reduced[0].stride != task.item_size:
        return 0
    run = layout.reduced[0].size * task.item_size
    packed = len(layout.reduced) == 1 and layout.kept[0].stride == run
    return limits.lookahead_bytes if packed else min(limits.lookahead_bytes, run)


def _tile_lookahead(
    task: Task,
    layout: Layout,
    columns: int,
    fold: int,
    cell: int,
    one_stream: bool,
    limits: CpuThresholds,
) -> int:
    """Hardware prefetchers lose their way in small tiles, so those always get one if they can."""
    kept, reduced = layout.kept[0], layout.reduced[0]
    row = layout.length * task.item_size
    staged = kept.stride == cell * row
    whole = kept.stride == task.item_size and reduced.stride == columns * task.item_size
    if len(layout.reduced) > 1 or not (staged or whole):
        wide = kept.stride == task.item_size and columns * task.item_size >= ROW_LOOKAHEAD_BYTES
        return ROW_LOOKAHEAD_BYTES if one_stream and wide and cell == fold == 1 and not whole else 0
    if columns * row <= LARGEST_PREFETCHED_TILE_BYTES:
        return max(columns * row, limits.lookahead_bytes)
    return BATCH * fold * reduced.stride + limits.lookahead_bytes if whole and one_stream else 0


def _chunks(layout: Layout, splits: int) -> tuple[int, int]:
    """The elements of a run, and the runs, that make one of about `splits` pieces."""
    inner = layout.reduced[0]
    size = max(inner.size, 1)
    piece = min(ceil_div(size * layout.runs, splits), MAX_PIECE)
    interleaved = any(0 < abs(dim.stride) < abs(inner.stride) for dim in layout.reduced[1:])
    if interleaved and piece >= 256 * layout.runs:
        return piece // layout.runs & -256, layout.runs
    if piece >= size:
        return size, piece // size
    return (ceil_div(piece, 256) * 256 if piece > 256 else piece), 1
