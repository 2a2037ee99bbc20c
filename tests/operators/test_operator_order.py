"""An Operator that is not commutative meets the elements in their order, however they are cut."""

import numpy as np
import pytest
from guards import GuardedOut, guarded_scratch
from written import AFFINE, assert_same, each, maps, matrices, matrix_product, put

import dpreduce as dr

OPERATOR = AFFINE.operator
# A vector in pieces, a few long rows, many short ones, a few columns, many, and a middle axis.
SHAPES = [
    ((150_001,), 0),
    ((3, 5000), 1),
    ((700, 5), 1),
    ((9000, 3), 0),
    ((900, 70), 0),
    ((5, 90, 37), 1),
]
VIEWS = {
    "transposed": lambda x: x.transpose(2, 0, 1),
    "reversed": lambda x: x[::-1, :, ::-1],
    "strided": lambda x: x[1:, ::2, ::3],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
}


def test_the_references_agree_with_a_loop():
    a, b = (x.astype(object) for x in maps((13,), code="u4"))

    def level(first, end):
        y = 0
        for t in range(max(first, 0), end):
            y = (y * a[t] + b[t]) % 2**32
        return y

    x = maps((13,), code="u4")
    assert AFFINE.reduce(x)[1] == level(0, 13)
    assert AFFINE.scan(x)[1].tolist() == [level(0, t + 1) for t in range(13)]
    assert AFFINE.scan(x, reverse=True)[1].tolist() == [level(t, 13) for t in range(13)]
    assert AFFINE.moving(x, 5, min_count=1)[1].tolist() == [level(t - 4, t + 1) for t in range(13)]
    assert AFFINE.segments(x, [2, 2, 9])[1].tolist() == [0, level(2, 9)]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_reductions_and_scans(lib, plans, shape, axis):
    x = maps(shape)
    own = put(lib, x)
    with guarded_scratch(lib):
        assert_same(lib, dr.reduce(own, OPERATOR, axis), AFFINE.reduce(x, axis))
        assert_same(lib, dr.scan(own, OPERATOR, axis=axis), AFFINE.scan(x, axis))


@pytest.mark.parametrize(("shape", "axis"), [SHAPES[0], SHAPES[4]])
def test_a_reverse_scan_is_the_reduction_of_what_follows(lib, plans, shape, axis):
    x = maps(shape)
    got = dr.scan(put(lib, x), OPERATOR, axis=axis, reverse=True)
    assert_same(lib, got, AFFINE.scan(x, axis, reverse=True))


@pytest.mark.parametrize(("shape", "axis"), [((20_001,), 0), SHAPES[2], ((2100, 21), 0)])
def test_windows(lib, plans, shape, axis):
    x = maps(shape)
    own = put(lib, x)
    for window, min_count, center in (
        (1, None, False),
        (4, None, True),
        (30, 7, False),
        (1100, 1, True),
        (4500, 2, False),
        (10**12, 1, True),
    ):
        how = {"axis": axis, "min_count": min_count, "center": center}
        assert_same(lib, dr.moving(own, window, OPERATOR, **how), AFFINE.moving(x, window, **how))


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((3, 5000), 1), ((900, 70), 0)])
def test_groups_and_segments(lib, plans, shape, axis):
    x, rng = maps(shape), np.random.default_rng(1)
    own = put(lib, x)
    for size in 2, 90:
        labels = rng.integers(-1, size, shape[axis])
        got = dr.group_reduce(own, lib.put(labels), OPERATOR, axis=axis, size=size + 1)
        assert_same(lib, got, AFFINE.groups(x, labels, size + 1, axis))
        offsets = np.sort(rng.integers(0, shape[axis], size))[[0, *range(size)]]
        got = dr.segment_reduce(own, lib.put(offsets), OPERATOR, axis=axis)
        assert_same(lib, got, AFFINE.segments(x, offsets, axis))


@pytest.mark.parametrize("view", VIEWS)
def test_several_axes_of_a_view_follow_in_c_order(lib, plans, view):
    x = each(VIEWS[view], maps((6, 50, 33)))
    own = put(lib, x)
    # A device builds a kernel for each of these, so there a view gets only one.
    cases = [(None, False), ((2, 0), True), ((0, 1), False), (-1, True)]
    for how in cases if lib.backend == "host" else [cases[list(VIEWS).index(view)]]:
        assert_same(lib, dr.reduce(own, OPERATOR, *how), AFFINE.reduce(x, *how))
    if view == "transposed":
        assert_same(lib, dr.scan(own, OPERATOR, axis=None), AFFINE.scan(x, None))


def test_where_leaves_elements_out(lib, plans):
    x, where = maps((4, 3000)), np.random.default_rng(2).random((4, 3000)) < 0.6
    where[1], labels = False, np.arange(3000) % 3
    own, mask = put(lib, x), lib.put(where)
    assert_same(lib, dr.reduce(own, OPERATOR, 1, where=mask), AFFINE.reduce(x, 1, where=where))
    got = dr.moving(own, 9, OPERATOR, min_count=6, where=mask)
    assert_same(lib, got, AFFINE.moving(x, 9, min_count=6, where=where))
    if lib.backend != "sycl":
        assert_same(lib, dr.scan(own, OPERATOR, where=mask), AFFINE.scan(x, where=where))
        got = dr.group_reduce(own, lib.put(labels), OPERATOR, axis=1, where=mask)
        assert_same(lib, got, AFFINE.groups(x, labels, 3, 1, where))


def test_no_elements_give_the_identity(lib):
    x = maps((0, 3))
    own = put(lib, x)
    for axis in 0, 1, None:
        assert_same(lib, dr.reduce(own, OPERATOR, axis), AFFINE.reduce(x, axis))
    assert_same(lib, dr.scan(own, OPERATOR, axis=0), x)
    assert_same(lib, dr.moving(own, 2, OPERATOR, axis=0), x)


def test_an_empty_group_gets_the_fill_value_in_each_field(lib):
    x, labels = maps((9,)), np.arange(9) % 2 * 2
    wanted = AFFINE.groups(x, labels, 3)
    wanted[0][1] = wanted[1][1] = -7
    assert_same(lib, dr.group_reduce(put(lib, x), lib.put(labels), OPERATOR, fill_value=-7), wanted)


def test_sixteen_fields(lib, plans):
    product, x = matrix_product(4), matrices(4, (5000,))
    own = put(lib, x)
    assert_same(lib, dr.reduce(own, product.operator), product.reduce(x))
    if lib.backend != "sycl":
        assert_same(lib, dr.scan(own, product.operator), product.scan(x))


def test_out(lib):
    latest = dr.Operator(lambda p, q: np.where(np.isnan(q), p, q), np.nan)
    x, at = np.arange(5000, dtype="f4"), np.arange(5000)
    x[at % 700 != 3] = np.nan
    wanted = np.where(at < 3, np.nan, at - (at - 3) % 700).astype("f4")
    out, own = GuardedOut(lib, x.shape, x.dtype, (2,)), lib.put(x)
    assert dr.scan(own, latest, out=out.array) is out.array
    np.testing.assert_array_equal(out.result(), wanted)
    dr.scan(own, latest, out=own)
    assert_same(lib, own, wanted)
    with pytest.raises(TypeError, match="a window may give NaN"):
        dr.moving(own, 2, latest, out=lib.put(at))
    with pytest.raises(ValueError, match="out= takes one result"):
        dr.scan(put(lib, maps(x.shape)), OPERATOR, out=own)
