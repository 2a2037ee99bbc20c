"""How much of a product is worked on at a time, so that extra memory stays bounded."""

import math

from dpreduce._core.codes import size_of
from dpreduce._core.plan import ceil_div
from dpreduce._plans.gemm.planner.task import COLUMNS, DEPTH, ROWS, GemmTask, Sizes

# Unreduced values are stored in panels of at most this size.
PANEL_BYTES = 32 << 20
# The jobs of one launch, if each leaves a partial state for a whole tile.
JOBS_WITH_STATES = 1 << 18
# Likewise for the states of single rows.
ROW_STATES = 1 << 20


def stored_panel(
    task: GemmTask, copies: int, *, one_matrix: bool = False, widest: bool = False
) -> Sizes:
    """The largest block whose copies fit a panel: about square, or as wide as is efficient."""
    room = max(PANEL_BYTES // (copies * size_of(task.value)), 1)
    rows, columns = (max(size, 1) for size in task.sizes[ROWS:DEPTH])
    fewest_rows = max(math.isqrt(room) // (16 if widest else 2), 1)
    columns = _share(columns, room // min(rows, fewest_rows))
    rows = _share(rows, room // columns)
    matrices = 1 if one_matrix else min(room // (rows * columns), JOBS_WITH_STATES)
    return _with_batches(task, rows, columns, matrices)


def whole_panel(task: GemmTask, *, one_matrix: bool = False) -> Sizes:
    """All that one launch can cover, for a route that stores no values of its own."""
    rows, columns = (max(size, 1) for size in task.sizes[ROWS:DEPTH])
    return _with_batches(task, rows, columns, 1 if one_matrix else max(task.batches, 1))


def fused_panel(task: GemmTask, job_rows: int) -> Sizes:
    """For a kernel that runs the epilogue as it reads, on jobs of at least so many rows."""
    if not task.over_rows:
        return whole_panel(task)
    rows, columns = (max(size, 1) for size in task.sizes[ROWS:DEPTH])
    rows = min(rows, JOBS_WITH_STATES * job_rows)
    return _with_batches(task, rows, columns, JOBS_WITH_STATES // ceil_div(rows, job_rows))


def with_room_for_states(task: GemmTask, panel: Sizes, column_jobs: int) -> Sizes:
    """Fewer rows, if each leaves states for a merge kernel: for a list, or for several jobs."""
    if not task.reducer or task.over_rows or not (task.listed or column_jobs > 1):
        return panel
    *batches, rows, columns = panel
    most = max(ROW_STATES // (column_jobs * max(len(task.states), 1)), 1)
    rows = _share(rows, most)
    return _with_batches(task, rows, columns, min(math.prod(batches), most // rows))


def can_store_in_result(task: GemmTask, *, packed: bool) -> bool:
    """Whether values can be stored where the result will be, perhaps only if that is `packed`."""
    out = task.out
    # With nothing to follow, a reduction kernel rounds its own result.
    rounds = not task.b and not task.has_epilogue and task.a.dtype == out.dtype
    if task.reducer or task.updates or not (rounds or out.dtype == task.stored_type):
        return False
    return not packed or out.is_packed(task.sizes, ROWS, COLUMNS)


def _with_batches(task: GemmTask, rows: int, columns: int, matrices: int) -> Sizes:
    *others, outer, inner = (max(size, 1) for size in task.sizes[:ROWS])
    inner = min(inner, matrices)
    return (*[1] * len(others), min(outer, matrices // inner), inner, rows, columns)


def _share(size: int, most: int) -> int:
    """A power of two, unless all fits: it is a whole number of anyone's tiles."""
    return size if size <= most else 1 << most.bit_length() - 1
