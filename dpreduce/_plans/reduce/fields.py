"""The fields of stats: their types, and the tuple of operators that yields them."""

import functools

from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import on_device
from dpreduce._kernels.structs import ENUMS
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.moment_rules import power_rule
from dpreduce._plans.reduce.rules import Given, Rule, Typed

FIELDS = tuple(ENUMS["Field"].lower().replace("countn", "count_n").split())
EXTREMES = frozenset(name for name in FIELDS if name.endswith(("min", "max", "ptp")))
# For plain floats, the leanest first.
_SHORTCUTS = {
    "summary": FIELDS[:7],
    "nansummary": (*FIELDS[10:16], "count"),
    "plaincensus": FIELDS,
}
POWERS = {
    "nan" * skips + name: power_rule(name == "kurtosis", skips)
    for skips in (False, True)
    for name in ("skew", "kurtosis")
}
STATISTICS = *FIELDS, *POWERS
SUMMARY_FIELDS = _SHORTCUTS["summary"], _SHORTCUTS["nansummary"]


def rule_named(statistic: str) -> Rule:
    rule: Rule = POWERS.get(statistic) or getattr(rules, statistic.upper())
    return rule


@functools.lru_cache(maxsize=256)
def field_rule(fields: tuple[str, ...], one_axis: bool) -> Rule:
    """The fields are in the order of FIELDS, and so are the planes of the result."""
    return Rule(
        "stats",
        functools.partial(_types, fields),
        "census",
        needs_elements=not EXTREMES.isdisjoint(fields),
        mask_needs_initial=False,
        one_axis=one_axis,
    )


def _types(fields: tuple[str, ...], operator: str, given: Given) -> Typed:
    element, shortcut = given.element, None
    if is_float(element):
        real, total, value = element, element, "f8" if element == "f8" else "f4"
        name = next(name for name, known in _SHORTCUTS.items() if set(fields) <= set(known))
        shortcut = (name, value) if element == value or name == "summary" else None
    else:
        if element == "b1" and "ptp" in fields:
            raise TypeError("ptp cannot subtract booleans; ask for min and max")
        real = on_device("f8", given.fp64)
        total = value = "u8" if element[0] == "u" else "i8"
        operator = "intcensus" if given.fp64 else "intcensus32"

    def type_of(field: str) -> str:
        if "arg" in field or field.startswith("count"):
            return "i8"
        return element if field in EXTREMES else total if field.endswith("sum") else real

    return Typed(
        operator,
        value,
        real,
        real,
        shortcut=shortcut,
        takes_parameter=True,
        planes=tuple(map(type_of, fields)),
        fields=sum(1 << FIELDS.index(field) for field in fields),
    )
