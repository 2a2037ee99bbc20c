"""The input of a reduction that takes several arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dpreduce._arrays import GLANCES, is_lazy
from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.dtypes import code_of, from_numpy
from dpreduce._core.fork import imported
from dpreduce._runtime.arguments import broadcast, companion, mean_view, view_of

_NUMBERS, KEPT_TYPES = (int, float, complex), 256


def as_tuple(x: Any, count: int, name: str) -> tuple[Any, ...]:
    if type(x) is not tuple and count == 1:
        return (x,)
    if not isinstance(x, tuple) or len(x) != count:
        given = f"a tuple of {len(x)}" if isinstance(x, tuple) else f"one {type(x).__name__}"
        raise TypeError(f"{name} takes a tuple of {count} arrays, and not {given}")
    return tuple(x)


def has_lazy(arrays: Sequence[Any]) -> bool:
    return any(map(is_lazy, arrays))


def lazy_arrays(arrays: Sequence[Any]) -> list[Any]:
    """As Dask arrays of one shape."""
    found: list[Any] = imported("dpreduce._streaming.dask_chunks").broadcast_together(arrays)
    return found


def views_of(arrays: Sequence[Any]) -> list[View]:
    """With one shape, and beside the first that is not the host's. A Python number takes the type
    of the widest inexact array."""
    own = {k: view_of(x) for k, x in enumerate(arrays) if type(x) not in _NUMBERS}
    own = own or {0: view_of(arrays[0])}
    leader = next((x for x in own.values() if x.kind is not NUMPY), next(iter(own.values())))
    for k, view in own.items():
        if view is not leader and (view.kind, view.place) != (leader.kind, leader.place):
            own[k] = companion(f"array {k}", view.array if view is arrays[k] else arrays[k], leader)
    shapes = [x.shape for x in own.values()]
    try:
        shape = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"arrays of the shapes {shapes} do not broadcast together") from None
    own = {k: broadcast(f"array {k}", x, shape) for k, x in own.items()}
    widest = max(own.values(), key=lambda x: (x.dtype.kind not in "biu", _precision(x.dtype)))
    return [own.get(k) or mean_view(x, widest) for k, x in enumerate(arrays)]


def _precision(dtype: np.dtype) -> int:
    return dtype.itemsize // (2 if dtype.kind == "c" else 1)


_codes: dict[tuple[Any, ...], tuple[str, ...]] = {}


def codes_of(arrays: Sequence[Any]) -> tuple[str, ...]:
    """Every call with an Operator asks, so the answer is kept where the data cannot change it. They
    can for a table, or for an array of objects."""
    key = *map(type, arrays), *[getattr(x, "dtype", None) for x in arrays]
    if (found := _codes.get(key)) is None:
        found, kind = _codes_of(arrays), type(arrays[0])
        if all(type(x) is kind and _is_plain(x) for x in arrays) and len(_codes) < KEPT_TYPES:
            _codes[key] = found
    return found


def _is_plain(x: Any) -> bool:
    return not x.dtype.hasobject if type(x) is np.ndarray else GLANCES.get(type(x)) is not None


def _codes_of(arrays: Sequence[Any]) -> tuple[str, ...]:
    if has_lazy(arrays):
        dtypes = [from_numpy(x.dtype) for x in lazy_arrays(arrays)]
    elif len(arrays) == 1:
        dtypes = [view_of(arrays[0]).dtype]
    else:
        dtypes = [x.dtype for x in views_of(arrays)]
    return tuple([code_of(x, "an Operator does not support arrays of type") for x in dtypes])
