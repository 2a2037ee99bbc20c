"""The route and the launch of a product whose epilogue is generated: see gemm/*_generated.hpp."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dpreduce._core.devices import MAX_GROUP_SIZE, Device
from dpreduce._core.plan import GemmPlan, ceil_div
from dpreduce._kernels import framed_catalogue, loader
from dpreduce._kernels.catalogue import COOPERATIVE
from dpreduce._kernels.framed_catalogue import Seating, seating_of
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._kernels.loader import Source, Tile
from dpreduce._kernels.structs import TEAM_DEPTH
from dpreduce._plans.gemm.launches import element_of, items_per_unit
from dpreduce._plans.gemm.planner.route import choose_route
from dpreduce._plans.gemm.planner.task import COLUMNS, DEPTH, GemmTask
from dpreduce._plans.gemm.planner.tiles import Tiling, tile_for_cpu
from dpreduce._plans.gemm.planner.vendor import Vendor
from dpreduce._plans.gemm.problem import Writes, pack
from dpreduce._plans.shared import framed
from dpreduce._runtime.program import OUT, Launch, Site

# Beside a longer sum a CPU's epilogue hardly counts, and the vendor's product may be quicker.
LONGEST_CPU_DEPTH = 512
NARROW_COLUMNS = 64  # half of the widest tile of GroupTiles


class Way(NamedTuple):
    """How one kernel computes a whole product."""

    tiling: Tiling
    work_groups: bool = False
    barrier: str = "none"
    unit: str | None = None

    def seating(self, device: Device) -> Seating:
        return seating_of(self.tiling.kind, device.kernels.sub_group_size)


class Least(NamedTuple):
    """For a GPU's kernel that keeps the least keys of each row."""

    k: int
    top: bytes  # a TopWork
    extra: str  # the buffer of the indices, or of the lists


def way_on_cpu(task: GemmTask, split_k: int | None) -> Way | None:
    if split_k or task.sizes[DEPTH] > LONGEST_CPU_DEPTH:
        return None
    return Way(tile_for_cpu(task.sizes, task.value, 1))


def way_on_gpu(
    site: Site, device: Device, task: GemmTask, split_k: int | None, vendor: Vendor | None
) -> Way | None:
    """None if the values have to be stored first: by the vendor, or by work-groups that share K."""
    if not all(task.sizes) or not task.plain(site.backend):
        return None
    along_rows = task._replace(reducer="sum", listed=())  # so that it is not transposed
    try:
        route = choose_route(
            along_rows, site.backend, device, site.options, split_k, vendor, is_generated=True
        )
    except (ValueError, KernelUnavailable):  # the other route says why, if it cannot serve either
        return None
    if not route.tiling or route.stores:
        return None
    return Way(route.tiling, True, route.barrier, route.unit)


def launch_of(
    site: Site,
    device: Device,
    task: GemmTask,
    way: Way,
    source: Source,
    arrays: Sequence[tuple[str, int]],
    least: Least | None = None,
) -> tuple[GemmPlan, Launch]:
    """The task's operands are as GeneratedWork describes them. Each of the source's arrays comes
    with its name and its shift, and a reduction's results go to OUT."""
    assert task.b
    tiling, named, (width, sharers) = way.tiling, way.barrier == "named", way.seating(device)
    (only,) = pack(task, tiling, length=1, writes=Writes.RESULTS, named=named, work_groups=False)
    kernel = framed_catalogue.multiplying(task.value)
    if way.work_groups:
        kernel = framed_catalogue.multiplying(element_of(task, tiling.kind), tiling.kind)
    teams = f"splits K over {tiling.teams} teams in a work-group, and " * (tiling.teams > 1)
    is_narrow = least and tiling.kind == "teams1" and task.sizes[COLUMNS] <= NARROW_COLUMNS
    # With half of its float32 sums dropped, an item needs no more registers than a reduction's.
    is_light = is_narrow and task.value == "f4"
    chosen = framed.Framed(
        kernel,
        "keeps_least" if least else "reduces" if task.reducer else "stores",
        [framed.Stage("", only.groups)],
        {
            "problem": only.work,
            "unit": task.numbering.strides[-3],
            "top": least.top if least else b"",
        },
        MAX_GROUP_SIZE if way.work_groups else None,
        strategy=COOPERATIVE if teams else "work_group" if way.work_groups else "item",
        why=f"dpreduce's own kernel {teams}hands each tile straight to a generated epilogue",
        across=not way.work_groups,
        items_per_unit=device.kernels.items_per_unit if is_light else items_per_unit(tiling),
        named_barriers=named,
        matrix_unit=way.unit,
    )
    steps = min(task.sizes[DEPTH], TEAM_DEPTH) if tiling.kind == "teams1" else TEAM_DEPTH
    tile = Tile(task.differences, steps, ceil_div(least.k, sharers) if least else 0)
    tile = tile._replace(most_columns=NARROW_COLUMNS) if is_narrow else tile
    for_gpu = functools.partial(
        loader.for_gpu_tiles, columns=task.sizes[COLUMNS], width=width, tile=tile
    )
    names, shifts = zip(*arrays, strict=True)
    factors = {
        "first factor": (task.a.buffer, task.a.offset),
        "second factor": (task.b.buffer, task.b.offset),
    }
    first, second = factors
    buffers = framed.Buffers(OUT, first, second, least.extra if least else None)
    launch = framed.framed_launch(site, chosen, source, names, buffers, shifts, for_gpu)
    plan = framed.plan_of(site, device, chosen, task.results, task.length)
    plan = replace(plan, splits=tiling.teams, teams=tiling.teams, barrier=way.barrier)
    shown = GemmPlan(**vars(plan), depth=task.sizes[DEPTH], vendor=None, panels=1, unit=way.unit)
    return shown, launch.moved(factors)
