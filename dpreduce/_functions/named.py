"""A reduction that is an argument: of groups, a scan or a moving window."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from dpreduce._arrays.base import View
from dpreduce._core.codes import COMPLEX
from dpreduce._core.names import (
    ReductionName,
    Statistics,
)
from dpreduce._functions.call import Call
from dpreduce._functions.public import REDUCTIONS
from dpreduce._functions.stats import checked_names, named_tuple, stats
from dpreduce._plans.reduce import rules, terms
from dpreduce._plans.reduce.rules import Given, Rule, Typed
from dpreduce._runtime.arguments import degrees

Reduction = ReductionName | Callable[..., Any] | Statistics


def _alone(result: Any) -> Any:
    return result


class Calls(NamedTuple):
    calls: list[Call]
    gather: Callable[..., Any] = _alone  # makes the return value of their results


def calls_of(
    reduction: Reduction, source: View, axes: tuple[int, ...], keywords: dict[str, Any]
) -> Calls:
    """A list of statistics takes a pass for each."""
    if keywords.pop("out", None) is not None or keywords.pop("keepdims", False):
        raise TypeError("the reduction's own out= and keepdims= have no meaning here")
    if reduction is stats or (isinstance(reduction, str) and str(reduction) == "stats"):
        raise TypeError("for several statistics pass a list of their names, such as ['min', 'max']")
    if isinstance(reduction, list | tuple):
        names = checked_names(reduction)
        where, ddof = keywords.pop("where", True), degrees(keywords.pop("ddof", 0), None)
        if keywords:
            raise TypeError(f"a list of statistics takes where= and ddof=, not {min(keywords)}=")
        calls = [_field(name, source, where, ddof) for name in names]
        return Calls(calls, functools.partial(named_tuple, names))
    if isinstance(reduction, str) and reduction == "count":
        return calls_of([reduction], source, axes, keywords)._replace(gather=_alone)
    function = function_of(reduction)
    total = _TOTAL_WEIGHTS.get(function.__name__)
    returned = total and keywords.pop("returned", False)
    call = function._stages.describe(source, axis=axes[0] if len(axes) == 1 else axes, **keywords)
    if returned:
        return Calls([call, call._replace(rule=total)], lambda *both: both)
    return Calls([call])


def function_of(reduction: Any) -> Any:
    """A reduction of one array, given by its name or as itself."""
    function = getattr(reduction, "dpreduce_function", reduction)  # one of dpnp's, while patched
    known = _known()
    function = known.get(function) if isinstance(function, str) else function
    if not any(function is x for x in known.values()):
        error = ValueError if isinstance(reduction, str) else TypeError
        raise error(f"unknown reduction {reduction!r}; choose from dpreduce's {', '.join(known)}")
    return function


@functools.cache
def _known() -> dict[str, Any]:
    paths = {path: x for path, x in REDUCTIONS.items() if "vecdot" not in path}
    return paths | {path.rpartition(".")[2]: x for path, x in paths.items()}


def _field(name: str, source: View, where: Any, ddof: float) -> Call:
    rule = getattr(rules, name.upper())
    if where is not True and rule.needs_elements:
        raise ValueError(f"{name} has no identity, so a list that names it takes no where=")
    spreads = name.endswith(("var", "std"))
    return Call(rule, source, None, None, None, False, where, None, ddof * spreads)


def _total_weight(operator: str, given: Given) -> Typed:
    mean = rules.AVERAGE if given.other else rules.MEAN
    typed = mean.types(mean.operator, given)
    return typed._replace(
        operator="csum" if typed.written in COMPLEX else "sum",
        term=terms.second if given.other else terms.one,
    )


# The divisor that `average` has for `returned`.
_WEIGHT = Rule("average", _total_weight, "sum")
_TOTAL_WEIGHTS = {"average": _WEIGHT, "nanaverage": replace(_WEIGHT, skips_nan=True)}
