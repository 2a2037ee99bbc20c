"""Launches the kernels' PTX through the CUDA driver, on the array library's current stream."""

import functools
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np

from dpreduce import _native
from dpreduce._arrays.base import CudaKind, View
from dpreduce._backends import BoundKernel, Places, Scalars, Step, largest_workspace
from dpreduce._core.devices import ARCHITECTURES, MMA_SYNC, WGMMA, Device
from dpreduce._core.dtypes import BYTE
from dpreduce._core.options import Options
from dpreduce._core.plan import (
    POOLED_PARTIAL_BYTES,
    POOLED_QUEUES,
    POOLED_ZEROED_BYTES,
    Workspace,
    power_below,
)
from dpreduce._kernels import ptx
from dpreduce._kernels.dispatch import Dispatch, pack_words
from dpreduce._kernels.images import KEPT_KERNELS, KernelUnavailable, kernel_image
from dpreduce._kernels.loader import Loader, with_inverses
from dpreduce._kernels.specialisation import Constants, constants_on_nvidia

try:
    from cuda.bindings import driver
except ImportError as error:
    raise ImportError("arrays on NVIDIA GPUs need `pip install cuda-bindings`") from error

DRIVER_FUNCTIONS = ("cuCtxGetCurrent", "cuStreamIsCapturing", "cuStreamGetId", "cuLaunchKernelEx")
DRIVER_VERSION, LEGACY_STREAM = 12000, 1
CAPTURING, FAILED = -2, -3  # from cuda_call.hpp
# Some GPUs allow 16, which measured slower than 8 with a second read from the cache.
LARGEST_CLUSTER = 8
EMPTY_KERNEL = (
    b".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n\0"
)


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


def driver_version() -> str:
    """The newest CUDA that the driver supports."""
    major, rest = divmod(int(_check(driver.cuDriverGetVersion())), 1000)
    return f"{major}.{rest // 10}"


def _attribute(number: int, name: str) -> int:
    key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_check(driver.cuDeviceGetAttribute(key, _check(driver.cuDeviceGet(number)))))


