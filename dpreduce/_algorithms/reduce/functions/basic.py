"""Sums, products, extremes, searches and moments."""

from typing import Any, SupportsIndex

from dpreduce._algorithms.reduce import rules
from dpreduce._algorithms.reduce.public import listed, reduction
from dpreduce._arrays.base import View
from dpreduce._core.layout import Axis
from dpreduce._runtime.arguments import degrees, mean_view, view_of
from dpreduce._runtime.engine import reduce, summary


@reduction
def sum(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The sum over the given axes. Integers give 64-bit results unless `dtype` says otherwise."""
    return reduce(rules.SUM, a, axis, dtype, out, keepdims, initial=initial, where=where)


@reduction
def prod(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The product over the given axes. Floats overflow only if the final product does."""
    return reduce(rules.PROD, a, axis, dtype, out, keepdims, initial=initial, where=where)


@reduction
def max(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The largest element over the given axes, or NaN if there is one."""
    return reduce(rules.MAX, a, axis, None, out, keepdims, initial=initial, where=where)


@reduction
def min(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The smallest element over the given axes, or NaN if there is one."""
    return reduce(rules.MIN, a, axis, None, out, keepdims, initial=initial, where=where)


amax, amin = listed(max, "amax"), listed(min, "amin")


@reduction
def ptp(a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Any:
    """`max` less `min`, in the input's type: a signed integer's range can wrap."""
    return reduce(rules.PTP, a, axis, None, out, keepdims)


@reduction
def argmax(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN or first largest element, along an axis or in C order."""
    return reduce(rules.ARGMAX, a, axis, None, out, keepdims)


@reduction
def argmin(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN or first smallest element, along an axis or in C order."""
    return reduce(rules.ARGMIN, a, axis, None, out, keepdims)


@reduction
def any(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether any element over the given axes is non-zero. NaN counts as non-zero."""
    return reduce(rules.ANY, a, axis, None, out, keepdims, where=where)


@reduction
def all(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether every element over the given axes is non-zero. NaN counts as non-zero."""
    return reduce(rules.ALL, a, axis, None, out, keepdims, where=where)


@reduction
def count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """How many elements over the given axes are non-zero. NaN counts as non-zero."""
    return reduce(rules.COUNT_NONZERO, a, axis, None, out, keepdims)


@reduction
def mean(
    a: Any,
    /,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """The arithmetic mean over the given axes; NaN for no elements."""
    return reduce(rules.MEAN, a, axis, dtype, out, keepdims, where=where)


@reduction
def var(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """The sum of squared deviations divided by n - ddof; NaN unless that is positive.

    `correction` is the array API's name for `ddof`. Deviations are taken from `mean` if it is
    given; it must broadcast to `a`.
    """
    return spread(rules.VAR, a, axis, dtype, out, keepdims, ddof, correction, where, mean)


@reduction
def std(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Any:
    """The square root of `var`, with the same arguments."""
    return spread(rules.STD, a, axis, dtype, out, keepdims, ddof, correction, where, mean)


def spread(
    rule: rules.Rule,
    a: Any,
    axis: Axis,
    dtype: Any,
    out: Any,
    keepdims: bool,
    ddof: object,
    correction: object,
    where: Any,
    mean: Any,
) -> Any:
    ddof = degrees(ddof, correction)
    if mean is None:
        return reduce(rule, a, axis, dtype, out, keepdims, ddof, where=where)
    source = view_of(a)
    other = mean_view(mean, source)
    if other.dtype.kind in "iu" and source.dtype.kind in "iu":
        _require_exact_as_float(view_of(other.array))
    return reduce(rule, source, axis, dtype, out, keepdims, ddof, where=where, other=other)


def _require_exact_as_float(mean: View) -> None:
    """The kernel subtracts floats. Near a larger mean, rounding would wipe out the deviations."""
    if mean.dtype.itemsize < 8 or 0 in mean.shape:
        return
    if summary(rules.MAX, mean) > 2**52 or summary(rules.MIN, mean) < -(2**52):
        raise ValueError(
            "an integer mean= beyond 2**52 would be rounded; pass a - mean, and mean=0"
        )
