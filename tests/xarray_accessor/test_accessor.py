"""`obj.dr` against xarray's own methods: values, types, coordinates and attributes."""

import gc
import weakref

import numpy as np
import pytest
from labelled_fields import OBJECTS, agree, dataset, field, on_device, on_the_host, xr
from xarray.groupers import BinGrouper, SeasonGrouper, UniqueGrouper

SKIPPING = ["sum", "prod", "mean", "var", "std", "min", "max", "median"]
REDUCTIONS = [*SKIPPING, "count", "any", "all"]
WINDOWED = ["sum", "prod", "mean", "var", "std", "min", "max", "count"]
WEIGHTED = ["mean", "sum", "sum_of_weights", "sum_of_squares", "var", "std"]


@on_the_host
@pytest.mark.parametrize("kind", OBJECTS)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(kind, name):
    for dim in None, ..., "time", ["lon", "lat"], []:
        for keywords in [{}, {"keep_attrs": False}] + [{"skipna": False}] * (name in SKIPPING):
            agree(OBJECTS[kind](), lambda x: getattr(x, name)(dim, **keywords))  # noqa: B023


WEIGHTS = np.cos(np.deg2rad(field().lat)).reset_coords(drop=True)
CALLS = {
    "ddof": lambda x: x.std("time", ddof=1),
    "min_count": lambda x: x.sum("time", min_count=33),
    "argmax": lambda x: x.argmax("lat"),
    "argmin with NaN": lambda x: x.argmin("lat", skipna=False),
    "quantile": lambda x: x.quantile(0.3, "time"),
    "quantiles": lambda x: x.quantile([0.1, 0.9], ["lat", "time"], method="nearest"),
    "quantiles with NaN": lambda x: x.quantile([0.5], "lat", skipna=False),
    "cumsum": lambda x: x.cumsum("time"),
    "cumsum with NaN": lambda x: x.cumsum(["lon", "lat"], skipna=False),
    "cumprod": lambda x: x.cumprod("lat"),
    "months": lambda x: x.groupby("time.month").mean(),
    "seasons": lambda x: x.groupby("time.season").max(...),
    "own seasons": lambda x: x.groupby(time=SeasonGrouper(["FMA", "MJJ", "NDJ"])).mean(),
    "labels with gaps": lambda x: x.groupby("phase").std(["time", "lon"], ddof=1),
    "labels of two dimensions": lambda x: x.groupby("region").sum(),
    "medians of two dimensions": lambda x: x.groupby("region").median(),
    "labels as an array": lambda x: x.groupby(field().time.dt.day > 9).count(),
    "bins": lambda x: x.groupby(lat=BinGrouper([-90, -70, 0, 90])).sum(),
    "two labels": lambda x: x.groupby(["phase", "time.month"]).mean(),
    "two groupers": lambda x: x.groupby(phase=UniqueGrouper(), lat=BinGrouper(2)).min(),
    "quantiles of groups": lambda x: x.groupby("time.month").quantile([0.2, 0.7]),
    "quantiles of two labels": lambda x: x.groupby(["phase", "time.month"]).quantile([0.2, 0.7]),
    "quantiles of regions": lambda x: x.groupby("region").quantile([0.2, 0.7]),
    "quantiles of another dimension": lambda x: x.groupby("time.month").quantile([0.2], "lat"),
    "labels as an index": lambda x: x.groupby(xr.IndexVariable("lat", [7, 5, 7, 5])).mean(),
    "groups with min_count": lambda x: x.groupby("time.month").sum(min_count=8),
    "another dimension": lambda x: x.groupby("time.month").mean("lat"),
    "periods": lambda x: x.resample(time="MS").mean(),
    "edges of periods": lambda x: x.resample(time="10D", closed="right", label="right").sum(),
    "medians of periods": lambda x: x.resample({"time": "MS"}).median(),
    "window": lambda x: x.rolling(time=4, min_periods=2, center=True).mean(),
    "long window": lambda x: x.rolling(time=40, min_periods=1).std(ddof=1),
    "area": lambda x: x.rolling(time=3, lat=2, min_periods=3, center={"time": True}).mean(),
    "weighted": lambda x: x.weighted(WEIGHTS).mean(["lat", "lon"]),
    "weighted spread": lambda x: x.weighted(WEIGHTS).std("lat"),
}


