"""Sums of exponentials and of powers, which overflow or underflow only if their result does."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.generated.monoid import Monoid, Sample, State, pairwise
from dpreduce._kernels.maths.exponential import exp
from dpreduce._kernels.maths.floats import LN2, in_parts
from dpreduce._kernels.maths.logarithm import log
from dpreduce._monoids.arithmetic import (
    Binade,
    Total,
    chosen,
    finite_or_zero,
    is_finite,
    is_nan,
    times_power_of_two,
)


@dataclass(frozen=True)
class LogSumExp(Monoid):
    """A finite level near the largest value, and the total of e^(value - level). The value at that
    level adds exactly 1, apart from the others, so a result near 0 keeps its digits."""

    code: str

    @property
    def identity(self) -> State:
        return ex.constant(float(np.finfo(self.code).min), self.code), *[
            ex.constant(0, self.code)
        ] * 2

    def merged(self, early: State, late: State) -> State:
        # Only in steps above 1: following slowly rising values would round the total every time.
        gap = late[0] - early[0]
        rises = gap > 1
        level, *total = chosen(rises, late, early)
        lower = Total(*chosen(rises, early[1:], late[1:])).value
        return level, *Total(*total).plus(lower * exp(ex.select(rises, -gap, gap)))

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        others = []

        def knock_out(a: Expression, b: Expression) -> Expression:
            """A NaN may win or lose, but is never lost."""
            others.append(ex.select(b < a, b, a))
            return ex.select(a > b, a, b)

        peak = pairwise([x for (x,) in samples], knock_out)
        top = ex.at_most(peak, float(np.finfo(self.code).max))
        rises = top - state[0] > 1
        level = ex.select(rises, top, state[0])
        added = exp(ex.select(rises, state[0], peak) - level)
        added *= ex.select(rises, Total(*state[1:]).value, 1)
        if others:
            added += pairwise([exp(x - level) for x in others], ex.add)
        # The peak's own term is infinite if the peak is.
        return level, *Total(*chosen(rises, (1 + (peak - top), 0), state[1:])).plus(added)

    @staticmethod
    def result(state: State) -> Expression:
        level, high, low = state
        return level + (log(high) + finite_or_zero(low / high))

    @staticmethod
    def level_and_sum(state: State) -> list[Number]:
        return [Number(state[0]), Number(Total(*state[1:]).value)]


@dataclass(frozen=True)
class Hypot(Monoid):
    """The largest magnitude that is not NaN, and the total of squares in units of its binade."""

    code: str

    @property
    def identity(self) -> State:
        return (ex.constant(0, self.code),) * 3

    def merged(self, early: State, late: State) -> State:
        peak = ex.at_least(early[0], late[0])
        return peak, *self._in_units(early, peak).plus_total(self._in_units(late, peak))

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        peak = functools.reduce(ex.at_least, (ex.absolute(x) for (x,) in samples), self.identity[0])
        peak = ex.at_least(state[0], peak)
        scaled = [x * Binade.of(peak).inverse for (x,) in samples]
        return peak, *self._in_units(state, peak).plus(pairwise([x * x for x in scaled], ex.add))

    @staticmethod
    def _in_units(state: State, peak: Expression) -> Total:
        factor = Binade.of(state[0]).unit * Binade.of(peak).inverse
        return Total(*state[1:]).times(factor).times(factor)

    @staticmethod
    def result(state: State, *, infinity_wins: bool) -> Expression:
        peak, *total = state
        norm = ex.square_root(Total(*total).value) * Binade.of(peak).unit
        return ex.select(ex.equal(peak, math.inf), peak, norm) if infinity_wins else norm


@dataclass(frozen=True)
class PowerNorm(Monoid):
    """(sum of x^p)^(1 / p), for any finite p but zero. A sample is a magnitude and p.

    Powers are kept relative to a finite level near the one that counts most. A state is that level
    as 2^exponent * e^rest, the total of (x / level)^p, and p.
    """

    code: str
    batch = 1

    @property
    def identity(self) -> State:
        return (ex.constant(0, self.code),) * 5

    def lifted(self, sample: Sample) -> State:
        x, power = sample
        is_ordinary, binade = (x > 0) & is_finite(x), Binade.of(x)
        # A subnormal x gives a small but normal number here.
        rest = log(ex.select(is_ordinary, x * binade.inverse, 1))
        is_huge = ex.equal(x, 0) ^ (power > 0)
        special = ex.select(is_nan(x), x, ex.select(is_huge, ex.constant(math.inf, x.code), 0))
        total = Total.of(ex.select(is_ordinary, 1, special))
        return ex.cast(binade.exponent, x.code), rest, *total, power

    def merged(self, early: State, late: State) -> State:
        added, is_empty = Total(*late[2:4]).value, ex.equal(early[2], 0)
        power = ex.select(ex.equal(early[4], 0), late[4], early[4])
        rise = ((late[0] - early[0]) * float(LN2) + (late[1] - early[1])) * power
        rise = ex.select(is_empty | ex.equal(added, 0), 0, rise)
        rises = is_empty | (rise > 1)
        # Never zero, which would turn an infinite total into NaN.
        ratio = ex.at_least(exp(ex.select(rises, -rise, rise)), 2.0**-80)
        total = Total(*early[2:4]).times(ex.select(rises, ratio, 1))
        total = total.plus(ex.select(rises, added, added * ratio))
        return *chosen(rises, late[:2], early[:2]), *total, power

    @staticmethod
    def result(state: State, power: Expression) -> Expression:
        logarithm = state[1] + log(Total(*state[2:4]).value) / power
        # Its whole powers of two join the exponent, so that its exponential cannot overflow.
        twos = ex.trunc(ex.select(ex.absolute(logarithm) < 4096, logarithm, 0) * float(1 / LN2))
        high, low = in_parts(LN2, power.code)
        rest = ex.fma(twos, -low, ex.fma(twos, -high, logarithm))
        return times_power_of_two(exp(rest), Expression("convert", "i4", (state[0] + twos,)))
