"""DataArrays and Datasets as the arguments of a fused function."""

import contextlib
import dataclasses

import numpy as np
import pytest
from labelled_fields import dataset, field, from_device, on_device, on_the_host, plainly, same, xr

import dpreduce as dr

FUNCTIONS = {
    "arithmetic": lambda x: abs(x - 1) * x.transpose() + x.lat,
    "ufuncs": lambda x: np.exp(-x).clip(0.2, 0.5),
    "masks": lambda x: x.where(x > 1).fillna(-1),
    "xarray's reductions": lambda x: (x - x.mean("time")) / x.std("time"),
    "a number": lambda x: (x * x).dr.sum(),
    "selections": lambda x: x.sel(lat=[60, -20]).diff("time") * 2,
    "alignment": lambda x: x.isel(time=slice(5, None)) + x.isel(time=slice(20)),
    "groups": lambda x: ((g := (2 * x).dr.groupby("time.month")) - g.mean()) ** 2,
    "windows": lambda x: (x + 1).dr.rolling_exp(time=4).sum().dr.coarsen(time=2).max(),
    "a correlation": lambda x: (x + 1).dr.corr(field()[0, :, 0].reset_coords(drop=True), "time"),
    "a trend": lambda x: (x + 1).dr.polyfit("time", 1),
    "labels": lambda x: (-x).dr.idxmax("time"),
}


def holds_real_arrays(obj):
    arrays = obj.values() if isinstance(obj, xr.Dataset) else [obj]
    return all(type(x.data) is np.ndarray for x in arrays)


@on_the_host
@pytest.mark.parametrize("label", FUNCTIONS)
def test_results_keep_their_labels(label):
    for obj in field(), dataset()[["warmth", "whole"]]:
        got = dr.fuse(FUNCTIONS[label])(obj)
        assert holds_real_arrays(got) and holds_real_arrays(obj)
        same(got, plainly(FUNCTIONS[label], obj))


@on_the_host
def test_a_chain_is_one_kernel_that_stores_only_its_result():
    inner = dr.fuse(lambda x, y: (x - y.T).where(x > 1) ** 2)
    plan = dr.explain(dr.fuse(lambda x, y: inner(x, y).dr.mean("time")), field(), field())
    assert len(plan.steps) == len(plan.kernels) == str(plan).count("stores") == 1


def test_data_stay_on_their_device(lib):
    def function(x):
        return (abs(x - 1) * x.T).dr.max("time")

    x = on_device(lib, field("f4"))
    same(from_device(lib, dr.fuse(function)(x)), function(field("f4")), 1e-6)
    assert len(dr.explain(dr.fuse(function), x).kernels) == 1


@on_the_host
def test_objects_in_containers():
    @dataclasses.dataclass
    class Result:
        total: object

    @dr.fuse
    def function(given, again):
        assert given["x"] is again
        return Result(given["x"] + given["others"][0]), [again, again.variable * 2]

    x = field()
    given = {"x": x, "others": (x.variable,)}
    result, (itself, twice) = function(given, again=x)
    assert itself is x is given["x"] and given["others"][0] is x.variable
    assert holds_real_arrays(result.total) and holds_real_arrays(twice)
    same(result.total, x + x)


@on_the_host
@pytest.mark.parametrize("fails", [False, True])
def test_changes_to_arguments_last(fails):
    def change(obj, x):
        obj["twice"] = obj.warmth * 2
        obj["whole"] += 1
        del obj["flag"]
        x[0] = 5
        x.attrs["units"], x.name, x.coords["lon"] = "C", "changed", [1, 2, 3]
        if fails:
            raise ZeroDivisionError

    got, wanted = (dataset(), field()), (dataset(), field())
    for function, arguments in (dr.fuse(change), got), (change, wanted):
        with pytest.raises(ZeroDivisionError) if fails else contextlib.nullcontext():
            function(*arguments)
    for own, other in zip(got, wanted, strict=True):
        assert holds_real_arrays(own)
        same(own, other)


@on_the_host
def test_explain_changes_nothing():
    def change(obj):
        obj["whole"] += 1
        obj["twice"] = obj.warmth * 2

    obj = dataset()
    assert dr.explain(dr.fuse(change), obj).kernels
    same(obj, dataset())


@on_the_host
def test_text_times_indexes_and_files(tmp_path):
    obj = dataset().reset_coords("region").assign(when=field().time.variable.to_base_variable())
    function = dr.fuse(lambda x: x.warmth.where((x.region == "a") & (x.when.dt.day > 9)))
    same(function(obj), function.__wrapped__(obj))
    same(dr.fuse(np.cos)(obj.lat), np.cos(obj.lat))
    pytest.importorskip("netCDF4")
    obj.to_netcdf(tmp_path / "field.nc")
    with xr.open_dataset(tmp_path / "field.nc") as stored:
        np.testing.assert_array_equal(function(stored), function(obj))


@on_the_host
def test_dask_data_are_sent_to_map_blocks():
    pytest.importorskip("dask")
    function = dr.fuse(lambda x: abs(x - 1) * 2)
    lazy = field().chunk(time=7)
    for given in lazy, lazy.to_dataset(), [lazy], lazy.data:
        with pytest.raises(TypeError, match="map_blocks"):
            function(given)
    same(xr.map_blocks(function, lazy), function(field()))
    np.testing.assert_array_equal(lazy.data.map_blocks(function), function(field()))
