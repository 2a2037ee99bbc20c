"""How a device's kernels are built: for the call's case, side by side, and for only a while."""

import ctypes
import gc
import threading
from unittest import mock

import numpy as np
import pytest
from fusing import skip_tensors
from sycl_builds import uncached_build

import dpreduce as dr
from dpreduce import _native
from dpreduce._backends import host, load_backend
from dpreduce._kernels import images, specialisation, spirv
from dpreduce._kernels.catalogue import LINES, Kernel
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._kernels.operators import OPERATORS
from dpreduce._runtime import fallback
from dpreduce._runtime.repeat import forget_plans

pytestmark = pytest.mark.backend("sycl")
on_devices = pytest.mark.backend("sycl", "cuda")
PROGRAM_REFERENCES = 0x1160  # of cl_program_info


@pytest.fixture
def builds(lib, monkeypatch):
    """The module that builds a CPU device's kernels. It keeps none in memory."""
    from dpreduce._backends import sycl_builds

    if not lib.xp.empty(1).sycl_device.is_cpu:
        pytest.skip("this is about a CPU device")
    monkeypatch.setattr(sycl_builds, "_built", uncached_build())
    forget_plans()
    yield sycl_builds
    forget_plans()


@pytest.mark.parametrize("masked", [False, True])
def test_each_case_has_a_build_of_its_own_with_the_general_ones_bits(
    lib, builds, monkeypatch, masked
):
    from dpreduce._backends import sycl

    values = lib.put(np.random.default_rng(0).random(1 << 20, "f4"))

    def total(x, **keywords):
        found = dr.sum(x, **keywords, **({"where": x > 0.5} if masked else {}))
        return lib.get(found).tobytes()

    calls = [
        lambda: total(values[:1000]),
        lambda: total(values),
        lambda: total(values[:6000].reshape(6, 1000), axis=1),
        lambda: total(values[:6000].reshape(6, 1000), axis=0),
    ]
    with mock.patch.object(builds, "kernel_image", wraps=builds.kernel_image) as imaging:
        special = [call() for call in calls]
        total(values[:77])
    short, long, rows, columns, other_size = (set(x.args[3]) for x in imaging.call_args_list)
    assert other_size == short > long > rows > set() < columns
    monkeypatch.setattr(sycl, "constants_on_cpu", lambda _: ())
    forget_plans()
    assert [call() for call in calls] == special


def test_a_link_drops_what_its_case_cannot_reach(lib, builds):
    x = lib.put(np.ones(1000, "f4"))
    with mock.patch.object(builds, "kernel_image", wraps=builds.kernel_image) as imaging:
        dr.sum(x, where=x > 0)
    *kernel, constants = imaging.call_args.args
    assert 2 * len(images.kernel_image(*kernel, constants)) < len(images.kernel_image(*kernel))


def test_a_ready_made_kernel_reads_its_constants_in_place_of_its_argument(lib, builds, monkeypatch):
    from dpreduce._backends import sycl

    x = lib.put(np.arange(1000, dtype="f4"))
    fewer = specialisation._located({"problem.reduced.inner.size": 10})
    monkeypatch.setattr(
        sycl, "constants_on_cpu", lambda call: specialisation.constants_on_cpu(call) + fewer
    )
    assert lib.get(dr.sum(x)) == 45


def test_constants_are_found_in_the_ready_made_kernels():
    """The kernel of `stats` hands on the address of its argument, and loads nothing early."""
    missed = set()
    for name in (x.removeprefix("simd/") for x in _native.image_names() if x.startswith("simd/")):
        operator, types, kind = Kernel.named(name)
        if operator in OPERATORS and kind in LINES and types.element == "f4":
            module, first_case = images.shipped("simd", name), specialisation._cases(kind, None)[0]
            if spirv.for_cpu(module, first_case) == spirv.for_cpu(module, ()):
                missed.add(operator)
    assert missed == {"summary"}


