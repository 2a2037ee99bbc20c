"""Plans the selection of quantiles: from slices that are held, or digit by digit."""

from typing import NamedTuple

from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div, log2, power_above
from dpreduce._kernels import structs
from dpreduce._kernels.catalogue import Kernel
from dpreduce._plans.order.slices import Slices
from dpreduce._plans.shared.framed import (
    CACHE_LINE,
    CPU_JOB_ELEMENTS,
    CPU_JOBS,
    Framed,
    Stage,
    aligned,
)

# Scratch stays below this share of the input, unless that is less than the floor.
INPUT_PER_SCRATCH, SCRATCH_FLOOR = 5, 128 << 10
# Beyond these a CPU's cache no longer holds one slice, or a vector's worth of them.
MOST_HELD_BYTES, MOST_HELD_ACROSS_BYTES = 128 << 10, 16 << 20
UNROLLED_VECTORS = 4
# Fewer digits take more rounds, but less memory and less time to clear and search.
FEW_DIGIT_BITS, ELEMENTS_PER_COUNT = 8, 32
GPU_WAVES, SHORTEST_GPU_PIECE, LONGEST_GPU_PIECE = 4, 1 << 14, 1 << 30


class SelectTask(NamedTuple):
    kernel: Kernel
    slices: Slices
    wanted: int
    key_bytes: int
    element_bytes: int

    @property
    def budget(self) -> int:
        size = self.slices.number * self.slices.length * self.element_bytes
        return max(size // INPUT_PER_SCRATCH, SCRATCH_FLOOR)


def plan_selection(task: SelectTask, device: Device, on_gpu: bool) -> Framed:
    held = _in_registers(task, device) if on_gpu else _in_cache(task)
    chosen = held or _by_digits(task, device, on_gpu)
    count, length = task.slices.number, task.slices.length
    steps = (1, count) if chosen.across else (length, 1)
    sizes = {"slices": count, "length": length, "wanted": task.wanted}
    return chosen._replace(
        fields={**chosen.fields, **sizes, "slice_step": steps[0], "step": steps[1]}
    )


def _in_cache(task: SelectTask) -> Framed | None:
    _, count, length, across = task.slices
    side_by_side = aligned(length, UNROLLED_VECTORS) * CACHE_LINE
    # Two jobs must fit, or only one thread could work.
    across = across and side_by_side <= min(MOST_HELD_ACROSS_BYTES, task.budget // 2)
    step = CACHE_LINE // task.key_bytes if across else 1
    slot = (
        side_by_side if across else aligned(length * task.key_bytes, UNROLLED_VECTORS * CACHE_LINE)
    )
    if not across and slot > min(MOST_HELD_BYTES, task.budget):
        return None
    most_jobs = min(4 * CPU_JOBS, task.budget // slot)
    per_job = aligned(max(ceil_div(count, most_jobs), CPU_JOB_ELEMENTS // 4 // length, 1), step)
    jobs = ceil_div(count, per_job)
    return Framed(
        task.kernel,
        "held_across" if across else "held",
        [Stage("hold", jobs)],
        {"per_job": per_job, "slot_bytes": slot},
        None,
        jobs * slot + CACHE_LINE,
        why="each slice is held in the cache, while the range of its values is halved",
        across=across,
    )


def _in_registers(task: SelectTask, device: Device) -> Framed | None:
    lanes, (_, count, length, across) = device.kernels.sub_group_size, task.slices
    team = power_above(ceil_div(length * task.key_bytes, structs.HELD_BYTES_PER_LANE * lanes))
    if team > device.group_size:
        return None
    spacing = min(lanes, device.group_size // team) if across else 1
    # Teams that reach beyond a sub-group meet at the barriers of the whole work-group.
    size = team * spacing if team * spacing > lanes else device.group_size
    return Framed(
        task.kernel,
        "held",
        [Stage("hold", count, size // team)],
        {"team_log2": log2(team), "spacing_log2": log2(spacing)},
        size,
        strategy="work_group" if team * spacing > lanes else "sub_group" if team > 1 else "item",
        why="each slice is held in registers, while the range of its values is halved",
        across=across,
    )


def _by_digits(task: SelectTask, device: Device, on_gpu: bool) -> Framed:
    (_, count, length, _), targets = task.slices, 2 * task.wanted
    many = length >= ELEMENTS_PER_COUNT * targets << structs.MOST_DIGIT_BITS
    bits = structs.MOST_DIGIT_BITS if many else FEW_DIGIT_BITS
    table = 8 * targets * ((1 << bits) + structs.SPARE_COUNTS)
    size, lanes = device.group_size, device.kernels.sub_group_size
    if on_gpu:
        workers = GPU_WAVES * device.compute_units * device.kernels.items_per_unit // size
        piece = max(ceil_div(length, ceil_div(workers, count)), SHORTEST_GPU_PIECE)
        piece = min(aligned(piece, 16 * size), LONGEST_GPU_PIECE)
    else:
        fitting = task.budget // (count * 2 * table)
        pieces = min(length // (2 * CPU_JOB_ELEMENTS), ceil_div(CPU_JOBS // 2, count), fitting)
        piece = aligned(ceil_div(length, max(pieces, 1)))
    pieces = ceil_div(length, piece)
    copies = 1 if on_gpu else pieces
    slot = copies * table + 2 * targets * structs.TARGET_BYTES
    most, stages = min(max(task.budget // slot, 1), count), []
    for first in range(0, count, most):
        panel = min(most, count - first)
        for number, settled in enumerate(range(8 * task.key_bytes, 0, -bits)):
            own = {"first_slice": first, "panel": panel, "round": number}
            own |= {"bits": min(bits, settled), "shift": max(settled - bits, 0)}
            stages += [Stage("clear", panel * table // 8, size, own)] * on_gpu
            stages.append(Stage("count", panel * pieces, 1, own))
            stages.append(Stage("narrow", panel * task.wanted, size // lanes if on_gpu else 1, own))
    fields = {"piece": piece, "pieces": pieces, "copies": copies, "slot_bytes": slot}
    return Framed(
        task.kernel,
        "radix",
        stages,
        fields | {"targets_at": copies * table},
        size if on_gpu else None,
        most * slot + CACHE_LINE,
        "work_group" if on_gpu else "item",
        pieces,
        f"the slices are long, so each pass over them settles {bits} bits of the wanted elements",
    )
