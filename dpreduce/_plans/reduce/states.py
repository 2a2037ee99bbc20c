"""An operator's states as bytes in the host's memory, which have one layout on every back end."""

import functools
import struct
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce import _native
from dpreduce._backends import host
from dpreduce._core.codes import Types
from dpreduce._core.options import Options, current
from dpreduce._core.plan import ceil_div
from dpreduce._kernels import structs
from dpreduce._kernels.catalogue import MERGE, kernel_name
from dpreduce._kernels.dispatch import Dispatch, Pass

STATES_PER_JOB = 16384
_OFFSET = struct.Struct("=q")


class States(NamedTuple):
    """One state for each result, in C order."""

    operator: str
    element: str  # what the first kernel read; nothing depends on it
    value: str
    data: np.ndarray


def state_dispatch(
    kind: str, operator: str, value: str, count: int, step: int, settings: Mapping[str, bytes]
) -> Dispatch:
    problem = structs.PROBLEM.pack(**settings)
    work = structs.STATE_WORK.pack(problem=problem, count=count, per_job=STATES_PER_JOB, step=step)
    name, arrays = kernel_name(operator, Types(value, value), kind), 3 if kind == MERGE else 2
    return Dispatch(name, (0,) * arrays, (Pass(work, max(ceil_div(count, STATES_PER_JOB), 1)),))


def merged(early: States, late: States, offset: int) -> States:
    """`offset` is the index of the later states' first element."""
    (operator, element, value, first), second = early, late.data
    if (operator, value, first.size) != (late.operator, late.value, second.size):
        raise ValueError(f"states of {late.operator} cannot merge into these of {operator}")
    kernel, total = (
        _merging(operator, value, first.size, current.get().threads),
        np.empty_like(first),
    )
    arrays = _native.address(first), _native.address(second), _native.address(total)
    kernel.call.run(arrays, _OFFSET.pack(offset), 0, kernel.thread_count())
    return States(operator, element, value, total)


@functools.lru_cache(maxsize=256)
def _merging(operator: str, value: str, size: int, threads: int | None) -> host.HostKernel:
    count = size // host.state_bytes(operator, value)
    return host.HostKernel(
        state_dispatch(MERGE, operator, value, count, 0, {}), Options(threads=threads)
    )
