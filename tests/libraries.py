"""The array libraries under test. `put` copies a NumPy view with its strides and offset."""

import functools
from importlib import import_module

import numpy as np
import pytest
from oracle import BFLOAT16

from dpreduce._backends import load_backend
from dpreduce._bench.targets import to_numpy


def _memory_of(view):
    """The bytes that a view's owner holds, and the view's offset in them."""
    owner = view
    # as_strided puts an object of its own between a view and its owner.
    while hasattr(getattr(owner, "base", None), "__array_interface__"):
        owner = owner.base
    memory = owner.ravel(order="K").view(np.uint8)
    if not view.size:
        return np.zeros(16, np.uint8), 0
    return memory, view.ctypes.data - owner.ctypes.data


class Library:
    required, fp64 = False, True
    get = staticmethod(to_numpy)

    @property
    def grid_finish(self):
        return "two_pass" if self.backend == "host" else "last_group"

    @functools.cached_property
    def has_clusters(self):
        return self.backend == "cuda" and load_backend("cuda").describe(0, None).cluster_size > 0

    def device_bytes(self):
        """In use outside this process's own memory."""
        if self.backend != "cuda":
            return 0
        return (
            self.xp.cuda.memory_allocated
            if self.module == "torch"
            else self.xp.get_default_memory_pool().used_bytes
        )()

    def __init__(self):
        self.xp = import_module(self.module)

    def can_hold(self, view):
        lacking = view.dtype.char in "dD" and not self.fp64
        return view.dtype.isnative and view.dtype != BFLOAT16 and not lacking

    def need_fp64(self):
        if not self.fp64:
            pytest.skip("this device has no float64")

    def put(self, view):
        view = np.asarray(view)
        if not self.can_hold(view):
            pytest.skip(f"{self.module} cannot hold this view")
        memory, offset = _memory_of(view)
        return self.alias(self._copy(memory), view, offset)


class Numpy(Library):
    module, backend, required = "numpy", "host", True

    def can_hold(self, view):
        return True

    def _copy(self, memory):
        return memory.copy()

    def alias(self, memory, view, offset):
        """An array like the view, at an offset in this library's array of bytes."""
        return np.ndarray(view.shape, view.dtype, memory, offset, view.strides)


class Dpnp(Library):
    module, backend, required = "dpnp", "sycl", True

    @functools.cached_property
    def fp64(self):
        return self.xp.empty(1).sycl_device.has_aspect_fp64

    def can_hold(self, view):
        whole_elements = all(stride % view.itemsize == 0 for stride in view.strides)
        return super().can_hold(view) and whole_elements

    def _copy(self, memory):
        return self.xp.asarray(memory)

    def alias(self, memory, view, offset):
        from dpctl.memory import as_usm_memory

        size = view.itemsize
        buffer = memory[offset % size :].get_array()
        strides = [stride // size for stride in view.strides] or None
        array = type(buffer)(view.shape, view.dtype, strides, as_usm_memory(buffer), offset // size)
        return self.xp.asarray(array)


class Cupy(Library):
    module, backend = "cupy", "cuda"

    def _copy(self, memory):
        # Straight from the driver, so that memcheck knows where the array ends.
        pointer = self.xp.cuda.MemoryPointer(self.xp.cuda.Memory(memory.size), 0)
        pointer.copy_from_host(memory.ctypes.data, memory.size)
        return self.xp.ndarray(memory.shape, memory.dtype, pointer)

    def alias(self, memory, view, offset):
        return self.xp.ndarray(view.shape, view.dtype, memory.data + offset, view.strides)


class TorchCpu(Library):
    module, backend, device = "torch", "host", "cpu"

    def can_hold(self, view):
        whole = all(n >= 0 and n % view.itemsize == 0 for n in (*view.strides, _memory_of(view)[1]))
        return view.dtype.isnative and whole

    def _copy(self, memory):
        return self.xp.tensor(memory, device=self.device)

    def alias(self, memory, view, offset):
        flat = memory.view(getattr(self.xp, view.dtype.name))
        strides = [stride // view.itemsize for stride in view.strides]
        return flat.as_strided(view.shape, strides, offset // view.itemsize)


class TorchCuda(TorchCpu):
    backend, device = "cuda", "cuda"


LIBRARIES = {
    "numpy": Numpy,
    "torch_cpu": TorchCpu,
    "dpnp": Dpnp,
    "cupy": Cupy,
    "torch_cuda": TorchCuda,
}


@functools.cache
def load_library(name):
    return LIBRARIES[name]()
