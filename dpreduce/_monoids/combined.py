"""Operators that are made of others, or of the user's expressions."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.generated.monoid import (
    EARLY,
    LATE,
    PART,
    Monoid,
    Sample,
    State,
    closure,
    depended_on,
    leaves,
)
from dpreduce._monoids.arithmetic import chosen


def cut(items: Sequence[Any], sizes: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    start = 0
    for size in sizes:
        yield tuple(items[start : start + size])
        start += size


@dataclass(frozen=True)
class Mixed(Monoid):
    """Its members' states and samples lie end to end."""

    members: tuple[Monoid, ...]
    parts: tuple[int, ...]  # of each member's sample

    @property
    def is_commutative(self) -> bool:  # type: ignore[override]
        return all(x.is_commutative for x in self.members)

    @property
    def batch(self) -> int:  # type: ignore[override]
        return min(x.batch for x in self.members)

    @functools.cached_property
    def identity(self) -> State:
        return tuple(chain(*(x.identity for x in self.members)))

    def states(self, state: State) -> list[State]:
        return list(cut(state, [len(x.identity) for x in self.members]))

    def merged(self, early: State, late: State) -> State:
        sides = zip(self.members, self.states(early), self.states(late), strict=True)
        return tuple(chain(*(x.merged(own, other) for x, own, other in sides)))

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        batches = zip(*(cut(sample, self.parts) for sample in samples), strict=True)
        members = zip(self.members, self.states(state), batches, strict=True)
        return tuple(chain(*(x.absorbed(own, batch) for x, own, batch in members)))

    def prepended(self, sample: Sample, state: State) -> State:
        members = zip(self.members, cut(sample, self.parts), self.states(state), strict=True)
        return tuple(chain(*(x.prepended(part, own) for x, part, own in members)))

    def relocated(self, state: State, offset: Expression) -> State:
        members = zip(self.members, self.states(state), strict=True)
        return tuple(chain(*(x.relocated(own, offset) for x, own in members)))


@dataclass(frozen=True)
class Written(Monoid):
    """The user's operator. Its samples are states."""

    start: State
    merge: State  # over the EARLY and LATE leaves
    commutes: bool
    # Kernels merge many empty states, and a formula may divide by their count of zero or infinity.
    skips_empty: bool = False

    @property
    def is_commutative(self) -> bool:  # type: ignore[override]
        return self.commutes

    @property
    def batch(self) -> int:  # type: ignore[override]
        """Each sample of a batch takes a copy of the formula, which has to compile quickly."""
        size = len(ex.in_order(self.merge))
        return 16 if size < 32 else 4 if size < 256 else 1

    @property
    def identity(self) -> State:
        return self.start

    def merged(self, early: State, late: State) -> State:
        names = chain(leaves(EARLY, self.codes), leaves(LATE, self.codes))
        found = ex.substituted(self.merge, dict(zip(names, (*early, *late), strict=True)))
        if not self.skips_empty:
            return found
        return chosen(self._is_empty(late), early, chosen(self._is_empty(early), late, found))

    def _is_empty(self, state: State) -> ex.Expression:
        same = (ex.equal(ex.bits(x), ex.bits(y)) for x, y in zip(state, self.start, strict=True))
        return functools.reduce(ex.bit_and, same)


@dataclass(frozen=True)
class Trimmed(Monoid):
    """An operator less the fields that no result needs, which takes only the parts of its sample
    that the others need and that change from one position to the next."""

    whole: Monoid
    kept: tuple[int, ...]
    sample: Sample  # the whole one, over these leaves
    parts: Sample

    @classmethod
    @functools.lru_cache(maxsize=256)
    def of(cls, whole: Monoid, sample: Sample, wanted: frozenset[int]) -> "Trimmed":
        early, late = leaves(EARLY, whole.codes), leaves(LATE, whole.codes)
        outcomes = [whole.merged(early, late), whole.absorbed(early, [sample])]
        outcomes += [whole.absorbed(early, [sample] * 2)] if whole.batch > 1 else []
        kept = closure(set(wanted) or {0}, outcomes, [EARLY, LATE])
        needed = depended_on((x[k] for x in outcomes for k in kept), PART)
        parts = [x for x in ex.in_order(sample) if x.operation == PART and x.detail[-1] in needed]
        return cls(whole, tuple(kept), sample, tuple(parts))

    @property
    def is_commutative(self) -> bool:  # type: ignore[override]
        return self.whole.is_commutative

    @property
    def batch(self) -> int:  # type: ignore[override]
        return self.whole.batch

    @functools.cached_property
    def identity(self) -> State:
        return self._trimmed(self.whole.identity)

    def filled(self, state: State) -> State:
        """The whole operator's state."""
        own = dict(zip(self.kept, state, strict=True))
        return tuple(own.get(k, x) for k, x in enumerate(self.whole.identity))

    def merged(self, early: State, late: State) -> State:
        return self._trimmed(self.whole.merged(self.filled(early), self.filled(late)))

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        return self._trimmed(
            self.whole.absorbed(self.filled(state), list(map(self._seen, samples)))
        )

    def prepended(self, sample: Sample, state: State) -> State:
        return self._trimmed(self.whole.prepended(self._seen(sample), self.filled(state)))

    def _trimmed(self, state: State) -> State:
        return tuple(state[k] for k in self.kept)

    def _seen(self, sample: Sample) -> Sample:
        return ex.substituted(self.sample, dict(zip(self.parts, sample, strict=False)))


@dataclass(frozen=True)
class Following(Monoid):
    """Merges states whose indices count from the start of their own chunk. The call's first scalar
    is where the later chunk starts."""

    inner: Monoid

    @property
    def identity(self) -> State:
        return self.inner.identity

    def merged(self, early: State, late: State) -> State:
        return self.inner.merged(early, self.inner.relocated(late, ex.scalar(0, "i8")))


@dataclass(frozen=True)
class OfStates(Monoid):
    """Its samples are the states of another operator."""

    inner: Monoid
    batch = 1  # they are few, so code that is quick to compile matters more

    @property
    def is_commutative(self) -> bool:  # type: ignore[override]
        return self.inner.is_commutative

    @property
    def identity(self) -> State:
        return self.inner.identity

    def merged(self, early: State, late: State) -> State:
        return self.inner.merged(early, late)
