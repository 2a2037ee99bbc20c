"""The operator of a grouped reduction, which has fewer types and counts its own elements."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dpreduce._algorithms.reduce import rules, terms
from dpreduce._algorithms.reduce.prepare import Initial, ReduceRequest
from dpreduce._algorithms.reduce.rules import Given, Rule, Typed
from dpreduce._core.codes import COMPLEX, is_float, is_inexact
from dpreduce._core.dtypes import stored_bits
from dpreduce._core.layout import Description

_WIDE = {"sum": "widesum", "average": "wideaverage"}


def grouped_types(
    request: ReduceRequest, arrays: Mapping[str, Description], fp64: bool
) -> tuple[Typed, np.ndarray | None]:
    """With them comes the initial value. It raises for bad arguments."""
    # A group may be empty, whatever the reduction.
    ones = {name: x._replace(shape=(1,)) for name, x in arrays.items()}
    _, initial, _ = request._replace(axis=None).checked(ones, None, fp64)
    rule, given = request.rule, request.given(arrays, None, fp64)
    typed = rule.types(rule.operator, given._replace(masked=True))
    if typed.operator in ("any", "all"):
        typed = typed._replace(value="u8", term=terms.nonzero)
    elif typed.operator == "count" or typed.read_as == "b1":
        typed = typed._replace(operator="sum", value="u8", term=terms.nonzero)
    elif typed.read_as and given.element in COMPLEX:
        typed = typed._replace(term=terms.magnitude)
    elif not is_float(typed.value):
        typed = typed._replace(value=f"{typed.value[0]}8")
    return typed._replace(planes=()), initial


def widened(typed: Typed) -> Typed:
    """For a CPU with float64, where each element goes to a state of its own."""
    if typed.operator in _WIDE and typed.written == "f4":
        return typed._replace(operator=_WIDE[typed.operator], value="f8")
    return typed


def fill_bits(request: ReduceRequest, typed: Typed, fill: Initial | None) -> bytes | None:
    """What an empty group gets. None if the operator's result for no elements is right."""
    result, number = typed.result, 0j
    if fill:
        if not is_inexact(result) and isinstance(fill.number, float) and fill.number % 1 != 0:
            raise ValueError(
                f"fill_value={fill.number} is not a value of the result's {np.dtype(result)}"
            )
        fill.fitting(typed.written if result in COMPLEX else result, "fill_value")
        number = fill.fitting(result, "fill_value")
    elif not request.rule.needs_elements or request.initial:
        return None
    elif "arg" in request.rule.name:
        number = -1
    elif is_inexact(result):
        number = math.nan
    elif result == "b1" or typed.operator == "range":
        number = typed.operator == "all"
    else:
        number = np.iinfo(result).min if typed.operator == "max" else np.iinfo(result).max
    return stored_bits(number, typed.written)


def _total_weight(operator: str, given: Given) -> Typed:
    mean = rules.AVERAGE if given.other else rules.MEAN
    typed = mean.types(mean.operator, given)
    return typed._replace(
        operator="csum" if typed.written in COMPLEX else "sum",
        term=terms.second if given.other else terms.one,
    )


# The divisor that `average` has for `returned`.
_WEIGHT = Rule("average", _total_weight, "sum")
TOTAL_WEIGHTS = {"average": _WEIGHT, "nanaverage": replace(_WEIGHT, skips_nan=True)}
