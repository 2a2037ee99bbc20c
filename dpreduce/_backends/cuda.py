"""Launches the kernels' PTX through the CUDA driver, on the array library's current stream."""

import functools
import struct
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from dpreduce import _native
from dpreduce._arrays.base import CudaKind, View
from dpreduce._backends import ByAddress, Launch
from dpreduce._core.devices import ARCHITECTURES, MMA_SYNC, WGMMA, Device
from dpreduce._core.dtypes import BYTE
from dpreduce._core.options import Options
from dpreduce._core.plan import POOLED_PARTIAL_BYTES, POOLED_QUEUES, POOLED_ZEROED_BYTES, Workspace
from dpreduce._kernels import ptx
from dpreduce._kernels.dispatch import Dispatch, pack_words
from dpreduce._kernels.images import KEPT_KERNELS, KernelUnavailable, kernel_image
from dpreduce._kernels.loader import Loader

try:
    from cuda.bindings import driver
except ImportError as error:
    raise ImportError("arrays on NVIDIA GPUs need `pip install cuda-bindings`") from error

DRIVER_FUNCTIONS = ("cuCtxGetCurrent", "cuStreamIsCapturing", "cuStreamGetId", "cuLaunchKernelEx")
DRIVER_VERSION, LEGACY_STREAM = 12000, 1
OTHER_CONTEXT, CAPTURING, FAILED = -1, -2, -3  # from cuda_call.hpp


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


def _attribute(number: int, name: str) -> int:
    key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_check(driver.cuDeviceGetAttribute(key, _check(driver.cuDeviceGet(number)))))


