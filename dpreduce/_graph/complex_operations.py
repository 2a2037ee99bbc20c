"""The elementwise operations that kernels can do on complex numbers."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.maths import exponential, trigonometry


def _by_parts(function: Callable[..., Expression]) -> Callable[..., Number]:
    return lambda *z: Number(*map(function, *(x.parts for x in z)))


def _either(test: Callable[..., Expression]) -> Callable[..., Expression]:
    return lambda *z: ex.bit_or(*_by_parts(test)(*z).parts)


def _both(test: Callable[..., Expression]) -> Callable[..., Expression]:
    return lambda *z: ex.bit_and(*_by_parts(test)(*z).parts)


def _multiply(x: Number, y: Number) -> Number:
    (a, b), (c, d) = x.parts, y.parts
    return Number(a * c - b * d, a * d + b * c)


def _divide(x: Number, y: Number) -> Number:
    """Smith's way, which does not square the divisor."""
    (a, b), (c, d) = x.parts, y.parts
    wide, zero = ex.absolute(c) >= ex.absolute(d), ex.equal(c, 0) & ex.equal(d, 0)
    larger, smaller = ex.select(wide, c, d), ex.select(wide, d, c)
    ratio = smaller / larger
    divisor = ex.select(zero, 0, larger + smaller * ratio)
    re = ex.select(zero, a, ex.select(wide, a + b * ratio, a * ratio + b))
    im = ex.select(zero, b, ex.select(wide, b - a * ratio, b * ratio - a))
    return Number(re / divisor, im / divisor)


def _absolute(z: Number) -> Expression:
    """Only parts whose squares could overflow or underflow are scaled. Zero and NaN are not rare,
    and need no scaling."""
    (a, b), limits = map(ex.absolute, z.parts), np.finfo(z.re.code)
    square, large = a * a + b * b, 2.0 ** (limits.maxexp // 2 - 1)
    lost = (a > large) | (b > large) | (square < float(limits.tiny / limits.eps)) & (a + b > 0)
    return ex.rarely(lost, ex.square_root(square), lambda *x: ex.magnitude(Number(*x)), a, b)


def _reciprocal(z: Number) -> Number:
    a, b = z.parts
    wide = ex.absolute(a) >= ex.absolute(b)
    larger, smaller = ex.select(wide, a, b), ex.select(wide, b, a)
    ratio = smaller / larger
    divisor = larger + smaller * ratio
    return Number(ex.select(wide, 1, ratio) / divisor, ex.select(wide, -ratio, -1) / divisor)


def whole_power(z: Number, exponent: float) -> Number:
    """With NumPy's products in NumPy's order, as they decide which parts are infinite or NaN."""
    (a, b), count = z.parts, abs(int(exponent))
    found = one = Number(ex.constant(1, a.code), ex.constant(0, a.code))
    if 0 <= exponent <= 3:
        return functools.reduce(_multiply, [z] * count) if count else one
    for bit in range(count.bit_length()):
        found, z = _multiply(found, z) if count >> bit & 1 else found, _multiply(z, z)
    if exponent > 0:
        return found
    is_zero = ex.equal(a, 0) & ex.equal(b, 0)
    return Number(*(ex.select(is_zero, math.nan, x) for x in _divide(one, found).parts))


def _square_root(z: Number) -> Number:
    """With the special values of C. Scaling keeps the sum below from overflow and underflow."""
    (a, b), limits = z.parts, np.finfo(z.re.code)
    size, lift = ex.at_least(ex.absolute(a), ex.absolute(b)), float(4 / limits.eps)
    huge, tiny = size > float(limits.max / 4), size < float(limits.tiny) * lift

    def scale(power: int) -> Expression:
        return ex.select(huge, 0.5**power, ex.select(tiny, ex.constant(lift**power, a.code), 1))

    re, im = a * scale(2), b * scale(2)
    larger = ex.square_root(0.5 * (ex.absolute(re) + ex.magnitude(Number(re, im)))) * scale(-1)
    endless = ex.equal(ex.absolute(b), math.inf)
    larger = ex.select(endless, math.inf, larger)
    smaller = ex.select(endless | ex.equal(larger, 0), larger, ex.absolute(b) / (2 * larger))
    re, im = ex.select(a < 0, smaller, larger), ex.select(a < 0, larger, smaller)
    return Number(re, ex.with_sign_of(im, b))


def _exp(z: Number) -> Number:
    """With the special values of C. A large size comes as two factors, or it could overflow."""
    x, y = z.parts
    large, endless = x > 64, ex.equal(ex.absolute(x), math.inf) & ~(ex.absolute(y) < math.inf)
    size = exponential.exp(ex.select(large, 0.5 * x, x))
    re, im = (
        factor * size * ex.select(large, size, 1)
        for factor in (trigonometry.cos(y), trigonometry.sin(y))
    )
    im = ex.select(endless & (x < 0), 0, im)
    return Number(ex.select(endless, size, re), ex.select(ex.equal(y, 0), y, im))


TABLE: Mapping[str, Callable[..., Number | Expression]] = {
    "add": _by_parts(ex.add),
    "subtract": _by_parts(ex.subtract),
    "negative": _by_parts(ex.negate),
    "rint": _by_parts(ex.rint),
    "positive": lambda z: z,
    "conjugate": lambda z: Number(z.re, -z.im),
    "multiply": _multiply,
    "square": lambda z: _multiply(z, z),
    "divide": _divide,
    "reciprocal": _reciprocal,
    "sqrt": _square_root,
    "exp": _exp,
    "absolute": _absolute,
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "equal": _both(ex.equal),
    "not_equal": _either(ex.differ),
    "isnan": _either(lambda x: ex.differ(x, x)),
    "isinf": _either(lambda x: ex.equal(ex.absolute(x), math.inf)),
    "isfinite": _both(lambda x: ex.absolute(x) < math.inf),
}
