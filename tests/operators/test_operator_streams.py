"""Operators in an Accumulator and on Dask."""

import pickle

import numpy as np
import pytest
from written import AFFINE, LOWEST, assert_same, each, in_chunks, maps, put

import dpreduce as dr

on_the_host = pytest.mark.backend("host")
OPERATOR, N = AFFINE.operator, np.arange(5, dtype="i4")


def part(x, first, end):
    return each(lambda y: y[first:end], x)


def test_chunks_merges_and_pickles_keep_the_order(lib):
    x = maps((900, 70))
    early, late = dr.Accumulator(OPERATOR, axis=0), dr.Accumulator(OPERATOR, axis=0)
    for first, end in (0, 0), (0, 300), (300, 300):
        early.update(put(lib, part(x, first, end)))
    assert_same(lib, early.result(), AFFINE.reduce(part(x, 0, 300), 0))
    late = pickle.loads(pickle.dumps(late.update(put(lib, part(x, 300, 600)))))
    late.update(put(lib, part(x, 600, 900)))
    assert_same(lib, early.merge(late).result(), AFFINE.reduce(x, 0))
    assert early.count == 900


@on_the_host
def test_where_keepdims_and_no_elements(lib):
    x, where = maps((40, 3)), np.arange(120).reshape(40, 3) % 7 > 1
    total = dr.Accumulator(OPERATOR, keepdims=True).update(part(x, 0, 0), where=where[:0])
    assert_same(lib, total.result(), AFFINE.reduce(part(x, 0, 0), keepdims=True))
    total.update(part(x, 0, 9), where=where[:9]).update(part(x, 9, 40), where=where[9:])
    assert_same(lib, total.result(), AFFINE.reduce(x, keepdims=True, where=where))


@on_the_host
def test_an_accumulator_records_once_and_pickles_without_the_function():
    modulus = 7
    total = dr.Accumulator(dr.Operator(lambda p, q: (p + q) % modulus, 0)).update(N)
    modulus = 9
    assert pickle.loads(pickle.dumps(total.update(N))).update(N).result() == 30 % 7


@on_the_host
def test_what_an_accumulator_refuses_leaves_it_as_it_was():
    modulus = 7
    operator = dr.Operator(lambda p, q: (p + q) % modulus, 0)
    total = dr.Accumulator(operator).update(N)
    modulus = 9
    with pytest.raises(ValueError, match="has another operator"):
        total.merge(dr.Accumulator(operator).update(N))
    with pytest.raises(ValueError, match="cannot merge"):
        total.merge(dr.Accumulator("sum").update(N))
    with pytest.raises(TypeError, match="hold int64, and earlier data int32"):
        total.update(N.astype("i8"))
    assert (total.count, total.result()) == (5, 10 % 7)


@on_the_host
@pytest.mark.parametrize("axis", [None, 0, -1, (1, 0)])
def test_dasks_tree_keeps_the_order(lib, axis):
    x = maps((60, 70))
    lazy = in_chunks(x[0], ((1, 0, 20, 9, 30), 8)), in_chunks(x[1], 25)
    with pytest.importorskip("dask").config.set(split_every=2):
        assert_same(lib, dr.reduce(lazy, OPERATOR, axis), AFFINE.reduce(x, axis))


@on_the_host
def test_a_commutative_operator_on_dask(lib):
    x = (maps((60, 70))[1] % 50).astype("f4"), np.arange(4200, dtype="i4").reshape(60, 70)
    lazy = in_chunks(x[0], 25), x[1]
    assert_same(lib, dr.reduce(lazy, LOWEST.operator), (x[0].min(), np.int32(x[0].argmin())))


@on_the_host
def test_scans_windows_and_groups_on_dask(lib):
    x, labels, offsets = maps((300, 70)), np.arange(300) % 7 - 1, [5, 5, 170, 299]
    lazy = in_chunks(x, (100, 35))
    for axis, reverse in (0, False), (0, True), (None, False):
        got = dr.scan(lazy, OPERATOR, axis=axis, reverse=reverse)
        assert_same(lib, got, AFFINE.scan(x, axis, reverse))
    how = {"axis": 0, "min_count": 70, "center": True}
    assert_same(lib, dr.moving(lazy, 120, OPERATOR, **how), AFFINE.moving(x, 120, **how))
    assert_same(lib, dr.group_reduce(lazy, labels, OPERATOR), AFFINE.groups(x, labels, 6))
    assert_same(lib, dr.segment_reduce(lazy, offsets, OPERATOR), AFFINE.segments(x, offsets))


@on_the_host
def test_a_dask_graph_records_once():
    modulus, lazy, graphs = 0, in_chunks(N, 2), []
    operator = dr.Operator(lambda p, q: (p + q) % modulus, 0)
    for value in 7, 6:
        modulus = value
        graphs += [
            dr.reduce(lazy, operator),
            dr.scan(lazy, operator)[-1],
            dr.moving(lazy, 5, operator)[-1],
            dr.group_reduce(lazy, [0] * 5, operator)[0],
        ]
    modulus = 9
    assert pytest.importorskip("dask").compute(*graphs) == (10 % 7,) * 4 + (10 % 6,) * 4


@on_the_host
def test_a_numpy_array_of_nothing_beside_a_dask_array(lib):
    x = maps((0, 1000, 64))
    got = dr.reduce((in_chunks(x[0], -1), x[1]), OPERATOR, 0)
    assert_same(lib, got, AFFINE.reduce(x, 0))
