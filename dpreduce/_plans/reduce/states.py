"""An operator's states as bytes in the host's memory, which have one layout on every back end."""

import functools
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dpreduce import _native
from dpreduce._backends import host
from dpreduce._core.codes import Types, size_of
from dpreduce._core.fork import imported
from dpreduce._core.layout import Description
from dpreduce._core.options import Options, current
from dpreduce._core.plan import Plan, ceil_div
from dpreduce._kernels import structs
from dpreduce._kernels.catalogue import FINISH, GENERATED, MERGE, has_state_loops, kernel_name
from dpreduce._kernels.dispatch import Dispatch, Pass
from dpreduce._plans.reduce.rules import Rule
from dpreduce._plans.reduce.settings import Settings
from dpreduce._runtime.program import OUT, Launch, Site, bound

STATES_PER_JOB = 16384
_OFFSET = struct.Struct("=q")


class States(NamedTuple):
    """One state for each result, in C order."""

    operator: str
    element: str  # what the first kernel read; nothing depends on it
    value: str
    data: np.ndarray


def state_bytes(rule: Rule | None, operator: str, value: str) -> int:
    """The rule is needed only if the user wrote the operator."""
    if has_state_loops(operator, value):
        return host.state_bytes(operator, value)
    size: int = _generating().state_bytes(rule, operator, value)
    return size


def _generating() -> Any:
    return imported("dpreduce._plans.reduce.generated_states")


def state_dispatch(
    kind: str, operator: str, value: str, count: int, step: int, settings: Mapping[str, bytes]
) -> Dispatch:
    problem = structs.PROBLEM.pack(**settings)
    work = structs.STATE_WORK.pack(problem=problem, count=count, per_job=STATES_PER_JOB, step=step)
    name, arrays = kernel_name(operator, Types(value, value), kind), 3 if kind == MERGE else 2
    return Dispatch(name, (0,) * arrays, (Pass(work, max(ceil_div(count, STATES_PER_JOB), 1)),))


def finishing(
    site: Site, call: Settings, count: int, states: Description, arrays: Mapping[str, Description]
) -> tuple[Plan, Launch]:
    """The states lie in C order, as the results do."""
    typed = call.typed
    if states.shape != (count * state_bytes(call.rule, typed.operator, typed.value),):
        raise ValueError(f"these are not the states of {count} results of {call.rule.name}")
    step = 1 if typed.fields else size_of(typed.written) // (2 if typed.parts_apart else 1)
    if has_state_loops(typed.operator, typed.value):
        dispatch = state_dispatch(FINISH, typed.operator, typed.value, count, step, call.packed())
    else:
        plain = state_dispatch(FINISH, GENERATED, "u4", count, step, {})
        dispatch = _generating().finishing(plain, call, count, arrays)
    name, jobs = (
        kernel_name(typed.operator, Types(typed.value, typed.value), FINISH),
        dispatch.passes[0].groups,
    )
    plan = Plan(
        "host", "the CPU", name, "item", "none", "parallel", count, call.length, 1, jobs, 1, 0,
        "it finishes states",
    )  # fmt: skip
    return plan, bound(site, dispatch, ("states", OUT))


def merged(early: States, late: States, offset: int, rule: Rule | None = None) -> States:
    """`offset` is the index of the later states' first element."""
    (operator, element, value, first), second = early, late.data
    if (operator, value, first.size) != (late.operator, late.value, second.size):
        raise ValueError(f"states of {late.operator} cannot merge into these of {operator}")
    kernel = _merging(rule, operator, value, first.size, current.get().threads)
    if kernel.in_place:
        total = first.copy()
        arrays: tuple[int, ...] = _native.address(second), _native.address(total)
    else:
        total = np.empty_like(first)
        arrays = _native.address(first), _native.address(second), _native.address(total)
    kernel.loop.call.run(arrays, _OFFSET.pack(offset), 0, kernel.loop.thread_count())
    return States(operator, element, value, total)


class _Merging(NamedTuple):
    loop: host.HostKernel
    in_place: bool  # it merges the later states into the earlier ones, as generated steps do


@functools.lru_cache(maxsize=256)
def _merging(
    rule: Rule | None, operator: str, value: str, size: int, threads: int | None
) -> _Merging:
    count, is_generated = (
        size // state_bytes(rule, operator, value),
        not has_state_loops(operator, value),
    )
    if is_generated:
        plain = state_dispatch(MERGE, GENERATED, "u4", count, 0, {})
        dispatch = _generating().merging(plain, rule, operator, value)
    else:
        dispatch = state_dispatch(MERGE, operator, value, count, 0, {})
    return _Merging(host.HostKernel(dispatch, Options(threads=threads)), is_generated)
