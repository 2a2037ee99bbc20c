"""For each public function: its operator, its result type and the type it computes in."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from dpreduce._core.codes import BFLOAT, COMPLEX, NARROW, is_float, is_inexact, part_of, size_of
from dpreduce._core.dtypes import can_cast, dtype_of, name_of, on_device, promoted
from dpreduce._plans.reduce import terms

if TYPE_CHECKING:
    from dpreduce._monoids.combined import Written


PARAMETER, INDEX = "parameter", "index"


class Given(NamedTuple):
    """The type codes of a call's arrays and dtype=, and what else decides its kernel."""

    element: str
    dtype: str | None
    out: str | None
    fp64: bool
    other: str | None = None  # weights, a second factor or a given mean
    masked: bool = False
    skips_nan: bool = False
    parameter: float = 0.0
    casting: str = "unsafe"
    has_initial: bool = False


class Typed(NamedTuple):
    operator: str
    value: str
    result: str
    written: str  # what the kernel can write; a cast makes the result from it if they differ
    term: terms.Term = terms.value
    skips_nan: bool = False  # the loader does, that is, and not the operator
    # An operator and its type that do the same for plain elements, with no loader.
    shortcut: tuple[str, str] | None = None
    variant: int = 0
    weight: float = 1  # of each element that counts
    neutral: float | None = None  # of the others, if that is not the operator's
    read_as: str | None = None  # elements of this type make up each of the input's
    parts_apart: bool = False  # and each of them gives that part of a complex result
    takes_parameter: bool = False  # in place of a divisor
    planes: tuple[str, ...] = ()  # the types of several results, which share one allocation
    fields: int = 0  # not zero if their types may differ; for `stats`, a bit for each Field

    @property
    def results(self) -> tuple[str, ...]:
        """The type of each."""
        return self.planes if self.fields else (self.result,) * max(len(self.planes), 1)


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    types: Callable[[str, Given], Typed]
    operator: str
    needs_elements: bool = False
    mask_needs_initial: bool = True  # if it needs elements
    one_axis: bool = False
    divides: bool = False
    takes_root: bool = False
    skips_nan: bool = False
    further: tuple[str, ...] = ()  # what its term takes after the arrays: PARAMETER or INDEX
    written: "tuple[Written, tuple[int, ...]] | None" = None  # the user's, and its numbers' bits

    @property
    def keeps_order(self) -> bool:
        """Whether a reduction by it has to merge the elements in their order."""
        return bool(self.written and not self.written[0].commutes)


# Beyond this a norm is the largest or smallest magnitude, to the last bit.
LARGEST_ORDER = 2.0**64
# On booleans these operators are searches.
_LOGICAL = {"sum": "any", "max": "any", "prod": "all", "min": "all"}


def _widened(code: str) -> str:
    return {"f2": "f4", BFLOAT: "f4", "b1": "u1"}.get(code, code)


def floating(operator: str, given: Given, result: str) -> Typed:
    """Compute real numbers, in a float type that holds both the inputs and the result."""
    read = [part_of(code) for code in (given.element, given.other) if code]
    double = given.fp64 and any(code == "f8" or not is_float(code) for code in read)
    real = part_of(result)
    value = "f8" if double or real == "f8" else "f4"
    writable = is_float(real) and (value, real) != ("f8", "f2")
    return Typed(operator, value, result, real if writable else value, skips_nan=given.skips_nan)


def _maybe_complex(operator: str, given: Given, result: str) -> Typed:
    typed = floating(operator, given, result)
    plain = not (given.other or given.masked or given.skips_nan or given.has_initial)
    if operator == "sum" and plain and given.element in COMPLEX and result in COMPLEX:
        return typed._replace(written=result, read_as=part_of(given.element), parts_apart=True)
    if result in COMPLEX and (
        given.element in COMPLEX or given.other in COMPLEX or given.has_initial
    ):
        return typed._replace(operator="c" + operator, written=result)
    return typed


def _or_skipping_nan(typed: Typed, given: Given, operator: str) -> Typed:
    serves = typed.skips_nan and given.element == typed.value
    return typed._replace(shortcut=(operator, typed.value)) if serves else typed


def _widened_by_out(default: str, out: str | None) -> str:
    if not out or not is_inexact(out) or size_of(part_of(out)) <= size_of(part_of(default)):
        return default
    return "c16" if default in COMPLEX else part_of(out)


def default_float(given: Given) -> str:
    return given.element if is_inexact(given.element) else on_device("f8", given.fp64)


def _nonzero(operator: str, given: Given, result: str, least_bytes: int) -> Typed:
    element = given.element
    if is_inexact(element):
        term = terms.magnitude if element in COMPLEX else terms.value
        return Typed(operator, _widened(part_of(element)), result, result, term, given.skips_nan)
    return Typed(operator, f"u{max(size_of(element), least_bytes)}", result, result)


def _truth(operator: str, given: Given) -> Typed:
    return _nonzero(operator, given, "b1", 8 if given.has_initial else 1)


def _count(operator: str, given: Given) -> Typed:
    if size_of(given.element) == 1:
        return Typed("sum", "u8", "i8", "i8", read_as="b1")
    return _nonzero(operator, given, "i8", 8 if size_of(given.element) == 2 else 4)


