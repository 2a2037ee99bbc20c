"""Plans a scan or a moving window on a GPU."""

from collections.abc import Iterable

from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div, log2, power_above, power_below
from dpreduce._kernels.framed_catalogue import FOLDING, span_of
from dpreduce._kernels.structs import SCAN_GROUP_SIZE
from dpreduce._plans.scan.task import WHY_OF_WINDOWS, ScanTask, Window, why_of_scan
from dpreduce._plans.shared.framed import Framed, Stage, aligned

FEWEST_COLUMNS = 8  # whose neighbours fill a line of memory well enough
SHORTEST_ALONG = 64  # of several columns
# A piece is at least so long, along a row and down a column. A shorter row is read once.
SHORTEST_ROW_PIECE, SHORTEST_COLUMN_PIECE = 8192, 128
UNLINKED_PIECES = 6  # a team reads all of a window this short itself
LINKS_PER_MEMBER = 2


def plan_for_gpu(task: ScanTask, device: Device) -> Framed:
    along = task.inner == 1 or (task.inner < FEWEST_COLUMNS and task.length >= SHORTEST_ALONG)
    chosen = (
        _windows(task, task.window, device, along) if task.window else _scan(task, device, along)
    )
    variant = "plain_" * task.is_plain + ("along" if along else "across")
    is_dense = task.is_plain and task.is_packed and task.inner == 1
    return chosen._replace(variant="dense_along" if is_dense else variant, across=not along)


def _items(device: Device) -> int:
    return device.compute_units * device.kernels.items_per_unit


def _linking(blocks: int, pieces: int, device: Device, along: bool) -> Stage:
    lanes = device.kernels.sub_group_size
    team = (
        lanes
        if pieces >= LINKS_PER_MEMBER * lanes and (along or blocks < _items(device) // 4)
        else 1
    )
    return Stage("link", blocks * team, SCAN_GROUP_SIZE, {"team_log2": log2(team)})


def _scan(task: ScanTask, device: Device, along: bool) -> Framed:
    span, strips = span_of(task.kernel, device.kernels.sub_group_size), task.outer * task.inner
    team = (
        min(power_above(ceil_div(task.length, span)), device.kernels.sub_group_size) if along else 1
    )
    share = min(span, ceil_div(task.length, team))
    most = task.length // (SHORTEST_ROW_PIECE if along else SHORTEST_COLUMN_PIECE)
    wanted = _items(device) // (strips * team)
    piece = aligned(ceil_div(task.length, max(min(wanted, most), 1)), team * share)
    pieces = ceil_div(task.length, piece)
    linked, items = pieces > 1 or task.carries, strips * pieces * team
    stages = [
        Stage("total", items, SCAN_GROUP_SIZE),
        _linking(strips, pieces, device, along),
    ] * linked
    stages.append(Stage("write", items, SCAN_GROUP_SIZE))
    stages += [Stage("lead", strips, SCAN_GROUP_SIZE, {"pieces": 1, "team_log2": 0})] * task.leads
    fields = {"piece": piece, "pieces": pieces, "blocks": 1, "linked": linked, "share": share}
    return Framed(
        task.kernel,
        "",
        stages,
        fields | {"team_log2": log2(team)},
        SCAN_GROUP_SIZE,
        strips * pieces * task.state_bytes * linked,
        "sub_group" if team > 1 else "item",
        pieces,
        why_of_scan(pieces),
        carried_bytes=strips * task.state_bytes,
    )


def _bits(places: Iterable[int]) -> int:
    return sum(1 << place for place in places)


def _windows(task: ScanTask, window: Window, device: Device, along: bool) -> Framed:
    lanes, size, folds = device.kernels.sub_group_size, window.size, task.operator in FOLDING
    span = span_of(task.kernel, lanes)
    team = min(power_below(size // span), lanes) if along and folds else 1
    piece = team * span if folds else min(span, size)
    linked = size > UNLINKED_PIECES * piece
    pieces = size // piece - 1 if linked else 1
    blocks = ceil_div(task.length + window.after, pieces * piece)
    all_blocks = task.outer * task.inner * blocks
    kept_bytes = task.element_bytes if folds else aligned(task.state_bytes + 4, 8)
    totals, items = all_blocks * pieces * kept_bytes * linked, all_blocks * pieces * team
    stages = [Stage("total", items, SCAN_GROUP_SIZE), _linking(all_blocks, pieces, device, along)]
    fields = {"piece": piece, "pieces": pieces, "block": pieces * piece, "blocks": blocks}
    fields |= {"linked": linked, "team_log2": log2(team), "earlier_at": totals}
    starts = range(0, span, size)
    cut_off = range(span - size, starts[-1]) if size < span else ()
    return Framed(
        task.kernel,
        "",
        [*stages * linked, Stage("write", items, SCAN_GROUP_SIZE)],
        fields | {"starts": _bits(starts), "cut_off": _bits(cut_off)},
        SCAN_GROUP_SIZE,
        2 * totals,
        "sub_group" if team > 1 else "item",
        splits=pieces,
        why=WHY_OF_WINDOWS,
        items_per_unit=device.kernels.heavy_items_per_unit,
    )
