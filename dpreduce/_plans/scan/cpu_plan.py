"""Plans a scan or a moving window on a CPU."""

import functools
from collections.abc import Sequence

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.plan import ceil_div
from dpreduce._kernels.catalogue import Kernel
from dpreduce._kernels.framed_catalogue import FOLDING, IN_VECTORS, RUNNING, running_kernels
from dpreduce._plans.scan.task import WHY_OF_WINDOWS, ScanTask, Window, why_of_scan
from dpreduce._plans.shared.framed import (
    CACHE_LINE,
    CPU_JOB_ELEMENTS,
    CPU_JOBS,
    Framed,
    Stage,
    aligned,
)

LONGEST_COUNT = 1 << 22  # of a vector's lane
PLANE_BYTES = 4096
WHOLE_ROW_BYTES = 16 << 10  # a row up to this long stays whole, so new pages are written at once
ENOUGH_STRIPS = 16  # with fewer, the axis is cut too, and so is read twice
SHORTEST_PIECE = 4 * CPU_JOB_ELEMENTS
CACHED_SLOT_BYTES, LEAST_WINDOW_STRIP_BYTES = 256 << 10, 2048
# A stretch starts a window early, so it is so many windows long.
WINDOWS_PER_STRETCH, SHORTEST_STRETCH, FEWEST_STRETCHES = 8, 1024, 4


def plan_for_cpu(task: ScanTask, device: Device, targets: Sequence[str]) -> Framed:
    wide = task.kernel._replace(kind=IN_VECTORS + task.kernel.kind)
    counts = task.window or task.operator not in FOLDING
    has_vectors = any(wide in _kernels(x) for x in targets) and not (
        counts and task.longest > LONGEST_COUNT
    )
    if task.window:
        return _windows(task, task.window, wide if has_vectors else None, device)
    along = has_vectors and task.inner == 1 and task.operator in FOLDING
    return _scan(task, wide if along or (has_vectors and task.inner > 1) else task.kernel, along)


@functools.cache
def _kernels(target: str) -> frozenset[Kernel]:
    return frozenset(x for kind in RUNNING[:2] for x in running_kernels(target, kind))


def _strips(task: ScanTask, strip_bytes: int) -> tuple[int, int, int]:
    """The columns of a strip, the lanes that they take, and the strips of one outer index."""
    size = size_of(task.value)
    tiles = ceil_div(task.inner * size, strip_bytes & -CACHE_LINE)
    lanes = aligned(ceil_div(task.inner, tiles), CACHE_LINE // size if task.inner > 1 else 1)
    return min(lanes, task.inner), lanes, ceil_div(task.inner, lanes)


def _scan(task: ScanTask, kernel: Kernel, along: bool) -> Framed:
    is_whole = task.inner * size_of(task.value) <= WHOLE_ROW_BYTES
    width, lanes, tiles = _strips(task, WHOLE_ROW_BYTES if is_whole else PLANE_BYTES)
    strips, slot = task.outer * tiles, aligned(lanes * task.state_bytes)
    most = CPU_JOBS // strips if strips < ENOUGH_STRIPS else 1
    piece = aligned(ceil_div(task.length, max(min(task.length * width // SHORTEST_PIECE, most), 1)))
    pieces = ceil_div(task.length, piece)
    linked, units = pieces > 1 or task.carries, strips * pieces
    per_job = max(
        CPU_JOB_ELEMENTS // (min(piece, task.length) * width), ceil_div(units, 4 * CPU_JOBS)
    )
    jobs, by_strips = ceil_div(units, per_job), ceil_div(strips, per_job)
    stages = [Stage("total", jobs), Stage("link", by_strips)] * linked + [Stage("write", jobs)]
    fields = {"width": width, "tiles": tiles, "piece": piece, "pieces": pieces, "linked": linked}
    return Framed(
        kernel,
        "along" if along else "across",
        stages + [Stage("lead", by_strips)] * task.leads,
        fields | {"per_job": per_job, "slot_bytes": slot},
        None,
        (units if linked else jobs) * slot + CACHE_LINE,
        splits=pieces,
        why=why_of_scan(pieces),
        across=task.inner > 1,
        carried_bytes=strips * slot,
    )


def _windows(task: ScanTask, window: Window, wide: Kernel | None, device: Device) -> Framed:
    tally_bytes, is_folded = task.state_bytes + 8, wide and task.operator in FOLDING
    place_bytes = task.element_bytes if is_folded else max(task.element_bytes, tally_bytes)
    fitting = CACHED_SLOT_BYTES // (window.size * place_bytes) * size_of(task.value)
    width, lanes, tiles = _strips(task, min(max(fitting, LEAST_WINDOW_STRIP_BYTES), PLANE_BYTES))
    together = CACHE_LINE // size_of(task.value) if wide and task.inner == 1 else 1
    strips, shortest = task.outer * tiles, max(WINDOWS_PER_STRETCH * window.size, SHORTEST_STRETCH)
    pieces = max(min(task.length // shortest, CPU_JOBS * together // strips), 1)
    piece = ceil_div(task.length, pieces)
    pieces = ceil_div(task.length, piece)
    along = together > 1 and strips * pieces >= FEWEST_STRETCHES
    step, units = together if along else 1, strips * pieces
    # Each job has slots of its own, and how units are dealt to jobs does not change a result.
    per_job = max(CPU_JOB_ELEMENTS // (piece * width), ceil_div(units, 2 * device.compute_units))
    per_job = aligned(per_job, step)
    jobs = ceil_div(units, per_job)
    slot = aligned(((window.size + 1) * place_bytes + tally_bytes) * lanes * step)
    fields = {"width": width, "tiles": tiles, "piece": piece, "pieces": pieces}
    return Framed(
        wide if wide and (along or task.inner > 1) else task.kernel,
        "along" if along else "across",
        [Stage("write", jobs)],
        fields | {"per_job": per_job, "slot_bytes": slot},
        None,
        jobs * slot + CACHE_LINE,
        why=WHY_OF_WINDOWS,
        across=task.inner > 1,
    )
