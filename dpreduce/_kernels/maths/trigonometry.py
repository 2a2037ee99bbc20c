"""The circular functions and their inverses."""

import functools
import math
from collections.abc import Callable

from dpreduce._core.codes import size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, fma
from dpreduce._kernels.maths import floats
from dpreduce._kernels.maths.floats import PI

# Beyond these, three floats no longer hold enough of pi.
HUGE = {"f4": 2.0**17, "f8": 2.0**30}
REACH_SQUARED = 0.64  # of a reduced argument
# Takes r and the quarter turns q, of which two bits count, for x = q pi / 2 + r.
Finish = Callable[[Expression, Expression], Expression]


def _sine_term(k: int) -> float:
    return (1 if k % 2 else -1) / math.factorial(2 * k + 3)


def _cosine_term(k: int) -> float:
    return (1 if k % 2 else -1) / math.factorial(2 * k + 2)


def _arcsine_term(k: int) -> float:
    return math.comb(2 * k + 2, k + 1) * 0.25 ** (k + 1) / (2 * k + 3)


def _arctangent_term(k: int) -> float:
    return (1 if k % 2 else -1) / (2 * k + 3)


def _near_zero(r: Expression) -> tuple[Expression, Expression]:
    square = r * r
    sine = fma(r * square, floats.polynomial(square, _sine_term, 0, REACH_SQUARED, 0.5), r)
    return sine, fma(square, floats.polynomial(square, _cosine_term, 0, REACH_SQUARED, 0.5), 1)


def _sine(r: Expression, quarters: Expression) -> Expression:
    sine, cosine = _near_zero(r)
    value = ex.select(ex.equal(quarters & 1, 0), sine, cosine)
    return ex.reinterpret(ex.bits(value) ^ (quarters & 2) << 8 * size_of(r.code) - 2, r.code)


def _cosine(r: Expression, quarters: Expression) -> Expression:
    return _sine(r, quarters + 1)


def _tangent(r: Expression, quarters: Expression) -> Expression:
    (sine, cosine), even = _near_zero(r), ex.equal(quarters & 1, 0)
    return ex.select(even, sine, -cosine) / ex.select(even, cosine, sine)


def _periodic(finish: Finish, x: Expression) -> Expression:
    """Of the size of x."""
    size, rounder = ex.absolute(x), 1.5 * 2.0 ** floats.fraction_bits(x.code)
    rounded, r = fma(size, float(2 / PI), rounder), size
    for part in floats.in_parts(PI / 2, x.code, 3):
        r = fma(rounded - rounder, -part, r)
    huge = (size > HUGE[x.code]) & (size < math.inf)
    return ex.rarely(huge, finish(r, ex.bits(rounded)), functools.partial(_of_huge, finish), size)


