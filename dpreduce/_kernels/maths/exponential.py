"""Exponentials, and the hyperbolic functions."""

import math

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, fma
from dpreduce._kernels.maths import floats
from dpreduce._kernels.maths.floats import LN2, Pair

REACH = 0.3475  # of a reduced argument: half of ln 2, and a margin
SATURATED = 40.0  # exp(-x) is lost beside 1


def _term(k: int) -> float:
    return 1 / math.factorial(k + 2)


def _beyond_linear(r: Expression, ulps: float) -> Expression:
    """(exp(r) - 1 - r) / r^2."""
    return floats.polynomial(r, _term, -REACH, REACH, ulps)


def _clamped(x: Expression, unit: float) -> Expression:
    """To where 2^(x / unit) has just become zero, or infinite even when halved."""
    bias, digits = floats.exponent_bias(x.code), floats.fraction_bits(x.code)
    return ex.at_most(ex.at_least(x, -(bias + digits + 3) * unit), (bias + 3) * unit)


def _reduced(x: Expression) -> tuple[Expression, Expression, Expression]:
    """With x = n ln 2 + r: n + rounder, n, and r without the second part of ln 2."""
    rounded = fma(x, float(1 / LN2), floats.rounder(x.code))
    n = rounded - floats.rounder(x.code)
    return rounded, n, fma(n, -floats.in_parts(LN2, x.code)[0], x)


def _remainder(x: Expression) -> tuple[Expression, Expression]:
    rounded, n, r = _reduced(x)
    return rounded, fma(n, -floats.in_parts(LN2, x.code)[1], r)


def _near_zero(r: Expression) -> Expression:
    return fma(fma(_beyond_linear(r, 6), r, 1), r, 1)


def _scaled_without_underflow(
    near_one: Expression, rounded: Expression, x: Expression
) -> Expression:
    """A multiplication that underflows stalls an Intel CPU. So a subnormal result is made as the
    fraction of a number from 1 to 2, which has the same bits."""
    lowest = floats.exponent_bias(x.code) - 1
    lift = ex.select(x < -(lowest + 2**-10) * float(LN2), ex.constant(1, x.code), 0)
    first, second = floats.factors(fma(lift, lowest, rounded))
    return ex.reinterpret(ex.bits(fma(near_one * first, second, lift)) - ex.bits(lift), x.code)


def exp(x: Expression) -> Expression:
    rounded, r = _remainder(_clamped(x, float(LN2)))
    portable = _scaled_without_underflow(_near_zero(r), rounded, x)
    return ex.on_nvidia(_by_special_function_unit(x), portable) if x.code == "f4" else portable


def _by_special_function_unit(x: Expression) -> Expression:
    high, low = floats.in_parts(1 / LN2, "f4")
    # The exponent is from -126 to 127. A multiplication can clamp its result from 0 to 1 for free.
    share = ex.intrinsic("nvvm.saturate.f", fma(x, high / 253, 126 / 253))
    rounded = fma(share, 253, 1.5 * 2**23 + 1)
    fraction = fma(x, low, fma(x, high, 1.5 * 2**23 + 127 - rounded))
    power = ex.intrinsic("nvvm.ex2.approx.ftz.f", fraction)
    return power * ex.reinterpret(ex.bits(rounded) << 23, "f4")


def exp_of_pair(x: Pair) -> Expression:
    """It is so near that a result which the type can hold is exact."""
    clamped = _clamped(x[0], float(LN2))
    rounded, n, r = _reduced(clamped)
    low = fma(n, -floats.in_parts(LN2, r.code)[1], ex.select(ex.equal(clamped, x[0]), x[1], 0))
    r, low = floats.exact_sum(r, low)
    high, rest = floats.ordered_sum(1, r)
    return floats.scaled(high + fma(r * r, _beyond_linear(r, 0.5), fma(low, high, rest)), rounded)


def exp2(x: Expression) -> Expression:
    x = _clamped(x, 1)
    rounded = x + floats.rounder(x.code)
    fraction = x - (rounded - floats.rounder(x.code))
    return floats.scaled(_near_zero(fraction * float(LN2)), rounded)


def _moderate_expm1(x: Expression) -> Expression:
    rounded, r = _remainder(x)
    power = floats.scaled(ex.constant(1, x.code), rounded)
    return fma(power, fma(r * r, _beyond_linear(r, 1), r), power - 1)


def expm1(x: Expression) -> Expression:
    moderate = _moderate_expm1(ex.at_least(x, -SATURATED))
    return ex.rarely(x > SATURATED, ex.with_sign_of(moderate, x), exp, x)


def _half_exp(x: Expression) -> Expression:
    rounded, r = _remainder(_clamped(x, float(LN2)))
    return floats.scaled(_near_zero(r), rounded - 1)


def sinh(x: Expression) -> Expression:
    size = ex.absolute(x)
    grown = _moderate_expm1(size)
    moderate = 0.5 * (grown + grown / (grown + 1))
    return ex.with_sign_of(ex.rarely(size > SATURATED, moderate, _half_exp, size), x)


def cosh(x: Expression) -> Expression:
    half = _half_exp(ex.absolute(x))
    return half + 0.25 / half


def tanh(x: Expression) -> Expression:
    grown = _moderate_expm1(ex.at_most(2 * ex.absolute(x), SATURATED))
    return ex.with_sign_of(grown / (grown + 2), x)
