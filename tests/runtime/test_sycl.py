"""Queues, events, device discovery and the host fallback."""

import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from subprocesses import run_python

import dpreduce as dr
from dpreduce._runtime import fallback, repeat

pytestmark = pytest.mark.backend("sycl")


@pytest.fixture
def queue(lib):
    """A queue that nothing else has used."""
    import dpctl

    return dpctl.SyclQueue(lib.xp.empty(1).sycl_device)


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_the_result_lives_where_the_input_does(lib, queue, usm_type):
    array = lib.xp.ones((300, 3000), dtype="f4", usm_type=usm_type, sycl_queue=queue)
    result = dr.sum(array, axis=0)
    assert (result.sycl_queue, result.usm_type) == (queue, usm_type)
    assert (lib.get(result) == 300).all()


def test_a_usm_ndarray_gives_a_usm_ndarray(lib):
    array = lib.xp.arange(6, dtype="f4").get_array()
    result = dr.sum(array)
    assert type(result) is type(array)
    assert float(result + 1) == 16


def test_out_on_another_queue(lib, queue):
    out = lib.xp.full(3, 7, dtype="f4", sycl_queue=queue)
    array = lib.xp.ones((3, 4), dtype="f4")
    with pytest.raises(Exception, match="queues") as theirs:
        lib.xp.sum(array, axis=1, out=out)
    with pytest.raises(theirs.type, match="different queues"):
        dr.sum(array, axis=1, out=out)
    assert lib.get(out).tolist() == [7, 7, 7]


@contextmanager
def held_back(queue, array):
    """Earlier work that writes 42 to the array's first element, but not before the block ends."""
    import dpctl.program
    import dpctl.utils

    source = """kernel void gate(volatile global int* open, global int* x) {
        for (long spins = 0; !*open && spins < 20000000000; ++spins) {}
        x[0] = 42;
    }"""
    gate = dpctl.program.create_program_from_source(queue, source).get_sycl_kernel("gate")
    flag = dpctl.memory.MemoryUSMHost(4, queue=queue)
    memoryview(flag)[:] = bytes(4)
    order = dpctl.utils.SequentialOrderManager[queue]
    order.wait()
    gated = queue.submit_async(gate, [flag, array.get_array().usm_data], [1])
    order.add_event_pair(gated, gated)
    try:
        yield order
    finally:
        memoryview(flag)[0] = 1
        gated.wait()


@pytest.mark.parametrize("properties", [0, "in_order"])
def test_calls_wait_in_the_queue_and_publish_their_events(lib, properties):
    """Not even the first use of scratch, or of a table of dimensions, may wait for the queue."""
    import dpctl

    queue = dpctl.SyclQueue("opencl:cpu", property=properties)
    array = lib.xp.zeros(1 << 20, dtype="i4", sycl_queue=queue)
    views = [array[:100], array, array.reshape((4,) * 10)[(slice(0, 3),) * 10]]
    assert dr.explain(dr.sum, array).finish == "two_pass"
    with held_back(queue, array) as order:
        results = []
        for view in views:
            results.append(dr.sum(view))
            states = [event.execution_status.name for event in order.submitted_events]
            # The gate and each call are pending; the clearing of scratch may finish at any time.
            assert len(states) - states.count("complete") >= 1 + len(results)
            assert states[-1] != "complete"
    assert [int(result) for result in results] == [42, 42, 42]


def test_memory_is_held_while_a_kernel_waits_and_released_with_no_further_call(lib, queue):
    array = lib.xp.ones(100, dtype="i4", sycl_queue=queue)
    assert int(dr.sum(array)) == 100
    time.sleep(0.2)
    memory = array.get_array().usm_data
    with held_back(queue, array):
        unheld = sys.getrefcount(memory)
        result = dr.sum(array)
        time.sleep(0.05)
        assert sys.getrefcount(memory) > unheld
    assert int(result) == 141
    deadline = time.monotonic() + 30
    while sys.getrefcount(memory) > unheld:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_scratch_is_pooled(lib, queue, monkeypatch):
    from dpreduce._backends import sycl

    made, original = [], sycl.Scratch
    monkeypatch.setattr(sycl, "Scratch", lambda *args: made.append(args) or original(*args))
    for size in (1 << 20, 1 << 21, 1 << 22):
        assert int(dr.sum(lib.xp.ones(size, dtype="i4", sycl_queue=queue))) == size
    assert len(made) == 1


def test_threads_limits_the_work_groups_of_a_cpu_device(lib):
    array = lib.xp.ones(1 << 22, dtype="i4", device="cpu")
    with dr.options(threads=1):
        assert dr.explain(dr.sum, array).groups == 1
        assert int(dr.sum(array)) == 1 << 22
        if array.sycl_device.max_compute_units > 1:
            with dr.options(strategy="tree"), pytest.raises(ValueError, match="cannot be kept"):
                dr.sum(array)


