"""stats: each field is what the single function gives."""

import pickle

import numpy as np
import pytest
from calls import ALL_DTYPES, CPU, every_setting, sample, swapped
from oracle import check
from stats_calls import MIXES, check_stats, with_gaps

import dpreduce as dr
from dpreduce._core.options import override
from dpreduce._plans.reduce.fields import FIELDS

WITHOUT_INDICES = [name for name in FIELDS if "arg" not in name]


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_type(lib, dtype, mix):
    names = [name for name in MIXES[mix] if (name, dtype) != ("ptp", "b1")]
    if lib.backend == "sycl" and dtype[0] == "c":
        names = names[:2]  # each has a kernel of its own to build
    for shape, axis in ((37, 1003), 1), ((1003, 37), 0), ((700, 5), 1), ((45, 67), None):
        check_stats(lib, with_gaps(dtype, shape), names, axis, ddof=1)


@pytest.mark.parametrize(
    ("mix", "dtype", "masked"),
    [
        *[(mix, dtype, False) for mix in MIXES for dtype in ("f4", "f8")],
        *[("summary", dtype, False) for dtype in ("f2", "bfloat16")],
        *[("census", dtype, True) for dtype in ("f4", "f8", "i2", "u8")],
    ],
)
def test_every_strategy_and_finish(request, lib, mix, dtype, masked):
    if (
        lib.backend == "sycl"
        and dtype not in ("f4", "i2")
        and not request.config.getoption("--every-kernel")
    ):
        pytest.skip("needs --every-kernel")
    for shape, axis, lines in ((5, 2304), 1, "parallel"), ((300, 24), 0, "perpendicular"):
        data = with_gaps(dtype, shape)
        where = np.random.default_rng(2).random(shape) < 0.5 if masked else True
        array = lib.put(data)
        for setting in every_setting(lib, "stats", lines):
            with override(**setting):
                check_stats(lib, data, MIXES[mix], axis, where=where, array=array)


@pytest.mark.parametrize("name", FIELDS)
def test_each_field_alone_and_in_any_order(lib, name):
    data = with_gaps("f4", (9, 40))
    check_stats(lib, data, [name], 1, keepdims=True)
    check_stats(
        lib, data, [name, *(other for other in ("max", "nansum", "sum") if other != name)], 0
    )


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_views_and_several_axes(lib, dtype):
    data = sample("sum", dtype, (6, 10, 33))
    views = [data.transpose(2, 0, 1), data[:, ::3, 1:], np.broadcast_to(data[:1], data.shape)]
    for view in (*views, data[::-1, :, ::-2], swapped(data)):
        if lib.can_hold(view):
            for axis in 0, 2, None:
                check_stats(lib, view, FIELDS, axis)
            for axis in (0, 2), ():
                check_stats(lib, view, WITHOUT_INDICES, axis)


@pytest.mark.parametrize("mix", MIXES)
def test_special_values(lib, mix):
    inf = np.inf
    rows = [[inf, 1, 2], [inf, -inf, 0], [-inf] * 3, [np.nan, -inf, np.nan], [3e38, -3e38, 1e-40]]
    names = [name for name in MIXES[mix] if not name.endswith(("var", "std"))]
    for repeats in 1, 300:
        check_stats(lib, np.tile(np.array(rows, "f4"), repeats), names, 1)
        check_stats(lib, np.tile(np.array(rows[:4], "f4"), repeats), MIXES[mix], 1)


def test_integers_stay_exact(lib):
    data = np.array([2**62 + 1, 2**62 + 3, -(2**63), 2**63 - 1])
    where = np.array([True, True, False, False])
    got = dr.stats(lib.put(data), ["var", "min", "argmax"], where=lib.put(where))
    assert [lib.get(field) for field in got] == [1 if lib.fp64 else 0, 2**62 + 1, 1]
    # The only element that counts is as bad as can be.
    assert lib.get(dr.stats(lib.put(data), "argmax", where=[0, 0, 1, 0]).argmax) == 2


@pytest.mark.backend("host", "sycl")
@pytest.mark.parametrize("dtype", ["i4", "u2"])
def test_without_fp64_integers_are_averaged_in_float32(lib, dtype):
    data = sample("sum", dtype, (40, 300))
    with override(device=CPU._replace(fp64=False)):
        got = dr.stats(lib.put(data), ["sum", "mean", "std", "max"], 1)
    for name, field in got._asdict().items():
        check(lib.get(field), name, data, 1, result="f4" if name in ("mean", "std") else None)


def test_empty_slices(lib):
    check_stats(lib, np.ones((3, 0), "f4"), ["sum", "mean", "nanstd", "count_nonzero"], 1)
    check_stats(lib, np.ones((0, 3), "f4"), FIELDS, 1)
    array, where = lib.put(np.ones((2, 3), "f4")), [[True], [False]]
    got = dr.stats(array, ["sum", "mean", "nanmax"], 1, where=where)
    np.testing.assert_array_equal([lib.get(x) for x in got], [[3, 0], [1, np.nan], [1, np.nan]])
    for source, name in (
        (array, "min"),
        (array, "nanargmax"),
        (array > 0, "nanmax"),
        (array * 1j, "ptp"),
    ):
        with pytest.raises(ValueError, match=f"slice empty, which has no {name}"):
            dr.stats(source, ["mean", name], 1, where=where)


@pytest.mark.parametrize(
    ("names", "keywords", "error", "cause"),
    [
        (["min", "median"], {}, ValueError, "unknown statistic 'median'; choose from sum, mean"),
        ([], {}, ValueError, "no statistic is named"),
        (["min", "min"], {}, ValueError, "twice"),
        (0, {}, TypeError, "must list the statistics"),
        (["argmax"], {"axis": (0, 1)}, TypeError, "one integer axis"),
        (["nanargmin"], {"axis": 0}, ValueError, "All-NaN slice"),
        (["var"], {"ddof": None}, TypeError, "ddof must be"),
    ],
)
def test_bad_requests(lib, names, keywords, error, cause):
    with pytest.raises(error, match=cause):
        dr.stats(lib.put(np.array([[1, np.nan]], "f4")), names, **keywords)


def test_the_result_is_a_named_tuple_that_pickles():
    got = dr.stats([1.0, 3.0], ("max", "mean"))
    assert (got.max, got[1], type(got.mean)) == (3, 2, np.float64)
    assert pickle.loads(pickle.dumps(got))._asdict() == {"max": 3, "mean": 2}
    assert dr.explain(dr.stats, [1.0], ["min", "var"]).kernel.startswith("summary")
