"""Plans for the GPU kernel that takes packed short rows through local memory."""

from dpreduce._planner.devices import Device
from dpreduce._planner.plan import Geometry, ReductionPlan, ShortRowSchedule, Task, ceil_div
from dpreduce._registry import MIXED, SHORT_ROWS, kernel_name

TILE_BYTES_PER_ITEM = 64  # kLinesPerItem lines of 16 bytes


def plan_short_rows(task: Task, backend: str, device: Device) -> ReductionPlan | None:
    """None unless the input is one aligned block of short rows."""
    layout = task.layout
    row_bytes = layout.length * task.item_size
    packed = [dim.stride for dim in layout.kept + layout.reduced] == [row_bytes, task.item_size]
    if not packed or task.misalignment or task.types.element == MIXED:
        return None
    if not 0 < row_bytes <= device.tuning.short_row_bytes:
        return None
    # A multiple of 16 rows keeps every tile aligned.
    rows_per_tile = device.group_size * TILE_BYTES_PER_ITEM // row_bytes & -16
    if not rows_per_tile:
        return None
    return ReductionPlan(
        backend=backend,
        device=device.name,
        kernel=kernel_name(task.operator, task.types, SHORT_ROWS),
        strategy="item",
        finish="none",
        lines="parallel",
        results=layout.results,
        length=layout.length,
        splits=1,
        groups=ceil_div(layout.results, rows_per_tile),
        group_size=device.group_size,
        scratch_bytes=0,
        why=f"rows are short and packed, so {rows_per_tile} at a time go through local memory",
        _geometry=Geometry(layout, ShortRowSchedule(rows_per_tile)),
    )
