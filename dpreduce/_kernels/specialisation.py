"""Finds the arguments that a reduction's kernel is built with as constants.

One kernel serves every layout and finish. A SYCL CPU device's driver takes longer over the code
that a call cannot reach than over the rest, and an NVIDIA GPU's item with a short row spends more
on finding its work than on reading it. So a call that is a common case gets a build of the kernel
that knows so. Each case narrows the one before, which keeps the builds of a kernel to four at most.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dpreduce._kernels import structs
from dpreduce._kernels.catalogue import LINES, Kernel
from dpreduce._kernels.dispatch import Dispatch
from dpreduce._kernels.operators import OPERATORS


class Constant(NamedTuple):
    """An integer in the struct that describes a pass."""

    offset: int
    size: int
    value: int


Constants = tuple[Constant, ...]

_ONE_PLAIN_RESULT = {
    "problem.kept.inner.size": 1,
    "problem.kept.outer_count": 1,
    "problem.kept.outer_rank": 0,
    "problem.reduced.outer_count": 1,
    "problem.reduced.outer_rank": 0,
    "problem.output.has_initial": 0,
    "problem.output.keeps_state": 0,
    "schedule.tiles": 1,
    "schedule.tiles_per_row": 1,
    "schedule.tiles_per_job": 1,
    "schedule.outer_chunk": 1,
    "schedule.columns": 1,
    "schedule.fold": 1,
}
_ONE_JOB_IN_CACHE = {
    "problem.finish": structs.member("Finish", "none"),
    "problem.inner_splits": 1,
    "problem.outer_splits": 1,
    "schedule.lookahead": 0,
    "schedule.quarters": 0,
}
# A GPU's cases.
_ONE_RUN = {
    "problem.reduced.outer_count": 1,
    "problem.reduced.outer_rank": 0,
    "problem.outer_splits": 1,
    "problem.output.has_initial": 0,
    "problem.output.keeps_state": 0,
    "schedule.outer_log2": 0,
    "schedule.tree": 0,
    "schedule.cluster_log2": 0,
}
_ONE_WORK_GROUP = {"problem.finish": structs.member("Finish", "none"), "problem.inner_splits": 1}
_ONE_ITEM = {"schedule.inner_log2": 0, "schedule.spacing_log2": 0}


def constants_on_cpu(dispatch: Dispatch) -> Constants:
    if dispatch.group_size or not _is_reduction(dispatch):
        return ()
    unit = dispatch.loader.unit if dispatch.loader else None
    return _narrowest(dispatch, _cases(Kernel.named(dispatch.kernel).kind, unit))


def constants_on_nvidia(dispatch: Dispatch) -> Constants:
    """Only a link can use them."""
    if not dispatch.loader or not _is_reduction(dispatch):
        return ()
    cases = _ONE_RUN, _ONE_WORK_GROUP, _ONE_ITEM
    return _narrowest(dispatch, [_located(x, structs.GPU_WORK) for x in cases])


def _is_reduction(dispatch: Dispatch) -> bool:
    kernel = Kernel.named(dispatch.kernel)
    return (kernel.operator in OPERATORS or kernel.is_generated) and kernel.kind in LINES


def _narrowest(dispatch: Dispatch, cases: Sequence[Constants]) -> Constants:
    """They are compared with the very bytes that the kernel will be given, so a planner cannot make
    them untrue."""
    found: Constants = ()
    for case in cases:
        if not all(_holds(x, each.work) for x in case for each in dispatch.passes):
            break
        found += case
    return found


@functools.cache
def _cases(lines: str, loaded_bytes: int | None) -> list[Constants]:
    """In the first, vectors lie along memory, so nothing is gathered or transposed."""
    walked = "reduced" if lines == "parallel" else "kept"
    along = (
        {f"problem.{walked}.inner.stride": loaded_bytes} if loaded_bytes else {"problem.dense": 1}
    )
    along["schedule.cell"] = 1
    if lines == "parallel":
        return [_located(x) for x in (along, _ONE_PLAIN_RESULT, _ONE_JOB_IN_CACHE)]
    return [_located(along | {"schedule.fold": 1})]


def _located(values: Mapping[str, int], work: structs.Struct = structs.SIMD_WORK) -> Constants:
    return tuple(Constant(*work.place_of(path), x) for path, x in values.items())


def _holds(constant: Constant, work: bytes) -> bool:
    offset, size, value = constant
    return work[offset : offset + size] == value.to_bytes(size, "little")