@on_the_host
@pytest.mark.parametrize("kind", OBJECTS)
@pytest.mark.parametrize("label", CALLS)
def test_calls(kind, label):
    obj = OBJECTS[kind]()
    # xarray itself fails for the others.
    if kind == "dataset" and label == "weighted":
        obj = obj[["warmth", "flag", "still"]]
    elif kind == "dataset" and ("quantile" in label or label == "long window"):
        obj = obj.drop_vars("flag")
    agree(obj, CALLS[label])


@on_the_host
@pytest.mark.parametrize("kind", OBJECTS)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_reduction_of_groups(kind, name):
    agree(OBJECTS[kind](), lambda x: getattr(x.groupby("phase"), name)())
    agree(OBJECTS[kind](), lambda x: getattr(x.resample(time="MS"), name)())


@on_the_host
@pytest.mark.parametrize("name", WINDOWED)
def test_every_reduction_of_windows(name):
    for keywords in {"time": 3}, {"time": 6, "center": True, "min_periods": 1}:
        agree(field(), lambda x: getattr(x.rolling(**keywords), name)())  # noqa: B023
    if name not in ("var", "std"):
        agree(field(), lambda x: getattr(x.rolling(time=3, lon=2, min_periods=4), name)())


@on_the_host
@pytest.mark.parametrize("name", WEIGHTED)
def test_every_weighted_reduction(name):
    members = xr.DataArray([1, 0, 2], {"member": list("xyz")}, "member")
    for weights in WEIGHTS, WEIGHTS[:0:-1], WEIGHTS * members:
        for keywords in [{}, {"dim": "lat"}] + [{"dim": "lat", "skipna": False}] * (
            name != "sum_of_weights"
        ):
            agree(field(), lambda x: getattr(x.weighted(weights), name)(**keywords))  # noqa: B023


@on_the_host
def test_stats_are_the_single_reductions():
    for obj in field(), dataset()[["warmth", "whole"]]:
        found = obj.dr.stats(["max", "count", "std"], "time")
        for name, got in found._asdict().items():
            xr.testing.assert_allclose(got, getattr(obj, name)("time"))
            assert got.attrs == obj.attrs


@on_the_host
@pytest.mark.parametrize("name", ["mean", "max", "count"])
def test_times_and_text_are_left_to_xarray(name):
    x = field().isel(lat=0, lon=0, drop=True)
    obj = xr.Dataset(
        {"x": x, "when": x.time.variable.to_base_variable(), "word": x.astype(str).astype(object)}
    )
    for chosen in lambda x: x, lambda x: x.groupby("time.month"):
        wanted = getattr(chosen(obj), name)("time")
        xr.testing.assert_allclose(getattr(chosen(obj.dr), name)("time"), wanted)


@on_the_host
def test_indices_and_weights_of_times():
    x = field().isel(lat=0, lon=0, drop=True)
    obj = xr.Dataset({"x": x.fillna(0), "when": x.time.variable.to_base_variable()[::-1]})
    for own in obj, obj.when:
        agree(own, lambda x: x.argmin("time", skipna=False))
        agree(own, lambda x: x.weighted(obj.x).sum_of_weights("time"))


@on_the_host
def test_a_vectors_index_needs_no_name():
    assert xr.DataArray([1.0, 5.0, np.nan], dims="t").dr.argmax() == 1


@on_the_host
@pytest.mark.parametrize("dtype", [object, np.longdouble])
def test_numbers_without_a_kernel_are_left_to_xarray(dtype):
    x = field().isel(lat=0, drop=True).fillna(1).astype(dtype)
    for call in (
        lambda x: x.mean("time"),
        lambda x: x.cumsum("time"),
        lambda x: x.groupby("time.month").sum(),
        lambda x: x.weighted(field().time.dt.day).mean("time"),
    ):
        got, wanted = call(x.dr), call(x)
        assert got.dtype == wanted.dtype
        xr.testing.assert_allclose(got.astype(float), wanted.astype(float))