def _of_huge(finish: Finish, x: Expression) -> Expression:
    """Payne and Hanek's reduction: only a window of the bits of 2 / pi matters to x."""
    code, word = x.code, ex.cast(ex.bits(x), "u8")
    digits = floats.fraction_bits(code)
    window, mantissa = _window(word >> digits, code), word & (1 << digits) - 1 | 1 << digits
    # Their product, in turns. Each limb has 32 bits, and the lowest comes first.
    limbs = [ex.constant(0, "u8")] * len(window)
    for first, factor in enumerate([mantissa & 0xFFFFFFFF, mantissa >> 32][: size_of(code) // 4]):
        carry = ex.constant(0, "u8")
        for k in range(first, len(limbs)):
            total = factor * window[k - first] + limbs[k] + carry
            limbs[k], carry = total & 0xFFFFFFFF, total >> 32
    quarters, beyond_half = limbs[-1] + (1 << 29) >> 30, ex.differ(limbs[-1] & 1 << 29, 0)
    limbs = [ex.select(beyond_half, ~limb, limb) for limb in limbs]
    limbs[-1] &= (1 << 30) - 1
    high = low = ex.constant(0, code)
    for k in range(2 * len(limbs)):
        piece = ex.cast(ex.cast(limbs[k // 2] >> 16 * (k % 2) & 0xFFFF, "i4"), code)
        high, lost = floats.exact_sum(piece * 2.0 ** (16 * k + 2 - 32 * len(limbs)), high)
        low += lost
    quarter, quarter_low = floats.in_parts(PI / 2, code)
    r = ex.add(*floats.pair_product((high, low), (quarter, quarter_low)))
    return finish(ex.select(beyond_half, -r, r), ex.cast(quarters, f"u{size_of(code)}"))


def _window(field: Expression, code: str) -> list[Expression]:
    """The fraction of 2^e / (2 pi), where 2^e is the last place of a float with this exponent."""
    bias, count = floats.exponent_bias(code), 3 * size_of(code) // 4
    stages = (bias // 32).bit_length()
    # The table starts with the fraction for the exponent of one.
    length = count + (1 << stages)
    number = int(2 ** (32 * length - floats.fraction_bits(code)) / (2 * PI))
    words = [ex.constant(number >> 32 * k & 0xFFFFFFFF, "u8") for k in reversed(range(length))]
    position = field - bias
    for distance in (1 << stage for stage in reversed(range(stages))):
        moves = ex.differ(position & 32 * distance, 0)
        words = [ex.select(moves, *pair) for pair in zip(words[distance:], words, strict=False)]
    shift = 32 - (position & 31)
    return [(words[k] << 32 | words[k + 1]) >> shift & 0xFFFFFFFF for k in reversed(range(count))]


def _odd(value: Expression, x: Expression) -> Expression:
    return ex.select(ex.has_sign(x), -value, value)


def sin(x: Expression) -> Expression:
    return _odd(_periodic(_sine, x), x)


def cos(x: Expression) -> Expression:
    return _periodic(_cosine, x)


def tan(x: Expression) -> Expression:
    return _odd(_periodic(_tangent, x), x)


def _from(turns: float, angle: Expression) -> Expression:
    """So many half turns, less the angle."""
    high, low = floats.in_parts(PI / int(1 / turns), angle.code)
    return high - (angle - low)


def _small_arcsine(x: Expression) -> tuple[Expression, Expression]:
    """Whether the size of x is over a half, and its arcsine or else half of its arccosine."""
    size = ex.absolute(x)
    large = size > 0.5
    square = ex.select(large, 0.5 * (1 - size), size * size)
    root = ex.select(large, ex.square_root(square), size)
    return large, fma(root * square, floats.polynomial(square, _arcsine_term, 0, 0.25, 1), root)


def arcsin(x: Expression) -> Expression:
    large, angle = _small_arcsine(x)
    return ex.with_sign_of(ex.select(large, _from(0.5, 2 * angle), angle), x)


def arccos(x: Expression) -> Expression:
    large, angle = _small_arcsine(x)
    outer = ex.select(x < 0, _from(1, 2 * angle), 2 * angle)
    return ex.select(large, outer, _from(0.5, ex.with_sign_of(angle, x)))


def arctan2(y: Expression, x: Expression) -> Expression:
    rise, run = ex.absolute(y), ex.absolute(x)
    steep = rise > run
    slope = ex.select(steep, run, rise) / ex.select(steep, rise, run)
    diagonal = ex.select(ex.equal(rise, 0), rise, 1)  # also for two infinities
    slope = ex.select(ex.equal(rise, run), diagonal, slope)
    turned = slope > 0.5
    small = ex.select(turned, (1 - slope) / (1 + slope), slope)
    square = small * small
    angle = fma(small * square, floats.polynomial(square, _arctangent_term, 0, 0.25, 1), small)
    for reflects, turns in (turned, 0.25), (steep, 0.5), (ex.has_sign(x), 1):
        angle = ex.select(reflects, _from(turns, angle), angle)
    return ex.with_sign_of(angle, y)


def arctan(x: Expression) -> Expression:
    return arctan2(x, ex.constant(1, x.code))
