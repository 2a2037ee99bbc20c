"""The work that follows a product runs in the product's own kernel."""

import math

import numpy as np
import pytest
from fusing import check_fused, uniform

import dpreduce as dr
from dpreduce import _native
from dpreduce._core.options import override

pytestmark = pytest.mark.usefixtures("tiny_panels")
LATEST = dr.Operator(lambda p, q: np.where(q != 0, q, p), identity=0.0)


def rows(xp, a, b):
    z = xp.where(xp.arange(b.shape[-1]) % 3 > 0, a @ b * a[..., :1] - b[..., :1, :], 0)
    return z.sum(-1), z.argmax(-1)


def columns(xp, a, b):
    return (a @ b).var(-2)


def everything(xp, a, b):
    return (a @ b).argmin()


def in_order(xp, a, b):
    return dr.reduce(xp.maximum(a @ b - 30, 0), LATEST, (-2, -1))


def stored(xp, a, b):
    return xp.maximum(a @ b - b[..., :1, :], 30)


def logsumexp(xp, a, b):
    z = a @ b
    top = z.max(-1, keepdims=True)
    return xp.log(xp.exp(z - top).sum(-1)) + top[..., 0]


def whole(*shapes, dtype="f4"):
    return [np.floor(4 * x).astype(dtype) for x in uniform(*shapes)]


def check_one_kernel(lib, program, a, b):
    """It multiplies once, and nothing of the product's size is stored."""
    plan = check_fused(lib, program, a, b, tolerance=1e-5)
    (product,) = (x for x in plan.kernels if hasattr(x, "depth"))
    assert "generated epilogue" in product.why and product.panels == 1, plan
    assert all(math.prod(x.shape) < (a @ b).size / 8 for x in plan.temporaries), plan
    return product


@pytest.mark.parametrize("program", [rows, columns, everything, in_order, stored, logsumexp])
def test_each_kind_of_epilogue(lib, plans, program):
    if plans == "gpu" and program is in_order:
        pytest.skip("a GPU's items cannot keep the order, so it runs panels")
    check_one_kernel(lib, program, *whole((2, 37, 12), (2, 12, 205)))


@pytest.mark.backend("host", "cuda")
@pytest.mark.parametrize("program", [rows, everything, stored])
@pytest.mark.parametrize("size", [16, 272, 1000])
def test_sizes_that_leave_parts_of_vectors_tiles_and_jobs(lib, program, size):
    check_one_kernel(lib, program, *whole((size, 130), (130, 1100)))


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_other_types(lib, dtype):
    a, b = whole((37, 40), (40, 205), dtype=dtype)
    check_one_kernel(lib, lambda xp, a, b: (a @ b).max(1), 33 * a + 1, b)


@pytest.mark.backend("host", "cuda")
def test_squared_distances_in_few_and_many_dimensions(lib):
    def closest(xp, p, q):
        return ((p[:, None] - q.T) ** 2).sum(2).min(1)

    for dimensions in 5, 70:
        check_one_kernel(lib, closest, *whole((700, dimensions), (dimensions, 300)))


@pytest.mark.backend("host")
@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
def test_each_instruction_set(lib, instruction_set):
    with override(instruction_set=instruction_set):
        check_one_kernel(lib, rows, *whole((37, 12), (12, 205)))


def test_a_softmax_in_one_pass_keeps_its_special_values(lib):
    def total(xp, a, b, shift):
        z = a @ b + shift
        return xp.exp(z - z.max(1)[:, None]).sum(1)

    a, b, shift = *whole((37, 12), (12, 205)), np.zeros((37, 205), "f4")
    shift[0], shift[1, 7], shift[2, 100], shift[3, 1:] = -np.inf, np.inf, np.nan, -np.inf
    shift[4], shift[5] = 1e6, -3e38
    check_fused(lib, total, a, b, shift)


@pytest.mark.backend("host")
def test_a_shift_by_a_minimum_of_minus_infinity_gives_nan(lib):
    def total(xp, a, b, shift):
        z = a @ b + shift
        return xp.exp(z - z.min(1)[:, None]).sum(1)

    a, b, shift = *whole((37, 12), (12, 205)), np.zeros((37, 205), "f4")
    shift[1, 7] = -np.inf
    check_fused(lib, total, a, b, shift)
