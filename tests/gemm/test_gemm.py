"""dr.gemm: every kernel, epilogue, layout and route."""

import tracemalloc

import numpy as np
import pytest
from calls import swapped, unaligned
from products import (
    check_gemm,
    kernel_settings,
    normal,
    random_product,
    whole_numbers,
)
from subprocesses import run_python

import dpreduce as dr
from dpreduce._core.codes import FLOATS
from dpreduce._core.options import override
from dpreduce._plans.gemm.planner.task import REDUCERS


@pytest.mark.parametrize("split_k", [None, 1, 2, 4, 3, 12, 68])
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_kernel_and_reducer(lib, dtype, split_k):
    # Whole aligned tiles, and ragged ones.
    for rows, columns, depth in (128, 256, 96), (135, 267, 139):
        a, b = normal((rows, depth), dtype), normal((depth, columns), dtype)
        for setting in kernel_settings(lib):
            with override(**setting):
                plan = check_gemm(lib, a, b, split_k=split_k)
                assert plan.splits == (split_k or plan.splits)
                for reduce, axis in zip(REDUCERS, [0, 1, None] * 3, strict=False):
                    bias = normal((columns,), dtype)
                    check_gemm(lib, a, b, bias=bias, reduce=reduce, axis=axis, split_k=split_k)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_whole_epilogue(lib, dtype):
    a, b, c = normal((140, 9), dtype), normal((9, 132), dtype), normal((140, 132), dtype)
    for setting in kernel_settings(lib):
        with override(**setting):
            for bias in normal((132,), dtype), normal((140, 1), dtype):
                check_gemm(lib, a, b, alpha=0.5, beta=-2, c=c, bias=bias)
                check_gemm(lib, a, b, alpha=0.5, beta=-2, c=c, bias=bias, reduce="min", axis=1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_calls(lib, dtype):
    rng = np.random.default_rng(FLOATS.index(dtype))
    for _ in range(120):
        a, b, keywords = random_product(rng, lib, dtype, [1, 2, 5, 16, 33, 64, 100, 128, 257, 300])
        if rng.random() < 0.5:
            keywords["split_k"] = min(int(rng.choice([1, 2, 3, 4, 8, 19, 80])), a.shape[-1])
        with override(**rng.choice(kernel_settings(lib))):
            check_gemm(lib, a, b, **keywords)


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_calls_in_panels(lib, dtype, small_panels):
    rng, plans = np.random.default_rng(7), []
    for _ in range(100):
        a, b, keywords = random_product(rng, lib, dtype, [1, 3, 40, 64, 130, 300], plain=True)
        if rng.random() < 0.3:
            keywords["split_k"] = min(int(rng.choice([3, 17])), a.shape[-1])
        with override(**rng.choice(kernel_settings(lib))):
            plans.append(check_gemm(lib, a, b, **keywords))
    assert any(plan.panels > 1 and plan.splits > 1 for plan in plans)
    has_vendor = dtype != "f2" or lib.backend == "cuda"
    assert any(plan.panels > 1 and plan.vendor for plan in plans) == has_vendor


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_unaligned_and_byte_swapped_operands(lib, dtype):
    a, b, bias = normal((70, 45), dtype), normal((45, 66), dtype), normal((66,), dtype)
    for odd in (unaligned, swapped) if lib.backend == "host" else (unaligned,):
        for split_k in None, 2:
            check_gemm(lib, odd(a), b, split_k=split_k)
            check_gemm(lib, a, odd(b).T.T, reduce="argmax", axis=0, split_k=split_k)
            check_gemm(lib, a, b, bias=odd(bias), reduce="sum", axis=1, split_k=split_k)


def test_a_large_product_goes_to_the_vendor_and_says_so(lib):
    a, b = normal((2048, 1024)), normal((1024, 2304))
    plan = check_gemm(lib, a, b, activation="relu", reduce="sum", axis=1)
    assert plan.strategy == "vendor"
    assert plan.vendor in plan.why
    assert plan.vendor in str(plan)
    assert dr.explain(dr.gemm, lib.put(a), lib.put(b), split_k=1).vendor is None


def test_a_vendor_that_may_round_is_not_used(lib, monkeypatch):
    a = lib.put(np.ones((2048, 2048), "f4"))
    assert dr.explain(dr.gemm, a, a).vendor
    if lib.backend != "cuda":
        monkeypatch.setenv("MKL_BLAS_COMPUTE_MODE", "FLOAT_TO_TF32")
    elif lib.module == "torch":
        monkeypatch.setattr(lib.xp.backends.cuda.matmul, "allow_tf32", True)
    else:
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    assert dr.explain(dr.gemm, a, a).vendor is None


@pytest.mark.parametrize("split_k", [None, 1, 8])
def test_the_first_tie_wins(lib, split_k):
    a, b = whole_numbers((2, 300, 8)), whole_numbers((8, 700))
    for setting in kernel_settings(lib):
        for reduce in "argmax", "argmin":
            for axis in None, 1, 2:
                with override(**setting):
                    got = dr.gemm(lib.put(a), lib.put(b), reduce=reduce, axis=axis, split_k=split_k)
                np.testing.assert_array_equal(lib.get(got), getattr(np, reduce)(a @ b, axis))


def test_halves_accumulate_in_float32(lib):
    ones = lib.put(np.ones((3, 5001), "f2"))
    out = lib.put(np.zeros((3, 3), "f4"))
    assert (lib.get(dr.gemm(ones, ones.T, out=out)) == 5001).all()
    assert (lib.get(dr.gemm(ones * 200, ones.T * 200, alpha=2**-20)) == np.float16(190.77)).all()


def test_a_long_k_stays_accurate(lib):
    a = lib.put(np.full((2, 1 << 22), 0.1, "f4"))
    exact = float(np.float32(0.1)) ** 2 * 2**22
    np.testing.assert_allclose(lib.get(dr.gemm(a, a.T)), exact, rtol=5e-5)


def test_a_split_gives_the_same_bits_every_time(lib):
    a, b = lib.put(normal((40, 20000))), lib.put(normal((20000, 50)))
    for split_k in None, 24, 100:
        results = {lib.get(dr.gemm(a, b, split_k=split_k)).tobytes() for _ in range(4)}
        assert len(results) == 1


@pytest.mark.backend("host")
def test_threads_do_not_change_the_bits():
    a, b = normal((700, 900)), normal((900, 800))
    results = set()
    for threads in 1, 2, 5:
        with dr.options(threads=threads):
            assert dr.explain(dr.gemm, a, b).vendor is None
            results.add(dr.gemm(a, b, reduce="logsumexp").tobytes() + dr.gemm(a, b).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("split_k", [None, 1])
def test_empty_products(lib, split_k):
    def call(a_shape, b_shape, **keywords):
        a, b = lib.put(np.ones(a_shape, "f4")), lib.put(np.ones(b_shape, "f4"))
        return lib.get(dr.gemm(a, b, split_k=split_k, **keywords))

    assert call((2, 0), (0, 3), bias=lib.put(np.arange(3, dtype="f4"))).tolist() == [[0, 1, 2]] * 2
    assert call((0, 4), (4, 3)).shape == (0, 3)
    assert call((0, 2, 4), (4, 3), reduce="argmax", axis=-1).shape == (0, 2)
    assert call((2, 4), (4, 0), reduce="sum", axis=1).tolist() == [0, 0]
    assert call((0, 4), (4, 2), reduce="logsumexp", axis=0).tolist() == [-np.inf] * 2
    assert call((0, 5, 4), (4, 2), reduce="sum") == 0
    assert np.isnan(call((0, 4), (4, 2), reduce="mean"))
    with pytest.raises(ValueError, match="no elements"):
        call((2, 4), (4, 0), reduce="min", axis=1)


def test_out_may_be_strided_or_an_operand(lib):
    a, b = whole_numbers((70, 70)), whole_numbers((70, 70), seed=1)
    for split_k in None, 3, 17:
        left, right = lib.put(a), lib.put(b)
        margins = lib.put(np.full((72, 142), 7, "f4"))
        out = margins[1:-1, 1:-1:2].T
        assert dr.gemm(left, right, split_k=split_k, out=out) is out
        dr.gemm(left, right, reduce="max", axis=1, split_k=split_k, out=margins[1:-1, 0])
        want = np.full((72, 142), 7, "f4")
        want[1:-1, 1:-1:2], want[1:-1, 0] = (a @ b).T, (a @ b).max(1)
        np.testing.assert_array_equal(lib.get(margins), want)

        dr.gemm(left, right, beta=2, c=right, split_k=split_k, out=right)
        np.testing.assert_array_equal(lib.get(right), a @ b + 2 * b)


def test_c_is_not_read_when_beta_is_zero(lib):
    a = lib.put(np.ones((3, 3), "f4"))
    assert (lib.get(dr.gemm(a, a, c=lib.put(np.full((3, 3), np.nan, "f4")))) == 3).all()


@pytest.mark.backend("host")
@pytest.mark.parametrize(("depth", "split_k"), [(8, None), (8, 3), (1024, None)])
def test_a_reduced_product_is_never_stored_whole(depth, split_k):
    a = np.ones((5000, depth), "f4")
    tracemalloc.start()
    try:
        totals = dr.gemm(a, a.T, reduce="sum", axis=0, split_k=split_k)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (totals == 5000 * depth).all()
    assert peak < 40e6  # the product is 100 MB


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "axis"),
    [
        ((40_000_000, 2, 2), (2, 2), None),
        ((60_000, 512), (512, 60_000), 1),
        ((60_000, 512), (512, 60_000), None),
    ],
)
def test_partial_results_do_not_grow_with_the_product(lib, a_shape, b_shape, axis):
    one = lib.put(np.ones(1, "f4"))
    a, b = (lib.xp.broadcast_to(one, shape) for shape in (a_shape, b_shape))
    for split_k in None, 1 if len(a_shape) > 2 else 3:
        plan = dr.explain(dr.gemm, a, b, reduce="argmax", axis=axis, split_k=split_k)
        assert plan.scratch_bytes < 45e6
    plan = dr.explain(dr.cooperative_reduce, a[None], "max", reduce="argmax", axis=axis)
    assert plan.scratch_bytes < 45e6


def test_python_numbers_take_the_operands_type(lib):
    a = lib.put(np.ones((2, 2), "f2"))
    got = lib.get(dr.gemm(a, a, beta=1, c=0.5, bias=[1, 2]))
    assert (got.dtype, got.tolist()) == (np.float16, [[3.5, 4.5]] * 2)


@pytest.mark.backend("host")
def test_a_thread_with_a_small_stack():
    program = """
        import threading, numpy as np, dpreduce as dr
        threading.stack_size(256 << 10)
        a = np.ones((64, 64), "f4")
        threading.Thread(target=lambda: print(dr.gemm(a, a, reduce="max"))).start()
    """
    assert run_python(program) == "64.0"
