"""Plans for normalisations. A task's one reduced dimension is the row; its step is the output's."""

from typing import Any

from dpreduce._layout import longest_first
from dpreduce._options import Options
from dpreduce._planner.cpu import JOB_BYTES, MAX_JOBS
from dpreduce._planner.devices import Device
from dpreduce._planner.plan import (
    Geometry,
    ReductionPlan,
    RowSchedule,
    SimdSchedule,
    Task,
    ceil_div,
    log2,
    power_above,
    power_below,
)
from dpreduce._registry import NORMALISERS, kernel_name, size_of

# Limits of rows/simd_rows.hpp.
BUFFER_BYTES = 32 << 10
TILE_BYTES = 512
TILE_STATE_BYTES = 5 * TILE_BYTES

# Unmeasured one by one, like those of cpu.py.
PIECE_BYTES = 16 << 10
SHORTEST_VECTOR_ROW = 24
ENOUGH_TILES = 16
SPLIT_BYTES = 1 << 20
MOST_SPLITS = 256  # each merges the states of them all

LINE_BYTES = 16
# Measured on an H100, like the rest of the GPU's rules.
SECTOR_BYTES = 32  # along a row, fewer bytes side by side are read at a loss
SEGMENT_BYTES = 64  # likewise across rows; unmeasured
LOOKAHEAD = 0.25  # of the rows at work; much further ahead, the cache drops what it prefetched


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
    job_bytes = max(JOB_BYTES, layout.results * row_bytes // MAX_JOBS)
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
    groups = ceil_div(tiles, tiles_per_job) * splits
    states = layout.results * _state_bytes(task) if parallel else tiles * TILE_STATE_BYTES
    schedule = SimdSchedule(tiles, tiles_per_row, tiles_per_job, chunk, 1, columns, piece)
    lines = "parallel" if parallel else "perpendicular"
    return _plan(
        task,
        Geometry(layout, schedule, splits, partial_bytes=states * splits * (splits > 1)),
        backend=backend,
        device=device.name,
        kernel=kernel_name(task.operator, task.types, lines),
        strategy="item",
        finish="two_pass" if splits > 1 else "none",
        lines=lines,
        groups=groups if backend == "host" else min(groups, options.threads or MAX_JOBS),
        group_size=1,
        why=("vectors run along each row" if parallel else "each lane takes a row")
        + ("; the threads share it, and read it twice" if splits > 1 else ", in the cache"),
    )


def plan_rows_for_gpu(
    task: Task, backend: str, device: Device, options: Options, wide_terms: bool
) -> ReductionPlan:
    _refuse_others(options)
    layout, tuning, group_size = task.layout, device.tuning, device.group_size
    row, line = layout.reduced[0], LINE_BYTES // task.item_size
    parallel = options.lines == "parallel" if options.lines else not layout.kept_is_closer
    offsets = [task.misalignment, row.size * task.item_size]
    offsets += [offset for dim in layout.kept for offset in (dim.stride, dim.step)]
    dense = parallel and row.stride == row.step == task.item_size
    dense &= all(offset % LINE_BYTES == 0 for offset in offsets)
    turn = line if dense else 1
    held_bytes = _held_bytes(task, device, parallel)
    held, items_per_unit = (
        held_bytes // size_of(task.types.value),
        tuning.row_items_per_unit[held_bytes],
    )
    resident = device.compute_units * items_per_unit

    team, spacing = _team(task, device, options.strategy, parallel, held, turn, resident)
    tiles = ceil_div(layout.results, group_size // team)
    chunks = max(ceil_div(row.size, team * held), 1)
    finish, splits = _finish(
        chunks, resident // group_size // max(tiles, 1), device, options.finish
    )
    rounds = ceil_div(chunks, splits)
    per_item = max(ceil_div(row.size, rounds * splits * team * turn), 1) * turn
    cluster = splits if finish == "cluster" else 1
    lookahead = (
        int(resident // group_size // cluster * LOOKAHEAD)
        if cluster > 1 and team == group_size
        else 0
    )
    schedule = RowSchedule(
        tiles,
        layout.results,
        rounds,
        per_item,
        log2(team),
        log2(spacing),
        log2(cluster),
        lookahead,
        wide_terms,
    )
    states = tiles * splits * (group_size // team) if finish == "two_pass" else 0
    partial_bytes = states * _state_bytes(task)
    whole_group = team * spacing > tuning.sub_group_size
    sharers = f"{team} {'item' if team == 1 else 'items'}" + f" in each of {splits} work-groups" * (
        splits > 1
    )
    once = rounds == 1 and finish != "two_pass"
    return _plan(
        task,
        Geometry(
            layout,
            schedule,
            splits,
            dense=dense,
            partial_bytes=partial_bytes,
            cluster=cluster,
            items_per_unit=items_per_unit,
        ),
        backend=backend,
        device=device.name,
        kernel=kernel_name(
            task.operator, task.types, f"{'dense' if dense else 'strided'}{held_bytes}"
        ),
        strategy=options.strategy
        or ("work_group" if whole_group else "sub_group" if team > 1 else "item"),
        finish=finish,
        lines="parallel" if parallel else "perpendicular",
        groups=tiles * splits,
        group_size=group_size,
        barrier="work_group" if whole_group else "none",
        why=f"a row stays in the registers of {sharers}"
        if once
        else f"a row is read twice, by {sharers}",
    )


def _refuse_others(options: Options) -> None:
    for name, served in (
        ("strategy", ("item", "sub_group", "work_group")),
        ("finish", ("two_pass", "cluster")),
        ("barrier", ("work_group",)),
    ):
        if (value := getattr(options, name)) not in (None, *served):
            raise ValueError(
                f"{name}={value!r} cannot serve a normalisation, in which every item needs its "
                f"row's result. Choose from {', '.join(served)}"
            )


def _held_bytes(task: Task, device: Device, parallel: bool) -> int:
    """Less is quicker, if the row then still fits a work-group and enough is read at once."""
    least, *_ = sizes = sorted(device.tuning.row_items_per_unit)
    values = least // size_of(task.types.value)
    narrow = task.item_size < size_of(task.types.value) or not parallel
    fits = task.layout.length <= (values if narrow else values * device.group_size)
    return least if fits else sizes[-1]


def _team(
    task: Task,
    device: Device,
    strategy: str | None,
    parallel: bool,
    held: int,
    turn: int,
    resident: int,
) -> tuple[int, int]:
    """How many items of a work-group share a row, and how far apart they sit."""
    layout, tuning, group_size = task.layout, device.tuning, device.group_size
    length, spacing = layout.length, 1
    if not parallel:
        spacing = min(power_above(layout.kept[0].size), tuning.sub_group_size)
        # Fewer rows side by side leave more registers for each.
        on_chip = held * group_size * max(device.cluster_size, 1)
        while length * spacing > on_chip and spacing * task.item_size > SEGMENT_BYTES:
            spacing //= 2
    if strategy == "item":
        return 1, 1
    if strategy:
        spacing = min(spacing, tuning.sub_group_size // 4)
        return (
            tuning.sub_group_size if strategy == "sub_group" else group_size
        ) // spacing, spacing
    coalescing = SECTOR_BYTES // (turn * task.item_size) if parallel else 1
    filling = ceil_div(resident, max(layout.results, 1))
    wanted = min(power_above(max(coalescing, filling)), power_below(length // max(turn, 4)))
    return min(max(power_above(ceil_div(length, held)), wanted), group_size // spacing), spacing


def _finish(chunks: int, filling: int, device: Device, forced: str | None) -> tuple[str, int]:
    """How the work-groups that share a row meet, and how many they are."""
    cluster = min(power_above(chunks), max(device.cluster_size, 1))
    spread = min(chunks, filling, MOST_SPLITS * 2)
    if forced:
        return forced, max(cluster if forced == "cluster" else spread, 2)
    if spread > 2 * cluster:
        return "two_pass", spread  # the rows are too few to fill the device otherwise
    return "cluster" if cluster > 1 else "none", cluster


def _state_bytes(task: Task) -> int:
    return NORMALISERS[task.operator].state_bytes


def _plan(task: Task, geometry: Geometry, **choices: Any) -> ReductionPlan:
    return ReductionPlan(
        results=task.layout.results,
        length=task.layout.length,
        splits=geometry.inner_splits,
        scratch_bytes=geometry.partial_bytes,
        _geometry=geometry._replace(normalises=True),
        **choices,
    )
