"""Chooses between the product and the direct formula, and redoes the points that are in doubt."""

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._nearest.direct import Found, Search, among_all, part
from dpreduce._nearest.screening import MOST_SLACK, screened, slack_of

# Below these sizes the direct formula is quicker than a product. They were chosen on a CPU.
FEWEST_DIMENSIONS, FEWEST_POINTS = 8, 16
FEWEST_DIFFERENCES, FEWEST_FOR_EACH_POINT = 1 << 20, 1 << 10
OTHERS_PER_CANDIDATE = 8  # as a candidate's coordinates have to be gathered
SAMPLE = 31  # points, whose median is the first centre
MOST_CENTRES, POINTS_PER_CENTRE = 32, 64  # in each later round
LATER_SPARE = 16  # candidates, which settle most ties
# After a round that settles less than this share of its points, the spare candidates multiply.
LEAST_PROGRESS, SPARE_GROWTH = 1 / 2, 16


def neighbours(search: Search, points: View) -> Found:
    kind, count = points.kind, points.shape[0]
    if not _product_pays(search, count, search.k + 1):
        return among_all(search, points)
    # Unlike a mean, a median stays among the points when there are outliers.
    sample = kind.to_host(part(points, np.s_[:: max(count // SAMPLE, 1)]))
    centre = kind.from_host(np.sort(sample, axis=0)[len(sample) // 2], points)
    *found, doubts = screened(search, points, centre, search.k // 4)
    rows = np.flatnonzero(kind.to_host(doubts))
    spare = search.k // 4 + LATER_SPARE
    while _product_pays(search, len(rows), search.k + spare):
        before, rows = len(rows), _redo_around_centres(search, points, rows, spare, tuple(found))
        if len(rows) > (1 - LEAST_PROGRESS) * before:
            spare *= SPARE_GROWTH
    if len(rows):
        places = kind.from_host(rows, points)
        _replace(tuple(found), places, among_all(search, kind.take(points, places)))
    return tuple(found)


def _product_pays(search: Search, points: int, candidates: int) -> bool:
    others, dimensions = search.others.shape
    return (
        dimensions >= FEWEST_DIMENSIONS
        and points >= FEWEST_POINTS
        and points * others * dimensions >= FEWEST_DIFFERENCES
        and others * dimensions >= FEWEST_FOR_EACH_POINT
        and others >= OTHERS_PER_CANDIDATE * candidates
        and slack_of(search.others) <= MOST_SLACK
    )


def _redo_around_centres(
    search: Search, points: View, rows: np.ndarray, spare: int, found: Found
) -> np.ndarray:
    """The product's error shrinks with the distance from its centre. So some of these points become
    centres for those around them. Returns the rows that are still in doubt."""
    kind = points.kind
    count = min(max(len(rows) // POINTS_PER_CENTRE, 1), MOST_CENTRES)
    # An even step could fall in with a pattern in the order of the points.
    chosen = np.random.default_rng(0).choice(rows, count, replace=False)
    centres, doubtful = (kind.take(points, kind.from_host(x, points)) for x in (chosen, rows))
    labels = kind.to_host(among_all(search._replace(others=centres, k=1), doubtful)[1])[:, 0]
    left = []
    for label in range(count):
        group = rows[labels == label]
        if len(group) >= FEWEST_POINTS:
            places = kind.from_host(group, points)
            *better, doubts = screened(
                search, kind.take(points, places), part(centres, label), spare
            )
            _replace(found, places, tuple(better))
            group = group[kind.to_host(doubts)]
        left.append(group)
    return np.concatenate(left)


def _replace(found: Found, rows: View, better: Found) -> None:
    for target, source in zip(found, better, strict=True):
        target.kind.put(target, rows, source)
