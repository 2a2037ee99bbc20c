"""`operation(x, table[codes])` for Variables, without an array of all the looked-up values."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

import dpreduce
from dpreduce._arrays import is_lazy
from dpreduce._runtime.arguments import view_of
from dpreduce.xarray._labels import GROUP, Names
from dpreduce.xarray._places import as_task, beside, together

Operation = Callable[[Any, Any], Any]
Block = dict[Hashable, slice]

# A stretch gets a kernel of its own if it has so many elements on average, and so many of those
# lie side by side. Otherwise the launches, or the half-used cache lines, cost more than a copy.
STRETCH_ELEMENTS, STRETCH_NEIGHBOURS = 1 << 15, 16
# The most values that are looked up at a time. The host's stay in its cache.
HOST_BLOCK, DEVICE_BLOCK = 1 << 20, 1 << 24


def combined(operation: Operation, x: Any, table: Any, codes: Any) -> Any:
    """The codes lie on the host, and count along the table's dimension GROUP. `x` has all of
    their dimensions, and the table has none. The result's dimensions come in any order."""
    if is_lazy(x.data) or is_lazy(table.data):
        return _lazily(operation, x, table, codes)
    x, table = (
        xr.Variable(own.dims, data)
        for own, data in zip((x, table), together(x.data, table.data), strict=True)
    )
    source = view_of(x.data)
    steps = dict(zip(x.dims, map(abs, source.strides), strict=True))
    # The result lies in memory as `x` does, so that both are walked in order.
    dims = (
        *(name for name in table.dims if name not in (GROUP, *x.dims)),
        *sorted(x.dims, key=lambda name: -steps[name]),
    )
    sizes = {name: x.sizes[name] if name in x.dims else table.sizes[name] for name in dims}
    nothing = (own.data[(slice(0),) * own.ndim].reshape(0) for own in (x, table))
    dtype = np.dtype(operation(*nothing).dtype)
    out = source.kind.present(source.kind.empty(tuple(sizes.values()), dtype, source))
    if math.prod(sizes.values()):
        _fill(operation, out, x.set_dims(sizes).data, table, codes, sizes)
    return xr.Variable(dims, out)


def _fill(
    operation: Operation, out: Any, x: Any, table: Any, codes: Any, sizes: Mapping[Hashable, int]
) -> None:
    dims, first = tuple(sizes), min(codes.dims, key=list(sizes).index)
    table = table.transpose(*[GROUP if x == first else x for x in dims], missing_dims="ignore")
    if codes.ndim == 1 and (stretches := _stretches_that_pay(codes, sizes)):
        rows = table.set_dims([GROUP if x == first else x for x in dims]).data
        _by_stretches(operation, dims.index(first), stretches, *map(view_of, (out, x, rows)))
        return
    # Along any other dimension the looked-up values only repeat.
    varying = {name: n for name, n in sizes.items() if name in (*table.dims, *codes.dims)}
    codes = codes.transpose(*dims, missing_dims="ignore")
    for block in _blocks(varying, HOST_BLOCK if isinstance(out, np.ndarray) else DEVICE_BLOCK):
        values = _looked_up(*(own.isel(block, missing_dims="ignore") for own in (table, codes)))
        key = tuple(block.get(name, slice(None)) for name in dims)
        _write(operation, *map(view_of, (out[key], x[key], values.set_dims(dims).data)))
        del values  # so that the next block gets this memory


def _stretches_that_pay(codes: Any, sizes: Mapping[Hashable, int]) -> list[tuple[slice, slice]]:
    """Positions whose codes stay the same or rise by one, each with their rows of the table.

    The days of a month are of the first kind, and the months of a year of the second. Either way
    the rows are a view. The list is empty if the stretches are too short.
    """
    axis, lengths = list(sizes).index(codes.dims[0]), list(sizes.values())
    most = min(
        math.prod(lengths) // STRETCH_ELEMENTS, math.prod(lengths[axis:]) // STRETCH_NEIGHBOURS
    )
    numbers = codes.data
    rises = np.diff(numbers)
    breaks = [np.flatnonzero(rises != rise) + 1 for rise in (0, 1)]
    rise = int(len(breaks[1]) < len(breaks[0]))
    if len(breaks[rise]) >= most:
        return []
    return [
        (slice(start, stop), slice(int(numbers[start]), int(numbers[stop - 1]) + 1))
        for start, stop in itertools.pairwise([0, *breaks[rise].tolist(), len(numbers)])
    ]


