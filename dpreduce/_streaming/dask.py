"""Reductions of Dask arrays: kernels reduce each chunk, and Dask's tree merges their states."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from numpy.exceptions import AxisError

from dpreduce._core.dtypes import from_numpy
from dpreduce._core.layout import as_axis, reduced_axes
from dpreduce._core.options import Options, current, override
from dpreduce._runtime.arguments import as_number, core_axes, view_of, weighted_axes
from dpreduce._streaming.partial import (
    COMPANIONS,
    Partial,
    Setup,
    finished,
    form_of,
    merged,
    of_chunk,
    unforced,
)


def lazily(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if current.get().explain:
        raise TypeError("each chunk of a Dask array has a plan of its own; explain one chunk")
    setup, x, companions = _parsed(function, args, kwargs)
    axes = tuple(sorted(reduced_axes(setup.axis, x.ndim)))
    examples = _examples(setup, x, companions)
    if setup.axis is None and _gives_indices(setup) and math.prod(x.numblocks[1:]) > 1:
        # Only chunks of whole rows follow each other in C order.
        rows = {} if math.isnan(x.shape[0]) else {0: "auto"}
        x = x.rechunk(rows | dict.fromkeys(range(1, x.ndim), -1))
    others = [_chunked_like(x, array) for array in companions.values()]

    index = tuple(range(x.ndim))
    partials = da.blockwise(
        functools.partial(_reduce_chunk, setup, tuple(companions), current.get()),
        index,
        *(part for array in (x, *others) for part in (array, index[: array.ndim])),
        token=f"dpreduce-{function.__name__}",
        adjust_chunks=dict.fromkeys(axes, 1),
        meta=np.zeros((0,) * x.ndim, object),
    )
    several = isinstance(examples, tuple)
    metas = [
        meta_from_array(x, example.ndim, example.dtype)
        for example in (examples if several else [examples])
    ]
    results = da.reduction(
        partials,
        _unchanged,
        functools.partial(_finish, setup, None if isinstance(metas[0], np.ndarray) else metas[0]),
        axis=axes,
        keepdims=bool(setup.keywords.get("keepdims")),
        dtype=metas[0].dtype,
        combine=functools.partial(_merge, setup),
        name=f"dpreduce-{function.__name__}",
        concatenate=False,
        meta=metas[0],
    )
    if not several:
        return results
    fields = [results.map_blocks(operator.itemgetter(i), meta=meta) for i, meta in enumerate(metas)]
    return examples._make(fields) if hasattr(examples, "_make") else tuple(fields)


def _parsed(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Setup, Any, dict[str, Any]]:
    """The setup, its array, and the other arrays with that one's shape."""
    (_, x), *others = inspect.signature(function).bind(*args, **kwargs).arguments.items()
    x, keywords = _as_dask(x), dict(others)
    if not isinstance(keywords.get("names", ""), str) and isinstance(keywords["names"], Iterable):
        keywords["names"] = tuple(keywords["names"])
    if keywords.pop("out", None) is not None:
        raise TypeError("the result for a Dask array is lazy, so there is no out=")
    axis = keywords.pop("axis", None)
    if "x2" in keywords:
        operands = x, _as_dask(keywords["x2"])
        x, keywords["x2"] = _core_last(operands, core_axes(keywords.pop("axes", None), axis))
        axis = -1
    axis = None if axis is None else as_axis(axis)
    companions = {}
    for name in COMPANIONS:
        absent = True if name == "where" else None
        value = keywords.pop(name, absent)
        if name == "mean" and type(value) in (int, float, complex):
            keywords[name] = value  # it takes the input's precision
        elif value is not absent:
            companions[name] = _spread(name, _as_dask(value), x, axis)
    if isinstance(keywords.get("initial"), da.Array):
        keywords["initial"] = as_number(keywords["initial"].compute())
    return Setup(function, axis, keywords), x, companions


def _as_dask(value: Any) -> Any:
    array = da.asarray(value)
    # Dask can neither align nor rechunk several chunks of nothing.
    return da.empty_like(array, chunks=-1, shape=array.shape) if 0 in array.shape else array


def _chunked_like(x: Any, array: Any) -> Any:
    return array.rechunk(x.chunks) if array.ndim and array.chunks != x.chunks else array


def _core_last(operands: tuple[Any, Any], axes: tuple[int, int]) -> list[Any]:
    for operand, axis in zip(operands, axes, strict=True):
        if not -operand.ndim <= axis < operand.ndim:
            raise AxisError(axis, operand.ndim)
    first, second = (da.moveaxis(x, axis, -1) for x, axis in zip(operands, axes, strict=True))
    if first.shape[-1] != second.shape[-1]:
        raise ValueError(f"x1 and x2 have vectors of {first.shape[-1]} and {second.shape[-1]}")
    return list(da.broadcast_arrays(first, second))


def _spread(name: str, array: Any, x: Any, axis: int | tuple[int, ...] | None) -> Any:
    if name == "where" and array.dtype != bool:
        raise TypeError(f"where= must hold booleans, not {array.dtype}")
    if array.chunks == x.chunks or (not array.ndim and name in ("where", "mean")):
        return array
    if name == "weights" and array.shape != x.shape:
        listed = weighted_axes(array.shape, x.shape, axis)
        if listed is not None:
            spare = tuple(d for d in range(x.ndim) if d not in listed)
            array = da.expand_dims(array.transpose(np.argsort(listed).tolist()), spare)
    return da.broadcast_to(array, x.shape)


def _examples(setup: Setup, x: Any, companions: Mapping[str, Any]) -> Any:
    """Results with the right types and ranks. Bad arguments raise now, and not in a worker."""
    dtypes = {name: from_numpy(array.dtype) for name, array in companions.items()}
    form, _ = form_of(setup, from_numpy(x.dtype), x.shape, dtypes)
    with unforced():
        return setup.on_stand_ins(
            setup.function, form, tuple(0 if size == 0 else 1 for size in x.shape)
        )


def _gives_indices(setup: Setup) -> bool:
    names = setup.keywords.get("names", setup.function.__name__)
    return any("arg" in name for name in ([names] if isinstance(names, str) else names))


def _reduce_chunk(
    setup: Setup, names: tuple[str, ...], options: Options, chunk: Any, *others: Any
) -> Partial:
    with override(**options._asdict()):
        return of_chunk(setup, chunk, dict(zip(names, others, strict=True)))


def _unchanged(partial: Any, computing_meta: bool = False, **_: Any) -> Any:
    # Dask casts a meta to the result's type, and one of no dimensions would hold a None.
    return np.zeros_like(partial) if computing_meta else partial


def _flattened(nested: Any) -> Iterator[Partial]:
    if isinstance(nested, list):
        for part in nested:
            yield from _flattened(part)
    else:
        yield nested


def _merge(setup: Setup, partials: Any, computing_meta: bool = False, **_: Any) -> Any:
    if computing_meta:
        return partials
    return functools.reduce(functools.partial(merged, setup, name="a chunk"), _flattened(partials))


def _finish(setup: Setup, meta: Any, partials: Any, computing_meta: bool = False, **_: Any) -> Any:
    if computing_meta:
        return partials
    partial = _merge(setup, partials)
    if meta is not None and partial.like is None:  # it came from another process
        partial = partial._replace(like=view_of(meta))
    return finished(setup, partial)
