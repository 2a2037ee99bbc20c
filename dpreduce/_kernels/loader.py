"""What a loader is generated from, and the words that it is given with each layout.

Sizes, strides and parameters are words, so a new size compiles nothing. Only how each array steps
along a line, and the number of dimensions, are part of the loader.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dpreduce._core.codes import part_of, size_of
from dpreduce._core.layout import Dim
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.structs import MOST_ARRAYS

LINE_BYTES, VECTOR_BYTES = 16, 64  # of a GPU's load, and of a CPU's
SPIRV_LANES = 16
# A device's kernel takes so many words as an argument, and finds the rest in its table.
ARGUMENT_WORDS = 96
DENSE, REVERSED, BROADCAST, STRIDED = "dense", "reversed", "broadcast", "strided"
REPEATED = "repeated"  # the same elements in every line


class Input(NamedTuple):
    code: str
    swapped: bool
    misalignment: int  # where the kernel starts in it, modulo 16


class Access(NamedTuple):
    """How a loader reads one array."""

    code: str
    swapped: bool
    step: str  # from one sample of a line to the next
    aligned: bool = False  # each part of an element; only a GPU cares
    whole_lines: bool = False  # a GPU's line is aligned, and takes one load


class Loader(NamedTuple):
    parts: tuple[Expression, ...]  # of a sample
    arrays: tuple[Access, ...]
    rank: int
    parameters: int
    width: int = 1  # samples in a GPU's line
    across: bool = False  # which lies across results
    short_lines: bool = False  # a CPU's vector holds several, and a step also says how they follow
    table_start: int = 0  # in words

    @property
    def unit(self) -> int:
        """Bytes from one position to the next."""
        return size_of(self.parts[0].code)

    @property
    def lanes(self) -> int:
        """Of a CPU's vectors, at most."""
        return VECTOR_BYTES // max(self.unit, *(size_of(part_of(x.code)) for x in self.arrays))

    def line_stride(self, array: int) -> int:
        """This and the next three give the number of a word."""
        return self.parameters + array

    def run_stride(self, array: int) -> int:
        return self.line_stride(len(self.arrays) + array)

    def size(self, dim: int) -> int:
        return self.run_stride(len(self.arrays)) + dim * (1 + len(self.arrays))

    def stride(self, dim: int, array: int) -> int:
        return self.size(dim) + 1 + array

    @property
    def word_count(self) -> int:
        return self.size(self.rank)


class Source(NamedTuple):
    """The array that a loader stands for. Its positions count through `dims`, inner first."""

    parts: tuple[Expression, ...]
    parameters: tuple[int, ...]  # as bits
    inputs: tuple[Input, ...]
    dims: tuple[Dim, ...]

    def strides_along(self, dim: Dim) -> tuple[int, ...]:
        """In each input, for a dimension of the layout that the kernel walks."""
        position, found = dim.stride // size_of(self.parts[0].code), [0] * len(self.inputs)
        for own in self.dims:
            position, index = divmod(position, own.size)
            found = [so_far + index * x for so_far, x in zip(found, own.strides, strict=True)]
        return tuple(found)


def require_few_arrays(count: int) -> None:
    if count > MOST_ARRAYS:
        raise ValueError(f"one kernel reads at most {MOST_ARRAYS} arrays, not {count}")


def for_cpu(source: Source) -> tuple[Loader, tuple[int, ...]]:
    """Its lines always run along memory."""
    line = source.dims[0].strides
    arrays = [
        Access(x.code, x.swapped, _step(x, s)) for x, s in zip(source.inputs, line, strict=True)
    ]
    loader, words = _with_words(source, arrays, line, line)
    size = source.dims[0].size
    if loader.rank == 1 or size >= min(loader.lanes, SPIRV_LANES):
        return loader, words
    for k, (array, pitch) in enumerate(zip(arrays, source.dims[1].strides, strict=True)):
        if array.step != DENSE or pitch != size * line[k]:
            arrays[k] = array._replace(step=STRIDED if pitch else REPEATED)
    return loader._replace(arrays=tuple(arrays), short_lines=True), words


def for_gpu(
    source: Source, run: Dim, across: Dim | None, columns: int
) -> tuple[Loader, tuple[int, ...]]:
    """An item walks the `run`. Its lines lie along that too, or are so many `columns` wide."""
    line, inputs = source.strides_along(across or run), source.inputs
    steps = [_step(x, stride) for x, stride in zip(inputs, line, strict=True)]
    # Every distance that can lie between two lines of an array, and its start.
    offsets = [
        (x.misalignment, *(dim.strides[k] for dim in source.dims)) for k, x in enumerate(inputs)
    ]
    sizes = [size_of(x.code) for x in inputs]
    dense = [
        k for k, step in enumerate(steps) if step == DENSE and not math.gcd(*offsets[k]) % sizes[k]
    ]
    width, whole = columns, []
    if across and columns > 1:
        between = [math.gcd(offsets[k][0], *offsets[k][2:]) for k in range(len(inputs))]
        whole = [k for k in dense if not between[k] % min(columns * sizes[k], LINE_BYTES)]
    elif not across and dense and set(steps) <= {DENSE, BROADCAST}:
        # A run's head brings the widest array to a line's start, and all that keep step with it.
        leader = max(dense, key=sizes.__getitem__)
        width = LINE_BYTES // sizes[leader]
        phases = {k: [offset // sizes[k] % width for offset in offsets[k]] for k in dense}
        whole = [k for k in dense if phases[k] == phases[leader]]
    arrays = [
        Access(x.code, x.swapped, step, not math.gcd(*own) % size_of(part_of(x.code)), k in whole)
        for k, (x, step, own) in enumerate(zip(inputs, steps, offsets, strict=True))
    ]
    loader, words = _with_words(source, arrays, line, source.strides_along(run))
    return loader._replace(width=width, across=bool(across)), words


def _step(array: Input, stride: int) -> str:
    size = size_of(array.code)
    return {size: DENSE, -size: REVERSED, 0: BROADCAST}.get(stride, STRIDED)


def _with_words(
    source: Source, arrays: Sequence[Access], line: Sequence[int], run: Sequence[int]
) -> tuple[Loader, tuple[int, ...]]:
    loader = Loader(source.parts, tuple(arrays), len(source.dims), len(source.parameters))
    dims = (word for dim in source.dims for word in (dim.size, *dim.strides))
    return loader, (*source.parameters, *line, *run, *dims)