@dpreduce.fuse
def _by_stretches(
    operation: Operation,
    axis: int,
    stretches: Sequence[tuple[slice, slice]],
    out: Any,
    x: Any,
    table: Any,
) -> None:
    before = (slice(None),) * axis
    for positions, rows in stretches:
        out[(*before, positions)] = operation(x[(*before, positions)], table[(*before, rows)])


@dpreduce.fuse
def _write(operation: Operation, out: Any, x: Any, values: Any) -> None:
    out[...] = operation(x, values)


def _blocks(sizes: Mapping[Hashable, int], most: int) -> Iterator[Block]:
    """Cuts the outermost dimensions, until no block has more than so many elements."""
    (name, length), *others = sizes.items()
    inner = math.prod(n for _, n in others)
    step = max(most // inner, 1)
    for start in range(0, length, step):
        for rest in _blocks(dict(others), most) if inner > most else [{}]:
            yield {name: slice(start, start + step), **rest}


def _looked_up(table: Any, codes: Any) -> Any:
    axis, data = table.get_axis_num(GROUP), table.data
    indices = beside(codes.data.ravel(), data)
    # NumPy's take is quicker than its indexing, but would first copy a strided array whole.
    if data.flags.c_contiguous:
        found = data.take(indices, axis=axis)
    else:
        found = data[(slice(None),) * axis + (indices,)]
    return xr.Variable(
        (*table.dims[:axis], *codes.dims, *table.dims[axis + 1 :]),
        found.reshape(*table.shape[:axis], *codes.shape, *table.shape[axis + 1 :]),
    )


def _lazily(operation: Operation, x: Any, table: Any, codes: Any) -> Any:
    import dask.array as da

    if not is_lazy(x.data):
        x = x.chunk({name: table.chunksizes.get(name, "auto") for name in x.dims})
    cuts = x.chunksizes
    table = table.chunk({name: cuts[name] for name in table.dims if name in cuts})
    if codes.ndim == 1:
        along = codes.dims[0]
        table, codes = _rows_for_each_chunk(table, codes, cuts[along])
    else:
        along, table = GROUP, table.chunk({GROUP: -1})
    codes = codes.chunk({name: cuts[name] for name in codes.dims})
    dims = (*x.dims, *(name for name in table.dims if name not in (GROUP, *x.dims)))
    number = {name: k for k, name in enumerate((*dims, GROUP))}
    dtype = operation(np.empty(0, x.dtype), np.empty(0, table.dtype)).dtype
    data = da.blockwise(
        as_task(_of_chunks, operation, dims, (x.dims, table.dims, codes.dims)),
        [number[name] for name in dims],
        *(x.data, [number[name] for name in x.dims]),
        *(table.data, [number[along if name == GROUP else name] for name in table.dims]),
        *(codes.data, [number[name] for name in codes.dims]),
        token="group-arithmetic",
        adjust_chunks={number[name]: cuts[name] for name in x.dims},
        align_arrays=False,
        concatenate=True,
        meta=da.utils.meta_from_array(x.data, len(dims), dtype),
    )
    return xr.Variable(dims, data)


def _rows_for_each_chunk(table: Any, codes: Any, cuts: Sequence[int]) -> tuple[Any, Any]:
    """A table with a chunk for each of the codes', and codes that count within it. A table of
    periods grows with the data, so no task should need all of it."""
    parts = np.split(codes.data, np.cumsum(cuts)[:-1])
    rows, own = zip(*(np.unique(part, return_inverse=True) for part in parts), strict=True)
    table = table.isel({GROUP: np.concatenate(rows)}).chunk({GROUP: tuple(map(len, rows))})
    return table, codes.copy(data=np.concatenate(own))


def _of_chunks(operation: Operation, dims: Names, own_dims: Sequence[Names], *chunks: Any) -> Any:
    with np.errstate(all="ignore"):
        found = combined(operation, *map(xr.Variable, own_dims, chunks))
    return found.transpose(*dims).data


def swapped(operation: Operation) -> Operation:
    return functools.partial(_with_swapped_operands, operation)


def _with_swapped_operands(operation: Operation, first: Any, second: Any) -> Any:
    return operation(second, first)
