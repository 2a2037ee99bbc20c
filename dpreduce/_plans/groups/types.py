"""Where a grouped reduction's types differ from a plain one's, and what fills an empty group."""

import math

import numpy as np

from dpreduce._core.codes import COMPLEX, is_inexact
from dpreduce._core.dtypes import stored_bits
from dpreduce._plans.reduce.prepare import Initial, ReduceRequest
from dpreduce._plans.reduce.rules import Typed

_WIDE = {"sum": "widesum", "average": "wideaverage"}


def widened(typed: Typed) -> Typed:
    """For a CPU with float64, where each element goes to a state of its own."""
    if typed.operator in _WIDE and typed.written == "f4":
        return typed._replace(operator=_WIDE[typed.operator], value="f8")
    return typed


def fills(request: ReduceRequest, typed: Typed, fill: Initial | None) -> list[tuple[str, bytes]]:
    """The type and the bits that an empty group gets in each result. There are none if the
    operator's result for no elements is right."""
    if not fill and (not request.rule.needs_elements or request.initial):
        return []
    each = [typed._replace(result=x, written=x) for x in typed.planes] or [typed]
    return [(x.written, _fill_bits(request, x, fill)) for x in each]


def _fill_bits(request: ReduceRequest, typed: Typed, fill: Initial | None) -> bytes:
    result, number = typed.result, 0j
    if fill:
        if not is_inexact(result) and isinstance(fill.number, float) and fill.number % 1 != 0:
            raise ValueError(
                f"fill_value={fill.number} is not a value of the result's {np.dtype(result)}"
            )
        fill.fitting(typed.written if result in COMPLEX else result, "fill_value")
        number = fill.fitting(result, "fill_value")
    elif "arg" in request.rule.name:
        number = -1
    elif is_inexact(result):
        number = math.nan
    elif result == "b1" or typed.operator == "maskedrange":
        number = typed.operator == "all"
    else:
        number = np.iinfo(result).min if typed.operator == "max" else np.iinfo(result).max
    return stored_bits(number, typed.written)
