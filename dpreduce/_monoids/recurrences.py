"""The operators of `recurrence` and `ewm`, in which what came earlier fades or grows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, fma
from dpreduce._kernels.generated.monoid import Monoid, Sample, State
from dpreduce._kernels.maths.exponential import exp
from dpreduce._kernels.maths.floats import pair_product
from dpreduce._monoids.arithmetic import (
    Binade,
    Total,
    chosen,
    finite_or_zero,
    is_finite,
    one_if,
    times_power_of_two,
)

LARGEST_EXPONENT = 1 << 29  # two of these still add up within an int32


@dataclass(frozen=True)
class Affine(Monoid):
    """The map from y to gain * y + level. A sample is a factor and a term.

    The gain keeps its exponent apart, so it cannot overflow. It also has two parts, since the error
    of a plain product would grow with the number of factors.
    """

    code: str
    is_commutative = False

    @property
    def identity(self) -> State:
        zero = ex.constant(0, self.code)
        return zero, zero, ex.constant(1, self.code), zero, ex.constant(0, "i4")

    def merged(self, early: State, late: State) -> State:
        # A gain below one gets a mantissa below one, so that the product cannot overflow.
        shrinks, exponent = late[4] < 0, late[4]
        gain = Total(*late[2:4]).times(ex.select(shrinks, ex.constant(0.5, self.code), 1))
        high, low = pair_product((early[0], early[1]), gain)
        exponent = ex.select(shrinks, exponent + 1, exponent)
        carried = Total(*(times_power_of_two(x, exponent) for x in (high, low)))
        level = Total(*late[:2]).plus_total(carried._replace(low=finite_or_zero(carried.low)))
        product = pair_product((early[2], early[3]), (late[2], late[3]))
        return *level, *self._normalised(*product, early[4] + late[4])

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        high, low, gain, gain_low, exponent = state
        for factor, term in samples:
            corrected = fma(low, factor, term)
            following = fma(high, factor, corrected)
            high, low = following, finite_or_zero(fma(high, factor, -following) + corrected)
            binade = Binade.of(factor)
            mantissa = factor * binade.inverse
            product = gain * mantissa
            gain, gain_low = product, fma(gain_low, mantissa, fma(gain, mantissa, -product))
            exponent += binade.exponent
        return high, low, *self._normalised(gain, gain_low, exponent)

    @staticmethod
    def _normalised(high: Expression, low: Expression, exponent: Expression) -> State:
        binade = Binade.of(high)
        exponent = ex.at_most(exponent + binade.exponent, LARGEST_EXPONENT)
        gain = Total(high, finite_or_zero(low)).times(binade.inverse)
        return *gain, ex.at_least(exponent, -LARGEST_EXPONENT)


class _Faded(NamedTuple):
    """The state of Fading. An observation is a finite element."""

    mean: Expression
    mean_low: Expression
    spread: Expression  # the weighted mean of the squared deviations
    spread_low: Expression
    # The share of the weight's square that pairs of the same observation make up, and that of the
    # others. They add up to one, and the smaller has more correct digits.
    same: Expression
    different: Expression
    weight: Expression  # as of the last element
    weight_low: Expression
    # A long gap takes that to zero. So two states merge by their weights at the last observation.
    last_weight: Expression
    reach: Expression  # the elements up to that observation
    length: Expression


def _blended(
    early: Total, late: Sequence[Expression], kept: Expression, share: Expression
) -> Total:
    """The step starts from the heavier side, so a huge value that has faded leaves no error. The
    later value may have a second part."""
    is_late = share > 0.5
    step = fma(kept, early.low, (late[0] - early.high) * ex.select(is_late, -kept, share))
    step = fma(share, late[1], step) if late[1:] else step
    start = ex.select(is_late, late[0], early.high)
    high = start + step
    return Total(high, step - (high - start))


@dataclass(frozen=True)
class Fading(Monoid):
    """The mean and the spread, with weights that shrink by a factor of 1 - alpha at each step."""

    alpha: Expression | None  # only if it is so small that the factor would lose its digits
    factor: Expression
    rate: Expression  # the logarithm of that factor, kept finite
    is_commutative = False
    batch = 1

    @property
    def identity(self) -> State:
        return (ex.constant(0, self.factor.code),) * len(_Faded._fields)

    def merged(self, early: State, late: State) -> State:
        own, other = _Faded(*early), _Faded(*late)
        faded, has_any = own.weight * exp(self.rate * other.reach), other.last_weight > 0
        weight = Total.of(fma(own.weight, exp(self.rate * other.length), other.weight))
        return self._pooled(own, other, has_any, faded, faded + other.last_weight, weight)

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        own, ((x,),), alpha = _Faded(*state), samples, self.alpha
        zero, one, has_any = ex.constant(0, x.code), ex.constant(1, x.code), is_finite(x)
        faded, added = own.weight * self.factor, one_if(has_any, x.code)
        weight = Total.of(fma(own.weight, self.factor, added))
        if alpha:
            weight = Total(own.weight, own.weight_low * self.factor)
            weight = weight.plus_finite(fma(-alpha, own.weight, added))
        value = ex.select(has_any, x, 0)
        other = _Faded(value, zero, zero, zero, one, zero, one, zero, one, one, one)
        return self._pooled(own, other, has_any, faded, weight.high, weight)

    @staticmethod
    def _pooled(
        own: _Faded,
        other: _Faded,
        has_any: Expression,
        faded: Expression,
        both: Expression,
        weight: Total,
    ) -> State:
        """`faded` is the earlier weight at the later side's last observation, `both` the sum."""
        inverse = 1 / both
        kept, share = chosen(has_any, (faded * inverse, other.last_weight * inverse), (1, 0))
        mean = other[:1] if other.mean_low.operation == "constant" else other[:2]
        gap = (other.mean - own.mean) + (other.mean_low - own.mean_low)
        spread = Total(other.spread + ex.select(has_any, kept * gap * gap, 0), other.spread_low)
        return _Faded(
            *_blended(Total(*own[:2]), mean, kept, share),
            *_blended(Total(*own[2:4]), spread, kept, share),
            kept * kept * own.same + share * share * other.same,
            kept * (kept * own.different + 2 * share) + share * share * other.different,
            *weight,
            ex.select(has_any, both, own.last_weight),
            ex.select(has_any, own.length + other.reach, own.reach),
            own.length + other.length,
        )

    @staticmethod
    def mean(state: State) -> Expression:
        own = _Faded(*state)
        return ex.select(own.last_weight > 0, own.mean, math.nan)

    @staticmethod
    def variance(state: State) -> Expression:
        """Without bias, and so NaN for a single observation."""
        own = _Faded(*state)
        freedom = ex.select(own.same < 0.5, 1 - own.same, own.different)
        # After a long gap both are nearly subnormal, and their ratio would have few digits.
        limits = np.finfo(freedom.code)
        is_known = (own.last_weight > 0) & (freedom > float(limits.smallest_normal / limits.eps))
        return ex.select(is_known, own.spread / freedom, math.nan)
