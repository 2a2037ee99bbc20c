"""Plans a grouped reduction on a CPU."""

from dpreduce._core.codes import size_of
from dpreduce._core.plan import ceil_div
from dpreduce._kernels.structs import MOST_STRIP_COLUMNS
from dpreduce._plans.groups.task import GroupTask, walk
from dpreduce._plans.shared.framed import (
    CACHE_LINE,
    CPU_JOB_ELEMENTS,
    CPU_JOBS,
    Framed,
    Stage,
    aligned,
)

CACHED_TABLE_BYTES = 256 << 10
INPUT_PER_TABLE = 8  # a piece has so many bytes for each of its table
LONGEST_COLUMN_PIECE = 1 << 22  # a vector's float32 lane counts that far
STATES_PER_JOB = 1 << 14  # that are merged


def plan_for_cpu(task: GroupTask) -> Framed:
    lanes = CACHE_LINE // size_of(task.kernel.types.value) if task.inner > 1 else 1
    fitting = CACHED_TABLE_BYTES // (task.state_bytes * (1 if task.by_segments else task.groups))
    tiles = ceil_div(task.inner, max(min(fitting, MOST_STRIP_COLUMNS) & -lanes, lanes))
    padded = aligned(ceil_div(task.inner, tiles), lanes)
    width, tiles = min(padded, task.inner), ceil_div(task.inner, padded)
    plan = (_segments if task.by_segments else _tables)(task, width, padded, task.outer * tiles)
    return plan._replace(
        variant="column_" * (task.inner > 1) + plan.variant,
        fields={**plan.fields, "width": width, "tiles": tiles},
        across=task.inner > 1,
    )


def _longest_piece(task: GroupTask, steps: int) -> int:
    return max(min(steps, LONGEST_COLUMN_PIECE) if task.inner > 1 else steps, 1)


def _tables(task: GroupTask, width: int, padded: int, strips: int) -> Framed:
    marks_at = aligned(task.groups * padded * task.state_bytes)
    slot_bytes = marks_at + aligned(task.groups) * task.skips_empty
    least = max(CPU_JOB_ELEMENTS, INPUT_PER_TABLE * slot_bytes // task.element_bytes) // width
    pieces = max(min(task.length // least, CPU_JOBS // strips), 1)
    piece = _longest_piece(task, ceil_div(task.length, pieces))
    pieces = max(ceil_div(task.length, piece), 1)
    per_job = 1 if pieces > 1 else max(ceil_div(least, piece), ceil_div(strips, CPU_JOBS))
    jobs = ceil_div(strips * pieces, per_job)
    stages = [Stage("read", jobs, fields={"per_job": per_job})]
    why = "each job keeps a table with a state for every group"
    if pieces > 1:
        merged = ceil_div(STATES_PER_JOB, padded * pieces)
        stages += [Stage("finish", strips * ceil_div(task.groups, merged), 1, {"per_job": merged})]
        why += ", and the tables are merged in order"
    fields = {"piece": piece, "pieces": pieces, "slot_bytes": slot_bytes, "marks_at": marks_at}
    scratch = jobs * slot_bytes + CACHE_LINE
    return Framed(task.kernel, "tables", stages, fields, None, scratch, "item", pieces, why)


def _segments(task: GroupTask, width: int, padded: int, strips: int) -> Framed:
    steps, least = task.length + task.groups, CPU_JOB_ELEMENTS // width
    piece = _longest_piece(task, max(least, ceil_div(steps * strips, 4 * CPU_JOBS)))
    per_job = ceil_div(least, min(piece, steps))
    stages, fields, scratch = walk(
        task, piece, strips, aligned(padded * task.state_bytes), per_job, 1
    )
    why = "each job takes as many elements and ends of segments as the next"
    return Framed(
        task.kernel, "segments", stages, fields, None, scratch, "item", fields["pieces"], why
    )
