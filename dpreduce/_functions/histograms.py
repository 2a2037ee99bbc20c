"""bincount and histogram."""

import functools
import operator
from typing import Any, SupportsIndex

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._core.codes import BFLOAT, COMPLEX, is_float
from dpreduce._core.dtypes import code_of, name_of, on_device, promoted
from dpreduce._core.errors import LeftToDpnp
from dpreduce._core.fork import imported
from dpreduce._core.help import array_function, documented
from dpreduce._core.options import current
from dpreduce._functions.call import Call
from dpreduce._functions.grouping import Grouping, reduced
from dpreduce._functions.named import Calls
from dpreduce._functions.stats import stats
from dpreduce._plans.groups.bins import LABEL, MOST_BINS, BinRequest
from dpreduce._plans.reduce import rules
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_array, as_count, as_number, companion, view_of
from dpreduce._runtime.program import Site
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable

_TEXTS = {
    "weights": "array_like, optional: What each element adds, in place of one.",
    "minlength": "int: The least length of the result.",
    "bins": "int or array_like: A number of equal bins, or their edges, which must not fall.",
    "range": "(float, float), optional: The outer edges of equal bins. Without it the call waits "
    "for the extremes of `a`.",
    "density": "bool, optional: Whether to divide by each bin's width and by the total.",
}


class ComplexBins(LeftToDpnp, TypeError):
    """dpnp sorts complex numbers by their real parts first."""


@array_function(
    "array: It has one more entry than the largest number, and at least `minlength`.", _TEXTS
)
@untraceable
def bincount(x: Any, weights: Any = None, minlength: SupportsIndex = 0) -> Any:
    """How often each number occurs in a vector of non-negative integers, or its total weight.

    The call waits for a device to find the largest number.

    Examples
    --------
    >>> dr.bincount([0, 3, 3, 1])
    array([1, 1, 0, 2])
    """
    if minlength is None:
        raise TypeError("use 0 instead of None for minlength")
    minlength = as_count("minlength", minlength)
    x = np.empty(0, "i8") if isinstance(x, list | tuple) and not x else x
    x, source = _with_view(x)
    if len(source.shape) != 1:
        depth = "too deep" if source.shape else "of too small depth"
        raise ValueError(f"object {depth} for desired array: bincount takes a vector")
    if source.dtype.kind not in "biu":
        raise TypeError(f"x must be an integer array, not one of {name_of(source.dtype)}")
    low, high = extremes(x, source) or (0, -1)
    if low < 0:
        raise ValueError(f"x argument must have no negative arguments, and it holds {low}")
    size = max(int(high) + 1, minlength)
    if is_lazy(x):
        count = functools.partial(bincount, minlength=size)
        return imported("dpreduce._streaming.whole_axes").added(count, x, weights)
    return _counted(x, weights, size)


@repeatable
def _counted(x: Any, weights: Any, size: int) -> Any:
    """No number is negative, or as large as `size`."""
    source = view_of(x)
    own = None if weights is None else weights_of(weights, source)
    if own and own.dtype.kind == "c":
        raise ValueError("function 'bincount' does not support complex weights")
    return totals_of(source, size, own, own and "f8")


@documented("tuple of two arrays: The total of each bin, and the edges of the bins.", _TEXTS)
@untraceable
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> Any:
    """The count or total weight of the elements in each bin.

    A bin holds its left edge, and the last one also its right edge.

    Examples
    --------
    >>> dr.histogram([0.0, 1.0, 3.5, 4.0], bins=2)
    (array([2, 2]), array([0., 2., 4.]))
    """
    require_one_unit(a=a, bins=bins, range=range)
    a, source = _with_view(a)
    element = code_of(source.dtype, "histogram does not support arrays of type")
    if element in COMPLEX:
        raise ComplexBins("histogram needs real numbers, as complex ones have no order")
    if is_lazy(a):
        edges = _edges(a, source, element, bins, range, fp64=True)
        chunks = imported("dpreduce._streaming.whole_axes")
        count = functools.partial(_total_of_chunk, bins=edges, widens=bool(density))
        totals = chunks.added(count, a, weights)
        return totals / widths_of(edges) / totals.sum() if density else totals, edges
    kind, fp64 = source.kind, Site(source.backend, source.place, current.get()).device().fp64
    weights = None if weights is None else weights_of(weights, source)
    if len(getattr(bins, "shape", ())) and type(bins) is not np.ndarray:
        bins = companion("bins", bins, source)
    edges = _edges(a, source, element, bins, range, fp64)
    labels = bins_of(source, edges)
    dtype = weights and (_wide(weights, fp64) if density else weights.dtype.newbyteorder("="))
    totals = totals_of(labels, len(edges) - 1, weights, dtype)
    if current.get().explain:
        return totals
    view = view_of(totals)  # its kind of memory follows the weights too
    if density:
        counts, widths = view.kind.to_host(view), widths_of(edges)
        with np.errstate(invalid="ignore", divide="ignore"):
            totals = kind.present(kind.from_host(counts / widths / counts.sum(), view))
    return totals, kind.present(kind.from_host(edges, view))


