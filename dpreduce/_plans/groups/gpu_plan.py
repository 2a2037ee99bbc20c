"""Plans a grouped reduction on a GPU."""

from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div, power_below
from dpreduce._kernels import structs
from dpreduce._kernels.framed_catalogue import GROUPED, SORT
from dpreduce._plans.groups.task import GroupTask, walk
from dpreduce._plans.shared.framed import Framed, Stage, aligned

LONGEST_AXIS = (1 << 32) - 1  # of a sort's indices, and of an exact sum's terms
LEAST_TABLE_GROUP_SIZE = 64
TABLE_WAVES, SORT_WAVES, WALK_WAVES = 2, 2, 4
SORTING_STRIPS = 8  # with so many, one sort of the labels costs less than all their atomics
SORT_BYTES = 16  # for each label
MOST_COPIES, UNCONTENDED_CELLS = 64, 1 << 16
CELL_WORDS = 2
SHORTEST_CHUNK, LONGEST_CHUNK = 64, 1024


def plan_for_gpu(
    task: GroupTask, device: Device, finish: str | None
) -> tuple[Framed, Framed | None]:
    """With it comes the sort of the labels, if it needs one."""
    operator, (_, value), _ = task.kernel
    exact = operator in ("sum", "average") and value == "f4"
    has_atomics = not (task.kernel.is_generated or task.by_segments) and (
        exact or GROUPED[operator].atomic
    )
    if finish == "atomic" and not has_atomics:
        raise ValueError(
            "finish='atomic' serves only groups by label, and of those only sums, counts, real "
            "extremes, any, all and float32 means"
        )
    if task.by_segments:
        return _walking(task, device), None
    if finish != "atomic" and (tables := _tables(task, device)):
        return tables, None
    if max(task.length, task.groups) > LONGEST_AXIS:
        raise ValueError(
            f"a GPU takes at most {LONGEST_AXIS:,} labels and groups, and this call has "
            f"{task.length:,} and {task.groups:,}"
        )
    words = structs.EXACT_WORDS * GROUPED[operator].parts if exact else CELL_WORDS
    pays = task.outer * task.inner < SORTING_STRIPS and (
        8 * words * task.results <= SORT_BYTES * task.length
    )
    repeatable = has_atomics and (operator, value) != ("sum", "f8")
    if finish == "atomic" or (repeatable and pays and not finish):
        return _atomics(task, device, words, exact), None
    return _sorted(task, device)


def _items(device: Device) -> int:
    return device.compute_units * device.kernels.items_per_unit


def _tables(task: GroupTask, device: Device) -> Framed | None:
    lanes, words = device.kernels.sub_group_size, task.groups * ceil_div(task.state_bytes, 4)
    size = min(power_below(structs.TABLE_WORDS // words), device.group_size)
    least = lanes * 4 * max(task.groups, 8)  # a sub-group's elements outweigh its tables
    if (
        task.inner > 1
        or not task.is_commutative
        or task.groups > structs.MOST_TABLE_GROUPS
        or task.state_bytes > structs.MOST_TABLE_STATE_BYTES
        or size < LEAST_TABLE_GROUP_SIZE
        or (task.length < least and task.outer >= SORTING_STRIPS)
    ):
        return None
    wanted = ceil_div(TABLE_WAVES * _items(device) // lanes, task.outer)
    piece = aligned(max(ceil_div(task.length, wanted), least), 8 * lanes)
    pieces, slot_bytes = max(ceil_div(task.length, piece), 1), aligned(task.state_bytes + 4, 8)
    return Framed(
        task.kernel,
        "tables",
        [
            Stage("read", task.outer * pieces, size // lanes),
            Stage("finish", task.results, size // lanes),
        ],
        {"piece": piece, "pieces": pieces, "slot_bytes": slot_bytes},
        size,
        task.results * pieces * slot_bytes,
        "sub_group",
        pieces,
        "the groups are few, so each item keeps a table of them in local memory",
    )


def _atomics(task: GroupTask, device: Device, words: int, exact: bool) -> Framed:
    size, elements = device.group_size, task.outer * task.length * task.inner
    room = task.input_bytes // (4 * 8 * words * task.results)
    copies = power_below(min(MOST_COPIES, UNCONTENDED_CELLS // task.results, room))
    marks_at = 8 * words * task.results * copies
    scratch = marks_at + aligned(task.groups, 8) * task.skips_empty
    stages = [
        Stage("clear", scratch // 8, size),
        Stage("read", elements, size * structs.ATOMIC_BATCH),
        Stage("finish", task.results, size),
    ]
    why = "each element goes to its group through an atomic"
    why += ", as an integer, so that their order does not matter" * exact
    fields = {"pieces": copies, "marks_at": marks_at}
    return Framed(task.kernel, "atomics", stages, fields, size, scratch, "item", copies, why)


def _walking(task: GroupTask, device: Device) -> Framed:
    strips, least = task.outer * task.inner, max(SHORTEST_CHUNK, 4 * task.state_bytes)
    filling = (task.length + task.groups) * strips // (WALK_WAVES * _items(device))
    # Neighbouring items share lines of memory only while their chunks are short.
    piece = max(min(filling, LONGEST_CHUNK if task.inner >= SORTING_STRIPS else 0), least)
    size = device.group_size
    stages, fields, scratch = walk(task, piece, strips, aligned(task.state_bytes, 8), 1, size)
    return Framed(
        task.kernel,
        "segments",
        stages,
        fields | {"width": 1, "tiles": task.inner},
        size,
        scratch,
        "item",
        fields["pieces"],
        "each item takes as many elements and ends of segments as the next",
        task.inner > 1,
    )


def _sorted(task: GroupTask, device: Device) -> tuple[Framed, Framed]:
    """Both share one scratch, in which the sort's memory comes second."""
    walking, lanes, size = _walking(task, device), device.kernels.sub_group_size, device.group_size
    digits, side = 1 << structs.SORT_DIGIT_BITS, 8 * task.length
    shifts = range(0, task.groups.bit_length(), structs.SORT_DIGIT_BITS)
    piece = aligned(max(task.length * lanes // (SORT_WAVES * _items(device)), 2 * digits), lanes)
    pieces = ceil_div(task.length, piece)
    sides = walking.scratch_bytes, walking.scratch_bytes + side * (len(shifts) > 1)
    counts_at, stages = sides[1] + side, []
    for turn, shift in enumerate(shifts):
        own = {"shift": shift, "to_at": sides[turn % 2], "from_at": sides[~turn % 2]}
        stages += [
            Stage(name, jobs, size // lanes, own)
            for name, jobs in (("count", pieces), ("sum", digits), ("move", pieces))
        ]
    stages.append(Stage("offsets", task.groups + 1, size, own))
    fields = {"length": task.length, "groups": task.groups, "piece": piece, "pieces": pieces}
    return walking._replace(
        variant="sorted",
        fields={**walking.fields, "order_at": own["to_at"] + side // 2},
        scratch_bytes=counts_at + 4 * digits * (pieces + 1),
        why="the indices are sorted by their labels, which makes segments of the groups",
    ), Framed(SORT, "", stages, fields | {"counts_at": counts_at}, size)
