"""Conversions between an array's types. Floats of two bytes are computed with as float32."""

from dpreduce._core.codes import BFLOAT, COMPLEX, is_float, part_of, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import BOOL, Expression, Number

HALVES = ("f2", BFLOAT)


def computed_as(code: str) -> str:
    return "f4" if code in HALVES else part_of(code)


def converted(x: Number, code: str) -> Number:
    if code == BOOL:
        re, *im = (ex.cast(part, BOOL) for part in x.parts)
        return Number(re | im[0] if im else re)
    if code in COMPLEX:
        part = part_of(code)
        return Number(ex.cast(x.re, part), ex.cast(x.im, part) if x.im else ex.constant(0, part))
    if code in HALVES:
        return rounded(Number(_to_odd_float32(x.re)), code)
    truncates = is_float(x.re.code) and not is_float(code)
    return Number(_truncated(x.re, code) if truncates else ex.cast(x.re, code))


def rounded(x: Number, code: str) -> Number:
    """As an array of that type would hold it."""
    if code == BFLOAT:
        return Number(ex.reinterpret(ex.cast(encoded(x, code)[0], "u4") << 16, "f4"))
    return Number(Expression("from_half_bits", "f4", encoded(x, code))) if code == "f2" else x


def encoded(x: Number, code: str) -> tuple[Expression, ...]:
    """The parts that a loader stores."""
    if code == "f2":
        if x.re.operation == "from_half_bits":
            return x.re.operands
        return (Expression("half_bits", "u2", (x.re,)),)
    if code == BFLOAT:
        word = ex.bits(x.re)
        nearest = word + 0x7FFF + (word >> 16 & 1) >> 16
        return (ex.cast(ex.select(ex.equal(x.re, x.re), nearest, 0x7FC0), "u2"),)
    return x.parts if is_float(x.re.code) else (ex.cast(x.re, f"u{size_of(code)}"),)


def _to_odd_float32(x: Expression) -> Expression:
    """An inexact result ends with a one, so that it can be rounded a second time."""
    near = ex.cast(x, "f4")
    if x.code != "f8":
        return near
    back, word = ex.cast(near, "f8"), ex.bits(near)
    below = ex.select(ex.absolute(back) > ex.absolute(x), word - 1, word)
    return ex.reinterpret(ex.select(ex.equal(back, x), word, below | 1), "f4")


def _truncated(x: Expression, code: str) -> Expression:
    """Beyond the range it is the processor's own conversion, as the array libraries' is."""

    def signed(y: Expression, code: str) -> Expression:
        return Expression("convert", code, (y,))

    if code == "u8":
        high = signed(x - 2.0**63, "i8") ^ -(1 << 63)
        return ex.cast(ex.select(x >= 2.0**63, high, signed(x, "i8")), code)
    return ex.cast(signed(x, "i8" if code in ("u4", "i8") else "i4"), code)
