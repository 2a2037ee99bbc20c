"""The k least distances from each point to the others, and their indices, from sums of squares."""

from collections.abc import Mapping
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description
from dpreduce._core.plan import GemmPlan, ceil_div
from dpreduce._kernels import expression as ex
from dpreduce._kernels.catalogue import NEAREST
from dpreduce._plans.gemm import kept_best
from dpreduce._plans.gemm.checks import INDEX, Arguments, check
from dpreduce._plans.gemm.kept_best import INDICES
from dpreduce._plans.gemm.launches import kernel_for, kernel_launch
from dpreduce._plans.gemm.planner.task import ROWS, GemmTask, Operand
from dpreduce._plans.gemm.planner.tiles import (
    CPU_JOB_WORK,
    CPU_ROW_BYTES,
    CPU_STRIP_BYTES,
    LONGEST_CPU_SQUARES,
    Tiling,
    cpu_work,
)
from dpreduce._plans.gemm.prepare import GemmRequest
from dpreduce._plans.gemm.top import TopKRequest
from dpreduce._plans.shared import framed
from dpreduce._plans.shared.top_plan import TopTask
from dpreduce._runtime.program import OUT, Buffer, Program, Site

SQUARES = Arguments(differences=True)
MOST_LISTED = 32  # SimdNearest::kMostNeighbours
MOST_COLUMNS = 1 << 31  # as its lanes count them
FEWEST_JOB_ROWS, JOBS_PER_THREAD = 32, 4


class NearestRequest(NamedTuple):
    """The inputs "a" and "b" both have a row for each point."""

    k: int

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        others, device = inputs["b"], site.device()
        across = others._replace(shape=others.shape[::-1], strides=others.strides[::-1])
        inputs = {"a": inputs["a"], "b": across}
        task = check(SQUARES, inputs, False).task
        on_cpu = not uses_work_groups(site.backend, device, site.options)
        if on_cpu:
            tiling = _tile_for_lists(task, self.k, site.options.threads or device.compute_units)
            if tiling:
                return _in_lists(site, device, task, tiling, self.k)
        if self.k == 1 and not (on_cpu and _wastes_lanes(task)):
            return _with_roots(site, _least_squares(site, inputs, task))
        in_panels = TopKRequest(GemmRequest(SQUARES, None), 1, self.k, largest=False, roots=True)
        return in_panels.prepare(site, inputs, None, False)


def _least_squares(site: Site, inputs: Mapping[str, Description], task: GemmTask) -> Program:
    rows, columns, _ = task.sizes[ROWS:]
    wanted = TopTask(task.value, task.value, rows, columns, 1, largest=False, squares=True)
    if not (kept := kept_best.program_of(site, GemmRequest(SQUARES, None), inputs, 1, wanted)):
        least = SQUARES._replace(reducer=("min", "argmin"), axis=1, keepdims=True)
        return GemmRequest(least, None).prepare(site, inputs, None, False)
    return kept._replace(
        launches=tuple(x.moved({OUT: ("squares", 0)}) for x in kept.launches),
        results=(Buffer("squares", (rows, 1), task.a.dtype), Buffer(INDICES, (rows, 1), INDEX)),
    )


def _with_roots(site: Site, program: Program) -> Program:
    squares, indices = program.results
    dtype, count = squares.dtype, squares.shape[0]
    source = squares.name, Description(dtype, (count,), (dtype.itemsize,), 0)
    roots = ex.square_root(ex.element(0, f"f{dtype.itemsize}").re)
    return program._replace(
        launches=(*program.launches, framed.mapping(site, [source], OUT, roots)[1]),
        results=(squares._replace(name=OUT), indices),
        scratch=(*program.scratch, squares),
    )


def _wastes_lanes(task: GemmTask) -> bool:
    """Whether the points are too few for a CPU's vectors. A panel's run along the others."""
    return 2 * task.sizes[ROWS] * size_of(task.value) < CPU_STRIP_BYTES


def _tile_for_lists(task: GemmTask, k: int, threads: int) -> Tiling | None:
    """None if SimdNearest cannot serve, or would leave threads idle: its jobs share only the rows.
    How they share them changes no result."""
    rows, columns, depth = task.sizes[ROWS:]
    if k > MOST_LISTED or columns >= MOST_COLUMNS or depth > LONGEST_CPU_SQUARES:
        return None
    worthwhile = max(int(cpu_work(task.sizes, task.value)) // CPU_JOB_WORK, 1)
    if worthwhile > 1 and (_wastes_lanes(task) or ceil_div(rows, FEWEST_JOB_ROWS) < threads):
        return None
    share = ceil_div(rows, min(worthwhile, JOBS_PER_THREAD * threads) * FEWEST_JOB_ROWS)
    return Tiling(min(share * FEWEST_JOB_ROWS, CPU_ROW_BYTES // size_of(task.value)), columns)


def _in_lists(site: Site, device: Device, task: GemmTask, tiling: Tiling, k: int) -> Program:
    rows, columns, depth = task.sizes[ROWS:]
    results = Buffer(OUT, (rows, k), task.out.dtype), Buffer(INDICES, (rows, k), INDEX)
    distances, indices = (
        Operand(x.name, x.dtype, (0, 0, k * x.dtype.itemsize, x.dtype.itemsize, 0)) for x in results
    )
    task = task._replace(out=distances, c=indices, neighbours=k)
    plan = GemmPlan(
        backend=site.backend,
        device=device.name,
        kernel=kernel_for(site, False, task, NEAREST),
        strategy="item",
        finish="none",
        lines="perpendicular",
        results=rows,
        length=columns,
        splits=1,
        groups=tiling.jobs(task.sizes)[0],
        group_size=1,
        scratch_bytes=0,
        why="each lane keeps the nearest of its own row as the tiles pass",
        depth=depth,
        vendor=None,
        panels=1,
    )
    return Program(plan, (kernel_launch(site, False, NEAREST, task, tiling),), results)
