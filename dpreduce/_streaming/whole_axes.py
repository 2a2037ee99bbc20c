"""Dask arrays, for the functions that have no states to merge from chunk to chunk."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from dpreduce._core.options import Options, current
from dpreduce._streaming import dask_chunks
from dpreduce._streaming.dask_tasks import task_on
from dpreduce._streaming.partial import COMPANIONS, unforced


def length_of(x: Any, axes: Sequence[int]) -> int:
    if current.get().explain:
        raise TypeError("each chunk of a Dask array has a plan of its own; explain one chunk")
    if any(math.isnan(size) for size in x.shape):
        raise ValueError("the sizes of this Dask array are unknown; call its compute_chunk_sizes()")
    return int(math.prod(x.shape[d] for d in axes))


def mapped(
    function: Callable[..., Any],
    example: Callable[..., Any],
    x: Any,
    axes: Sequence[int],
    shown: Sequence[int | tuple[int]],
    keywords: Mapping[str, Any],
) -> Any:
    """Rechunks so that the axes are whole, and calls the function on each chunk.

    `example` takes one element, and gives results of the right types. `shown` has an entry for each
    axis of a result: the input's axis, or a new size in a tuple.
    """
    length_of(x, axes)
    if any(x.numblocks[d] > 1 for d in axes):
        x = x.rechunk({d: -1 if d in axes else "auto" for d in range(x.ndim)})
    arrays, fixed = companions(x, axes, keywords)
    with unforced():
        ones = {name: np.ones((1,) * x.ndim, array.dtype) for name, array in arrays.items()}
        examples = example(np.ones((1,) * x.ndim, x.dtype), **ones, **fixed)
    metas = metas_of(x, examples, len(shown))
    new = {x.ndim + place: own[0] for place, own in enumerate(shown) if isinstance(own, tuple)}
    results = da.blockwise(
        functools.partial(
            _on_chunk, functools.partial(function, **fixed), list(arrays), current.get()
        ),
        tuple(x.ndim + place if isinstance(own, tuple) else own for place, own in enumerate(shown)),
        *(part for array in (x, *arrays.values()) for part in (array, tuple(range(x.ndim)))),
        token="dpreduce",
        new_axes=new,
        meta=metas[0],
    )
    return as_fields(results, examples, metas)


def companions(
    x: Any, axes: Sequence[int], keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that are arrays, each with the shape and the chunks of `x`, and the others."""
    arrays = {}
    for name in COMPANIONS:
        if np.ndim(value := keywords.get(name, 0)):
            value = dask_chunks.as_dask(value)
            if name == "weights":
                value = dask_chunks.spread_weights(value, x, tuple(axes))
            arrays[name] = da.broadcast_to(value, x.shape).rechunk(x.chunks)
    return arrays, {name: value for name, value in keywords.items() if name not in arrays}


def metas_of(x: Any, examples: Any, rank: int) -> list[Any]:
    several = examples if isinstance(examples, tuple) else [examples]
    return [meta_from_array(x, rank, example.dtype) for example in several]


def as_fields(results: Any, examples: Any, metas: Sequence[Any]) -> Any:
    """If the examples are a tuple, so is each chunk of the results."""
    if not isinstance(examples, tuple):
        return results
    fields = [results.map_blocks(operator.itemgetter(i), meta=meta) for i, meta in enumerate(metas)]
    return getattr(examples, "_make", tuple)(fields)


def _on_chunk(
    function: Callable[..., Any], names: Sequence[str], options: Options, *chunks: Any
) -> Any:
    first, *others = map(_only, chunks)
    with task_on([first, *others], options):
        return function(first, **dict(zip(names, others, strict=True)))


def _only(nested: Any) -> Any:
    """Dask passes a list of chunks along each axis that the result lacks."""
    return _only(nested[0]) if isinstance(nested, list) else nested


def added(count: Callable[..., Any], x: Any, weights: Any) -> Any:
    """The sum over the chunks of count(chunk, its weights), which is a vector."""
    length_of(x, ())
    arrays = [x]
    if weights is not None:
        weights = dask_chunks.as_dask(weights)
        if weights.shape != x.shape:
            raise ValueError(f"weights has shape {weights.shape}, and the array {x.shape}")
        arrays.append(weights.rechunk(x.chunks))
    with unforced():
        example = count(
            np.empty(0, x.dtype), None if weights is None else np.empty(0, weights.dtype)
        )
    index = tuple(range(x.ndim))
    counts = da.blockwise(
        functools.partial(_count_chunk, count, current.get()),
        (*index, x.ndim),
        *(part for array in arrays for part in (array, index)),
        token="dpreduce",
        new_axes={x.ndim: len(example)},
        adjust_chunks=dict.fromkeys(index, 1),
        meta=meta_from_array(x, x.ndim + 1, example.dtype),
    )
    meta = meta_from_array(x, 1, example.dtype)
    return da.reduction(
        counts, _total, _total, index, False, meta.dtype, concatenate=False, meta=meta
    )


def _count_chunk(
    count: Callable[..., Any], options: Options, chunk: Any, weights: Any = None
) -> Any:
    with task_on([chunk, weights], options):
        return count(chunk, weights)


def _total(counts: Any, computing_meta: bool = False, **_: Any) -> Any:
    """Adds the vectors in Dask's nested lists. Dask's own sum would not wait for other threads."""
    if computing_meta or not isinstance(counts, list):
        return counts
    parts = [_total(x) for x in counts]
    with task_on(parts, current.get()):
        return functools.reduce(operator.add, parts)
