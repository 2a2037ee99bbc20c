"""Large products are made a panel at a time, and never stored whole."""

import math
import tracemalloc

import numpy as np
import pytest
from calls import device_of
from fusing import assert_same, check_fused, check_writes, uniform

import dpreduce as dr
from dpreduce._bench.products import PRODUCTS
from dpreduce._graph import launches
from dpreduce._plans.gemm.planner import vendor

ROWS, COLUMNS, DEPTH = 201, 131, 12


def softmax(xp, z, axis):
    shifted = xp.exp(z - z.max(axis=axis, keepdims=True))
    return shifted / shifted.sum(axis=axis, keepdims=True)


def both_ways(xp, a, b):
    z = xp.sqrt(a @ b)
    return z.sum(0), z.max(1), z.mean()


def moments(xp, a, b):
    z = a @ b - 1000
    return z.var(), z.min(), z.std(axis=1, ddof=1), (z > -997).any(0)


def positions(xp, a, b):
    z = xp.floor(a @ b) + xp.arange(b.shape[1]) % 3
    return z.argmax(), z.argmin(0), z.argmax(1)


def attention(xp, a, b):
    is_past = xp.arange(a.shape[0])[:, None] >= xp.arange(b.shape[1])
    return softmax(xp, xp.where(is_past, a @ b, -np.inf), -1) @ b.T


def gated(xp, a, b):
    return (xp.tanh((a - 0.5) @ b) * (a @ b[::-1])).sum(1)


def entropy_of_columns(xp, a, b):
    return -(softmax(xp, a @ b, 0) * a[:, :1]).sum(1)


def turned(xp, a, b):
    z = (a @ b).T
    return (z[:, :, None] * a[:, :3]).sum((0, 2)), z[5] + z[::2].sum(0)


def flattened(xp, a, b):
    z = (a.reshape(3, -1, DEPTH) @ b).reshape(-1, b.shape[1])
    return xp.log(xp.exp(z - z.max(1)[:, None]).sum(1))


def activated(xp, a, b):
    return xp.maximum(a @ b - b[0], 3)


PROGRAMS = [
    *(both_ways, moments, positions, attention, gated),
    *(entropy_of_columns, turned, flattened, activated),
]


def largest_temporary(plan):
    return max(math.prod(x.shape) for x in plan.temporaries)


@pytest.mark.usefixtures("only_panels")
@pytest.mark.parametrize("program", PROGRAMS)
def test_what_follows_a_product_runs_in_panels(lib, plans, program):
    if lib.backend == "sycl" and program not in (attention, positions if plans == "cpu" else None):
        pytest.skip("a CPU device takes long to build its kernels")
    plan = check_fused(lib, program, *uniform((ROWS, DEPTH), (DEPTH, COLUMNS)), tolerance=2e-5)
    assert largest_temporary(plan) < ROWS * COLUMNS / 4, plan


@pytest.mark.backend("host")
@pytest.mark.usefixtures("only_panels")
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("rows", "columns"), [(6, 4001), (4002, 7)])
def test_long_rows_and_columns(lib, program, rows, columns):
    check_fused(lib, program, *uniform((rows, DEPTH), (DEPTH, columns)), tolerance=2e-5)


@pytest.mark.usefixtures("only_panels")
def test_rows_that_are_too_long_for_a_panel_make_the_product_twice(lib):
    def spread(xp, a, b):
        z = a @ b
        return abs(z - z.max(1, keepdims=True)).sum(1)

    for columns, passes in (60, 1), (4000, 2):
        plan = check_fused(lib, spread, *uniform((ROWS, 30), (30, columns)), tolerance=2e-5)
        assert sum(hasattr(x, "depth") for x in plan.kernels) == passes, plan
        assert largest_temporary(plan) < ROWS * columns / 3


@pytest.mark.usefixtures("only_panels")
def test_batches_whose_launches_are_too_many_to_list(lib, monkeypatch):
    def heads(xp, q, k):
        return softmax(xp, q @ k.swapaxes(-1, -2), -1).max(-2)

    monkeypatch.setattr(launches, "MOST_LISTED", 4)
    plan = check_fused(lib, heads, *uniform((2, 3, 90, 7), (3, 70, 7)), tolerance=2e-5)
    assert largest_temporary(plan) < 90 * 70


@pytest.mark.usefixtures("only_panels")
@pytest.mark.parametrize("axis", [0, 1, None])
def test_an_operator_keeps_its_order_across_panels(lib, axis):
    last_large = dr.Operator(lambda p, q: np.where(q != 0, q, p), identity=0.0)

    def find(xp, a, b):
        return dr.reduce(xp.where(a @ b > 5, a @ b, 0), last_large, axis)

    a, b = (np.floor(2 * x) for x in uniform((ROWS, DEPTH), (DEPTH, COLUMNS)))
    a[:, 0] += np.arange(ROWS) / 256
    b[0] += np.arange(COLUMNS) / 256
    plan = check_fused(lib, find, a, b, tolerance=0)
    assert largest_temporary(plan) < ROWS * COLUMNS / 4


