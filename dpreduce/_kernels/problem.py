"""Packs a plan into the structs of problem.hpp, which every back end hands to its kernel."""

import math
import struct
from typing import NamedTuple

from dpreduce._core.layout import Dim
from dpreduce._core.plan import (
    GroupSchedule,
    ReductionPlan,
    RowSchedule,
    ShortRowSchedule,
    SimdSchedule,
)

# Keeps global ids below 2^31, which SYCL runtimes may assume.
MAX_GROUPS = 1 << 22

SHIFTS = struct.Struct("=4q")
_DIM = struct.Struct("=5q")
_DIMS_TAIL = struct.Struct("=q2i")
_FIRST_JOB = struct.Struct("=q")
_PROBLEM_TAIL = struct.Struct("=4I")
_SCHEDULES = {
    GroupSchedule: "=3q7I4x",
    RowSchedule: "=3q6I",
    ShortRowSchedule: "=q7I4x",
    SimdSchedule: "=5q5i4x",
}
_FINISHES = {"none": 0, "two_pass": 1, "last_group": 3, "atomic": 4}
_SECOND_PASS, _APPLY = 2, 5


class Pass(NamedTuple):
    problem: bytes
    groups: int


class Packed(NamedTuple):
    passes: tuple[Pass, ...]  # to be launched in order
    schedule: bytes
    table: bytes


def pack(plan: ReductionPlan, settings: bytes) -> Packed:
    """`settings` is the call's Scaling, Recipe and Output."""
    geometry = plan._geometry
    kept, reduced = geometry.layout.kept, geometry.layout.reduced
    dims = _pack_dims(kept, 0) + _pack_dims(reduced, len(kept[2:-1]))

    def problem(finish: int, first_job: int) -> bytes:
        tail = _PROBLEM_TAIL.pack(
            geometry.inner_splits, geometry.outer_splits, finish, geometry.dense
        )
        return dims + _FIRST_JOB.pack(first_job) + settings + tail

    finish = plan.finish
    if finish == "cluster":  # the schedule says so; what is left is how clusters meet
        finish = "last_group" if plan.splits > geometry.cluster else "none"
    stages = [(_FINISHES[finish], plan.groups)]
    if geometry.reads_states:
        stages = [(_SECOND_PASS, plan.groups)]
    elif finish == "two_pass" and geometry.normalises:
        stages.append((_APPLY, plan.groups))
    elif finish == "two_pass":
        stages.append((_SECOND_PASS, max(plan.groups // plan.splits, 1)))
    passes = tuple(
        Pass(problem(finish, first_job), min(groups - first_job, MAX_GROUPS))
        for finish, groups in stages
        for first_job in range(0, groups, MAX_GROUPS)
    )
    schedule = struct.pack(_SCHEDULES[type(geometry.schedule)], *geometry.schedule)
    table = b"".join(_DIM.pack(*dim) for dim in kept[2:-1] + reduced[2:-1])
    return Packed(passes, schedule, table)


def _pack_dims(dims: tuple[Dim, ...], table_start: int) -> bytes:
    inline = (dims[0], dims[1] if len(dims) > 1 else Dim(1, 0, 0), dims[-1])
    outer_count = math.prod(dim.size for dim in dims[1:])
    tail = _DIMS_TAIL.pack(outer_count, len(dims) - 1, table_start)
    return b"".join(_DIM.pack(*dim) for dim in inline) + tail