def test_a_kernel_that_will_not_build_falls_back_with_one_warning(lib, queue, monkeypatch):
    from dpreduce._backends import sycl

    repeat.forget_plans()
    monkeypatch.setattr(sycl, "_built", sycl._built.__wrapped__)
    monkeypatch.setattr(sycl, "kernel_image", lambda *_: b"not SPIR-V" * 8)
    monkeypatch.setattr(fallback, "_warned_devices", set())
    data = np.arange(12, dtype="i4").reshape(3, 4)
    array = lib.xp.asarray(data, sycl_queue=queue)

    assert dr.explain(dr.sum, array).backend == "host"
    with pytest.warns(RuntimeWarning, match="could not build the kernel sum_i4") as caught:
        result = dr.sum(array, axis=0)
        out = dr.mean(array, axis=1, out=lib.xp.zeros(3, dtype="f4", sycl_queue=queue))
    assert [warning.filename for warning in caught] == [__file__]
    assert (type(result), result.sycl_queue) == (type(array), queue)
    assert lib.get(result).tolist() == [12, 15, 18, 21]
    assert lib.get(out).tolist() == [1.5, 5.5, 9.5]
    with dr.options(strategy="tree"), pytest.raises(ValueError, match="runs on the host"):
        dr.sum(array)


@pytest.mark.parametrize("imports", ["dpreduce, dpnp", "dpnp, dpreduce"])
def test_the_cpu_device_is_found_with_no_variable_set(imports):
    program = f"import {imports}; print(dpreduce.sum(dpnp.arange(5, device='cpu')))"
    assert run_python(program) == "10"


@pytest.mark.parametrize("name", ["OCL_ICD_FILENAMES", "OCL_ICD_VENDORS"])
def test_a_users_own_setting_is_left_alone(name, tmp_path):
    program = "import os, dpreduce; print({k: v for k, v in os.environ.items() if 'OCL_ICD' in k})"
    assert run_python(program, **{name: str(tmp_path)}) == str({name: str(tmp_path)})


def test_a_fallback_keeps_every_array_and_the_next_call_works(lib, queue, monkeypatch):
    from dpreduce._backends import sycl

    data = np.arange(24, dtype="f4").reshape(2, 3, 4)
    x, y = (lib.xp.asarray(a, sycl_queue=queue)[::-1] for a in (data, data[0, :, :1]))
    with monkeypatch.context() as broken:
        broken.setattr(sycl, "_built", sycl._built.__wrapped__)
        broken.setattr(sycl, "kernel_image", lambda *_: b"not SPIR-V" * 8)
        broken.setattr(fallback, "_warned_devices", set())
        with pytest.warns(RuntimeWarning, match="could not build"):
            results = [dr.vecdot(y, x, axis=-2), dr.sum(x, 1, where=y > 0)]
            results += dr.average(x, 1, y[:, 0], returned=True)
    flipped, weights = data[::-1], data[0, ::-1, 0]
    want = weights @ flipped, flipped[:, :2].sum(1), *np.average(flipped, 1, weights, True)
    for got, expected in zip(results, want, strict=True):
        np.testing.assert_allclose(lib.get(got), expected, rtol=1e-6)
    assert dr.explain(dr.sum, x, 1, where=y > 0).backend == "sycl"
    assert float(dr.sum(x)) == 276


def test_a_normalisation_survives_the_fallback_of_its_conversion(lib, queue, monkeypatch):
    from dpreduce._backends import sycl

    image = sycl.kernel_image
    monkeypatch.setattr(sycl, "_built", sycl._built.__wrapped__)
    monkeypatch.setattr(
        sycl,
        "kernel_image",
        lambda t, n, loader: b"junk" * 8 if "sum" in n else image(t, n, loader),
    )
    monkeypatch.setattr(fallback, "_warned_devices", set())
    x = lib.xp.asarray([-3, 3], dtype="i4", sycl_queue=queue)
    with pytest.warns(RuntimeWarning, match="could not build"):
        assert lib.get(dr.rms_norm(x, [1, 2], eps=0)).tolist() == [-1, 2]


def test_a_product_that_will_not_build_falls_back(lib, queue, monkeypatch):
    from dpreduce._backends import sycl

    monkeypatch.setattr(sycl, "_built", sycl._built.__wrapped__)
    monkeypatch.setattr(sycl, "kernel_image", lambda *_: b"not SPIR-V" * 8)
    monkeypatch.setattr(fallback, "_warned_devices", set())
    data = np.arange(6, dtype="f4").reshape(2, 3)
    a, out = lib.xp.asarray(data, sycl_queue=queue), lib.xp.zeros(2, dtype="f4", sycl_queue=queue)

    assert dr.explain(dr.gemm, a, a.T).backend == "host"
    with pytest.warns(RuntimeWarning, match="could not build the kernel gemm") as caught:
        dr.gemm(a, a.T, reduce="max", axis=1, split_k=2, out=out)
    assert [warning.filename for warning in caught] == [__file__]
    assert lib.get(out).tolist() == [14, 50]


def test_a_product_waits_in_the_queue(lib, queue):
    a = lib.xp.ones((4, 300), dtype="f4", sycl_queue=queue)
    want = lib.get(dr.gemm(a, a.T, reduce="min", split_k=3))
    with held_back(queue, a) as order:
        result = dr.gemm(a, a.T, reduce="min", split_k=3)
        assert order.submitted_events[-1].execution_status.name != "complete"
        del a
    # As a float the gate's 42 is all but zero, and takes the place of a one.
    assert (want, float(result)) == (300, 299)
