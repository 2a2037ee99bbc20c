"""stats: several reductions of one array, in one pass."""

import functools
from collections import namedtuple
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from dpreduce._arrays.base import View
from dpreduce._core.help import tuple_function
from dpreduce._core.layout import Axis
from dpreduce._core.names import (
    Statistic,
    Statistics,
)
from dpreduce._core.pickling import result_type
from dpreduce._functions.call import Call, Extras, summary
from dpreduce._functions.nan import (
    FILL_VALUE,
    allows_no_index,
    require_numbers,
    warn_of_all_nan,
)
from dpreduce._functions.public import public
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.fields import (
    EXTREMES,
    FIELDS,
    POWERS,
    STATISTICS,
    field_rule,
    rule_named,
)
from dpreduce._runtime.arguments import degrees, mask_view, view_of

NAMES = {
    "names": "list of str: Any of sum, mean, var, std, skew, kurtosis, min, max, argmin and "
    'argmax, each also with "nan" before it, and ptp, count_nonzero and count. The last is the '
    "number of elements that are neither NaN nor left out."
}


@tuple_function(
    "named tuple: An array for each name, in their order. Each is what that function gives.",
    FILL_VALUE | NAMES,
)
@public
def stats(
    x: Any,
    names: Statistic | Statistics,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
    fill_value: Literal[-1] | None = None,
) -> Call:
    """Several reductions of one array, from one pass over it.

    If `where` leaves a slice empty, its extremes raise ValueError, except that nanmin and nanmax of
    floats are NaN.

    Examples
    --------
    >>> found = dr.stats([[1, 2], [3, 4]], ["min", "mean"], axis=0)
    >>> found.min, found.mean
    (array([1, 2]), array([2., 3.]))
    """
    source = view_of(x)
    mask = None if where is True else mask_view(where, source)
    asked = checked_names((names,) if isinstance(names, str) else names)
    exact = source.dtype.kind in "biu"
    may_lack = EXTREMES.intersection(asked) - (set() if exact else {"nanmin", "nanmax"})
    fills = allows_no_index(fill_value)
    may_lack -= {name for name in may_lack if fills and "arg" in name}
    # An index is -1 where a slice has no element.
    witness = ["argmax"] if mask and may_lack else []
    fields = tuple(name for name in FIELDS if name in (*asked, *witness))
    one_axis, ddof = any("arg" in name for name in asked), degrees(ddof, None)
    passes = [(field_rule(fields, one_axis), ddof)] if fields else []
    if source.dtype.kind == "c":
        passes = [(single_rule(x, one_axis), ddof * x.endswith(("var", "std"))) for x in fields]
    powers = tuple(name for name in POWERS if name in asked)
    passes += [(POWERS[name], 0) for name in powers]

    def present(planes: list[View]) -> Any:
        results = dict(zip((*fields, *powers), planes, strict=True))
        if witness and 0 not in planes[0].shape and summary(rules.MIN, results["argmax"]) < 0:
            raise ValueError(f"where= leaves a slice empty, which has no {min(may_lack)}")
        for name in () if exact else asked:
            if name.startswith("nanarg") and not fills:
                require_numbers(name, results[name])
            elif name in ("nanmin", "nanmax") and planes[0].backend == "host":
                warn_of_all_nan(results[name])
        return named_tuple(asked, *(planes[0].kind.present(results[name]) for name in asked))

    (rule, parameter), *others = passes
    extras = Extras(present=present, passes=tuple(others))
    return Call(rule, source, axis, None, None, keepdims, mask or True, None, parameter, extras)


def checked_names(names: Iterable[str]) -> tuple[str, ...]:
    if not isinstance(names, Iterable):
        raise TypeError(f"names must list the statistics, such as ['min', 'max'], not {names!r}")
    asked = tuple(names)
    unknown = [repr(name) for name in asked if name not in STATISTICS]
    if unknown or not asked:
        problem = f"unknown statistic {', '.join(unknown)}" if unknown else "no statistic is named"
        raise ValueError(f"{problem}; choose from {', '.join(STATISTICS)}")
    if len(set(asked)) < len(asked):
        raise ValueError(f"a statistic is named twice in {list(asked)}")
    return asked


@result_type
def named_tuple(names: tuple[str, ...], *values: Any) -> Any:
    return tuple_class(names)(*values)


@functools.lru_cache(maxsize=256)
def tuple_class(names: tuple[str, ...]) -> Any:
    # pickle cannot find a class that is made at run time.
    members = {"__slots__": (), "__reduce__": lambda self: (named_tuple, (names, *self))}
    return type("Stats", (namedtuple("Stats", names),), members)


@functools.cache
def single_rule(name: str, one_axis: bool) -> rules.Rule:
    return replace(rule_named(name), mask_needs_initial=False, one_axis=one_axis)
