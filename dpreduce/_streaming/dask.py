"""Reductions of Dask arrays: kernels reduce each chunk, and Dask's tree merges their states."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from dpreduce._arrays.conversion import is_masked_array
from dpreduce._core.dtypes import from_numpy
from dpreduce._core.layout import as_axis, reduced_axes
from dpreduce._core.options import Options, current
from dpreduce._runtime.arguments import as_number, core_axes, view_of
from dpreduce._streaming import dask_chunks
from dpreduce._streaming.dask_chunks import as_dask
from dpreduce._streaming.dask_tasks import task_on
from dpreduce._streaming.partial import (
    COMPANIONS,
    FURTHER,
    Partial,
    Setup,
    finished,
    form_of,
    merged,
    of_chunk,
    unforced,
)
from dpreduce._streaming.whole_axes import as_fields, metas_of


def lazily(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if current.get().explain:
        raise TypeError("each chunk of a Dask array has a plan of its own; explain one chunk")
    setup, arrays = _parsed(function, args, kwargs)
    x, *others = arrays.values()
    chunks = dask_chunks.chunks_of([x, arrays["x2"]] if "x2" in arrays else [x])
    axes = tuple(sorted(reduced_axes(setup.axis, x.ndim)))
    examples = _examples(setup, x.dtype, tuple(map(sum, chunks)), dict(list(arrays.items())[1:]))
    repeats = {name: tuple(size == 1 for size in array.shape) for name, array in arrays.items()}
    masked = any(is_masked_array(meta_from_array(array)) for array in arrays.values()) or None

    index = tuple(range(x.ndim))
    partials = da.blockwise(
        functools.partial(_reduce_chunk, setup, repeats, masked, current.get()),
        index,
        *(part for array in (x, *others) for part in (array, index)),
        token=f"dpreduce-{function.__name__}",
        align_arrays=False,
        adjust_chunks={d: 1 if d in axes else chunks[d] for d in index},
        meta=np.zeros((0,) * x.ndim, object),
    )
    rank = (examples[0] if isinstance(examples, tuple) else examples).ndim
    metas = metas_of(x, examples, rank)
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
    return as_fields(results, examples, metas)


def _parsed(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Setup, dict[str, Any]]:
    """The setup, and the arrays by name. The input comes first."""
    signature = inspect.signature(function)
    (first, x), *others = signature.bind(*args, **kwargs).arguments.items()
    keywords, operator = dict(others), dict(others).get("operator")
    given = x if operator and operator.is_tuple and isinstance(x, tuple) else (x,)
    given += (keywords.pop("y"),) if "y" in keywords else ()
    x, *further = dask_chunks.broadcast_together(given) if given[1:] else [as_dask(given[0])]
    if not isinstance(keywords.get("names", ""), str) and isinstance(keywords["names"], Iterable):
        keywords["names"] = tuple(keywords["names"])
    if keywords.pop("out", None) is not None:
        raise TypeError("the result for a Dask array is lazy, so there is no out=")
    axis = keywords.pop("axis", None if "x2" in keywords else signature.parameters["axis"].default)
    if "x2" in keywords:
        cores = core_axes(keywords.pop("axes", None), axis)
        x, keywords["x2"] = map(dask_chunks.core_last, (x, as_dask(keywords["x2"])), cores)
        axis = -1
    axis = None if axis is None else as_axis(axis)
    reduced_axes(axis, x.ndim)  # a bad axis comes before what it does to weights
    companions = dict(zip(FURTHER, further, strict=False))
    for name in COMPANIONS:
        absent = True if name == "where" else None
        value = keywords.pop(name, absent)
        if name == "mean" and type(value) in (int, float, complex):
            keywords[name] = value  # it takes the input's precision
        elif value is not absent:
            companions[name] = as_dask(value)
    if "where" in companions and companions["where"].dtype != bool:
        raise TypeError(f"where= must hold booleans, not {companions['where'].dtype}")
    if "weights" in companions:
        companions["weights"] = dask_chunks.spread_weights(companions["weights"], x, axis)
    if isinstance(keywords.get("initial"), da.Array):
        keywords["initial"] = as_number(keywords["initial"].compute())
    setup = Setup(function, axis, keywords)
    if (axis is None and any(setup.gives_indices())) or (operator and not operator.is_commutative):
        x = dask_chunks.in_whole_rows(x, sorted(reduced_axes(axis, x.ndim)))
    return setup, dask_chunks.aligned({first: x, **companions})


def _examples(
    setup: Setup, dtype: np.dtype, shape: tuple[int, ...], companions: Mapping[str, Any]
) -> Any:
    """Results with the right types and ranks. Bad arguments raise now, and not in a worker."""
    dtypes = {name: from_numpy(array.dtype) for name, array in companions.items()}
    small = tuple(0 if size == 0 else 1 for size in shape)
    form, _ = form_of(setup, from_numpy(dtype), small, dtypes)
    with unforced():
        return setup.on_stand_ins(setup.function, form, small)


def _reduce_chunk(
    setup: Setup,
    repeats: Mapping[str, tuple[bool, ...]],
    masked: bool | None,
    options: Options,
    *chunks: Any,
) -> Partial:
    arrays = dask_chunks.matched(dict(zip(repeats, chunks, strict=True)), repeats)
    chunk = arrays.pop(next(iter(arrays)))
    with task_on(chunks, options):
        return of_chunk(setup, chunk, arrays, None, masked)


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
