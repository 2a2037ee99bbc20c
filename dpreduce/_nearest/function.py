"""The public function, with the checks and the types of its arguments."""

from typing import Any, SupportsIndex

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._composites import as_views
from dpreduce._core.codes import COMPLEX, is_inexact
from dpreduce._core.dtypes import code_of, dtype_of, on_device, promoted
from dpreduce._core.help import tuple_function
from dpreduce._core.options import current
from dpreduce._nearest.coordinates import converted
from dpreduce._nearest.direct import INDEX
from dpreduce._nearest.routes import neighbours
from dpreduce._plans.shared.top_plan import Neighbours
from dpreduce._runtime.arguments import as_count
from dpreduce._runtime.program import Site
from dpreduce._runtime.tracing import untraceable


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
    # Under an errstate that raises, fuse would leave the broadcasts to NumPy, which stores them.
    with np.errstate(all="ignore"):
        points, others = converted("points", points, dtype), converted("others", others, dtype)
        found = neighbours(points, others, k, on_gpu=device.architecture != "cpu")
    return Neighbours(*map(kind.present, found))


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
