"""Medians, quantiles and percentiles, with NumPy's signatures."""

import functools
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import code_of, name_of, on_device, promoted
from dpreduce._core.fork import imported
from dpreduce._core.help import REDUCED, array_function
from dpreduce._core.layout import Axis, listed_axes, require_out_shape
from dpreduce._core.names import (
    QuantileMethod,
)
from dpreduce._core.options import current
from dpreduce._functions import weighted_quantiles
from dpreduce._functions.nan import warn_of_all_nan
from dpreduce._plans.order import ranks, steps
from dpreduce._plans.order.between import is_rounded
from dpreduce._plans.order.prepare import SelectRequest, real_for
from dpreduce._plans.order.slices import Slices
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.shared import keys
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import companion, view_of
from dpreduce._runtime.program import Site
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable

SMALL_TABLE_ROWS = 4096
_QUANTILES = "array: It lies beside the input. The axes of `q` come first, and then the kept ones."
_TEXTS = {
    "q": "float or array_like: Shares from 0 to 1. Ask for all of them in one call.",
    "overwrite_input": "bool: It has no effect, as the input is never written to.",
    "method": "str: Any of NumPy's methods, which say what lies between two elements.",
    "weights": "array_like, optional: How much each element counts. They have the shape of `a` or "
    'of its reduced axes, are not negative, and need method="inverted_cdf".',
}
_PERCENT = {"q": "float or array_like: Percentages from 0 to 100. Ask for all in one call."}


class Wanted(NamedTuple):
    name: str
    q: np.ndarray  # floats from 0 to 1, in the user's precision
    method: str
    code: str | None  # of the user's q; None for a Python number, which has no precision
    skips_nan: bool
    warns: bool = True  # of a slice of NaN alone


