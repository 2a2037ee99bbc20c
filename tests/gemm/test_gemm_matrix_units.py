"""Products on tensor cores, and on the stand-in for DPAS."""

import itertools
import warnings

import numpy as np
import pytest
from calls import GPUS, device_of, unaligned
from oracle import BFLOAT16
from products import check_best, check_gemm, normal, random_product, whole_numbers

import dpreduce as dr
from dpreduce._core.devices import EMULATED_DPAS, MMA_SYNC, WGMMA
from dpreduce._core.options import override
from dpreduce._kernels import ptx
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._plans.gemm import first_use
from dpreduce._plans.gemm.planner import matrix
from dpreduce._plans.gemm.planner.task import REDUCERS
from dpreduce._runtime.repeat import forget_plans

on_devices = pytest.mark.backend("sycl", "cuda")
halves = pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)


def unit_of(lib):
    return device_of(lib).matrix_unit or pytest.skip("this device has no matrix unit")


@pytest.fixture(params=range(4))
def one_kernel(request, lib, monkeypatch):
    """Each that the device can run, in turn. Hopper also runs those of the earlier GPUs."""
    unit = unit_of(lib)
    earlier = matrix.KERNELS[MMA_SYNC][:1] * (unit == WGMMA)
    kernels = (*matrix.KERNELS[unit], *earlier)
    if request.param >= len(kernels):
        pytest.skip("this device has fewer kernels")
    monkeypatch.setitem(matrix.KERNELS, unit, (kernels[request.param],))
    forget_plans()
    with dr.options(matrix_unit=True):
        yield kernels[request.param]
    forget_plans()


@on_devices
@halves
def test_every_direction_and_edge_is_exact(lib, dtype, one_kernel):
    # Whole tiles, ragged ones that can still be copied in chunks, and ones that cannot.
    for rows, columns, depth in (256, 256, 64), (136, 264, 328), (67, 141, 83), (1, 1, 1):
        a, b = whole_numbers((rows, depth), dtype), whole_numbers((depth, columns), dtype)
        out = lib.put(np.zeros((rows, columns), "f4"))
        for orders in itertools.product("CF", repeat=2):
            operands = [lib.put(x.copy(order)) for x, order in zip((a, b), orders, strict=True)]
            plan = dr.explain(dr.gemm, *operands, out=out)
            assert plan.kernel.endswith(one_kernel.shape.kind)
            assert plan.unit == one_kernel.unit
            assert plan.unit in str(plan)
            got = lib.get(dr.gemm(*operands, out=out))
            np.testing.assert_array_equal(got, a.astype("f4") @ b.astype("f4"))


@on_devices
def test_an_aligned_view_can_end_inside_a_chunk(lib, one_kernel):
    a, b = whole_numbers((131, 75), "f2"), whole_numbers((75, 269), "f2")
    out = lib.put(np.zeros((131, 269), "f4"))

    def among_nans(x, order):
        padded = np.pad(x, [(0, -size % 8) for size in x.shape], constant_values=np.nan)
        return lib.put(padded.copy(order))[: x.shape[0], : x.shape[1]]

    for orders in itertools.product("CF", repeat=2):
        got = lib.get(dr.gemm(*map(among_nans, (a, b), orders), out=out))
        np.testing.assert_array_equal(got, a.astype("f4") @ b.astype("f4"))


@on_devices
@halves
def test_the_whole_epilogue(lib, dtype, one_kernel):
    a, b, c = normal((140, 24), dtype), normal((24, 267), dtype), normal((140, 267), dtype)
    biases = normal((267,), dtype), normal((140, 1), dtype)
    for reduce, axis in zip(REDUCERS, [1, 0, None] * 3, strict=False):
        check_gemm(lib, a, b, alpha=-2, bias=biases[0], reduce=reduce, axis=axis)
    for bias in biases:
        check_gemm(lib, a, b, beta=1, c=c, bias=bias, reduce="min", axis=1)
        check_gemm(lib, a, b, alpha=0.5, beta=-2, c=c, bias=bias)