@on_the_host
def test_data_may_have_quantiles_already():
    agree(field().quantile([0.2, 0.7], "lon"), CALLS["months"])


@on_the_host
@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_that_cancel_or_hide_an_infinity(name):
    cases = ([1.0, 2, 4], [1.0, -1, 0]), ([1, 2, 4], [0.0, 0, 0]), ([np.inf, 1, 2], [0.0, 1, 1])
    for values, given in cases[: 3 if name in ("sum", "mean") else 2]:
        weights = xr.DataArray(given, dims="t")
        with np.errstate(invalid="ignore"):
            agree(xr.DataArray(values, dims="t"), lambda x: getattr(x.weighted(weights), name)())  # noqa: B023


@pytest.mark.parametrize("label", ["months", "periods"])
def test_a_dataset_on_a_device_may_have_variables_without_time(lib, label):
    if lib.module == "torch":
        pytest.skip("xarray holds no tensors")
    obj = dataset()[["warmth", "still"]].astype("f4")
    got = CALLS[label](obj.copy(data={name: lib.put(x.data) for name, x in obj.items()}).dr)
    assert {type(x.data) for x in got.values()} == {lib.xp.ndarray}
    fetched = got.copy(data={name: lib.get(x.data) for name, x in got.items()})
    xr.testing.assert_allclose(fetched, CALLS[label](obj))


@pytest.mark.parametrize(
    "label",
    [
        "min_count",
        "quantile",
        "cumsum",
        "months",
        "periods",
        "medians of periods",
        "quantiles of groups",
        "window",
        "area",
        "weighted",
        "weighted spread",
    ],
)
def test_data_stay_on_their_device(lib, label):
    if lib.module == "torch":
        pytest.skip("xarray holds no tensors")

    def fetch(data):
        assert type(data) is lib.xp.ndarray
        return lib.get(data)

    agree(field("f4"), CALLS[label], lambda x: x.copy(data=lib.put(x.data)), fetch)


@on_the_host
@pytest.mark.parametrize("label", CALLS)
def test_dask_data_stay_lazy(label):
    dask = pytest.importorskip("dask")

    def fetch(data):
        return data.compute(scheduler="sync")

    def refuse(*_, **__):
        raise AssertionError("it was computed")

    def chunked(x):
        return x.copy(data=x.chunk(time=7, lat=3).data)

    with dask.config.set(scheduler=refuse):
        agree(field(), CALLS[label], chunked, fetch)


