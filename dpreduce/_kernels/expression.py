"""Typed expressions over the elements of arrays, from which loaders are generated.

An expression is one real number at each position. A complex number is a pair of them. The operands
of an operation have one type, so every cast is written out.
"""

import functools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import BFLOAT, COMPLEX, is_float, part_of, size_of
from dpreduce._core.dtypes import rounded

BOOL = "b1"


class Expression(NamedTuple):
    operation: str
    code: str
    operands: tuple["Expression", ...] = ()
    detail: Hashable = None


class Number(NamedTuple):
    re: Expression
    im: Expression | None = None

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (self.re,) if self.im is None else (self.re, self.im)


def element(array: int, code: str) -> Number:
    """Of the loader's array with this number. Floats of two bytes come as float32."""
    real = "f4" if code in ("f2", BFLOAT) else part_of(code)
    parts = range(2 if code in COMPLEX else 1)
    return Number(*(Expression("element", real, detail=(array, part)) for part in parts))


def constant(number: float, code: str) -> Expression:
    return Expression("constant", code, detail=bits_of(number, code))


def parameter(index: int, code: str) -> Expression:
    """A number that is given with each call, so that a new value compiles nothing."""
    return Expression("parameter", code, detail=index)


def bits_of(number: float, code: str) -> int:
    return int.from_bytes(rounded(number, code).tobytes(), "little")


def _operands(*operands: Expression | float) -> tuple[Expression, ...]:
    """Python's numbers take the type of the others."""
    (code,) = {x.code for x in operands if isinstance(x, Expression)}
    return tuple(x if isinstance(x, Expression) else constant(x, code) for x in operands)


def _binary(operation: str, a: Expression | float, b: Expression | float) -> Expression:
    operands = _operands(a, b)
    compares = operation in ("equal", "differ", "less")
    return Expression(operation, BOOL if compares else operands[0].code, operands)


add, subtract, multiply = (functools.partial(_binary, x) for x in ("add", "subtract", "multiply"))
equal, differ, less = (functools.partial(_binary, x) for x in ("equal", "differ", "less"))
bit_and, bit_or = (functools.partial(_binary, x) for x in ("and", "or"))
shift_left, shift_right = (functools.partial(_binary, x) for x in ("shift_left", "shift_right"))


def select(test: Expression, a: Expression | float, b: Expression | float) -> Expression:
    operands = _operands(a, b)
    return Expression("select", operands[0].code, (test, *operands))


def negate(x: Expression) -> Expression:
    return Expression("negate", x.code, (x,)) if is_float(x.code) else subtract(0, x)


def square_root(x: Expression) -> Expression:
    return Expression("square_root", x.code, (x,))


def reinterpret(x: Expression, code: str) -> Expression:
    return Expression("reinterpret", code, (x,))


def _bits(x: Expression) -> Expression:
    return reinterpret(x, f"u{size_of(x.code)}")


def absolute(x: Expression) -> Expression:
    """Of a float."""
    return reinterpret(bit_and(_bits(x), (1 << 8 * size_of(x.code) - 1) - 1), x.code)


def cast(x: Expression, code: str) -> Expression:
    """Integers wrap, and so does a float's integer part. An infinity or NaN gives the integer 0."""
    if x.code == code:
        return x
    if code == BOOL:
        return differ(x, 0)
    if is_float(x.code) and not is_float(code):
        return cast(_integer_part(x), code)
    return Expression("convert", code, (x,))


def _integer_part(x: Expression) -> Expression:
    """Modulo 2^64. The processors' own conversions disagree beyond their range."""
    limits, bits = np.finfo(x.code), cast(_bits(x), "u8")
    fraction, point = limits.nmant, limits.maxexp - 1 + limits.nmant
    exponent = bit_and(shift_right(bits, fraction), 2 * limits.maxexp - 1)
    mantissa = bit_or(bit_and(bits, (1 << fraction) - 1), 1 << fraction)
    shrinks = less(exponent, point)
    distance = select(shrinks, subtract(point, exponent), subtract(exponent, point))
    within = bit_and(distance, 63)
    whole = select(shrinks, shift_right(mantissa, within), shift_left(mantissa, within))
    whole = select(less(distance, 64), whole, 0)
    return select(less(x, 0), negate(whole), whole)


def magnitude(z: Number) -> Expression:
    """Of floats. It is infinite if either part is, and otherwise only if the true value is."""
    if z.im is None:
        return absolute(z.re)
    limits, (a, b) = np.finfo(z.re.code), map(absolute, z.parts)
    # Scaling by the power of two below the larger part is exact. It and its inverse are normal.
    one = 1 << limits.nmant
    top = (2 * limits.maxexp - 2) * one
    power = bit_and(_bits(select(less(a, b), b, a)), top + one)
    power = select(less(power, one), one, select(less(top - one, power), top - one, power))
    re, im = (multiply(x, reinterpret(subtract(top, power), a.code)) for x in (a, b))
    length = multiply(
        square_root(add(multiply(re, re), multiply(im, im))), reinterpret(power, a.code)
    )
    return select(bit_or(equal(a, np.inf), equal(b, np.inf)), np.inf, length)


def from_half_bits(bits: Expression) -> Expression:
    """A float16 as a float32, for a processor that cannot convert it."""
    wide = cast(bits, "u4")
    size = bit_and(wide, 0x7FFF)
    rebias = select(less(size, 0x7C00), constant(112 << 23, "u4"), 224 << 23)
    subnormal = _bits(multiply(cast(reinterpret(size, "i4"), "f4"), 2.0**-24))
    unsigned = select(less(size, 0x400), subnormal, add(shift_left(size, 13), rebias))
    return reinterpret(bit_or(unsigned, shift_left(bit_and(wide, 0x8000), 16)), "f4")
