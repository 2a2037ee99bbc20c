"""The elementwise operations that kernels can do on complex numbers."""

import math
from collections.abc import Callable, Mapping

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
    "exp": _exp,
    "absolute": ex.magnitude,
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "equal": _both(ex.equal),
    "not_equal": _either(ex.differ),
    "isnan": _either(lambda x: ex.differ(x, x)),
    "isinf": _either(lambda x: ex.equal(ex.absolute(x), math.inf)),
    "isfinite": _both(lambda x: ex.absolute(x) < math.inf),
}
