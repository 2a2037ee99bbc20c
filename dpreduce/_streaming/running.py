"""Scans and moving windows of Dask arrays. No axis has to be whole."""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap_internal
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from dpreduce._core.options import Options, current
from dpreduce._streaming.dask_tasks import task_on
from dpreduce._streaming.partial import unforced
from dpreduce._streaming.whole_axes import as_fields, companions, length_of, metas_of

# Takes a chunk, its start and the length of the whole axis, the states that the chunk before it
# left, and keywords. It gives the chunk's result and its states.
OnPart = Callable[[Any, tuple[int, int], Any, dict[str, Any]], tuple[Any, Any]]


class _Task:
    """One chunk's work, less its arrays. Dask would look for keys inside a tuple or a dict."""

    def __init__(
        self, on_part: OnPart, fixed: Mapping[str, Any], names: Sequence[str], options: Options,
        place: tuple[int, int], kept: Any = ...,
    ) -> None:  # fmt: skip
        self.on_part, self.fixed, self.names = on_part, fixed, names
        self.options, self.place, self.kept = options, place, kept

    def __call__(self, states: Any, chunk: Any, *others: Any) -> tuple[Any, Any]:
        keywords = {**self.fixed, **dict(zip(self.names, others, strict=True))}
        with task_on([chunk, *others], self.options):
            result, states = self.on_part(chunk, self.place, states, keywords)
        several = isinstance(result, tuple)
        return tuple(x[self.kept] for x in result) if several else result[self.kept], states


def carried(
    on_part: OnPart,
    x: Any,
    axis: int | None,
    reverse: bool,
    leads: bool,
    keywords: Mapping[str, Any],
) -> Any:
    """Each chunk waits for the states of the one before it."""
    length = length_of(x, range(x.ndim) if axis is None else [axis])
    arrays, fixed = companions(x, range(x.ndim) if axis is None else [axis], keywords)
    if axis is None:
        x, axis, arrays = x.ravel(), 0, {name: y.ravel() for name, y in arrays.items()}
    # A chunk of nothing would have no states to hand on.
    sizes = tuple(size for size in x.chunks[axis] if size) or (0,)
    inputs = [
        y.rechunk({axis: sizes}) if sizes != y.chunks[axis] else y for y in (x, *arrays.values())
    ]
    starts = list(itertools.accumulate(sizes, initial=0))
    tasks = [_Task(on_part, fixed, list(arrays), current.get(), (at, length)) for at in starts[:-1]]
    chunks = (*x.chunks[:axis], (sizes[0] + leads, *sizes[1:]), *x.chunks[axis + 1 :])
    return _graph(tasks, inputs, axis, chunks, 1 if reverse else -1)


def overlapped(
    on_part: OnPart, x: Any, axis: int, reach: tuple[int, int], keywords: Mapping[str, Any]
) -> Any:
    """Each chunk borrows as many elements from its neighbours as a window reaches."""
    length = length_of(x, [axis])
    before, after = (min(own, length) for own in reach)
    x = x.rechunk(
        {axis: ensure_minimum_chunksize(max(before, after, min(length, 1)), x.chunks[axis])}
    )
    arrays, fixed = companions(x, [axis], keywords)
    inputs, tasks, start = [x, *arrays.values()], [], 0
    if x.numblocks[axis] > 1:
        inputs = [overlap_internal(y, {axis: (before, after)}) for y in inputs]
    for size in x.chunks[axis]:
        borrowed = before if start else 0
        kept = (*[slice(None)] * axis, slice(borrowed, borrowed + size))
        tasks.append(
            _Task(on_part, fixed, list(arrays), current.get(), (start - borrowed, length), kept)
        )
        start += size
    return _graph(tasks, inputs, axis, x.chunks, None)


def _graph(
    tasks: Sequence[_Task], inputs: Sequence[Any], axis: int, chunks: Any, earlier: int | None
) -> Any:
    """`earlier` is where along the axis the chunk lies whose states each one takes."""
    x, first = inputs[0], tasks[0]
    with unforced():
        one, *others = (np.ones((1,) * x.ndim, y.dtype) for y in inputs)
        keywords = {**first.fixed, **dict(zip(first.names, others, strict=True))}
        examples, _ = first.on_part(one, (0, 1), None, keywords)
    token = tokenize(first.on_part, first.fixed, first.names, first.options, *inputs)
    name, both, states = (f"dpreduce-{x}-{token}" for x in ("running", "part", "states"))
    layer: dict[Any, Any] = {}
    for index in np.ndindex(*x.numblocks):
        given = None
        if earlier and 0 <= index[axis] + earlier < len(tasks):
            before = (*index[:axis], index[axis] + earlier, *index[axis + 1 :])
            layer[given := (states, *before)] = operator.getitem, (both, *before), 1
        layer[(both, *index)] = tasks[index[axis]], given, *((y.name, *index) for y in inputs)
        layer[(name, *index)] = operator.getitem, (both, *index), 0
    graph, metas = (
        HighLevelGraph.from_collections(name, layer, inputs),
        metas_of(x, examples, x.ndim),
    )
    return as_fields(da.Array(graph, name, chunks, meta=metas[0]), examples, metas)
