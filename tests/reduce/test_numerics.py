"""The rules of docs/numerics.md, each on every path of every back end."""

import numpy as np
import pytest
from calls import check_call, every_setting, sample

import dpreduce as dr
from dpreduce._core.options import override

NAN, INF = np.nan, np.inf


def check_everywhere(lib, name, values, **keywords):
    """Reduces one sequence as a row and as neighbouring columns, under every setting."""
    columns = np.repeat(values[:, None], 4 if values.size > 100_000 else 20, axis=1)
    for data in (values, columns):
        array = lib.put(data)
        for setting in every_setting(lib, name):
            with override(**setting):
                check_call(lib, name, data, 0, array=array, note=setting, **keywords)


def results_everywhere(lib, name, values):
    for data in (values, np.repeat(values[:, None], 20, axis=1)):
        array = lib.put(data)
        for setting in every_setting(lib, name):
            with override(**setting):
                yield lib.get(getattr(dr, name)(array, axis=0))


def test_float32_sum_of_equal_terms_does_not_drift(lib):
    data = np.full((1_000_003, 3), 0.1, "f4")
    array, total = lib.put(data), 1_000_003 * float(data[0, 0])
    for setting in every_setting(lib, "sum"):
        with override(**setting):
            np.testing.assert_allclose(lib.get(dr.sum(array, axis=0)), total, 2e-6)
            np.testing.assert_allclose(lib.get(dr.sum(array)), 3 * total, 2e-6)


def test_small_terms_after_a_large_one_still_count(lib):
    values = np.full(40_000, 0.01, "f4")
    values[0] = 2**24
    check_everywhere(lib, "sum", values)


@pytest.mark.parametrize("name", ["sum", "max", "any", "argmax"])
def test_subnormals_are_not_flushed(lib, name):
    check_everywhere(lib, name, np.arange(3000, dtype="u4").view("f4"))


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "min", "var", "any", "all"])
@pytest.mark.parametrize("specials", [[INF], [-INF], [INF, -INF], [NAN], [-NAN, INF], [0, INF]])
def test_infinities_and_nans(lib, name, specials):
    values = np.ones(1203, "f4")
    values[[700, 1202][: len(specials)]] = specials
    check_everywhere(lib, name, values)


def test_an_overflowing_sum_is_infinite(lib):
    for got in results_everywhere(lib, "sum", np.full(3000, 3e36, "f4")):
        assert (got == INF).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_nan_wins(lib, name, dtype):
    values = sample(name, dtype, (5000,))
    values[[5, 6]] = INF, -INF
    values[[1301, 1302, 1309, 2600, 4999]] = NAN
    check_everywhere(lib, name, values)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize(
    "values",
    [
        np.full(3000, INF, "f4"),
        np.full(3000, -INF, "f4"),
        np.full(3000, NAN, "f4"),
        np.tile(np.array([0.0, -0.0], "f4"), 1500),
        np.tile(np.array([-0.0, 0.0], "f4"), 1500),
        np.full(3000, np.iinfo("i4").min, "i4"),
        np.full(3000, np.iinfo("u8").max, "u8"),
    ],
)
def test_equal_elements_give_index_zero(lib, name, values):
    check_everywhere(lib, name, values)


def test_ties_go_by_logical_index_not_by_address(lib):
    data = np.zeros((301, 203), "f4")
    data[[7, 150, 300], [200, 100, 3]] = 1
    for view in (data.T, data[::-1], data[:, ::-1], data.T[::-1, ::-1], data.ravel()[::-1]):
        if lib.can_hold(view):
            array = lib.put(view)
            for setting in every_setting(lib, "argmax"):
                with override(**setting):
                    check_call(lib, "argmax", view, None, array=array, note=setting)
                    check_call(lib, "argmax", view, 0, array=array, note=setting)


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [("f4", 1e6), ("f4", -1e7), ("f8", 1e15), ("i8", -(2**62) - 2), ("u8", 2**64 - 5)],
)
def test_variance_survives_a_large_offset(lib, dtype, offset):
    if dtype != "f4":
        lib.need_fp64()
    spread = np.random.default_rng(0).integers(0, 4, 20_001)
    for ordered in (spread, np.sort(spread)):
        for got in results_everywhere(lib, "var", np.array(offset, dtype) + ordered.astype(dtype)):
            np.testing.assert_allclose(got, spread.var(), 2e-6 if dtype == "f4" else 1e-13)


def test_variance_with_an_outlier_first(lib):
    values = sample("var", "f4", (20_001,))
    values[0] = 1e5
    check_everywhere(lib, "var", values)


def test_equal_elements_have_no_variance(lib):
    for got in results_everywhere(lib, "std", np.full(3001, 1e30 / 3, "f4")):
        assert not got.any()


