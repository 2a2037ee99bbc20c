"""Masked arrays, and other input that says which of its elements count."""

import pickle
import tracemalloc

import numpy as np
import pytest
from calls import OF_TWO, function_named, refuses, sample
from oracle import check

import dpreduce as dr
from dpreduce._functions.public import REDUCTIONS

pytestmark = pytest.mark.backend("host")
NAMES = [name.rpartition(".")[2] for name in REDUCTIONS if not name.endswith(OF_TWO)]
IN_NUMPY_MA = ("sum", "prod", "max", "min", "ptp", "argmax", "argmin", "any", "all", "mean", "var")


def masked(name="sum", dtype="f4", shape=(5, 70), seed=0):
    """Its second row and column are all masked, and under the mask lie values that would show."""
    mask = np.random.default_rng(seed).random(shape) < 0.4
    mask[1] = mask[:, 1] = True
    data = sample(name, dtype, shape, seed)
    if data.dtype.kind in "fc":
        data[mask] = np.resize([np.nan, np.inf, -np.inf], mask.sum())
    return np.ma.MaskedArray(data, mask)


def same(got, want):
    assert np.ma.isMaskedArray(got) == np.ma.isMaskedArray(want)
    np.testing.assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(want))
    np.testing.assert_allclose(np.ma.filled(got, 0), np.ma.filled(want, 0), rtol=2e-5, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["f4", "i8", "c8", "u1"])
def test_each_result_is_that_of_the_visible_elements(name, dtype):
    if refuses(name, dtype):
        pytest.skip("it is not defined for this type")
    x = masked(name, dtype)
    got = function_named(name)(x, axis=1)
    assert np.ma.isMaskedArray(got) == ("arg" not in name)
    assert got[1] is np.ma.masked if "arg" not in name else got[1] == 0
    for row in 0, 2, 3, 4:
        result = np.asarray(got[row])
        if "arg" in name:
            assert not x.mask[row, result]
            result = np.asarray((~x.mask[row, :result]).sum())
        check(result, name, x[row].compressed())


@pytest.mark.parametrize("name", IN_NUMPY_MA)
@pytest.mark.parametrize("keywords", [{}, {"axis": 0}, {"axis": 1, "keepdims": True}], ids=str)
def test_results_are_masked_as_numpys_are(name, keywords):
    x = masked(name, "f8")
    for view in x, x[::-1, ::2].T, x[1:2], np.ma.MaskedArray(x.filled(1)):
        same(getattr(dr, name)(view, **keywords), getattr(view, name)(**keywords))


@pytest.mark.parametrize("ord", [0, 1, 3, -2, np.inf, -np.inf])
def test_every_norm(ord):
    x = masked()
    check(np.asarray(dr.linalg.vector_norm(x, ord=ord)), "vector_norm", x.compressed(), ord=ord)


def test_too_few_elements_mask_a_variance():
    x = np.ma.MaskedArray([[1.0, 2, 4], [1, 2, 4]], [[0, 1, 0], [1, 0, 1]])
    same(dr.std(x, 1, ddof=1), x.std(1, ddof=1))
    same(dr.stats(x, ["mean", "var"], 1, ddof=1).var, x.var(1, ddof=1))


def test_every_other_array_may_be_masked():
    x, y = masked(), masked(seed=1)
    plain, weights = x.filled(2), abs(y)
    same(dr.vecdot(x, y), (x * y).sum(1))
    same(dr.vecdot(plain.T, y[0], axis=0), (plain * y[0]).sum(1))
    same(dr.sum(plain, 1, where=y > 0), np.ma.MaskedArray(plain, ~(y > 0).filled(False)).sum(1))
    same(dr.sum(x, 0, where=plain > 0), np.ma.masked_less_equal(x, 0).sum(0))
    same(dr.var(x, 1, mean=x.mean(1, keepdims=True)), x.var(1))
    for given in None, weights, weights[0], np.arange(70.0):
        pairs = dr.average(x, 1, given, True), np.ma.average(x, 1, given, True)
        for got, want in zip(*pairs, strict=True):
            same(got, want)


