"""A reduction that is an argument: of groups, a scan or a moving window."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

from dpreduce._arrays import GLANCES
from dpreduce._arrays.base import View
from dpreduce._core.codes import COMPLEX
from dpreduce._core.names import ReductionName, Statistics
from dpreduce._functions.call import Call, Extras
from dpreduce._functions.formula import OPERATORS, Recordable, arrays_of, recorded_for
from dpreduce._functions.moments import OF_PAIRS
from dpreduce._functions.operands import as_tuple, codes_of
from dpreduce._functions.public import REDUCTIONS
from dpreduce._functions.stats import checked_names, named_tuple, stats
from dpreduce._functions.written import call_of
from dpreduce._plans.reduce import rules, terms
from dpreduce._plans.reduce.fields import rule_named
from dpreduce._plans.reduce.rules import Given, Rule, Typed
from dpreduce._runtime.arguments import degrees
from dpreduce._streaming.partial import FURTHER


class Unnamed(NamedTuple):
    """A reduction that only one of our own scans uses."""

    rule: Rule
    parameter: float
    arrays: int = 0  # in the tuple that is its input, or zero for an array alone


GLANCES[Unnamed] = None  # it may be an argument of a repeated call
Reduction = ReductionName | Callable[..., Any] | Statistics | Recordable | Unnamed
F = TypeVar("F", bound=Callable[..., Any])


def recording_operator(function: F) -> F:
    """Puts an Operator's formula in its place, so that a repeated call is known by that."""
    place = list(inspect.signature(function).parameters).index("reduction")

    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        if (
            len(args) > place
            and type(args[place]) is not str
            and isinstance(args[place], Recordable)
        ):
            args = *args[:place], recorded_for(args[place], args[0]), *args[place + 1 :]
        return function(*args, **kwargs)

    return cast(F, recorded)


def inputs_of(reduction: Any, x: Any) -> tuple[Any, ...]:
    """Each array that the reduction takes."""
    if isinstance(reduction, OPERATORS):
        return arrays_of(reduction, x)
    if type(reduction) is Unnamed:
        return tuple(x) if reduction.arrays else (x,)
    is_listed = isinstance(reduction, list | tuple) or reduction in ("count", "stats", stats)
    function = None if is_listed else function_of(reduction)
    return as_tuple(x, 2, function.__name__) if function in OF_PAIRS else (x,)


def fixed(reduction: Any, arrays: Sequence[Any]) -> Any:
    """An Operator is recorded now, for these arrays."""
    return reduction.recorded(codes_of(arrays)) if isinstance(reduction, Recordable) else reduction


def packed(reduction: Any, first: Any, keywords: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The input and the keywords of a Dask chunk, whose further arrays come as keywords."""
    arrays = first, *(keywords[name] for name in FURTHER if name in keywords)
    is_tuple = len(arrays) > 1 or (type(reduction) is Unnamed and reduction.arrays)
    return arrays if is_tuple else first, {k: x for k, x in keywords.items() if k not in FURTHER}


def _alone(result: Any) -> Any:
    return result


def _together(*results: Any) -> tuple[Any, ...]:
    return results


class Calls(NamedTuple):
    calls: list[Call]
    gather: Callable[..., Any] = _alone  # makes the return value of all their results

    @property
    def gives_one(self) -> bool:
        return len(self.calls) == 1 and self.gather is not _together


def calls_of(
    reduction: Reduction, views: Sequence[View], axes: tuple[int, ...], keywords: dict[str, Any]
) -> Calls:
    """A list of statistics has a call for each."""
    source = views[0]
    if keywords.pop("out", None) is not None or keywords.pop("keepdims", False):
        raise TypeError("the reduction's own out= and keepdims= have no meaning here")
    if reduction is stats or (isinstance(reduction, str) and str(reduction) == "stats"):
        raise TypeError("for several statistics pass a list of their names, such as ['min', 'max']")
    if type(reduction) is Unnamed:
        call = Call(reduction.rule, source, None, None, None, False, True)
        return Calls(
            [call._replace(parameter=reduction.parameter, extras=Extras(tuple(views[1:])))]
        )
    if isinstance(reduction, OPERATORS):
        formula, where = fixed(reduction, views), keywords.pop("where", True)
        if keywords:
            raise TypeError(f"an Operator takes where=, and not {min(keywords)}=")
        call = call_of(formula, views, None, False, where)
        return Calls([call], _together if formula.is_tuple else _alone)
    if isinstance(reduction, list | tuple):
        names = checked_names(cast(Statistics, reduction))
        where, ddof = keywords.pop("where", True), degrees(keywords.pop("ddof", 0), None)
        if keywords:
            raise TypeError(f"a list of statistics takes where= and ddof=, not {min(keywords)}=")
        calls = [_field(name, source, where, ddof) for name in names]
        return Calls(calls, functools.partial(named_tuple, names))
    if isinstance(reduction, str) and reduction == "count":
        return calls_of([reduction], views, axes, keywords)._replace(gather=_alone)
    function = function_of(reduction)
    total = _TOTAL_WEIGHTS.get(function.__name__)
    returned = total and keywords.pop("returned", False)
    call = function._stages.describe(*views, axis=axes[0] if len(axes) == 1 else axes, **keywords)
    if returned:
        return Calls([call, call._replace(rule=total)], _together)
    return Calls([call])


def function_of(reduction: Any) -> Any:
    """A reduction of one array or of pairs, given by its name or as itself."""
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
    rule = rule_named(name)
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
