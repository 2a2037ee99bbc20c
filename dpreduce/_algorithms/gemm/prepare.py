"""Everything about a call that does not depend on the data: checks, plan and steps."""

import functools
import math
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpreduce._algorithms.gemm.planner.route import choose_route
from dpreduce._algorithms.gemm.planner.task import DEPTH, ROWS, Sizes
from dpreduce._algorithms.gemm.planner.vendor import Vendor
from dpreduce._algorithms.gemm.program import Program
from dpreduce._algorithms.gemm.request import Request, check
from dpreduce._algorithms.gemm.steps import Site, Step
from dpreduce._algorithms.reduce.prepare import Description
from dpreduce._backends import load_backend
from dpreduce._core.devices import MAX_GROUP_SIZE, Device
from dpreduce._core.plan import GemmPlan
from dpreduce._kernels.catalogue import COOPERATIVE


class Prepared(NamedTuple):
    plan: GemmPlan
    steps: tuple[Step, ...]
    scratch: dict[str, tuple[int, np.dtype]]
    shape: Sizes
    dtype: np.dtype
    value: str
    writes_out: bool


@functools.lru_cache(maxsize=256)
def prepare(
    request: Request,
    backend: str,
    place: Hashable,
    arrays: tuple[tuple[str, Description], ...],
    out_overlaps: bool,
    vendor: Vendor | None,
) -> Prepared:
    options = request.options
    task, shape, writes_out = check(request, dict(arrays), out_overlaps)
    device = options.device or load_backend(backend).describe(place, options)
    route = choose_route(task, backend, device, options, request.split_k, vendor)
    program = Program(route, Site(backend, place, options, route.work_groups), device)
    plan = _plan(program, device)
    return Prepared(
        plan, tuple(program.steps), program.scratch, shape, task.out.dtype, task.value, writes_out
    )


def _plan(program: Program, device: Device) -> GemmPlan:
    """It describes the step that does most of the work."""
    route, task = program.route, program.task
    tiling = route.tiling or program.tiling
    jobs = math.prod(program.panel[: ROWS + 1]) * math.prod(tiling.jobs((*program.panel, 1)))
    strategy = COOPERATIVE if tiling.teams > 1 else "work_group" if route.work_groups else "item"
    plan = GemmPlan(
        backend=program.site.backend,
        device=device.name,
        kernel=program.kernel or "none",
        strategy="vendor" if route.vendor else strategy,
        finish="two_pass" if route.copies > 1 or program.states.needed else "none",
        lines="parallel" if route.work_groups else "perpendicular",
        results=task.results,
        length=task.length,
        splits=tiling.teams * tiling.depth_jobs,
        groups=0
        if route.vendor and route.in_place and not task.has_epilogue
        else jobs * route.copies,
        group_size=MAX_GROUP_SIZE if route.work_groups else 1,
        scratch_bytes=program.scratch_bytes,
        why=route.why,
        barrier=route.barrier,
        teams=tiling.teams,
        depth=task.sizes[DEPTH],
        vendor=route.vendor,
        panels=program.panels,
    )
    if task.b or not program.reduction:
        return plan
    shared = ("strategy", "finish", "lines", "splits", "groups", "group_size", "barrier", "teams")
    return replace(plan, **{name: getattr(program.reduction, name) for name in shared})
