"""Puts several reductions over the same axes into as few passes as their states allow."""

import functools
import math
from collections.abc import Mapping, Sequence

from dpreduce._core.dtypes import code_of
from dpreduce._core.layout import Description
from dpreduce._kernels import expression as ex
from dpreduce._plans.reduce import generating
from dpreduce._plans.reduce.generating import Numbers, Pass
from dpreduce._plans.reduce.prepare import MIX, Joined, ReduceRequest

MOST_MEMBERS = 24  # each makes the kernel longer to compile


def joined(members: Sequence[Joined]) -> ReduceRequest:
    """One request that gives the results of them all, in their order."""
    first = members[0].request
    return ReduceRequest(MIX, first.axis, first.keepdims, joined=tuple(members))


def in_passes(
    members: Sequence[Joined],
    arrays: Mapping[str, Description],
    fp64: bool,
    *,
    running: bool = False,
) -> list[tuple[Joined, ...]]:
    """The members keep their order. The kernel of a `running` pass also holds its results."""
    types = tuple(
        (name, x._replace(shape=(1,) * len(x.shape), strides=(), misalignment=0))
        for name, x in arrays.items()
    )
    passes: list[tuple[Joined, ...]] = [(members[0],)]
    for member in members[1:]:
        if len(passes[-1]) < MOST_MEMBERS and _fit((*passes[-1], member), types, fp64, running):
            passes[-1] += (member,)
        else:
            passes.append((member,))
    return passes


@functools.lru_cache(maxsize=1024)
def _fit(
    members: tuple[Joined, ...],
    types: tuple[tuple[str, Description], ...],
    fp64: bool,
    running: bool,
) -> bool:
    """Whatever the sizes and the back end, so that every part of a Dask array is cut alike."""
    arrays = dict(types)
    elements = {name: ex.element(k, code_of(x.dtype, "")) for k, (name, x) in enumerate(types)}
    index = ex.element(len(elements), "i8").re
    shared = Pass(elements, index, math.inf, Numbers(), 1 if running else None)
    own = joined(members).members(arrays, fp64, counts=running)
    return generating.built(generating.lowered(own, shared), shared).fits(with_results=running)
