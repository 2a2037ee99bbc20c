"""Results of scans and windows are compared with the oracle's for their own ranges."""

import numpy as np
import oracle
import pytest
from guards import GuardedOut, guarded_scratch
from varied import CASES, values

import dpreduce as dr


def places(length):
    """Both ends, and some between."""
    ends = [*range(min(length, 3)), *range(max(length - 3, 0), length)]
    return np.unique([*ends, *np.random.default_rng(length).integers(0, length, 14)])


def check_range(lib, own, name, x, axis, first, end, **keywords):
    part, own = x.take(range(first, end), axis), np.asarray(own)
    if "arg" in name:
        empty = (part != part).all(axis) & name.startswith("nan")
        assert (own[empty] == -1).all()
        own, part = np.where(empty, 0, own - first), np.where(np.expand_dims(empty, axis), 0, part)
    taken = {k: v.take(range(first, end), axis) if np.ndim(v) else v for k, v in keywords.items()}
    oracle.check(own, name, part.astype(x.dtype), axis, fp64=lib.fp64, **taken)


def check_scan(lib, got, name, x, axis, reverse=False, **keywords):
    assert got.shape == x.shape
    for i in places(x.shape[axis]):
        ends = (i, x.shape[axis]) if reverse else (0, i + 1)
        check_range(lib, got.take(i, axis), name, x, axis, *ends, **keywords)


def check_windows(lib, got, name, x, axis, window, min_count=None, center=False):
    assert (got.shape, got.dtype.kind in "fc") == (x.shape, True)
    for i in places(x.shape[axis]):
        last = i + (window - 1) // 2 * center
        first, end = max(last + 1 - window, 0), min(last + 1, x.shape[axis])
        part, own = x.take(range(first, end), axis), np.asarray(got.take(i, axis))
        skips = name.startswith("nan") or name == "count"
        enough = ((part == part) | (not skips)).sum(axis) >= (min_count or window)
        assert np.isnan(own[~enough]).all()
        rows, own = np.moveaxis(x, axis, -1)[enough], own[enough]
        if name.endswith(("argmax", "argmin", "count", "nonzero", "any", "all")):
            own = own.astype("?" if name in ("any", "all") else "i8")
        elif x.dtype.kind in "biu" and name != "var":
            rows = rows.astype(got.dtype)
        check_range(lib, own, name, rows, 1, first, end)


@pytest.mark.parametrize(("code", "name"), CASES)
def test_every_operator(lib, plans, code, name):
    # A SYCL CPU device builds each kernel, so it gives an operator only one of the two layouts.
    turn = CASES.index((code, name))
    for axis in [turn % 2] if lib.backend == "sycl" else [0, 1]:
        x = values((300, 19) if axis == 0 else (19, 300), code, name)
        check_scan(lib, lib.get(dr.scan(lib.put(x), name, axis=axis)), name, x, axis)
        got = lib.get(dr.moving(lib.put(x), 37, name, axis=axis, min_count=2))
        check_windows(lib, got, name, x, axis, 37, 2)


@pytest.mark.backend("host")
@pytest.mark.parametrize(("code", "name"), CASES)
def test_a_window_takes_nothing_from_beyond_the_ends(lib, code, name):
    for shape, axis in ((60, 19), 0), ((19, 60), 1):
        x = values(shape, code, name)
        got = lib.get(dr.moving(lib.put(x), 5, name, axis=axis, min_count=2, center=True))
        check_windows(lib, got, name, x, axis, 5, 2, center=True)


SHAPES = [
    ((600_001,), 0),
    ((3, 5000), 1),
    ((700, 5), 1),
    ((9000, 70), 0),
    ((4000, 3), 0),
    ((5, 90, 1100), 1),
]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("name", ["sum", "nanmean", "argmax"])
def test_scans_of_every_kind_of_shape(lib, plans, shape, axis, name):
    x = values(shape, "f4", name)
    for reverse in False, True:
        with guarded_scratch(lib):
            got = dr.scan(lib.put(x), name, axis=axis, reverse=reverse)
        check_scan(lib, lib.get(got), name, x, axis, reverse)


@pytest.mark.parametrize(
    ("shape", "axis"), [((40_001,), 0), *SHAPES[1:3], ((2100, 21), 0), SHAPES[4]]
)
@pytest.mark.parametrize("window", [1, 3, 30, 1100, 4500, 10**12])
def test_every_window_is_exact(lib, plans, shape, axis, window):
    """Small integers have exact sums, so every element is compared."""
    x = np.random.default_rng(0).integers(-9, 10, shape).astype("f4")
    totals, length = np.insert(x.cumsum(axis), 0, 0, axis), shape[axis]
    for center, min_count in (False, None), (True, 1):
        ends = np.arange(1, length + 1) + (window - 1) // 2 * center
        first, end = np.clip(ends - window, 0, None), np.clip(ends, None, length)
        want = totals.take(end, axis) - totals.take(first, axis)
        np.moveaxis(want, axis, 0)[end - first < (min_count or window)] = np.nan
        with guarded_scratch(lib):
            got = dr.moving(
                lib.put(x), window, "sum", axis=axis, center=center, min_count=min_count
            )
        np.testing.assert_array_equal(lib.get(got), want, strict=True)


