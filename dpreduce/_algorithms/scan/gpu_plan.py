"""Plans a scan or a moving window on a GPU."""

from dpreduce._algorithms.reduce.framed import Framed, Stage, aligned
from dpreduce._algorithms.scan.task import WHY_OF_WINDOWS, ScanTask, Window, why_of_scan
from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div, log2, power_above
from dpreduce._kernels.framed_catalogue import span_of
from dpreduce._kernels.structs import SCAN_GROUP_SIZE

FEWEST_COLUMNS = 8  # whose neighbours fill a line of memory well enough
SHORTEST_ALONG = 64  # of several columns
# A piece is at least so long, along a row and down a column. A shorter row is read once.
SHORTEST_ROW_PIECE, SHORTEST_COLUMN_PIECE = 8192, 128
WAVES = 2
UNLINKED_PIECES = 4  # with so few in a block, each item merges the others' totals itself
LINKS_PER_MEMBER = 2


def plan_for_gpu(task: ScanTask, device: Device) -> Framed:
    along = task.inner == 1 or (task.inner < FEWEST_COLUMNS and task.length >= SHORTEST_ALONG)
    chosen = _windows(task, task.window, device) if task.window else _scan(task, device, along)
    return chosen._replace(variant="along" if along else "across", across=not along)


def _items(device: Device) -> int:
    return device.compute_units * device.kernels.items_per_unit


def _linking(blocks: int, pieces: int, device: Device) -> Stage:
    lanes = device.kernels.sub_group_size
    team = lanes if pieces >= LINKS_PER_MEMBER * lanes and blocks < _items(device) // 4 else 1
    return Stage("link", blocks * team, SCAN_GROUP_SIZE, {"team_log2": log2(team)})


def _scan(task: ScanTask, device: Device, along: bool) -> Framed:
    span, strips = span_of(task.kernel), task.outer * task.inner
    team = (
        min(power_above(ceil_div(task.length, span)), device.kernels.sub_group_size) if along else 1
    )
    share = min(span, ceil_div(task.length, team))
    most = task.length // (SHORTEST_ROW_PIECE if along else SHORTEST_COLUMN_PIECE)
    wanted = WAVES * _items(device) // (strips * team) if 2 * strips * team < _items(device) else 1
    piece = aligned(ceil_div(task.length, max(min(wanted, most), 1)), team * share)
    pieces = ceil_div(task.length, piece)
    linked, items = pieces > 1 or task.carries, strips * pieces * team
    stages = [Stage("total", items, SCAN_GROUP_SIZE), _linking(strips, pieces, device)] * linked
    stages.append(Stage("write", items, SCAN_GROUP_SIZE))
    stages += [Stage("lead", strips, SCAN_GROUP_SIZE, {"pieces": 1, "team_log2": 0})] * task.leads
    fields = {"piece": piece, "pieces": pieces, "blocks": 1, "linked": linked, "share": share}
    return Framed(
        task.kernel,
        "",
        stages,
        fields | {"team_log2": log2(team), "span_log2": log2(power_above(share))},
        SCAN_GROUP_SIZE,
        strips * pieces * task.state_bytes * linked,
        "sub_group" if team > 1 else "item",
        pieces,
        why_of_scan(pieces),
        carried_bytes=strips * task.state_bytes,
    )


def _windows(task: ScanTask, window: Window, device: Device) -> Framed:
    piece = ceil_div(window.size, ceil_div(window.size, span_of(task.kernel)))
    pieces, blocks = ceil_div(window.size, piece), ceil_div(task.length + window.after, window.size)
    all_blocks, linked = task.outer * task.inner * blocks, pieces > UNLINKED_PIECES
    totals = all_blocks * pieces * aligned(task.state_bytes + 4, 8) * (pieces > 1)
    stages = [Stage("total", all_blocks * pieces, SCAN_GROUP_SIZE)] * (pieces > 1)
    stages += [_linking(all_blocks, pieces, device)] * linked
    fields = {"piece": piece, "pieces": pieces, "blocks": blocks, "linked": linked}
    return Framed(
        task.kernel,
        "",
        [*stages, Stage("write", all_blocks * pieces, SCAN_GROUP_SIZE)],
        fields | {"earlier_at": totals, "span_log2": log2(power_above(piece))},
        SCAN_GROUP_SIZE,
        totals * (1 + linked),
        splits=pieces,
        why=WHY_OF_WINDOWS,
    )
