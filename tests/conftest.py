import os
import platform
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec

import no_fp64
import pytest
import sycl_builds
from libraries import LIBRARIES, load_library

from dpreduce import _native, patch_dpnp
from dpreduce._bench.targets import Unavailable, cuda_devices
from dpreduce._core.devices import Device
from dpreduce._core.files import cache_home
from dpreduce._core.options import override
from dpreduce._graph.epilogues import Feeder
from dpreduce._graph.panels import choosing
from dpreduce._kernels import disk_cache
from dpreduce._plans.gemm.planner import panels as gemm_panels
from dpreduce._plans.gemm.planner import route as planner
from dpreduce._runtime.repeat import forget_plans

BACKENDS = ("host", "sycl", "cuda")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=BACKENDS,
        help="test only these; default: the host, SYCL on x86-64 Linux, and CUDA if present",
    )
    parser.addoption(
        "--every-kernel",
        action="store_true",
        help="on a SYCL CPU device too, run each work-group kernel and not a share of them",
    )
    parser.addoption(
        "--optimised-builds",
        action="store_true",
        help="let a SYCL CPU device's driver optimise every work-group kernel; slower",
    )
    parser.addoption(
        "--without-fp64", action="store_true", help="hide float64 from the OpenCL CPU device"
    )


def pytest_configure(config):
    # A table from `dpreduce bench --tune` would change the plans under test.
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    # Workers inherit both variables. The compiler that built the package lies in the first.
    os.environ.setdefault("USERS_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", ""))
    os.environ["XDG_CACHE_HOME"] = cache.name
    _keep_kernels_between_runs(config)
    if config.getoption("--without-fp64"):
        no_fp64.hide_fp64(cache.name)
    sycl_builds.allow_unoptimised_builds()
    config.addinivalue_line("markers", "backend(*names): a test for these back ends only")
    config.backends = config.getoption("--backend") or _default_backends()


def _keep_kernels_between_runs(config):
    """Kernels lie in pytest's cache, which `--cache-clear` empties. In the user's they would push
    out the user's kernels. Without pytest's cache they last for one run."""
    with suppress(AttributeError, OSError):
        kept = config.cache.mkdir("kernels")
        kept.chmod(0o700)
        os.mkdir(cache_home(), 0o700)
        os.symlink(kept, disk_cache.folder())


def _default_backends():
    backends = ["host"]
    # Where SYCL can exist, its absence fails the tests.
    if sys.platform == "linux" and platform.machine() == "x86_64":
        backends.append("sycl")
    try:
        cuda_devices()
    except Unavailable:
        return backends
    return [*backends, "cuda"]


def pytest_report_header(config):
    return f"dpreduce: {_native.__file__}, back ends: {', '.join(config.backends)}"


def _wanted(node):
    marker = node.get_closest_marker("backend")
    return [name for name in node.config.backends if not marker or name in marker.args]


def pytest_generate_tests(metafunc):
    if "lib" in metafunc.fixturenames:
        wanted = _wanted(metafunc.definition)
        names = [
            name
            for name, library in LIBRARIES.items()
            if library.backend in wanted and (library.required or find_spec(library.module))
        ]
        if "plans" not in metafunc.fixturenames:
            return metafunc.parametrize("lib", names, indirect=True)
        pairs = [(name, "own") for name in names] + [("dpnp", "gpu")] * ("dpnp" in names)
        metafunc.parametrize(("lib", "plans"), pairs, indirect=True)


def _backend_of(item):
    name = item.callspec.params.get("lib") if hasattr(item, "callspec") else None
    return name and LIBRARIES[name].backend


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _wanted(item)])
    items[:] = [item for item in items if _wanted(item)]
    if config.backends != ["sycl"]:  # or the other workers would have little to do
        sycl_builds.keep_to_half_the_workers([x for x in items if _backend_of(x) == "sycl"])


@pytest.fixture
def lib(request, monkeypatch):
    library = load_library(request.param)
    if library.backend == "sycl" and not request.config.getoption("--optimised-builds"):
        sycl_builds.skip_the_optimiser(monkeypatch)
    if library.backend == "sycl" and request.config.getoption("--without-fp64"):
        no_fp64.refuse_doubles(library, monkeypatch)
    return library


@pytest.fixture
def no_disk_cache(monkeypatch):
    """For a test of building, which a kernel from an earlier run would pass."""
    monkeypatch.setenv(disk_cache.OFF_SWITCH, "1")


@pytest.fixture
def small_panels(monkeypatch):
    """Test-sized products take several panels, and go to the vendor where they can."""
    monkeypatch.setattr(gemm_panels, "PANEL_BYTES", 16 << 10)
    monkeypatch.setattr(gemm_panels, "JOBS_WITH_STATES", 2)
    monkeypatch.setattr(gemm_panels, "ROW_STATES", 64)
    monkeypatch.setattr(planner, "vendor_is_faster", lambda *_: True)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture
def plans(request, lib):
    """Whose kernels run: "cpu" or "gpu". A SYCL CPU device takes each test with both."""
    if request.param == "gpu":
        with override(device=Device("a small GPU", "intel", 2, lib.fp64)):
            yield "gpu"
    else:
        on_cpu = lib.backend == "sycl" and lib.xp.empty(1).sycl_device.is_cpu
        yield "cpu" if on_cpu or lib.backend == "host" else "gpu"


@pytest.fixture
def patched(lib):
    """dpnp, patched for the length of the test."""
    with patch_dpnp():
        yield lib.xp


@pytest.fixture
def launches(lib, monkeypatch):
    """A list that grows with each submission of dpreduce's to a SYCL queue."""
    from dpreduce._backends import sycl  # needs dpctl, which a host-only run lacks

    found, submit = [], sycl.Batch._submit
    monkeypatch.setattr(sycl.Batch, "_submit", lambda *x: found.append(submit(*x)))
    return found


@pytest.fixture
def tiny_panels(monkeypatch):
    """Fused programs cut arrays of a few kilobytes as they would those of many megabytes."""
    for name in "HOST", "SYCL_CPU", "GPU":
        monkeypatch.setattr(choosing, name, choosing.Machine(2 << 10, 1, 1 << 10, 16))
    monkeypatch.setattr(choosing, "MOST_BYTES", 12 << 10)
    monkeypatch.setattr(choosing, "TALL", 16)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture
def only_panels(tiny_panels, monkeypatch):
    """As with a long K, no product has a generated epilogue in its own kernel."""
    monkeypatch.setattr(Feeder, "feeding_of", lambda *_: None)