@on_devices
@halves
def test_a_generated_epilogue(lib, dtype, one_kernel):
    a, b, c = normal((140, 72), dtype), normal((72, 267), dtype), normal((140, 267), dtype)
    keywords = {"alpha": 0.5, "beta": -2, "c": c, "bias": normal((267,), dtype)}
    for ending in {}, {"reduce": ["argmin", "sum"], "axis": 1}:
        plan = check_gemm(lib, a, b, activation="silu", **keywords, **ending)
        assert "generated epilogue" in plan.why
        assert plan.kernel.endswith(one_kernel.shape.kind) and plan.unit == one_kernel.unit


@on_devices
@pytest.mark.parametrize("k", [1, 10])
def test_the_best_k_stay_in_the_epilogue(lib, one_kernel, k):
    if one_kernel.shape.teams > 1:
        pytest.skip("one team keeps the lists")
    a, b = whole_numbers((140, 24), "f2"), whole_numbers((24, 1000), "f2")
    assert check_best(lib, a, b, k, "smallest").unit == one_kernel.unit


@on_devices
def test_long_runs_of_tiles_keep_the_first_tie(lib, one_kernel):
    """With one compute unit, a job goes round its ring for several tiles."""
    small = device_of(lib)._replace(compute_units=1)
    for depth, barrier in (8, None), (72, "work_group"), (328, None):
        a, b = whole_numbers((300, depth), "f2"), whole_numbers((depth, 600), "f2")
        product = a.astype("f4") @ b.astype("f4")
        for reduce, axis in ("argmax", 1), ("argmin", None):
            with override(device=small, barrier=barrier):
                got = dr.gemm(lib.put(a), lib.put(b), reduce=reduce, axis=axis)
            np.testing.assert_array_equal(lib.get(got), getattr(product, reduce)(axis))


@on_devices
@halves
def test_special_values_stay_in_their_rows_and_columns(lib, dtype, one_kernel):
    a, b = whole_numbers((9, 21), "f4") ** 2 + 1, whole_numbers((21, 150), "f4") ** 2 + 1
    a[1, 20], a[2, 0], a[3, 3], b[5, 140] = np.nan, np.inf, -np.inf, -np.inf
    for columns in 139, 150:
        with np.errstate(invalid="ignore"):
            product = (a[:, :, None] * b[:, :columns]).sum(1)
            wanted = {name: getattr(product, name)(1) for name in REDUCERS[:-1]}
            wanted["logsumexp"] = np.logaddexp.reduce(product, 1)
        # The columns beyond the view must not be read as part of it.
        operands = lib.put(a.astype(dtype)), lib.put(b.astype(dtype))[:, :columns]
        for reduce, want in wanted.items():
            got = lib.get(dr.gemm(*operands, reduce=reduce, axis=1)).astype("f8")
            np.testing.assert_allclose(got, want, rtol=0 if "arg" in reduce else 2**-8)


@on_devices
@halves
@pytest.mark.parametrize("in_panels", [False, True])
def test_random_calls(lib, dtype, in_panels, request):
    if in_panels:
        request.getfixturevalue("small_panels")
    rng, unit = np.random.default_rng(int(in_panels)), unit_of(lib)
    for _ in range(30 if unit == EMULATED_DPAS else 200):
        sizes = [1, 2, 8, 16, 33, 64, 104, 128, 264]
        a, b, keywords = random_product(rng, lib, dtype, sizes, plain=rng.random() < 0.6)
        if rng.random() < 0.5:
            keywords["split_k"] = min(int(rng.choice([1, 2, 3, 4, 7, 38])), a.shape[-1])
        with dr.options(matrix_unit=True):
            assert check_gemm(lib, a, b, **keywords).unit


@on_devices
def test_the_option_and_the_default(lib):
    a, unit = normal((200, 72), "f2"), unit_of(lib)
    assert bool(check_gemm(lib, a, a.T).unit) == (unit != EMULATED_DPAS)
    assert check_gemm(lib, a.astype("f4"), a.T.astype("f4")).unit is None
    with dr.options(matrix_unit=False):
        assert check_gemm(lib, a, a.T).unit is None
        large = lib.put(np.ones((2048, 2048), "f2"))
        assert dr.explain(dr.gemm, large, large).vendor is None
    with dr.options(matrix_unit=True):
        assert check_gemm(lib, a, a.T, alpha=0).unit is None
        with pytest.raises(ValueError, match="would round float32"):
            dr.gemm(lib.put(a.astype("f4")), lib.put(a.T.astype("f4")))
        with pytest.raises(ValueError, match="unaligned"):
            dr.gemm(lib.put(unaligned(a)), lib.put(a.T))


