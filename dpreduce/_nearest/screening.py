"""Picks candidates with a matrix product, and says for which points they may miss a neighbour.

Let a and b be a point and another, less a centre, and let u be half the type's epsilon. Then
|a|² + |b|² - 2 a·b is their squared distance. In units of u (|a|² + |b|²), and to first order,
rounding changes that by at most

- 4 for the subtraction of the centre;
- d for the product over d coordinates, in whatever order it adds;
- 36 for the norms, whose sums are compensated;
- 16 for the few operations that join and compare these terms.

The direct formula's own rounding is at most 80 more.

With both norms lowered by more than that, the formula is a lower bound. The candidates are those
with the least bounds. If the k-th of their distances lies below the next bound, no other can win.
"""

import math
from typing import Any

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._functions.products import gemm
from dpreduce._nearest.direct import Found, Search, among_candidates, in_panels, part, smallest
from dpreduce._plans.gemm.top import MOST_K
from dpreduce._recording.function import fuse
from dpreduce._runtime.arguments import view_of

FIXED_ROUNDINGS = 4 + 36 + 16 + 80
MOST_SLACK = 0.1  # up to which the bound's margin covers the errors of higher order
SAMPLE = 31  # points, whose median is the centre


def slack_of(points: View) -> float:
    """The share by which the norms are lowered."""
    return 1.25 * (points.shape[1] + FIXED_ROUNDINGS) * float(np.finfo(points.dtype).eps) / 2


def highest_exponent(points: View) -> int:
    """Coordinates below 2 to this power have squared distances that do not overflow."""
    return (np.finfo(points.dtype).maxexp - 6 - points.shape[1].bit_length()) // 2


@fuse
def _centred(x: Any, centre: Any, scale: float, kept_share: float) -> Any:
    """With the lowered norms. Scaling comes first, as the difference could overflow."""
    moved = x * scale - centre * scale
    return moved, (moved * moved).sum(1) * kept_share


@fuse
def _is_doubtful(distances: Any, bounds: Any, norms: Any, scale: float, dimensions: int) -> Any:
    # Any operation of the product may lose a subnormal number, and a distance may be one.
    limits = np.finfo(distances.dtype)
    reach = (distances[:, -1] + float(limits.smallest_subnormal)) * scale
    return reach * reach + 8 * (dimensions + 32) * float(limits.tiny) >= bounds[:, -1] + norms


def candidates_for(k: int) -> int:
    """A few spare ones settle most near ties, but are not worth giving up gemm's own top_k."""
    return min(k + 1 + k // 8, MOST_K - 1) if k < MOST_K else k + k // 4


def screened(search: Search, points: View) -> Found:
    """Distances, indices and whether each point's are in doubt."""
    kind, (count, dimensions), size = points.kind, search.others.shape, points.dtype.itemsize
    width = candidates_for(search.k)
    # Unlike a mean, a median stays among the points when there are outliers.
    sample = kind.to_host(part(points, np.s_[:: max(points.shape[0] // SAMPLE, 1)]))
    centre = kind.from_host(np.sort(sample, axis=0)[len(sample) // 2], points)
    # A power of two rounds nothing, and a large one keeps small squares from underflowing.
    exponent = highest_exponent(points) - math.frexp(search.largest)[1]
    scale = 2.0 ** min(exponent, np.finfo(points.dtype).maxexp - 1)
    frame = centre, scale, 1 - slack_of(points)
    others, bias = _centred(search.others, *frame)
    across = kind.present(kind.transposed(view_of(others), (1, 0)))

    def least_bounds(moved: View) -> Found:
        """They lack each point's own norm."""
        own = kind.present(moved)
        if width >= MOST_K:
            return smallest(view_of(gemm(own, across, alpha=-2, bias=bias)), width + 1)
        best = gemm(own, across, alpha=-2, bias=bias, reduce="top_k", k=width + 1, mode="smallest")
        return tuple(map(view_of, best))

    def find(own: View) -> Found:
        moved, norms = map(view_of, _centred(own, *frame))
        bounds, candidates = least_bounds(moved)
        distances, indices = among_candidates(search, own, part(candidates, np.s_[:, :width]))
        return (
            distances,
            indices,
            view_of(_is_doubtful(distances, bounds, norms, scale, dimensions)),
        )

    height = search.panel_bytes // search.bytes_for(width + 1)
    if width >= MOST_K:  # the stored bounds may be as large as `others`
        height = min(height, max(search.panel_bytes // (count * size), dimensions))
    return in_panels(find, height, points)