def bins_of(source: View, edges: np.ndarray) -> View:
    """The number of each element's bin, or -1."""
    kind, element = source.kind, code_of(source.dtype, "")
    fp64 = Site(source.backend, source.place, current.get()).device().fp64
    common = on_device(promoted(element, code_of(edges.dtype, "")), fp64)
    compared = {"f8": "f8", "u8": "u8"}.get(common, "f4" if is_float(common) else "i8")
    inputs = {"a": source, "edges": kind.from_host(edges.astype(compared), source)}
    _, found = engine.run(BinRequest(), current.get(), inputs)
    return found[0] if found else kind.empty(source.shape, LABEL, source)  # for the plan


def _total_of_chunk(a: Any, weights: Any, bins: np.ndarray, widens: bool) -> Any:
    if widens and weights is not None:
        view = view_of(weights)
        fp64 = Site(view.backend, view.place, current.get()).device().fp64
        weights = weights.astype(_wide(view, fp64))
    return histogram(a, bins, weights=weights)[0]


def _wide(weights: View, fp64: bool) -> np.dtype:
    """The type of the totals behind a density. The weights' own could wrap or overflow."""
    return np.dtype(on_device("c16" if weights.dtype.kind == "c" else "f8", fp64))


def widths_of(edges: np.ndarray) -> np.ndarray:
    """Edges never fall, so uint64 holds the difference of any two integers."""
    return np.diff(edges.astype("u8" if edges.dtype.kind in "iu" else "f8")).astype("f8")


def weights_of(weights: Any, source: View) -> View:
    view = companion("weights", weights, source)
    if view.shape != source.shape:
        raise ValueError(
            f"weights should have the same shape as the array, {source.shape}, not {view.shape}"
        )
    return view


def totals_of(labels: View, size: int, weights: View | None, dtype: Any) -> Any:
    if not labels.shape:
        labels, weights = labels.part(0, (1,), (0,)), weights and weights.part(0, (1,), (0,))
    call = Call(
        rules.SUM if weights else rules.VISIBLE, weights or labels, None, dtype, None, False
    )
    return reduced(Calls([call]), Grouping(labels, tuple(range(len(labels.shape))), size))


def _with_view(value: Any) -> tuple[Any, Any]:
    """A Dask array stands in for its own view."""
    return (value, value) if is_lazy(value) else as_array(value)


def extremes(array: Any, source: Any) -> tuple[Any, Any] | None:
    """None if it is empty."""
    if 0 in source.shape:
        return None
    found = engine.aside(stats, array, ("min", "max"))
    low, high = imported("dask").compute(*found) if is_lazy(array) else found
    return as_number(low), as_number(high)


def _edges(array: Any, source: Any, element: str, bins: Any, outer: Any, fp64: bool) -> np.ndarray:
    if isinstance(bins, str):
        raise NotImplementedError(
            f"only integer and array bins are implemented; numpy.histogram_bin_edges knows {bins!r}"
        )
    if type(bins) is View or np.ndim(bins):
        view = view_of(bins)
        edges = view.kind.to_host(view)
        return checked_edges(edges.astype(on_device(code_of(view.dtype, "unsupported bins"), fp64)))
    try:
        count = operator.index(bins)
    except TypeError:
        raise TypeError("`bins` must be an integer or an array") from None
    if count > MOST_BINS:
        raise ValueError(f"a histogram has at most {MOST_BINS:,} bins, not {count:,}")
    # NumPy places the edges, from the two elements that decide them.
    ends = np.array(
        (outer is None and extremes(array, source)) or (),
        {BFLOAT: "f4", "b1": "u1"}.get(element, element),
    )
    if outer is not None:
        outer = tuple(x if isinstance(x, np.generic) else as_number(x) for x in outer)
    edges = np.histogram_bin_edges(ends, count, outer)
    return edges.astype(on_device(code_of(edges.dtype, ""), fp64))


def checked_edges(edges: np.ndarray) -> np.ndarray:
    if edges.dtype.kind == "c":
        raise ComplexBins("`bins` must be real numbers")
    if edges.ndim != 1 or not edges.size:
        raise ValueError(f"`bins` must be 1d, when an array, and hold an edge; not {edges.shape}")
    if not (edges[:-1] <= edges[1:]).all():
        raise ValueError("`bins` must increase monotonically, when an array")
    return edges
