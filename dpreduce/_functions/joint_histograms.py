"""histogram2d and histogramdd. A point's bins along all the dimensions make one label."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.codes import BFLOAT, COMPLEX
from dpreduce._core.dtypes import code_of, dtype_of, on_device, promoted
from dpreduce._core.fork import imported
from dpreduce._core.help import documented
from dpreduce._core.options import current
from dpreduce._functions import histograms
from dpreduce._functions.histograms import ComplexBins
from dpreduce._functions.operands import has_lazy, lazy_arrays, views_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._plans.groups.bins import LABEL, MOST_BINS
from dpreduce._plans.order import steps
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_array, as_number, companion, view_of
from dpreduce._runtime.tracing import untraceable

_TEXTS = {
    "x": "array_like: The first coordinate of each point.",
    "y": "array_like: The second coordinate of each point.",
    "sample": "array_like: An array with a row for each point, or a list with a vector for each "
    "coordinate.",
    "bins": "int or sequence: A number of equal bins for all dimensions, or for each dimension a "
    "number or its edges. `histogram2d` also takes one vector of edges for both.",
    "range": "sequence, optional: For each dimension, the outer edges of its equal bins. For None "
    "the call waits for the extremes of that coordinate.",
    "density": "bool, optional: Whether to divide by each bin's volume and by the total.",
    "weights": "array_like, optional: What each point adds, in place of one.",
}


class CountOfBins(TypeError, ValueError):
    """NumPy raises the first, and dpnp the second."""


@documented("tuple of three arrays: The totals as floats, and the edges along x and y.", _TEXTS)
@untraceable
def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> Any:
    """The count or total weight of the points in each bin of a plane. `x` chooses the row.

    Examples
    --------
    >>> dr.histogram2d([0.0, 1.0, 4.0], [0.0, 2.0, 2.0], bins=2)[0]
    array([[1., 1.],
           [0., 1.]])
    """
    if _length(bins) not in (None, 1, 2):
        bins = [bins, bins]
    found = _histogram(_coordinates([x, y], bins, range), bins, range, density, weights)
    return found if current.get().explain else (found[0], *found[1])


@documented("tuple: The totals as floats, and a list with the edges of each dimension.", _TEXTS)
@untraceable
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> Any:
    """The count or total weight of the points in each bin, in any number of dimensions.

    A bin holds its left edges, and the last along a dimension also its right edge. A point with
    NaN lies in no bin.

    Examples
    --------
    >>> points = np.array([[0.0, 0.0], [1.0, 5.0], [2.0, 9.0]])
    >>> dr.histogramdd(points, bins=(2, [0, 4, 8]))[0]
    array([[1., 0.],
           [0., 1.]])
    """
    is_listed = isinstance(sample, list | tuple) and sample and _length(sample[0]) is not None
    columns = _coordinates(sample, bins, range) if is_listed else _columns(sample, bins, range)
    return _histogram(columns, bins, range, density, weights)


def _length(value: Any) -> int | None:
    """None for a single value."""
    if hasattr(value, "shape"):
        return value.shape[0] if len(value.shape) else None
    return len(value) if hasattr(value, "__len__") and not isinstance(value, str) else None


def _for_each(name: str, value: Any, count: int) -> list[Any]:
    if (length := _length(value)) is None:
        return [value] * count
    if length != count:
        raise ValueError(f"{name} has {length} entries, but the points have {count} dimensions")
    return list(value)


def _require_units(columns: Sequence[Any], bins: Any, outer: Any) -> None:
    given = _for_each("bins", bins, len(columns)), _for_each("range", outer, len(columns))
    for column, own_bins, own_range in zip(columns, *given, strict=True):
        require_one_unit(sample=column, bins=own_bins, range=own_range)


def _coordinates(vectors: Sequence[Any], bins: Any, outer: Any) -> list[Any]:
    """Views beside each other, or Dask arrays."""
    _require_units(vectors, bins, outer)
    arrays = [x if is_lazy(x) else as_array(x)[0] for x in vectors]
    shapes = [tuple(x.shape) for x in arrays]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise ValueError(f"the coordinates must be vectors of the same length, not {shapes}")
    return lazy_arrays(arrays) if has_lazy(arrays) else views_of(arrays)


def _columns(sample: Any, bins: Any, outer: Any) -> list[Any]:
    whole: Any = sample if is_lazy(sample) else view_of(sample)
    length, count, *more = (*whole.shape, 1, 1)[: max(len(whole.shape), 2)]
    if more or not count:
        raise ValueError(
            "sample must have no more than 2 dimensions, with a row for each point and a column "
            f"for each coordinate, and has shape {whole.shape}"
        )
    _require_units([sample] * count, bins, outer)
    if is_lazy(whole):
        return list(whole.T) if whole.ndim == 2 else [whole.ravel()]
    down, across = (*whole.strides, 0, 0)[:2]
    return [steps.own_array(whole.part(k * across, (length,), (down,))) for k in range(count)]


def _histogram(
    columns: list[Any], bins: Any, outer: Any, density: bool | None, weights: Any
) -> Any:
    first, count = columns[0], len(columns)
    codes = [code_of(x.dtype, "a histogram does not support arrays of type") for x in columns]
    if (element := functools.reduce(promoted, codes)) in COMPLEX:
        raise ComplexBins("a histogram needs real numbers, as complex ones have no order")
    bins, outer = _for_each("bins", bins, count), _for_each("range", outer, count)
    edges = [
        _edges(k, *own, element) for k, own in enumerate(zip(columns, bins, outer, strict=True))
    ]
    shape = tuple(len(x) - 1 for x in edges)
    if math.prod(shape) > MOST_BINS:
        raise ValueError(f"a histogram has at most {MOST_BINS:,} bins, not {math.prod(shape):,}")
    if is_lazy(first):
        totals = _lazily(columns, edges, weights).reshape(shape)
        return _density(totals, edges) if density else totals, edges
    totals = _totals(engine.aside(_labels, columns, edges), weights, math.prod(shape))
    if current.get().explain:
        return totals
    view = steps.reshaped(view_of(totals), *shape)  # its kind of memory follows the weights too
    kind = view.kind
    if density:
        view = kind.from_host(_density(kind.to_host(view), edges), view)
    shown = [
        given if _lies_beside(given, view) else kind.present(kind.from_host(own, view))
        for given, own in zip(bins, edges, strict=True)
    ]
    return kind.present(view), shown


def _lies_beside(bins: Any, like: View) -> bool:
    is_array = bool(getattr(bins, "shape", ()))
    return is_array and like.kind is not NUMPY and view_of(bins).kind is like.kind


def _edges(k: int, column: Any, bins: Any, outer: Any, element: str) -> np.ndarray:
    fp64 = is_lazy(column) or steps.device_of(column).fp64
    if _length(bins) is not None:
        view = view_of(bins)
        if view.kind is not NUMPY and not is_lazy(column):
            view = companion("bins", bins, column)
        code = on_device(code_of(view.dtype, "unsupported bins"), fp64)
        return histograms.checked_edges(view.kind.to_host(view).astype(code))
    try:
        count = operator.index(bins)
    except TypeError:
        raise CountOfBins(f"`bins[{k}]` must be an integer or an array, not {bins!r}") from None
    if not 1 <= count <= MOST_BINS:
        raise ValueError(f"`bins[{k}]` must be positive and at most {MOST_BINS:,}, not {count:,}")
    low, high = _outer_edges(k, column, outer, element)
    edges: np.ndarray = np.linspace(low, high, count + 1)
    return edges.astype(on_device(code_of(edges.dtype, ""), fp64))


def _outer_edges(k: int, column: Any, outer: Any, element: str) -> tuple[Any, Any]:
    """The lowest and the highest edge of dimension k. The other edges get the type of these two."""
    low: Any
    high: Any
    if outer is not None:
        if _length(outer) != 2:
            raise ValueError(f"range[{k}] must be None or a pair of numbers, not {outer!r}")
        low, high = (x if isinstance(x, np.generic) else as_number(x) for x in outer)
    elif ends := histograms.extremes(_as_given(column), column):
        low, high = np.array(ends, {BFLOAT: "f4", "b1": "u1"}.get(element, element))
    else:
        return 0, 1
    if not np.isfinite(np.array([low, high], "f8")).all():
        origin = "autodetected" if outer is None else "supplied"
        cure = ". Give range= or the edges, and such points lie in no bin" * (outer is None)
        raise ValueError(f"{origin} range of [{low}, {high}] is not finite in dimension {k}{cure}")
    if low > high:
        raise ValueError(f"max must be larger than min in range[{k}], which is [{low}, {high}]")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _as_given(column: Any) -> Any:
    return column if is_lazy(column) else column.kind.present(steps.own_array(column))


def _labels(columns: Sequence[View], edges: Sequence[np.ndarray]) -> View:
    """The place of each point's bin in the flat result, or -1."""
    first = columns[0]
    if not first.shape[0] or min(map(len, edges)) < 2:
        return first.kind.from_host(np.full(first.shape, -1, LABEL), first)
    labels = histograms.bins_of(first, edges[0])
    for column, own in zip(columns[1:], edges[1:], strict=True):
        inner = histograms.bins_of(column, own)
        labels = steps.mapped(_joined, labels, inner, numbers=[len(own) - 1])
    return labels


