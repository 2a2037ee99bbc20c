"""where=, initial=, mean=, weights, and the arguments of vecdot and vector_norm."""

import warnings

import numpy as np
import pytest
from calls import check_call, sample
from numpy.exceptions import AxisError
from oracle import on_device

import dpreduce as dr

GRID = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.mark.parametrize(
    "where", [False, np.True_, [True, False, True, False], [[1], [0], [1]], GRID > 4]
)
def test_host_data_serves_as_a_mask(lib, where):
    got = lib.get(dr.sum(lib.put(GRID), axis=0, where=where))
    np.testing.assert_array_equal(got, GRID.sum(axis=0, where=where))


@pytest.mark.parametrize("dtype", ["b1", "i1", "u8", "f2", "f8", "c8"])
@pytest.mark.parametrize("name", ["sum", "prod", "max", "nanmin", "nansum"])
def test_initial_counts_once(lib, name, dtype):
    for shape in (3, 0), (3, 20):
        with dr.options(finish="two_pass"):
            check_call(lib, name, sample(name, dtype, shape), 1, initial=2)


def test_initial_has_the_results_type(lib):
    ints, floats = lib.put(np.array([1, 2], "i8")), lib.put(np.array([1, np.nan], "f4"))
    assert lib.get(dr.sum(ints, initial=2**62 + 1)) == 2**62 + 4
    assert lib.get(dr.sum(ints, initial=1.9)) == 4
    assert lib.get(dr.max(ints, initial=dr.sum(ints))) == 3
    assert lib.get(dr.min(ints, initial=np.int8(-3))) == -3
    assert np.isnan(lib.get(dr.nansum(floats, initial=np.nan)))
    assert lib.get(dr.nanmax(floats, initial=np.nan)) == 1
    assert lib.get(dr.sum(ints, dtype="c8", initial=2j)) == 3 + 2j
    nothing = lib.put(np.ones(0, "f4"))
    assert [np.signbit(lib.get(dr.max(nothing, initial=x))) for x in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize("name", ["var", "std", "nanvar", "nanstd"])
def test_a_given_mean(lib, name):
    data = sample(name, "f4", (30, 41))
    for mean in 0.5, np.full((30, 1), 0.25, "f4"), np.full(41, 0.1), 1j:
        check_call(lib, name, data, 1, mean=mean, ddof=1)
    check_call(lib, name, np.arange(9, dtype="u1"), mean=10)
    got = getattr(dr, name)(lib.put(GRID), correction=np.int64(1), mean=5.5)
    assert lib.get(got) == pytest.approx(getattr(np, name)(GRID, ddof=1))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize(
    ("axis", "shape"), [(None, (2, 3, 4)), (1, (3,)), (-1, (4,)), ((2, 0), (4, 2)), (0, None)]
)
def test_average_and_its_sum_of_weights(lib, axis, shape, keepdims):
    data = sample("sum", "f4", (2, 3, 4))
    weights = shape and np.random.default_rng(0).integers(1, 9, shape).astype("i2")
    got = dr.average(lib.put(data), axis, shape and lib.put(weights), True, keepdims=keepdims)
    want = np.average(data, axis, weights, True, keepdims=keepdims)
    for ours, theirs in zip(map(lib.get, got), want, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6, strict=True)


def test_a_python_number_as_the_mean_of_narrow_floats(lib):
    for dtype in "f2", "bfloat16":
        got = lib.get(dr.var(lib.put(np.array([1, 5], dtype)), mean=2, ddof=np.array(1)))
        assert (float(got), got.dtype) == (10, dtype)


def test_a_wider_out_widens_a_range_and_an_initial(lib):
    small = lib.put(np.array([-100, 100], "i1"))
    assert lib.get(dr.ptp(small, out=lib.put(np.zeros((), "i8")))) == 200
    assert lib.get(dr.max(small, initial=100.5, out=lib.put(np.zeros((), "f4")))) == 100.5


def test_weights_of_other_kinds(lib):
    array = lib.put(GRID)
    assert lib.get(dr.average(array, 1, [1, 0, 0, -3])).tolist() == [4.5, 8.5, 12.5]
    assert lib.get(dr.average(array, weights=[[0], [0], [1]])) == 9.5
    check_call(lib, "average", GRID, 0, weights=sample("sum", "c8", (3, 4)))


@pytest.mark.parametrize(
    ("first", "second"), [("b1", "b1"), ("i1", "u1"), ("f2", "f8"), ("c8", "f4"), ("i4", "c8")]
)
def test_vecdot_promotes_and_conjugates_the_first(lib, first, second):
    long, short = sample("sum", first, (5, 70)), sample("sum", second, (70,), 1)
    check_call(lib, "vecdot", long, -1, other=short)
    check_call(lib, "vecdot", short, -1, other=long)


def test_vecdot_axes_and_order(lib):
    x, y = np.arange(24.0).reshape(2, 3, 4), np.arange(3.0)
    a, b = lib.put(x), lib.put(y)
    for got in dr.vecdot(a, b, axes=[1, (0,), ()]), dr.linalg.vecdot(a, b[:, None], axis=-2):
        np.testing.assert_array_equal(lib.get(got), y @ x)
    fortran = dr.vecdot(a, a, order="F")
    np.testing.assert_array_equal(lib.get(fortran), (x * x).sum(axis=-1))
    assert fortran.T.is_contiguous() if lib.module == "torch" else fortran.flags.f_contiguous
    assert lib.get(dr.vecdot(b, [1, 1, 2], out=lib.put(np.zeros(2)))).tolist() == [5, 5]


@pytest.mark.parametrize("ord", [None, 0, 1, 2, 2.5, np.int64(-1), np.inf, -np.inf, 1e300])
def test_every_order_of_a_norm(lib, ord):
    data = np.array([[3, -4, 12], [0, 2, -2]], "i4")
    want = np.linalg.norm(data, np.inf if ord == 1e300 else ord, axis=1)
    got = lib.get(dr.linalg.vector_norm(lib.put(data), axis=1, ord=ord))
    np.testing.assert_allclose(
        got, want.astype(on_device("f8", lib.fp64)), rtol=1e-14 if lib.fp64 else 1e-6, strict=True
    )


def test_a_slice_of_nan_alone(lib):
    array, out = lib.put(np.array([[1, np.nan], [np.nan] * 2], "f4")), lib.put(np.full(2, 7))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.testing.assert_array_equal(lib.get(dr.nanmax(array, axis=1)), [1, np.nan])
    assert [warning.filename for warning in caught] == [__file__] * (lib.backend == "host")
    with pytest.raises(ValueError, match="All-NaN slice"):
        dr.nanargmin(array, axis=1, out=out)
    assert lib.get(out).tolist() == [7, 7]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: dr.sum(x, where=x), TypeError, "must hold booleans, not float32"),
        (lambda x: dr.sum(x, where=None), TypeError, "where="),
        (lambda x: dr.sum(x, where=[True] * 3), ValueError, r"\(3,\), which does not broadcast"),
        (lambda x: dr.max(x, where=x > 0), ValueError, "needs initial="),
        (lambda x: dr.sum(x, initial="1"), TypeError, "one number, not str"),
        (lambda x: dr.sum(x, initial=x), TypeError, "one number"),
        (lambda x: dr.max(x, initial=1j), TypeError, "is complex"),
        (lambda x: dr.sum(x, dtype="u1", initial=-1), OverflowError, "does not fit"),
        (lambda x: dr.var(x, mean=x[:2]), ValueError, "mean= has shape"),
        (lambda x: dr.var(dr.argmax(x, 0), mean=2**60), ValueError, "rounded"),
        (lambda x: dr.nanmean(x, dtype="i4"), TypeError, "floating-point dtype="),
        (lambda x: dr.ptp(x > 0), TypeError, "booleans"),
        (lambda x: dr.logsumexp(x * 1j), TypeError, "complex"),
        (lambda x: dr.average(x, weights=x[0]), TypeError, "Axis must be specified"),
        (lambda x: dr.average(x, 0, x[0]), ValueError, "match neither"),
        (lambda x: dr.average(x, 0, [1, 0, -1]), ZeroDivisionError, "sum to zero"),
        (lambda x: dr.average(x, 0, ["a", "b", "c"]), TypeError, "<U1"),
        (lambda x: dr.vecdot(x, x.T), ValueError, "vectors of 4 and 3"),
        (lambda x: dr.vecdot(x, x[:2]), ValueError, "do not broadcast"),
        (lambda x: dr.vecdot(x, x, axis=2), AxisError, "out of bounds"),
        (lambda x: dr.vecdot(x, x, axis=0, axes=[0, 0]), TypeError, "both"),
        (lambda x: dr.vecdot(x, x, dtype="i4"), TypeError, "cannot cast float32 to the int32"),
        (lambda x: dr.vecdot(x, x, order="Z"), ValueError, "order must be"),
        (lambda x: dr.linalg.vector_norm(x, ord="fro"), ValueError, "Invalid norm order"),
        (lambda x: dr.linalg.vector_norm(x[:0], ord=-np.inf), ValueError, "no elements"),
    ],
)
def test_bad_keywords(lib, call, error, cause):
    with pytest.raises(error, match=cause):
        call(lib.put(GRID))


