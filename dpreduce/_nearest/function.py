"""The public function, with the checks and the types of its arguments."""

import math
from typing import Any, SupportsIndex

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._composites import as_views
from dpreduce._core.codes import COMPLEX, is_inexact
from dpreduce._core.dtypes import code_of, dtype_of, name_of, on_device, promoted
from dpreduce._core.help import tuple_function
from dpreduce._core.options import current
from dpreduce._nearest.direct import INDEX, Found, Search, copied
from dpreduce._nearest.routes import neighbours
from dpreduce._nearest.screening import highest_exponent
from dpreduce._plans.shared.top_plan import Neighbours
from dpreduce._recording.function import fuse
from dpreduce._runtime.arguments import as_count, view_of
from dpreduce._runtime.program import Site
from dpreduce._runtime.tracing import untraceable

CPU_PANEL_BYTES, GPU_PANEL_BYTES = 16 << 20, 32 << 20


@tuple_function(
    "named tuple: The arrays `distances` and `indices`, of shape (n, k), beside the input.",
    {
        "points": "array_like: Of shape (n, d): the points whose neighbours are wanted.",
        "others": "array_like: Of shape (m, d): the points among which to search.",
        "k": "int: How many neighbours each point gets, from 0 to m.",
    },
)
@untraceable
def nearest(points: Any, others: Any, k: SupportsIndex = 1) -> Any:
    """The `k` rows of `others` that are nearest to each row of `points`, by Euclidean distance.

    The nearest comes first, and the lower index wins a tie. The answers are those of the direct
    formula to rounding, however far the data lie from the origin, and the matrix of all distances
    is never stored. A coordinate that is NaN or infinite raises ValueError.

    Examples
    --------
    >>> distances, indices = dr.nearest([[0, 0], [6, 7]], [[6, 8], [3, 4], [0, 1]], k=2)
    >>> indices
    array([[2, 1],
           [0, 1]])
    >>> distances[0]
    array([1., 5.])
    """
    if current.get().explain:
        raise TypeError("the data decide which kernels nearest runs, so it has no one plan")
    k = as_count("k", k)
    require_one_unit(points=points, others=others)
    points, others = _matrices(points, others)
    if k > others.shape[0]:
        raise ValueError(f"k={k} is more than the {others.shape[0]} rows of others")
    kind, device = points.kind, Site(points.backend, points.place, current.get()).device()
    dtype = _distance_type(points, others, device.fp64)
    if not k or not points.shape[0]:
        found = tuple(kind.empty((points.shape[0], k), x, points) for x in (dtype, INDEX))
        return Neighbours(*map(kind.present, found))
    panel_bytes = CPU_PANEL_BYTES if device.architecture == "cpu" else GPU_PANEL_BYTES
    # Under an errstate that raises, fuse would leave the broadcasts to NumPy, which stores them.
    with np.errstate(all="ignore"):
        return Neighbours(*map(kind.present, _searched(points, others, k, dtype, panel_bytes)))


def _searched(points: View, others: View, k: int, dtype: np.dtype, panel_bytes: int) -> Found:
    points, own_least, own_largest = _checked_coordinates("points", points, dtype)
    others, least, largest = _checked_coordinates("others", others, dtype)
    least, largest, limits = min(least, own_least), max(largest, own_largest), np.finfo(dtype)
    # Two coordinates that differ do so by at least half an epsilon of the least magnitude.
    may_underflow = least * float(limits.eps) / 2 < math.sqrt(limits.tiny)
    squares_fit = not may_underflow and largest < 2.0 ** highest_exponent(points)
    return neighbours(Search(others, k, largest, squares_fit, panel_bytes), points)


def _matrices(points: Any, others: Any) -> list[View]:
    if points is None or others is None:
        raise TypeError("points and others must be arrays, not None")
    views = as_views(points=points, others=others)
    shapes = [x.shape if type(x) is View else () for x in views]
    if shapes[0] == (0,) and len(shapes[1]) == 2:  # an empty list has no columns to count
        shapes[0] = (0, shapes[1][1])
    for name, shape in zip(("points", "others"), shapes, strict=True):
        if len(shape) != 2 or not shape[1]:
            raise ValueError(
                f"{name} must have a row for each point and a column for each coordinate, not the "
                f"shape {shape}. One point is x[None], and points on a line are x[:, None]"
            )
    if shapes[0][1] != shapes[1][1]:
        raise ValueError(f"points have {shapes[0][1]} coordinates, and others have {shapes[1][1]}")
    return views


def _distance_type(points: View, others: View, fp64: bool) -> np.dtype:
    codes = [code_of(x.dtype, "nearest does not support the type") for x in (points, others)]
    if any(code in COMPLEX for code in codes):
        raise TypeError("nearest takes real coordinates; give a complex one two columns")
    least = "f4" if any(map(is_inexact, codes)) else "f8"
    return dtype_of(on_device(promoted(*(promoted(code, least) for code in codes)), fp64))


@fuse
def _magnitudes(x: Any) -> Any:
    """The least that is not zero, and the largest."""
    sizes = abs(x)
    return np.where(sizes > 0, sizes, np.inf).min(), sizes.max()


def _checked_coordinates(name: str, given: View, dtype: np.dtype) -> tuple[View, float, float]:
    """In the distances' type and with contiguous rows. Their `_magnitudes` follow."""
    is_ready = given.dtype == dtype and given.strides[1] == dtype.itemsize
    x = given if is_ready else view_of(copied(given, dtype))
    least, largest = (float(size) for size in _magnitudes(x))
    if not math.isfinite(largest):
        raise ValueError(f"{name} has NaN or infinite coordinates; drop or fill those rows first")
    if given.dtype.kind in "iu" and largest >= 2 / float(np.finfo(dtype).eps):
        raise ValueError(
            f"{name} has integers that {name_of(dtype)} would round. Subtract a common offset "
            "from points and others, or convert them to floats yourself"
        )
    return x, least, largest