def _joined(outer: Expression, inner: Expression, bins: Expression) -> Expression:
    return ex.select((outer | inner) < 0, -1, outer * ex.cast(bins, outer.code) + inner)


def _totals(labels: View, weights: Any, size: int) -> Any:
    real = dtype_of(steps.widest_float(labels))
    if weights is None:
        counts = histograms.totals_of(labels, size, None, None)
        if current.get().explain:
            return counts
        return labels.kind.present(steps.converted(view_of(counts), real))
    own = histograms.weights_of(weights, labels)
    if own.dtype.kind == "c":
        raise ComplexBins("the weights of a histogram of several dimensions must be real numbers")
    return histograms.totals_of(labels, size, own, real)


def _density(totals: Any, edges: Sequence[np.ndarray]) -> Any:
    volumes = functools.reduce(np.multiply.outer, map(histograms.widths_of, edges))
    with np.errstate(invalid="ignore", divide="ignore"):
        return totals / volumes / totals.sum()


def _lazily(columns: list[Any], edges: list[np.ndarray], weights: Any) -> Any:
    chunks, points = imported("dpreduce._streaming.whole_axes"), np.stack(columns, axis=1)
    label = functools.partial(_labels_of_chunk, edges)
    labels = chunks.mapped(label, label, points, (1,), [0], {})
    size = math.prod(len(x) - 1 for x in edges)
    return chunks.added(functools.partial(_totals_of_chunk, size), labels, weights)


def _labels_of_chunk(edges: list[np.ndarray], points: Any) -> Any:
    if points.shape[1] != len(edges):  # the example, which only has to show the type
        edges = edges[:1]
    labels = engine.aside(_labels, _columns(points, None, None), edges)
    return labels.kind.present(labels)


def _totals_of_chunk(size: int, labels: Any, weights: Any) -> Any:
    return _totals(view_of(labels), weights, size)
