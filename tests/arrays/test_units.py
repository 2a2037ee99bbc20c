"""Quantities lose their unit, so arguments that are compared or added must have the same one."""

import numpy as np
import pytest

import dpreduce as dr

pytestmark = pytest.mark.backend("host")


class Quantity(np.ndarray):
    """As much of astropy's as dpreduce looks at."""

    unit = None


def of(unit, values):
    quantity = np.array(values, float).view(Quantity)
    quantity.unit = unit
    return quantity


def km(values):
    return of("km", values)


CALLS = {
    "allclose": (lambda other: dr.allclose(km([1]), other([1])), True),
    "atol": (lambda other: dr.allclose(km([1]), km([2]), atol=other(5)), True),
    "array_equal": (lambda other: dr.array_equal([km(1)], [other(1)]), True),
    "list": (lambda other: dr.sum([km([1]), other([2])]), 3),
    "bins": (lambda other: dr.histogram(km([1, 2]), other([0, 1.5, 3]))[0], [1, 1]),
    "range": (lambda other: dr.histogram(km([1, 2]), 2, (km(0), other(3)))[0], [1, 1]),
    "mean": (lambda other: dr.var(km([1, 3]), mean=other([0])), 5),
    "initial": (lambda other: dr.max(km([1]), None, None, False, other(4)), 4),
    "out": (lambda other: dr.sum(km([[1, 2]]), 1, out=other([0])), [3]),
    "median": (lambda other: dr.median(km([[1, 3]]), 1, other([0])), [2]),
    "scan": (lambda other: dr.cumsum(km([1, 2]), out=other([0, 0])), [1, 3]),
    "fill": (lambda other: dr.group_reduce(km([1]), [1], "max", fill_value=other(7)), [7, 1]),
    "cov": (lambda other: dr.cov(km([0, 2]), other([0, 2]))[0], [2, 2]),
    "gemm": (lambda other: dr.gemm(km([[2]]), np.ones((1, 1)), bias=other([1])), [[3]]),
    "nearest": (lambda other: dr.nearest(km([[0]]), other([[2]])).distances, [[2]]),
    "layer_norm": (lambda other: dr.layer_norm([1.0, 3], km([2]), other([1]), eps=0), [-1, 3]),
    "update": (lambda other: dr.Accumulator("sum").update(km([1])).update(other([2])).result(), 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_units_are_not_mixed(name):
    call, want = CALLS[name]
    np.testing.assert_allclose(np.asarray(call(km)), want)
    with pytest.raises(TypeError, match=r"'km'.*'m'|'m'.*'km'"):
        call(lambda values: of("m", values))


def test_factors_may_have_any_unit():
    assert dr.average(km([1, 3]), weights=of("s", [3, 1])) == 1.5
    assert dr.trapezoid(km([1, 3]), of("s", [0, 2])) == 4
