"""CuPy arrays."""

import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any

import cupy
import numpy as np

from dpreduce._arrays.base import Allocator, CudaKind, View, wrong_out_type
from dpreduce._core.dtypes import from_numpy, to_numpy
from dpreduce._core.fork import require_runtime

if cupy.cuda.runtime.is_hip:
    raise TypeError(
        "this CuPy is for AMD's ROCm, and dpreduce has no kernels for AMD GPUs. Use CuPy's own "
        "functions, or pass array.get()"
    )


def _on_device(number: int, function: Callable[..., Any], *args: Any) -> Any:
    if cupy.cuda.runtime.getDevice() == number:
        return function(*args)
    with cupy.cuda.Device(number):
        return function(*args)


class CupyKind(CudaKind):
    library = "CuPy"

    def view(self, array: Any) -> View:
        require_runtime("CUDA")
        data, dtype = array.data, from_numpy(array.dtype)
        return View(
            self, array, "cuda", data.device_id, data.ptr, dtype, array.shape, array.strides
        )

    def glance(self, array: Any) -> tuple[Hashable, int] | None:
        data = array.data
        if (number := data.device_id) != cupy.cuda.runtime.getDevice():
            return None
        return (array.dtype, array.shape, array.strides, number), data.ptr

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> Allocator:
        allocate = functools.partial(cupy.ndarray, shape, to_numpy(dtype))
        if cupy.cuda.runtime.getDeviceCount() > 1:
            allocate = functools.partial(_on_device, like.place, allocate)
        return allocate, operator.attrgetter("data.ptr")

    def strided(
        self,
        array: Any,
        address: int,
        dtype: np.dtype,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = True,
    ) -> Any:
        data = array.data
        return cupy.ndarray(shape, to_numpy(dtype), data + (address - data.ptr), strides)

    def view_out(self, out: Any, source: View) -> View:
        if not isinstance(out, cupy.ndarray):
            raise wrong_out_type(out, "a CuPy array")
        target = self.view(out)
        if target.place != source.place:
            raise ValueError(f"the input is on GPU {source.place} and out= on GPU {target.place}")
        return target

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> View:
        array = _on_device(like.place, cupy.ndarray, shape, to_numpy(dtype))
        return View(self, array, "cuda", like.place, array.data.ptr, dtype, shape, array.strides)

    def is_capturing(self, view: View) -> bool:
        return bool(cupy.cuda.get_current_stream(view.place).is_capturing())

    def carve(self, memory: View, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> View:
        return self.view(cupy.ndarray(shape, to_numpy(dtype), memory.array.data + offset))

    def to_host(self, view: View) -> np.ndarray:
        return np.asarray(view.array.get())

    def from_host(self, array: np.ndarray, like: View) -> View:
        return self.view(_on_device(like.place, cupy.asarray, array))

    def assign(self, target: View, source: View) -> None:
        _on_device(target.place, super().assign, target, source)

    def take(self, view: View, rows: View) -> View:
        taken: View = _on_device(view.place, super().take, view, rows)
        return taken

    def put(self, target: View, rows: View, source: View) -> None:
        _on_device(target.place, super().put, target, rows, source)

    def stream(self, number: int) -> int:
        return int(cupy.cuda.get_current_stream(number).ptr)


CUPY = CupyKind()