@pytest.mark.parametrize("name", ["var", "std"])
def test_degrees_of_freedom(lib, name):
    data = sample(name, "f4", (6, 50))
    array, function = lib.put(data), getattr(dr, name)
    for ddof in (1, 2.5, -1, np.int64(2)):
        check_call(lib, name, data, 0, array=array, ddof=ddof)
        assert lib.get(function(array, correction=ddof)) == lib.get(function(array, ddof=ddof))
    assert np.isnan(lib.get(function(lib.put(np.ones(0, "f4")), ddof=-1)))
    for ddof in (6, 7):
        assert np.isnan(lib.get(function(array, axis=0, ddof=ddof))).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_product_overflows_only_if_its_result_does(lib, dtype):
    limits = np.finfo(dtype)
    big, tiny = 2.0 ** (limits.maxexp - 2), float(limits.smallest_subnormal)
    for values, want in [
        (np.arange(2000), 0),
        ([big, 1 / big] * 1000 + [-3], -3),
        ([big] * 1000 + [1 / big] * 1000, 1),
        ([tiny] + [1] * 300 + [big], tiny * big),
        ([tiny, 3] + [1] * 300, 3 * tiny),
        ([float(limits.max)] + [1] * 300, limits.max),
        ([big] * 300 + [-1], -INF),
        ([tiny] * 300, 0),
    ]:
        for got in results_everywhere(lib, "prod", np.array(values, dtype)):
            np.testing.assert_array_equal(got, np.dtype(dtype).type(want))


def test_float16_accumulates_in_float32(lib):
    check_everywhere(lib, "sum", np.ones(5000, "f2"))
    assert lib.get(dr.mean(lib.put(np.full(70_000, 2, "f2")))) == 2


def test_every_float16_is_read_and_every_tie_rounded_rightly(lib):
    halves = np.arange(2**16, dtype="u2").view("f2")
    finite = halves[np.isfinite(halves)].astype("f4")
    between = (finite[1:] + finite[:-1]) / 2
    singles = np.concatenate([between, np.nextafter(between, 0), [65519.9, 65520, NAN]], dtype="f4")
    with np.errstate(over="ignore"):
        rounded = singles.astype("f2")
    for setting in every_setting(lib, "sum")[::2]:
        with override(**setting):
            np.testing.assert_array_equal(lib.get(dr.max(lib.put(halves), axis=())), halves)
            got = lib.get(dr.sum(lib.put(singles), axis=(), dtype="f2"))
            np.testing.assert_array_equal(got, rounded)


def test_any_non_zero_byte_is_true(lib):
    array = lib.put(np.array([0, 2, 255, 1] * 100, "u1").view(bool))
    assert lib.get(dr.sum(array)) == 300
    assert lib.get(dr.argmax(array)) == 1
    assert lib.get(dr.max(array)).view("u1") == 1


@pytest.mark.parametrize("name", ["sum", "var", "prod"])
def test_the_same_call_gives_the_same_bits(lib, name):
    array = lib.put(sample(name, "f4", (3000, 700)))
    finishes = [None] if lib.backend == "host" else [None, "last_group"]
    for finish in finishes:
        for axis in (None, 0):
            with dr.options(finish=finish):
                results = [getattr(dr, name)(array, axis=axis) for _ in range(10)]
            assert len({lib.get(result).tobytes() for result in results}) == 1


@pytest.mark.parametrize("dtype", ["u4", "i8", "u8"])
def test_wide_integers_become_the_nearest_double(lib, dtype):
    limits = np.iinfo(dtype)
    row = np.random.default_rng(0).integers(limits.min, limits.max, 999, dtype, endpoint=True)
    row[:3] = limits.min, limits.max, limits.max // 2 + 1
    got = lib.get(dr.mean(lib.put(np.stack([row, np.zeros_like(row)])), axis=0))
    np.testing.assert_array_equal(got, row.astype("f8" if lib.fp64 else "f4") / 2)


def test_a_variance_counts_past_what_a_float_can(lib):
    data = np.zeros(3 << 24, "f4")
    data[1 << 25 :] = 3
    np.testing.assert_allclose(lib.get(dr.var(lib.put(data))), 2, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "low"), [("f8", -45), ("f4", -20), ("f4", -32)])
def test_logsumexp_keeps_its_digits_near_zero(lib, dtype, low):
    for length, place in (3, 1), (300, 0), (300, 299), (70_001, 40_000):
        data = np.full((3, length), low, dtype)
        data[:, place] = 0
        want = np.log1p((length - 1) * np.exp(float(low)))
        x, y = lib.put(data), lib.put(data.T.copy())
        for finish in None, "two_pass":
            with dr.options(finish=finish):
                results = dr.logsumexp(x, axis=1), dr.logsumexp(y, axis=0)
                logs = lib.get(dr.log_softmax(x))[:, place], lib.get(dr.log_softmax(y, 0))[place]
            for result in *map(lib.get, results), -logs[0], -logs[1]:
                np.testing.assert_allclose(result, want, rtol=1e-5 if dtype == "f4" else 1e-13)
