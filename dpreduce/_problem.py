"""Packs a plan into the structs of problem.hpp, which every back end hands to its kernel."""

import math
import struct
from typing import NamedTuple

import numpy as np

from dpreduce._layout import Dim
from dpreduce._planner.plan import GroupSchedule, Plan

_DIM = struct.Struct("=3q")
_DIMS_TAIL = struct.Struct("=q2i")
_PROBLEM_TAIL = struct.Struct("=Q2I4B5I")
_GROUP_SCHEDULE = struct.Struct("=3q4I")
_SIMD_SCHEDULE = struct.Struct("=5q2i")
_INLINE_DIMS = 3
_KINDS = "biuf"
_PASSES = {"none": (0,), "two_pass": (1, 2), "last_group": (3,), "atomic": (4,)}


class Scaling(NamedTuple):
    divisor: np.floating | None = None
    takes_root: bool = False


class Packed(NamedTuple):
    passes: tuple[bytes, ...]  # one Problem for each launch
    schedule: bytes
    table: bytes


def pack(plan: Plan, element: np.dtype, result_bytes: int, scaling: Scaling) -> Packed:
    geometry = plan._geometry
    kept, reduced = geometry.layout.kept, geometry.layout.reduced
    dims = _pack_dims(kept, 0) + _pack_dims(reduced, len(kept[_INLINE_DIMS:]))
    divisor = b"" if scaling.divisor is None else scaling.divisor.tobytes()
    passes = tuple(
        dims
        + _PROBLEM_TAIL.pack(
            int.from_bytes(divisor, "little"),
            bool(divisor),
            scaling.takes_root,
            *(_KINDS.index(element.kind), element.itemsize, not element.isnative, 0),
            result_bytes,
            geometry.inner_splits,
            geometry.outer_splits,
            finish,
            geometry.dense,
        )
        for finish in _PASSES[plan.finish]
    )
    schedule = _GROUP_SCHEDULE if isinstance(geometry.schedule, GroupSchedule) else _SIMD_SCHEDULE
    table = b"".join(_DIM.pack(*dim) for dim in kept[_INLINE_DIMS:] + reduced[_INLINE_DIMS:])
    return Packed(passes, schedule.pack(*geometry.schedule), table)


def _pack_dims(dims: tuple[Dim, ...], table_start: int) -> bytes:
    inline = (*dims, Dim(1, 0, 0), Dim(1, 0, 0))[:_INLINE_DIMS]
    outer_count = math.prod(dim.size for dim in dims[1:])
    tail = _DIMS_TAIL.pack(outer_count, len(dims) - 1, table_start)
    return b"".join(_DIM.pack(*dim) for dim in inline) + tail
