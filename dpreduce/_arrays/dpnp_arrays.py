"""dpnp arrays and the usm_ndarray inside them. A view always holds the usm_ndarray."""

import sys
import threading
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import dpctl.memory
import numpy as np

from dpreduce._arrays.base import (
    Kind,
    View,
    out_of_memory,
    prefer_huge_pages,
    require_writable,
    wrong_out_type,
)
from dpreduce._core.dtypes import BFLOAT16
from dpreduce._core.fork import require_runtime

# dpnp 0.20 took these over from dpctl.
if find_spec("dpctl.tensor"):
    _tensor = import_module("dpctl.tensor")
    _PlacementError = import_module("dpctl.utils").ExecutionPlacementError
else:
    _tensor = import_module("dpnp.tensor")
    _PlacementError = _tensor.ExecutionPlacementError


_USM_TYPES = ("device", "shared", "host")  # as in dpnp, the earlier one prevails


class _Misplaced(_PlacementError, ValueError):  # type: ignore[misc,valid-type]
    """dpnp raises the first for out=, and the second for two inputs."""


def allocating(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except dpctl.memory.USMAllocationError as error:
        raise out_of_memory(error) from error


def zeroed_memory(size: int, queue: Any) -> Any:
    """Cleared by a task in the queue's order. dpctl's own memset waits while holding the GIL, and
    so deadlocks behind a host task on an in-order queue."""
    return allocating(_tensor.zeros, size, dtype="u1", sycl_queue=queue).usm_data


_started, _start_lock = False, threading.Lock()


def _start_alone(queue: Any) -> None:
    """The first use of each of dpctl's extensions drops the GIL inside a C++ static initialiser.
    A second thread that arrives then waits for it while holding the GIL, for ever."""
    global _started
    with _start_lock:
        if not _started:
            zeroed_memory(1, queue)
            _started = True


class UsmKind(Kind):
    library = "dpnp"

    def view(self, array: Any) -> View:
        require_runtime("SYCL")
        if not isinstance(array, _tensor.usm_ndarray):
            array = array.get_array()
        queue = array.sycl_queue
        if not _started:
            _start_alone(queue)
        return self._view(array, array.dtype, queue)

    def _view(self, array: Any, dtype: np.dtype, queue: Any) -> View:
        # A usm_ndarray counts strides in elements in every version, unlike a dpnp array.
        strides = tuple(map(dtype.itemsize.__mul__, array.strides))
        return View(self, array, "sycl", queue, array._pointer, dtype, array.shape, strides)

    def view_out(self, out: Any, source: View) -> View:
        if not isinstance(out, _tensor.usm_ndarray) and not hasattr(out, "get_array"):
            raise wrong_out_type(out, "a dpnp array or usm_ndarray")
        target = self.view(out)
        require_writable(target.array.flags.writable)
        if target.place != source.place:
            raise self.misplaced("the input", "out=")
        return target

    def misplaced(self, first: str, second: str) -> Exception:
        return _Misplaced(f"{first} and {second} were allocated on different queues")

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> View:
        queue, usm_type = like.place, like.array.usm_type
        array = allocating(
            _tensor.usm_ndarray, shape, dtype, buffer=usm_type, buffer_ctor_kwargs={"queue": queue}
        )
        fresh = self._view(array, dtype, queue)
        return prefer_huge_pages(fresh, lambda: queue.sycl_device.is_cpu)

    def to_host(self, view: View) -> np.ndarray:
        return np.asarray(_tensor.asnumpy(view.array))

    def from_host(self, array: np.ndarray, like: View) -> View:
        usm_type = like.array.usm_type
        dtype = self.as_dtype(array.dtype)
        if dtype.char in "dD" and not like.place.sycl_device.has_aspect_fp64:
            array = array.astype("f4" if dtype.kind == "f" else "c8")
        return self.view(
            allocating(_tensor.asarray, array, usm_type=usm_type, sycl_queue=like.place)
        )

    def item(self, view: View) -> Any:
        return self.to_host(view).item()

    def carve(self, memory: View, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> View:
        place = offset // dtype.itemsize
        return self.view(
            _tensor.usm_ndarray(shape, dtype, buffer=memory.array.usm_data, offset=place)
        )

    def reversed_axes(self, view: View) -> View:
        return self.view(_tensor.permute_dims(view.array, tuple(range(len(view.shape)))[::-1]))

    def leader(self, first: View, second: View) -> View:
        return min(first, second, key=lambda view: _USM_TYPES.index(view.array.usm_type))

    def as_dtype(self, dtype: Any) -> np.dtype:
        converted = super().as_dtype(dtype)
        if converted == BFLOAT16:
            raise TypeError("dpnp has no bfloat16")
        return converted

    def present(self, result: View) -> Any:
        result.array._set_namespace(_tensor)
        return result.array


class DpnpKind(UsmKind):
    def present(self, result: View) -> Any:
        return sys.modules["dpnp"].ndarray._create_from_usm_ndarray(result.array)


USM = UsmKind()
DPNP = DpnpKind()
