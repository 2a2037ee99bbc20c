"""Plans for the GPU kernel that takes short reductions through local memory."""

from dpreduce._core.devices import Device
from dpreduce._core.layout import Layout, with_cells
from dpreduce._core.plan import (
    Geometry,
    ReductionPlan,
    ShortRowSchedule,
    Task,
    ceil_div,
    log2,
    power_above,
)
from dpreduce._kernels.catalogue import SHORT_ROWS, kernel_name
from dpreduce._plans.reduce.planner.gpu import reduction_group_size
from dpreduce._plans.reduce.planner.gpu_reading import LINE_BYTES

LINES_PER_ITEM = 4  # kLinesPerItem
FEWEST_SLABS = 4  # in a tile; with fewer, much of it could stay empty


def plan_short_rows(task: Task, backend: str, device: Device) -> ReductionPlan | None:
    """None unless a tile of short reductions is one block of memory, or a few."""
    layout, group_size = task.layout, reduction_group_size(device)
    if task.loaded or len(layout.reduced) > 1 or not layout.length:
        return None
    found = _in_slabs(task, device) or _in_segments(task, device)
    if found is None:
        return None
    layout, per_tile, cell, segments, pitch = found
    sharers = group_size // power_above(segments)
    tile_bytes = per_tile // cell * layout.kept[0].stride
    tiles_per_row = ceil_div(layout.kept[0].size, per_tile)
    schedule = ShortRowSchedule(
        tiles_per_row,
        tile_bytes,
        per_tile,
        cell,
        ceil_div(1 << 31, cell),
        segments,
        log2(sharers),
        pitch,
    )
    return ReductionPlan(
        backend=backend,
        device=device.name,
        kernel=kernel_name(task.operator, task.types, SHORT_ROWS),
        strategy="item",
        finish="none",
        lines="perpendicular" if task.layout.kept_is_closer else "parallel",
        results=layout.results,
        length=layout.length,
        splits=1,
        groups=tiles_per_row * (layout.results // max(layout.kept[0].size, 1)),
        group_size=group_size,
        scratch_bytes=0,
        why=f"rows are short and packed, so {per_tile} at a time go through local memory",
        _geometry=Geometry(layout, schedule, items_per_unit=device.kernels.light_items_per_unit),
    )


# The layout to walk, the results in a tile and in a cell, the segments, and the pitch.
_Tiling = tuple[Layout, int, int, int, int]


def _in_slabs(task: Task, device: Device) -> _Tiling | None:
    """Each row, or each matrix whose columns are reduced, follows the last."""
    layout, cell = task.layout, 1
    if layout.kept_is_closer and (flat := with_cells(layout, task.item_size)):
        layout, cell = flat, layout.kept[0].size
    pitch = cell * task.item_size
    slab = layout.length * pitch
    packed = layout.kept[0].stride == slab and (
        layout.reduced[0].stride == pitch or layout.length == 1
    )
    slabs = reduction_group_size(device) * LINES_PER_ITEM * LINE_BYTES // slab
    if not packed or slabs < FEWEST_SLABS or slab // cell > device.gpu.short_row_bytes:
        return None
    # Whole lines spare the kernel from reading single elements at the ends.
    whole = LINE_BYTES // min(slab & -slab, LINE_BYTES)
    return layout, (slabs & -whole if slabs >= 4 * whole else slabs) * cell, cell, 1, pitch


def _in_segments(task: Task, device: Device) -> _Tiling | None:
    """The columns of a few long rows are reduced."""
    kept, down = task.layout.kept[0], task.layout.reduced[0]
    if kept.stride != task.item_size or down.size > device.gpu.short_column_length:
        return None
    size = reduction_group_size(device) * LINES_PER_ITEM // power_above(down.size) * LINE_BYTES
    if 2 * kept.size * task.item_size < size:
        return None
    return task.layout, size // task.item_size, 1, down.size, size + down.stride % LINE_BYTES
