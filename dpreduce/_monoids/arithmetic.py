"""What several operators compute with: totals that carry their rounding error, and scaling."""

import math
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import is_float, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Operand
from dpreduce._kernels.maths.floats import exponent_bias, fraction_bits


def is_nan(x: Expression) -> Expression:
    return ex.differ(x, x)


def is_finite(x: Expression) -> Expression:
    return ex.absolute(x) < math.inf


def finite_or_zero(error: Expression) -> Expression:
    """Once a total is infinite its error is meaningless, and would turn the total into NaN."""
    return ex.select(is_finite(error), error, 0)


def one_if(test: Expression, code: str) -> Expression:
    return ex.select(test, ex.constant(1, code), 0)


def chosen(
    test: Expression, a: tuple[Operand, ...], b: tuple[Operand, ...]
) -> tuple[Expression, ...]:
    return tuple(ex.select(test, x, y) for x, y in zip(a, b, strict=True))


def worst(code: str, *, largest: bool) -> Expression:
    """The value that beats no other."""
    low, high = (
        (-math.inf, math.inf) if is_float(code) else (np.iinfo(code).min, np.iinfo(code).max)
    )
    return ex.constant(low if largest else high, code)


def count_as(count: Expression, real: str) -> Expression:
    """Processors convert vectors of 32-bit integers quickly, and wider ones lane by lane."""
    if is_float(count.code):
        return count
    high, low = (ex.cast(ex.cast(x, "i4"), real) for x in (count >> 24, count & 0xFFFFFF))
    return high * 2.0**24 + low


def degrees_of_freedom(count: Expression, ddof: Expression) -> Expression:
    """NaN unless they are positive."""
    return ex.select((count > 0) & (count > ddof), count - ddof, math.nan)


class Total(NamedTuple):
    """A float, and what rounding has taken from it."""

    high: Expression
    low: Expression

    @classmethod
    def of(cls, x: Expression) -> "Total":
        return cls(x, ex.constant(0, x.code))

    @property
    def value(self) -> Expression:
        return self.high + self.low

    def plus_finite(self, term: Expression) -> "Total":
        """Kahan's step."""
        corrected = term + self.low
        high = self.high + corrected
        return Total(high, corrected - (high - self.high))

    def plus(self, term: Expression) -> "Total":
        high, low = self.plus_finite(term)
        return Total(high, finite_or_zero(low))

    def plus_total(self, other: "Total") -> "Total":
        """With Knuth's two-sum, as either may be the larger."""
        high = self.high + other.high
        from_other = high - self.high
        error = (self.high - (high - from_other)) + (other.high - from_other)
        return Total(high, self.low).plus(finite_or_zero(error) + other.low)

    def times(self, factor: Expression) -> "Total":
        return Total(self.high * factor, self.low * factor)


class Binade(NamedTuple):
    """The power of two at or below a magnitude, kept where both it and its inverse are normal."""

    word: Expression  # its bits

    @classmethod
    def of(cls, x: Expression) -> "Binade":
        one, bias = 1 << fraction_bits(x.code), exponent_bias(x.code)
        field = ex.reinterpret(x, f"i{size_of(x.code)}") & (2 * bias + 1) * one
        return cls(ex.at_most(ex.at_least(field, one), (2 * bias - 1) * one))

    @property
    def real(self) -> str:
        return f"f{size_of(self.word.code)}"

    @property
    def unit(self) -> Expression:
        return ex.reinterpret(self.word, self.real)

    @property
    def inverse(self) -> Expression:
        top = 2 * exponent_bias(self.real) << fraction_bits(self.real)
        return ex.reinterpret(top - self.word, self.real)

    @property
    def exponent(self) -> Expression:
        field = ex.cast(ex.bits(self.word) >> fraction_bits(self.real), "i4")
        return field - exponent_bias(self.real)


def times_power_of_two(x: Expression, exponent: Expression) -> Expression:
    """For any integer exponent. Three normal factors reach from any float to beyond all others."""
    bias, fraction = exponent_bias(x.code), fraction_bits(x.code)
    limit = 3 * (bias - 1)
    left = ex.cast(ex.at_most(ex.at_least(exponent, -limit), limit), "i4")
    steps = []
    for _ in range(3):
        steps.append(ex.at_most(ex.at_least(left, 1 - bias), bias - 1))
        left -= steps[-1]
    # The largest step comes last, so that only the last product can be subnormal.
    for step in reversed(steps):
        x *= ex.reinterpret(ex.cast(step + bias, f"u{size_of(x.code)}") << fraction, x.code)
    return x
