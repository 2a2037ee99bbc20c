"""Logarithms, and the inverse hyperbolic functions."""

import math
from fractions import Fraction

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, fma
from dpreduce._kernels.maths import floats
from dpreduce._kernels.maths.exponential import exp
from dpreduce._kernels.maths.floats import LN2, LN10, Pair

LEAST = math.sqrt(0.5)  # of a mantissa
RATIO_SQUARED = 0.0295  # the most that ((m - 1) / (m + 1))^2 can then be


def _log1p_term(k: int) -> float:
    return (1 if k % 2 else -1) / (k + 2)


def _atanh_term(k: int) -> float:
    return 2 / (2 * k + 3)


def _later_atanh_term(k: int) -> float:
    return _atanh_term(k + 1)


def _log1p_series(f: Expression) -> Expression:
    return floats.polynomial(f, _log1p_term, LEAST - 1, 2 * LEAST - 1, 4)


def _beyond_linear(f: Expression) -> Expression:
    """log(1 + f) - f. For float64 the plain series is longer than a division and that of atanh."""
    if f.code == "f4":
        return f * f * _log1p_series(f)
    ratio = f / (2 + f)
    square = ratio * ratio
    return ratio * fma(square, floats.polynomial(square, _atanh_term, 0, RATIO_SQUARED, 8), -f)


def _with_special_values(x: Expression, logarithm: Expression) -> Expression:
    usual = ex.select(x < math.inf, logarithm, x)
    return ex.select(
        x > 0, usual, ex.select(ex.equal(x, 0), ex.constant(-math.inf, x.code), math.nan)
    )


def _of_parts(m: Expression, k: Expression, unit: float = 1) -> Expression:
    """The natural logarithm of m * 2^(k * unit), for a mantissa m near one."""
    f, step = m - 1, float(LN2) * unit
    if f.code != "f4":
        return fma(k, step, f + _beyond_linear(f))
    return fma(k, step, fma(f * f, _log1p_series(f), f))


def log(x: Expression) -> Expression:
    sure = _with_special_values(x, _of_parts(*floats.decomposed(x, LEAST)))
    if x.code != "f4":
        return sure
    m, k = floats.decomposed_normal(x, LEAST)
    return ex.hopefully(_of_parts(m, k, 2.0**-23), sure, ex.absolute(k) > 125 * 2.0**23)


def log1p(x: Expression) -> Expression:
    whole = 1 + x
    m, k = floats.decomposed(whole, LEAST)
    rest = x - (whole - 1)
    lost = rest / whole
    if x.code == "f4":  # it is so small that a rough quotient will do
        lost = ex.on_nvidia(rest * ex.intrinsic("nvvm.rcp.approx.ftz.f", whole), lost)
    logarithm = fma(k, float(LN2), m - 1 + (_beyond_linear(m - 1) + lost))
    return _with_special_values(whole, ex.with_sign_of(logarithm, x))


def log_as_pair(x: Expression) -> Pair:
    """Of a positive, finite number, to about 11 more bits than the type has."""
    m, k = floats.decomposed(x, LEAST)
    below, below_low = floats.exact_sum(m, ex.constant(1, x.code))
    inverse = 1 / below
    high = (m - 1) * inverse
    ratio = floats.ordered_sum(high, fma(-high, below_low, fma(-high, below, m - 1)) * inverse)
    square = floats.pair_product(ratio, ratio)
    later = square[0] * floats.polynomial(square[0], _later_atanh_term, 0, RATIO_SQUARED, 1)
    third, third_low = floats.in_parts(Fraction(2, 3), x.code)
    factor, factor_low = floats.ordered_sum(third, later)
    tail = floats.pair_product(floats.pair_product(square, ratio), (factor, factor_low + third_low))
    mantissa, mantissa_low = floats.ordered_sum(2 * ratio[0], tail[0])
    ln2, ln2_low = floats.in_parts(LN2, x.code)
    whole, whole_low = floats.exact_product(k, ln2)
    total, total_low = floats.ordered_sum(whole, mantissa)
    lows = fma(k, ln2_low, whole_low) + (fma(2, ratio[1], tail[1]) + mantissa_low)
    return floats.ordered_sum(total, total_low + lows)


def log2(x: Expression) -> Expression:
    m, k = floats.decomposed(x, LEAST)
    scale = float(1 / LN2)
    return _with_special_values(x, k + fma(m - 1, scale, _beyond_linear(m - 1) * scale))


def log10(x: Expression) -> Expression:
    """Programs round it down, so it is exact for powers of ten."""
    scale, scale_low = floats.in_parts(1 / LN10, x.code)
    high, low = floats.pair_product(log_as_pair(x), (scale, scale_low))
    return _with_special_values(x, high + low)


def logaddexp(x: Expression, y: Expression) -> Expression:
    apart = ex.select(x < y, y, x) + log1p(exp(-ex.absolute(x - y)))
    return ex.select(ex.equal(x, y), x + float(LN2), apart)


def _area(size: Expression, less_one: Expression) -> Expression:
    """log1p(less_one), which for a huge size is log(2 * size) and must not overflow."""
    huge = size > 2.0 ** (floats.fraction_bits(size.code) + 2)
    doubling = ex.select(huge, ex.constant(float(LN2), size.code), 0)
    return log1p(ex.select(huge, size, less_one)) + doubling


def arcsinh(x: Expression) -> Expression:
    size = ex.absolute(x)
    return ex.with_sign_of(_area(size, size + x * x / (1 + ex.square_root(fma(x, x, 1)))), x)


def arccosh(x: Expression) -> Expression:
    over = x - 1
    return ex.select(x < 1, math.nan, _area(x, over + ex.square_root(fma(over, over, 2 * over))))


def arctanh(x: Expression) -> Expression:
    size = ex.absolute(x)
    return ex.with_sign_of(0.5 * log1p(2 * size / (1 - size)), x)
