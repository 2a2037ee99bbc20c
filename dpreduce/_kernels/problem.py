"""Packs the plan of a reduction or a normalisation into the structs of problem.hpp."""

import functools
import math
from collections.abc import Mapping

from dpreduce._core.layout import Dim
from dpreduce._core.plan import (
    GroupSchedule,
    ReductionPlan,
    RowSchedule,
    ShortRowSchedule,
    SimdSchedule,
)
from dpreduce._kernels import structs
from dpreduce._kernels.dispatch import Dispatch, Pass, in_launches
from dpreduce._kernels.loader import Loader

_SCHEDULES = {
    GroupSchedule: structs.GROUP_SCHEDULE,
    RowSchedule: structs.ROW_SCHEDULE,
    ShortRowSchedule: structs.SHORT_ROW_SCHEDULE,
    SimdSchedule: structs.SIMD_SCHEDULE,
}
STATES_WORTH_THREADS = 4096


def dispatch_of(
    plan: ReductionPlan,
    shifts: tuple[int, ...],
    settings: Mapping[str, bytes],
    loader: Loader | None = None,
    words: tuple[int, ...] = (),
    *,
    twin: bool = False,
) -> Dispatch:
    """`settings` holds the call's scaling and output. A host's loop may read its type's `twin`."""
    geometry = plan._geometry
    kept, reduced, schedule = geometry.layout.kept, geometry.layout.reduced, geometry.schedule
    work_groups = not isinstance(schedule, SimdSchedule)

    def work(finish: str, first_job: int) -> bytes:
        return structs.PROBLEM.pack(
            kept=_pack_dims(kept, 0),
            reduced=_pack_dims(reduced, len(kept[2:-1])),
            first_job=first_job,
            **settings,
            inner_splits=geometry.inner_splits,
            outer_splits=geometry.outer_splits,
            finish=structs.member("Finish", finish),
            dense=geometry.dense,
            loaded=loader is not None,
            twin=twin,
        ) + _SCHEDULES[type(schedule)].pack(**schedule._asdict())

    passes: list[Pass] = []
    for finish, groups in _stages(plan):
        if work_groups:
            passes += in_launches(functools.partial(work, finish), groups)
        else:
            light = finish == "second_pass" and plan.splits * plan.results < STATES_WORTH_THREADS
            passes.append(Pass(work(finish, 0), groups, light))
    table = b"".join(map(_pack_dim, kept[2:-1] + reduced[2:-1]))
    return Dispatch(
        plan.kernel,
        shifts,
        tuple(passes),
        plan.group_size if work_groups else None,
        geometry.workspace,
        table,
        loader and loader._replace(table_start=len(table) // 8),
        words,
        plan.barrier == "named",
        geometry.cluster,
        geometry.items_per_unit,
        may_start_early=True,
    )


def _stages(plan: ReductionPlan) -> list[tuple[str, int]]:
    """Each Finish, and its work-groups."""
    if plan.finish == "cluster":  # the schedule says so; what is left is how clusters meet
        return [("last_group" if plan.splits > plan._geometry.cluster else "none", plan.groups)]
    if plan.finish != "two_pass":
        return [(plan.finish, plan.groups)]
    if plan._geometry.normalises:
        return [("first_pass", plan.groups), ("apply", plan.groups)]
    return [("first_pass", plan.groups), ("second_pass", max(plan.groups // plan.splits, 1))]


def _pack_dim(dim: Dim) -> bytes:
    return structs.DIM.pack(size=dim.size, stride=dim.stride, step=dim.step)


def _pack_dims(dims: tuple[Dim, ...], table_start: int) -> bytes:
    return structs.DIMS.pack(
        inner=_pack_dim(dims[0]),
        second=_pack_dim(dims[1] if len(dims) > 1 else Dim(1, 0, 0)),
        last=_pack_dim(dims[-1]),
        outer_count=math.prod(dim.size for dim in dims[1:]),
        outer_rank=len(dims) - 1,
        table_start=table_start,
    )
