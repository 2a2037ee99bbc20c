"""reduce: a reduction by an operator that the user wrote."""

from collections.abc import Sequence
from typing import Any

from dpreduce._arrays.base import View
from dpreduce._core.help import documented
from dpreduce._core.layout import Axis
from dpreduce._functions.call import Call, Extras
from dpreduce._functions.formula import Formula, Recordable, arrays_of, recorded_for, rule_of
from dpreduce._functions.operands import views_of
from dpreduce._functions.public import public
from dpreduce._runtime.tracing import untraceable

_TEXTS = {
    "x": "array_like, or a tuple of them: An array for each number of the operator's state. They "
    "broadcast together, and the work is done where they lie.",
    "operator": "Operator: How two states merge.",
    "axis": "int, tuple of int or None: The axes to reduce. None means all of them. The elements "
    "of several follow each other in C order.",
}


def call_of(formula: Formula, views: Sequence[View], axis: Any, keepdims: Any, where: Any) -> Call:
    extras = Extras(tuple(views[1:]), present=_as_tuple) if formula.is_tuple else None
    return Call(rule_of(formula), views[0], axis, None, None, keepdims, where, extras=extras)


def _as_tuple(results: list[View]) -> tuple[Any, ...]:
    return tuple(x.kind.present(x) for x in results)


@public
def by_formula(
    x: Any, operator: Formula, axis: Axis = None, keepdims: bool = False, where: Any = True
) -> Call:
    return call_of(operator, views_of(arrays_of(operator, x)), axis, keepdims, where)


@documented(
    "array, or a tuple of them: One for each number of the state, with the type of its input and "
    "without the reduced axes. A slice with no elements gives the identity.",
    _TEXTS,
)
@untraceable
def reduce(
    x: Any, operator: Recordable, axis: Axis = None, keepdims: bool = False, where: Any = True
) -> Any:
    """Merges the elements along the given axes with an operator of your own.

    Examples
    --------
    >>> either = dr.Operator(lambda p, q: p | q, identity=0, commutative=True)
    >>> dr.reduce([[1, 4], [2, 8]], either, axis=1)
    array([ 5, 10])
    """
    return by_formula(x, recorded_for(operator, x), axis, keepdims, where)


reduce._stages = by_formula._stages  # type: ignore[attr-defined]