@pytest.mark.backend("sycl", "cuda")
def test_a_device_array_cannot_join_a_host_call(lib):
    with pytest.raises(TypeError, match="where= must be a NumPy array"):
        dr.sum(GRID, where=lib.put(GRID > 0))
    with pytest.raises(TypeError, match="x2 must be"):
        dr.vecdot(lib.put(GRID), GRID)


def test_nanaverage_leaves_out_a_nan_with_its_weight(lib):
    data = np.array([[1, np.nan, 3], [np.nan] * 3, [2, 4, 6]], "f4")
    weights = np.array([[1, np.nan, 3], [1, 1, 1], [0, 1, 1]], "f4")
    for given, wanted in (
        (lib.put(weights), [[2.5, np.nan, 5], [4, 0, 2]]),
        (None, [[2, np.nan, 4], [2, 0, 3]]),
    ):
        found = dr.nanaverage(lib.put(data), 1, given, True)
        np.testing.assert_array_equal(list(map(lib.get, found)), wanted)


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_count_and_an_index_for_slices_of_nan(lib, dtype):
    data = np.array([[1, np.nan, 3], [np.nan] * 3, [6, 4, 2]], dtype)
    x, mask = lib.put(data), lib.put(np.array([[1], [1], [0]], bool))
    assert lib.get(dr.nanargmax(x, 1, fill_value=-1)).tolist() == [2, -1, 0]
    assert lib.get(dr.stats(x, ["nanmean", "count"], 1).count).tolist() == [2, 0, 3]
    found = dr.stats(x, ["count", "nanargmin", "argmax"], 1, where=mask, fill_value=-1)
    assert [lib.get(x).tolist() for x in found] == [[2, 0, 0], [0, -1, -1], [1, 0, -1]]
    with pytest.raises(ValueError, match="fill_value must be -1"):
        dr.nanargmin(x, fill_value=0)


@pytest.mark.backend("host")
def test_a_count_and_an_index_of_masked_arrays():
    x = np.ma.masked_greater([[1, np.nan, 9], [9, 9, 9], [2, 9, 1]], 8)
    found = dr.stats(x, ["count", "nanargmin"], 1, fill_value=-1)
    assert [field.tolist() for field in found] == [[1, 0, 2], [0, -1, 2]]
    assert dr.nanargmax(x, 1, fill_value=-1).tolist() == [0, -1, 0]
    assert dr.stats(np.broadcast_to(np.float32(1), 2**24 + 1), "count").count == 2**24 + 1
