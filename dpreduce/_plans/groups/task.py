"""What the planners of groups are given, and the plan for segments, which both make alike."""

from typing import NamedTuple

from dpreduce._core.plan import ceil_div
from dpreduce._kernels.catalogue import Kernel
from dpreduce._kernels.structs import FAN_IN
from dpreduce._plans.shared.framed import Stage, aligned


class GroupTask(NamedTuple):
    """The samples are an array of outer x length x inner."""

    kernel: Kernel
    outer: int
    length: int
    inner: int
    groups: int
    by_segments: bool
    state_bytes: int
    element_bytes: int
    skips_empty: bool
    is_commutative: bool = True

    @property
    def results(self) -> int:
        return self.outer * self.groups * self.inner

    @property
    def input_bytes(self) -> int:
        return self.outer * self.length * self.inner * self.element_bytes


class Walk(NamedTuple):
    """Of segments.hpp."""

    stages: list[Stage]
    fields: dict[str, int]
    scratch_bytes: int


def walk(
    task: GroupTask, piece: int, strips: int, slot_bytes: int, per_job: int, per_group: int
) -> Walk:
    """A job takes `per_job` chunks of a strip, and a work-group `per_group` jobs."""
    pieces = ceil_div(task.length + task.groups, piece)

    def stage(name: str, chunks: int, level: int = 0) -> Stage:
        return Stage(name, ceil_div(chunks * strips, per_job), per_group, {"level": level})

    stages, level = [stage("read", pieces)], 1
    while blocks := pieces // (level * FAN_IN):
        stages.append(stage("join", blocks, level))
        level *= FAN_IN
    fields = {"piece": piece, "pieces": pieces, "per_job": per_job, "slot_bytes": slot_bytes}
    if pieces == 1:
        return Walk(stages, fields, 0)
    # A CPU aligns the slots within the line that is to spare.
    owners_at = aligned(2 * pieces * strips * slot_bytes)
    stages.append(stage("finish", pieces))
    return Walk(stages, fields | {"marks_at": owners_at}, aligned(owners_at + 8 * pieces + 64))
