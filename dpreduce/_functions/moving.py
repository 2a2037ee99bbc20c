"""moving, the reduction of a window that slides along an axis."""

from typing import Any, SupportsIndex, cast

from dpreduce._core.help import ARRAYS, SAME_SHAPE, array_function
from dpreduce._core.names import OrderStatistic
from dpreduce._functions import group_quantiles, moving_quantiles
from dpreduce._functions.named import (
    Reduction,
    recording_operator,
)
from dpreduce._functions.scans import run
from dpreduce._plans.scan.window_plan import Window
from dpreduce._runtime.arguments import as_integer
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable

_WINDOW_TEXTS = ARRAYS | {
    "window": "int: How many elements a window holds.",
    "axis": "int: The axis that the window moves along.",
    "min_count": "int, optional: A window with fewer elements gives NaN. The default is `window`. "
    "Elements that `where` leaves out do not count, and nor does NaN in a nan-reduction.",
    "center": "bool: Whether the window lies around its element. An even one then has one more "
    "element before it than after it.",
}


@array_function(SAME_SHAPE, _WINDOW_TEXTS)  # type: ignore[arg-type]
@untraceable
@recording_operator
@repeatable
def moving(
    x: Any,
    window: SupportsIndex,
    reduction: Reduction | OrderStatistic,
    *,
    axis: SupportsIndex = -1,
    min_count: SupportsIndex | None = None,
    center: bool = False,
    out: Any = None,
    **keywords: Any,
) -> Any:
    """Any reduction of the window that ends at each element.

    The cost does not grow with the window. The result has a float type, even for an index, which
    counts along the whole axis. An Operator's fields keep their types, and one that cannot be NaN
    has the identity where the elements are too few.

    It also takes `median`, `quantile` and `percentile`, and their nan-forms, with the keywords `q`
    and `method`. The axes of `q` come first, and the cost grows with the window's logarithm.

    Examples
    --------
    >>> dr.moving([1, 3, 5, 10], 2, "mean")
    array([nan, 2. , 4. , 7.5])
    >>> dr.moving([1, 3, 5, 10], 3, "max", min_count=1, center=True)
    array([ 3.,  5., 10., 10.])
    >>> dr.moving([1, 9, 2, 4], 3, "median")
    array([nan, nan,  2.,  4.])
    """
    if axis is None:
        raise TypeError("moving takes one integer axis, not None")
    own = window_of(window, min_count, center)
    if name := group_quantiles.name_in(reduction):
        wanted = group_quantiles.wanted_by(name, keywords, "windows")
        return moving_quantiles.moved(x, own, wanted, axis, out)
    return run(x, cast(Reduction, reduction), axis, out, keywords, window=own)


def window_of(window: Any, min_count: Any, center: Any) -> Window:
    if (size := as_integer("window", window)) < 1:
        raise ValueError(f"window must be at least 1, not {size}")
    least = size if min_count is None else as_integer("min_count", min_count)
    if not 1 <= least <= size:
        raise ValueError(f"min_count must be from 1 to the window's {size}, not {least}")
    after = (size - 1) // 2 if center else 0
    return Window(size - 1 - after, after, least)
