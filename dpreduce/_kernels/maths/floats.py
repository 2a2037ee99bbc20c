"""Polynomials, constants to many digits, and the parts of a float."""

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Operand, fma

# A number as the sum of two floats, of which the second is far smaller.
Pair = tuple[Expression, Expression]
SERIES_TERMS = 40
_PRECISION = 1 << 1400  # the largest float64 times 2 / pi still has 300 good bits after the point


def _odd_series(inverse: int, sign: int) -> Fraction:
    """atanh(1 / inverse), or with a negative sign atan."""
    total, power, k = 0, _PRECISION // inverse, 0
    while power:
        total += sign**k * (power // (2 * k + 1))
        power, k = power // inverse**2, k + 1
    return Fraction(total, _PRECISION)


PI = 16 * _odd_series(5, -1) - 4 * _odd_series(239, -1)
LN2 = 2 * _odd_series(3, 1)
LN10 = 3 * LN2 + 2 * _odd_series(9, 1)


def fraction_bits(code: str) -> int:
    return int(np.finfo(code).nmant)


def exponent_bias(code: str) -> int:
    return int(np.finfo(code).maxexp) - 1


@functools.cache
def in_parts(number: Fraction, code: str, count: int = 2) -> tuple[float, ...]:
    """Floats of this type, each as near as can be to what those before it leave."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(np.array(float(number - sum(map(Fraction, parts))), code)))
    return tuple(parts)


def polynomial(
    x: Expression, term: Callable[[int], float], low: float, high: float, ulps: float
) -> Expression:
    """The sum of term(k) * x^k, from low to high, with an error of so many ulps of a half."""
    *lower, top = _economised(term, low, high, ulps * 2.0 ** -(fraction_bits(x.code) + 1))
    value = ex.constant(top, x.code)
    for coefficient in reversed(lower):
        value = fma(value, x, coefficient)
    return value


@functools.cache
def _economised(
    term: Callable[[int], float], low: float, high: float, tolerance: float
) -> Sequence[float]:
    """Cancels the highest power with a Chebyshev polynomial, for as long as the error allows."""
    middle, quarter = (low + high) / 2, (high - low) / 4
    monic = [[1.0], [-middle, 1.0]]
    while len(monic) < SERIES_TERMS:
        last, before = [*monic[-1], 0.0], [*monic[-2], 0.0, 0.0]
        scale = quarter**2 * (2 if len(monic) == 2 else 1)
        rows = zip([0.0, *monic[-1]], last, before, strict=True)
        monic.append([raised - middle * own - scale * earlier for raised, own, earlier in rows])
    series = [term(k) for k in range(SERIES_TERMS)]
    while (tolerance := tolerance - 2 * abs(series[-1]) * quarter ** (len(series) - 1)) > 0:
        top = series.pop()
        series = [own - top * x for own, x in zip(series, monic[len(series)], strict=False)]
    return series


def exact_sum(a: Expression, b: Expression) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def ordered_sum(larger: Operand, smaller: Expression) -> Pair:
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_product(a: Expression, b: Operand) -> Pair:
    product = a * b
    return product, fma(a, b, -product)


def pair_product(a: Pair, b: tuple[Operand, Operand]) -> Pair:
    high, low = exact_product(a[0], b[0])
    return high, fma(a[0], b[1], fma(a[1], b[0], low))


def rounder(code: str) -> float:
    """Adding it rounds to an integer n, and leaves n + 2 * bias in the sum's last bits."""
    return 1.5 * 2.0 ** fraction_bits(code) + 2 * exponent_bias(code)


def factors(rounded: Expression) -> tuple[Expression, Expression]:
    """2^n, given n + rounder. As two factors, it can overflow and be subnormal."""
    word, shift, code = ex.bits(rounded), fraction_bits(rounded.code), rounded.code
    half = word >> 1
    return ex.reinterpret(half << shift, code), ex.reinterpret(word - half << shift, code)


def scaled(x: Expression, rounded: Expression) -> Expression:
    first, second = factors(rounded)
    return x * first * second


def decomposed_normal(x: Expression, least: float) -> tuple[Expression, Expression]:
    """As `decomposed` for a float32, but with k times 2^23. If x is not positive and normal, k is
    beyond 125 either way."""
    whole = ex.bits(x) - ex.bits_of(least, "f4") & 0xFF800000
    return ex.reinterpret(ex.bits(x) - whole, "f4"), ex.cast(ex.reinterpret(whole, "i4"), "f4")


def decomposed(x: Expression, least: float) -> tuple[Expression, Expression]:
    """A positive float as m * 2^k, with m from `least` to twice that. Both are floats."""
    code, shift, bias = x.code, fraction_bits(x.code), exponent_bias(x.code)
    subnormal, start = x < 2.0 ** (1 - bias), ex.bits_of(least, code)
    word = ex.bits(ex.select(subnormal, x * 2.0 ** (shift + 1), x)) + ((bias << shift) - start)
    field = ex.reinterpret(word >> shift | ex.bits_of(2.0**shift, code), code)
    offset = ex.select(
        subnormal, ex.constant(2.0**shift + bias + shift + 1, code), 2.0**shift + bias
    )
    return ex.reinterpret((word & (1 << shift) - 1) + start, code), field - offset
