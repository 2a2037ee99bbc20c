"""Plans for the SIMD loops, which the host and SYCL CPU devices share.

Jobs are cut by size and never by the number of threads, so threads cannot change a result's bits.
"""

from dpreduce._layout import Dim, Layout, longest_first
from dpreduce._options import Options
from dpreduce._planner.devices import Device
from dpreduce._planner.plan import (
    POOLED_PARTIAL_BYTES,
    Geometry,
    ReductionPlan,
    SimdSchedule,
    Task,
    ceil_div,
)
from dpreduce._registry import MIXED, OPERATORS, kernel_name, size_of

# Limits of the kernels: kTileBytes and kMaxPiece.
TILE_BYTES = 4096
MAX_PIECE = 1 << 22

# Unmeasured one by one: they were only benchmarked together, on an AMD EPYC with AVX2.
VECTOR_BYTES = 32
JOB_BYTES = 512 << 10
SHORT_ROW_VECTORS = 8  # below this, merging a row's lanes costs more than transposing it
TRANSPOSED_TILE_BYTES = 8 << 10
FOLDED_ROW_BYTES = 256
ROWS_PER_SPLIT = 512  # fewer, and merging a wide tile's partial states shows
ENOUGH_TILES = 64
MAX_JOBS = 1 << 16


def plan_for_cpu(task: Task, backend: str, device: Device, options: Options) -> ReductionPlan:
    lanes = VECTOR_BYTES // size_of(task.types.value)
    lines, layout, why = _direction(task, lanes, options.lines)
    kept, reduced = layout.kept[0], layout.reduced[0]
    parallel = lines == "parallel"
    dense = task.types.element != MIXED and (reduced if parallel else kept).stride == task.item_size

    result_bytes = max(layout.length, 1) * task.item_size
    job_bytes = max(JOB_BYTES, layout.results * result_bytes // MAX_JOBS)
    columns, fold = _tile_shape(task, layout, parallel, job_bytes // result_bytes)
    tiles_per_row = ceil_div(kept.size, columns) if kept.size else 0
    tiles = tiles_per_row * (layout.results // max(kept.size, 1))

    splits, split_bytes = 1, layout.results * OPERATORS[task.operator].state_bytes
    if 0 < tiles < ENOUGH_TILES:
        # Rounding to whole chunks can nearly double the splits, hence half the pool.
        splits = min(columns * result_bytes // job_bytes, POOLED_PARTIAL_BYTES // 2 // split_bytes)
        if not parallel:
            splits = min(splits, layout.length // ROWS_PER_SPLIT)
    inner_chunk, outer_chunk = _chunks(layout, max(splits, 2 if options.finish else 1))
    inner_splits = ceil_div(max(reduced.size, 1), inner_chunk)
    outer_splits = ceil_div(layout.runs, outer_chunk)
    if options.finish and inner_splits * outer_splits == 1:
        inner_splits = 2
    splits = inner_splits * outer_splits
    if splits > 1:
        why += "; each result is cut into pieces for the threads to share"

    tiles_per_job = max(job_bytes * splits // (columns * result_bytes), 1)
    schedule = SimdSchedule(
        tiles, tiles_per_row, tiles_per_job, inner_chunk, outer_chunk, columns, fold
    )
    scratch = splits * split_bytes if splits > 1 else 0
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


def _direction(task: Task, lanes: int, forced: str | None) -> tuple[str, Layout, str]:
    """The direction of the vectors, the layout with the dimensions to walk first, and why."""
    layout = task.layout
    kept, reduced = layout.kept[0], layout.reduced[0]
    along = layout._replace(reduced=longest_first(layout.reduced))
    # A tile numbers its rows from zero, which is the logical index only over one dimension.
    can_tile = not OPERATORS[task.operator].indexed or len(layout.reduced) == 1
    if forced:
        if forced == "perpendicular" and not can_tile:
            raise ValueError("perpendicular lines cannot index several dimensions on a CPU")
        return forced, layout, "the direction is forced"

    if layout.kept_is_closer:
        if kept.size >= lanes or (layout.length >= 8 * lanes and _can_fold(task, layout)):
            across = along if reduced.size < 8 else layout
            return "perpendicular", across, "neighbouring elements belong to different results"
    elif reduced.size >= 2 * lanes and layout.length >= SHORT_ROW_VECTORS * lanes:
        return "parallel", layout, "the reduced axis is the closest in memory"

    kept_dims = layout.kept if kept.size >= lanes else longest_first(layout.kept)
    if can_tile and kept_dims[0].size >= min(lanes, along.reduced[0].size) > 1:
        why = "rows are too short for vectors, so each lane takes a row"
        return "perpendicular", layout._replace(kept=kept_dims), why
    if can_tile and layout.length <= 1:
        return "perpendicular", layout, "each result has at most one element"
    return "parallel", along, "no axis is both long and close in memory, so the longest is walked"


def _can_fold(task: Task, layout: Layout) -> bool:
    kept = layout.kept[0]
    return (
        len(layout.reduced) == 1
        and kept.stride == task.item_size
        and _strides(layout.reduced[0], 1) == _strides(kept, kept.size)
    )


def _strides(dim: Dim, factor: int) -> tuple[int, ...]:
    return factor * dim.stride, factor * dim.other_stride, factor * dim.mask_stride


def _tile_shape(task: Task, layout: Layout, parallel: bool, per_job: int) -> tuple[int, int]:
    """The results in a tile, and the rows that are folded into one."""
    kept = layout.kept[0]
    size, value_size = max(kept.size, 1), size_of(task.types.value)
    if parallel:
        # Interleaved results stay in one job, which finds all but the first in the cache.
        return min(size, max(per_job, 64 if layout.kept_is_closer else 1)), 1
    most = TILE_BYTES // value_size
    if kept.stride > task.item_size:
        most = min(most, max(TRANSPOSED_TILE_BYTES // kept.stride & -32, 32))
    fold = FOLDED_ROW_BYTES // (size * value_size) if _can_fold(task, layout) else 1
    # Each folded column costs a scalar merge, which a short reduction does not repay.
    return min(size, most), max(min(fold, layout.length // 64), 1)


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
