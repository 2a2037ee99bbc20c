"""Powers and roots."""

import math

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, fma
from dpreduce._kernels.maths import floats
from dpreduce._kernels.maths.exponential import exp, exp_of_pair
from dpreduce._kernels.maths.logarithm import log, log_as_pair

# With these exponents, products and roots are as accurate as the general way.
SIMPLE_EXPONENTS = (-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4)


def power(x: Expression, y: Expression) -> Expression:
    """With the special values of C."""
    size, (high, low) = ex.absolute(x), log_as_pair(ex.absolute(x))
    high = ex.select(ex.equal(size, 0), -math.inf, ex.select(size < math.inf, high, size))
    product, product_low = floats.exact_product(high, y)
    value = ex.select(ex.equal(size, 1), 1, exp_of_pair((product, fma(low, y, product_low))))
    whole = ex.equal(ex.trunc(y), y)
    odd = whole & ex.differ(2 * ex.trunc(0.5 * y), y)
    value = ex.select(odd & ex.has_sign(x), -value, value)
    value = ex.select((x < 0) & (x > -math.inf) & ~whole, math.nan, value)
    return ex.select(ex.equal(y, 0), 1, value)


def simple_power(x: Expression, exponent: float) -> Expression:
    if exponent == int(exponent):
        return (
            1 / x / x if exponent == -2 else 1 / x if exponent == -1 else whole_power(x, exponent)
        )
    # Unlike a root, a power takes minus zero and minus infinity for positive.
    base = ex.select(x > -math.inf, x + 0, -x)
    root = ex.square_root(base)
    portable = {0.5: root, 1.5: base * root, -0.5: 1 / root, -1.5: 1 / root / base}[exponent]
    if exponent > 0 or x.code != "f4":
        return portable
    quick, tiny, huge = _by_inverse_root(x, exponent), x < 2.0**-64, x > 2.0**64
    sure = ex.select(tiny | huge, portable, quick)
    return ex.on_nvidia(ex.hopefully(quick, sure, tiny, huge), portable)


def _by_inverse_root(x: Expression, exponent: float) -> Expression:
    """Corrects the special function unit's estimate by how far its square is from 1 / x."""
    rough = ex.intrinsic("nvvm.rsqrt.approx.ftz.f", x)
    square = rough * rough
    near = rough if exponent == -0.5 else square * rough
    return fma(fma(-x, square, 1) * -exponent, near, near)


def whole_power(x: Expression, exponent: float) -> Expression:
    if exponent < 2:
        return x if exponent else ex.constant(1, x.code)
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def cbrt(x: Expression) -> Expression:
    size = ex.absolute(x)
    near = exp(log(size) * (1 / 3))
    root = fma(size / (near * near) - near, 1 / 3, near)
    return ex.select((size > 0) & (size < math.inf), ex.with_sign_of(root, x), x)
