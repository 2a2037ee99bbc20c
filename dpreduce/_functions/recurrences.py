"""recurrence and ewm: scans in which what came earlier fades or grows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np

from dpreduce._core.help import ARRAY, SAME_SHAPE, array_function
from dpreduce._core.layout import listed_axes
from dpreduce._functions.named import Unnamed
from dpreduce._functions.scans import scan
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Number
from dpreduce._kernels.operators import Traits
from dpreduce._plans.reduce import terms
from dpreduce._plans.reduce.moment_rules import real_floats
from dpreduce._plans.reduce.rules import INDEX, PARAMETER, Given, Rule, Typed
from dpreduce._runtime.arguments import as_integer, as_number

_TEXTS = {
    "a": "array_like or number: The factors. They broadcast with `b`.",
    "b": ARRAY,
    "axis": "int: The axis to work along.",
    "initial": "array_like or number: The value before the first element. It broadcasts to the "
    "result's shape without the axis, or with a length of one there.",
    "reduction": 'str or function: "mean", "var" or "std".',
    "alpha": "float: The share of the weight that the past loses at each step. It lies above 0, "
    "and is at most 1. A span of s is `alpha = 2 / (s + 1)`.",
}


def _step(
    has_factors: bool, has_initial: bool, elements: Sequence[Number], operator: Traits, code: str
) -> terms.Sample:
    """The elements are any factors, the terms and any initial values. A factor that is a number
    follows them, and last comes any index."""
    *values, last = (x.re for x in elements)
    values = [ex.cast(x, code) for x in (values if has_initial else [*values, last])]
    factor, term = values.pop(0 if has_factors else -1), values[0]
    if has_initial:
        term = ex.select(ex.equal(last, 0), ex.fma(factor, values[1], term), term)
    return terms.Sample(Number(factor, term))


def _recurrence_types(has_factors: bool, has_initial: bool, operator: str, given: Given) -> Typed:
    typed = real_floats("recurrence", operator, given)
    if not has_factors:  # the other array is `initial`, which like a number leaves the type alone
        typed = real_floats("recurrence", operator, given._replace(other=None))
    return typed._replace(term=functools.partial(_step, has_factors, has_initial))


@functools.cache
def _recurrence_rule(has_factors: bool, has_initial: bool) -> Rule:
    types = functools.partial(_recurrence_types, has_factors, has_initial)
    further = (*[PARAMETER] * (not has_factors), *[INDEX] * has_initial)
    return Rule("recurrence", types, "affine", further=further)


@array_function(SAME_SHAPE, _TEXTS)
def recurrence(a: Any, b: Any, *, axis: SupportsIndex = -1, initial: Any = 0) -> Any:
    """The solution of `y[t] = a[t] * y[t - 1] + b[t]` along an axis, for real numbers.

    A product of many factors may overflow or underflow without harm, if the result does not.

    Examples
    --------
    >>> dr.recurrence(0.5, [4, 0, 1])
    array([4., 2., 2.])
    >>> dr.recurrence([2, 2, 3], [0, 1, 0], initial=1)
    array([ 2.,  5., 15.])
    """
    axis, has_factors = as_integer("axis", axis), type(a) not in (int, float)
    has_initial = type(initial) not in (int, float) or initial != 0
    arrays = [a, b] if has_factors else [b]
    if has_initial:
        arrays.append(_beside_axis(initial, axis, max(map(_rank, arrays))))
    rule = _recurrence_rule(has_factors, has_initial)
    return scan(
        tuple(arrays), Unnamed(rule, 0.0 if has_factors else float(a), len(arrays)), axis=axis
    )


def _rank(x: Any) -> int:
    return len(x.shape) if hasattr(x, "shape") else np.ndim(x)


def _beside_axis(initial: Any, axis: int, rank: int) -> Any:
    """With a length of one along the axis."""
    initial = initial if hasattr(initial, "shape") or not np.ndim(initial) else np.asarray(initial)
    if (
        np.iscomplexobj(initial)
        if not hasattr(initial, "dtype")
        else "complex" in str(initial.dtype)
    ):
        raise TypeError("recurrence is not defined for complex numbers")
    later, own = rank - 1 - listed_axes(axis, rank)[0], _rank(initial)
    if own > rank or (own == rank and initial.shape[axis] != 1):
        raise ValueError(
            f"initial has shape {tuple(initial.shape)}, and needs one value for each slice along "
            f"axis {axis} of {rank}"
        )
    return initial if own == rank or own <= later else initial[(..., None, *[slice(None)] * later)]


def _ewm_types(variant: int, operator: str, given: Given) -> Typed:
    return real_floats("ewm", operator, given)._replace(variant=variant)


_EWM = {
    name: Rule(
        "ewm", functools.partial(_ewm_types, name != "mean"), "fading", takes_root=name == "std"
    )
    for name in ("mean", "var", "std")
}


@array_function(SAME_SHAPE, _TEXTS)
def ewm(
    x: Any,
    reduction: Literal["mean", "var", "std"] | Callable[..., Any],
    *,
    alpha: float,
    axis: SupportsIndex = -1,
) -> Any:
    """The exponentially weighted moving mean, variance or standard deviation.

    The results are those of pandas' `ewm(alpha=alpha)` with its defaults. An element that lies k
    steps back has the weight `(1 - alpha) ** k`, and the variance has no bias. NaN and infinities
    are gaps: they have no weight but count as steps, and the result there is the one before.

    Examples
    --------
    >>> dr.ewm([0.0, 3.0, np.nan, 4.0], "mean", alpha=0.5).round(3)
    array([0.   , 2.   , 2.   , 3.455])
    """
    name = reduction if isinstance(reduction, str) else getattr(reduction, "__name__", "")
    if name not in _EWM:
        raise ValueError(f"ewm takes 'mean', 'var' or 'std', not {reduction!r}")
    if not isinstance(share := as_number(alpha), int | float):
        raise TypeError(f"alpha must be a real number, not {type(alpha).__name__}")
    if not 0 < share <= 1:
        raise ValueError(f"alpha must lie above 0 and be at most 1, not {share}")
    return scan(x, Unnamed(_EWM[name], float(share)), axis=as_integer("axis", axis))
