"""Plans of products for devices that need not be present."""

import itertools
import math

import numpy as np
import pytest
from calls import CPU, GPUS

from dpreduce._core.devices import WGMMA, Device
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._core.options import Options
from dpreduce._plans.gemm.checks import Arguments, check
from dpreduce._plans.gemm.planner.panels import PANEL_BYTES, stored_panel
from dpreduce._plans.gemm.planner.route import choose_route
from dpreduce._plans.gemm.planner.tiles import CPU_ROW_BYTES, resident_groups
from dpreduce._plans.gemm.vendor import CUBLAS, DPNP
from dpreduce._plans.reduce.planner.cpu import MAX_PIECE

SIZES = [1, 3, 100, 2**12, 2**20 + 1, 2**33]


def route_of(device, rows, columns, depth, reducer="sum", vendor=CUBLAS, split_k=None, code="f4"):
    dtype = np.dtype(code)
    arrays = {
        name: Description(dtype, shape, contiguous_strides(shape, dtype.itemsize), 0)
        for name, shape in (("a", (rows, depth)), ("b", (depth, columns)))
    }
    arguments = Arguments(reducer=reducer, axis=reducer and 1, split_k=split_k)
    task = check(arguments, arrays, False).task
    return choose_route(task, "sycl", device, Options(), split_k, vendor)


@pytest.mark.parametrize("card", GPUS)
def test_the_route_follows_the_shape(card):
    device = GPUS[card]
    assert route_of(device, 2**14, 2**12, 2**12).vendor
    shallow = route_of(device, 2**21, 256, 8)
    assert (shallow.vendor, shallow.tiling.teams, shallow.tiling.depth_jobs) == (None, 1, 1)
    deep = route_of(device, 32, 32, 2**21, reducer=None, vendor=None).tiling
    assert deep.teams == 4
    assert resident_groups(device) / 2 < deep.depth_jobs <= resident_groups(device)


@pytest.mark.parametrize(
    ("split_k", "teams", "jobs"), [(1, 1, 1), (2, 2, 1), (7, 1, 7), (24, 4, 6)]
)
def test_split_k_is_the_total_split(split_k, teams, jobs):
    route = route_of(GPUS["max_1100"], 4096, 4096, 4096, split_k=split_k)
    assert (route.vendor, route.tiling.teams, route.tiling.depth_jobs) == (None, teams, jobs)


def test_a_deep_product_of_misaligned_rows_goes_to_the_vendor():
    hopper = Device("Hopper", "nvidia", 132, named_barriers=True, matrix_unit=WGMMA)
    assert route_of(hopper, 8192, 8192, 8192, code="f2").unit == WGMMA
    assert route_of(hopper, 8192, 8184, 8184, code="f2").vendor
    assert route_of(hopper, 2**21, 1016, 120, code="f2").unit == WGMMA


def test_a_vendor_that_would_copy_large_slices_is_passed_over():
    device = GPUS["max_1100"]
    assert route_of(device, 32768, 50257, 768, vendor=CUBLAS).vendor
    assert route_of(device, 32768, 50257, 768, vendor=DPNP).vendor is None
    assert route_of(device, 32768, 16384, 768, vendor=DPNP).panel[-1] == 16384


@pytest.mark.parametrize("device", [CPU, *GPUS.values()], ids=["cpu", *GPUS])
def test_a_long_k_is_split_for_accuracy_and_no_job_is_idle(device):
    for depth in 10**5 + 1, 10**7:
        for side in 8, 8192:
            tiling = route_of(device, side, side, depth, vendor=None).tiling
            share = tiling.job_depth(depth)
            assert (tiling.depth_jobs - 1) * share < depth <= tiling.depth_jobs * share
            assert share / tiling.teams <= (2**19 if device is CPU else 2**14)


def test_panels_and_cpu_jobs_stay_inside_their_limits_whatever_the_threads():
    for sizes in itertools.product(SIZES, repeat=3):
        if math.prod(sizes) >> 63:
            with pytest.raises(ValueError, match="too large"):
                route_of(CPU, *sizes, vendor=None)
            continue
        route = route_of(CPU, *sizes, vendor=None)
        assert route.tiling.rows * 4 <= CPU_ROW_BYTES
        assert route.tiling.columns <= MAX_PIECE
        assert route.tiling == route_of(CPU._replace(compute_units=1), *sizes, vendor=None).tiling
        for copies in 1, 1000:
            assert 0 < np.prod(stored_panel(route.task, copies)) * copies * 4 <= PANEL_BYTES
