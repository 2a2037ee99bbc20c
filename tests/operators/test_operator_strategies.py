"""A commutative Operator may take every strategy and finish."""

import numpy as np
import pytest
from guards import guarded_scratch
from written import AFFINE, LOWEST, SUM, assert_same, maps, put

import dpreduce as dr


def with_ties(shape):
    """Values, and indices that decide between the equal ones."""
    values = np.random.default_rng(0).integers(0, 200, shape).astype("f4")
    return values, abs(maps(shape)[1] // 2)


@pytest.mark.parametrize(
    ("shape", "axis"), [((300_001,), 0), ((700, 5), 1), ((9000, 3), 0), ((900, 70), 0)]
)
def test_the_planners_choice(lib, plans, shape, axis):
    x = with_ties(shape)
    with guarded_scratch(lib):
        assert_same(lib, dr.reduce(put(lib, x), LOWEST.operator, axis), LOWEST.reduce(x, axis))


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("strategy", ["item", "sub_group", "work_group", "tree", "cooperative"])
def test_every_strategy(lib, strategy):
    for shape, axis in ((3, 9001), 1), ((3001, 40), 0):
        x = with_ties(shape)
        own = put(lib, x)
        with dr.options(strategy=strategy):
            assert dr.explain(dr.reduce, own, LOWEST.operator, axis).strategy == strategy
            assert_same(lib, dr.reduce(own, LOWEST.operator, axis), LOWEST.reduce(x, axis))


@pytest.mark.parametrize("finish", ["two_pass", "last_group", "atomic", "cluster"])
def test_every_finish(lib, finish):
    x = maps((2, 100_001))[1]
    own = lib.put(x)
    is_served = {"two_pass": True, "cluster": lib.has_clusters}.get(finish, lib.backend != "host")
    with dr.options(finish=finish):
        if is_served:
            assert dr.explain(dr.reduce, own, SUM.operator, 1).finish == finish
            assert_same(lib, dr.reduce(own, SUM.operator, 1), x.sum(1, "i4"))
        else:
            with pytest.raises(ValueError, match=finish):
                dr.reduce(own, SUM.operator, 1)


@pytest.mark.backend("sycl", "cuda")
def test_a_strategy_that_would_break_the_order_is_refused(lib):
    with dr.options(strategy="cooperative"), pytest.raises(ValueError, match="not commutative"):
        dr.reduce(put(lib, maps((5000,))), AFFINE.operator)


def test_windows_and_groups(lib, plans):
    x, labels = with_ties((20_001,)), np.random.default_rng(1).integers(-1, 40, 20_001)
    own, operator = put(lib, x), LOWEST.operator
    assert_same(lib, dr.moving(own, 50, operator, min_count=3), LOWEST.moving(x, 50, min_count=3))
    got = dr.group_reduce(own, lib.put(labels), operator, size=41)
    assert_same(lib, got, LOWEST.groups(x, labels, 41))