@pytest.mark.parametrize(("shape", "axis"), [((2, 7000), 1), ((2048, 3), 0), ((400, 40), 0)])
def test_windows_on_each_side_of_a_gpus_pieces(lib, plans, shape, axis):
    x = np.random.default_rng(0).integers(-9, 10, shape).astype("f4")
    x[x == 9] = np.nan
    sums, counts = (np.insert(y.cumsum(axis), 0, 0, axis) for y in (np.nan_to_num(x), x == x))
    on_device, ends = lib.put(x), np.arange(1, shape[axis] + 1)
    edges = [size + step for size in (32, 64, 96, 384, 512, 3072) for step in (-1, 0, 1)]
    for window in *range(2, 18), *edges:
        first, least = np.clip(ends - window, 0, None), window * 9 // 10
        total, count = (y.take(ends, axis) - y.take(first, axis) for y in (sums, counts))
        got = dr.moving(on_device, window, "nansum", axis=axis, min_count=least)
        np.testing.assert_array_equal(lib.get(got), np.where(count < least, np.nan, total), window)


@pytest.mark.parametrize("seed", range(8))
def test_random_layouts_and_outs(lib, plans, seed):
    rng = np.random.default_rng(seed)
    whole = rng.integers(-9, 10, rng.permutation([3, 20, 150])).astype("f4")
    x = whole[:, :: -1 if lib.module != "torch" else 1, ::2].transpose(rng.permutation(3))
    axis, steps = rng.integers(3), rng.choice([1, 2] if lib.module == "torch" else [1, 2, -1], 3)
    out = GuardedOut(lib, x.shape, x.dtype, steps)
    assert dr.cumsum(lib.put(x), axis, out=out.array) is out.array
    np.testing.assert_array_equal(out.result(), x.cumsum(axis))
    np.testing.assert_array_equal(lib.get(dr.cumsum(lib.put(x))), x.cumsum())
    dr.moving(lib.put(x), 4, "max", axis=axis, center=True, out=out.array)
    check_windows(lib, out.result(), "max", x, axis, 4, center=True)


@pytest.mark.parametrize(("shape", "axis"), [((600_000,), 0), ((300, 40), 0), ((40, 300), 1)])
def test_in_place(lib, plans, shape, axis):
    x = np.random.default_rng(0).integers(0, 9, shape).astype("f4")
    array = lib.put(x)
    assert dr.explain(dr.cumsum, array, axis, out=array).scratch_bytes < x.nbytes / 4
    assert dr.cumsum(array, axis, out=array) is array
    np.testing.assert_array_equal(lib.get(array), x.cumsum(axis))
    array = lib.put(x)
    check_windows(
        lib, lib.get(dr.moving(array, 40, "sum", axis=axis, out=array)), "sum", x, axis, 40
    )


def test_an_out_that_overlaps_the_input_elsewhere(lib):
    array = lib.put(np.ones(5000, "f4"))
    dr.cumsum(array[:-1], out=array[1:])
    np.testing.assert_array_equal(lib.get(array)[1:], np.arange(1, 5000))


def test_a_long_sum_keeps_its_digits_on_any_number_of_threads(lib, plans):
    length = 1 << (22 if plans == "cpu" or lib.backend == "cuda" else 19)
    x = lib.put(np.full(length, 0.1, "f4"))
    got = lib.get(dr.cumsum(x))
    np.testing.assert_allclose(got, np.arange(1, length + 1) * float(np.float32(0.1)), rtol=3e-7)
    with dr.options(threads=1 if plans == "cpu" else None):
        assert lib.get(dr.cumsum(x)).tobytes() == got.tobytes()


@pytest.mark.backend("cuda")
@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("shape", [(1, 70_004), (3, 1_300_004), (1, 20_000_003)])
def test_tiles_that_look_back_through_several_levels(lib, shape, dtype):
    x = np.random.default_rng(0).integers(-99, 100, shape, dtype)
    array = lib.put(x)
    assert dr.explain(dr.cumsum, array, 1).finish == "look_back"
    with guarded_scratch(lib):
        got = dr.cumulative_sum(array, axis=1, include_initial=True)
    np.testing.assert_array_equal(lib.get(got), np.insert(x.cumsum(1), 0, 0, axis=1))
    peaks = dr.scan(array.cumsum(1), "max", axis=1)
    np.testing.assert_array_equal(lib.get(peaks), np.maximum.accumulate(x.cumsum(1), 1))


