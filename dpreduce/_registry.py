"""The operators and the types they are compiled for.

The build runs this file too, so it imports nothing from the package. Types go by NumPy's codes:
a kind (b, i, u or f) and a size in bytes.
"""

from collections.abc import Iterable
from typing import NamedTuple

SIGNED = ("i1", "i2", "i4", "i8")
UNSIGNED = ("u1", "u2", "u4", "u8")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("f2", "f4", "f8")
ELEMENTS = ("b1", *INTEGERS, *FLOATS)

# The element of a general kernel, which reads any type, alignment and byte order, more slowly.
MIXED = "mixed"
LINES = ("parallel", "perpendicular")
SHORT_ROWS = "short_rows"
COOPERATIVE = "cooperative"
# The families of kernels that run as SIMD loops. The others are "spirv", "ptx" and "xe", which
# holds the kernels that have named barriers on Intel GPUs.
CPU_FAMILIES = ("host", "simd")
# Among how many teams a work-group can split a product's K.
GEMM_TEAMS = (1, 2, 4)


class Types(NamedTuple):
    """What a kernel reads, and what it computes in."""

    element: str
    value: str


class Operator(NamedTuple):
    """One row of the registry. The build checks the last three fields against the header."""

    header: str
    template: str
    kernels: tuple[Types, ...]
    state_bytes: int  # at most, over all its types
    indexed: bool = False
    atomic: bool = False


def _into(value: str, elements: Iterable[str]) -> tuple[Types, ...]:
    return tuple(Types(element, value) for element in elements)


def _as_is(elements: Iterable[str]) -> tuple[Types, ...]:
    return tuple(Types(element, element) for element in elements)


def _general(*values: str) -> tuple[Types, ...]:
    return tuple(Types(MIXED, value) for value in values)


_REAL = _into("f4", ["f2", "f4", MIXED]) + _into("f8", ["f8", MIXED])
_DOUBLED = _into("f8", ["b1", "i1", "i2", "i4", "u1", "u2", "u4", "f4"])
_MODULAR = _into("u8", ["b1", "i1", "i2", "i4", *UNSIGNED, MIXED])
_SUMS = _REAL + _MODULAR + _DOUBLED + _into("f8", ["i8", "u8"])
_SPREADS = _REAL + _DOUBLED + _as_is(["i8", "u8"]) + _general("i8", "u8")
_EXTREMES = _REAL + _as_is(INTEGERS) + _general("i8", "u8")
_POSITIONS = (
    _REAL
    + _into("i4", ["b1", "i1", "i2", "u1", "u2"])
    + _as_is(["i4", "u4", "i8", "u8"])
    + _general("i8", "u8")
)
_TRUTHS = _REAL + _as_is(UNSIGNED) + _general("u8")

OPERATORS = {
    "sum": Operator("sum.hpp", "Sum", _SUMS, 16, atomic=True),
    "prod": Operator("prod.hpp", "Prod", _REAL + _MODULAR, 16),
    "max": Operator("extreme.hpp", "Max", _EXTREMES, 8, atomic=True),
    "min": Operator("extreme.hpp", "Min", _EXTREMES, 8, atomic=True),
    "argmax": Operator("arg_extreme.hpp", "ArgMax", _POSITIONS, 16, indexed=True),
    "argmin": Operator("arg_extreme.hpp", "ArgMin", _POSITIONS, 16, indexed=True),
    "any": Operator("truth.hpp", "Any", _TRUTHS, 8, atomic=True),
    "all": Operator("truth.hpp", "All", _TRUTHS, 8, atomic=True),
    "variance": Operator("variance.hpp", "Variance", _SPREADS, 40),
}


def size_of(code: str) -> int:
    return int(code[1:])


def choose_types(operator: str, element: str, value: str, *, plain: bool) -> Types:
    """The kernel that reads `element` as `value`. Only `plain` data may skip the general one."""
    kernels = OPERATORS[operator].kernels
    candidates = []
    if plain:
        candidates.append(Types(element, value))
        if "f" not in (element[0], value[0]) and size_of(element) == size_of(value):
            candidates.append(Types(value, value))  # the same bits
    candidates += _general(value, value[0] + "8")
    return next(types for types in candidates if types in kernels)


def kernel_name(operator: str, types: Types, kind: str) -> str:
    return f"{operator}_{types.element}_{types.value}_{kind}"


def reduction_kinds(family: str, types: Types) -> tuple[str, ...]:
    """The kernels that a family has for one operator and pair of types."""
    if family in CPU_FAMILIES:
        return LINES
    if family == "xe":
        return (COOPERATIVE,)
    return (*LINES, COOPERATIVE) if types.element == MIXED else (*LINES, COOPERATIVE, SHORT_ROWS)


def most_columns(operator: str, value: str, sub_group_size: int) -> int:
    """The states that fit a GPU item's registers. The build checks it against read_budget.hpp."""
    row = OPERATORS[operator]
    if sub_group_size > 16:
        return 4
    if row.state_bytes > (8 if value == "f8" else 16):
        return 1
    return 4 if row.atomic else 2


def widest_line(element: str) -> int:
    """The results that one load across them can serve."""
    return 1 if element == MIXED else 2 if size_of(element) == 8 else 4


def gemm_kernels(family: str) -> list[tuple[Types, str]]:
    # A CPU converts elements as it packs them, so one kernel serves them all.
    readers = _general("f4", "f8") if family in CPU_FAMILIES else _REAL
    shared = [
        (types, f"teams{teams}")
        for types in readers
        for teams in GEMM_TEAMS[1:]
        if types.element != MIXED
    ]
    if family == "xe":
        return shared
    plain = [(types, kind) for types in readers for kind in ("teams1", "epilogue")]
    return shared + plain + [(types, "merge") for types in _as_is(["f4", "f8"])]
