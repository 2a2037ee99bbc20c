"""Matrix products in a patched script."""

import numpy as np
import pytest
from fusing import assert_same, uniform

from dpreduce._graph import scheduler
from dpreduce._plans.gemm import vendor

pytestmark = pytest.mark.backend("sycl")


@pytest.mark.usefixtures("small_panels")
def test_the_vendor_runs_while_other_work_is_pending(patched, monkeypatch):
    calls, multiply = [], vendor.multiply
    monkeypatch.setattr(vendor, "multiply", lambda *x: calls.append(multiply(*x)))
    want, m = uniform((300, 40), (40, 40))
    x, weights = patched.asarray(want), patched.asarray(m)
    for _ in range(3):
        before = x * 2
        x += (x @ weights) / 64
        want, twice = want + (want @ m) / 64, want * 2
    assert_same(x.asnumpy(), want, 1e-5)
    assert_same(before.asnumpy(), twice, 1e-5)
    assert len(calls) >= 3


@pytest.mark.usefixtures("tiny_panels")
def test_a_huge_product_that_was_not_kept_is_right_after_its_factor_changes(patched, monkeypatch):
    monkeypatch.setattr(scheduler, "HUGE_BYTES", 1 << 10)
    a, b = uniform((170, 6), (6, 205))
    x, y = patched.asarray(a), patched.asarray(b)
    scores = x @ y
    assert float(scores.max()) == pytest.approx((a @ b).max())
    x[...] = 0
    assert_same(scores.asnumpy(), a @ b, 1e-6)
    assert not np.any(x.asnumpy())


@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "bft,mf->bmt", "bij,bjk->bik", "ijk->ki"])
def test_einsum_gives_the_strides_of_dpnp(patched, launches, subscripts):
    operands = [patched.ones((3,) * len(x)) for x in subscripts.split("->")[0].split(",")]
    strides = patched.einsum(subscripts, *operands).strides
    assert not launches
    assert (
        strides == patched.einsum(subscripts, *operands, order="K").strides
    )  # dpnp makes this one
