"""The operators and the types they are compiled for.

The build runs this file too, so it imports nothing from the package. Types go by NumPy's codes:
a kind (b, i, u, f or c) and a size in bytes. bfloat16, which NumPy lacks, is h2.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

SIGNED = ("i1", "i2", "i4", "i8")
UNSIGNED = ("u1", "u2", "u4", "u8")
INTEGERS = SIGNED + UNSIGNED
NARROW = ("b1", "i1", "i2", "u1", "u2")
FLOATS = ("f2", "f4", "f8")
BFLOAT = "h2"
COMPLEX = ("c8", "c16")
ELEMENTS = ("b1", *INTEGERS, *FLOATS, BFLOAT, *COMPLEX)

# The element of a general kernel, which follows a recipe: any type, alignment and byte order, a
# mask, a second array. It is slower.
MIXED = "mixed"
LINES = ("parallel", "perpendicular")
SHORT_ROWS = "short_rows"
COOPERATIVE = "cooperative"
GENERAL = "general"
# The families of kernels that run as SIMD loops. The others are "spirv", "ptx" and "xe", which
# holds the kernels that have named barriers on Intel GPUs.
CPU_FAMILIES = ("host", "simd")
# How much of a row a GPU item can hold, in each family's kernels for normalisations.
HELD_BYTES = {"ptx": (64, 128), "spirv": (32,), "xe": ()}
# Among how many teams a work-group can split a product's K.
GEMM_TEAMS = (1, 2, 4)


class Types(NamedTuple):
    """What a kernel reads, and what it computes in."""

    element: str
    value: str


class Operator(NamedTuple):
    """One row of the registry. The build checks size, indexed and atomic against the header."""

    header: str
    template: str
    kernels: tuple[Types, ...]
    state_bytes: int  # at most, over all its types
    indexed: bool = False
    atomic: bool = False
    neutral: float = 0.0  # stands in for an element that is left out; clipped for integers
    columns: int = 4  # its kMostColumns
    digests: bool = False  # it has a Digest

    @property
    def takes_complex(self) -> bool:
        return self.header.startswith("complex")


def _into(value: str, elements: Iterable[str]) -> tuple[Types, ...]:
    return tuple(Types(element, value) for element in elements)


def _as_is(elements: Iterable[str]) -> tuple[Types, ...]:
    return tuple(Types(element, element) for element in elements)


def _general(*values: str) -> tuple[Types, ...]:
    return tuple(Types(MIXED, value) for value in values)


_REAL = _into("f4", ["f2", "f4", MIXED]) + _into("f8", ["f8", MIXED])
_DOUBLED = _into("f8", ["i4", "u4", "f4"])
_MODULAR = _into("u8", ["b1", "i1", "i2", "i4", *UNSIGNED, MIXED])
_BRAIN = _into("f4", [BFLOAT])
_SUMS = _REAL + _BRAIN + _MODULAR + _DOUBLED + _into("f8", [*NARROW, "i8", "u8"])
_SPREADS = _REAL + _BRAIN + _DOUBLED + _as_is(["i8", "u8"]) + _general("i8", "u8")
_EXTREMES = _REAL + _BRAIN + _as_is(INTEGERS) + _general("i8", "u8")
_POSITIONS = (
    _REAL + _BRAIN + _into("i4", NARROW) + _as_is(["i4", "u4", "i8", "u8"]) + _general("i8", "u8")
)
_BYTES, _SHORTS = _into("u8", ["b1", "i1", "u1"]), _into("u8", ["i2", "u2"])
_TRUTHS = _REAL + _as_is(UNSIGNED) + _general("u8")
_ANY_FLOAT = _general("f4", "f8")
_WIDE_FLOATS = _as_is(["f4", "f8"])
_ANY_INTEGER = _general("i8", "u8")
_FLOAT_ELEMENTS = _WIDE_FLOATS + _into("f4", ["f2", BFLOAT])
_USUAL = _WIDE_FLOATS + _ANY_FLOAT
_COUNTS = _USUAL + _as_is(["u4", "u8"]) + _general("u8")
_RANGES = _USUAL + _as_is(["u1", "i2", "i4", "i8"]) + _general("i8", "u8")

OPERATORS = {
    "sum": Operator("sum.hpp", "Sum", _SUMS, 16, atomic=True, digests=True),
    "prod": Operator("prod.hpp", "Prod", _REAL + _MODULAR, 16, neutral=1),
    "max": Operator("extreme.hpp", "Max", _EXTREMES, 8, atomic=True, neutral=-math.inf),
    "min": Operator("extreme.hpp", "Min", _EXTREMES, 8, atomic=True, neutral=math.inf),
    "nanmax": Operator("extreme.hpp", "NanMax", _USUAL, 8, atomic=True, neutral=math.nan),
    "nanmin": Operator("extreme.hpp", "NanMin", _USUAL, 8, atomic=True, neutral=math.nan),
    "argmax": Operator("arg_extreme.hpp", "ArgMax", _POSITIONS, 16, indexed=True, digests=True),
    "argmin": Operator("arg_extreme.hpp", "ArgMin", _POSITIONS, 16, indexed=True, digests=True),
    "nanargmax": Operator("arg_extreme.hpp", "NanArgMax", _USUAL, 16, indexed=True),
    "nanargmin": Operator("arg_extreme.hpp", "NanArgMin", _USUAL, 16, indexed=True),
    "range": Operator("range.hpp", "Range", _RANGES, 16),
    "any": Operator("truth.hpp", "Any", _TRUTHS, 8, atomic=True),
    "all": Operator("truth.hpp", "All", _TRUTHS, 8, atomic=True, neutral=1),
    "count": Operator("count.hpp", "Count", _COUNTS, 8, atomic=True),
    "variance": Operator("variance.hpp", "Variance", _SPREADS, 40),
    "bytevar": Operator("integer_variance.hpp", "ByteVariance", _BYTES, 32, digests=True),
    "shortvar": Operator("integer_variance.hpp", "ShortVariance", _SHORTS, 32, digests=True),
    "maskedvar": Operator("variance.hpp", "MaskedVariance", _general("f4", "f8", "i8", "u8"), 40),
    "average": Operator("average.hpp", "Average", _ANY_FLOAT, 32),
    "nanmean": Operator("skipping_nan.hpp", "NanMean", _WIDE_FLOATS, 32),
    "nanvar": Operator("skipping_nan.hpp", "NanVariance", _WIDE_FLOATS, 40),
    "logsumexp": Operator("logsumexp.hpp", "LogSumExp", _REAL + _BRAIN, 24),
    "hypot": Operator("norms.hpp", "Hypot", _REAL + _BRAIN, 24),
    "pnorm": Operator("norms.hpp", "PowerNorm", _ANY_FLOAT, 40),
    "csum": Operator("complex_moments.hpp", "ComplexSum", _ANY_FLOAT, 32),
    "caverage": Operator("complex_moments.hpp", "ComplexAverage", _ANY_FLOAT, 64),
    "cvar": Operator("complex_moments.hpp", "ComplexVariance", _ANY_FLOAT, 80),
    "cmaskedvar": Operator("complex_moments.hpp", "MaskedComplexVariance", _ANY_FLOAT, 80),
    "cprod": Operator("complex_prod.hpp", "ComplexProd", _ANY_FLOAT, 24, neutral=1),
    "cextreme": Operator("complex_order.hpp", "ComplexExtreme", _ANY_FLOAT, 32, indexed=True),
    "cposition": Operator("complex_order.hpp", "ComplexArgExtreme", _ANY_FLOAT, 32, indexed=True),
    "crange": Operator("complex_order.hpp", "ComplexRange", _ANY_FLOAT, 64, indexed=True),
    "summary": Operator("stats.hpp", "Summary", _FLOAT_ELEMENTS, 80, columns=2),
    "nansummary": Operator("stats.hpp", "NanSummary", _WIDE_FLOATS, 72, columns=2),
    "plaincensus": Operator("stats.hpp", "PlainCensus", _WIDE_FLOATS, 112, True, columns=1),
    "census": Operator("stats.hpp", "Census", _ANY_FLOAT, 112, True, columns=1),
    "intcensus": Operator("stats.hpp", "IntegerCensus", _ANY_INTEGER, 104, True, columns=1),
    "intcensus32": Operator("stats.hpp", "IntegerCensusInFloat", _ANY_INTEGER, 80, True, columns=1),
}
# These rescale rows, and have kernels of their own.
NORMALISERS = {
    "softmax": Operator("normalisers.hpp", "Softmax", _FLOAT_ELEMENTS, 24),
    "logsoftmax": Operator("normalisers.hpp", "LogSoftmax", _FLOAT_ELEMENTS, 24),
    "layernorm": Operator("normalisers.hpp", "LayerNorm", _FLOAT_ELEMENTS, 40),
    "rmsnorm": Operator("normalisers.hpp", "RmsNorm", _FLOAT_ELEMENTS, 24),
}


def size_of(code: str) -> int:
    return int(code[1:])


def is_float(code: str) -> bool:
    return code[0] in "fh"


def is_inexact(code: str) -> bool:
    return code[0] in "fhc"


def part_of(code: str) -> str:
    """The type of a complex number's parts; any other type itself."""
    return f"f{size_of(code) // 2}" if code in COMPLEX else code


