"""The reductions that leave NaN out. A complex number is NaN if either part is."""

import cmath
from typing import Any, Literal, SupportsIndex

from dpreduce._algorithms.reduce import rules
from dpreduce._algorithms.reduce.call import Call, Extras, summary
from dpreduce._algorithms.reduce.functions.basic import spread
from dpreduce._algorithms.reduce.public import reduction
from dpreduce._arrays.base import View
from dpreduce._core.layout import Axis
from dpreduce._core.warnings import warn
from dpreduce._runtime.arguments import as_number, view_of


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
    """`sum`, with NaN taken for zero."""
    return Call(rules.NANSUM, a, axis, dtype, out, keepdims, where, initial)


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
    """`prod`, with NaN taken for one."""
    return Call(rules.NANPROD, a, axis, dtype, out, keepdims, where, initial)


@reduction
def nanmax(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The largest number. A slice of NaN alone gives NaN, and on the host a RuntimeWarning."""
    return _extreme(rules.NANMAX, a, axis, out, keepdims, where, initial)


@reduction
def nanmin(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Call:
    """The smallest number. A slice of NaN alone gives NaN, and on the host a RuntimeWarning."""
    return _extreme(rules.NANMIN, a, axis, out, keepdims, where, initial)


@reduction
def nanargmax(
    a: Any,
    axis: SupportsIndex | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    fill_value: Literal[-1] | None = None,
) -> Call:
    """The index of the first largest number.

    A slice of NaN alone raises ValueError, or with `fill_value=-1` gives -1.
    """
    return _position(rules.NANARGMAX, a, axis, out, keepdims, fill_value)


@reduction
def nanargmin(
    a: Any,
    axis: SupportsIndex | None = None,
    out: Any = None,
    *,
    keepdims: bool = False,
    fill_value: Literal[-1] | None = None,
) -> Call:
    """The index of the first smallest number.

    A slice of NaN alone raises ValueError, or with `fill_value=-1` gives -1.
    """
    return _position(rules.NANARGMIN, a, axis, out, keepdims, fill_value)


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
    """The mean of the numbers; NaN if there are none."""
    return Call(rules.NANMEAN, a, axis, dtype, out, keepdims, where)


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
    """`var` of the numbers."""
    return spread(rules.NANVAR, a, axis, dtype, out, keepdims, ddof, correction, where, mean)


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
    """`std` of the numbers."""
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
