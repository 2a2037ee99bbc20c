"""Everything about a call that does not depend on the data: checks, plan and launches."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from dpreduce._core.devices import MAX_GROUP_SIZE, Device
from dpreduce._core.layout import Description
from dpreduce._core.plan import GemmPlan
from dpreduce._kernels.catalogue import COOPERATIVE
from dpreduce._plans.gemm.checks import Arguments, check
from dpreduce._plans.gemm.gathering import is_worth_gathering
from dpreduce._plans.gemm.planner.route import choose_route
from dpreduce._plans.gemm.planner.task import DEPTH, ROWS
from dpreduce._plans.gemm.planner.vendor import Vendor
from dpreduce._plans.gemm.sequence import LaunchSequence
from dpreduce._plans.gemm.vendor import BLAS
from dpreduce._runtime.program import OUT, Buffer, Program, Site


class GemmRequest(NamedTuple):
    arguments: Arguments
    vendor: Vendor | None
    updates: bool = False
    distrusts_matrix_unit: bool = False
    must_write_out: bool = False  # as nothing will copy a result to it

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        arrays = {**inputs, OUT: out} if out else inputs
        device, checked = site.device(), check(self.arguments, arrays, overlaps)
        if is_worth_gathering(checked.task, device.architecture):
            gathering = check(self.arguments, arrays, overlaps, gathering=True)
            checked = gathering if gathering.writes_out or not self.must_write_out else checked
        task, shape, writes_out, gathers = checked
        task = task._replace(updates=self.updates and writes_out)
        split_k = self.arguments.split_k if self.arguments.reads_operands else None
        # A device's library cannot serve a call that has fallen back to the host.
        vendor = self.vendor if site.backend != "host" or self.vendor is BLAS else None
        if self.distrusts_matrix_unit:
            device = device._replace(matrix_unit=None)
        route = choose_route(task, site.backend, device, site.options, split_k, vendor)
        sequence = LaunchSequence(route, site, device, gathers)
        written = task.listed or ([] if writes_out else [(OUT, task.out)])
        return Program(
            _plan(sequence, device),
            sequence.launches,
            tuple(Buffer(name, shape, x.dtype) for name, x in written),
            tuple(sequence.scratch.values()),
            settled=vendor is not None and not route.vendor,
        )


def _plan(sequence: LaunchSequence, device: Device) -> GemmPlan:
    """A product's plan describes the launch that does most of the work."""
    route, task = sequence.route, sequence.task
    tiling = route.tiling or sequence.tiling
    jobs = math.prod(sequence.panel[: ROWS + 1]) * math.prod(tiling.jobs((*sequence.panel, 1)))
    strategy = COOPERATIVE if tiling.teams > 1 else "work_group" if route.work_groups else "item"
    plan = GemmPlan(
        backend=sequence.site.backend,
        device=device.name,
        kernel=sequence.kernel or "none",
        strategy="vendor" if route.vendor else strategy,
        finish="two_pass" if route.copies > 1 or sequence.slots.needed else "none",
        lines="parallel" if route.work_groups else "perpendicular",
        results=task.results,
        length=task.length,
        splits=tiling.teams * tiling.depth_jobs,
        groups=0
        if route.vendor and route.in_place and not task.has_epilogue
        else jobs * route.copies,
        group_size=MAX_GROUP_SIZE if route.work_groups else 1,
        scratch_bytes=sequence.scratch_bytes,
        why=route.why,
        barrier=route.barrier,
        teams=tiling.teams,
        depth=task.sizes[DEPTH],
        vendor=route.vendor,
        panels=sequence.panels,
        unit=route.unit,
    )
    if task.b or not sequence.reduction:
        return plan
    shared = ("strategy", "finish", "lines", "splits", "groups", "group_size", "barrier", "teams")
    return replace(plan, **{name: getattr(sequence.reduction, name) for name in shared})
