"""Central moments of one or two variables: two passes inside a batch, and between batches the
updates of Chan and of Pébay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpreduce._core.codes import is_float
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.generated.monoid import Monoid, Sample, State, pairwise
from dpreduce._monoids.arithmetic import Binade, Total, chosen, count_as, is_finite, one_if
from dpreduce._monoids.sums import totals

# Each lists the variables whose deviations from their means are multiplied, and then summed.
Products = tuple[tuple[int, ...], ...]
SQUARES: Products = ((0, 0),)
POWERS: Products = (0, 0), (0, 0, 0), (0, 0, 0, 0)
PAIRS: Products = (0, 0), (1, 1), (0, 1)


def _halves(x: Expression) -> tuple[Expression, Expression]:
    """A 64-bit integer as two exact doubles."""
    high = ex.cast(ex.cast(x >> 32, f"{x.code[0]}4"), "f8")
    return high * 2.0**32, ex.cast(ex.cast(x, "u4"), "f8")


def _difference(a: Expression, b: Expression) -> Expression:
    """Integers are subtracted before they are rounded: timestamps in nanoseconds exceed 2^53."""
    if is_float(a.code):
        return a - b
    (high, low), (other_high, other_low) = _halves(a), _halves(b)
    return (high - other_high) + (low - other_low)


def _as_total(x: Expression) -> Total:
    if is_float(x.code):
        return Total.of(x)
    high, low = _halves(x)
    return Total(high + low, low - ((high + low) - high))


class _Plain(Total):
    """A total that keeps no error."""

    @property
    def value(self) -> Expression:
        return self.high

    def plus(self, term: Expression) -> Total:
        return _Plain.of(self.high + term)

    def times(self, factor: Expression) -> Total:
        return _Plain.of(self.high * factor)


@dataclass(frozen=True)
class Moments(Monoid):
    """A sample is the variables, and then a weight that is zero if they are left out.

    A state is the count, each mean and each sum of products. A mean has two parts, so that a large
    offset leaves digits for the spread. The sums of cubes and fourth powers are divided by the
    binade of the squares' sum, so that they stay in range as long as the variance does.
    """

    real: str
    count_code: str  # a float is quicker, if it can count far enough
    products: Products = SQUARES
    is_compensated: bool = True  # the sums of a short window need not be, and are then smaller

    @property
    def variables(self) -> int:
        return 1 + max(map(max, self.products))

    @property
    def identity(self) -> State:
        zeros = [ex.constant(0, self.real)] * 2 * (self.variables + len(self.products))
        return ex.constant(0, self.count_code), *zeros

    def count(self, state: State) -> Expression:
        return count_as(state[0], self.real)

    def sums(self, state: State) -> list[Expression]:
        """For the results. Those of POWERS are in a unit that their ratios do not depend on."""
        sums = [x.value for x in self._totals(state)]
        if self.products == SQUARES:
            return sums
        # A ratio would look like a result even if its divisor had overflowed or underflowed.
        least = self.count(state) * float(np.finfo(self.real).smallest_normal)
        for k, x in enumerate(sums[: self.variables]):
            sums[k] = ex.select(is_finite(x) & (x >= least), x, math.nan)
        if self.products != POWERS:
            return sums
        inverse = Binade.of(self._totals(state)[0].high).inverse
        return [sums[0] * inverse, sums[1] * ex.square_root(inverse), sums[2] * inverse]

    def _totals(self, state: State) -> list[Total]:
        sums = totals(state[1 + 2 * self.variables :])
        return sums if self.is_compensated else [_Plain.of(x.high) for x in sums]

    def merged(self, early: State, late: State) -> State:
        means = totals(late[1 : 1 + 2 * self.variables])
        sums = self._totals(late)
        values = [x.value for x in sums]
        return self._pooled(early, late[0], self.count(late), means, values, sums[0].high)

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        present = [ex.differ(sample[-1], 0) for sample in samples]
        count = pairwise([one_if(x, self.real) for x in present], ex.add)
        whole = count
        if not is_float(self.count_code):
            whole = ex.cast(pairwise([one_if(x, "i4") for x in present], ex.add), self.count_code)
        columns = list(zip(*samples, strict=True))[:-1]
        if len(samples) == 1:
            # An infinity has no deviation from its mean, so it must give NaN.
            means = [Total(x, x - x) if is_float(x.code) else _as_total(x) for (x,) in columns]
            return self._pooled(state, whole, count, means)

        def masked(values: Sequence[Expression]) -> list[Expression]:
            return [ex.select(test, x, 0) for test, x in zip(present, values, strict=True)]

        means, deviations = [], []
        for values in columns:
            pivot = values[0]
            for test, x in zip(present[1:], values[1:], strict=True):
                pivot = ex.select(test, x, pivot)
            offsets = masked([_difference(x, pivot) for x in values])
            shift = pairwise(offsets, ex.add) / ex.at_least(count, 1)
            high, low = _as_total(pivot)
            means.append(Total(high, shift if is_float(pivot.code) else low + shift))
            deviations.append(masked([x - shift for x in offsets]))
        sums = [_dot(deviations[x[0]], deviations[x[1]]) for x in self.products if len(x) == 2]
        if self.products == POWERS:
            inverse, squares = Binade.of(sums[0]).inverse, [x * x for x in deviations[0]]
            scaled = [x * inverse for x in squares]
            sums += [_dot(scaled, deviations[0]), _dot(scaled, squares)]
        return self._pooled(state, whole, count, means, sums, sums[0])

    def _pooled(
        self,
        state: State,
        whole: Expression,
        added: Expression,
        means: Sequence[Total],
        sums: Sequence[Expression] = (),
        scale: Expression | None = None,
    ) -> State:
        """Adds a set of so many elements. One of a single element has no sums. Its higher powers
        are divided by the binade of `scale`."""
        own, first = self.count(state), 1 + 2 * self.variables
        share = added / ex.at_least(own + added, 1)
        new_means, gaps = list[Expression](), []
        for mean, other in zip(totals(state[1:first]), means, strict=True):
            # An empty set takes the other's mean, so that no gap comes from it.
            mean = Total(*chosen(ex.equal(own, 0), other, mean))
            gap = (other.high - mean.high) + (other.low - mean.low)
            gaps.append(ex.select(ex.equal(added, 0), 0, gap))
            step = gaps[-1] * share
            # In a short window the first part stays an element, and the second says how far the
            # mean lies from that.
            new_means += (
                mean.plus_finite(step) if self.is_compensated else (mean.high, mean.low + step)
            )
        growth = [gaps[x[0]] * (share * own) * gaps[x[1]] for x in self.products]
        old = self._totals(state)
        new_sums = [x.plus(sums[k] + growth[k] if sums else growth[k]) for k, x in enumerate(old)]
        if self.products == POWERS:
            inverse = Binade.of(new_sums[0].high).inverse
            higher = [x.times(Binade.of(old[0].high).unit * inverse) for x in old[1:]]
            early, late = [old[0].value * inverse, higher[0].value], []
            if scale is not None:
                factor = Binade.of(scale).unit * inverse
                late = [sums[0] * inverse, sums[1] * factor, sums[2] * factor]
            growth = _growth_of_powers(growth[0] * inverse, gaps[0], share, early, late)
            new_sums[1:] = (x.plus(y) for x, y in zip(higher, growth, strict=True))
        return state[0] + whole, *new_means, *(x for total in new_sums for x in total)


def _dot(first: Sequence[Expression], second: Sequence[Expression]) -> Expression:
    return pairwise([x * y for x, y in zip(first, second, strict=True)], ex.add)


def _growth_of_powers(
    squares: Expression,
    gap: Expression,
    share: Expression,
    own: Sequence[Expression],
    other: Sequence[Expression],
) -> list[Expression]:
    """What the sums of cubes and fourth powers gain: the other's, and what comes of the move to the
    common mean. `squares` is what that move adds to the squares."""
    kept, step = 1 - share, gap * share
    cubes = squares * gap * (kept - share) - 3 * step * own[0]
    fourths = squares * gap * gap * (1 - 3 * kept * share) + step * (6 * step * own[0] - 4 * own[1])
    if other:
        back = gap * kept
        cubes += 3 * back * other[0] + other[1]
        fourths += back * (6 * back * other[0] + 4 * other[1]) + other[2]
    return [cubes, fourths]
