"""Finds the arguments that a reduction on a SYCL CPU device is built with as constants.

One kernel serves every layout and finish, and the driver takes longer over the code that a call
cannot reach than over the rest. So a call that is a common case gets a build of the kernel that
knows so. Each case narrows the one before, which keeps the builds of a kernel to four at most.
"""

import functools
from collections.abc import Mapping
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


def constants_of(dispatch: Dispatch) -> Constants:
    """Those of the narrowest case that the call is. They are compared with the very bytes that the
    kernel will be given, so a planner cannot make them untrue."""
    operator, _, kind = kernel = Kernel.named(dispatch.kernel)
    if (
        dispatch.group_size
        or not (operator in OPERATORS or kernel.is_generated)
        or kind not in LINES
    ):
        return ()
    found: Constants = ()
    for case in _cases(kind, dispatch.loader.unit if dispatch.loader else None):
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


def _located(values: Mapping[str, int]) -> Constants:
    return tuple(Constant(*structs.SIMD_WORK.place_of(path), x) for path, x in values.items())


def _holds(constant: Constant, work: bytes) -> bool:
    offset, size, value = constant
    return work[offset : offset + size] == value.to_bytes(size, "little")