@functools.cache
def _capability(number: int) -> int:
    """86 stands for 8.6."""
    major, minor = (_attribute(number, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
    return 10 * major + minor


def describe(place: int, options: Options) -> Device:
    _check(driver.cuInit(0))
    device = _check(driver.cuDeviceGet(place))
    name = _check(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    units, capability = _attribute(place, "MULTIPROCESSOR_COUNT"), _capability(place)
    # Some GPUs allow 16, which measured slower than 8 with a second read from the cache.
    cluster_size = 8 if capability >= 90 else 0
    matrix_unit = WGMMA if capability == 90 else MMA_SYNC if capability >= 80 else None
    return Device(
        name,
        "nvidia",
        units,
        named_barriers=True,
        cluster_size=cluster_size,
        matrix_unit=matrix_unit,
    )


class _Kernel:
    def __init__(
        self, number: int, name: str, loader: Loader | None, items: int, early: bool, cluster: int
    ) -> None:
        # Plans count on so many items fitting a multiprocessor. Its 64 K registers come in eights.
        registers = min((64 << 10) // items & -8, 255)
        image = ptx.for_capability(kernel_image("ptx", name, loader), _capability(number)) + b"\0"
        image, self.local_bytes = ptx.with_large_memory_at_launch(image)
        image = ptx.starting_early(image) if early else image
        image = ptx.in_clusters(image, cluster) if cluster > 1 else image
        limit = driver.CUjit_option.CU_JIT_MAX_REGISTERS
        with _inside(number):
            try:
                module = _check(driver.cuModuleLoadDataEx(image, 1, [limit], [registers]))
            except RuntimeError as error:
                raise KernelUnavailable(f"{error} when it built the kernel {name}") from error
            entry = f"__sycl_kernel_{name}".encode()
            function = _check(driver.cuModuleGetFunction(module, entry))
            if self.local_bytes:
                most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                _check(driver.cuFuncSetAttribute(function, most, self.local_bytes))
            self.function = int(function)
        weakref.finalize(self, _unused_modules.append, (number, module))


_kernel = functools.lru_cache(maxsize=4 * KEPT_KERNELS)(_Kernel)
_unused_modules: list[tuple[int, Any]] = []
# Nothing says when a graph is gone.
_captured_kernels: set[_Kernel] = set()


def _unload_unused_modules() -> None:
    """It waits for the GPU, which may yet have to run them. So it is never done in a capture."""
    for _ in range(len(_unused_modules)):
        with suppress(IndexError):  # another thread took the last
            number, module = _unused_modules.pop()
            with _inside(number):
                _check(driver.cuCtxSynchronize())
                _check(driver.cuModuleUnload(module))


class Scratch:
    """Memory from the array library, for one stream, which puts its users in order."""

    def __init__(self, like: View, stream: int, partial_bytes: int, zeroed_bytes: int) -> None:
        self.memory = like.kind.scratch((zeroed_bytes + partial_bytes,), BYTE, like)
        self.zeroed, self.partials = self.memory.address, self.memory.address + zeroed_bytes
        _check(driver.cuMemsetD8Async(self.zeroed, 0, zeroed_bytes, stream))
        self.lock = threading.Lock()  # keeps two passes together


_pool: dict[tuple[Any, ...], Scratch] = {}
_pool_lock = threading.Lock()


def _pooled_scratch(like: View, stream: int, stream_id: int) -> Scratch:
    # Handles are reused, and each thread's default stream has the same one; ids are unique.
    key = (like.kind, like.place, stream_id)
    if scratch := _pool.get(key):
        return scratch
    with _pool_lock:
        if key not in _pool:
            if len(_pool) == POOLED_QUEUES:
                del _pool[next(iter(_pool))]
            _pool[key] = Scratch(like, stream, POOLED_PARTIAL_BYTES, POOLED_ZEROED_BYTES)
        return _pool[key]


@functools.cache
def _driver_functions() -> bytes:
    """The struct Driver of cuda_call.hpp."""
    addresses = []
    for name in DRIVER_FUNCTIONS:
        status, address, *_ = driver.cuGetProcAddress(name.encode(), DRIVER_VERSION, LEGACY_STREAM)
        if not _check((status, address)):
            raise KernelUnavailable(f"its driver is older than CUDA 12, and lacks {name}")
        addresses.append(int(address))
    return struct.pack(f"{len(addresses)}P", *addresses)


def targets(work_groups: bool, options: Options) -> tuple[str, ...]:
    return ("ptx",)


def bind(dispatch: Dispatch, place: int, options: Options) -> Launch:
    return CudaLaunch(dispatch, place)


class CudaLaunch:
    def __init__(self, dispatch: Dispatch, number: int) -> None:
        assert dispatch.group_size
        items = dispatch.items_per_unit or ARCHITECTURES["nvidia"].items_per_unit
        early = dispatch.may_start_early and _capability(number) >= 90
        self.kernel = _kernel(
            number, dispatch.kernel, dispatch.loader, items, early, dispatch.cluster
        )
        self.call = _native.CudaCall(
            _driver_functions(),
            int(_context(number)),
            self.kernel.function,
            dispatch.group_size,
            self.kernel.local_bytes,
            early,
            pack_words(dispatch.shifts),
            dispatch.passes,
            dispatch.device_words,
        )
        table = dispatch.device_table
        self.number, self.workspace = number, dispatch.workspace or Workspace()
        self.table = np.frombuffer(bytearray(table), BYTE) if table else None
        self.no_memory = () if dispatch.workspace is None else (0, 0, 0)
        self.needs_scratch = any(self.workspace)

    def __call__(self, views: Sequence[View], scalars: bytes) -> None:
        like = views[0]
        stream = like.kind.stream(self.number)  # type: ignore[attr-defined]
        arrays = [view.address for view in views]
        if self.needs_scratch or self.table is not None:
            status = self._run_with_memory(like, stream, arrays, scalars)
        else:
            status = self.call.run(stream, arrays, self.no_memory, scalars)
        if status == OTHER_CONTEXT:
            with _inside(like.place):
                return self(views, scalars)
        if status == CAPTURING:
            _captured_kernels.add(self.kernel)
        elif status:
            _check((driver.CUresult(status),))
        elif _unused_modules:
            _unload_unused_modules()

    def by_address(self, kind: CudaKind) -> ByAddress | None:
        if self.table is not None:
            return None
        if self.needs_scratch:
            return ByAddress(functools.partial(self._with_pooled_scratch, kind))
        stream = functools.partial(kind.stream, self.number)
        return ByAddress(self.call, stream=stream, null_pointers=len(self.no_memory))

    def _with_pooled_scratch(self, kind: CudaKind, arrays: Sequence[int], scalars: bytes) -> bool:
        """Launches, if that needs no new memory. False if it does, or if it fails."""
        stream = kind.stream(self.number)
        scratch = _pool.get((kind, self.number, self.call.identify(stream)))
        if not scratch or not self.workspace.fits_pool:
            return False
        with scratch.lock:
            return not self.call.run(stream, arrays, (scratch.partials, scratch.zeroed, 0), scalars)

    def _run_with_memory(self, like: View, stream: int, arrays: list[int], scalars: bytes) -> int:
        stream_id = self.call.identify(stream)
        if stream_id == OTHER_CONTEXT:
            return stream_id
        if stream_id == FAILED:
            _check(driver.cuStreamIsCapturing(stream))
            stream_id = int(_check(driver.cuStreamGetId(stream)))
        table = None
        if self.table is not None:
            if stream_id == CAPTURING:
                raise RuntimeError(
                    "a CUDA graph cannot capture this call: its layout has too many dimensions "
                    "that do not merge. Reduce a contiguous copy, or fewer axes at a time"
                )
            table = like.kind.from_host(self.table, like)
        table_address = table.address if table else 0
        if not self.needs_scratch:
            return self.call.run(stream, arrays, (0, 0, table_address), scalars)
        # A graph may be replayed on any stream, so it cannot share one stream's block.
        if self.workspace.fits_pool and stream_id != CAPTURING:
            scratch = _pooled_scratch(like, stream, stream_id)
        else:
            scratch = Scratch(like, stream, *self.workspace)
        with scratch.lock:
            memory = scratch.partials, scratch.zeroed, table_address
            return self.call.run(stream, arrays, memory, scalars)
