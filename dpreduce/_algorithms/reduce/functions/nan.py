"""The reductions that leave NaN out. A complex number is NaN if either part is."""

import cmath
import functools
from typing import Any, SupportsIndex

from dpreduce._algorithms.reduce import rules
from dpreduce._algorithms.reduce.functions.basic import spread
from dpreduce._algorithms.reduce.public import reduction
from dpreduce._arrays.base import View
from dpreduce._core.layout import Axis
from dpreduce._core.warnings import warn
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.engine import reduce, summary


@reduction
def nansum(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`sum`, with NaN taken for zero."""
    return reduce(rules.NANSUM, a, axis, dtype, out, keepdims, initial=initial, where=where)


@reduction
def nanprod(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`prod`, with NaN taken for one."""
    return reduce(rules.NANPROD, a, axis, dtype, out, keepdims, initial=initial, where=where)


@reduction
def nanmax(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The largest number. A slice of NaN alone gives NaN, and on the host a RuntimeWarning."""
    return _extreme(rules.NANMAX, a, axis, out, keepdims, initial=initial, where=where)


@reduction
def nanmin(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The smallest number. A slice of NaN alone gives NaN, and on the host a RuntimeWarning."""
    return _extreme(rules.NANMIN, a, axis, out, keepdims, initial=initial, where=where)


@reduction
def nanargmax(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The index of the first largest number. A slice of NaN alone raises ValueError."""
    return _position(rules.NANARGMAX, a, axis, out, keepdims)


@reduction
def nanargmin(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The index of the first smallest number. A slice of NaN alone raises ValueError."""
    return _position(rules.NANARGMIN, a, axis, out, keepdims)


@reduction
def nanmean(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """The mean of the numbers; NaN if there are none."""
    return reduce(rules.NANMEAN, a, axis, dtype, out, keepdims, where=where)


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
) -> Any:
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
) -> Any:
    """`std` of the numbers."""
    return spread(rules.NANSTD, a, axis, dtype, out, keepdims, ddof, correction, where, mean)


def warn_of_all_nan(extremes: View) -> None:
    if _may_hold_nan(extremes) and cmath.isnan(summary(rules.MAX, extremes)):
        warn("All-NaN slice encountered")


def require_numbers(name: str, indices: View) -> None:
    if 0 not in indices.shape and summary(rules.MIN, indices) < 0:
        raise ValueError(f"All-NaN slice encountered: {name} has no index to give")


def _may_hold_nan(view: View) -> bool:
    return view.dtype.kind not in "biu" and 0 not in view.shape


def _extreme(rule: rules.Rule, a: Any, axis: Axis, out: Any, keepdims: bool, **rest: Any) -> Any:
    source = view_of(a)
    # A warning is not worth waiting for a device.
    check = warn_of_all_nan if source.backend == "host" else None
    return reduce(rule, source, axis, None, out, keepdims, check=check, **rest)


def _position(rule: rules.Rule, a: Any, axis: Axis, out: Any, keepdims: bool) -> Any:
    source = view_of(a)
    check = functools.partial(require_numbers, rule.name) if _may_hold_nan(source) else None
    return reduce(rule, source, axis, None, out, keepdims, check=check)
