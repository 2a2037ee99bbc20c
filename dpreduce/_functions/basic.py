"""Sums, products, extremes, searches and moments."""

from typing import Any, SupportsIndex

from dpreduce._arrays.base import View
from dpreduce._core.help import ONE_AXIS, REDUCED, array_function
from dpreduce._core.layout import Axis
from dpreduce._functions.call import Call, Extras, summary
from dpreduce._functions.public import listed, reduction
from dpreduce._plans.reduce import rules
from dpreduce._runtime.arguments import degrees, mean_view, view_of


@array_function(REDUCED)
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
    """The sum of the elements over the given axes.

    Floats are added with compensation, so the error does not grow with their count. Integers give a
    64-bit result, unless `dtype` says otherwise.

    Examples
    --------
    >>> dr.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    >>> dr.sum([[1, 2], [3, 4]], axis=1, where=[True, False])
    array([1, 3])
    """
    return Call(rules.SUM, a, axis, dtype, out, keepdims, where, initial)


@array_function(REDUCED)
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
    """The product of the elements over the given axes.

    A product of floats overflows only if its final value does.

    Examples
    --------
    >>> dr.prod([[1, 2], [3, 4]], axis=0)
    array([3, 8])
    """
    return Call(rules.PROD, a, axis, dtype, out, keepdims, where, initial)


@array_function(REDUCED)
@reduction
def max(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The largest element over the given axes, or NaN if one of them is NaN.

    With `where` it needs `initial`, as a slice may be left empty.

    Examples
    --------
    >>> dr.max([[1, 2], [3, 4]], axis=1)
    array([2, 4])
    """
    return Call(rules.MAX, a, axis, None, out, keepdims, where, initial)


@array_function(REDUCED)
@reduction
def min(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The smallest element over the given axes, or NaN if one of them is NaN.

    With `where` it needs `initial`, as a slice may be left empty.

    Examples
    --------
    >>> dr.min([[1, 2], [3, 4]], axis=1)
    array([1, 3])
    """
    return Call(rules.MIN, a, axis, None, out, keepdims, where, initial)


amax, amin = listed(max, "amax"), listed(min, "amin")


@array_function(REDUCED)
@reduction
def ptp(a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Call:
    """The largest element less the smallest, over the given axes.

    The result has the input's type, so the range of signed integers can wrap.

    Examples
    --------
    >>> dr.ptp([[1, 5], [3, 4]], axis=1)
    array([4, 1])
    """
    return Call(rules.PTP, a, axis, None, out, keepdims)


@array_function(REDUCED, ONE_AXIS)
@reduction
def argmax(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Call:
    """The index of the first largest element along an axis, or of the first NaN.

    Examples
    --------
    >>> dr.argmax([[1, 7, 7], [9, 4, 2]], axis=1)
    array([1, 0])
    """
    return Call(rules.ARGMAX, a, axis, None, out, keepdims)


@array_function(REDUCED, ONE_AXIS)
@reduction
def argmin(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Call:
    """The index of the first smallest element along an axis, or of the first NaN.

    Examples
    --------
    >>> dr.argmin([[1, 7, 1], [9, 4, 2]], axis=1)
    array([0, 2])
    """
    return Call(rules.ARGMIN, a, axis, None, out, keepdims)


@array_function(REDUCED)
@reduction
def any(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Call:
    """Whether any element over the given axes is not zero. NaN counts as true.

    Examples
    --------
    >>> dr.any([[0, 0], [0, 4]], axis=1)
    array([False,  True])
    """
    return Call(rules.ANY, a, axis, None, out, keepdims, where)


@array_function(REDUCED)
@reduction
def all(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Call:
    """Whether every element over the given axes is not zero. NaN counts as true.

    Examples
    --------
    >>> dr.all([[1, 2], [0, 4]], axis=1)
    array([ True, False])
    """
    return Call(rules.ALL, a, axis, None, out, keepdims, where)


@array_function(REDUCED)
@reduction
def count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Call:
    """How many elements over the given axes are not zero. NaN counts as not zero.

    Examples
    --------
    >>> dr.count_nonzero([[1, 2], [0, 4]], axis=1)
    array([2, 1])
    """
    return Call(rules.COUNT_NONZERO, a, axis, None, out, keepdims)


@array_function(REDUCED)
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
    """The arithmetic mean over the given axes. The mean of no elements is NaN.

    Examples
    --------
    >>> dr.mean([[1, 2], [3, 4]], axis=0)
    array([2., 3.])
    """
    return Call(rules.MEAN, a, axis, dtype, out, keepdims, where)


@array_function(REDUCED)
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
    """The variance over the given axes, from one pass over the data.

    It is the sum of the squared deviations from the mean, divided by the count less `ddof`. It is
    NaN unless that divisor is positive.

    Examples
    --------
    >>> dr.var([[1, 3], [2, 8]], axis=1)
    array([1., 9.])
    >>> dr.var([[1, 3], [2, 8]], axis=1, ddof=1)
    array([ 2., 18.])
    """
    return spread(rules.VAR, a, axis, dtype, out, keepdims, ddof, correction, where, mean)


@array_function(REDUCED)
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
    """The standard deviation over the given axes, which is the square root of `var`.

    Examples
    --------
    >>> dr.std([[1, 3], [2, 8]], axis=1)
    array([1., 3.])
    """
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
