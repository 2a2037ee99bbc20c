"""Traces views: basic indexing, transposes, broadcasts and reshapes."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from dpreduce._graph import graph
from dpreduce._recording.errors import Unfused
from dpreduce._recording.operands import array_operand
from dpreduce._recording.recording import ViewStep
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced

Shape = tuple[int, ...]


def _view(x: Traced, operation: str, shape: Shape, detail: Any = None) -> Traced:
    return Traced(x._trace, x._storage, (*x._path, ViewStep(operation, shape, detail)))


def _stand_in(shape: Shape) -> np.ndarray:
    """NumPy works out shapes with it, and raises for bad arguments."""
    return np.broadcast_to(False, shape)


def _is_basic(entry: Any) -> bool:
    if type(entry) is Traced or isinstance(entry, bool):
        return False
    return entry is None or entry is ... or isinstance(entry, slice | int | np.integer)


def getitem(trace: Trace, a: Any, key: Any) -> Traced:
    x, keys = array_operand(trace, a), key if type(key) is tuple else (key,)
    if not all(map(_is_basic, keys)):
        raise Unfused
    found = _stand_in(x.shape)[keys]
    sizes, entries = iter(x.shape), list[int | range | None]()
    unnamed = x.ndim - sum(entry is not None and entry is not ... for entry in keys)
    for entry in keys if any(entry is ... for entry in keys) else (*keys, ...):
        if entry is ...:
            entries += [range(next(sizes)) for _ in range(unnamed)]
        else:
            entries.append(None if entry is None else range(next(sizes))[entry])
    entries = [range(0) if entry == range(0) else entry for entry in entries]
    if found.shape == x.shape and entries == [range(size) for size in x.shape] and x.shape:
        return Traced(trace, x._storage, x._path)
    view = _view(x, graph.INDEX, found.shape, tuple(entries))
    is_copy = isinstance(found, np.generic) and trace.library.module is np
    return trace.array(view._node) if is_copy else view


def axis_index(axis: Any, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise AxisError(axis, rank)
    return operator.index(axis) % rank


def _rearranged(
    function: Callable[..., Any], trace: Trace, a: Any, /, *args: Any, **kwargs: Any
) -> Traced:
    """The function is shown an array whose strides number its axes."""
    x = array_operand(trace, a)
    numbered = np.lib.stride_tricks.as_strided(np.empty(0, "u1"), (2,) * x.ndim, range(x.ndim))
    axes = function(numbered, *args, **kwargs).strides
    return _view(x, graph.TRANSPOSE, tuple(x.shape[axis] for axis in axes), axes)


transpose = functools.partial(_rearranged, np.transpose)
moveaxis = functools.partial(_rearranged, np.moveaxis)
swapaxes = functools.partial(_rearranged, np.swapaxes)


def _transpose_method(trace: Trace, a: Any, /, *axes: Any) -> Traced:
    return _rearranged(np.ndarray.transpose, trace, a, *axes)


def matrix_transpose(trace: Trace, x: Any, /) -> Traced:
    if array_operand(trace, x).ndim < 2:
        raise ValueError("a matrix transpose needs at least two dimensions")
    return swapaxes(trace, x, -1, -2)


def reshaped(x: Traced, shape: Shape) -> Traced:
    """Where only axes of size one come or go, it is a view in every library."""
    if [n for n in shape if n != 1] != [n for n in x.shape if n != 1]:
        return _view(x, graph.RESHAPE, shape)
    old, entries = list(x.shape), list[int | range | None]()
    for size in shape:
        while size != 1 and old[0] == 1:
            entries.append(old.pop(0) - 1)
        entries.append(None if size == 1 else range(old.pop(0)))
    return _view(x, graph.INDEX, shape, (*entries, *[0] * len(old)))


def reshape(
    trace: Trace, a: Any, /, shape: Any = None, order: Any = "C", *, newshape: Any = None
) -> Traced:
    x, wanted = array_operand(trace, a), newshape if shape is None else shape
    if order != "C":
        raise Unfused
    return reshaped(x, _stand_in((x.size,)).reshape(wanted).shape)


def _reshape_method(trace: Trace, a: Any, /, *shape: Any, order: Any = "C") -> Traced:
    return reshape(trace, a, shape[0] if len(shape) == 1 else shape, order)


def ravel(trace: Trace, a: Any, /, order: Any = "C") -> Traced:
    return reshape(trace, a, -1, order)


def _flatten(trace: Trace, a: Any, /, order: Any = "C") -> Traced:
    return trace.array(ravel(trace, a, order)._node)


def _with_shape_of(
    function: Callable[..., Any], trace: Trace, a: Any, /, *args: Any, **kwargs: Any
) -> Traced:
    if any(type(x) is Traced for x in args):
        raise Unfused
    x = array_operand(trace, a)
    return reshaped(x, function(_stand_in(x.shape), *args, **kwargs).shape)


def _expand_dims(array: np.ndarray, axis: Any = 0) -> np.ndarray:
    return np.expand_dims(array, axis)


def broadcast_to(trace: Trace, array: Any, /, shape: Any) -> Traced:
    x = array_operand(trace, array)
    return _view(x, graph.BROADCAST, np.broadcast_to(_stand_in(x.shape), shape).shape)


def broadcast_arrays(trace: Trace, *arrays: Any) -> Sequence[Traced]:
    traced = [array_operand(trace, x) for x in arrays]
    shape = np.broadcast_shapes(*(x.shape for x in traced))
    return tuple(broadcast_to(trace, x, shape) for x in traced)


def flip(trace: Trace, m: Any, /, axis: Any = None) -> Traced:
    x = array_operand(trace, m)
    np.flip(_stand_in(x.shape), axis)
    axes = range(x.ndim) if axis is None else [d % x.ndim for d in np.ravel(axis).tolist()]
    return getitem(
        trace, x, tuple(slice(None, None, -1 if d in axes else 1) for d in range(x.ndim))
    )


def diagonal(trace: Trace, a: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Traced:
    x = array_operand(trace, a)
    shape = _stand_in(x.shape).diagonal(offset, axis1, axis2).shape
    row, column = max(-offset, 0), max(offset, 0)
    square = moveaxis(trace, x, (axis1, axis2), (-2, -1))
    square = getitem(trace, square, np.s_[..., row : row + shape[-1], column : column + shape[-1]])
    return _view(square, graph.DIAGONAL, shape)


def _size(trace: Trace, a: Any, axis: Any = None) -> int:
    shape = array_operand(trace, a).shape
    return math.prod(shape) if axis is None else shape[axis]


HANDLERS: dict[str, Callable[..., Any]] = {
    "getitem": getitem,
    "transpose": transpose,
    ".transpose": _transpose_method,
    ".T": transpose,
    "matrix_transpose": matrix_transpose,
    "moveaxis": moveaxis,
    "swapaxes": swapaxes,
    "reshape": reshape,
    ".reshape": _reshape_method,
    "ravel": ravel,
    "flatten": _flatten,
    "expand_dims": functools.partial(_with_shape_of, _expand_dims),
    **{
        name: functools.partial(_with_shape_of, getattr(np, name))
        for name in ("squeeze", "atleast_1d", "atleast_2d", "atleast_3d")
    },
    "broadcast_to": broadcast_to,
    "broadcast_arrays": broadcast_arrays,
    "flip": flip,
    "diagonal": diagonal,
    "shape": lambda trace, a: array_operand(trace, a).shape,
    "ndim": lambda trace, a: array_operand(trace, a).ndim,
    "size": _size,
}
