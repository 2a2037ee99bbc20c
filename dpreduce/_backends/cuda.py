"""Launches the kernels' PTX through the CUDA driver, on the array library's current stream."""

import ctypes
import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from dpreduce._arrays.base import CudaKind, View
from dpreduce._backends import ForkGuard, KernelUnavailable, Launch, kernel_image
from dpreduce._options import Options
from dpreduce._planner.devices import TUNINGS, Device
from dpreduce._planner.plan import POOLED_PARTIAL_BYTES, POOLED_ZEROED_BYTES, Plan
from dpreduce._problem import Packed

try:
    from cuda.bindings import driver
except ImportError as error:
    raise ImportError("arrays on NVIDIA GPUs need `pip install cuda-bindings`") from error

POOLED_STREAMS = 16
# Plans count on this many items fitting a multiprocessor, whose 64 K registers are dealt in eights.
MAX_REGISTERS = (64 << 10) // TUNINGS["nvidia"].items_per_unit & -8
_BYTE = np.dtype("u1")
_fork_guard = ForkGuard("CUDA")


def _check(reply: tuple[Any, ...]) -> Any:
    status = reply[0]
    if status == 0:
        return reply[-1]
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    raise RuntimeError(f"the CUDA driver reported {status.name}")


@functools.cache
def _context(number: int) -> Any:
    """The device's primary context, which CuPy and PyTorch both use."""
    _check(driver.cuInit(0))
    return _check(driver.cuDevicePrimaryCtxRetain(_check(driver.cuDeviceGet(number))))


@contextmanager
def _inside(number: int) -> Iterator[None]:
    _check(driver.cuCtxPushCurrent(_context(number)))
    try:
        yield
    finally:
        _check(driver.cuCtxPopCurrent())


def device_count() -> int:
    _check(driver.cuInit(0))
    return int(_check(driver.cuDeviceGetCount()))


def describe(place: int, options: Options) -> Device:
    _fork_guard.check()
    _check(driver.cuInit(0))
    device = _check(driver.cuDeviceGet(place))
    name = _check(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    units = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
    return Device(
        name, "nvidia", _check(driver.cuDeviceGetAttribute(units, device)), named_barriers=True
    )


@functools.cache
def _kernel(number: int, name: str) -> Any:
    image = kernel_image("ptx", name) + b"\0"
    limit = driver.CUjit_option.CU_JIT_MAX_REGISTERS
    with _inside(number):
        try:
            module = _check(driver.cuModuleLoadDataEx(image, 1, [limit], [MAX_REGISTERS]))
        except RuntimeError as error:
            raise KernelUnavailable(f"{error} when it built the kernel {name}") from error
        return _check(driver.cuModuleGetFunction(module, f"__sycl_kernel_{name}".encode()))


class Scratch:
    """Memory from the array library, for one stream, which puts its users in order."""

    def __init__(self, like: View, stream: int, partial_bytes: int, zeroed_bytes: int) -> None:
        self.memory = like.kind.empty((zeroed_bytes + partial_bytes,), _BYTE, like)
        self.zeroed, self.partials = self.memory.address, self.memory.address + zeroed_bytes
        _check(driver.cuMemsetD8Async(self.zeroed, 0, zeroed_bytes, stream))
        self.lock = threading.Lock()  # keeps two passes together


_pool: dict[tuple[Any, ...], Scratch] = {}
_pool_lock = threading.Lock()
_captured: list[Scratch] = []


def _capturing(stream: int) -> bool:
    return bool(_check(driver.cuStreamIsCapturing(stream)))


def _scratch(like: View, stream: int, partial_bytes: int, zeroed_bytes: int) -> Scratch:
    if _capturing(stream):
        # A graph may be replayed on any stream, at any time, and nothing says when it is gone.
        _captured.append(scratch := Scratch(like, stream, partial_bytes, zeroed_bytes))
        return scratch
    if partial_bytes > POOLED_PARTIAL_BYTES or zeroed_bytes > POOLED_ZEROED_BYTES:
        return Scratch(like, stream, partial_bytes, zeroed_bytes)
    # Handles are reused, and each thread's default stream has the same one; ids are unique.
    key = (like.kind, like.place, int(_check(driver.cuStreamGetId(stream))))
    with _pool_lock:
        if key not in _pool:
            if len(_pool) == POOLED_STREAMS:
                del _pool[next(iter(_pool))]
            _pool[key] = Scratch(like, stream, POOLED_PARTIAL_BYTES, POOLED_ZEROED_BYTES)
        return _pool[key]


def prepare(plan: Plan, packed: Packed, place: int, options: Options) -> Launch:
    return _Launch(plan, packed, place)


class _Launch:
    def __init__(self, plan: Plan, packed: Packed, number: int) -> None:
        self.geometry, self.group_size = plan._geometry, plan.group_size
        self.kernel, self.context = _kernel(number, plan.kernel), int(_context(number))
        self.table = np.frombuffer(bytearray(packed.table), _BYTE) if packed.table else None

        # The driver takes a list of pointers to the arguments, built once and refilled each call.
        layout = self.geometry.layout
        self.words = (ctypes.c_int64 * 7)(0, 0, 0, 0, 0, layout.input_shift, layout.output_shift)
        self.lock = threading.Lock()
        words = [ctypes.addressof(self.words) + 8 * i for i in range(len(self.words))]
        problems, counts = zip(*packed.passes, strict=True)
        self.structs = [ctypes.create_string_buffer(s) for s in (packed.schedule, *problems)]
        schedule, *addresses = map(ctypes.addressof, self.structs)
        self.lists = [(ctypes.c_void_p * 9)(*words, problem, schedule) for problem in addresses]
        self.passes = list(zip(counts, map(ctypes.addressof, self.lists), strict=True))

    def __call__(self, source: View, target: View) -> None:
        _fork_guard.check()
        if int(_check(driver.cuCtxGetCurrent())) != self.context:
            with _inside(source.place):
                return self(source, target)
        kind = cast(CudaKind, source.kind)
        stream = kind.stream(source)
        table = None
        if self.table is not None:
            if _capturing(stream):
                raise RuntimeError(
                    "a CUDA graph cannot capture this call: its layout has too many dimensions "
                    "that do not merge. Reduce a contiguous copy, or fewer axes at a time"
                )
            table = kind.from_host(self.table, source)
        addresses = [source.address, target.address, 0, 0, table.address if table else 0]
        partial_bytes, zeroed_bytes = self.geometry.partial_bytes, self.geometry.zeroed_bytes
        if not partial_bytes and not zeroed_bytes:
            return self._submit(addresses, stream)
        scratch = _scratch(source, stream, partial_bytes, zeroed_bytes)
        addresses[2:4] = scratch.partials, scratch.zeroed
        with scratch.lock:
            return self._submit(addresses, stream)

    def _submit(self, addresses: list[int], stream: int) -> None:
        with self.lock:
            self.words[:5] = addresses  # type: ignore[assignment]
            for groups, arguments in self.passes:
                shape = (groups, 1, 1, self.group_size, 1, 1)
                _check(driver.cuLaunchKernel(self.kernel, *shape, 0, stream, arguments, 0))
