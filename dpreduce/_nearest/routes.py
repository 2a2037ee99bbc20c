"""Chooses between the direct formula and a product, and redoes the points that are in doubt."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._nearest.coordinates import checked_search
from dpreduce._nearest.direct import Found, Search, among_all
from dpreduce._nearest.screening import MOST_SLACK, candidates_for, screened, slack_of
from dpreduce._nearest.tiled import is_certain, rechecked, tiled

CPU_PANEL_BYTES, GPU_PANEL_BYTES = 16 << 20, 32 << 20


class Sizes(NamedTuple):
    """The least at which screening with a product pays."""

    dimensions: int
    points: int
    others_per_candidate: int
    terms: int = 0  # of all the distances together

    def are_reached(self, points: View, others: View, k: int) -> bool:
        return (
            points.shape[1] >= self.dimensions
            and points.shape[0] >= self.points
            and others.shape[0] >= self.others_per_candidate * (candidates_for(k) + 1)
            and points.shape[0] * math.prod(others.shape) >= self.terms
            and slack_of(others) <= MOST_SLACK
        )


# A GPU's tiles take twice a product's time, as it subtracts in the units that multiply, but
# screening has over a millisecond of its own costs. On the CPU that was measured, the tiles win at
# any size.
AGAINST_GPU_TILES = Sizes(32, 512, 256, 1 << 35)
AGAINST_SCALED_SQUARES = Sizes(8, 16, 8)  # chosen on a CPU


def neighbours(points: View, others: View, k: int, *, on_gpu: bool) -> Found:
    panel_bytes = GPU_PANEL_BYTES if on_gpu else CPU_PANEL_BYTES
    if on_gpu and AGAINST_GPU_TILES.are_reached(points, others, k):
        return _by_product(checked_search(points, others, k, panel_bytes), points)
    found = tiled(points, others, k)
    if is_certain(found[0], others):
        return found
    search = checked_search(points, others, k, panel_bytes)
    if search.squares_fit:
        return found
    return _settled(search, points, rechecked(search, points, found), _with_scaling)


def _with_scaling(search: Search, points: View) -> Found:
    pays = AGAINST_SCALED_SQUARES.are_reached(points, search.others, search.k)
    return (_by_product if pays else among_all)(search, points)


def _by_product(search: Search, points: View) -> Found:
    return _settled(search, points, screened(search, points), _directly)


def _directly(search: Search, points: View) -> Found:
    if search.squares_fit:
        return tiled(points, search.others, search.k)
    return among_all(search, points)


def _settled(
    search: Search, points: View, attempt: Found, redo: Callable[[Search, View], Found]
) -> Found:
    """The attempt ends with whether each point is in doubt."""
    kind, (*found, doubts) = points.kind, attempt
    if len(rows := np.flatnonzero(kind.to_host(doubts))):
        places = kind.from_host(rows, points)
        for target, source in zip(found, redo(search, kind.take(points, places)), strict=True):
            kind.put(target, places, source)
    return tuple(found)
