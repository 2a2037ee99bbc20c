"""dpnp arrays and the usm_ndarray inside them. A view always holds the usm_ndarray."""

import functools
import math
import operator
import sys
import threading
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from dpreduce._arrays import usm_pool
from dpreduce._arrays.base import (
    Allocator,
    View,
    has_usm_interface,
    require_writable,
    wrong_out_type,
)
from dpreduce._arrays.usm import SyclKind, held_by_device
from dpreduce._arrays.usm_pool import allocating
from dpreduce._core import dpctl_api
from dpreduce._core.dtypes import BFLOAT16
from dpreduce._core.fork import require_runtime

_tensor, _PlacementError = dpctl_api.tensors()
_USM_TYPES = ("device", "shared", "host")  # as in dpnp, the earlier one prevails
_pointer = operator.attrgetter("_pointer")


class _Misplaced(_PlacementError, ValueError):  # type: ignore[misc,valid-type]
    """dpnp raises the first for out=, and the second for two inputs."""


def _zeroed_memory(size: int, queue: Any) -> Any:
    """Cleared by a task in the queue's order. dpctl's own memset waits while holding the GIL, and
    so deadlocks behind a host task on an in-order queue."""
    return allocating(_tensor.zeros, size, dtype="u1", sycl_queue=queue).usm_data


_waits_for_cpu = threading.RLock()
_started, _start_lock = False, threading.Lock()


def _start_alone(queue: Any) -> None:
    """The first use of each of dpctl's extensions drops the GIL inside a C++ static initialiser.
    A second thread that arrives then waits for it while holding the GIL, for ever."""
    global _started
    with _start_lock:
        if not _started:
            _zeroed_memory(1, queue)
            _started = True


def _described_by(owner: Any) -> Any:
    """A usm_ndarray in the memory of any object with the USM interface."""
    interface = owner.__sycl_usm_array_interface__
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if not dtype.isnative:
        raise TypeError(f"a SYCL device cannot hold the byte order of {dtype.str}")
    memory = dpctl_api.memory_of(owner)
    address, read_only = interface["data"]
    offset = (address - memory._pointer) // dtype.itemsize + interface.get("offset", 0)
    array = _tensor.usm_ndarray(shape, dtype, interface.get("strides"), memory, offset)
    if read_only:
        array.flags.writable = False
    return array


def _new_array(
    shape: tuple[int, ...], dtype: np.dtype, memory_type: type, size: int, queue: Any
) -> Any:
    return _tensor.usm_ndarray(shape, dtype, None, usm_pool.lend(memory_type, size, queue))


def _memory_of(array: Any) -> Any:
    """Scratch is bare memory, as making an array of it would take longer than finding it."""
    return getattr(array, "usm_data", array)


def _as_integers(floats: Any, *, wraps: bool) -> Any:
    """As int64, which `wraps` from 2^63 on. dpnp's cast to unsigned stops at half the range."""
    if wraps and floats.itemsize > 2:
        floats = _tensor.where(floats >= 2.0**63, floats - 2.0**64, floats)
    return _tensor.astype(floats, "i8")


def _in_turn(queue: Any) -> AbstractContextManager[Any]:
    """Threads that wait for the OpenCL CPU device at once can crash inside its runtime."""
    return _waits_for_cpu if queue.sycl_device.is_cpu else nullcontext()


