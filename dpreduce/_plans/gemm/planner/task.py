"""What goes into the planner for a product, or for stored tiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from dpreduce._core.dtypes import code_of
from dpreduce._core.names import (
    Activation,
    Combiner,
    Reducer,
)

ACTIVATIONS: tuple[str, ...] = get_args(Activation)
REDUCERS: tuple[str, ...] = get_args(Reducer)
# Reducers that one state serves. The first of each keeps all that the other needs.
SHARED_STATES = (("sum", "mean"), ("argmax", "max"), ("argmin", "min"), ("logsumexp",))
COMBINERS: tuple[str, ...] = get_args(Combiner)

# Sizes and strides list the batch dimensions, of which there are at least two, and then these.
ROWS, COLUMNS, DEPTH = -3, -2, -1
Sizes = tuple[int, ...]
# The widest vector load, of four doubles.
ALIGNMENT = 32


class Operand(NamedTuple):
    """A part of one of the call's arrays, which are known by name."""

    buffer: str
    dtype: np.dtype
    strides: Sizes  # in bytes; zero along a dimension that it lacks or whose size is 1
    offset: int = 0
    misalignment: int = 0  # the buffer's address modulo ALIGNMENT

    @property
    def code(self) -> str:
        return code_of(self.dtype, "gemm cannot hold")

    def aligned_to(self, size: int, ignoring: int | None = None) -> bool:
        strides = list(self.strides)
        if ignoring is not None:
            del strides[ignoring]
        return all(offset % size == 0 for offset in (self.misalignment + self.offset, *strides))

    def is_dense(self, first: int, second: int, count: int) -> bool:
        """Whether so many neighbours along the closer dimension can be moved at once."""
        closer, size = self.closer(first, second), self.dtype.itemsize
        return self.strides[closer] == size and self.aligned_to(count * size, ignoring=closer)

    def is_packed(self, sizes: Sequence[int], first: int, second: int) -> bool:
        """Whether a matrix of these sizes is contiguous, in either order."""
        size = self.dtype.itemsize
        return any(
            (sizes[near] == 1 or self.strides[near] == size)
            and (sizes[far] == 1 or self.strides[far] == sizes[near] * size)
            for near, far in ((first, second), (second, first))
        )

    def closer(self, first: int, second: int) -> int:
        """Of two dimensions, the one along which neighbours lie closer; `second` in a tie."""
        return min(second, first, key=lambda d: abs(self.strides[d]) or math.inf)


class GemmTask(NamedTuple):
    """A reduction always covers the columns: one down the rows has been transposed."""

    sizes: Sizes  # the depth is K, or the number of tiles
    a: Operand
    b: Operand | None  # None if `a` holds tiles
    c: Operand | None
    bias: Operand | None
    out: Operand
    numbering: Operand  # an element's index among those that are reduced with it
    value: str  # the type to compute in
    combiner: str = "sum"
    scaled: bool = False
    reducer: str | None = None
    over_rows: bool = False
    over_batches: bool = False
    updates: bool = False  # `out` holds c or the bias, until the epilogue has read it
    # For a list of reducers, each with its output. `reducer` and `out` repeat one of them.
    listed: tuple[tuple[str, Operand], ...] = ()
    differences: bool = False  # the sums are of (a - b)²
    neighbours: int = 0  # that a CPU's kernel keeps for each row. `c` then gets their indices

    @property
    def states(self) -> list[list[str]]:
        """The listed reducers, by the state that they share."""
        asked = dict(self.listed)
        shared = ([name for name in names if name in asked] for names in SHARED_STATES)
        return [names for names in shared if names]

    @property
    def has_epilogue(self) -> bool:
        return bool(self.scaled or self.c or self.bias or self.reducer)

    @property
    def batches(self) -> int:
        return math.prod(self.sizes[:ROWS])

    @property
    def reduced(self) -> tuple[bool, ...]:
        """For each dimension but the depth."""
        return (*[self.over_batches] * len(self.sizes[:ROWS]), self.over_rows, bool(self.reducer))

    @property
    def results(self) -> int:
        return math.prod(n for n, gone in zip(self.sizes, self.reduced, strict=False) if not gone)

    @property
    def length(self) -> int:
        return math.prod(n for n, gone in zip(self.sizes, self.reduced, strict=False) if gone)

    @property
    def stored_type(self) -> np.dtype:
        """Of values on their way to the epilogue. An extreme is exact in the tiles' own type."""
        exact = self.combiner in ("max", "min")
        return self.a.dtype.newbyteorder("=") if exact else np.dtype(self.value)

    def bare(self, out: Operand) -> "GemmTask":
        """Without its epilogue."""
        task = GemmTask(self.sizes, self.a, self.b, None, None, out, self.numbering, self.value)
        return task._replace(differences=self.differences)

    def reading(self, stored: Operand, copies: int) -> "GemmTask":
        """What is left to do once its values are stored."""
        return self._replace(sizes=(*self.sizes[:DEPTH], copies), a=stored, b=None)

    def plain(self, backend: str) -> bool:
        """Whether its inputs can be read as they lie. Only the host's loads take any address."""
        return all(
            x.dtype.isnative and (backend == "host" or x.aligned_to(x.dtype.itemsize))
            for x in (self.a, self.b, self.c, self.bias)
            if x
        )

    def transposed(self) -> "GemmTask":
        def swap(sizes: Sizes) -> Sizes:
            return (*sizes[:ROWS], sizes[COLUMNS], sizes[ROWS], sizes[DEPTH])

        def turn(x: Operand) -> Operand:
            return x._replace(strides=swap(x.strides))

        return self._replace(
            sizes=swap(self.sizes),
            a=turn(self.b or self.a),
            b=self.b and turn(self.a),
            c=self.c and turn(self.c),
            bias=self.bias and turn(self.bias),
            out=turn(self.out),
            numbering=turn(self.numbering),
            listed=tuple((name, turn(x)) for name, x in self.listed),
        )
