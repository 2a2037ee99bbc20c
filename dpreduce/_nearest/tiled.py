"""The direct formula in the product's kernels, and whether its squares stayed within range."""

import functools
import math
from typing import Any

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.options import current
from dpreduce._nearest.direct import Found, Search, among_candidates, in_panels
from dpreduce._plans.gemm.nearest import NearestRequest
from dpreduce._plans.gemm.planner.task import ALIGNMENT
from dpreduce._plans.gemm.problem import pack_scalars
from dpreduce._recording.function import fuse
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import view_of


def tiled(points: View, others: View, k: int) -> Found:
    _, found = engine.run(
        NearestRequest(k),
        current.get(),
        {"a": points, "b": others},
        scalars=pack_scalars(f"f{points.dtype.itemsize}", 1, 0),
        alignment=ALIGNMENT,
    )
    assert found
    return tuple(found)


def is_certain(distances: View, others: View) -> bool:
    """Whether the results alone show that all is well, which saves a pass over the points.

    A point that is not finite has no finite distance. A sum that overflowed belongs to a pair that
    is further apart than those found, and one that underflowed would have been found.
    """
    return bool(_within_range(distances, others, _least_distance(others)))


def rechecked(search: Search, points: View, found: Found) -> Found:
    """Distances and indices from scaled squares, and whether each point's are still in doubt."""
    rough, candidates = found
    find = functools.partial(among_candidates, search)
    height = search.panel_bytes // search.bytes_for(search.k)
    distances, indices = in_panels(find, height, points, candidates)
    return distances, indices, view_of(_is_doubtful(rough, distances, _least_distance(points)))


def _least_distance(points: View) -> float:
    """From which on the squares that underflow are together less than a rounding error."""
    limits = np.finfo(points.dtype)
    return math.sqrt(points.shape[1] * float(limits.tiny) / float(limits.eps))


@fuse
def _within_range(distances: Any, others: Any, least: float) -> Any:
    return ((distances >= least) & (distances < np.inf)).all() & np.isfinite(others).all()


@fuse
def _is_doubtful(rough: Any, distances: Any, least: float) -> Any:
    """The last neighbour decides. Nothing can be nearer than one that coincides with its point."""
    return (rough[:, -1] == np.inf) | ((rough[:, -1] < least) & (distances[:, -1] > 0))
