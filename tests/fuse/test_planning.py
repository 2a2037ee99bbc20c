"""What is stored, what shares a pass, and how that is explained."""

import tracemalloc

import numpy as np
import pytest
from calls import INTEL_GPUS
from fusing import assert_same, check_fused, library_calls, namespace, uniform

import dpreduce as dr
from dpreduce._bench.programs import FUSED_JOBS, PROGRAMS
from dpreduce._core.options import override
from dpreduce._kernels import images
from dpreduce._runtime import fallback

host_only = pytest.mark.backend("host")


def reasons(plan):
    return [x.why for x in plan.temporaries]


@pytest.mark.parametrize("job", FUSED_JOBS + PROGRAMS, ids=lambda job: job.name)
def test_the_benchmarks_programs(lib, job):
    plan = check_fused(lib, job.function, *job.scaled(1 / 64).data(), tolerance=1e-4)
    assert not library_calls(plan)
    assert len(plan.kernels) <= 3


def test_a_reduction_of_an_expression_is_one_kernel(lib):
    plan = check_fused(lib, lambda xp, u, v: xp.abs(u - v).max(), *uniform((50, 70), (70,)))
    assert [x.kernel.split("_")[0] for x in plan.kernels] == ["max"]
    assert not plan.temporaries
    assert "max(absolute(u - v), axis=0, 1)" in str(plan)


