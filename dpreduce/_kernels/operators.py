"""The operators by name, and which of them the build compiles from C++ for which types.

Any other type or algorithm gets the operator of that name from `_monoids`, generated at first use.
"""

import math
from typing import NamedTuple

from dpreduce._core.codes import Types


class Traits(NamedTuple):
    """The build checks all that a row says of its header."""

    values: tuple[str, ...]  # that it computes in
    header: str = ""
    template: str = ""
    state_bytes: int = 0  # of the template, at most
    ready: tuple[Types, ...] = ()  # on every target. The rest go through a loader
    linked_on_intel: tuple[Types, ...] = ()  # ready-made everywhere but on Intel GPUs
    linked: tuple[str, ...] = ()  # the values whose kernels with a loader are compiled
    cooperates: bool = False  # and so are their cooperative ones
    on_cpus: tuple[str, ...] = ()  # further values that a CPU reads without a loader
    indexed: bool = False
    atomic: bool = False
    complex: bool = False  # its samples are
    weighted: bool = False  # likewise
    paired: bool = False  # they come from two arrays, and a NaN in either is a gap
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


def _extreme(template: str, neutral: float) -> Traits:
    ready = _as_is("f4 f8 u1 i2 i4") + _into("f4", "f2")
    row = Traits(_REAL, "extreme.hpp", template, 8, ready, _as_is("i8"), FLOATS)
    return row._replace(on_cpus=("i1", "u2", "u4", "u8"), atomic=True, neutral=neutral)


def _number_extreme(template: str) -> Traits:
    return Traits(FLOATS, "extreme.hpp", template, 8, _SINGLE, atomic=True, neutral=math.nan)


def _position(template: str, neutral: float) -> Traits:
    ready, rarer = _FLOATS + _into("i4", "u1"), _into("i4", "b1 i1 i2 u2 i4") + _into("f4", "f2")
    row = Traits(_WIDE, "arg_extreme.hpp", template, 16, ready, rarer, FLOATS)
    return row._replace(on_cpus=("u4", *INTEGERS), indexed=True, digests=True, neutral=neutral)


def _truth(template: str, neutral: float) -> Traits:
    values = (*FLOATS, *_UNSIGNED)
    return Traits(values, "truth.hpp", template, 8, _as_is("u1"), atomic=True, neutral=neutral)


def _exact_variance(template: str, ready: str, rarer: str) -> Traits:
    kernels = _into("u8", ready), _into("u8", rarer), ("u8",)
    row = Traits(("u8",), "integer_variance.hpp", template, 32, *kernels)
    return row._replace(cooperates=True, digests=True, needs_digest=True)


_COMPLEX, _WEIGHTED = Traits(FLOATS, complex=True), Traits(FLOATS, weighted=True)
_WEIGHTED_COMPLEX = _COMPLEX._replace(weighted=True)
# These have no fixed sample, and their types are in the call.
WRITTEN, MIXED_OPERATOR = "written", "mixed"
# The bits of a variant of "powers", and that of "pairs".
FOURTH, UNBIASED, EXCESS, CORRELATES = 1, 2, 4, 1

