"""Quantiles of weighted elements: NumPy's, which pick an element, and xarray's, which average."""

import functools
import math

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import code_of, dtype_of, name_of
from dpreduce._functions.cumulative import cumulative_sum
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._plans.order import steps
from dpreduce._plans.order.weighted_rows import Rows, by_blocks
from dpreduce._plans.shared import keys
from dpreduce._runtime.arguments import broadcast, view_of, weighted_axes


def spread(weights: View, shape: tuple[int, ...], axes: tuple[int, ...] | None) -> View:
    """With the input's shape. They may lie along the axes alone, as in `average`."""
    if code_of(weights.dtype, "weights has the unsupported type")[0] == "c":
        raise TypeError(f"weights must be real numbers, not {name_of(weights.dtype)}")
    along = weighted_axes(weights.shape, shape, axes)
    if along is None:
        return broadcast("weights", weights, shape)
    strides = dict(zip(along, weights.strides, strict=True))
    return weights.part(0, shape, tuple(strides.get(d, 0) for d in range(len(shape))))


def picked(
    source: View, weights: View, axes: tuple[int, ...], q: np.ndarray, skips_nan: bool
) -> View:
    """The first element at which the share of the weight reaches q, by quantile and slice."""
    element = code_of(source.dtype, "")
    slices = math.prod(n for d, n in enumerate(source.shape) if d not in axes)
    result = source.kind.empty((q.size, slices), dtype_of(element), source)
    pick = functools.partial(_pick, q=q.reshape(-1, 1), element=element, skips_nan=skips_nan)
    by_blocks(source, weights, axes, skips_nan, pick, result)
    return result


def averaged(
    source: View, weights: View, axes: tuple[int, ...], q: np.ndarray, skips_nan: bool
) -> View:
    """xarray's weighted form of the linear method, by quantile and slice. It is the mean of the
    sorted elements within a window of their cumulative weight."""
    slices = math.prod(n for d, n in enumerate(source.shape) if d not in axes)
    result = source.kind.empty((q.size, slices), dtype_of(steps.widest_float(source)), source)
    if 0 in source.shape or not q.size:
        result.kind.assign(result, result.kind.from_host(np.array(np.nan, "f4"), result))
        return result
    element = code_of(source.dtype, "")
    average = functools.partial(_average, q=q.reshape(-1, 1), element=element, skips_nan=skips_nan)
    by_blocks(source, weights, axes, skips_nan, average, result)
    return result


def _pick(rows: Rows, *, q: np.ndarray, element: str, skips_nan: bool) -> View:
    (count, length), put = rows.keys.shape, functools.partial(_beside, rows.keys)
    if (least := steps.on_host(steps.reduction("min", rows.weights))) < 0:
        raise ValueError(f"weights must be non-negative, and one is {least}")
    running, starts = _running_sums(rows.weights), np.arange(count) * length
    weighted = steps.on_host(steps.reduction("count_nonzero", rows.weights, (1,)))
    last = put(starts + np.maximum(weighted - 1, 0))
    # The largest integer shares its key with the elements without weight, and may follow them.
    totals = steps.taken(running, put(starts + length - 1))
    _require_weight(steps.on_host(totals), rows.numbers > 0 if skips_nan else np.True_)
    # A binary search of all the rows at once. Each place stays at or before its answer.
    places, shares = put(np.tile(starts, (len(q), 1))), put(q.astype(running.dtype))
    for power in reversed(range((length - 1).bit_length())):
        probes = steps.mapped(_probe, places, last, numbers=[1 << power])
        operands = places, probes, last, steps.taken(running, probes), totals, shares
        places = steps.mapped(_advanced, *operands, precision=code_of(q.dtype, ""))
    is_nan = put(rows.numbers < (1 if skips_nan else length))
    return steps.mapped(_element, steps.taken(rows.keys, places), is_nan, element=element)


def _beside(like: View, array: np.ndarray) -> View:
    return like.kind.from_host(array, like)


def _running_sums(weights: View) -> View:
    """A share that ties with q picks by its last bit, so the host rounds just as NumPy does."""
    if weights.backend == "host":
        with np.errstate(all="ignore"):
            return _beside(weights, np.cumsum(steps.on_host(weights), axis=1))
    return view_of(cumulative_sum(weights.kind.present(weights), axis=1))


def _require_weight(totals: np.ndarray, needs_weight: np.ndarray | np.bool_) -> None:
    if not np.isfinite(totals).all():
        raise ValueError("the weights of a slice hold NaN or an infinity, or their sum overflows")
    if ((totals == 0) & needs_weight).any():
        raise ValueError("the weights of a slice are all zero, so it has no quantiles")


def _probe(place: Expression, last: Expression, step: Expression) -> Expression:
    return ex.at_most(place + step - 1, last)


def _advanced(*operands: Expression, precision: str) -> Expression:
    """As in NumPy, the share is rounded to the precision of q."""
    place, probe, last, running, total, q = operands
    share = running / total
    if precision != "f8":
        share = ex.cast(share, "f4")
    if precision == "f2":
        share = ex.from_half_bits(ex.to_half_bits(share))
    return ex.select(ex.cast(share, q.code) < q, ex.at_most(probe + 1, last), place)


def _element(key: Expression, is_nan: Expression, *, element: str) -> Expression:
    value = keys.element_of(key, element)
    return ex.select(is_nan, math.nan, value) if is_float(element) else value


def _average(rows: Rows, *, q: np.ndarray, element: str, skips_nan: bool) -> View:
    weights, (count, length) = rows.weights, rows.keys.shape
    running = view_of(cumulative_sum(weights.kind.present(weights), axis=1, include_initial=True))
    before, after, totals = (
        running.part(first * running.strides[1], (count, size), running.strides)
        for first, size in ((0, length), (1, length), (length, 1))
    )
    # The window's width is one over Kish's effective number of elements.
    squares = steps.reduction("sum", steps.mapped(_squared_share, weights, totals), (1,))
    with np.errstate(all="ignore"):
        width = np.minimum(steps.on_host(squares), 1)
        ends = (q * (1 - width) + width).astype(weights.dtype)
        starts = np.minimum(ends - width, np.nextafter(ends, 0))
        sums = np.empty_like(ends)
        for k, window in enumerate(zip(starts, ends, strict=True)):
            limits = (_beside(weights, x[:, None]) for x in window)
            terms = steps.mapped(_term, rows.keys, before, after, totals, *limits, element=element)
            sums[k] = steps.on_host(steps.reduction("sum", terms, (1,)))
        means = sums / (ends - starts)
    return _beside(weights, np.where(rows.numbers < (1 if skips_nan else length), np.nan, means))


def _squared_share(weight: Expression, total: Expression) -> Expression:
    return (weight / total) * (weight / total)


def _term(*operands: Expression, element: str) -> Expression:
    """The element, times the part of its share of the weight that lies in the window."""
    key, before, after, total, start, end = operands
    low, high = (ex.at_most(ex.at_least(x / total, start), end) for x in (before, after))
    value = ex.cast(keys.element_of(key, element), total.code)
    # A running sum may move by a rounding across the elements without weight, whose key is NaN's.
    counts = ex.differ(low, high) & ex.equal(value, value)
    return ex.select(counts, value * (high - low), 0)
