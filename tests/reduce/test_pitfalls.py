"""Kinds of fault that reduction libraries have had, in every function that could have them."""

import numpy as np
import pytest
from calls import check_call, function_named

import dpreduce as dr

NAN, INF = np.nan, np.inf


@pytest.fixture(params=["planned", "split"])
def run(request, lib):
    """Calls a function by name on NumPy data, as planned or over several work-groups."""
    split = {"finish": "two_pass"} if lib.backend == "host" else {"finish": "last_group"}

    def call(name, *data, **keywords):
        moved = {k: lib.put(v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}
        with dr.options(**(split if request.param == "split" else {})):
            return lib.get(function_named(name)(*map(lib.put, data), **moved))

    return call


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize(("name", "worst"), [("nanargmax", -INF), ("nanargmin", INF)])
def test_an_index_never_points_at_nan(run, name, worst, dtype):
    for length in 2, 9001:
        data = np.full(length, NAN, dtype)
        data[length // 2 :] = worst
        assert run(name, data) == length // 2


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize("name", ["argmax", "nanargmax"])
def test_a_tie_goes_to_the_first_logical_index(run, name, dtype):
    data = np.zeros(12_007, dtype)
    data[[40, 11_000]] = 2
    assert run(name, data[::-1]) == 12_006 - 11_000


def test_the_first_complex_nan_wins(run):
    data = np.array([9, complex(1, NAN), 20, complex(NAN, 0), -5], "c8")
    assert [run(name, data) for name in ("argmax", "argmin")] == [1, 1]
    assert str(run("max", data)) == str(data[1])
    assert [run(name, data) for name in ("nanargmax", "nanargmin", "nanmax")] == [2, 4, 20]


def test_a_complex_number_with_one_nan_part_is_skipped_whole(run):
    data = np.array([complex(7, NAN), 2 + 1j, complex(NAN, 7), 4 + 1j], "c8")
    want = {"nansum": 6 + 2j, "nanprod": 7 + 6j, "nanmean": 3 + 1j, "nanvar": 1, "nanmin": 2 + 1j}
    assert {name: run(name, data) for name in want} == want
    assert (run("nansum", data, dtype="i8"), run("nanprod", data, dtype="i8")) == (6, 8)


def test_what_a_mask_hides_cannot_leak(run):
    data = np.array([NAN, 2, INF, 4, -INF, 3e38] * 300, "f4")
    shown = np.array([0, 1, 0, 1, 0, 0] * 300, bool)
    want = {"sum": 1800, "mean": 3, "var": 1, "nanmean": 3, "nanstd": 1, "all": True}
    assert {name: run(name, data, where=shown) for name in want} == pytest.approx(want, rel=1e-6)
    assert run("max", data, where=shown, initial=0) == 4
    shown[0] = True
    assert all(np.isnan(run(name, data, where=shown)) for name in ("sum", "mean", "var"))


@pytest.mark.parametrize("name", ["nansum", "nanmean", "mean", "average", "vecdot", "reduce_hypot"])
def test_long_columns_are_as_accurate_as_rows(lib, name):
    data = np.full((1_000_000, 3), 0.1, "f4")
    extra = {"mean": {"where": data > 0}, "average": {"weights": data}, "vecdot": {"other": data}}
    check_call(lib, name, data, 0, **extra.get(name, {}))


def test_every_variance_survives_a_large_offset(lib, run):
    data = (3e6 + np.tile([0, 2, 4, 6], 1500)).astype("f4")
    gaps = np.where(np.arange(6000) % 12 < 4, NAN, data).astype("f4")
    assert run("nanvar", gaps) == pytest.approx(5, rel=1e-6)
    assert run("var", gaps, where=gaps == gaps) == pytest.approx(5, rel=1e-6)
    assert run("var", data * np.complex64(1 + 1j)) == pytest.approx(10, rel=1e-6)
    assert run("var", data, mean=3e6 + 3) == pytest.approx(5, rel=1e-6)
    if lib.fp64:
        stamps = 2**61 + np.tile([0, 2, 4, 6], 1500)
        assert run("var", stamps, where=gaps == gaps) == pytest.approx(5, rel=1e-14)


def test_dtype_and_a_wider_out_set_the_accumulator(lib):
    lib.need_fp64()
    data = lib.put(np.array([2**40, 1, NAN, 1, 1, -(2**40)] * 8, "f4"))
    assert lib.get(dr.nansum(data, dtype="f8")) == 24
    assert lib.get(dr.nanmean(data, out=lib.put(np.zeros(())))) == 0.6
    assert lib.get(dr.nansum(data * 1j, out=lib.put(np.zeros((), "c16")))) == 24j
    thirds = np.array([0, 1, NAN, 1], "f4")
    assert lib.get(dr.nanvar(lib.put(thirds), dtype="f8")) == pytest.approx(2 / 9, rel=1e-14)


@pytest.mark.parametrize("dtype", ["f2", "bfloat16"])
def test_narrow_floats_count_and_add_in_float32(lib, dtype):
    data = np.full(80_000, 0.25, dtype)
    for name, keywords in (
        ("mean", {"where": data > 0}),
        ("nanmean", {}),
        ("average", {"weights": data * data.dtype.type(4)}),
        ("sum", {}),
        ("logsumexp", {}),
        ("vector_norm", {}),
        ("vecdot", {"other": data}),
    ):
        check_call(lib, name, data, 0, **keywords)


@pytest.mark.parametrize("ord", [2, 3, 0.5, -1, -2, 40])
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_norm_overflows_or_underflows_only_if_its_result_does(run, dtype, ord):
    values = np.array([5, 12j if dtype == "c8" else -12, 13])
    want = np.linalg.norm(values, ord)
    for scale in 2.0**120, 2.0**-120, 2.0**-140:
        got = run("vector_norm", (values * scale).astype(dtype), ord=ord)
        assert got == pytest.approx(want * scale, rel=2e-6, abs=2.0**-148)


def test_hypot_and_logsumexp_at_the_ends_of_the_range(run):
    assert run("reduce_hypot", np.array([5e307, 12e307])) == pytest.approx(13e307, rel=1e-15)
    assert run("reduce_hypot", np.array([15e-324, 20e-324])) == 25e-324
    assert run("reduce_hypot", np.array([NAN, 1, -INF], "f4")) == INF
    assert np.isnan(run("vector_norm", np.array([NAN, 1, -INF], "f4")))
    masked = np.full((2, 4001), -INF, "f4")
    masked[0, -2:] = 700
    assert run("logsumexp", masked, axis=1).tolist() == [np.float32(700 + np.log(2)), -INF]


def test_a_complex_product_keeps_its_exponent(run):
    data = np.array([2.0**100 * 1j] * 6 + [2.0**-100] * 6, "c8")
    assert run("prod", data) == -1


def test_integer_weights_and_factors_do_not_wrap_early(lib):
    prices, amounts = (lib.put(np.array(v, "i4")) for v in ([80_000, 120_000], [60_000, 20_000]))
    assert lib.get(dr.average(prices, weights=amounts)) == 90_000
    assert lib.get(dr.vecdot(prices, amounts, dtype="i8")) == 7_200_000_000
    assert lib.get(dr.linalg.vector_norm(lib.put(np.array([-128, 0], "i1")), ord=1)) == 128


@pytest.mark.parametrize("name", ["nansum", "ptp", "nanmax", "logsumexp", "nanstd"])
def test_out_may_be_a_row_of_the_input(lib, name):
    data = np.random.default_rng(0).standard_normal((50, 50)).astype("f4")
    array, function = lib.put(data), function_named(name)
    want = lib.get(function(array, axis=1))
    function(array, axis=1, out=array[7])
    np.testing.assert_array_equal(lib.get(array)[7], want)


def test_out_may_overlap_the_other_arrays(lib):
    data = np.random.default_rng(0).integers(0, 3, (3000, 40)).astype("f4")
    other, mask = lib.put(data), lib.put(data > 1)
    dr.vecdot(lib.put(data), other, axis=0, out=other[0])
    np.testing.assert_array_equal(lib.get(other)[0], (data * data).sum(axis=0))
    dr.all(lib.put(data == 2), axis=0, where=mask, out=mask[0])
    assert lib.get(mask)[0].all()


@pytest.mark.parametrize("name", ["nanmax", "nanargmin", "ptp"])
def test_only_an_empty_reduced_axis_is_an_error(lib, name):
    array = lib.put(np.ones((4, 0), "f4"))
    assert lib.get(function_named(name)(array, axis=0)).shape == (0,)
    with pytest.raises(ValueError, match="no elements"):
        function_named(name)(array, axis=1)
