"""The reductions that leave NaN out. A complex number is NaN if either part is."""

import cmath
from typing import Any, Literal, SupportsIndex

from dpreduce._arrays.base import View
from dpreduce._core.help import ONE_AXIS, REDUCED, array_function
from dpreduce._core.layout import Axis
from dpreduce._core.warnings import warn
from dpreduce._functions.basic import spread
from dpreduce._functions.call import Call, Extras, summary
from dpreduce._functions.public import reduction
from dpreduce._plans.reduce import rules
from dpreduce._runtime.arguments import as_number, view_of

FILL_VALUE = {
    "fill_value": "-1 or None: With -1, a slice that has no index gives -1, and does not raise."
}


@array_function(REDUCED)
@reduction
def nansum(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The sum over the given axes, with NaN left out. A slice of NaN alone gives 0.

    Examples
    --------
    >>> dr.nansum([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([1., 7.])
    """
    return Call(rules.NANSUM, a, axis, dtype, out, keepdims, where, initial)


@array_function(REDUCED)
@reduction
def nanprod(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The product over the given axes, with NaN left out. A slice of NaN alone gives 1.

    Examples
    --------
    >>> dr.nanprod([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([ 1., 12.])
    """
    return Call(rules.NANPROD, a, axis, dtype, out, keepdims, where, initial)


@array_function(REDUCED)
@reduction
def nanmax(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The largest element over the given axes, with NaN left out.

    A slice of NaN alone gives NaN, and on the host a RuntimeWarning.

    Examples
    --------
    >>> dr.nanmax([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([1., 4.])
    """
    return _extreme(rules.NANMAX, a, axis, out, keepdims, where, initial)


@array_function(REDUCED)
@reduction
def nanmin(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The smallest element over the given axes, with NaN left out.

    A slice of NaN alone gives NaN, and on the host a RuntimeWarning.

    Examples
    --------
    >>> dr.nanmin([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([1., 3.])
    """
    return _extreme(rules.NANMIN, a, axis, out, keepdims, where, initial)


@array_function(REDUCED, ONE_AXIS | FILL_VALUE)
@reduction
def nanargmax(
    a: Any,
    axis: SupportsIndex | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    fill_value: Literal[-1] | None = None,
) -> Call:
    """The index of the first largest element along an axis, with NaN left out.

    A slice of NaN alone raises ValueError, and the call waits for a device to find that out. With
    `fill_value=-1` it does neither.

    Examples
    --------
    >>> dr.nanargmax([[np.nan, 2.0], [np.nan, np.nan]], axis=1, fill_value=-1)
    array([ 1, -1])
    """
    return _position(rules.NANARGMAX, a, axis, out, keepdims, fill_value)


@array_function(REDUCED, ONE_AXIS | FILL_VALUE)
@reduction
def nanargmin(
    a: Any,
    axis: SupportsIndex | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    fill_value: Literal[-1] | None = None,
) -> Call:
    """The index of the first smallest element along an axis, with NaN left out.

    A slice of NaN alone raises ValueError, and the call waits for a device to find that out. With
    `fill_value=-1` it does neither.

    Examples
    --------
    >>> dr.nanargmin([[np.nan, 2.0], [3.0, 4.0]], axis=1)
    array([1, 0])
    """
    return _position(rules.NANARGMIN, a, axis, out, keepdims, fill_value)


@array_function(REDUCED)
@reduction
def nanmean(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Call:
    """The mean over the given axes, with NaN left out. A slice of NaN alone gives NaN.

    Examples
    --------
    >>> dr.nanmean([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([1. , 3.5])
    """
    return Call(rules.NANMEAN, a, axis, dtype, out, keepdims, where)


@array_function(REDUCED)
@reduction
def nanvar(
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
    """The variance over the given axes, with NaN left out.

    It is the sum of the squared deviations from the mean, divided by the count of the elements that
    are not NaN, less `ddof`. It is NaN unless that divisor is positive.

    Examples
    --------
    >>> dr.nanvar([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([0.  , 0.25])
    """
    return spread(rules.NANVAR, a, axis, dtype, out, keepdims, ddof, correction, where, mean)


@array_function(REDUCED)
@reduction
def nanstd(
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
    """The standard deviation over the given axes, with NaN left out.

    It is the square root of `nanvar`, and is NaN unless a slice has more than `ddof` elements that
    are not NaN.

    Examples
    --------
    >>> dr.nanstd([[1.0, np.nan], [3.0, 4.0]], axis=1)
    array([0. , 0.5])
    """
    return spread(rules.NANSTD, a, axis, dtype, out, keepdims, ddof, correction, where, mean)


def warn_of_all_nan(extremes: View) -> None:
    if _may_hold_nan(extremes) and cmath.isnan(summary(rules.MAX, extremes)):
        warn("All-NaN slice encountered")


def require_numbers(name: str, indices: View) -> None:
    if 0 not in indices.shape and summary(rules.MIN, indices) < 0:
        raise no_index(name)


def no_index(name: str) -> ValueError:
    return ValueError(f"All-NaN slice encountered: {name} has no index to give")


def allows_no_index(fill_value: Any) -> bool:
    if fill_value is not None and as_number(fill_value) != -1:
        raise ValueError(f"fill_value must be -1, or None for an error, not {fill_value!r}")
    return fill_value is not None


def _may_hold_nan(view: View) -> bool:
    return view.dtype.kind not in "biu" and 0 not in view.shape


def _extreme(
    rule: rules.Rule, a: Any, axis: Axis, out: Any, keepdims: bool, where: Any, initial: Any
) -> Call:
    source = view_of(a)
    # A warning is not worth waiting for a device.
    extras = (
        Extras(check=lambda found: warn_of_all_nan(found[0])) if source.backend == "host" else None
    )
    return Call(rule, source, axis, None, out, keepdims, where, initial, extras=extras)


def _position(
    rule: rules.Rule, a: Any, axis: Axis, out: Any, keepdims: bool, fill_value: Any
) -> Call:
    source = view_of(a)
    checks = not allows_no_index(fill_value) and _may_hold_nan(source)
    extras = Extras(check=lambda found: require_numbers(rule.name, found[0]))
    return Call(rule, source, axis, None, out, keepdims, extras=extras if checks else None)
