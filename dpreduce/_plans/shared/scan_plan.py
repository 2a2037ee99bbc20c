"""Plans a scan, or a reduction that needs its elements in order: a scan less its results."""

from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div, log2, power_above
from dpreduce._kernels.catalogue import Kernel
from dpreduce._kernels.framed_catalogue import span_of
from dpreduce._kernels.structs import SCAN_GROUP_SIZE, SCAN_HELD_BYTES, SCAN_LEVELS
from dpreduce._plans.shared.framed import (
    CACHE_LINE,
    CPU_JOB_ELEMENTS,
    CPU_JOBS,
    Framed,
    Stage,
    aligned,
)

PLANE_BYTES = 4096
WHOLE_ROW_BYTES = 16 << 10  # a row up to this long stays whole, so new pages are written at once
ENOUGH_STRIPS = 16  # with fewer, the axis is cut too, and so is read twice
NARROWEST_STRIP_BYTES = 256
SHORTEST_PIECE = 4 * CPU_JOB_ELEMENTS
# A generated operator's lanes take whole rows if those fill so many vectors, or are this short.
VECTORS_OF_ROWS, SHORT_ROW = 4, 256

FEWEST_COLUMNS = 8  # whose neighbours fill a line of a GPU's memory well enough
SHORTEST_ALONG = 64  # of several columns
# A GPU's piece is at least so long, along a row and down a column. A shorter row is read once.
SHORTEST_ROW_PIECE, SHORTEST_COLUMN_PIECE = 8192, 128
LINKS_PER_MEMBER = 2


class ScanTask(NamedTuple):
    """The samples are an array of outer x length x inner. Only a reduction's length can be zero."""

    kernel: Kernel
    outer: int
    length: int
    inner: int
    state_bytes: int
    carries: bool = False  # states go on to another launch, whose plan must lay them out alike
    leads: bool = False
    is_plain: bool = False  # there is no initial value, and results keep the operator's type
    is_packed: bool = False  # results lie side by side along the axis
    reduces: bool = False  # the only result of a slice is its total

    @property
    def value_bytes(self) -> int:
        return size_of(self.kernel.types.value)

    @property
    def lies_along(self) -> bool:
        """On a GPU."""
        return self.inner == 1 or (self.inner < FEWEST_COLUMNS and self.length >= SHORTEST_ALONG)


