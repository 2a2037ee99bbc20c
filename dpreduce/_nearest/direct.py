"""The direct formula in fused kernels: for a few candidates, or where squares must be scaled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._functions.norms import reduce_hypot
from dpreduce._functions.order import top_k
from dpreduce._recording.function import fuse
from dpreduce._runtime.arguments import view_of

INDEX = np.dtype("i8")
SHORT_ROW = 256  # up to which top_k spends more on starting a row than on reading it
BYTES_PER_CANDIDATE = 48  # for its indices, bound and distance
Found = tuple[View, ...]  # each has a row for each point: distances, indices and perhaps more


class Search(NamedTuple):
    others: View
    k: int
    largest: float  # of the magnitudes of all coordinates
    squares_fit: bool  # whether no squared difference can overflow or underflow
    panel_bytes: int

    def bytes_for(self, candidates: int) -> int:
        row_bytes = self.others.shape[1] * self.others.dtype.itemsize
        return candidates * (row_bytes + BYTES_PER_CANDIDATE)


@fuse
def copied(x: Any, dtype: Any) -> Any:
    return x.astype(dtype, order="C")


@fuse
def _distances(points: Any, others: Any, squares_fit: bool) -> Any:
    """`others` is one matrix for all the points, or one for each."""
    differences = points[:, None] - others
    if squares_fit:
        return np.sqrt((differences * differences).sum(2))
    return reduce_hypot(differences, axis=2)


@fuse
def _closest(points: Any, others: Any) -> Any:
    distances = _distances(points, others, False)
    return distances.min(1, keepdims=True), distances.argmin(1, keepdims=True)


@fuse
def _flat_positions(columns: Any, row_starts: Any) -> Any:
    return columns + row_starts[:, None]


def part(view: View, key: Any) -> View:
    return view.kind.view(view.array[key])


def smallest(values: View, k: int) -> Found:
    return tuple(map(view_of, top_k(values.kind.present(values), k, mode="smallest")))


def in_panels(find: Callable[..., Found], height: int, *arrays: View) -> Found:
    """Joins what `find` gives for so many rows of the arrays at a time."""
    kind, count, height = arrays[0].kind, arrays[0].shape[0], max(height, 1)
    if count <= height:
        return find(*arrays)
    whole: Found = ()
    for top in range(0, count, height):
        rows = np.s_[top : top + height]
        found = find(*(part(x, rows) for x in arrays))
        whole = whole or tuple(kind.empty((count, *x.shape[1:]), x.dtype, x) for x in found)
        for target, source in zip(whole, found, strict=True):
            kind.assign(part(target, rows), source)
    return whole


def among_all(search: Search, points: View) -> Found:
    """With scaled squares, which is several times slower than the tiles."""

    def find(own: View) -> Found:
        if search.k == 1 and search.others.shape[0] <= SHORT_ROW:
            return tuple(map(view_of, _closest(own, search.others)))
        return smallest(view_of(_distances(own, search.others, False)), search.k)

    row_bytes = search.others.shape[0] * points.dtype.itemsize
    return in_panels(find, search.panel_bytes // row_bytes, points)


def among_candidates(search: Search, points: View, candidates: View) -> Found:
    """Each point has a row of indices into `others`."""
    kind, (count, width) = points.kind, candidates.shape
    # They are sorted, so that the lower index wins a tie. Either way they become contiguous.
    candidates = smallest(candidates, width)[0] if width > 1 else view_of(copied(candidates, INDEX))
    coordinates = kind.take(search.others, candidates)
    distances = view_of(_distances(points, coordinates, search.squares_fit))
    if width == 1:
        return distances, candidates
    distances, columns = smallest(distances, search.k)
    row_starts = kind.from_host(np.arange(count, dtype=INDEX) * width, points)
    layout = INDEX, (count * width,), (INDEX.itemsize,)
    flat = kind.view(kind.strided(candidates.array, candidates.address, *layout))
    return distances, kind.take(flat, view_of(_flat_positions(columns, row_starts)))