class UsmKind(SyclKind):
    library = "dpnp"

    def view(self, array: Any) -> View:
        require_runtime("SYCL")
        if not isinstance(array, _tensor.usm_ndarray):
            array = array.get_array() if hasattr(array, "get_array") else _described_by(array)
        queue = array.sycl_queue
        if not _started:
            _start_alone(queue)
        return self._view(array, array.dtype, queue)

    def glance(self, array: Any) -> tuple[Hashable, int] | None:
        array = self.unwrapped(array)
        layout = array.dtype, array.shape, array.strides, array.sycl_queue, array.usm_type
        return (layout, array.flags.writable), array._pointer

    def _view(self, array: Any, dtype: np.dtype, queue: Any) -> View:
        # A usm_ndarray counts strides in elements in every version, unlike a dpnp array.
        strides = tuple(map(dtype.itemsize.__mul__, array.strides))
        return View(self, array, "sycl", queue, array._pointer, dtype, array.shape, strides)

    def view_out(self, out: Any, source: View) -> View:
        if not has_usm_interface(out):
            raise wrong_out_type(out, "a dpnp array or usm_ndarray")
        target = self.view(out)
        require_writable(target.array.flags.writable)
        if target.place != source.place:
            raise self.misplaced("the input", "out=")
        return target

    def memories(self, arrays: Sequence[Any], like: View) -> list[Any]:
        return usm_pool.allocations(map(_memory_of, arrays), like.place)

    def zeroed_memory(self, size: int, like: View) -> Any:
        return _zeroed_memory(size, like.place)

    def misplaced(self, first: str, second: str) -> Exception:
        return _Misplaced(f"{first} and {second} were allocated on different queues")

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> View:
        return self._view(self.allocator(shape, dtype, like)[0](), dtype, like.place)

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype, like: View) -> Allocator:
        size = max(int(math.prod(shape)), 1) * dtype.itemsize
        memory_type = dpctl_api.MEMORY_TYPES[like.array.usm_type]
        return functools.partial(_new_array, shape, dtype, memory_type, size, like.place), _pointer

    def scratch_allocator(self, size: int, like: View) -> Allocator:
        wanted = dpctl_api.DeviceMemory, usm_pool.rounded_up(size), like.place
        return functools.partial(usm_pool.lend, *wanted), _pointer

    def strided(
        self,
        array: Any,
        address: int,
        dtype: np.dtype,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = True,
    ) -> Any:
        memory, size = _memory_of(array), dtype.itemsize
        offset = 0 if 0 in shape else (address - memory._pointer) // size
        view = _tensor.usm_ndarray(shape, dtype, [x // size for x in strides], memory, offset)
        if not writable:
            view.flags.writable = False
        return view

    def to_host(self, view: View) -> np.ndarray:
        with _in_turn(view.place):
            return np.asarray(_tensor.asnumpy(view.array))

    def from_host(self, array: np.ndarray, like: View) -> View:
        self.as_dtype(array.dtype)  # it refuses bfloat16
        array, usm_type = held_by_device(array, like), like.array.usm_type
        with _in_turn(like.place):
            copy = allocating(_tensor.asarray, array, usm_type=usm_type, sycl_queue=like.place)
        return self.view(copy)

    def wait_for_threads(self, array: Any) -> None:
        queue = self.view(array).place
        with _in_turn(queue):
            queue.wait()

    def take(self, view: View, rows: View) -> View:
        """On a CPU, NumPy on copies is quicker than dpnp's indexing, unless few rows are taken."""
        if view.place.sycl_device.is_cpu and view.shape[0] <= 8 * math.prod(rows.shape):
            return self.from_host(self.to_host(view).take(self.to_host(rows), axis=0), view)
        return super().take(view, rows)

    def item(self, view: View) -> Any:
        return self.to_host(view).item()

    def carve(self, memory: View, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> View:
        """In a buffer of its own, as dpnp's view() and einsum drop an array's offset. That buffer
        is a part of the memory: a copy would add up to 40% to the time of `stats`."""
        size = max(math.prod(shape), 1) * dtype.itemsize
        buffer = dpctl_api.memory_at(memory.address + offset, size, memory.place, memory.array)
        return self._view(_tensor.usm_ndarray(shape, dtype, None, buffer), dtype, memory.place)

    def assign(self, target: View, source: View) -> None:
        values = source.array
        if target.dtype.kind == "u" and source.dtype.kind in "fc":
            values = _as_integers(_tensor.real(values), wraps=target.dtype.itemsize == 8)
        target.array[...] = values

    def transposed(self, view: View, axes: tuple[int, ...]) -> View:
        return self.view(_tensor.permute_dims(view.array, axes))

    def leader(self, inputs: Sequence[View]) -> View:
        if len(inputs) == 1:
            return inputs[0]
        return min(inputs, key=lambda view: _USM_TYPES.index(view.array.usm_type))

    def as_dtype(self, dtype: Any) -> np.dtype:
        converted = super().as_dtype(dtype)
        if converted == BFLOAT16:
            raise TypeError("dpnp has no bfloat16")
        return converted

    def present(self, result: View) -> Any:
        return self.wrapped(result.array)

    def wrapped(self, array: Any) -> Any:
        array._set_namespace(_tensor)
        return array


class DpnpKind(UsmKind):
    def unwrapped(self, array: Any) -> Any:
        return array.get_array()

    def wrapped(self, array: Any) -> Any:
        return sys.modules["dpnp"].ndarray._create_from_usm_ndarray(array)


USM = UsmKind()
DPNP = DpnpKind()
