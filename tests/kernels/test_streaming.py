"""Large reductions on a CPU whose generated operator reads the loader's arrays itself."""

import numpy as np
import pytest
from calls import device_of
from fusing import check_fused, uniform

import dpreduce as dr
from dpreduce._core.devices import CHOICES
from dpreduce._core.options import override
from dpreduce._plans.reduce import streaming
from dpreduce._runtime.repeat import forget_plans

pytestmark = pytest.mark.backend("host", "sycl")
SWEPT = "the lanes of several are merged together"


@pytest.fixture(autouse=True)
def small_arrays_count_as_large(monkeypatch):
    monkeypatch.setattr(streaming, "LEAST_SWEPT", 0)
    monkeypatch.setattr(streaming, "LEAST_STREAMED_BYTES", 0)
    forget_plans()
    yield
    forget_plans()


def on_a_cpu(lib):
    if lib.backend == "sycl" and not lib.xp.empty(1).sycl_device.is_cpu:
        pytest.skip("a GPU has other kernels")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_of_each_length_are_swept(lib, dtype):
    on_a_cpu(lib)
    for rows, length in (64, 16), (83, 17), (1001, 31), (200, 144), (70, 257), (65, 2047):
        x, w = uniform((rows, length + 3), (length,), dtype=dtype)
        plan = check_fused(lib, lambda xp, x, w: (x[:, 3:] * w).sum(1), x, w)
        assert SWEPT in plan.kernels[0].why


@pytest.mark.parametrize("name", ["max", "argmax", "var"])
def test_swept_rows_keep_their_ties_and_special_values(lib, name):
    on_a_cpu(lib)
    x = np.floor(8 * uniform((99, 203))[0])
    x[1, 200], x[2, 190], x[3, 0], x[4] = np.nan, np.inf, np.nan, -np.inf

    def reduced(xp, x):
        return getattr(-x, name)(1), (x + 1000).min(1)

    assert SWEPT in check_fused(lib, reduced, x).kernels[0].why


def test_a_swept_sum_keeps_the_bound_of_every_sum(lib):
    x = np.full((64, 256), 2.0**-24, "f4")
    x[range(64), range(0, 256, 4)] = 1
    found = lib.get(dr.sum(lib.put(x), 1, where=lib.put(x > 0)))
    np.testing.assert_allclose(found, x.sum(1, dtype="f8"), 2e-6)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_long_lines_are_streamed(lib, axis):
    x, y = uniform((130, 2051), (130, 2051))
    check_fused(lib, lambda xp, x, y: ((x - y) ** 2).sum(axis), x, y, tolerance=1e-5)


@pytest.mark.parametrize("streams", CHOICES["streams"])
@pytest.mark.parametrize("shape", [(130, 2051), (4200, 65)])
def test_lines_in_either_direction_with_and_without_prefetches(lib, shape, streams):
    on_a_cpu(lib)
    device, (x, y) = device_of(lib), uniform(shape, shape)
    with override(device=device._replace(tuned=device.cpu._replace(streams=streams))):
        check_fused(lib, lambda xp, x, y: abs(x - y[::-1, ::-1]).max(1), x, y)
