"""The error function and its complement.

erfc(x) is exp(-x^2) (1 + excess) / (1 + 2x), where the excess stays between 0 and 0.3. That is a
polynomial in (x - CENTRE) / (x + CENTRE), which maps all of x's range into [-1, 1].
"""

import decimal
import functools
import math
from decimal import Decimal

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, fma
from dpreduce._kernels.maths import floats
from dpreduce._kernels.maths.exponential import exp, exp_of_pair

CENTRE = 4
ERF_IS_ONE, ERFC_IS_ZERO = {"f4": 4.0, "f8": 6.0}, {"f4": 10.25, "f8": 27.5}  # from here on
_DIGITS = 400  # the series of the excess loses 330 of them at the end of the range


def _erf_term(k: int) -> float:
    """The coefficient of x^2k in the series of erf(x) / x - 1."""
    return 2 / math.sqrt(math.pi) * (-1.0) ** k / (math.factorial(k) * (2 * k + 1)) - (k == 0)


def _mapped(x: float) -> float:
    return (x - CENTRE) / (x + CENTRE)


def _exact_excess(mapped: Decimal, root_of_pi: Decimal) -> Decimal:
    """exp(x^2) erfc(x) is the sum of (-x)^k / gamma(k / 2 + 1)."""
    x = CENTRE * (1 + mapped) / (1 - mapped)
    square, even, odd, total, k = 2 * x * x, Decimal(1), -2 * x / root_of_pi, Decimal(0), 2
    while even > 1e-60:
        total += even + odd
        even, odd, k = even * square / k, odd * square / (k + 1), k + 2
    return total * (1 + 2 * x) - 1


@functools.cache
def _excess_terms() -> list[float]:
    """The power series of the excess converges too slowly. These are the terms of the polynomial
    that meets it at Chebyshev's points, by Newton's divided differences."""
    count, half = floats.SERIES_TERMS, (_mapped(ERFC_IS_ZERO["f8"]) + 1) / 2
    with decimal.localcontext(decimal.Context(_DIGITS, traps=[])):
        root_of_pi = (Decimal(floats.PI.numerator) / floats.PI.denominator).sqrt()
        angles = (math.pi * (k + 0.5) / count for k in range(count))
        points = [Decimal(half * (1 + math.cos(angle)) - 1) for angle in angles]
        differences = [_exact_excess(point, root_of_pi) for point in points]
        for order in range(1, count):
            for k in reversed(range(order, count)):
                rise = differences[k] - differences[k - 1]
                differences[k] = rise / (points[k] - points[k - order])
        terms: list[Decimal] = []
        for point, difference in zip(points[::-1], differences[::-1], strict=True):
            pairs = zip([difference, *terms], [*terms, Decimal(0)], strict=True)
            terms = [raised - point * own for raised, own in pairs]
    return list(map(float, terms))


def _excess_term(k: int) -> float:
    return _excess_terms()[k]


def _scaled_tail(x: Expression, low: float, high: float, ulps: float) -> Expression:
    """exp(x^2) erfc(x), from low to high. One division serves both quotients, and the second is
    then corrected by its remainder."""
    shifted, divisor = x + CENTRE, fma(x, 2, 1)
    common = 1 / (shifted * divisor)
    mapped, inverse = fma(2 * x, common * divisor, -1), common * shifted
    excess = floats.polynomial(mapped, _excess_term, _mapped(low), _mapped(high), ulps)
    rough = fma(excess, inverse, inverse)
    return fma(fma(fma(-rough, x, 0.5), 2, excess - rough), inverse, rough)


def erf(x: Expression) -> Expression:
    end = ERF_IS_ONE[x.code]
    size = ex.at_most(ex.absolute(x), end)
    near = fma(floats.polynomial(size * size, _erf_term, 0, 1, 1), size, size)
    far = fma(-exp(-(size * size)), _scaled_tail(size, 1, end, 8), 1)
    return ex.with_sign_of(ex.select(size < 1, near, far), x)


def erfc(x: Expression) -> Expression:
    end = ERFC_IS_ZERO[x.code]
    size = ex.at_most(ex.absolute(x), end)
    tail = _scaled_tail(size, 0, end, 0.5) * exp_of_pair(floats.exact_product(-size, size))
    return ex.select(x < 0, 2 - tail, tail)
