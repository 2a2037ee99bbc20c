"""Plans a moving window."""

from collections.abc import Iterable
from typing import NamedTuple

from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div, log2, power_below
from dpreduce._kernels.framed_catalogue import span_of
from dpreduce._kernels.structs import SCAN_GROUP_SIZE
from dpreduce._plans.shared import scan_plan
from dpreduce._plans.shared.framed import (
    CACHE_LINE,
    CPU_JOB_ELEMENTS,
    CPU_JOBS,
    Framed,
    Stage,
    aligned,
)
from dpreduce._plans.shared.scan_plan import PLANE_BYTES, ScanTask

WHY = "each window is a suffix of one block, merged with a prefix of the next"
CPU_STEPS = "clear blank slide turn store"  # of a generated operator
LONGEST_COUNT = 1 << 22  # of a compiled kernel's lane
CACHED_SLOT_BYTES = 256 << 10
# A strip is at least so wide. A generated operator's slots are larger, and its steps take rows.
LEAST_STRIP_BYTES, LEAST_GENERATED_STRIP_BYTES = 2048, 512
# A stretch starts a window early, so it is so many windows long.
WINDOWS_PER_STRETCH, SHORTEST_STRETCH = 8, 1024
FEWEST_LANES = 4  # that are in use. Each lane has slots for a whole window, even if it is idle
UNLINKED_PIECES = 6  # a GPU's team reads all of a window this short itself


class Window(NamedTuple):
    """It reaches so many elements before and after its own."""

    before: int
    after: int
    min_count: int

    @property
    def size(self) -> int:
        return self.before + 1 + self.after

    def within(self, length: int) -> "Window":
        """The same along an axis of this length."""
        own = Window(min(self.before, length - 1), min(self.after, length - 1), self.min_count)
        return own._replace(min_count=min(self.min_count, own.size + 1))

    def stretches(self, length: int) -> int:
        """That a CPU may cut an axis into."""
        return max(length // max(WINDOWS_PER_STRETCH * self.size, SHORTEST_STRETCH), 1)

    def fills_vectors(self, outer: int, length: int, inner: int) -> bool:
        return (inner if inner > 1 else outer * self.stretches(length)) >= FEWEST_LANES


def plan_for_cpu(task: ScanTask, window: Window, device: Device) -> Framed:
    size, is_generated = task.value_bytes, task.kernel.is_generated
    tally_bytes = task.state_bytes + 8 * (not is_generated)
    place_bytes = task.state_bytes if is_generated else 2 * size
    fitting = CACHED_SLOT_BYTES // (window.size * place_bytes) * size
    least = LEAST_GENERATED_STRIP_BYTES if is_generated else LEAST_STRIP_BYTES
    width, lanes, tiles = scan_plan.strips_of(task, min(max(fitting, least), PLANE_BYTES))
    in_vectors = window.fills_vectors(task.outer, task.length, task.inner)
    along = in_vectors and task.inner == 1
    together, strips = CACHE_LINE // size if along else 1, task.outer * tiles
    pieces = max(min(window.stretches(task.length), CPU_JOBS * together // strips), 1)
    piece = ceil_div(task.length, pieces)
    pieces = ceil_div(task.length, piece)
    units = strips * pieces
    # Each job has slots of its own, and how units are dealt to jobs does not change a result.
    per_job = max(CPU_JOB_ELEMENTS // (piece * width), ceil_div(units, 2 * device.compute_units))
    per_job = aligned(per_job, together)
    jobs, columns = ceil_div(units, per_job), together * (lanes if in_vectors else width)
    slot = aligned(((window.size + 1) * place_bytes + tally_bytes) * columns)
    fields = {"width": width, "tiles": tiles, "piece": piece, "pieces": pieces}
    return Framed(
        task.kernel,
        "along" if along else "across",
        [Stage("write", jobs)],
        fields | {"per_job": per_job, "slot_bytes": slot},
        None,
        jobs * slot + CACHE_LINE,
        why=WHY,
        across=task.inner > 1,
    )


def _bits(places: Iterable[int]) -> int:
    return sum(1 << place for place in places)


def plan_for_gpu(task: ScanTask, window: Window, device: Device) -> Framed:
    lanes, size, along = device.kernels.sub_group_size, window.size, task.lies_along
    span, is_generated = span_of(task.kernel, lanes), task.kernel.is_generated
    team = min(power_below(size // span), lanes) if along else 1
    piece = min(team * span, size) if is_generated else team * span
    linked = size > UNLINKED_PIECES * piece
    pieces = size // piece - 1 if linked else 1
    blocks = ceil_div(task.length + window.after, pieces * piece)
    all_blocks = task.outer * task.inner * blocks
    kept_bytes = task.state_bytes if is_generated else 2 * task.value_bytes
    totals, items = all_blocks * pieces * kept_bytes * linked, all_blocks * pieces * team
    link = scan_plan.linking(all_blocks, pieces, device, along)
    fields = {"piece": piece, "pieces": pieces, "block": pieces * piece, "blocks": blocks}
    fields |= {"linked": linked, "team_log2": log2(team), "earlier_at": totals}
    starts = range(0, span, size)
    cut_off = range(span - size, starts[-1]) if size < span else ()
    return Framed(
        task.kernel,
        scan_plan.gpu_variant(task),
        [
            *[Stage("total", items, SCAN_GROUP_SIZE), link] * linked,
            Stage("write", items, SCAN_GROUP_SIZE),
        ],
        fields | {"starts": _bits(starts), "cut_off": _bits(cut_off)},
        SCAN_GROUP_SIZE,
        2 * totals,
        "sub_group" if team > 1 else "item",
        pieces,
        WHY,
        not along,
        items_per_unit=scan_plan.gpu_items(task, device) or device.kernels.heavy_items_per_unit,
    )
