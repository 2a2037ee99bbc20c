"""An operator that is written as expressions, and what a kernel's code is generated from."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from dpreduce._core.codes import size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression

State = tuple[Expression, ...]  # its fields, none of which is a boolean
Sample = tuple[Expression, ...]
EARLY, LATE, PART = "early", "late", "part"
_Item = TypeVar("_Item")


def leaves(name: str, codes: Iterable[str], *place: int) -> tuple[Expression, ...]:
    """Expressions that stand for the fields of a state, or for the parts of a sample."""
    return tuple(Expression(name, code, detail=(*place, k)) for k, code in enumerate(codes))


def pairwise(items: Sequence[_Item], combine: Callable[[_Item, _Item], _Item]) -> _Item:
    """A balanced tree, with the earlier items on the left."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return combine(pairwise(items[:half], combine), pairwise(items[half:], combine))


class Monoid(ABC):
    """Each is a frozen dataclass, since equal ones have to find the same compiled code."""

    is_commutative = True
    batch = 16  # the most samples that are quicker to absorb together than one by one

    @property
    @abstractmethod
    def identity(self) -> State:
        """The state of no elements, as constants."""

    @abstractmethod
    def merged(self, early: State, late: State) -> State: ...

    def lifted(self, sample: Sample) -> State:
        """The state of one sample."""
        return sample

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        """The samples follow the state's elements, in their order."""
        return self.merged(state, pairwise(list(map(self.lifted, samples)), self.merged))

    def prepended(self, sample: Sample, state: State) -> State:
        if self.is_commutative:
            return self.absorbed(state, [sample])
        return self.merged(self.lifted(sample), state)

    def relocated(self, state: State, offset: Expression) -> State:
        """The state, with this number added to its indices."""
        return state

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(x.code for x in self.identity)


@functools.lru_cache(maxsize=256)
def struct_layout(codes: tuple[str, ...]) -> tuple[tuple[int, ...], int]:
    """The offsets of such fields and their total size, as in a C struct. The states of C++
    operators and of stored Accumulators lie so."""
    offsets, end = [], 0
    for size in map(size_of, codes):
        offsets.append(end := end + -end % size)
        end += size
    return tuple(offsets), end + -end % max(map(size_of, codes))


def depended_on(roots: Iterable[Expression], name: str) -> set[int]:
    """The numbers of the leaves with this name."""
    return {x.detail[-1] for x in ex.in_order(roots) if x.operation == name}


def closure(wanted: set[int], outcomes: Sequence[State], names: Sequence[str]) -> list[int]:
    """The wanted fields, and all that they are made from in any of these outcomes of a step."""
    while True:
        roots = [outcome[k] for outcome in outcomes for k in wanted]
        found = wanted.union(*(depended_on(roots, name) for name in names))
        if found == wanted:
            return sorted(wanted)
        wanted = found


class Result(NamedTuple):
    """One array's element. Its address is that of the output, plus the offset, plus `scale` bytes
    for each step of its place."""

    parts: tuple[Expression, ...]  # as they are stored, over the EARLY leaves
    offset: Expression
    scale: int


class Generated(NamedTuple):
    """The operator that comes with a loader. The loader's parts hold its samples, as words."""

    monoid: Monoid
    sample: tuple[str, ...]  # the types of a sample's parts
    neutral: Sample  # it leaves a state as it is; only windows have one
    results: tuple[Result, ...]
    steps: tuple[str, ...] = ()  # those of steps.hpp that a CPU's kernel will call
    lanes: int = 1  # of a CPU's vectors
    lookahead: int = 0  # bytes that a CPU prefetches ahead of what it streams or sweeps
    words: int = 0  # that a GPU's kernel has for a state, a sample or a result
    batch: int = 0  # the samples that a GPU's reduction absorbs at once

    @property
    def early(self) -> State:
        return leaves(EARLY, self.monoid.codes)

    @property
    def late(self) -> State:
        return leaves(LATE, self.monoid.codes)

    @property
    def result_parts(self) -> tuple[Expression, ...]:
        return tuple(chain(*(x.parts for x in self.results)))

    def samples(self, count: int) -> list[Sample]:
        return [leaves(PART, self.sample, j) for j in range(count)]

    def absorbed(self, count: int) -> State:
        """So many samples go into the EARLY state."""
        state, samples, batch = self.early, self.samples(count), self.monoid.batch
        for first in range(0, count, batch):
            state = self.monoid.absorbed(state, samples[first : first + batch])
        return state
