"""A quantile from the elements on both sides of it, as `Quantile` in select_work.hpp makes one."""

import functools

from dpreduce._core.codes import is_float, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression

# A float holds the sum of two integers of so many bits exactly.
_PIECE_BITS = {"f4": 22, "f8": 32}


def is_rounded(element: str, real: str) -> bool:
    """Whether these are integers that lose digits as floats, which shows if two of them cancel."""
    return not is_float(element) and 8 * size_of(element) > _PIECE_BITS[real]


def between(low: Expression, high: Expression, fraction: Expression) -> Expression:
    """Wide integers are cut into pieces that floats hold exactly, and each pair is interpolated."""
    real, bits = fraction.code, _PIECE_BITS[fraction.code]
    ends, pieces = (low, high), []
    for cut in reversed(range(bits, 8 * size_of(low.code) * is_rounded(low.code, real), bits)):
        rest = ex.remainder(ends[0], 1 << cut), ex.remainder(ends[1], 1 << cut)
        pieces.append((ends[0] - rest[0], ends[1] - rest[1]))
        ends = rest
    found = (_of_floats(ex.cast(a, real), ex.cast(b, real), fraction) for a, b in (*pieces, ends))
    return functools.reduce(ex.add, found)


def _of_floats(a: Expression, b: Expression, t: Expression) -> Expression:
    from_nearer_end = ex.select(t < 0.5, a + (b - a) * t, b - (b - a) * (1 - t))
    result = ex.select(ex.equal(t, 0.5), (a + b) * t, from_nearer_end)
    without_overflow = ex.select(ex.equal(t, 1), b, a * (1 - t) + b * t)
    result = ex.select(ex.equal(result - result, 0), result, without_overflow)
    return ex.select(ex.equal(t, 0) | ex.equal(a, b), a, result)
