"""scan and moving."""

import functools
from collections.abc import Sequence
from typing import Any, SupportsIndex

from dpreduce._arrays import is_lazy
from dpreduce._arrays.base import View
from dpreduce._core.fork import imported
from dpreduce._core.help import ONE_AXIS, SAME_SHAPE, array_function
from dpreduce._core.layout import as_axis, listed_axes, require_one_axis
from dpreduce._core.options import current
from dpreduce._functions.call import Call, bound
from dpreduce._functions.named import Reduction, calls_of
from dpreduce._functions.wrappers import require_clear_meaning
from dpreduce._plans.scan.prepare import CARRIED, Part, ScanRequest
from dpreduce._plans.scan.task import Window
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_integer, view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable

_WINDOW_TEXTS = {
    "window": "int: How many elements a window holds.",
    "axis": "int: The axis that the window moves along.",
    "min_count": "int, optional: A window with fewer elements gives NaN. The default is `window`. "
    "Elements that `where` leaves out do not count, and nor does NaN in a nan-reduction.",
    "center": "bool: Whether the window lies around its element. An even one then has one more "
    "element before it than after it.",
}


@array_function(  # type: ignore[arg-type]
    SAME_SHAPE,
    ONE_AXIS
    | {"reverse": "bool: Whether to run from the end. An index still counts from the start."},
)
@untraceable
@repeatable
def scan(
    x: Any,
    reduction: Reduction,
    *,
    axis: SupportsIndex | None = -1,
    reverse: bool = False,
    out: Any = None,
    **keywords: Any,
) -> Any:
    """The running value of any reduction. Each result is that of the elements up to its own.

    With `out=x` it works in place. With `axis=None` the result is a vector.

    Examples
    --------
    >>> dr.scan([3, 1, 4, 1, 5], "max")
    array([3, 3, 4, 4, 5])
    >>> dr.scan([3, 1, 4, 1, 5], "argmin", reverse=True)
    array([1, 1, 3, 3, 4])
    """
    return run(x, reduction, axis, out, keywords, reverse=bool(reverse))


@array_function(SAME_SHAPE, _WINDOW_TEXTS)  # type: ignore[arg-type]
@untraceable
@repeatable
def moving(
    x: Any,
    window: SupportsIndex,
    reduction: Reduction,
    *,
    axis: SupportsIndex = -1,
    min_count: SupportsIndex | None = None,
    center: bool = False,
    out: Any = None,
    **keywords: Any,
) -> Any:
    """Any reduction of the window that ends at each element.

    The cost does not grow with the window. The result has a float type, even for an index, which
    counts along the whole axis.

    Examples
    --------
    >>> dr.moving([1, 3, 5, 10], 2, "mean")
    array([nan, 2. , 4. , 7.5])
    >>> dr.moving([1, 3, 5, 10], 3, "max", min_count=1, center=True)
    array([ 3.,  5., 10., 10.])
    """
    if axis is None:
        raise TypeError("moving takes one integer axis, not None")
    return run(x, reduction, axis, out, keywords, window=window_of(window, min_count, center))


def window_of(window: Any, min_count: Any, center: Any) -> Window:
    if (size := as_integer("window", window)) < 1:
        raise ValueError(f"window must be at least 1, not {size}")
    least = size if min_count is None else as_integer("min_count", min_count)
    if not 1 <= least <= size:
        raise ValueError(f"min_count must be from 1 to the window's {size}, not {least}")
    after = (size - 1) // 2 if center else 0
    return Window(size - 1 - after, after, least)


def one_axis(axis: Any, rank: int) -> int | None:
    if axis is None:
        return None
    require_one_axis("a scan or a window", as_axis(axis))
    return listed_axes(axis, rank)[0]


def run(
    x: Any,
    reduction: Reduction,
    axis: Any,
    out: Any,
    keywords: dict[str, Any],
    *,
    reverse: bool = False,
    leads: bool = False,
    window: Window | None = None,
) -> Any:
    if is_lazy(x):
        if out is not None:
            raise TypeError("the result for a Dask array is lazy, so there is no out=")
        running, own = imported("dpreduce._streaming.running"), one_axis(axis, x.ndim)
        on_part = functools.partial(_on_part, reduction, own or 0, reverse, leads, window)
        if window:
            return running.overlapped(on_part, x, own, window[:2], keywords)
        return running.carried(on_part, x, own, reverse, leads, keywords)
    require_clear_meaning(x, reduction, keywords | {"out": out})
    source = view_of(x)
    own = one_axis(axis, len(source.shape))
    calls, gather = calls_of(reduction, source, listed_axes(own, len(source.shape)), keywords)
    if out is not None and len(calls) > 1:
        raise ValueError("out= takes one result, and this call gives several")
    target = None if out is None else source.kind.view_out(out, source)
    if window and target and target.dtype.kind in "biu":
        raise TypeError(f"a window may give NaN, so out= cannot hold {target.dtype}")
    # A scan reads each element before it writes there, and a window reads it again later.
    in_place, found = () if window else ("a",), []
    for call in calls:
        request, inputs = _bound(call, (own, reverse, leads, window))
        found.append(engine.call(request, inputs, target, out, in_place=in_place))
        if current.get().explain:
            return found[0]
    return gather(*found)


def _bound(call: Call, how: Sequence[Any]) -> tuple[ScanRequest, dict[str, View]]:
    reduction, inputs = bound(call._replace(axis=None), call.array, None)[0]
    return ScanRequest(reduction, *how), inputs


def _on_part(
    reduction: Reduction,
    axis: int,
    reverse: bool,
    leads: bool,
    window: Window | None,
    chunk: Any,
    place: tuple[int, int],
    carried: Sequence[Any] | None,
    keywords: dict[str, Any],
) -> tuple[Any, list[Any]]:
    """The result for a chunk of a Dask array, and the states that the next one takes."""
    source = view_of(chunk)
    calls, gather = calls_of(reduction, source, (axis,), dict(keywords))
    how, found, states = (
        (axis, reverse, leads and not carried, window, Part(*place)),
        [],
        list[Any](),
    )
    for number, call in enumerate(calls):
        request, inputs = _bound(call, how)
        if carried:
            inputs[CARRIED] = view_of(carried[number])
        _, results = engine.run(request, current.get(), inputs)
        assert results
        found.append(source.kind.present(results[0]))
        states += map(source.kind.present, results[1:])
    return gather(*found), states
