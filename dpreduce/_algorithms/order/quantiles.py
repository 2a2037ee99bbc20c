"""Medians, quantiles and percentiles, with NumPy's signatures."""

import functools
from typing import Any, NamedTuple

import numpy as np

from dpreduce._algorithms.order import ranks
from dpreduce._algorithms.order.prepare import SelectRequest, real_for
from dpreduce._algorithms.order.slices import Slices
from dpreduce._algorithms.reduce import keys, rules
from dpreduce._algorithms.reduce.functions.nan import warn_of_all_nan
from dpreduce._algorithms.reduce.prepare import ReduceRequest
from dpreduce._arrays import is_lazy
from dpreduce._arrays.base import View
from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import code_of, name_of, on_device, promoted
from dpreduce._core.fork import imported
from dpreduce._core.layout import Axis, listed_axes, require_out_shape
from dpreduce._core.options import current
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.program import Site
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable

MOST_QUANTILES = 1 << 16
SMALL_TABLE_ROWS = 4096


class Wanted(NamedTuple):
    name: str
    q: np.ndarray  # float64, from 0 to 1
    method: str
    code: str | None  # of the user's q; None for a Python number, which has no precision
    skips_nan: bool


@untraceable
@repeatable
def median(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """The middle element over the given axes, or the mean of the two; NaN if there is one.

    The input is never written to, whatever `overwrite_input` says.
    """
    return _select(a, Wanted("median", np.array(0.5), "linear", None, False), axis, out, keepdims)


@untraceable
@repeatable
def nanmedian(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """`median` of the numbers. A slice of NaN alone gives NaN, and on the host a RuntimeWarning."""
    return _select(a, Wanted("nanmedian", np.array(0.5), "linear", None, True), axis, out, keepdims)


def _quantile_function(name: str, doc: str) -> Any:
    def function(
        a: Any,
        q: Any,
        axis: Axis = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Any:
        if weights is not None:
            raise NotImplementedError(f"{name} takes no weights=")
        return _select(a, _wanted(name, q, method), axis, out, keepdims)

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return untraceable(repeatable(function))


quantile = _quantile_function(
    "quantile",
    """The value below which the share `q` of the elements lies; NaN if one of them is.

    The axes of `q` come first in the result, and all its quantiles share their passes over `a`.
    `method` is any of NumPy's. The input is never written to, whatever `overwrite_input` says.
    """,
)
nanquantile = _quantile_function("nanquantile", "`quantile` of the numbers; NaN if there are none.")
percentile = _quantile_function("percentile", "`quantile`, with `q` from 0 to 100.")
nanpercentile = _quantile_function("nanpercentile", "`nanquantile`, with `q` from 0 to 100.")


def _wanted(name: str, q: Any, method: str) -> Wanted:
    if not isinstance(method, str) or method not in ranks.METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(ranks.METHODS)}")
    view, whole = view_of(q), 100 if name.endswith("percentile") else 1
    if view.dtype.kind not in "biuf":
        raise TypeError(f"q must be real numbers, not {name_of(view.dtype)}")
    given = view.kind.to_host(view)
    if not ((given >= 0) & (given <= whole)).all():
        noun = name.removeprefix("nan").title()
        raise ValueError(f"{noun}s must be in the range [0, {whole}]")
    if given.size > MOST_QUANTILES:
        raise ValueError(f"one call finds at most {MOST_QUANTILES:,} quantiles, not {given.size:,}")
    shares = np.asarray(given / whole if whole > 1 else given)
    is_weak = type(q) is float or (type(q) is int and whole > 1)
    code = None if is_weak else code_of(shares.dtype, "unsupported q of type")
    return Wanted(name, shares.astype("f8"), method, code, name.startswith("nan"))


def _result_type(element: str, wanted: Wanted) -> tuple[str, bool]:
    """With it comes whether a result can lie between two elements."""
    at_ends = wanted.method == "linear" and wanted.code and not is_float(wanted.code)
    if wanted.method in ranks.PICKING or at_ends:
        return element, False
    if wanted.code and is_float(wanted.code):
        return promoted(element, wanted.code), True
    return element if is_float(element) else "f8", True


def _select(a: Any, wanted: Wanted, axis: Axis, out: Any, keepdims: bool) -> Any:
    if is_lazy(a):
        return _lazily(a, wanted, axis, out, keepdims)
    source, options = view_of(a), current.get()
    kind, element = source.kind, keys.ordered_code(wanted.name, source.described())
    axes = listed_axes(axis, len(source.shape))
    result, interpolates = _result_type(element, wanted)
    if result == "f8":
        result = on_device(result, Site(source.backend, source.place, options).device().fp64)
    target = None if out is None else kind.view_out(out, source)
    if target:
        dims = [(d in axes, size) for d, size in enumerate(source.shape)]
        kept = [1 if gone else size for gone, size in dims if keepdims or not gone]
        require_out_shape(target.described(), (*wanted.q.shape, *kept))
    slices, skips = Slices.of(source.described(), axes), wanted.skips_nan and is_float(element)
    rank_row, counts = (
        _counts(source, axes, slices, wanted.q.size) if skips else ("first", slices.length)
    )
    table = ranks.rank_table(
        np.asarray(counts), wanted.q, wanted.method, real_for(result, interpolates)
    )
    request = SelectRequest(axes, bool(keepdims), wanted.q.shape, result, interpolates, rank_row)
    # A warning is not worth waiting for a device.
    ending = _warn_of_all_nan if skips and source.backend == "host" else None
    return engine.call(
        request, {"a": source}, target, out, ending=ending, constants={"ranks": table}
    )


def _warn_of_all_nan(results: list[View], inputs: object) -> None:
    warn_of_all_nan(results[0])


def _counts(source: View, axes: tuple[int, ...], slices: Slices, wanted: int) -> tuple[str, Any]:
    """How a slice finds its row of ranks, and the count of numbers that each row is for."""
    if slices.length < max(slices.number, SMALL_TABLE_ROWS // max(wanted, 1)):
        return "by_count", np.arange(slices.length + 1)
    if current.get().explain or not slices.number:
        return "by_slice", 0
    counting = ReduceRequest(rules.COUNT, tuple(range(len(slices.kept), len(source.shape))))
    walked = source.permuted([*slices.kept, *axes])
    _, results = engine.run(counting, current.get().unforced(), {"a": walked})
    assert results
    return "by_slice", source.kind.to_host(results[0])


def _lazily(a: Any, wanted: Wanted, axis: Axis, out: Any, keepdims: bool) -> Any:
    if out is not None:
        raise TypeError("the result for a Dask array is lazy, so there is no out=")
    axes = listed_axes(axis, a.ndim)
    shown: list[int | tuple[int]] = [(size,) for size in wanted.q.shape]
    shown += [(1,) if d in axes else d for d in range(a.ndim) if keepdims or d not in axes]
    own = functools.partial(_select, wanted=wanted, axis=axes, out=None, keepdims=keepdims)
    return imported("dpreduce._streaming.whole_axes").mapped(own, own, a, axes, shown, {})