def test_stats():
    x, names = masked(), ["max", "argmin", "nansum", "std"]
    for name, field in zip(names, dr.stats(x, names, 0), strict=True):
        same(field, getattr(x, name.removeprefix("nan"))(0))


def test_out_takes_the_mask_or_is_refused():
    x, out, plain = masked(), np.ma.zeros(5), np.full(5, 7.0)
    assert dr.mean(x, 1, out=out) is out
    same(out, x.mean(1))
    with pytest.raises(TypeError, match="mask would be lost"):
        dr.mean(x, 1, out=plain)
    assert (plain == 7).all()


def test_nothing_is_copied():
    x = np.ma.masked_less(sample("sum", "f4", (2000, 2000)), 0)
    dr.mean(x, 0)
    tracemalloc.start()
    dr.mean(x, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size // 4


class Variable:
    """As netCDF4's."""

    mask, reads = True, 0

    def __array__(self, dtype=None, copy=None):
        self.reads += 1
        return np.ma.masked_equal([1.0, 1e36, 3.0], 1e36)


def test_a_mask_behind_the_array_protocol_or_in_a_list():
    variable, x = Variable(), masked()
    assert (dr.nanmean(variable), variable.reads) == (2, 1)
    same(dr.sum(list(x), 0), x.sum(0))
    same(
        dr.sum([[Variable()], [[4, np.ma.masked, 6]]], (0, 1)),
        np.ma.array([5, 0, 9], mask=[0, 1, 0]),
    )


@pytest.mark.parametrize("value", [Variable(), np.ma.masked_equal([1.0, 2, 3], 2)])
def test_functions_that_cannot_honour_a_mask_refuse(value):
    ones = np.ones((3, 3))
    for call in (
        lambda: dr.softmax(value),
        lambda: dr.layer_norm(ones, value),
        lambda: dr.gemm(ones, ones, bias=value),
        lambda: dr.gemm(ones, [value] * 3),
        lambda: dr.sum(ones, initial=np.ma.masked),
    ):
        with pytest.raises(TypeError, match="mask would be ignored"):
            call()


def test_an_unknown_kind_of_mask_is_refused():
    class Masked(np.ndarray):
        mask = np.array([False, True, False])

    with pytest.raises(TypeError, match="Masked has a mask"):
        dr.nanmean(np.array([2.0, -999, 4]).view(Masked))


@pytest.mark.parametrize("name", ["mean", "argmax", "ptp"])
def test_an_accumulator_of_masked_chunks(name):
    x, total = masked(), dr.Accumulator(name, axis=1)
    total.update(x[:, :2]).update(x[:, 2:2])
    total = pickle.loads(pickle.dumps(total)).update(x[:, 2:])
    same(total.result(), getattr(x, name)(1))
    same(
        total.update(np.ones((5, 1), "f4")).result(),
        getattr(np.ma.hstack([x, np.ones((5, 1))]), name)(1),
    )
    with pytest.raises(TypeError, match="comes with a mask"):
        dr.Accumulator(name).update(x.data).update(x)


def test_dask_arrays_with_masks():
    da = pytest.importorskip("dask.array")
    x, y = masked(), abs(masked(seed=1))
    lazy = da.ma.masked_array(da.from_array(x.data, chunks=(2, 30)), x.mask)
    for axis in None, 0, 1:
        same(dr.var(lazy, axis).compute(), x.var(axis))
        same(dr.argmax(lazy, axis).compute(), x.argmax(axis))
    same(dr.average(lazy, 1, y[0]).compute(), np.ma.average(x, 1, y[0]))
    same(dr.vecdot(y[0], lazy).compute(), (x * y[0]).sum(1))


@pytest.mark.backend("sycl", "cuda")
def test_a_mask_beside_a_devices_array_is_refused(lib):
    with pytest.raises(TypeError, match="mask would be ignored"):
        dr.sum(lib.put(np.ones(3, "f4")), where=np.ma.array(True))