@array_function(REDUCED, _TEXTS)
@untraceable
@repeatable
def median(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """The middle element over the given axes, or the mean of the two middle ones.

    It is NaN if any of the elements is.

    Examples
    --------
    >>> dr.median([[1, 9, 2], [7, 3, 5]], axis=1)
    array([2., 5.])
    """
    return selected(a, Wanted("median", np.array(0.5), "linear", None, False), axis, out, keepdims)


@array_function(REDUCED, _TEXTS)
@untraceable
@repeatable
def nanmedian(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """The median over the given axes, with NaN left out.

    A slice of NaN alone gives NaN, and on the host a RuntimeWarning.

    Examples
    --------
    >>> dr.nanmedian([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([1. , 3.5])
    """
    return selected(
        a, Wanted("nanmedian", np.array(0.5), "linear", None, True), axis, out, keepdims
    )


@array_function(_QUANTILES, _TEXTS)
@untraceable
@repeatable
def quantile(
    a: Any,
    q: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    """The value below which the share `q` of the elements lies, over the given axes.

    It is exact, and is NaN if any of the elements is.

    Examples
    --------
    >>> dr.quantile([0, 10, 20, 30, 40], [0.25, 0.875])
    array([10., 35.])
    >>> dr.quantile([0, 10, 20], [0.25, 0.5], method="inverted_cdf", weights=[1, 1, 4])
    array([10, 20])
    """
    return selected(a, wanted_by("quantile", q, method), axis, out, keepdims, weights)


@array_function(_QUANTILES, _TEXTS)
@untraceable
@repeatable
def nanquantile(
    a: Any,
    q: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    """The quantiles over the given axes, with NaN left out.

    A slice of NaN alone gives NaN, and on the host a RuntimeWarning.

    Examples
    --------
    >>> dr.nanquantile([1.0, np.nan, 3.0], [0.0, 0.75])
    array([1. , 2.5])
    """
    return selected(a, wanted_by("nanquantile", q, method), axis, out, keepdims, weights)


@array_function(_QUANTILES, _TEXTS | _PERCENT)
@untraceable
@repeatable
def percentile(
    a: Any,
    q: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    """The value below which `q` percent of the elements lie, over the given axes.

    It is exact, and is NaN if any of the elements is.

    Examples
    --------
    >>> dr.percentile([0, 10, 20, 30, 40], [30, 90], method="lower")
    array([10, 30])
    """
    return selected(a, wanted_by("percentile", q, method), axis, out, keepdims, weights)


@array_function(_QUANTILES, _TEXTS | _PERCENT)
@untraceable
@repeatable
def nanpercentile(
    a: Any,
    q: Any,
    axis: Axis = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Any:
    """The percentiles over the given axes, with NaN left out.

    A slice of NaN alone gives NaN, and on the host a RuntimeWarning.

    Examples
    --------
    >>> dr.nanpercentile([1.0, np.nan, 3.0], [0, 75])
    array([1. , 2.5])
    """
    return selected(a, wanted_by("nanpercentile", q, method), axis, out, keepdims, weights)


def wanted_by(name: str, q: Any, method: str) -> Wanted:
    if not isinstance(method, str) or method not in ranks.METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(ranks.METHODS)}")
    view, whole = view_of(q), 100 if name.endswith("percentile") else 1
    if view.dtype.kind not in "biuf":
        raise TypeError(f"q must be real numbers, not {name_of(view.dtype)}")
    given = view.kind.to_host(view)
    if not ((given >= 0) & (given <= whole)).all():
        noun = name.removeprefix("nan").title()
        raise ValueError(f"{noun}s must be in the range [0, {whole}]")
    shares = np.asarray(given / whole if whole > 1 else given)
    is_weak = type(q) is float or (type(q) is int and whole > 1)
    code = None if is_weak else code_of(shares.dtype, "unsupported q of type")
    return Wanted(
        name,
        shares.astype(code if code and is_float(code) else "f8"),
        method,
        code,
        name.startswith("nan"),
    )


def result_type(element: str, wanted: Wanted) -> tuple[str, bool]:
    """With it comes whether a result can lie between two elements."""
    at_ends = wanted.method == "linear" and wanted.code and not is_float(wanted.code)
    if wanted.method in ranks.PICKING or at_ends:
        return element, False
    if wanted.code and is_float(wanted.code):
        return promoted(element, wanted.code), True
    return element if is_float(element) else "f8", True


def selected(
    a: Any, wanted: Wanted, axis: Axis, out: Any, keepdims: bool, weights: Any = None
) -> Any:
    if weights is not None and wanted.method != "inverted_cdf":
        raise ValueError(f"only method='inverted_cdf' supports weights, and not {wanted.method!r}")
    if is_lazy(a):
        return _lazily(a, wanted, axis, out, keepdims, weights)
    require_one_unit(a=a, out=out)
    source, options = view_of(a), current.get()
    kind, element = source.kind, keys.ordered_code(wanted.name, source.described())
    axes = listed_axes(axis, len(source.shape))
    result, interpolates = result_type(element, wanted)
    if result == "f8":
        result = on_device(result, Site(source.backend, source.place, options).device().fp64)
    target = None if out is None else kind.view_out(out, source)
    dims = [(d in axes, size) for d, size in enumerate(source.shape)]
    shape = *wanted.q.shape, *(1 if gone else size for gone, size in dims if keepdims or not gone)
    if target:
        require_out_shape(target.described(), shape)
    slices, skips = Slices.of(source.described(), axes), wanted.skips_nan and is_float(element)
    # A warning is not worth waiting for a device.
    ending = _warn_of_all_nan if skips and wanted.warns and source.backend == "host" else None
    if weights is not None:
        own = companion("weights", weights, source)
        own = weighted_quantiles.spread(own, source.shape, None if axis is None else axes)
        if wanted.q.size and 0 not in source.shape:
            steps.require_no_plan("weighted quantiles")
            found = engine.aside(weighted_quantiles.picked, source, own, axes, wanted.q, skips)
            return engine.returned([steps.reshaped(found, *shape)], {}, target, out, ending)
    rank_row, counts = (
        _counts(source, axes, slices, wanted.q.size) if skips else ("first", slices.length)
    )
    real = real_for(result, interpolates)
    tables = {"ranks": ranks.rank_table(np.asarray(counts), wanted.q, wanted.method, real)}
    if interpolates and is_rounded(element, real):
        tables["both_ends"] = ranks.both_ends(tables["ranks"])
    request = SelectRequest(axes, bool(keepdims), wanted.q.shape, result, interpolates, rank_row)
    return engine.call(request, {"a": source}, target, out, ending=ending, constants=tables)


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


def _lazily(a: Any, wanted: Wanted, axis: Axis, out: Any, keepdims: bool, weights: Any) -> Any:
    if out is not None:
        raise TypeError("the result for a Dask array is lazy, so there is no out=")
    axes = listed_axes(axis, a.ndim)
    shown: list[int | tuple[int]] = [(size,) for size in wanted.q.shape]
    shown += [(1,) if d in axes else d for d in range(a.ndim) if keepdims or d not in axes]
    own = functools.partial(selected, wanted=wanted, axis=axes, out=None, keepdims=keepdims)
    keywords = {"weights": weights}
    return imported("dpreduce._streaming.whole_axes").mapped(own, own, a, axes, shown, keywords)
