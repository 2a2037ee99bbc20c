"""Inputs that a plain conversion to NumPy would serve badly: pandas' columns with gaps, quantities,
and objects that wrap a Dask array."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._arrays import pandas_arrays
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import dask_array_in, may_have_unit, require_one_unit, unit_of
from dpreduce._core.fork import imported
from dpreduce._core.layout import as_axis
from dpreduce._core.options import current
from dpreduce._functions.masked import signature_of
from dpreduce._runtime.arguments import mask_view, view_of

Function = Callable[..., Any]
# It gives None if the call has to go the usual way.
Detour = Callable[[Function, Any, tuple[Any, ...], dict[str, Any]], Any]
IN_THE_INPUTS_UNIT = ("mean", "initial", "fill_value", "out")
_INDEXES = ("argmax", "argmin")


@functools.lru_cache(maxsize=256)
def detour_for(kind: type) -> Detour | None:
    if pandas_arrays.is_from_pandas(kind):
        return _around_gaps
    is_chunked = hasattr(kind, "__dask_graph__")
    return _unwrapping if is_chunked or may_have_unit(kind) else None


def _unwrapping(
    function: Function, array: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    has_companions = len(args) > 2 or not kwargs.keys().isdisjoint(IN_THE_INPUTS_UNIT)
    if has_companions and unit_of(array) is not None:
        require_clear_meaning(array, None, signature_of(function).bind(*args, **kwargs).arguments)
    return _chunk_by_chunk(function, array, args, kwargs)


def _with(function: Function, bound: inspect.BoundArguments, array: Any, **changes: Any) -> Any:
    given = bound.arguments | {next(iter(bound.arguments)): array} | changes
    changed = inspect.BoundArguments(bound.signature, given)
    return function(*changed.args, **changed.kwargs)


def _chunk_by_chunk(
    function: Function, wrapper: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The result is computed at once, and is NumPy's."""
    if current.get().explain or (array := dask_array_in(wrapper)) is None:
        return None
    bound = signature_of(function).bind(*args, **kwargs)
    out = bound.arguments.get("out")
    lazy = _with(function, bound, array, **({} if out is None else {"out": None}))
    if isinstance(lazy, tuple):
        return getattr(lazy, "_make", tuple)(imported("dask").compute(*lazy))
    if out is None:
        return lazy.compute()
    if type(out) is not np.ndarray or (out.dtype, out.shape) != (lazy.dtype, lazy.shape):
        return None  # its type may decide how the reduction computes
    result = view_of(lazy.compute())
    return result.kind.deliver(result, result.kind.view_out(out, result), out)


def _around_gaps(
    function: Function, table: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    bound = signature_of(function).bind(*args, **kwargs)
    asked = bound.arguments.get("names", function.__name__)
    differs = _is_exact(table) or (_indexes(asked) and table.ndim == 1)
    if not differs or current.get().explain or not pandas_arrays.has_gaps(table):
        return None
    if "names" not in bound.arguments:
        if asked in _INDEXES and table.ndim == 1:
            function = getattr(imported("dpreduce._functions.nan"), f"nan{asked}")
            return function(*bound.args, **bound.kwargs)
        return _one(function, asked, bound, table)
    stats = imported("dpreduce._functions.stats")
    names = stats.checked_names((asked,) if isinstance(asked, str) else asked)

    def field(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)[0]

    fields = []
    for name in names:
        own = f"nan{name}" if name in _INDEXES and table.ndim == 1 else name
        bound.arguments["names"] = [own]
        exact = _is_exact(table)
        fields.append(_one(field, own, bound, table) if exact else _with(field, bound, table))
    return stats.named_tuple(names, *fields)


def _is_exact(table: Any) -> bool:
    return pandas_arrays.is_nullable(table) and pandas_arrays.common_type(table).kind != "f"


def _indexes(reduction: Any) -> bool:
    listed = reduction if isinstance(reduction, list | tuple) else [reduction]
    return any(getattr(x, "__name__", x) in _INDEXES for x in listed)


def require_clear_meaning(x: Any, reduction: Any, keywords: dict[str, Any]) -> None:
    """For a reduction that is an argument. Converting `x` must not change what it means."""
    if type(x) is np.ndarray or type(x) is View:
        return
    require_one_unit(x=x, **{name: keywords.get(name) for name in IN_THE_INPUTS_UNIT})
    if _indexes(reduction) and pandas_arrays.is_vector_with_gaps(x):
        raise ValueError(
            "this index would point at a gap, which pandas skips. Use nanargmax or nanargmin"
        )


def _one(function: Function, name: str, bound: inspect.BoundArguments, table: Any) -> Any:
    """A nan-function reads the integers themselves. To any other, a gap is NaN."""
    given = bound.arguments
    where, out = given.get("where", True), given.get("out")
    if name.startswith("nan") and (out is None or type(out) is np.ndarray):
        array = pandas_arrays.as_masked(table)
        if not name.endswith(("min", "max")) or _fills_every_slice(array, where, given.get("axis")):
            changes = {} if out is None else {"out": np.ma.MaskedArray(out)}
            result = _with(function, bound, array, **changes)
            # For no elements, the function itself gives the value and its type.
            nothing = functools.partial(_of_nothing, function, bound, array)
            if result is np.ma.masked:
                return nothing()
            if np.ma.is_masked(result):
                result.data[result.mask] = nothing()
            return out if out is not None else np.asarray(result)[()]
    # The one result of a column with a gap does not depend on its other values.
    may_round = table.ndim == 1 and where is True and given.get("axis") != ()
    floats = pandas_arrays.with_nan_for_gaps(
        table, may_round=name == "count" or (may_round and name[:3] != "nan")
    )
    return _with(function, bound, floats)


def _fills_every_slice(array: Any, where: Any, axis: Any) -> bool:
    mask = None if where is True else mask_view(where, view_of(array.data))
    shown = ~array.mask & (mask.array if mask else True)
    return bool(shown.any(None if axis is None else as_axis(axis)).all())


def _of_nothing(function: Function, bound: inspect.BoundArguments, array: Any) -> Any:
    plain = {"axis": None, "out": None, "keepdims": False, "where": True, "mean": None}
    changes = {name: value for name, value in plain.items() if name in bound.arguments}
    return _with(function, bound, np.empty(0, array.dtype), **changes)
