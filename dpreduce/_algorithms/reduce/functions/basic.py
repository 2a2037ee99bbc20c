"""Sums, products, extremes, searches and moments."""

from typing import Any, SupportsIndex

from dpreduce._algorithms.reduce import rules
from dpreduce._algorithms.reduce.call import Call, Extras, summary
from dpreduce._algorithms.reduce.public import listed, reduction
from dpreduce._arrays.base import View
from dpreduce._core.layout import Axis
from dpreduce._runtime.arguments import degrees, mean_view, view_of


@reduction
def sum(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The sum over the given axes. Integers give 64-bit results unless `dtype` says otherwise."""
    return Call(rules.SUM, a, axis, dtype, out, keepdims, where, initial)


@reduction
def prod(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The product over the given axes. Floats overflow only if the final product does."""
    return Call(rules.PROD, a, axis, dtype, out, keepdims, where, initial)


@reduction
def max(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The largest element over the given axes, or NaN if there is one."""
    return Call(rules.MAX, a, axis, None, out, keepdims, where, initial)


@reduction
def min(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The smallest element over the given axes, or NaN if there is one."""
    return Call(rules.MIN, a, axis, None, out, keepdims, where, initial)


amax, amin = listed(max, "amax"), listed(min, "amin")


@reduction
def ptp(a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Call:
    """`max` less `min`, in the input's type: a signed integer's range can wrap."""
    return Call(rules.PTP, a, axis, None, out, keepdims)


@reduction
def argmax(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Call:
    """The index of the first NaN or first largest element, along an axis or in C order."""
    return Call(rules.ARGMAX, a, axis, None, out, keepdims)


@reduction
def argmin(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Call:
    """The index of the first NaN or first smallest element, along an axis or in C order."""
    return Call(rules.ARGMIN, a, axis, None, out, keepdims)


@reduction
def any(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Call:
    """Whether any element over the given axes is non-zero. NaN counts as non-zero."""
    return Call(rules.ANY, a, axis, None, out, keepdims, where)


@reduction
def all(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Call:
    """Whether every element over the given axes is non-zero. NaN counts as non-zero."""
    return Call(rules.ALL, a, axis, None, out, keepdims, where)


@reduction
def count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Call:
    """How many elements over the given axes are non-zero. NaN counts as non-zero."""
    return Call(rules.COUNT_NONZERO, a, axis, None, out, keepdims)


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
) -> Call:
    """The arithmetic mean over the given axes; NaN for no elements."""
    return Call(rules.MEAN, a, axis, dtype, out, keepdims, where)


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
) -> Call:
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
) -> Call:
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
) -> Call:
    ddof = degrees(ddof, correction)
    if mean is None:
        return Call(rule, a, axis, dtype, out, keepdims, where, None, ddof)
    source = view_of(a)
    other = mean_view(mean, source)
    if other.dtype.kind in "iu" and source.dtype.kind in "iu":
        _require_exact_as_float(view_of(other.array))
    return Call(rule, source, axis, dtype, out, keepdims, where, None, ddof, Extras((other,)))


def _require_exact_as_float(mean: View) -> None:
    """The kernel subtracts floats. Near a larger mean, rounding would wipe out the deviations."""
    if mean.dtype.itemsize < 8 or 0 in mean.shape:
        return
    if summary(rules.MAX, mean) > 2**52 or summary(rules.MIN, mean) < -(2**52):
        raise ValueError(
            "an integer mean= beyond 2**52 would be rounded; pass a - mean, and mean=0"
        )
