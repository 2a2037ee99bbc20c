"""The operators, the types that they compute in, and the elements that have ready-made kernels."""

import math
from typing import NamedTuple

from dpreduce._core.codes import Types


class Operator(NamedTuple):
    """The build checks all that a row says of its header."""

    header: str
    template: str
    values: tuple[str, ...]
    state_bytes: int  # at most, over all its types
    ready: tuple[Types, ...] = ()  # on every target. The rest go through a loader
    linked_on_intel: tuple[Types, ...] = ()  # ready-made everywhere but on Intel GPUs
    wide_vectors: tuple[str, ...] = ()  # other values whose loops gain from AVX-512
    indexed: bool = False
    atomic: bool = False
    complex: bool = False  # its samples are
    weighted: bool = False  # likewise
    neutral: float = 0.0  # stands in for an element that is left out; clipped for integers
    columns: int = 4  # its kMostColumns
    digests: bool = False  # it has a Digest
    needs_digest: bool = False  # and on a CPU no other way to absorb

    @property
    def parts(self) -> int:
        """The numbers in a sample."""
        return (1 + self.complex) * (1 + self.weighted)


def _into(value: str, elements: str) -> tuple[Types, ...]:
    return tuple(Types(element, value) for element in elements.split())


def _as_is(elements: str) -> tuple[Types, ...]:
    return tuple(Types(element, element) for element in elements.split())


FLOATS = ("f4", "f8")
INTEGERS = ("i8", "u8")
_UNSIGNED = ("u1", "u2", "u4", "u8")
_REAL = (*FLOATS, "i1", "i2", "i4", "i8", *_UNSIGNED)
_WIDE = (*FLOATS, "i4", "u4", *INTEGERS)

_SINGLE, _FLOATS = _as_is("f4"), _as_is("f4 f8")
_HALVES = _into("f4", "f2 h2")


def _extreme(template: str, neutral: float) -> Operator:
    ready = _as_is("f4 f8 u1 i2 i4") + _into("f4", "f2")
    return Operator(
        "extreme.hpp", template, _REAL, 8, ready, _as_is("i8"), atomic=True, neutral=neutral
    )


def _position(template: str) -> Operator:
    ready, rarer = _FLOATS + _into("i4", "u1"), _into("i4", "b1 i1 i2 u2 i4") + _into("f4", "f2")
    return Operator(
        "arg_extreme.hpp", template, _WIDE, 16, ready, rarer, indexed=True, digests=True
    )


def _exact_variance(template: str, ready: str, rarer: str) -> Operator:
    kernels = _into("u8", ready), _into("u8", rarer)
    return Operator(
        "integer_variance.hpp", template, ("u8",), 32, *kernels, digests=True, needs_digest=True
    )


def _complex(header: str, template: str, state_bytes: int) -> Operator:
    return Operator(f"complex_{header}.hpp", template, FLOATS, state_bytes, complex=True)


def _complex_order(template: str, state_bytes: int) -> Operator:
    return _complex("order", template, state_bytes)._replace(indexed=True, weighted=True)


def _census(template: str, values: tuple[str, ...], state_bytes: int) -> Operator:
    return Operator(
        "stats.hpp", template, values, state_bytes, indexed=True, weighted=True, columns=1
    )