def _accumulation(operator: str, given: Given) -> Typed:
    if given.dtype:
        result = given.dtype
    elif is_inexact(given.element):
        result = _widened_by_out(given.element, given.out)
    elif given.out and is_inexact(given.out):
        result = part_of(given.out)
    else:
        result = "u8" if given.element[0] == "u" else "i8"
    if result == "b1":
        return _truth(_LOGICAL[operator], given)
    if not is_inexact(result):
        return Typed(operator, "u8", result, result, skips_nan=given.skips_nan)
    typed = _maybe_complex(operator, given, result)
    return _or_skipping_nan(typed, given, "nanmean") if operator == "sum" else typed


def _ordered(operator: str, given: Given, result: str) -> Typed:
    element = given.element
    if element in COMPLEX:
        kernel = (
            "crange" if operator == "range" else "cextreme" if result == element else "cposition"
        )
        typed = Typed(kernel, part_of(element), result, result, skips_nan=given.skips_nan)
        return typed._replace(variant=1, weight=-1) if operator.endswith("min") else typed
    return Typed("nan" * given.skips_nan + operator, _widened(element), result, result)


def _extreme(operator: str, given: Given) -> Typed:
    if given.element != "b1":
        out = given.out
        widens = out and out not in COMPLEX and promoted(given.element, out) == out
        # An element itself is the same in any wider type.
        if out and widens and (operator == "range" or given.has_initial):
            given = given._replace(element=out)
        return _ordered(operator, given, given.element)
    if operator == "range":
        raise TypeError("ptp cannot subtract booleans; compare dpreduce.any with dpreduce.all")
    return _truth(_LOGICAL[operator], given)


def _position(operator: str, given: Given) -> Typed:
    if given.out and (is_inexact(given.out) or given.out == "u8"):
        raise TypeError(f"{operator} needs an out= whose type casts safely to int64")
    typed = _ordered(operator, given, "i8")
    return typed if size_of(typed.value) >= 4 else typed._replace(value="i4")


def _require_inexact(given: Given, who: str) -> None:
    for name, code in ("dtype", given.dtype), ("out", given.out):
        if code and not is_inexact(code):
            raise TypeError(f"{who} a floating-point {name}=, or another inexact one")


def _mean(operator: str, given: Given) -> Typed:
    result = given.dtype or _widened_by_out(default_float(given), given.out)
    if given.skips_nan:
        _require_inexact(given, "nanmean of inexact numbers needs")
    if not given.masked and not given.skips_nan:
        return _maybe_complex(operator, given, result)
    typed = _maybe_complex("average", given, result)
    return _or_skipping_nan(typed._replace(takes_parameter=True), given, "nanmean")


def _spread(operator: str, given: Given) -> Typed:
    _require_inexact(given, "var and std need")
    default = default_float(given)
    if given.other:
        default = on_device(promoted(default, given.other), given.fp64)
    typed = floating(operator, given, given.dtype or _widened_by_out(part_of(default), given.out))
    if given.other:
        return typed._replace(operator="average", term=terms.squared_distance, takes_parameter=True)
    if given.element in COMPLEX:
        gaps = given.masked or given.skips_nan
        return typed._replace(operator="cmaskedvar" if gaps else "cvar", takes_parameter=gaps)
    if given.masked or given.skips_nan:
        typed = _or_skipping_nan(
            typed._replace(operator="maskedvar", takes_parameter=True), given, "nanvar"
        )
    elif given.fp64 and given.element in NARROW:
        typed = typed._replace(
            shortcut=("bytevar" if size_of(given.element) == 1 else "shortvar", "u8")
        )
    # The operator subtracts 64-bit integers itself, as a float64 would drop their last digits.
    if given.fp64 and given.element in ("i8", "u8"):
        return typed._replace(value=given.element)
    return typed


def _weighted(operator: str, given: Given) -> Typed:
    assert given.other
    result = on_device(promoted(default_float(given), given.other), given.fp64)
    typed = _maybe_complex(operator, given, result)
    return typed._replace(term=terms.product, takes_parameter=True, planes=(typed.written,) * 2)


def _products(term: terms.Term, operator: str, given: Given) -> Typed:
    assert given.other
    common = on_device(promoted(given.element, given.other), given.fp64)
    for name, code in ("dtype", given.dtype), ("out", given.out):
        if code and not can_cast(common, code, given.casting):
            raise TypeError(
                f"cannot cast {name_of(dtype_of(common))} to the {name_of(dtype_of(code))} of "
                f"{name}= with casting={given.casting!r}"
            )
    result = given.dtype or common
    if given.out and not given.dtype and result != "b1":
        result = given.out if can_cast(common, given.out, "safe") else common
    if is_inexact(result) or (result == "b1" and is_inexact(common)):
        typed = _maybe_complex(operator, given, result if result != "b1" else common)
    else:
        typed = Typed(operator, "u8", result, "i8" if result == "b1" else result)
    return typed._replace(result=result, term=term)