def test_a_kernel_is_released_once_nothing_holds_it_and_its_launch_has_ended(
    lib, builds, monkeypatch
):
    from dpreduce._backends import in_flight, opencl

    loader, programs, real = ctypes.CDLL(opencl.LOADER), [], opencl._program

    def retained(*arguments, is_binary):
        programs.append(program := ctypes.c_void_p(real(*arguments, is_binary=is_binary)))
        loader.clRetainProgram(program)
        return program.value

    def references():
        counts = [ctypes.c_uint() for _ in programs]
        for x, count in zip(programs, counts, strict=True):
            size = ctypes.c_size_t(4)
            loader.clGetProgramInfo(x, PROGRAM_REFERENCES, size, ctypes.byref(count), None)
        return {x.value for x in counts}

    monkeypatch.setattr(opencl, "_program", retained)
    x = lib.put(np.ones(1 << 22, "f4"))
    total = dr.sum(x)
    assert max(references()) > 1
    forget_plans(), gc.collect()
    assert lib.get(total) == 1 << 22
    x.sycl_queue.wait(), in_flight._release_finished(in_any_order=True)
    assert references() == {1}


@pytest.mark.parametrize("refused", [False, True])
def test_dpctl_builds_where_the_runtime_lacks_a_function(lib, builds, monkeypatch, refused):
    from dpreduce._backends import opencl
    from dpreduce._core import dpctl_api

    assert opencl._functions()
    monkeypatch.setitem(opencl._SYCL_FUNCTIONS, "make_kernel", ("no_such_function", (None,)))
    monkeypatch.setattr(opencl, "_functions", opencl._functions.__wrapped__)
    monkeypatch.setattr(fallback, "_warned_devices", set())
    building = mock.Mock(wraps=dpctl_api._from_spirv)
    monkeypatch.setattr(dpctl_api, "_from_spirv", building)
    x = lib.put(np.arange(10, dtype="f4"))
    if refused:
        building.side_effect = dpctl_api.BuildError
        with pytest.warns(RuntimeWarning, match="could not build"):
            assert lib.get(dr.sum(x)) == 45
    else:
        assert lib.get(dr.sum(x)) == 45
    assert building.called


def test_a_part_of_the_device_runs_kernels_alone_or_in_a_shared_context(lib, builds):
    import dpctl

    try:
        parts = lib.xp.empty(1).sycl_device.create_sub_devices(partition=1)[:2]
    except dpctl.SyclSubDeviceCreationError:
        pytest.skip("this device cannot be divided")
    for queue in dpctl.SyclQueue(parts[0]), dpctl.SyclQueue(dpctl.SyclContext(parts), parts[-1]):
        x = lib.xp.asarray(np.arange(10, dtype="f4"), sycl_queue=queue)
        assert lib.get(dr.sum(x)) == 45


@dr.fuse
def three_maps(u, v, w):
    return u + 1, v * 2, w + 1


@pytest.fixture
def backend(lib, monkeypatch):
    skip_tensors(lib)
    monkeypatch.setattr(host, "default_threads", lambda: 2)
    forget_plans()
    yield load_backend(lib.backend)
    forget_plans()


def run_three_maps(lib):
    results = three_maps(*(lib.put(np.ones(size, "f4")) for size in (100, 200, 300)))
    assert [lib.get(x).tolist() for x in results] == [[2] * size for size in (100, 200, 300)]


@on_devices
def test_two_kernels_of_a_program_are_built_at_once_and_neither_twice(lib, backend, monkeypatch):
    both, bind, seen = threading.Barrier(2), backend.bind, []

    def meeting(dispatch, *rest):
        seen.append(dispatch.loader)
        if len(seen) <= 2:
            both.wait(60)
        return bind(dispatch, *rest)

    monkeypatch.setattr(backend, "bind", meeting)
    run_three_maps(lib)
    assert not both.broken and len(seen) == 3 and seen[0] != seen[1]


@on_devices
def test_a_kernel_that_fails_in_another_thread_falls_back(lib, backend, monkeypatch):
    bind, refused, failed = backend.bind, [], threading.Event()

    def failing(dispatch, *rest):
        if threading.current_thread().name == "dpreduce-build":
            refused.append(dispatch.loader), failed.set()
        assert failed.wait(60)
        if dispatch.loader in refused:
            raise KernelUnavailable("the test says so")
        return bind(dispatch, *rest)

    monkeypatch.setattr(backend, "bind", failing)
    monkeypatch.setattr(fallback, "_warned_devices", set())
    with pytest.warns(RuntimeWarning, match="the test says so"):
        run_three_maps(lib)


@on_devices
def test_kernels_are_built_though_no_thread_can_start(lib, backend, monkeypatch):
    start = mock.Mock(side_effect=RuntimeError("can't start new thread"))
    monkeypatch.setattr(threading.Thread, "start", start)
    run_three_maps(lib)
    assert start.called