def strips_of(task: ScanTask, strip_bytes: int) -> tuple[int, int, int]:
    """A CPU's columns in a strip, the lanes that they take, and the strips of one outer index."""
    size = task.value_bytes
    tiles = ceil_div(task.inner * size, strip_bytes & -CACHE_LINE)
    lanes = aligned(ceil_div(task.inner, tiles), CACHE_LINE // size if task.inner > 1 else 1)
    return min(lanes, task.inner), lanes, ceil_div(task.inner, lanes)


def _strip_bytes(task: ScanTask) -> int:
    row = task.inner * task.value_bytes
    narrow = min(row // ceil_div(ENOUGH_STRIPS, task.outer), PLANE_BYTES)
    if task.kernel.is_generated and NARROWEST_STRIP_BYTES <= narrow < row:
        return narrow  # to read twice would cost it more than short lines do
    return WHOLE_ROW_BYTES if row <= WHOLE_ROW_BYTES else PLANE_BYTES


def plan_for_cpu(task: ScanTask) -> Framed:
    width, lanes, tiles = strips_of(task, _strip_bytes(task))
    strips, variant = task.outer * tiles, "along" if task.inner == 1 else "across"
    if task.kernel.is_generated and task.inner == 1:
        lanes = CACHE_LINE // task.value_bytes
        is_short = task.length <= SHORT_ROW and task.outer > 1 and not task.carries
        if is_short or task.outer >= VECTORS_OF_ROWS * lanes:
            width, variant = lanes, "by_rows"
            strips = tiles = ceil_div(task.outer, lanes)
    # Along a row, a second vector keeps the totals of a piece's stretches.
    vectors = 2 if task.kernel.is_generated and variant == "along" else 1
    length, slot = max(task.length, 1), aligned(vectors * lanes * task.state_bytes)
    most = CPU_JOBS // strips if strips < ENOUGH_STRIPS else 1
    piece = aligned(ceil_div(length, max(min(length * width // SHORTEST_PIECE, most), 1)))
    pieces = ceil_div(length, piece)
    linked, units = pieces > 1 or task.carries, strips * pieces
    per_job = max(CPU_JOB_ELEMENTS // (min(piece, length) * width), ceil_div(units, 4 * CPU_JOBS))
    jobs, by_strips = ceil_div(units, per_job), ceil_div(strips, per_job)
    stages = _stages(task, linked, jobs, Stage("link", by_strips), Stage("lead", by_strips))
    fields = {"width": width, "tiles": tiles, "piece": piece, "pieces": pieces, "linked": linked}
    return Framed(
        task.kernel,
        variant,
        stages,
        fields | {"per_job": per_job, "slot_bytes": slot, "reduces": task.reduces},
        None,
        (units if linked else jobs) * slot + CACHE_LINE,
        splits=pieces,
        why=_why(task, pieces),
        across=task.inner > 1,
        carried_bytes=strips * slot,
    )


def cpu_steps(task: ScanTask, chosen: Framed) -> str:
    """Those of a generated operator that this plan calls."""
    stages, along = {stage.name for stage in chosen.stages}, chosen.variant == "along"
    needs = {
        "absorb": "total" in stages or along,
        "merge move": "link" in stages,
        "collapse merge": "total" in stages and along,
        "write": task.reduces or task.leads,
        "advance store": not task.reduces,
        "spread": along and not task.reduces,
    }
    return " ".join(["clear", *(steps for steps, is_needed in needs.items() if is_needed)])


def resident_items(device: Device) -> int:
    return device.compute_units * device.kernels.items_per_unit


def linking(blocks: int, pieces: int, device: Device, along: bool) -> Stage:
    """A GPU's stage that links the pieces of each block."""
    lanes, are_few = device.kernels.sub_group_size, blocks < resident_items(device) // 4
    team = lanes if pieces >= LINKS_PER_MEMBER * lanes and (along or are_few) else 1
    return Stage("link", blocks * team, SCAN_GROUP_SIZE, {"team_log2": log2(team)})


def gpu_variant(task: ScanTask) -> str:
    way = "along" if task.lies_along else "across"
    if task.reduces:
        return "total_dense" if task.inner == 1 else f"total_{way}"
    is_plain = task.is_plain or task.kernel.is_generated
    if is_plain and task.is_packed and task.inner == 1:
        return "dense_along"
    return "plain_" * is_plain + way


def plan_for_gpu(task: ScanTask, device: Device) -> Framed:
    lanes, along, length = device.kernels.sub_group_size, task.lies_along, max(task.length, 1)
    span, strips = span_of(task.kernel, lanes), task.outer * task.inner
    team = min(power_above(ceil_div(length, span)), lanes) if along else 1
    share = span if task.kernel.is_generated else min(span, ceil_div(length, team))
    most = length // (SHORTEST_ROW_PIECE if along else SHORTEST_COLUMN_PIECE)
    wanted = resident_items(device) // (strips * team) // (2 if task.kernel.is_generated else 1)
    piece = aligned(ceil_div(length, max(min(wanted, most), 1)), team * share)
    pieces = ceil_div(length, piece)
    linked, link = pieces > 1 or task.carries, linking(strips, pieces, device, along)
    lead = Stage("lead", strips, SCAN_GROUP_SIZE, {"pieces": 1, "team_log2": 0})
    if pieces > 1 and (once := _looking_back(task, device, span)):
        return once._replace(stages=[*once.stages, *[lead] * task.leads])
    fields = {"piece": piece, "pieces": pieces, "blocks": 1, "linked": linked, "share": share}
    return Framed(
        task.kernel,
        gpu_variant(task),
        _stages(task, linked, strips * pieces * team, link, lead),
        fields | {"team_log2": log2(team)},
        SCAN_GROUP_SIZE,
        strips * pieces * task.state_bytes * linked,
        "sub_group" if team > 1 else "item",
        pieces,
        _why(task, pieces),
        not along,
        strips * task.state_bytes,
        gpu_items(task, device),
    )


def _looking_back(task: ScanTask, device: Device, span: int) -> Framed | None:
    """The plan of scan/look_back.hpp, if it can serve."""
    tile = SCAN_GROUP_SIZE * SCAN_HELD_BYTES // task.value_bytes
    lanes = device.kernels.sub_group_size
    tiles, is_plain = ceil_div(task.length, tile), not (task.kernel.is_generated or task.carries)
    if device.architecture != "nvidia" or not is_plain or gpu_variant(task) != "dense_along":
        return None
    if tiles > lanes**SCAN_LEVELS:
        return None
    slots = task.outer * SCAN_LEVELS * tiles * ceil_div(task.state_bytes, 4)
    return Framed(
        task.kernel,
        "dense_along",
        [Stage("clear", slots, SCAN_GROUP_SIZE), Stage("look_back", task.outer * tiles)],
        {"piece": tile, "pieces": tiles, "blocks": 1, "share": span, "team_log2": log2(lanes)},
        SCAN_GROUP_SIZE,
        8 * slots,
        "work_group",
        tiles,
        "the slices are few and long, so each tile looks back at the totals of the earlier ones",
        items_per_unit=device.kernels.heavy_items_per_unit,
    )


def gpu_items(task: ScanTask, device: Device) -> int | None:
    """That a compute unit should hold. A generated operator's runs take many registers."""
    if not task.kernel.is_generated:
        return None
    return device.kernels.heavy_items_per_unit // (1 if task.state_bytes <= 24 else 2)


def _stages(task: ScanTask, linked: bool, jobs: int, link: Stage, lead: Stage) -> list[Stage]:
    total, write = (Stage(name, jobs, link.per_group) for name in ("total", "write"))
    if task.reduces:
        return [total, link][: 1 + linked]
    return [*[total, link] * linked, write, *[lead] * task.leads]


def _why(task: ScanTask, pieces: int) -> str:
    if pieces == 1:
        return "each slice is read once, and its state runs along it"
    then = "merged in their order" if task.reduces else "scanned"
    return f"the slices are few and long, so their pieces are first reduced, and then {then}"
