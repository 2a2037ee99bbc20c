"""`dpreduce doctor`: what is there, whether it works, and the cure for what is not."""

import functools
import os
import platform
import warnings
from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np

import dpreduce
from dpreduce import _native, _opencl
from dpreduce._backends import host
from dpreduce._bench.targets import (
    XPU,
    Unavailable,
    cuda_devices,
    find_target,
    sycl_devices,
    to_numpy,
    torch_has_xpu,
)
from dpreduce._cli import cache, gpu_cures

PACKAGES = (
    *("numpy", "llvmlite", "dpnp", "dpctl", "intel-opencl-rt", "cuda-bindings", "torch"),
    *("cupy", "cupy-cuda12x", "cupy-cuda13x"),
)
DEVICE_SETTINGS = (*_opencl.USER_SETTINGS, "ONEAPI_DEVICE_SELECTOR")


def run() -> int:
    """Fails only if something that is present does not work."""
    print(environment(), end="\n\n")
    sets = ", ".join(_native.instruction_sets())
    healthy = _try("host", f"{sets}; {host.default_threads()} threads", np.asarray)
    for backend, examine in ("sycl", _examine_sycl), (XPU, _examine_xpu), ("cuda", _examine_cuda):
        try:
            healthy &= examine()
        except Unavailable as reason:
            _report(backend, "missing", str(reason))
    _report("cache", *cache.state())
    return 0 if healthy else 1


def environment() -> str:
    found = []
    for package in PACKAGES:
        try:
            found.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            continue
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    first = f"dpreduce {dpreduce.__version__}, Python {platform.python_version()}, {system}"
    return f"{first}\n{', '.join(found)}"


def _report(backend: str, state: str, text: str) -> None:
    print(f"{backend:<5} {state:<8} {text}", flush=True)


def _try(
    backend: str,
    device: str,
    put: Callable[[np.ndarray], Any],
    cure: Callable[[], str] = lambda: "Update the device's driver",
) -> bool:
    """Runs a small sum there."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "dpreduce", RuntimeWarning)
            total = to_numpy(dpreduce.sum(put(np.arange(1000, dtype=np.float32))))
        fault = "" if total == 999 * 1000 // 2 else f"a test sum gave {total}"
    except Exception as error:
        fault = str(error)
    if fault:
        _report(backend, "broken", f"{device}: {fault}. {cure()}")
    else:
        _report(backend, "ok", device)
    return not fault


def _examine_sycl() -> bool:
    devices = sycl_devices()
    import dpnp

    healthy = True
    for device in devices:
        fp64 = "" if device.has_aspect_fp64 else ", no float64"
        driver = f"driver {device.driver_version}"
        text = f"{device.name.strip()} ({device.filter_string}{fp64}), {driver}"
        cure = [gpu_cures.for_broken_gpu] if device.is_gpu else []
        healthy &= _try("sycl", text, functools.partial(dpnp.asarray, device=device), *cure)
    if not any(device.is_cpu for device in devices):
        _report("sycl", "missing", f"no CPU device. {_cpu_cure()}")
    if not any(device.is_gpu for device in devices):
        _report("sycl", "missing", f"no Intel GPU. {gpu_cures.for_missing_gpu()}")
    return healthy


def _examine_xpu() -> bool:
    if not torch_has_xpu():
        return True
    target = find_target(XPU)
    return _try(XPU, target.device, target.put, gpu_cures.for_broken_gpu)


def _cpu_cure() -> str:
    driver = _opencl.find_cpu_driver()
    if driver is None:
        return "Run `pip install intel-opencl-rt`"
    for name in DEVICE_SETTINGS:
        if os.environ.get(name, driver) != driver:
            return f"Your {name}={os.environ[name]} may hide it: unset that variable"
    return f"{driver} did not load. Run `pip install --force-reinstall intel-opencl-rt`"


def _examine_cuda() -> bool:
    first, *others = cuda_devices()
    from dpreduce._backends import cuda

    text = f"{first}, driver for CUDA {cuda.driver_version()}"
    healthy = _try("cuda", text, find_target("cuda").put)
    for name in others:
        _report("cuda", "found", name)
    return healthy