@host_only
def test_neither_a_temporary_nor_a_broadcast_takes_memory():
    nearest = dr.fuse(lambda x, y: np.sqrt(((x[:, None] - y) ** 2).sum(-1)).argmin(1))
    x, y = uniform((3000, 3), (2000, 3))
    nearest(x, y)
    tracemalloc.start()
    found = nearest(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
    assert_same(found[:50], nearest.__wrapped__(x[:50], y))


@host_only
def test_a_cheap_value_is_recomputed_and_a_costly_one_is_stored(lib):
    def thrice(make):
        return lambda xp, x: ((y := make(xp, x)).max(0), y.min(1), y.prod())

    (x,) = uniform((40, 50))
    assert reasons(check_fused(lib, thrice(lambda xp, x: x * 2), x)) == []
    plan = check_fused(lib, thrice(lambda xp, x: xp.sin(xp.exp(x))), x, tolerance=1e-4)
    assert reasons(plan) == ["it is costly, and used 3 times"]


@host_only
def test_a_costly_value_that_is_smaller_than_its_broadcast_is_stored(lib):
    x, y = uniform((40, 50), (50,))
    assert reasons(check_fused(lib, lambda xp, x, y: (x * (y + 1)).sum(), x, y)) == []
    plan = check_fused(lib, lambda xp, x, y: (x * xp.exp(y)).sum(), x, y)
    assert reasons(plan) == ["it is costly, and 40 times smaller than its broadcast"]
    assert plan.temporaries[0].shape == (50,)


@host_only
def test_a_reshape_stores_only_if_no_strides_give_it(lib):
    x, y = uniform((40, 50), (50,))
    assert reasons(check_fused(lib, lambda xp, x: (x * x).reshape(-1, 20).sum(0), x)) == []
    plan = check_fused(lib, lambda xp, x, y: (x * y).reshape(-1, 16).sum(0), x, y)
    assert reasons(plan) == ["no strides give its new shape"]


def test_reductions_share_a_pass(lib):
    def fit(xp, x, y):
        return x.mean(), (x * y).sum(), (x * x).sum(), (x + y).sum()

    def spread(xp, x, y):
        return (x - y).min(0), (x - y).std(0, ddof=1), (x - y).mean(0)

    for function, operator in (fit, "mixed"), (spread, "summary"):
        plan = check_fused(lib, function, *uniform((90, 70), (90, 70)), tolerance=1e-5)
        assert [x.kernel.split("_")[0] for x in plan.kernels] == [operator, "map"]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduction_stores_a_result_as_it_reads(lib, axis):
    def step(xp, u):
        return (new := u[1:] * 0.5 + u[:-1]), new > 1, abs(new - u[1:]).max(axis)

    for shape in (131, 68), (30, 1031):
        with dr.options(strategy="work_group" if lib.backend == "sycl" else None):
            assert len(check_fused(lib, step, *uniform(shape)).kernels) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_every_pair_of_two_vectors_is_taken_once(lib, plans, dtype):
    """A GPU's items take such rows in blocks, each with one load if the vector is aligned."""

    def pairs(xp, x, y, z):
        return (abs(x - y[:, None]) + z[:, None]).sum(0)

    if dtype != "f4" and lib.backend == "sycl":
        pytest.skip("only an NVIDIA GPU loads several rows at once")
    rng = np.random.default_rng(0)
    x, y, z = (rng.integers(0, 100, n).astype(dtype) for n in (2400, 604, 604))
    for first, end in (0, 604), (0, 603), (0, 602), (0, 601), (0, 37), (1, 604):
        plan = check_fused(lib, pairs, x, y[first:end], z[: end - first], tolerance=0)
        assert plans == "cpu" or plan.kernels[-1].lines == "perpendicular"


def test_a_stencil_is_not_stored_for_its_own_reduction(lib):
    def step(xp, u):
        new = u[:-3] + u[1:-2] + u[2:-1] + u[3:]
        return new, abs(new - u[3:]).max()

    assert len(check_fused(lib, step, *uniform((131, 68))).kernels) == 1


def test_rows_of_a_window_that_are_shared_among_several_teams(lib, plans):
    def step(xp, u):
        return (new := u[1:, 1:] - u[:-1, :-1]), (new * new).sum()

    u = np.random.default_rng(0).integers(0, 4, (40, 3001)).astype("f4")
    check_fused(lib, step, u, tolerance=0)


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("length", [12, 128, 1001, 4096])
def test_a_gpu_reduces_and_rescales_a_row_in_one_kernel(lib, length):
    def softmax(xp, x):
        e = xp.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    def rescaled(xp, x):
        return (x - x.min(1)[:, None]) / xp.sqrt(x.var(1, ddof=1)[:, None] + 1e-5)

    (x,) = uniform((37, length))
    x[3, 5], x[4, 0], x[5] = np.nan, -np.inf, x[5] + 1000
    gpu = INTEL_GPUS["arc_b580"]._replace(fp64=lib.fp64) if lib.backend == "sycl" else None
    with override(device=gpu):
        for function in softmax, rescaled:
            plan = check_fused(lib, function, x, tolerance=1e-5)
            assert [(x.results, x.length) for x in plan.kernels] == [(37, length)]


@pytest.mark.parametrize("shape", [(5003,), (301, 3), (40, 48), (3, 2050), (67, 1030)])
def test_a_map_of_every_width(lib, shape):
    def scaled(xp, x, z, n):
        return x * x[:1], (x > 0.5) & (n > 2), z * x, n + 1

    (x,), n = uniform(shape), np.arange(np.prod(shape)).astype("u1").reshape(shape)
    for strategy in [None, "work_group"] if lib.backend == "sycl" else [None]:
        with dr.options(strategy=strategy):
            check_fused(lib, scaled, x, (x + 1j).astype("c8"), n)


@host_only
def test_a_result_lies_as_its_operands_do(lib):
    x = uniform((3, 4, 50))[0].transpose(2, 0, 1)
    assert dr.fuse(lambda x: x * 2)(x).strides == (x * 2).strides


@host_only
@pytest.mark.parametrize("length", range(1, 10))
def test_short_axes(lib, length):
    names = ["sum", "mean", "max", "min", "any", "all", "argmax", "argmin"]

    def short(xp, x, n):
        found = [getattr(z, name)(1) for z in (x, n, n > 0) for name in names]
        return *found, xp.linalg.norm(x, axis=1)

    n = np.random.default_rng(0).integers(-2, 3, (1100, length), "i1")
    plan = check_fused(lib, short, np.where(n == 2, np.nan, n / 3).astype("f4"), n)
    assert all(x.length == 1 for x in plan.kernels) == (length <= 8)
    check_fused(lib, lambda xp, n: (n.prod(1), (n / 3).prod(1)), n)


@host_only
def test_a_short_norm_neither_overflows_nor_underflows():
    x = np.tile(np.array([[3e30, 4e30], [3e-30, 4e-30], [0, 0], [np.inf, 1]], "f4"), (300, 1))
    got = dr.fuse(lambda x: np.linalg.norm(x, axis=1))(x)
    np.testing.assert_allclose(got[:4], [5e30, 5e-30, 0, np.inf], 1e-6)


def test_empty_arrays(lib):
    def nothing(xp, x):
        return x + 1, (x * 2).sum(0), (x * 2).sum(1), x.reshape(5, 0), xp.ones_like(x).all()

    check_fused(lib, nothing, np.ones((0, 5), "f4"))
    with pytest.raises(ValueError, match="zero-size"):
        dr.fuse(lambda x: (x + 1).max())(lib.put(np.ones(0, "f4")))


@host_only
def test_huge_expressions_are_split(lib):
    def chain(xp, x):
        for _ in range(3000):
            x = x * 0.999 + 0.001
        return x.sum()

    def many_arrays(xp, *arrays):
        return sum(x * float(k) for k, x in enumerate(arrays)).max()

    def stencil(xp, u):
        for _ in range(40):
            u = (u[2:] + u[1:-1] + u[:-2]) / 3
        return u

    def doubling(xp, x):
        for _ in range(200):
            x = xp.sin(x) + xp.cos(x)
        return x

    assert len(check_fused(lib, chain, *uniform((100,))).kernels) > 10
    assert len(check_fused(lib, many_arrays, *uniform(*[(100,)] * 150)).kernels) > 4
    check_fused(lib, stencil, *uniform((200,)))
    check_fused(lib, doubling, *uniform((100,)))


@host_only
def test_temporaries_share_memory():
    @dr.fuse
    def relaxed(x):
        for _ in range(30):
            x = np.tanh(np.sin(x) + np.sin(x[::-1]))
        return x

    (x,) = uniform((250_000,))
    relaxed(x)
    tracemalloc.start()
    relaxed(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(dr.explain(relaxed, x).temporaries) > 10
    assert peak < 5 * x.nbytes


@host_only
def test_new_sizes_and_floats_compile_nothing():
    @dr.fuse
    def loss(x, power, weight):
        return (abs(x - x.mean(0)) ** power).sum() * np.sqrt(weight) / x.shape[0] + 1 / x.size

    for turn, (rows, power) in enumerate([(100, 1.7), (101, 2.1), (3000, 0.6), (77, 3.3)]):
        (x,) = uniform((rows, 50 + turn))
        assert_same(loss(x, power, rows / 7), loss.__wrapped__(x, power, rows / 7), 1e-5)
        if not turn:
            compiled = images.host_loader.cache_info().misses
    assert images.host_loader.cache_info().misses == compiled


def test_the_bits_do_not_depend_on_the_threads(lib):
    xp, fused = namespace(lib), dr.fuse(lambda xp, x: (xp.exp(x) * x).sum(0))
    x = lib.put(uniform((20_000, 40))[0])
    with dr.options(threads=1):
        alone = lib.get(fused(xp, x))
    assert_same(lib.get(fused(xp, x)), alone)


@pytest.mark.backend("sycl", "cuda")
def test_it_falls_back_to_the_host(lib, monkeypatch):
    def unavailable(*args):
        raise images.KernelUnavailable("the test says so")

    monkeypatch.setattr(dr._backends.load_backend(lib.backend), "bind", unavailable)
    monkeypatch.setattr(fallback, "_warned_devices", set())
    x = uniform((23, 31))[0].T
    with pytest.warns(RuntimeWarning, match="the test says so"):
        plan = check_fused(lib, lambda xp, x: (x[1:] * 3, x.trace(2), (x - x[0]).max(1)), x)
    assert plan.kernels[0].backend == "host"


def test_work_before_a_scan_or_a_window_goes_into_its_loader(lib):
    def running(xp, x, y):
        sums = xp.cumsum(x * y, 0) / (x + 1).cumprod(axis=1)[:, :1]
        peaks = dr.moving((x - y).T, 5, dr.max, axis=0, min_count=1)
        return sums, peaks, dr.scan(x * x, "argmin", reverse=True), xp.nancumsum(x.T - 2)

    plan = check_fused(lib, running, *uniform((300, 7), (7,)), tolerance=1e-5)
    assert not library_calls(plan)
    assert len(plan.kernels) == 7  # with a division, and a copy for the flat order
    assert "moving((x - y).T, 5, max, axis=0)" in str(plan)


def test_groups_and_quantiles_run_between_the_kernels(lib):
    def centred(xp, x, labels):
        return dr.group_reduce(x * 2, labels, dr.mean, size=3) - dr.median(x + 1, 0)

    plan = check_fused(lib, centred, *uniform((30, 7)), np.arange(30) % 3, tolerance=1e-5)
    assert len(library_calls(plan)) == 2
