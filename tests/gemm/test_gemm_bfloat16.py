"""bfloat16 in the kernels that use no matrix unit, and in the vendor's product."""

import numpy as np
import pytest
from calls import unaligned
from oracle import BFLOAT16
from products import check_gemm, check_tiles, kernel_settings, normal, random_product

import dpreduce as dr
from dpreduce._core import dtypes
from dpreduce._core.options import override

pytestmark = pytest.mark.backend("host", "cuda")


def test_a_factor_may_be_a_bfloat16(lib):
    a = lib.put(np.ones((2, 3), BFLOAT16))
    assert lib.get(dr.gemm(a, a.T, alpha=BFLOAT16.type(0.5))).tolist() == [[1.5, 1.5]] * 2


@pytest.mark.parametrize("in_panels", [False, True])
def test_random_calls(lib, in_panels, request):
    if in_panels:
        request.getfixturevalue("small_panels")
    rng, plans = np.random.default_rng(1), []
    for _ in range(80):
        a, b, keywords = random_product(rng, lib, BFLOAT16, [1, 5, 33, 64, 257], plain=in_panels)
        if rng.random() < 0.4:
            keywords["split_k"] = min(int(rng.choice([2, 3, 4, 19])), a.shape[-1])
        unit = None if in_panels else False
        with override(**rng.choice(kernel_settings(lib)), matrix_unit=unit):
            plans.append(check_gemm(lib, a, b, **keywords))
    assert any(plan.vendor for plan in plans) == (in_panels and lib.backend == "cuda")


@pytest.mark.parametrize("op", ["sum", "prod", "max", "min"])
def test_stored_tiles(lib, op):
    for count in 3, 20:
        tiles, bias = normal((count, 68, 72), BFLOAT16), normal((72,), BFLOAT16)
        check_tiles(lib, tiles, op)
        check_tiles(lib, tiles, op, bias=bias, activation="relu")
        check_tiles(lib, tiles.swapaxes(1, 2), op, reduce="logsumexp", axis=0)


def test_an_unaligned_operand(lib):
    a = normal((30, 20), BFLOAT16)
    check_gemm(lib, unaligned(a), a.T, bias=unaligned(a[:, 0].copy()), reduce="max", axis=1)


def test_it_has_the_range_of_float32_and_is_accumulated_in_that(lib):
    a = lib.put(np.full((2, 1001), 2.0**40, BFLOAT16))
    out = lib.put(np.zeros((2, 2), "f4"))
    assert (lib.get(dr.gemm(a, a.T, out=out)) == 1001 * 2.0**80).all()
    got = lib.get(dr.gemm(a, a.T, alpha=2.0**-80, beta=1, c=-1000, bias=[0.5, 2]))
    assert (got.dtype, got.astype("f4").tolist()) == (BFLOAT16, [[1.5, 3]] * 2)


def test_it_does_not_mix_with_float16(lib):
    a, half = lib.put(np.ones((2, 2), BFLOAT16)), lib.put(np.ones((2, 2), "f2"))
    with pytest.raises(TypeError, match="a is bfloat16 and b is float16"):
        dr.gemm(a, half)
    with pytest.raises(TypeError, match="out= must be bfloat16 or float32, not float16"):
        dr.gemm(a, a, out=half)


def test_numbers_are_rounded_as_ml_dtypes_rounds_them():
    bits = (np.arange(1 << 16, dtype="u4") << 16)[:, None] + np.array(
        [0, 0x7FFF, 0x8000, 0xFFFF], "u4"
    )
    numbers = bits.view("f4")
    with np.errstate(invalid="ignore"):
        got, want = dtypes.to_bfloat16(numbers), numbers.astype(BFLOAT16).astype("f4")
        np.testing.assert_array_equal(dtypes.from_bfloat16(got), want)
