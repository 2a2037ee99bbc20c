"""Plans for the work-group kernels: who shares a result, and how often it is split."""

from dpreduce._core.devices import Device
from dpreduce._core.forced import cooperative_barrier
from dpreduce._core.options import Options
from dpreduce._core.plan import (
    POOLED_PARTIAL_BYTES,
    Geometry,
    GroupSchedule,
    ReductionPlan,
    Task,
    ceil_div,
    log2,
    power_above,
    power_below,
)
from dpreduce._kernels.catalogue import COOPERATIVE, kernel_name
from dpreduce._plans.reduce.planner import facts
from dpreduce._plans.reduce.planner.gpu_reading import READS_IN_FLIGHT, Reading, choose_reading

CELL_BYTES = 16
READS_PER_EXTRA_WAVE = 32  # by each item
PARTIALS_PER_MEMBER = 32  # a finish reads these one after another
NARROWEST_SLICE = 16
COOPERATING_SUB_GROUPS = 2  # in each team of CooperativeColumns
# Measured on an H100.
HEAVY_STATE_BYTES = 64  # in an item
# An item first finds its place in each of a loader's arrays, which a short row repays only once.
LONE_LOADED_READS, LOADED_READS_PER_RUN = 12, 16  # measured on an H200
# A task whose arrays are all reused is bound by arithmetic. Its items take so many times as much of
# a row, or come in so many waves, of which the last is then a small part.
REUSED_FACTOR = 4  # measured on an H200


def reduction_group_size(device: Device) -> int:
    return min(device.gpu.group_size, device.group_size)


