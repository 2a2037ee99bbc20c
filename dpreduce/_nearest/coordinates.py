"""Converts coordinates to the distances' type, and checks their magnitudes."""

import math
from typing import Any

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.dtypes import name_of
from dpreduce._nearest.direct import Search, copied
from dpreduce._nearest.screening import highest_exponent
from dpreduce._recording.function import fuse
from dpreduce._runtime.arguments import view_of


def converted(name: str, given: View, dtype: np.dtype) -> View:
    if given.dtype == dtype and given.described().aligned:
        return given
    x = view_of(copied(given, dtype))
    may_round = given.dtype.kind in "iu" and given.dtype.itemsize >= dtype.itemsize
    if may_round and _finite_magnitudes(name, x)[1] >= 2 / float(np.finfo(dtype).eps):
        raise ValueError(
            f"{name} has integers that {name_of(dtype)} would round. Subtract a common offset "
            "from points and others, or convert them to floats yourself"
        )
    return x


def checked_search(points: View, others: View, k: int, panel_bytes: int) -> Search:
    own_least, own_largest = _finite_magnitudes("points", points)
    least, largest = _finite_magnitudes("others", others)
    least, largest = min(least, own_least), max(largest, own_largest)
    limits = np.finfo(points.dtype)
    # Two coordinates that differ do so by at least half an epsilon of the least magnitude.
    may_underflow = least * float(limits.eps) / 2 < math.sqrt(limits.tiny)
    squares_fit = not may_underflow and largest < 2.0 ** highest_exponent(points)
    return Search(others, k, largest, squares_fit, panel_bytes)


def _finite_magnitudes(name: str, x: View) -> tuple[float, float]:
    least, largest = map(float, _magnitudes(x))
    if not math.isfinite(largest):
        raise ValueError(f"{name} has NaN or infinite coordinates; drop or fill those rows first")
    return least, largest


@fuse
def _magnitudes(x: Any) -> Any:
    """The least that is not zero, and the largest."""
    sizes = abs(x)
    return np.where(sizes > 0, sizes, np.inf).min(), sizes.max()
