"""For each public function: its operator, its result type and the type it computes in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from dpreduce._registry import size_of


class Given(NamedTuple):
    """The type codes of a call's input, dtype= and out=, and whether the device has float64."""

    element: str
    dtype: str | None
    out: str | None
    fp64: bool


class Typed(NamedTuple):
    operator: str
    value: str
    result: str
    written: str  # what the kernel can write; a cast makes the result from it if they differ


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    types: Callable[[str, Given], Typed]
    operator: str
    needs_elements: bool = False
    divides: bool = False
    takes_root: bool = False


# On booleans these operators are searches.
_LOGICAL = {"sum": "any", "max": "any", "prod": "all", "min": "all"}


def _widened(code: str) -> str:
    return {"f2": "f4", "b1": "u1"}.get(code, code)


def _floating(operator: str, given: Given, result: str) -> Typed:
    """Compute in a float type that holds both the input and the result."""
    double = "f8" in (given.element, result) if given.element[0] == "f" else given.fp64
    value = "f8" if double else "f4"
    writable = ("f4", "f8") if double else ("f2", "f4")
    return Typed(operator, value, result, result if result in writable else value)


def _wider_float(default: str, out: str | None) -> str:
    return out if out and out[0] == "f" and size_of(out) > size_of(default) else default


def _default_float(given: Given) -> str:
    if given.element[0] == "f":
        return given.element
    return "f8" if given.fp64 else "f4"


def _truth(operator: str, given: Given) -> Typed:
    element = given.element
    value = _widened(element) if element[0] == "f" else f"u{size_of(element)}"
    return Typed(operator, value, "b1", "b1")


def _accumulation(operator: str, given: Given) -> Typed:
    if given.dtype:
        result = given.dtype
    elif given.element[0] == "f":
        result = _wider_float(given.element, given.out)
    elif given.out and given.out[0] == "f":
        result = given.out
    else:
        result = "u8" if given.element[0] == "u" else "i8"
    if result == "b1":
        return _truth(_LOGICAL[operator], given)
    if result[0] == "f":
        return _floating(operator, given, result)
    return Typed(operator, "u8", result, result)


def _extreme(operator: str, given: Given) -> Typed:
    if given.element == "b1":
        return _truth(_LOGICAL[operator], given)
    return Typed(operator, _widened(given.element), given.element, given.element)


def _position(operator: str, given: Given) -> Typed:
    if given.out and (given.out[0] == "f" or given.out == "u8"):
        raise TypeError(f"{operator} needs an out= whose type casts safely to int64")
    value = _widened(given.element)
    return Typed(operator, value if size_of(value) >= 4 else "i4", "i8", "i8")


def _mean(operator: str, given: Given) -> Typed:
    return _floating(operator, given, given.dtype or _wider_float(_default_float(given), given.out))


def _spread(operator: str, given: Given) -> Typed:
    for name, code in ("dtype", given.dtype), ("out", given.out):
        if code and code[0] != "f":
            raise TypeError(f"var and std need a floating-point {name}=")
    typed = _mean(operator, given)
    # The operator subtracts 64-bit integers itself, as a float64 would drop their last digits.
    if given.fp64 and given.element in ("i8", "u8"):
        return typed._replace(value=given.element)
    return typed


SUM = Rule("sum", _accumulation, "sum")
PROD = Rule("prod", _accumulation, "prod")
MAX = Rule("max", _extreme, "max", needs_elements=True)
MIN = Rule("min", _extreme, "min", needs_elements=True)
ARGMAX = Rule("argmax", _position, "argmax", needs_elements=True)
ARGMIN = Rule("argmin", _position, "argmin", needs_elements=True)
ANY = Rule("any", _truth, "any")
ALL = Rule("all", _truth, "all")
MEAN = Rule("mean", _mean, "sum", divides=True)
VAR = Rule("var", _spread, "variance", divides=True)
STD = Rule("std", _spread, "variance", divides=True, takes_root=True)
