"""NumPy arrays, and whatever NumPy can turn into one."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce import _native
from dpreduce._arrays.base import Allocator, Kind, View, require_writable, wrong_out_type
from dpreduce._arrays.conversion import unmasked
from dpreduce._core.dtypes import from_numpy, to_numpy

LEAST_POOLED_BYTES = 128 << 10  # malloc reuses smaller blocks itself
_pooled_empty = functools.partial(_native.pooled, np.empty)


def _maker(shape: tuple[int, ...], dtype: np.dtype) -> Callable[..., np.ndarray]:
    return _pooled_empty if math.prod(shape) * dtype.itemsize >= LEAST_POOLED_BYTES else np.empty


class NumpyKind(Kind):
    library = "NumPy"

    def view(self, array: Any) -> View:
        if type(array) is not np.ndarray:
            array = unmasked(array)
        dtype, address = from_numpy(array.dtype), _native.address(array)
        return View(self, array, "host", None, address, dtype, array.shape, array.strides)

    def view_out(self, out: Any, source: View) -> View:
        if not isinstance(out, np.ndarray) or hasattr(out, "mask"):
            raise wrong_out_type(out, "a NumPy array")
        require_writable(out.flags.writeable)
        return self.view(out)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> View:
        array = _maker(shape, dtype)(shape, to_numpy(dtype))
        return View(self, array, "host", None, _native.address(array), dtype, shape, array.strides)

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> Allocator:
        return functools.partial(_maker(shape, dtype), shape, to_numpy(dtype)), _native.address

    def strided(
        self,
        array: Any,
        address: int,
        dtype: np.dtype,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = True,
    ) -> Any:
        return _native.strided(array, address, to_numpy(dtype), shape, strides, writable)

    def carve(self, memory: View, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> View:
        return self.view(np.ndarray(shape, to_numpy(dtype), memory.array, offset))

    def to_host(self, view: View) -> np.ndarray:
        return np.asarray(view.array)

    def from_host(self, array: np.ndarray, like: View) -> View:
        return self.view(array)

    def assign(self, target: View, source: View) -> None:
        # As on a device, a cast never warns, nor raises with `out` already overwritten.
        with np.errstate(all="ignore"):
            super().assign(target, source)

    def take(self, view: View, rows: View) -> View:
        # NumPy's take is quicker than its indexing, but would first copy a strided array whole.
        if view.array.flags.c_contiguous and view.array.flags.aligned:
            return self.view(view.array.take(rows.array, axis=0))
        return super().take(view, rows)

    def present(self, result: View) -> Any:
        return result.array if result.shape else result.array[()]


NUMPY = NumpyKind()
