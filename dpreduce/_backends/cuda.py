"""Launches the kernels' PTX through the CUDA driver, on the array library's current stream."""

import ctypes
import functools
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from dpreduce import _native
from dpreduce._arrays.base import CudaKind, Kind, View
from dpreduce._backends import (
    GEMM_OFFSETS,
    GemmKernel,
    GemmLaunch,
    KernelUnavailable,
    Launch,
    kernel_image,
)
from dpreduce._core.devices import FAMILIES, MAX_GROUP_SIZE, Device
from dpreduce._core.dtypes import BYTE
from dpreduce._core.options import Options
from dpreduce._core.plan import (
    POOLED_PARTIAL_BYTES,
    POOLED_QUEUES,
    POOLED_ZEROED_BYTES,
    ReductionPlan,
)
from dpreduce._kernels import ptx
from dpreduce._kernels.problem import SHIFTS, Packed

try:
    from cuda.bindings import driver
except ImportError as error:
    raise ImportError("arrays on NVIDIA GPUs need `pip install cuda-bindings`") from error

_FAMILY = FAMILIES["nvidia"]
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


def _is_hopper_or_later(number: int) -> bool:
    return _attribute(number, "COMPUTE_CAPABILITY_MAJOR") >= 9


def describe(place: int, options: Options) -> Device:
    _check(driver.cuInit(0))
    device = _check(driver.cuDeviceGet(place))
    name = _check(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    units = _attribute(place, "MULTIPROCESSOR_COUNT")
    # Some GPUs allow 16, which measured slower than 8 with a second read from the cache.
    cluster_size = 8 if _is_hopper_or_later(place) else 0
    return Device(name, "nvidia", units, named_barriers=True, cluster_size=cluster_size)


@functools.cache
def _kernel(
    number: int, name: str, items_per_unit: int, early: bool = False, cluster: int = 1
) -> Any:
    # Plans count on so many items fitting a multiprocessor. Its 64 K registers come in eights.
    registers = (64 << 10) // items_per_unit & -8
    image = kernel_image("ptx", name) + b"\0"
    image = ptx.starting_early(image) if early else image
    image = ptx.in_clusters(image, cluster) if cluster > 1 else image
    limit = driver.CUjit_option.CU_JIT_MAX_REGISTERS
    with _inside(number):
        try:
            module = _check(driver.cuModuleLoadDataEx(image, 1, [limit], [registers]))
        except RuntimeError as error:
            raise KernelUnavailable(f"{error} when it built the kernel {name}") from error
        return _check(driver.cuModuleGetFunction(module, f"__sycl_kernel_{name}".encode()))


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


def prepare(plan: ReductionPlan, packed: Packed, place: int, options: Options) -> Launch:
    return CudaLaunch(plan, packed, place)


class CudaLaunch:
    def __init__(self, plan: ReductionPlan, packed: Packed, number: int) -> None:
        geometry = self.geometry = plan._geometry
        items = geometry.items_per_unit or _FAMILY.items_per_unit
        early = _is_hopper_or_later(number)
        kernel = _kernel(number, plan.kernel, items, early, geometry.cluster)
        self.call = _native.CudaCall(
            _driver_functions(),
            int(_context(number)),
            int(kernel),
            plan.group_size,
            early,
            SHIFTS.pack(*geometry.layout.shifts),
            packed.schedule,
            packed.passes,
        )
        self.number = number
        self.table = np.frombuffer(bytearray(packed.table), BYTE) if packed.table else None
        self.needs_scratch = bool(geometry.partial_bytes or geometry.zeroed_bytes)

    def __call__(self, source: View, target: View, other: View | None, mask: View | None) -> None:
        stream = source.kind.stream(source)  # type: ignore[attr-defined]
        arrays = source.address, other.address if other else 0, mask.address if mask else 0
        if self.needs_scratch or self.table is not None:
            status = self._run_with_memory(source, stream, (*arrays, target.address))
        else:
            status = self.call.run(stream, *arrays, target.address, 0, 0, 0)
        if status == OTHER_CONTEXT:
            with _inside(source.place):
                return self(source, target, other, mask)
        if status:
            _check((driver.CUresult(status),))

    def again(self, kind: Kind, stream: int, source: int, target: int) -> bool:
        """Launches on one array, if that needs no new memory. False if it does, or if it fails."""
        if self.table is not None:
            return False
        if not self.needs_scratch:
            return not self.call.run(stream, source, 0, 0, target, 0, 0, 0)
        scratch = _pool.get((kind, self.number, self.call.identify(stream)))
        if not scratch or not self.geometry.fits_pool:
            return False
        with scratch.lock:
            return not self.call.run(
                stream, source, 0, 0, target, scratch.partials, scratch.zeroed, 0
            )

    def _run_with_memory(self, like: View, stream: int, arrays: tuple[int, int, int, int]) -> int:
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
            return self.call.run(stream, *arrays, 0, 0, table_address)
        # A graph may be replayed on any stream, so it cannot share one stream's block.
        if self.geometry.fits_pool and stream_id != CAPTURING:
            scratch = _pooled_scratch(like, stream, stream_id)
        else:
            scratch = Scratch(like, stream, self.geometry.partial_bytes, self.geometry.zeroed_bytes)
        with scratch.lock:
            return self.call.run(stream, *arrays, scratch.partials, scratch.zeroed, table_address)


def prepare_gemm(kernel: GemmKernel, place: int, options: Options) -> GemmLaunch:
    items = _FAMILY.heavy_items_per_unit if kernel.multiplies else _FAMILY.items_per_unit
    function, context = _kernel(place, kernel.name, items), int(_context(place))
    passes = [(groups, ctypes.create_string_buffer(problem)) for problem, groups in kernel.passes]
    no_offsets = bytes(GEMM_OFFSETS.size)

    def launch(views: Sequence[View], addresses: Sequence[int], scalars: bytes) -> None:
        if int(_check(driver.cuCtxGetCurrent())) != context:
            with _inside(place):
                return launch(views, addresses, scalars)
        stream = cast(CudaKind, views[0].kind).stream(views[0])
        values = ctypes.create_string_buffer(GEMM_OFFSETS.pack(*addresses) + no_offsets + scalars)
        # Five pointers, and the call that follows them.
        places = range(ctypes.addressof(values), ctypes.addressof(values) + 48, 8)
        for groups, problem in passes:
            arguments = (ctypes.c_void_p * 7)(*places, ctypes.addressof(problem))
            shape = (groups, 1, 1, MAX_GROUP_SIZE, 1, 1)
            _check(
                driver.cuLaunchKernel(function, *shape, 0, stream, ctypes.addressof(arguments), 0)
            )

    return launch