@pytest.mark.usefixtures("only_panels", "small_panels")
def test_the_vendor_fills_the_panels(lib):
    plan = check_fused(lib, gated, *uniform((ROWS, DEPTH), (DEPTH, COLUMNS)), tolerance=2e-5)
    assert "vendor" in [x.strategy for x in plan.kernels]
    assert largest_temporary(plan) < ROWS * COLUMNS / 4


@pytest.mark.backend("sycl")
@pytest.mark.usefixtures("only_panels", "small_panels")
def test_dpnp_does_not_copy_a_sliced_factor_for_each_of_many_panels(lib, monkeypatch):
    monkeypatch.setattr(vendor, "SLICE_COPY_BYTES", 2 * 4 * DEPTH * COLUMNS)
    a, b = uniform((ROWS, DEPTH), (DEPTH, COLUMNS + 1))
    plan = check_fused(lib, lambda xp, a, b: (a @ b[:, 1:]).max(1), a, b)
    assert "vendor" not in [x.strategy for x in plan.kernels]


def two_products(xp, a, b):
    return ((a @ b) * (a @ b[::-1])).sum(0)


def costly(xp, a, b):
    z = xp.tanh(xp.sin(a @ b))
    return z.sum(0), z.max(1), z.var()


@pytest.mark.backend("host")
@pytest.mark.usefixtures("tiny_panels")
@pytest.mark.parametrize("program", [two_products, costly])
def test_an_epilogue_leaves_no_other_large_array_whole(lib, program):
    plan = check_fused(lib, program, *uniform((ROWS, DEPTH), (DEPTH, COLUMNS)), tolerance=2e-5)
    assert largest_temporary(plan) < ROWS * COLUMNS / 4, plan


@pytest.mark.usefixtures("only_panels")
def test_a_product_that_is_needed_whole_is_made_once(lib):
    def iterate(xp, a, b):
        z, v = a @ b, b[0]
        for _ in range(3):
            v = (z @ v) @ z / z.size
        return v, xp.cumsum(z, axis=0)[-1], xp.roll(z, 1, axis=0).max(1)

    plan = check_fused(lib, iterate, *uniform((ROWS, DEPTH), (DEPTH, COLUMNS)), tolerance=2e-5)
    assert sum(hasattr(x, "depth") for x in plan.kernels) == 1


@pytest.mark.usefixtures("only_panels")
def test_writes_wait_for_the_last_panel(lib):
    def update(xp, a, b):
        z = a @ b
        a /= xp.exp(z - z.max(0)).sum(1)[:, None] + 1
        b[...] = z.mean(0)

    check_writes(lib, update, *uniform((ROWS, DEPTH), (DEPTH, COLUMNS)))


@pytest.mark.parametrize("workload", PRODUCTS, ids=lambda x: x.function.__name__)
@pytest.mark.usefixtures("tiny_panels")
@pytest.mark.backend("host")
def test_the_benchmarks_programs(lib, workload):
    shapes = [tuple(min(n, 250) for n in shape) for shape in workload.shapes]
    check_fused(lib, workload.function, *uniform(*shapes), tolerance=2e-5)


@pytest.mark.backend("host")
@pytest.mark.parametrize(("rows", "columns"), [(6000, 6000), (8, 5_000_000), (5_000_000, 8)])
def test_extra_memory_stays_under_64_mb(rows, columns):
    def spread(a, b):
        z = a @ b
        return np.exp(z - z.max()).mean()

    a, b = np.ones((rows, 6), "f4"), np.ones((6, columns), "f4")
    tracemalloc.start()
    try:
        result, peak = dr.fuse(spread)(a, b), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(result, np.float32(1))
    assert 0 < peak < 64e6


@pytest.mark.backend("cuda")
def test_a_long_products_panels_each_fill_a_gpu_at_most_once(lib):
    rng, side = np.random.default_rng(0), 5000
    a, b = (rng.integers(-2, 3, shape).astype("f4") for shape in ((side, 2048), (2048, side)))
    given, keywords = (lib.put(a), lib.put(b)), {"activation": "relu", "reduce": "sum", "axis": 1}
    got = lib.get(dr.gemm(*given, **keywords))
    np.testing.assert_array_equal(got[::50], np.maximum(a[::50] @ b, 0).sum(1))
    panels = dr.explain(dr.gemm, *given, **keywords).panels
    assert side * side / panels <= device_of(lib).compute_units * 128 * 256
