"""The operator of a reduction whose results have different numbers of elements behind them.

It counts those itself, and has fewer types than a plain reduction's.
"""

from collections.abc import Mapping

import numpy as np

from dpreduce._core.codes import COMPLEX, is_float
from dpreduce._core.layout import Description
from dpreduce._plans.reduce import terms
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.reduce.rules import Typed


def counting_types(
    request: ReduceRequest, arrays: Mapping[str, Description], fp64: bool
) -> tuple[Typed, np.ndarray | None]:
    """With them comes the initial value. It raises for bad arguments."""
    # A group or a window may be empty, whatever the reduction.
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