def _real(operator: str, given: Given) -> Typed:
    if given.element in COMPLEX:
        raise TypeError("logsumexp and reduce_hypot are not defined for complex numbers")
    result = given.dtype or _widened_by_out(default_float(given), given.out)
    return floating(operator, given, result)


def _level_and_sum(operator: str, given: Given) -> Typed:
    return Typed(operator, given.element, "u1", "u1", planes=(given.element,) * 2, fields=1)


def _hypot(operator: str, given: Given) -> Typed:
    return _real(operator, given)._replace(variant=1)  # kInfinityWins


def _norm(operator: str, given: Given) -> Typed:
    order, result = given.parameter, part_of(default_float(given))
    if order == 0:
        return _count("count", given)._replace(result=result)
    typed = floating(operator, given, result)
    if order == 2:
        parts = part_of(given.element) if given.element in COMPLEX else None
        return typed._replace(operator="hypot", read_as=parts)
    limit = math.copysign(math.inf, order) if abs(order) > LARGEST_ORDER else order
    special = {1: "sum", math.inf: "max", -math.inf: "min"}.get(limit)
    typed = typed._replace(operator=special or operator, term=terms.magnitude)
    if special:
        return typed
    return typed._replace(takes_parameter=True, weight=order, neutral=0 if order > 0 else math.inf)


def _visible(operator: str, given: Given) -> Typed:
    return Typed(operator, "u8", "i8", "i8", terms.one, given.skips_nan)


def on_whole_elements(typed: Typed, given: Given) -> Typed:
    """For an operand that cannot be read again as bytes, or as the parts of complex numbers."""
    if typed.parts_apart:
        typed = typed._replace(operator=f"c{typed.operator}", parts_apart=False)
    elif typed.read_as == "b1":
        typed = typed._replace(term=terms.nonzero)
    elif typed.read_as and given.element in COMPLEX:
        typed = typed._replace(term=terms.magnitude)
    return typed._replace(read_as=None)


def counting(rule: Rule, given: Given) -> Typed:
    """For results with different numbers of elements behind them, as those of groups, scans and
    windows have. The operator counts those itself, and has fewer types than a plain reduction's."""
    typed = rule.types(rule.operator, given._replace(masked=True))
    if typed.operator in ("any", "all"):
        typed = typed._replace(value="u8", term=terms.nonzero)
    elif typed.operator == "count" or typed.read_as == "b1":
        typed = typed._replace(operator="sum", value="u8", term=terms.nonzero)
    elif typed.read_as and given.element in COMPLEX:
        typed = typed._replace(term=terms.magnitude)
    elif not is_float(typed.value):
        typed = typed._replace(value=f"{typed.value[0]}8")
    if typed.operator == "range":  # no value could stand in for an element that is left out
        typed = typed._replace(operator="maskedrange")
    return typed if typed.fields else typed._replace(planes=())


def _skipping_nan(rule: Rule) -> Rule:
    return replace(rule, name="nan" + rule.name, skips_nan=True)


SUM = Rule("sum", _accumulation, "sum")
PROD = Rule("prod", _accumulation, "prod")
MAX = Rule("max", _extreme, "max", needs_elements=True)
MIN = Rule("min", _extreme, "min", needs_elements=True)
PTP = Rule("ptp", _extreme, "range", needs_elements=True)
ARGMAX = Rule("argmax", _position, "argmax", needs_elements=True, one_axis=True)
ARGMIN = Rule("argmin", _position, "argmin", needs_elements=True, one_axis=True)
ANY = Rule("any", _truth, "any")
ALL = Rule("all", _truth, "all")
COUNT_NONZERO = Rule("count_nonzero", _count, "count")
VISIBLE = Rule("count", _visible, "sum")  # the elements that no mask leaves out
COUNT = replace(VISIBLE, skips_nan=True)
MEAN = Rule("mean", _mean, "sum", divides=True)
VAR = Rule("var", _spread, "variance", divides=True)
STD = Rule("std", _spread, "variance", divides=True, takes_root=True)
AVERAGE = Rule("average", _weighted, "average", divides=True)
VECDOT = Rule("vecdot", functools.partial(_products, terms.inner_product), "sum")
VECDOT_SWAPPED = Rule("vecdot", functools.partial(_products, terms.swapped_inner_product), "sum")
LOGSUMEXP = Rule("logsumexp", _real, "logsumexp")
# Of float32 or float64: a level near the largest element, and the sum of exp(element - level).
EXPONENTIALS = Rule("exponentials", _level_and_sum, "exponentials")
REDUCE_HYPOT = Rule("reduce_hypot", _hypot, "hypot")
VECTOR_NORM = Rule("vector_norm", _norm, "pnorm")
SMALLEST_MAGNITUDE = Rule("vector_norm with ord=-inf", _norm, "min", needs_elements=True)

NANSUM, NANPROD, NANMAX, NANMIN = map(_skipping_nan, (SUM, PROD, MAX, MIN))
NANARGMAX, NANARGMIN = map(_skipping_nan, (ARGMAX, ARGMIN))
NANMEAN, NANVAR, NANSTD, NANAVERAGE = map(_skipping_nan, (MEAN, VAR, STD, AVERAGE))
