"""The public reductions, with dpnp's signatures. docs/numerics.md says what their results mean."""

import numbers
from collections.abc import Sequence
from typing import Any, SupportsIndex

from dpreduce import _rules
from dpreduce._engine import reduce

Axis = SupportsIndex | Sequence[SupportsIndex] | None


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
    _require_defaults(where, initial)
    return reduce(_rules.SUM, a, axis, dtype, out, keepdims)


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
    _require_defaults(where, initial)
    return reduce(_rules.PROD, a, axis, dtype, out, keepdims)


def max(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The largest element over the given axes, or NaN if there is one."""
    _require_defaults(where, initial)
    return reduce(_rules.MAX, a, axis, None, out, keepdims)


def min(
    a: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The smallest element over the given axes, or NaN if there is one."""
    _require_defaults(where, initial)
    return reduce(_rules.MIN, a, axis, None, out, keepdims)


def argmax(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN or first largest element, along an axis or in C order."""
    return reduce(_rules.ARGMAX, a, axis, None, out, keepdims)


def argmin(
    a: Any, axis: SupportsIndex | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The index of the first NaN or first smallest element, along an axis or in C order."""
    return reduce(_rules.ARGMIN, a, axis, None, out, keepdims)


def any(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether any element over the given axes is non-zero. NaN counts as non-zero."""
    _require_defaults(where)
    return reduce(_rules.ANY, a, axis, None, out, keepdims)


def all(
    a: Any, /, axis: Axis = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether every element over the given axes is non-zero. NaN counts as non-zero."""
    _require_defaults(where)
    return reduce(_rules.ALL, a, axis, None, out, keepdims)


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
    _require_defaults(where)
    return reduce(_rules.MEAN, a, axis, dtype, out, keepdims)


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

    `correction` is the array API's name for `ddof`.
    """
    _require_defaults(where, mean=mean)
    return reduce(_rules.VAR, a, axis, dtype, out, keepdims, _degrees(ddof, correction))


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
    _require_defaults(where, mean=mean)
    return reduce(_rules.STD, a, axis, dtype, out, keepdims, _degrees(ddof, correction))


REDUCTIONS = (sum, prod, max, min, argmax, argmin, any, all, mean, var, std)


def _require_defaults(where: Any, initial: Any = None, mean: Any = None) -> None:
    if where is not True or initial is not None or mean is not None:
        name = "where" if where is not True else "initial" if mean is None else "mean"
        raise NotImplementedError(f"{name}= is only supported with its default value")


def _degrees(ddof: object, correction: object) -> float:
    if correction is not None:
        if ddof != 0:
            raise ValueError("ddof and correction are the same setting; pass only one")
        ddof = correction
    if not isinstance(ddof, numbers.Real):
        raise TypeError(f"ddof must be an integer or a float, not {type(ddof).__name__}")
    return float(ddof)
