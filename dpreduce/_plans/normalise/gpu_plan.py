"""Plans for normalisations on a GPU: who holds a row, and how its holders meet."""

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.options import Options
from dpreduce._core.plan import (
    Geometry,
    ReductionPlan,
    RowSchedule,
    Task,
    ceil_div,
    log2,
    power_above,
    power_below,
)
from dpreduce._kernels.catalogue import kernel_name
from dpreduce._kernels.operators import NORMALISERS

LINE_BYTES = 16
# Measured on an H100 and an H200.
SECTOR_BYTES = 32  # along a row, fewer bytes side by side are read at a loss
LOOKAHEAD = 0.3  # of the chunks at work; much further ahead, the cache drops what it prefetched
# Unmeasured.
SEGMENT_BYTES = 64  # like SECTOR_BYTES, across rows
MOST_SPLITS = 512  # each merges the states of them all


def plan_rows_for_gpu(
    task: Task, backend: str, device: Device, options: Options, wide_terms: bool
) -> ReductionPlan:
    _refuse_others(options)
    layout, architecture = task.layout, device.kernels
    parallel = options.lines == "parallel" if options.lines else not layout.kept_is_closer
    dense = parallel and _has_whole_lines(task)
    turn = LINE_BYTES // task.item_size if dense else 1
    held_bytes = _held_bytes(task, device, parallel)
    held = held_bytes // size_of(task.types.value)
    team, spacing = _team(task, device, options.strategy, parallel, held, turn)

    # The smallest work-group that holds a team.
    shapes = [shape for shape in architecture.row_shapes if shape.held_bytes == held_bytes]
    shape = next(shape for shape in shapes if shape.group_size >= team * spacing)
    group_size = min(shape.group_size, device.group_size)
    resident = device.compute_units * shape.items_per_unit // group_size
    tiles = ceil_div(layout.results, group_size // team)
    chunks = max(ceil_div(layout.length, team * held), 1)
    finish, splits = _finish(chunks, resident // max(tiles, 1), device, options.finish)
    rounds = ceil_div(chunks, splits)
    cluster = splits if finish == "cluster" else 1
    prefetches = cluster > 1 and team == group_size
    schedule = RowSchedule(
        tiles,
        layout.results,
        rounds,
        per_item=max(ceil_div(layout.length, rounds * splits * team * turn), 1) * turn,
        team_log2=log2(team),
        spacing_log2=log2(spacing),
        cluster_log2=log2(cluster),
        lookahead=int(resident // cluster * LOOKAHEAD / rounds) if prefetches else 0,
        wide_terms=wide_terms,
    )
    states = tiles * splits * (group_size // team) if finish == "two_pass" else 0
    scratch = states * NORMALISERS[task.operator].state_bytes
    whole_group = team * spacing > architecture.sub_group_size
    strategy = "work_group" if whole_group else "sub_group" if team > 1 else "item"
    kind = ("dense" if dense else "strided") + str(held_bytes)
    return ReductionPlan(
        backend=backend,
        device=device.name,
        kernel=kernel_name(task.operator, task.types, kind),
        strategy=options.strategy or strategy,
        finish=finish,
        lines="parallel" if parallel else "perpendicular",
        results=layout.results,
        length=layout.length,
        splits=splits,
        groups=tiles * splits,
        group_size=group_size,
        scratch_bytes=scratch,
        why=_why(team, splits, reads_once=rounds == 1 and finish != "two_pass"),
        barrier="work_group" if whole_group else "none",
        _geometry=Geometry(
            layout,
            schedule,
            splits,
            partial_bytes=scratch,
            cluster=cluster,
            normalises=True,
            items_per_unit=shape.items_per_unit,
        ),
    )


def _has_whole_lines(task: Task) -> bool:
    row = task.layout.reduced[0]
    offsets = [task.misalignment, row.size * task.item_size]
    offsets += [offset for dim in task.layout.kept for offset in (dim.stride, dim.step)]
    aligned = all(offset % LINE_BYTES == 0 for offset in offsets)
    return aligned and row.stride == row.step == task.item_size


def _held_bytes(task: Task, device: Device, parallel: bool) -> int:
    """Holding less is quicker for short rows, and for those that fill a team and merge cheaply."""
    sizes = [shape.held_bytes for shape in device.kernels.row_shapes]
    length, values = task.layout.length, min(sizes) // size_of(task.types.value)
    if task.item_size < size_of(task.types.value) or not parallel:
        suits = length <= values  # otherwise too few bytes would be read at once
    else:
        fills = length <= values * device.group_size and 8 * length >= 7 * power_above(length)
        suits = length <= 8 * values or (fills and task.operator != "layernorm")
    return min(sizes) if suits else max(sizes)


def _why(team: int, splits: int, *, reads_once: bool) -> str:
    sharers = "1 item" if team == 1 else f"{team} items"
    if splits > 1:
        sharers += f" in each of {splits} work-groups"
    if reads_once:
        return f"a row stays in the registers of {sharers}"
    return f"a row, or part of it, is read twice by {sharers}"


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


def _team(
    task: Task,
    device: Device,
    strategy: str | None,
    parallel: bool,
    held: int,
    turn: int,
) -> tuple[int, int]:
    """How many items of a work-group share a row, and how far apart they sit."""
    layout, architecture, group_size = task.layout, device.kernels, device.group_size
    length, spacing = layout.length, 1
    if not parallel:
        spacing = min(power_above(layout.kept[0].size), architecture.sub_group_size)
        # Fewer rows side by side leave more registers for each.
        on_chip = held * group_size * max(device.cluster_size, 1)
        while length * spacing > on_chip and spacing * task.item_size > SEGMENT_BYTES:
            spacing //= 2
    if strategy == "item":
        return 1, 1
    if strategy:
        spacing = min(spacing, architecture.sub_group_size // 4)
        return (
            architecture.sub_group_size if strategy == "sub_group" else group_size
        ) // spacing, spacing
    coalescing = SECTOR_BYTES // (turn * task.item_size) if parallel else 1
    filling = ceil_div(device.compute_units * architecture.items_per_unit, max(layout.results, 1))
    wanted = min(power_above(max(coalescing, filling)), power_below(length // max(turn, 4)))
    return min(max(power_above(ceil_div(length, held)), wanted), group_size // spacing), spacing


def _finish(chunks: int, filling: int, device: Device, forced: str | None) -> tuple[str, int]:
    """How the work-groups that share a row meet, and how many they are."""
    cluster = min(power_above(chunks), max(device.cluster_size, 1))
    spread = min(chunks, filling, MOST_SPLITS)
    if forced:
        return forced, max(cluster if forced == "cluster" else spread, 2)
    if spread > 2 * cluster:
        return "two_pass", spread  # the rows are too few to fill the device otherwise
    return "cluster" if cluster > 1 else "none", cluster
