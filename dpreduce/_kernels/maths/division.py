"""Quotients that are rounded down, and remainders, of integers and of floats."""

import math

from dpreduce._core.codes import is_float
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, fma
from dpreduce._kernels.maths import floats


def _integer_division(x: Expression, y: Expression) -> tuple[Expression, Expression]:
    """Towards zero. A divisor of zero gives zero for both, and the one overflow wraps."""
    zero = ex.equal(y, 0)
    negates = ex.equal(y, -1) if x.code[0] == "i" else zero
    divisor = ex.select(zero | negates, 1, y)
    quotient = ex.select(zero, 0, ex.select(negates, -x, ex.quotient(x, divisor)))
    return quotient, ex.remainder(x, divisor)


def _short_remainder(x: Expression, y: Expression) -> Expression:
    """Of positive floats. It is exact while the type can hold their quotient."""
    rest = fma(-ex.trunc(x / y), y, x)
    return ex.select(rest < 0, rest + y, rest)


def _is_divisible(x: Expression, y: Expression) -> Expression:
    return (x >= y) & (y > 0) & (x < math.inf)


def _shortened(x: Expression, y: Expression) -> Expression:
    """Divides by y times a power of two, which takes nearly all of a float's digits off x."""
    exponent = floats.decomposed(x, 1)[1] - (floats.fraction_bits(x.code) - 3)
    multiple = floats.scaled(floats.decomposed(y, 1)[0], exponent + floats.rounder(x.code))
    return _short_remainder(x, ex.at_least(multiple, y))


def _long_remainder(x: Expression, y: Expression) -> Expression:
    return ex.repeated(_is_divisible, _shortened, x, y)


def fmod(x: Expression, y: Expression) -> Expression:
    if not is_float(x.code):
        return _integer_division(x, y)[1]
    size, divisor = ex.absolute(x), ex.absolute(y)
    long = (size / divisor >= 2.0 ** floats.fraction_bits(x.code)) & _is_divisible(size, divisor)
    rest = ex.rarely(long, _short_remainder(size, divisor), _long_remainder, size, divisor)
    return ex.select(size < divisor, x, ex.with_sign_of(rest, x))


def _rounds_up(rest: Expression, y: Expression) -> Expression:
    return ex.differ(rest, 0) & ((rest < 0) ^ (y < 0))


def remainder(x: Expression, y: Expression) -> Expression:
    rest = fmod(x, y)
    moved = ex.select(_rounds_up(rest, y), rest + y, rest)
    return ex.with_sign_of(moved, y) if is_float(x.code) else moved


def floor_divide(x: Expression, y: Expression) -> Expression:
    """For floats it is the quotient that goes with `remainder`, as in Python."""
    rest = fmod(x, y)
    whole = (x - rest) / y if is_float(x.code) else _integer_division(x, y)[0]
    whole = ex.select(_rounds_up(rest, y), whole - 1, whole)
    if not is_float(x.code):
        return whole
    below = ex.floor(whole)
    nearest = ex.with_sign_of(ex.select(whole - below > 0.5, below + 1, below), x / y)
    return ex.select(ex.equal(y, 0), x / y, nearest)
