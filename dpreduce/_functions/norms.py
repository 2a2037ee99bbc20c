"""Norms, and logsumexp: sums that are scaled so as not to overflow on the way."""

import math
from typing import Any

from dpreduce._core.help import REDUCED, array_function
from dpreduce._core.layout import Axis
from dpreduce._functions.call import Call
from dpreduce._functions.public import public, reduction
from dpreduce._plans.reduce import rules
from dpreduce._runtime.arguments import as_number


@array_function(REDUCED)
@reduction
def logsumexp(
    x: Any, /, *, axis: Axis = None, dtype: Any = None, keepdims: bool = False, out: Any = None
) -> Call:
    """`log(sum(exp(x)))` over the given axes, without overflow on the way.

    For no elements it is -inf.

    Examples
    --------
    >>> dr.logsumexp([[1000.0, 1000.0], [0.0, -np.inf]], axis=1)
    array([1000.69314718,    0.        ])
    """
    return Call(rules.LOGSUMEXP, x, axis, dtype, out, keepdims)


@array_function(REDUCED)
@reduction
def reduce_hypot(
    x: Any, /, *, axis: Axis = None, dtype: Any = None, keepdims: bool = False, out: Any = None
) -> Call:
    """`sqrt(sum(x**2))` over the given axes, without overflow on the way.

    As in `hypot`, an infinity wins over NaN.

    Examples
    --------
    >>> dr.reduce_hypot([[3.0, 4.0], [5.0, 12.0]], axis=1)
    array([ 5., 13.])
    """
    return Call(rules.REDUCE_HYPOT, x, axis, dtype, out, keepdims)


@array_function(
    REDUCED,
    {
        "ord": "float: Any real number. 0 counts the elements that are not zero, and inf and -inf "
        "give the largest and the smallest magnitude."
    },
)
@public
def vector_norm(
    x: Any, /, *, axis: Axis = None, keepdims: bool = False, ord: float | None = 2
) -> Call:
    """The vector norm `sum(abs(x)**ord)**(1/ord)` over the given axes.

    Examples
    --------
    >>> dr.linalg.vector_norm([[3, -4], [5, 12]], axis=1)
    array([ 5., 13.])
    >>> dr.linalg.vector_norm([[3, -4], [5, 12]], axis=1, ord=1)
    array([ 7., 17.])
    """
    rule, order, initial = rule_for(ord)
    return Call(rule, x, axis, None, None, keepdims, True, initial, order)


def rule_for(ord: Any) -> tuple[rules.Rule, float, int | None]:
    """A vector norm's rule, its order and its initial value."""
    order = 2 if ord is None else as_number(ord)
    if not isinstance(order, int | float) or order != order:
        raise ValueError(f"Invalid norm order {ord!r} for vectors; it must be a real number")
    rule = rules.SMALLEST_MAGNITUDE if order == -math.inf else rules.VECTOR_NORM
    return rule, float(order), 0 if order > rules.LARGEST_ORDER else None
