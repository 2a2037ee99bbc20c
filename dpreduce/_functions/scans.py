"""scan, and the steps that a moving window shares with it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, SupportsIndex

from dpreduce._arrays.base import View
from dpreduce._core.fork import imported
from dpreduce._core.help import ARRAYS, ONE_AXIS, SAME_SHAPE, array_function
from dpreduce._core.layout import as_axis, listed_axes, require_one_axis
from dpreduce._core.options import current
from dpreduce._functions.call import bound, mixed
from dpreduce._functions.formula import OPERATORS
from dpreduce._functions.named import (
    Calls,
    Reduction,
    calls_of,
    fixed,
    inputs_of,
    packed,
    recording_operator,
)
from dpreduce._functions.operands import has_lazy, lazy_arrays, views_of
from dpreduce._functions.wrappers import require_clear_meaning
from dpreduce._plans.scan.prepare import CARRIED, Part, ScanRequest
from dpreduce._plans.scan.window_plan import Window
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable
from dpreduce._streaming.partial import FURTHER

_REVERSE = (
    "bool: Whether each result is that of the elements from its own to the end. They keep their "
    "order, and an index still counts from the start."
)


@array_function(SAME_SHAPE, ARRAYS | ONE_AXIS | {"reverse": _REVERSE})  # type: ignore[arg-type]
@untraceable
@recording_operator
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
    arrays = inputs_of(reduction, x)
    if reverse and isinstance(reduction, OPERATORS):
        reduction = fixed(reduction, arrays).mirrored()
    if has_lazy(arrays):
        if out is not None:
            raise TypeError("the result for a Dask array is lazy, so there is no out=")
        first, *others = lazy_arrays(arrays) if len(arrays) > 1 else arrays
        running, own = imported("dpreduce._streaming.running"), one_axis(axis, first.ndim)
        on_part = functools.partial(
            _on_part, fixed(reduction, arrays), own or 0, reverse, leads, window
        )
        keywords = keywords | dict(zip(FURTHER, others, strict=False))
        if window:
            return running.overlapped(on_part, first, own, window[:2], keywords)
        return running.carried(on_part, first, own, reverse, leads, keywords)
    require_clear_meaning(arrays[0], reduction, keywords | {"out": out})
    views = views_of(arrays)
    source, own = views[0], one_axis(axis, len(views[0].shape))
    calls = calls_of(reduction, views, listed_axes(own, len(source.shape)), keywords)
    if out is not None and not calls.gives_one:
        raise ValueError("out= takes one result, and this call gives several")
    target = None if out is None else source.kind.view_out(out, source)
    has_nan = not isinstance(reduction, OPERATORS) or source.dtype.kind not in "biu"
    if window and target and target.dtype.kind in "biu" and has_nan:
        raise TypeError(f"a window may give NaN, so out= cannot hold {target.dtype}")
    passes = _passes(calls, (own, reverse, leads, window))
    if calls.gives_one:
        # A scan reads each element before it writes there, and a window reads it again later.
        found = engine.call(*passes[0], target, out, in_place=() if window else ("a",))
        return found if current.get().explain else calls.gather(found)
    if len(passes) == 1 or current.get().explain:
        return engine.call(*passes[0], ending=engine.Gathered(calls.gather))
    parts = (engine.call(*each, ending=_ALL) for each in passes)
    return calls.gather(*itertools.chain(*parts))


_ALL = engine.Gathered(lambda *results: results)


def _passes(calls: Calls, how: Sequence[Any]) -> list[tuple[ScanRequest, dict[str, View]]]:
    passes = [bound(call._replace(axis=None), view_of(call.array), None)[0] for call in calls.calls]
    passes = mixed(passes, running=True) if len(passes) > 1 else passes
    return [(ScanRequest(reduction, *how), inputs) for reduction, inputs in passes]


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
    x, keywords = packed(reduction, chunk, keywords)
    views = views_of(inputs_of(reduction, x))
    calls, present = calls_of(reduction, views, (axis,), keywords), views[0].kind.present
    how = axis, reverse, leads and not carried, window, Part(*place)
    found, states = list[Any](), []
    for number, (request, inputs) in enumerate(_passes(calls, how)):
        given = {CARRIED: view_of(carried[number])} if carried else {}
        _, results = engine.run(request, current.get(), inputs | given)
        assert results
        if request.carries:
            states.append(present(results.pop()))
        found += map(present, results)
    return calls.gather(*found), states
