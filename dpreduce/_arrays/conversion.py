"""Makes a NumPy array of an array-like, and drops nothing that says which elements count."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpreduce._arrays import pandas_arrays

_PLAIN = (bool, int, float, complex, np.generic)


class MaskedInput(TypeError):
    """The reductions catch this, and honour the mask. It keeps the conversion for them."""

    def __init__(self, given: Any = None, array: Any = None) -> None:
        super().__init__(
            "only the reductions and stats take masked arrays, and only beside other arrays on the "
            "host. Here the mask would be ignored, so pass x.filled(value)"
        )
        self.given, self.array = given, array


def is_masked_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def converted(value: Any) -> np.ndarray:
    """A plain array, or a masked one."""
    if isinstance(value, list | tuple) and not _holds_plain_numbers(value):
        parts = list(map(converted, value))
        return np.ma.stack(parts) if any(map(is_masked_array, parts)) else np.asarray(parts)
    if pandas_arrays.is_nullable(value):
        return pandas_arrays.with_nan_for_gaps(value)
    array: np.ndarray = np.asanyarray(value)
    if is_masked_array(array):
        return array
    for own in value, array:
        mask = getattr(own, "mask", None)
        if isinstance(mask, np.ndarray | np.bool_) and mask.dtype == bool and mask.any():
            raise TypeError(
                f"this {type(own).__name__} has a mask that dpreduce does not know how to read. "
                "Pass a numpy.ma.MaskedArray of its data and that mask"
            )
    return np.asarray(array)


def unmasked(value: Any) -> np.ndarray:
    array = converted(value)
    if is_masked_array(array) and (array is value or np.ma.is_masked(array)):
        raise MaskedInput(value, array)
    return np.asarray(array)


def dask_array_in(value: Any) -> Any:
    """The one that an object such as a chunked DataArray stands for; otherwise None."""
    if not hasattr(type(value), "__dask_graph__") or value.__dask_graph__() is None:
        return None
    for name in "magnitude", "data":
        inner: Any = getattr(value, name, None)
        if hasattr(inner, "numblocks") and inner.dtype == value.dtype and inner.ndim == value.ndim:
            return inner
    return None


def _holds_plain_numbers(values: Sequence[Any]) -> bool:
    others = [
        kind
        for kind in set(map(type, values))
        if kind is not np.ndarray and not issubclass(kind, _PLAIN)
    ]
    if not all(issubclass(kind, list | tuple) for kind in others):
        return False
    return not others or all(_holds_plain_numbers(x) for x in values if isinstance(x, list | tuple))
