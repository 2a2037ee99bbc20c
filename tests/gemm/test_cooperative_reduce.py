"""dr.cooperative_reduce."""

import numpy as np
import pytest
from products import check_tiles, kernel_settings, normal, random_epilogue, random_view

import dpreduce as dr
from dpreduce._core.codes import FLOATS
from dpreduce._core.options import override
from dpreduce._plans.gemm.planner.task import COMBINERS


@pytest.mark.parametrize("op", COMBINERS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_any_number_of_tiles(lib, dtype, op):
    for count in 1, 2, 3, 16, 17, 101:
        tiles = normal((count, 68, 72), dtype)
        if op == "prod":
            tiles = np.exp(tiles / 16)
        check_tiles(lib, tiles, op)
        check_tiles(lib, tiles, op, alpha=-1.5, bias=normal((72,), dtype), activation="gelu")
        check_tiles(lib, tiles, op, reduce="logsumexp", axis=0)


@pytest.mark.usefixtures("small_panels")
@pytest.mark.parametrize("dtype", FLOATS)
def test_random_calls(lib, dtype):
    rng = np.random.default_rng(3)

    def make(shape):
        view = random_view(rng, shape, dtype)
        return view if lib.can_hold(view) else view.copy()

    for _ in range(80):
        batch = rng.integers(1, 4, rng.choice([0, 0, 1, 3]))
        shape = [*batch, *rng.choice([1, 4, 33, 64] if len(batch) else [1, 7, 64, 200], 2)]
        keywords = random_epilogue(rng, lib, shape, make, with_c=False)
        with override(**rng.choice(kernel_settings(lib))):
            check_tiles(lib, make([rng.choice([1, 2, 5, 18]), *shape]), "sum", **keywords)


def test_it_finishes_a_split_product(lib):
    a, b = normal((4, 50, 25), "f8"), normal((4, 25, 60), "f8")
    got = dr.cooperative_reduce(dr.gemm(lib.put(a), lib.put(b)), activation="relu")
    np.testing.assert_allclose(lib.get(got), np.maximum(np.hstack(a) @ np.vstack(b), 0), atol=1e-12)


def test_very_many_tiles_are_summed_accurately(lib):
    tiles = lib.put(np.full((1 << 20, 2, 3), 0.1, "f4"))
    got = lib.get(dr.cooperative_reduce(tiles, alpha=2**-20))
    np.testing.assert_allclose(got, np.float32(0.1), rtol=2e-6)


def test_no_tiles(lib):
    tiles = lib.put(np.ones((0, 2, 3), "f4"))
    assert (lib.get(dr.cooperative_reduce(tiles, "sum", activation="sigmoid")) == 0.5).all()
    assert (lib.get(dr.cooperative_reduce(tiles, "prod")) == 1).all()
    with pytest.raises(ValueError, match="no tiles"):
        dr.cooperative_reduce(tiles, "max")


def test_out_may_be_one_of_the_tiles(lib):
    tiles = lib.put(np.ones((3, 40, 50), "f4"))
    dr.cooperative_reduce(tiles, alpha=2, out=tiles[1])
    assert lib.get(tiles).mean(axis=(1, 2)).tolist() == [1, 6, 1]


@pytest.mark.backend("sycl", "cuda")
def test_the_cooperative_strategy_combines_the_tiles(lib):
    with dr.options(strategy="cooperative"):
        plan = check_tiles(lib, normal((8, 70, 90)), "sum", activation="tanh")
    assert (plan.strategy, plan.kernel) == ("cooperative", "sum_loaded_f4_cooperative")
