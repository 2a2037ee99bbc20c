"""For each back end: how to put data there, wait for it, and call the other libraries."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import dpreduce
from dpreduce import _native
from dpreduce._backends import host, load_backend
from dpreduce._bench.composed import function_of
from dpreduce._bench.jobs import Job
from dpreduce._bench.rows import Row
from dpreduce._core import dtypes
from dpreduce._core.options import Options

BACKENDS = ("sycl", "cuda", "host")
XPU = "xpu"  # the SYCL back end, on PyTorch's tensors
JAX_PLATFORMS = {"host": "cpu", "cuda": "cuda"}
Call = Callable[[], Any]


class Unavailable(Exception):
    """The message says what is missing, and the cure."""


class Target(NamedTuple):
    backend: str
    device: str
    is_gpu: bool
    put: Callable[[np.ndarray], Any]
    wait: Callable[[], None]
    # Each makes a call from a row and this target's array. The array's own library is first.
    peers: dict[str, Callable[[Row, Any], Call]]
    # Likewise from a job and its arrays.
    unfused: dict[str, Callable[[Job, Sequence[Any]], Call]]
    fp64: bool = True


def to_numpy(result: Any) -> np.ndarray:
    if isinstance(result, tuple | list):
        return np.stack([to_numpy(part) for part in result])
    if str(getattr(result, "dtype", "")) == "torch.bfloat16":
        bits = result.view(import_module("torch").int16)
        return to_numpy(bits).view(dtypes.to_numpy(dtypes.BFLOAT16))
    for method in ("asnumpy", "get", "cpu"):
        if hasattr(result, method):
            return np.asarray(getattr(result, method)())
    return np.asarray(result)


def _call_in(library: Any, row: Row, array: Any) -> Call:
    return functools.partial(function_of(library, row.function), array, axis=row.axis)


def our_call(row: Row, array: Any) -> Call:
    return _call_in(dpreduce, row, array)


def our_product(
    job: Job, arrays: Sequence[Any], split_k: int | None = None, **options: Any
) -> Call:
    a, b, bias = arrays
    call = functools.partial(dpreduce.gemm, a, b, split_k=split_k, **job.keywords(bias))
    return under_options(call, **options) if options else call


def under_options(call: Call, **options: Any) -> Call:
    def forced() -> Any:
        with dpreduce.options(**options):
            return call()

    return forced


def _torch_call(row: Row, array: Any, *, compiled: bool = False) -> Call:
    import torch

    function = getattr(torch, {"max": "amax", "min": "amin"}.get(row.function, row.function))
    keywords: dict[str, Any] = {} if row.axis is None else {"dim": row.axis}
    if row.function == "var":
        keywords["correction"] = 0

    def call(x: Any) -> Any:
        return function(x, **keywords)

    return functools.partial(_compiled(call) if compiled else call, as_tensor(array))


def as_tensor(array: Any) -> Any:
    import torch

    return array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)


def holds_bfloat16(target: Target) -> bool:
    return target.backend == "host" or "PyTorch" in target.unfused


def put_any_type(target: Target, data: np.ndarray) -> Any:
    """On a GPU, bfloat16 becomes a tensor."""
    if target.backend == "host" or dtypes.from_numpy(data.dtype) != dtypes.BFLOAT16:
        return target.put(data)
    return as_tensor(target.put(data.view("i2"))).view(import_module("torch").bfloat16)


def _compiled(function: Callable[..., Any]) -> Any:
    import torch

    torch.compiler.reset()  # after a few shapes it would quietly stop compiling
    return torch.compile(function, dynamic=False)


def _job_in(library: Any, job: Job, arrays: Sequence[Any]) -> Call:
    return functools.partial(job.unfused, library, *arrays)


def torch_call(function: Callable[..., Any], arrays: Sequence[Any], *, compiled: bool) -> Call:
    """function(torch, *tensors), on the arrays' own memory."""
    import torch

    def call(*tensors: Any) -> Any:
        return function(torch, *tensors)

    return functools.partial(_compiled(call) if compiled else call, *map(as_tensor, arrays))


def _torch_job(job: Job, arrays: Sequence[Any], *, compiled: bool = False) -> Call:
    return torch_call(job.unfused, arrays, compiled=compiled)


def jax_device(backend: str) -> Any:
    """JAX's device for the host or for CUDA, or None if it is not installed for that."""
    if backend not in JAX_PLATFORMS or not find_spec("jax"):
        return None
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of a GPU
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    try:
        return jax.devices(JAX_PLATFORMS[backend])[0]
    except RuntimeError:
        return None


def _jax_call(row: Row, array: np.ndarray) -> Call:
    device = jax_device("host")
    import jax

    jax.config.update("jax_enable_x64", True)
    module = jax.numpy if hasattr(jax.numpy, row.function) else jax.nn
    function = jax.jit(functools.partial(getattr(module, row.function), axis=row.axis))
    copy = jax.device_put(array, device)
    return lambda: function(copy).block_until_ready()


def _require_kernels() -> None:
    if not _native.has_kernels:
        raise Unavailable(
            "this dpreduce was built host-only. Reinstall it on x86-64 Linux, without "
            "DPREDUCE_HOST_ONLY"
        )