@functools.cache
def _capability(number: int) -> int:
    """86 stands for 8.6."""
    major, minor = (_attribute(number, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
    return 10 * major + minor


@functools.cache
def _cluster_size(number: int) -> int:
    """The most work-groups in a cluster, or 0. A small GPU or a MIG slice may take fewer than 8.

    The driver answers for a kernel. It is asked about an empty one with work-groups so large that
    a multiprocessor holds no more of them than of any kernel that runs in clusters.
    """
    if _capability(number) < 90 or not _attribute(number, "CLUSTER_LAUNCH"):
        return 0
    launch = driver.CUlaunchConfig()
    launch.gridDimX, launch.gridDimY, launch.gridDimZ = LARGEST_CLUSTER, 1, 1
    launch.blockDimX, launch.blockDimY, launch.blockDimZ = 1024, 1, 1
    with _inside(number):
        try:
            # The module stays loaded, as unloading it could wait for the GPU inside a capture.
            module = _check(driver.cuModuleLoadData(EMPTY_KERNEL))
            kernel = _check(driver.cuModuleGetFunction(module, b"empty"))
            size = int(_check(driver.cuOccupancyMaxPotentialClusterSize(kernel, launch)))
        except RuntimeError:  # every call also has a plan without clusters
            return 0
    return power_below(min(size, LARGEST_CLUSTER)) if size > 1 else 0


def describe(place: int, options: Options) -> Device:
    _check(driver.cuInit(0))
    device = _check(driver.cuDeviceGet(place))
    name = _check(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    units, capability = _attribute(place, "MULTIPROCESSOR_COUNT"), _capability(place)
    matrix_unit = WGMMA if capability == 90 else MMA_SYNC if capability >= 80 else None
    return Device(
        name,
        "nvidia",
        units,
        named_barriers=True,
        cluster_size=_cluster_size(place),
        matrix_unit=matrix_unit,
    )


class _Module:
    def __init__(
        self,
        number: int,
        name: str,
        loader: Loader | None,
        constants: Constants,
        items: int,
        early: bool,
        cluster: int,
    ) -> None:
        # Plans count on so many items fitting a multiprocessor. Its 64 K registers come in eights.
        registers = min((64 << 10) // items & -8, 255)
        image = kernel_image("ptx", name, loader, constants)
        image = ptx.for_capability(image, _capability(number)) + b"\0"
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


_module = functools.lru_cache(maxsize=4 * KEPT_KERNELS)(_Module)
_unused_modules: list[tuple[int, Any]] = []
# Nothing says when a graph is gone.
_captured_modules: set[_Module] = set()


def _unload_unused_modules() -> None:
    """It waits for the GPU, which may yet have to run them. So it is never done in a capture."""
    for _ in range(len(_unused_modules)):
        with suppress(IndexError):  # another thread took the last
            number, module = _unused_modules.pop()
            with _inside(number):
                _check(driver.cuCtxSynchronize())
                _check(driver.cuModuleUnload(module))


def _new_workspace(like: View, stream: int, size: Workspace) -> _native.CudaWorkspace:
    """Memory from the array library, for one stream, which puts its users in order."""
    allocate, address_of = like.kind.scratch_allocator(sum(size), like)
    zeroed = address_of(memory := allocate())
    _check(driver.cuMemsetD8Async(zeroed, 0, size.zeroed_bytes, stream))
    return _native.CudaWorkspace(zeroed + size.zeroed_bytes, zeroed, memory)


_pool: dict[tuple[Any, ...], _native.CudaWorkspace] = {}
_pool_lock = threading.Lock()


def _pooled_workspace(like: View, stream: int, key: tuple[Any, ...]) -> _native.CudaWorkspace:
    with _pool_lock:
        if key not in _pool:
            if len(_pool) == POOLED_QUEUES:
                del _pool[next(iter(_pool))]
            size = Workspace(POOLED_PARTIAL_BYTES, POOLED_ZEROED_BYTES)
            _pool[key] = _new_workspace(like, stream, size)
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


def bind(dispatch: Dispatch, place: int, options: Options) -> BoundKernel:
    return CudaKernel(dispatch, place)


def steps(launches: Sequence[tuple["CudaKernel", Places, Scalars]], like: View) -> Iterator[Step]:
    stream = functools.partial(cast(CudaKind, like.kind).stream, like.place)
    if _unused_modules and launches[0][0].call.identify(stream()) >= 0:
        _unload_unused_modules()
    for kernel, operands, scalars in launches:
        call = kernel.call if kernel.table is None else None
        in_python = functools.partial(kernel.launch, like)
        yield Step(operands, scalars, in_python, call, stream, kernel.has_workspace)


def workspace(kernels: Sequence["CudaKernel"], like: View) -> tuple[Callable[[], Any], None]:
    kind, number, size = cast(CudaKind, like.kind), like.place, largest_workspace(kernels)
    identify, fits_pool = kernels[0].call.identify, size.fits_pool

    def allocate() -> _native.CudaWorkspace:
        stream = kind.stream(number)
        # Handles are reused, and each thread's default stream has the same one; ids are unique.
        if fits_pool and (pooled := _pool.get((kind, number, identify(stream)))):
            return pooled
        with _inside(number):
            stream_id = kernels[0].stream_id(stream)
            # A graph may be replayed on any stream, so it cannot share one stream's block.
            if fits_pool and stream_id != CAPTURING:
                return _pooled_workspace(like, stream, (kind, number, stream_id))
            return _new_workspace(like, stream, size)

    return allocate, None


def _raise_for(status: int) -> None:
    _check((driver.CUresult(status),))


class CudaKernel(BoundKernel):
    def __init__(self, dispatch: Dispatch, number: int) -> None:
        super().__init__(dispatch)
        if dispatch.loader:
            loader, words = with_inverses(dispatch.loader, dispatch.words)
            dispatch = dispatch._replace(loader=loader, words=words)
        assert dispatch.group_size
        constants = constants_on_nvidia(dispatch)
        items = dispatch.items_per_unit or ARCHITECTURES["nvidia"].items_per_unit
        early = dispatch.may_start_early and _capability(number) >= 90
        self.module = _module(
            number, dispatch.kernel, dispatch.loader, constants, items, early, dispatch.cluster
        )
        self.call = _native.CudaCall(
            _driver_functions(),
            int(_context(number)),
            self.module.function,
            dispatch.group_size,
            self.module.local_bytes,
            early,
            pack_words(dispatch.shifts),
            dispatch.passes,
            dispatch.device_words,
            dispatch.workspace is not None,
            _raise_for,
        )
        table = dispatch.device_table
        self.table = np.frombuffer(bytearray(table), BYTE) if table else None

    def stream_id(self, stream: int) -> int:
        """Or CAPTURING. The device's context must be current."""
        if (found := self.call.identify(stream)) != FAILED:
            return found
        _check(driver.cuStreamIsCapturing(stream))
        return int(_check(driver.cuStreamGetId(stream)))

    def launch(
        self, like: View, arrays: list[Any], addresses: list[int], scalars: bytes, workspace: Any
    ) -> None:
        """What the extension leaves to Python: another context, a graph, or a table to upload."""
        stream, table = cast(CudaKind, like.kind).stream(like.place), None
        with _inside(like.place):
            if self.table is not None:
                if self.stream_id(stream) == CAPTURING:
                    raise RuntimeError(
                        "a CUDA graph cannot capture this call: its layout has too many dimensions "
                        "that do not merge. Reduce a contiguous copy, or fewer axes at a time"
                    )
                table = like.kind.from_host(self.table, like)
            address = table.address if table else 0
            status = self.call.run(stream, addresses, workspace, address, scalars)
        if status == CAPTURING:
            _captured_modules.add(self.module)
        elif status:
            _raise_for(status)