def uses_fp64(operator: str, value: str) -> bool:
    """A variance subtracts 64-bit integers, and goes on in float64."""
    return value == "f8" or (
        operator in ("variance", "bytevar", "shortvar", "maskedvar", "intcensus")
        and value in ("i8", "u8")
    )


def choose_types(operator: str, element: str, value: str, *, plain: bool) -> Types:
    """The kernel that reads `element` as `value`. Only `plain` data may skip the general one."""
    kernels = OPERATORS[operator].kernels
    candidates = []
    if plain:
        candidates.append(Types(element, value))
        if element[0] in "biu" and value[0] != "f" and size_of(element) == size_of(value):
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
    return (GENERAL, COOPERATIVE) if types.element == MIXED else (*LINES, COOPERATIVE, SHORT_ROWS)


def normaliser_kinds(family: str) -> tuple[str, ...]:
    if family in CPU_FAMILIES:
        return LINES
    return tuple(f"{way}{size}" for size in HELD_BYTES[family] for way in ("dense", "strided"))


def most_columns(operator: str, value: str, sub_group_size: int) -> int:
    """The states that fit a GPU item's registers. The build checks it against read_budget.hpp."""
    row = OPERATORS[operator]
    state_bytes = row.state_bytes * size_of(value) // 8  # roughly
    if sub_group_size > 16:
        return min(row.columns, 2 if state_bytes > 32 else 4)
    if state_bytes > (8 if value == "f8" else 16):
        return 1
    return 4 if row.atomic else 2


def lane_bytes(operator: str, types: Types) -> int:
    """Of the lanes that a CPU reads the elements into."""
    digested = OPERATORS[operator].digests and types.element in NARROW
    return 2 * size_of(types.element) if digested else size_of(types.value)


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