OPERATORS = {
    "sum": Traits(
        (*FLOATS, "u8"),
        "sum.hpp",
        "Sum",
        16,
        _FLOATS + _HALVES + _into("u8", "b1 u1 i2 i4 u8") + _into("f8", "u1"),
        _into("u8", "i1 u2 u4") + _into("f8", "b1 i2 i4 i8 f4"),
        (*FLOATS, "u8"),
        cooperates=True,
        atomic=True,
        digests=True,
    ),
    "prod": Traits((*FLOATS, "u8"), "prod.hpp", "Prod", 16, _SINGLE, neutral=1),
    "max": _extreme("Max", -math.inf),
    "min": _extreme("Min", math.inf),
    "nanmax": _number_extreme("NanMax"),
    "nanmin": _number_extreme("NanMin"),
    "argmax": _position("ArgMax", -math.inf),
    "argmin": _position("ArgMin", math.inf),
    "any": _truth("Any", 0),
    "all": _truth("All", 1),
    "variance": Traits(
        FLOATS + INTEGERS,
        "variance.hpp",
        "Variance",
        40,
        _FLOATS + _into("f4", "f2"),
        _into("f8", "i4"),
        FLOATS,
    ),
    "bytevar": _exact_variance("ByteVariance", "u1", "b1 i1"),
    "shortvar": _exact_variance("ShortVariance", "", "i2 u2"),
    "maskedvar": Traits(FLOATS + INTEGERS, "variance.hpp", "MaskedVariance", 40, weighted=True),
    "average": Traits(FLOATS, "average.hpp", "Average", 32, weighted=True),
    "nanmean": Traits(FLOATS, "skipping_nan.hpp", "NanMean", 32, _FLOATS),
    "nanvar": Traits(FLOATS, "skipping_nan.hpp", "NanVariance", 40, _SINGLE),
    "logsumexp": Traits(
        FLOATS, "logsumexp.hpp", "LogSumExp", 24, _SINGLE, linked=("f4",), neutral=-math.inf
    ),
    "hypot": Traits(FLOATS, "hypot.hpp", "Hypot", 24, _SINGLE),
    "summary": Traits(FLOATS, "stats.hpp", "Summary", 80, _SINGLE, linked=("f4",), columns=2),
    "nansummary": Traits(FLOATS, "stats.hpp", "NanSummary", 72, _SINGLE, columns=2),
    **dict.fromkeys(("nanargmax", "nanargmin"), Traits(FLOATS, indexed=True, neutral=math.nan)),
    "exponentials": Traits(FLOATS, neutral=-math.inf),
    "range": Traits((*FLOATS, "u1", "i2", "i4", *INTEGERS)),
    "maskedrange": Traits(FLOATS + INTEGERS, weighted=True),
    "count": Traits((*FLOATS, "u4", "u8"), atomic=True),
    "pnorm": _WEIGHTED,
    "csum": _COMPLEX,
    "caverage": _WEIGHTED_COMPLEX,
    "cvar": _COMPLEX,
    "cmaskedvar": _WEIGHTED_COMPLEX,
    "cprod": _COMPLEX._replace(neutral=1),
    **dict.fromkeys(("cextreme", "cposition", "crange"), _WEIGHTED_COMPLEX._replace(indexed=True)),
    "plaincensus": Traits(FLOATS, indexed=True),
    "census": _WEIGHTED._replace(indexed=True),
    **dict.fromkeys(("intcensus", "intcensus32"), Traits(INTEGERS, indexed=True, weighted=True)),
    "powers": Traits(FLOATS + INTEGERS, weighted=True),
    "pairs": _WEIGHTED_COMPLEX._replace(paired=True),
    "affine": _COMPLEX,
    "fading": Traits(FLOATS),
    WRITTEN: Traits(("u4",), atomic=True),
    MIXED_OPERATOR: Traits(("u4",)),
}
# These rescale rows, and have kernels of their own.
NORMALISERS = {
    name: Traits(FLOATS, "normalisers.hpp", template, state_bytes, _FLOATS + _HALVES)
    for name, template, state_bytes in (
        ("softmax", "Softmax", 24),
        ("logsoftmax", "LogSoftmax", 24),
        ("layernorm", "LayerNorm", 48),
        ("rmsnorm", "RmsNorm", 24),
    )
}
# Only a CPU's grouped kernels have these. They add float32 in float64.
WIDE_SUMS = {
    "widesum": Traits(("f8",), "wide_sums.hpp", "WideSum", 8),
    "wideaverage": Traits(("f8",), "wide_sums.hpp", "WideAverage", 16, weighted=True),
}


def uses_fp64(operator: str, value: str) -> bool:
    """A variance subtracts 64-bit integers, and goes on in float64."""
    return value == "f8" or (
        operator in ("variance", "bytevar", "shortvar", "maskedvar", "intcensus", "powers")
        and value in INTEGERS
    )