OPERATORS = {
    "sum": Operator(
        "sum.hpp",
        "Sum",
        (*FLOATS, "u8"),
        16,
        _FLOATS + _HALVES + _into("u8", "b1 u1 i2 i4 u8") + _into("f8", "u1"),
        _into("u8", "i1 u2 u4") + _into("f8", "b1 i2 i4 i8 f4"),
        atomic=True,
        digests=True,
    ),
    "prod": Operator("prod.hpp", "Prod", (*FLOATS, "u8"), 16, _SINGLE, neutral=1),
    "max": _extreme("Max", -math.inf),
    "min": _extreme("Min", math.inf),
    "nanmax": Operator("extreme.hpp", "NanMax", FLOATS, 8, _SINGLE, atomic=True, neutral=math.nan),
    "nanmin": Operator("extreme.hpp", "NanMin", FLOATS, 8, _SINGLE, atomic=True, neutral=math.nan),
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
    "nanargmax": Operator("arg_extreme.hpp", "NanArgMax", FLOATS, 16, indexed=True),
    "nanargmin": Operator("arg_extreme.hpp", "NanArgMin", FLOATS, 16, indexed=True),
    "range": Operator("range.hpp", "Range", (*FLOATS, "u1", "i2", "i4", *INTEGERS), 16),
    "any": Operator("truth.hpp", "Any", (*FLOATS, *_UNSIGNED), 8, _as_is("u1"), atomic=True),
    "all": Operator(
        "truth.hpp", "All", (*FLOATS, *_UNSIGNED), 8, _as_is("u1"), atomic=True, neutral=1
    ),
    "count": Operator("count.hpp", "Count", (*FLOATS, "u4", "u8"), 8, atomic=True),
    "variance": Operator(
        "variance.hpp",
        "Variance",
        FLOATS + INTEGERS,
        40,
        _FLOATS + _into("f4", "f2"),
        _into("f8", "i4"),
        wide_vectors=("i8",),
    ),
    "bytevar": _exact_variance("ByteVariance", "u1", "b1 i1"),
    "shortvar": _exact_variance("ShortVariance", "", "i2 u2"),
    "maskedvar": Operator("variance.hpp", "MaskedVariance", FLOATS + INTEGERS, 40, weighted=True),
    "average": Operator("average.hpp", "Average", FLOATS, 32, weighted=True),
    "nanmean": Operator("skipping_nan.hpp", "NanMean", FLOATS, 32, _FLOATS),
    "nanvar": Operator("skipping_nan.hpp", "NanVariance", FLOATS, 40, _SINGLE),
    "logsumexp": Operator(
        "logsumexp.hpp", "LogSumExp", FLOATS, 24, _SINGLE, wide_vectors=("f8",), neutral=-math.inf
    ),
    "hypot": Operator("norms.hpp", "Hypot", FLOATS, 24, _SINGLE),
    "pnorm": Operator("norms.hpp", "PowerNorm", FLOATS, 40, weighted=True),
    "csum": _complex("moments", "ComplexSum", 32),
    "caverage": _complex("moments", "ComplexAverage", 64)._replace(weighted=True),
    "cvar": _complex("moments", "ComplexVariance", 80)._replace(wide_vectors=("f4",)),
    "cmaskedvar": _complex("moments", "MaskedComplexVariance", 80)._replace(weighted=True),
    "cprod": _complex("prod", "ComplexProd", 24)._replace(neutral=1),
    "cextreme": _complex_order("ComplexExtreme", 32),
    "cposition": _complex_order("ComplexArgExtreme", 32),
    "crange": _complex_order("ComplexRange", 64),
    "summary": Operator("stats.hpp", "Summary", FLOATS, 80, _SINGLE, columns=2),
    "nansummary": Operator("stats.hpp", "NanSummary", FLOATS, 72, _SINGLE, columns=2),
    "plaincensus": _census("PlainCensus", FLOATS, 112)._replace(weighted=False),
    "census": _census("Census", FLOATS, 112),
    "intcensus": _census("IntegerCensus", INTEGERS, 104),
    "intcensus32": _census("IntegerCensusInFloat", INTEGERS, 80),
}
# These rescale rows, and have kernels of their own.
NORMALISERS = {
    name: Operator("normalisers.hpp", template, FLOATS, state_bytes, _FLOATS + _HALVES)
    for name, template, state_bytes in (
        ("softmax", "Softmax", 24),
        ("logsoftmax", "LogSoftmax", 24),
        ("layernorm", "LayerNorm", 48),
        ("rmsnorm", "RmsNorm", 24),
    )
}
# Only a CPU's grouped kernels have these. They add float32 in float64.
WIDE_SUMS = {
    "widesum": Operator("wide_sums.hpp", "WideSum", ("f8",), 8),
    "wideaverage": Operator("wide_sums.hpp", "WideAverage", ("f8",), 16, weighted=True),
}


def uses_fp64(operator: str, value: str) -> bool:
    """A variance subtracts 64-bit integers, and goes on in float64."""
    return value == "f8" or (
        operator in ("variance", "bytevar", "shortvar", "maskedvar", "intcensus")
        and value in INTEGERS
    )