def plan_for_gpu(task: Task, backend: str, device: Device, options: Options) -> ReductionPlan:
    cooperative = options.strategy == COOPERATIVE
    group_size = device.group_size if cooperative else reduction_group_size(device)
    reading = choose_reading(task, device, "perpendicular" if cooperative else options.lines)
    layout, lines = reading.layout, reading.line_count
    items_per_unit = _items_per_unit(task, reading, device)
    resident = device.compute_units * items_per_unit

    team, spacing = _team(task, reading, device, group_size, resident, options.strategy)
    inner_team = _inner_team(task, reading, device, team)
    outer_team = team // inner_team
    tiles = ceil_div(lines, group_size // team)

    state_bytes = lines * reading.columns * facts.state_bytes(task)
    wanted = 1
    if tiles:
        # More waves even out the compute units' loads, but every job pays for a finish.
        waves = device.gpu.row_waves if reading.lines == "parallel" else device.gpu.column_waves
        reads = reading.reads * layout.runs * lines
        waves = min(waves, max(reads // (resident * READS_PER_EXTRA_WAVE), 1))
        wanted = min(
            waves * resident // (tiles * group_size),
            reading.reads * layout.runs // (team * 2 * READS_IN_FLIGHT),
            team * PARTIALS_PER_MEMBER,
            POOLED_PARTIAL_BYTES // state_bytes,
        )
    wanted = max(wanted, 2 if options.finish else 1)
    outer_splits = _even_share(ceil_div(layout.runs, outer_team), wanted)
    inner_splits = max(wanted // outer_splits, 2 if options.finish and outer_splits == 1 else 1)
    cluster = 1
    if options.finish == "cluster":
        cluster = min(power_below(max(inner_splits, outer_splits)), device.cluster_size)
        if outer_splits >= cluster:
            outer_splits &= -cluster
        else:
            inner_splits &= -cluster
    splits = inner_splits * outer_splits

    finish = options.finish or ("last_group" if splits > 1 else "none")
    # Clusters that share a result meet as work-groups would.
    grid = finish if cluster == 1 else "last_group" if splits > cluster else "none"
    partial_bytes = splits // cluster * state_bytes if grid in ("two_pass", "last_group") else 0
    cells = {"last_group": tiles, "atomic": tiles + lines * reading.columns}.get(grid, 0)
    strategy = options.strategy or _strategy_name(team, spacing, device)
    barrier, teams = "work_group" if strategy in ("work_group", "tree") else "none", 1
    if cooperative:
        barrier = cooperative_barrier(device, options)
        teams = group_size // device.kernels.sub_group_size // COOPERATING_SUB_GROUPS
    schedule = GroupSchedule(
        tiles=tiles,
        lines_per_row=reading.lines_per_row,
        lines=lines,
        spacing_log2=log2(spacing),
        inner_log2=log2(inner_team),
        outer_log2=log2(outer_team),
        column_spacing_log2=log2(reading.column_spacing),
        tree=strategy == "tree",
        cluster_log2=log2(cluster),
    )
    why = f"{reading.why}; {team} {'item reduces' if team == 1 else 'items share'} each result"
    if splits > 1:
        why += ", forced to split" if options.finish else ", split to fill the device"
    # With one column, a linked kernel reads across results as it does along them.
    kind = "parallel" if task.loaded and reading.columns == 1 else reading.lines
    return ReductionPlan(
        backend=backend,
        device=device.name,
        kernel=kernel_name(task.operator, task.types, COOPERATIVE if cooperative else kind),
        strategy=strategy,
        finish=finish,
        lines=reading.lines,
        results=layout.results,
        length=layout.length,
        splits=splits,
        groups=tiles * splits,
        group_size=group_size,
        scratch_bytes=partial_bytes + cells * CELL_BYTES,
        why=why,
        barrier=barrier,
        teams=teams,
        slices=_slices(reading, spacing, teams, device) if cooperative else (),
        _geometry=Geometry(
            layout,
            schedule,
            inner_splits,
            outer_splits,
            reading.dense,
            partial_bytes,
            cells * CELL_BYTES,
            cluster,
            items_per_unit=items_per_unit,
        ),
    )


def _items_per_unit(task: Task, reading: Reading, device: Device) -> int:
    """Spilling registers costs more bandwidth than having fewer items does."""
    state_bytes = facts.register_bytes(task)
    if task.generated:
        return (
            device.kernels.items_per_unit
            if state_bytes <= 8
            else device.kernels.heavy_items_per_unit
        )
    heavy = reading.columns > 1 and reading.columns * state_bytes >= HEAVY_STATE_BYTES
    return (
        device.kernels.heavy_items_per_unit
        if heavy and task.item_size >= 4
        else device.kernels.items_per_unit
    )


def _team(
    task: Task,
    reading: Reading,
    device: Device,
    group_size: int,
    resident: int,
    strategy: str | None,
) -> tuple[int, int]:
    """How many items share a result, and how far apart they sit."""
    layout = reading.layout
    spacing = 1
    if reading.lines == "perpendicular":
        spacing = min(power_above(reading.lines_per_row), reading.tile_lines, group_size // 2)
        if reading.dense and facts.is_costly(task):
            spacing = _filled_spacing(reading.line_count, spacing)
    if strategy == "item":
        return 1, 1
    if strategy == "sub_group":
        spacing = min(spacing, device.kernels.sub_group_size // 4)
        return device.kernels.sub_group_size // spacing, spacing
    if strategy == COOPERATIVE:
        lines = ceil_div(reading.line_count, COOPERATING_SUB_GROUPS)
        spacing = min(power_above(lines), device.kernels.sub_group_size)
        return group_size // COOPERATING_SUB_GROUPS // spacing, spacing
    if strategy:
        return group_size // spacing, spacing

    reads = reading.reads * layout.runs
    filling = power_above(ceil_div(resident, max(reading.line_count, 1)))
    if reading.lines == "parallel":
        # Two items reading side by side use whole 32-byte sectors.
        per_item = device.gpu.reads_per_item * (4 if layout.kept_is_closer else 1)  # scalar loads
        per_item *= REUSED_FACTOR if task.reused else 1
        alone = LONE_LOADED_READS if task.loaded and reading.dense else 2
        least = max(power_below(reads // per_item), 1 if reads <= alone else 2)
        team = max(least, min(filling, power_below(reads // READS_IN_FLIGHT)))
    elif reading.column_spacing == device.kernels.sub_group_size and layout.kept[0].stride >= 4:
        # With scalar loads, a whole sub-group reads side by side. A second wave that is mostly
        # empty costs more than a first that is only half full.
        spacing, lines = max(spacing, reading.column_spacing), max(reading.line_count, 1)
        filling = 2 if resident < lines < 2 * resident else power_below(resident // lines)
        team = min(filling, power_below(reads // (2 * READS_IN_FLIGHT)))
    else:
        coalescing = device.kernels.sub_group_size // spacing if layout.kept_is_closer else 1
        filling *= REUSED_FACTOR if task.reused else 1
        team = min(max(filling, coalescing), power_below(reads // (2 * READS_IN_FLIGHT)))
    return min(max(team, reading.least_team), group_size // spacing), spacing


def _filled_spacing(lines: int, widest: int) -> int:
    """The most lines side by side that leave nearly as few items idle as two would. Neighbouring
    tiles run together, and share what they read in the cache."""
    spacing = widest
    while spacing > 2 and 8 * ceil_div(lines, spacing) * spacing > 9 * (lines + lines % 2):
        spacing //= 2
    return spacing


def _inner_team(task: Task, reading: Reading, device: Device, team: int) -> int:
    """The members that share a run; the rest of the team takes other runs."""
    along_run = power_below(reading.reads // READS_IN_FLIGHT)
    if task.loaded and reading.lines == "parallel":
        fewer = power_below(reading.reads // LOADED_READS_PER_RUN)
        along_run = min(along_run, max(fewer, device.kernels.sub_group_size))
    return min(max(along_run, team // power_below(reading.layout.runs)), team)


def _slices(reading: Reading, lines: int, teams: int, device: Device) -> tuple[int, ...]:
    """As cooperative.hpp cuts a sub-group's tile, which holds so many lines: by column first."""
    columns, apart, width = reading.columns, reading.column_spacing, device.kernels.sub_group_size
    per_column = teams // columns
    slice_width = width // min(width // NARROWEST_SLICE, per_column)
    owners = {}
    for line in range(lines * COOPERATING_SUB_GROUPS):
        for column in range(columns):
            result = (line & -apart) * columns + line % apart + column * apart
            owners[result] = column * per_column + line % lines // slice_width
    return tuple(owners[result] for result in sorted(owners))


def _strategy_name(team: int, spacing: int, device: Device) -> str:
    if team == 1:
        return "item"
    return "sub_group" if team * spacing <= device.kernels.sub_group_size else "work_group"


def _even_share(count: int, most: int) -> int:
    """At most `most` takers, and no more than are needed for the same largest share."""
    return ceil_div(count, ceil_div(count, most))