def sycl_devices() -> list[Any]:
    """GPUs first."""
    _require_kernels()
    try:
        import dpnp  # noqa: F401

        from dpreduce._core.dpctl_api import devices
    except ImportError as error:
        raise Unavailable(f"{error}. Run `pip install dpnp intel-opencl-rt`") from error
    return devices()


def cuda_devices() -> list[str]:
    _require_kernels()
    try:
        from dpreduce._backends import cuda

        names = [cuda.describe(number, Options()).name for number in range(cuda.device_count())]
    except (ImportError, RuntimeError, OSError) as error:
        if _is_for_rocm():
            cause = "CuPy or PyTorch is built for ROCm, and dpreduce has no kernels for AMD GPUs"
        elif isinstance(error, ImportError):
            cause = str(error)
        else:
            cause = f"no NVIDIA GPU answers ({error}). Install its driver"
        raise Unavailable(cause) from error
    if not find_spec("cupy") and not _torch_has_cuda():
        raise Unavailable("no library holds arrays there. Install CuPy, or PyTorch with CUDA")
    return names


def _is_for_rocm() -> bool:
    """Whether some library could hold arrays on a GPU, and only on one of AMD's."""
    builds = []
    with suppress(ImportError):
        builds.append(bool(import_module("cupy").cuda.runtime.is_hip))
    if _torch_has_cuda():
        builds.append(import_module("torch").version.hip is not None)
    return bool(builds) and all(builds)


def torch_has_xpu() -> bool:
    xpu = getattr(import_module("torch"), "xpu", None) if find_spec("torch") else None
    return bool(xpu and xpu.is_available())


def _torch_has_cuda() -> bool:
    if not find_spec("torch"):
        return False
    import torch

    return bool(torch.cuda.is_available())


def _sycl_target() -> Target:
    devices = sycl_devices()
    if not devices:
        raise Unavailable("no SYCL device was found. `dpreduce doctor` has the cure")
    import dpnp

    queue = dpnp.empty(1, device=devices[0]).sycl_queue
    put = functools.partial(dpnp.asarray, sycl_queue=queue)
    peers = {"dpnp": functools.partial(_call_in, dpnp)}
    unfused = {"dpnp": functools.partial(_job_in, dpnp)}
    name, is_gpu = devices[0].name.strip(), devices[0].is_gpu

    def wait() -> None:
        queue.wait()  # looked up now, since the patch replaces this method

    return Target(
        "sycl", name, is_gpu, put, wait, {**peers}, {**unfused}, devices[0].has_aspect_fp64
    )


def _xpu_target() -> Target:
    _require_kernels()
    if not torch_has_xpu():
        raise Unavailable("no PyTorch that sees an Intel GPU is installed")
    import torch

    put = functools.partial(torch.as_tensor, device="xpu")
    peers, unfused = {"PyTorch": _torch_call}, {"PyTorch": _torch_job}
    name = torch.xpu.get_device_name()
    return Target("sycl", name, True, put, torch.xpu.synchronize, {**peers}, {**unfused})


def _cuda_target() -> Target:
    name = cuda_devices()[0]
    peers: dict[str, Callable[[Row, Any], Call]] = {}
    unfused: dict[str, Callable[[Job, Sequence[Any]], Call]] = {}
    if find_spec("cupy"):
        import cupy

        put, wait = cupy.asarray, cupy.cuda.runtime.deviceSynchronize
        peers["CuPy"] = functools.partial(_call_in, cupy)
        unfused["CuPy"] = functools.partial(_job_in, cupy)
    else:
        import torch

        put, wait = functools.partial(torch.as_tensor, device="cuda"), torch.cuda.synchronize
    if _torch_has_cuda():
        peers["PyTorch"] = _torch_call
        peers["torch.compile"] = functools.partial(_torch_call, compiled=True)
        unfused["PyTorch"] = _torch_job
        unfused["torch.compile"] = functools.partial(_torch_job, compiled=True)
    return Target("cuda", name, True, put, wait, peers, unfused)


def _host_target() -> Target:
    peers: dict[str, Callable[[Row, Any], Call]] = {"NumPy": functools.partial(_call_in, np)}
    if find_spec("torch"):
        peers["PyTorch"] = _torch_call
    if find_spec("jax"):
        peers["JAX"] = _jax_call
    device = load_backend("host").describe(None, Options())
    name = f"{device.name}, {host.default_threads()} threads"
    unfused = {"NumPy": functools.partial(_job_in, np)}
    return Target("host", name, False, np.asarray, lambda: None, peers, {**unfused})


def find_target(backend: str) -> Target:
    finders = {"sycl": _sycl_target, XPU: _xpu_target, "cuda": _cuda_target, "host": _host_target}
    try:
        return finders[backend]()
    except Unavailable as reason:
        raise Unavailable(f"the {backend} back end is missing: {reason}") from reason


def present_targets() -> list[Target]:
    """The best comes first: GPUs, then a SYCL CPU device, then the host."""
    targets = []
    for backend in BACKENDS:
        try:
            targets.append(find_target(backend))
        except Unavailable:
            continue
    return sorted(targets, key=lambda target: not target.is_gpu)