@on_the_host
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.mean("tiem"), ValueError, "not among"),
        (lambda x: x.argmax(["lat", "lon"]), TypeError, "name of one dimension"),
        (lambda x: x.argmax(), TypeError, "name of one dimension"),
        (lambda x: x.stats(["max", "argmax"]), TypeError, "argmax needs the name"),
        (lambda _: dataset().astype(np.longdouble).dr.stats("max"), TypeError, "not support"),
        (lambda x: x.groupby(np.array([0, 0, 1, 1])), TypeError, "must be a DataArray"),
        (lambda x: x.groupby([0, 0, 1, 1]), KeyError, "0"),
        (lambda x: x.groupby("nothing"), KeyError, "nothing"),
        (lambda x: x.groupby(field().time[:5]), ValueError, "align"),
        (lambda x: x.groupby(field().phase * np.nan), ValueError, "group"),
        (lambda x: x.groupby("region").mean("lat"), NotImplementedError, "all of the labels"),
        (lambda x: x.groupby(time=SeasonGrouper(["JFM", "FMA"])), NotImplementedError, "overlap"),
        (lambda x: x.resample(time="MS", lat="D"), ValueError, "one dimension"),
        (lambda x: x.rolling(time=0), ValueError, "at least 1"),
        (lambda x: x.rolling(time=2, lat=2).var(), NotImplementedError, "one dimension"),
        (lambda x: x.weighted(WEIGHTS.where(WEIGHTS > 0.6)), ValueError, "missing values"),
        (lambda x: x.weighted([1, 2, 3, 4]), ValueError, "DataArray"),
        (lambda x: x.quantile(50), ValueError, "range"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(field().dr)


@pytest.mark.parametrize(("code", "value"), [("u1", 200), ("i1", -100), ("i4", 2**30)])
def test_weighted_integers_do_not_wrap(lib, code, value):
    x, weights = (xr.DataArray(np.full(3, v, code), dims="t") for v in (value, 100))
    if lib.module == "torch":
        pytest.skip("xarray holds no tensors")
    assert lib.get(x.copy(data=lib.put(x.data)).dr.weighted(weights).sum().data) == 300 * value


@on_the_host
@pytest.mark.parametrize("lazy", [False, True])
def test_float16_does_not_overflow_on_the_way(lazy):
    x = xr.DataArray(np.float16([[-6e4, 6e4]] * 2), dims=["y", "t"])
    x = x.chunk(y=1) if lazy and pytest.importorskip("dask") else x
    weighted = x.dr.weighted(xr.DataArray(np.float16([8, 8]), dims="t"))
    spread, mean = weighted.std(), abs(x).dr.rolling(y=2, t=2).mean()[1, 1]
    assert (spread, spread.dtype, mean, mean.dtype) == (6e4, "f2", 6e4, "f2")
    assert weighted.sum() == x.dr.rolling(y=2, t=2).sum()[1, 1] == 0


@on_the_host
@pytest.mark.parametrize("name", ["mean", "count", "median"])
def test_positions_in_no_group_are_dropped_by_another_dimensions_reduction(name):
    zones = np.array([[np.nan] * 3, [1, np.nan, 2], [2, 1, 1], [1, 1, 2]])
    obj = dataset().drop_vars("region").assign_coords(zone=(("lat", "lon"), zones))
    agree(obj, lambda x: getattr(x.groupby("phase"), name)("lon"))
    agree(obj, lambda x: getattr(x.groupby(lat=BinGrouper([-30, 0, 30])), name)("lon"))
    agree(obj, lambda x: getattr(x.groupby("zone"), name)("time"))
    # xarray's own result for a DataArray has coordinates that are longer than its data.
    alone, within = (getattr(x.dr.groupby("phase"), name)("lon") for x in (obj.warmth, obj))
    xr.testing.assert_identical(alone, within.warmth)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: x.interp, r"no `obj.dr.interp`. Use xarray's own, `obj.interp`"),
        (lambda x: x.groupby("phase").first, r"`obj.groupby\(...\).first`"),
        (lambda x: x.resample(time="MS").ffill, r"`obj.resample\(...\).ffill`"),
        (lambda x: x.rolling(time=2).construct, r"`obj.rolling\(...\).construct`"),
        (lambda x: x.coarsen(time=2).reduce, r"`obj.coarsen\(...\).reduce`"),
        (lambda x: x.weighted(WEIGHTS).maen, "has no attribute 'maen'"),
    ],
)
@on_the_host
def test_a_lacking_method_names_xarrays(call, words):
    for obj in field(), dataset():
        with pytest.raises(AttributeError, match=words):
            call(obj.dr)


def test_results_come_back_to_numpy(lib):
    x = field("f4").assign_coords(area=WEIGHTS.astype("f4"))
    there = on_device(lib, x).assign_coords(area=on_device(lib, x.area.variable))
    for got, wanted in (there, x), (there.to_dataset(), x.to_dataset()):
        xr.testing.assert_identical(got.dr.as_numpy(), wanted)
    assert type(there.dr.as_numpy().area.data) is np.ndarray
    assert type(there.area.data) is lib.xp.ndarray


@on_the_host
def test_the_accessor_keeps_no_data_alive():
    gc.disable()
    try:
        x = xr.DataArray(np.ones(3), dims="t")
        data = weakref.ref(x.data)
        assert x.dr.sum() == 3
        del x
        assert data() is None
    finally:
        gc.enable()