@on_devices
def test_a_long_k_stays_accurate(lib):
    unit_of(lib)
    a, out = lib.put(np.full((2, 1 << 17), 0.1, "f2")), lib.put(np.zeros((2, 2), "f4"))
    with dr.options(matrix_unit=True):
        for split_k in None, 8:
            got = lib.get(dr.gemm(a, a.T, split_k=split_k, out=out))
            np.testing.assert_allclose(got, float(np.float16(0.1)) ** 2 * 2**17, rtol=1e-4)
        with pytest.raises(ValueError, match="more than 16,384 terms"):
            dr.gemm(a, a.T, split_k=7)
    assert dr.explain(dr.gemm, a, a.T, split_k=7).unit is None


@pytest.mark.backend("host")
def test_the_host_has_none():
    a = np.ones((2, 2), "f2")
    with dr.options(matrix_unit=True), pytest.raises(ValueError, match="has no matrix unit"):
        dr.gemm(a, a)
    with pytest.raises(TypeError, match="True, False or None"):
        dr.options(matrix_unit="off")


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_batch_of_tiny_products_is_one_step(lib, dtype):
    a = lib.put(np.ones((5000, 8, 48), dtype))
    plan = dr.explain(dr.gemm, a, a.swapaxes(1, 2))
    assert (plan.panels, plan.vendor) == (1, None)


@pytest.fixture
def on_trial(lib, monkeypatch):
    """The device's instruction is treated as DPAS is, and is used without being forced."""
    monkeypatch.setattr(first_use, "UNPROVEN", (unit_of(lib),))
    monkeypatch.setattr(first_use, "_distrusted", {})
    with override(device=GPUS["arc_b580"]._replace(matrix_unit=unit_of(lib))):
        yield


@pytest.mark.backend("sycl")
def test_a_unit_that_passes_its_trial_is_used(lib, on_trial):
    a = normal((20, 30), "f2")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert check_gemm(lib, a, a.T).unit
    assert list(first_use._distrusted.values()) == [False]


@pytest.mark.backend("sycl")
@pytest.mark.parametrize("fault", ["wrong", "refused"])
def test_a_unit_that_fails_its_trial_is_left_with_one_warning(lib, on_trial, monkeypatch, fault):
    from dpreduce._backends import sycl

    find = sycl.find_kernel

    def spoiled(queue, target, name, *others, **keywords):
        if "matrix" in name and fault == "refused":
            raise KernelUnavailable("its driver could not build it")
        # It takes float16 for bfloat16.
        name = name.replace("f2_f4_matrix", "h2_f4_matrix")
        return find(queue, target, name, *others, **keywords)

    monkeypatch.setattr(sycl, "find_kernel", spoiled)
    forget_plans()
    a = normal((20, 30), "f2")
    try:
        with pytest.warns(RuntimeWarning, match="failed its trial") as caught:
            plans = [check_gemm(lib, a, a.T) for _ in range(2)]
    finally:
        forget_plans()
    assert len(caught) == 1
    assert [plan.unit for plan in plans] == [None, None]


@pytest.mark.backend("host")
def test_ptx_asks_for_no_more_than_the_gpu_has():
    plain = b".version 6.0\n.target sm_50\nmax.NaN.f32 %r1, %r1, %r2;"
    assert b".target sm_80\nmax.NaN" in ptx.for_capability(plain, 86)
    assert b".target sm_90a\n" in ptx.for_capability(plain + b"wgmma.fence", 90)
    older = ptx.for_capability(plain, 75)
    assert b".NaN." not in older
    assert b"sm_50\n{ .reg .pred unordered; setp.nan.f32 unordered, %r1, %r2; max.f32" in older