@pytest.mark.parametrize("outlier", [1e30, np.inf, np.nan])
def test_a_window_forgets_what_has_left_it(lib, plans, outlier):
    x = np.full((2, 9000), 0.1, "f4")
    x[:, 4000] = outlier
    for name, usual in ("mean", 0.1), ("var", 0):
        got = lib.get(dr.moving(lib.put(x), 50, name))
        np.testing.assert_allclose(got[:, 4050:], usual, rtol=3e-7)
        assert not (abs(got[:, 4000:4050]) < 1e20).any()


@pytest.mark.parametrize("shape", [(5, 70), (70, 5), (0, 3), (3, 0)])
def test_dpnps_functions(lib, plans, shape):
    x = values(shape, "f4", "nanprod") / 9 + 1
    for name in "nancumsum", "nancumprod":
        np.testing.assert_allclose(
            lib.get(getattr(dr, name)(lib.put(x), 1)), getattr(np, name)(x, 1), 1e-5
        )
    x = np.nan_to_num(x)
    for name, ufunc in (
        ("cumulative_sum", np.add),
        ("cumulative_prod", np.multiply),
        ("cumlogsumexp", np.logaddexp),
    ):
        got = lib.get(getattr(dr, name)(lib.put(x), axis=0, include_initial=True))
        want = np.insert(ufunc.accumulate(x), 0, ufunc.identity, 0)
        np.testing.assert_allclose(got, want, 1e-5, strict=True)


def test_types_and_single_numbers():
    for x, dtype in (np.int8([100, 100]), None), ([True, True], "?"), ([1.5, 2.5], "i2"), (3, None):
        np.testing.assert_array_equal(
            dr.cumsum(x, dtype=dtype), np.cumsum(x, dtype=dtype), strict=True
        )
    assert dr.cumprod(np.float32([1e30, 1e30, 1e-30])).tolist()[1:] == [np.inf, np.float32(1e30)]


def test_the_reductions_own_keywords(lib, plans):
    x, where = values((9, 80), "f4"), values((9, 80), "?")
    got = dr.scan(lib.put(x), dr.var, where=lib.put(where), ddof=1)
    check_scan(lib, lib.get(got), "var", x, 1, where=where, ddof=1)
    both = dr.moving(lib.put(x), 3, ["mean", "count"], where=lib.put(where), min_count=2)
    masked = np.where(where, x, np.float32("nan"))
    check_windows(lib, lib.get(both.mean), "nanmean", masked, 1, 3, 2)
    check_windows(lib, lib.get(both[1]), "count", masked, 1, 3, 2)


def test_windows_are_those_of_pandas():
    pandas = pytest.importorskip("pandas")
    series = pandas.Series(values(50, "f8", "nanstd"))
    for window in 4, 5:
        want = series.rolling(window, min_periods=2, center=True).std()
        got = dr.moving(series, window, "nanstd", min_count=2, center=True, ddof=1)
        np.testing.assert_allclose(got, want, 1e-9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dr.moving(x, 0, "sum"), ValueError, "at least 1"),
        (lambda x: dr.moving(x, 2.0, "sum"), TypeError, "integer"),
        (lambda x: dr.moving(x, 2, "sum", min_count=0), ValueError, "from 1 to"),
        (lambda x: dr.moving(x, 2, "sum", min_count=3), ValueError, "from 1 to"),
        (lambda x: dr.moving(x, 2, "sum", dtype=int), TypeError, "may give NaN"),
        (lambda x: dr.moving(x, 2, "sum", out=x.astype(int)), TypeError, "may give NaN"),
        (lambda x: dr.moving(x, 2, "sum", axis=None), TypeError, "one integer axis"),
        (lambda x: dr.scan(x, "sum", axis=(0, 1)), TypeError, "one integer axis"),
        (lambda x: dr.scan(x, "median"), ValueError, "unknown reduction"),
        (lambda x: dr.scan(x, ["min", "max"], out=x), ValueError, "several"),
        (lambda x: dr.cumsum(x, out=x), ValueError, "out= has shape"),
        (lambda x: dr.cumulative_sum(x), ValueError, "cannot be None"),
        (lambda x: dr.cumsum(np.ma.masked_less(x, 2)), TypeError, "mask"),
    ],
)
def test_bad_arguments(call, error, message):
    x = np.ones((2, 3))
    with pytest.raises(error, match=message):
        call(x)
    assert (x == 1).all()
