"""The medians and quantiles of `moving`."""

import functools
from typing import Any

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import on_device
from dpreduce._core.fork import imported
from dpreduce._core.layout import as_axis, listed_axes, require_one_axis, require_out_shape
from dpreduce._functions.quantiles import SMALL_TABLE_ROWS, Wanted, result_type
from dpreduce._functions.wrappers import require_clear_meaning
from dpreduce._plans.order import ranks, steps
from dpreduce._plans.order.moving.prepare import LONGEST_WINDOW, MovingRequest
from dpreduce._plans.scan.window_plan import Window
from dpreduce._plans.shared import keys
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import view_of


def moved(x: Any, window: Window, wanted: Wanted, axis: Any, out: Any = None) -> Any:
    """The axes of q come first."""
    require_one_axis("a window", as_axis(axis))
    if is_lazy(x):
        if out is not None:
            raise TypeError("the result for a Dask array is lazy, so there is no out=")
        return _lazily(x, window, wanted, listed_axes(axis, x.ndim)[0])
    require_clear_meaning(x, wanted.name, {"out": out})
    source = view_of(x)
    element = keys.ordered_code(wanted.name, source.described())
    if not source.shape:
        raise ValueError("a window needs an array with at least one axis")
    (own,) = listed_axes(axis, len(source.shape))
    result = result_type(element, wanted)[0]
    result = on_device(result if is_float(result) else "f8", steps.device_of(source).fp64)
    target = None if out is None else source.kind.view_out(out, source)
    if target:
        require_out_shape(target.described(), (*wanted.q.shape, *source.shape))
        if target.dtype.kind in "biu":
            raise TypeError(f"a window may give NaN, so out= cannot hold {target.dtype}")
    length = source.shape[own]
    before, after = (min(reach, max(length - 1, 0)) for reach in window[:2])
    if (size := before + 1 + after) > LONGEST_WINDOW:
        raise ValueError(f"a window's quantile takes at most {LONGEST_WINDOW:,} elements")
    most = min(size, length)
    least = min(window.min_count, most + 1)
    counts = np.arange(least, max(least, most) + 1)
    table = ranks.rank_table(counts, wanted.q, wanted.method, "f8" if result == "f8" else "f4")
    if table.size > 4 * SMALL_TABLE_ROWS:
        engine.note_look_at_data()  # or the cache of repeated calls would keep the table
    request = MovingRequest(own, before, size, least, wanted.q.shape, result, wanted.skips_nan)
    constants = {"ranks": np.ascontiguousarray(table.swapaxes(0, 1))}
    return engine.call(request, {"a": source}, target, out, constants=constants)


def _lazily(x: Any, window: Window, wanted: Wanted, axis: int) -> Any:
    da, q = imported("dask.array"), wanted.q
    if not q.size:
        one = _lazily(x, window, wanted._replace(q=np.zeros((), q.dtype)), axis)
        return da.broadcast_to(one, (*q.shape, *x.shape))
    if q.ndim:
        return da.stack([_lazily(x, window, wanted._replace(q=np.array(y)), axis) for y in q])
    on_part = functools.partial(_on_part, window, wanted, axis)
    return imported("dpreduce._streaming.running").overlapped(on_part, x, axis, window[:2], {})


def _on_part(window: Window, wanted: Wanted, axis: int, chunk: Any, *_: Any) -> tuple[Any, None]:
    return moved(chunk, window, wanted, axis), None
