"""Cuts a call's Dask arrays alike, also where the sizes of their chunks are unknown."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from numpy.exceptions import AxisError

from dpreduce._arrays import LazyArray, is_lazy, kind_of
from dpreduce._arrays.conversion import converted, dask_array_in, is_masked_array
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._runtime.arguments import weighted_axes

UNKNOWN = -1
Arrays = Mapping[str, Any]  # by their arguments' names; the input comes first


def as_dask(value: Any) -> Any:
    inner = dask_array_in(value)
    try:
        value = converted(value) if inner is None and kind_of(value) is NUMPY else value
    except LazyArray:
        inner = value
    if inner is not None:
        array = inner
    elif is_masked_array(value):
        array = da.from_array(value, asarray=False)
    elif 0 in np.shape(value):  # Dask's choice of chunks may divide by zero
        array = da.from_array(value, chunks=-1)
    else:
        array = da.asarray(value)
    # Dask can neither align nor rechunk several chunks of nothing.
    if 0 in array.shape and UNKNOWN not in shape_of(array):
        return da.empty_like(array, chunks=-1, shape=array.shape)
    return array


def broadcast_together(arrays: Sequence[Any]) -> list[Any]:
    """A Python number takes the type of the widest inexact array."""
    given = {k: as_dask(x) for k, x in enumerate(arrays) if type(x) not in (int, float, complex)}
    inexact = [x.real.dtype for x in given.values() if x.dtype.kind not in "biu"]
    widest = sorted(inexact, key=lambda x: x.itemsize)[-1:]
    own = [
        given[k] if k in given else da.asarray(np.array(x, np.result_type(*widest, x)))
        for k, x in enumerate(arrays)
    ]
    if len({shape_of(x) for x in own}) == 1 and UNKNOWN in shape_of(own[0]):
        return own
    # The chunks are those of the largest Dask array, and not those that a small one was given.
    lazy = (
        with_sizes(own[k])
        for k, x in enumerate(arrays)
        if dask_array_in(x) is not None or is_lazy(x)
    )
    own = list(map(with_sizes, own))
    shape = np.broadcast_shapes(*(x.shape for x in own))
    chunks = da.broadcast_to(max(lazy, key=lambda x: x.size), shape).chunks
    return [da.broadcast_to(x, shape).rechunk(chunks) for x in own]


def shape_of(array: Any) -> tuple[int, ...]:
    return tuple(UNKNOWN if math.isnan(size) else size for size in array.shape)


def with_sizes(array: Any) -> Any:
    """If some are unknown, this computes the array."""
    return array.copy().compute_chunk_sizes() if UNKNOWN in shape_of(array) else array


def core_last(array: Any, axis: int) -> Any:
    if not -array.ndim <= axis < array.ndim:
        raise AxisError(axis, array.ndim)
    return da.moveaxis(array, axis, -1)


def spread_weights(weights: Any, x: Any, axis: int | tuple[int, ...] | None) -> Any:
    """With the input's rank."""
    try:
        listed = weighted_axes(shape_of(weights), shape_of(x), axis)
    except (TypeError, ValueError):
        listed = weighted_axes(shape_of(with_sizes(weights)), shape_of(with_sizes(x)), axis)
    if listed is None:
        return weights
    ordered = weights.transpose(np.argsort(listed).tolist())
    return ordered[tuple(slice(None) if d in listed else None for d in range(x.ndim))]


def in_whole_rows(x: Any, axes: Sequence[int]) -> Any:
    """Only such chunks follow each other in the C order of these axes."""
    cut = [d for d in axes[1:] if x.numblocks[d] > 1]
    x = with_sizes(x) if any(shape_of(x)[d] == UNKNOWN for d in cut) else x
    rows = {} if UNKNOWN in shape_of(x) or not axes else {axes[0]: "auto"}
    return x.rechunk(rows | dict.fromkeys(cut, -1)) if cut else x


def aligned(arrays: Arrays) -> dict[str, Any]:
    """Of one rank. Along each axis an array has a single element, or the others' chunks."""
    leaders = [name for number, name in enumerate(arrays) if not number or name == "x2"]
    rank = max(arrays[name].ndim for name in leaders)
    padded = {name: x[(None,) * (rank - x.ndim)] for name, x in arrays.items()}
    if not all(_cut_alike(padded, d) for d in range(rank)):
        padded = {name: with_sizes(x) for name, x in padded.items()}
    chunks = chunks_of([padded[name] for name in leaders])
    shape = tuple(UNKNOWN if math.isnan(sum(own)) else sum(own) for own in chunks)
    for name, x in padded.items():
        sizes = shape_of(x)
        if x.ndim > rank or any(n not in (1, m) for n, m in zip(sizes, shape, strict=True)):
            raise ValueError(
                f"{name} has shape {arrays[name].shape}, which does not broadcast to {shape}"
            )
        wanted = {d: chunks[d] for d in range(rank) if sizes[d] not in (1, UNKNOWN)}
        single = {d: -1 for d in range(rank) if sizes[d] == 1 and x.numblocks[d] > 1}
        if single or any(x.chunks[d] != own for d, own in wanted.items()):
            padded[name] = x.rechunk(wanted | single)
    if "x2" in padded and len({shape_of(padded[name])[-1] for name in leaders}) > 1:
        lengths = " and ".join(str(padded[name].shape[-1]) for name in leaders)
        raise ValueError(f"x1 and x2 have vectors of {lengths}")
    return padded


def chunks_of(arrays: list[Any]) -> list[tuple[Any, ...]]:
    """Of their broadcast."""
    dims = zip(*(x.chunks for x in arrays), strict=True)
    return [next((own for own in dim if sum(own) != 1), (1,)) for dim in dims]


def _cut_alike(arrays: Arrays, axis: int) -> bool:
    """As far as can be told without their sizes."""
    cuts = {(shape_of(x)[axis], x.numblocks[axis]) for x in arrays.values() if x.shape[axis] != 1}
    first = next(iter(arrays.values()))
    fits = len(cuts) == 1 and (first.shape[axis] != 1 or "x2" in arrays)
    return fits or all(size != UNKNOWN for size, _ in cuts)


def matched(chunks: Arrays, repeats: Mapping[str, tuple[bool, ...]]) -> dict[str, Any]:
    """One chunk of each array. vecdot's two get one shape, and the others broadcast to it."""
    sizes = [
        {np.shape(x)[d] for name, x in chunks.items() if not repeats[name][d]} or {1}
        for d in range(len(next(iter(repeats.values()))))
    ]
    if any(len(own) > 1 for own in sizes):
        shapes = ", ".join(f"{name} {np.shape(x)}" for name, x in chunks.items())
        raise ValueError(
            f"chunks of unknown size do not match ({shapes}); call compute_chunk_sizes() first"
        )
    shape = tuple(own.pop() for own in sizes)
    return {name: _broadcast(x, shape) if "x2" in chunks else x for name, x in chunks.items()}


def _broadcast(chunk: Any, shape: tuple[int, ...]) -> Any:
    if np.shape(chunk) == shape:
        return chunk
    if is_masked_array(chunk):
        data, mask = (np.broadcast_to(x, shape) for x in (chunk.data, chunk.mask))
        return np.ma.MaskedArray(data, mask)
    return np.broadcast_to(chunk, shape)
