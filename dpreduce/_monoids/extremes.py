"""The largest and smallest values, and their indices. An index is a part of the sample, so these
may take their elements in any order. It can be narrower there than in the state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpreduce._core.codes import is_float
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.generated.monoid import Monoid, Sample, State, pairwise
from dpreduce._monoids.arithmetic import chosen, is_nan, worst

# What a NaN does: it beats every number, it is the identity, or it never reaches the state.
NAN_WINS, NAN_LOSES, NAN_IS_DROPPED = "wins", "loses", "is dropped"


@dataclass(frozen=True)
class Extreme(Monoid):
    code: str
    largest: bool
    nan: str = NAN_WINS

    @property
    def identity(self) -> State:
        is_nan_itself = self.nan == NAN_LOSES and is_float(self.code)
        return (
            ex.constant(math.nan, self.code)
            if is_nan_itself
            else worst(self.code, largest=self.largest),
        )

    def beats(self, a: Expression, b: Expression) -> Expression:
        """Strictly, so a NaN ties with another."""
        if not is_float(self.code) or self.nan == NAN_IS_DROPPED:
            return a > b if self.largest else a < b
        number = b if self.nan == NAN_WINS else a
        return ~(a <= b if self.largest else a >= b) & ex.equal(number, number)

    def lifted(self, sample: Sample) -> State:
        return self.merged(self.identity, sample) if self.nan == NAN_IS_DROPPED else sample

    def merged(self, early: State, late: State) -> State:
        return (ex.select(self.beats(late[0], early[0]), late[0], early[0]),)


@dataclass(frozen=True)
class Position(Monoid):
    """An extreme and its first index. Its sample is a value and an index."""

    extreme: Extreme
    # The identity's index is the last possible one, or else -1, which then counts as the last.
    marks_empty: bool = False

    @property
    def identity(self) -> State:
        last = -1 if self.marks_empty else np.iinfo(np.int64).max
        return *self.extreme.identity, ex.constant(last, "i8")

    def merged(self, early: State, late: State) -> State:
        (own, own_index), (other, index) = early, (late[0], ex.cast(late[1], early[1].code))
        wins = self.extreme.beats(other, own)
        wins_tie = (ex.bits(index) < ex.bits(own_index)) & ~self.extreme.beats(own, other)
        # The value does not depend on the index, so a kernel that wants no index can drop that.
        return ex.select(wins, other, own), ex.select(wins | wins_tie, index, own_index)

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        """It finds the batch's best value, and then the least index that has it."""
        code, largest, nan = self.extreme.code, self.extreme.largest, self.extreme.nan
        if len(samples) < 4 or (nan == NAN_WINS and is_float(code)):
            return super().absorbed(state, samples)
        best = worst(code, largest=largest)
        for value, _ in samples:
            best = ex.select(value > best if largest else value < best, value, best)
        places = [ex.bits(ex.select(ex.equal(value, best), at, -1)) for value, at in samples]
        index = ex.cast(pairwise(places, ex.at_most), samples[0][1].code)
        if nan == NAN_LOSES:
            best = ex.select(index < 0, self.extreme.identity[0], best)
        return self.merged(state, (best, index))

    def relocated(self, state: State, offset: Expression) -> State:
        return state[0], ex.select(state[1] < 0, state[1], state[1] + offset)


@dataclass(frozen=True)
class ComplexLargest(Monoid):
    """By real and then by imaginary part. A number with NaN in either beats all others.

    A sample is the two parts, a sign that they are multiplied by, and an index. With a sign of -1
    the largest is the smallest negated, and with 0 the sample is left out. A state starts with its
    rank: 0 for no element, 1 for a number, and 2 for NaN.
    """

    code: str
    batch = 8

    @property
    def identity(self) -> State:
        return *[ex.constant(0, self.code)] * 3, ex.constant(0, "i8")

    def lifted(self, sample: Sample) -> State:
        re, im, sign, index = sample
        return ex.select(is_nan(re) | is_nan(im), 2, ex.absolute(sign)), re * sign, im * sign, index

    def merged(self, early: State, late: State) -> State:
        def beats(a: State, b: State) -> Expression:
            above = (a[1] > b[1]) | ex.equal(a[1], b[1]) & (a[2] > b[2])
            return (a[0] > b[0]) | ex.equal(a[0] * b[0], 1) & above

        late = *late[:3], ex.cast(late[3], early[3].code)
        wins_tie = (late[3] < early[3]) & ~beats(early, late)
        return chosen(beats(late, early) | wins_tie, late, early)

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        """It finds the index of the batch's best sample, and merges only that one."""
        if len(samples) < 4:
            return super().absorbed(state, samples)

        def first(tests: Sequence[Expression]) -> Expression:
            pairs = zip(tests, samples, strict=True)
            return pairwise([ex.bits(ex.select(test, x[3], -1)) for test, x in pairs], ex.at_most)

        tied = [ex.differ(x[2], 0) for x in samples]
        for part in 0, 1:
            values, best = [x[part] * x[2] for x in samples], worst(self.code, largest=True)
            for value, counts in zip(values, tied, strict=True):
                best = ex.at_least(best, ex.select(counts, value, -math.inf))
            tied = [counts & ex.equal(x, best) for x, counts in zip(values, tied, strict=True)]
        nan = first([is_nan(re) | is_nan(im) for re, im, *_ in samples])
        index = ex.select(ex.reinterpret(nan, samples[0][3].code) < 0, first(tied), nan)
        winner = samples[0]
        for sample in samples[1:]:
            winner = chosen(ex.equal(ex.bits(sample[3]), index), sample, winner)
        return self.merged(state, self.lifted(winner))

    def relocated(self, state: State, offset: Expression) -> State:
        return *state[:3], state[3] + offset
