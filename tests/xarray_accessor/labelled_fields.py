"""Labelled data with gaps, and the comparison of `obj.dr` with xarray's own methods."""

import warnings

import numpy as np
import pytest

xr = pytest.importorskip("xarray")

import dpreduce.xarray  # noqa: E402, F401

on_the_host = pytest.mark.backend("host")


def field(dtype="f8"):
    rng = np.random.default_rng(0)
    values = rng.normal(1, 0.5, (4, 40, 3))
    values[rng.random(values.shape) < 0.2] = values[1, :, 2] = np.nan
    # No day lies in March.
    days = xr.date_range("2001-01-05", periods=60, freq="3D")
    time = days[days.month != 3][:40]
    coords = {
        "time": ("time", time, {"axis": "T"}),
        "lat": ("lat", [-60.0, -20, 20, 60], {"units": "degrees"}),
        "height": 2,
        "phase": ("time", np.where(np.arange(40) % 7, np.arange(40) % 3, np.nan), {"kind": "code"}),
        "region": (("lat", "lon"), np.array(list("abcabbccabca")).reshape(4, 3)),
    }
    dims = "lat", "time", "lon"
    return xr.DataArray(values.astype(dtype), coords, dims, "warmth", {"units": "K"})


def dataset():
    x = field()
    others = {
        "whole": (x.fillna(0) * 9).astype("i4").isel(lon=0, drop=True).T.variable,
        "flag": (x > 1).variable,
        "still": x.isel(time=0, drop=True).variable,
        "number": ((), 3.0, {"a": 1}),
    }
    return xr.Dataset({"warmth": x, **others}, attrs={"title": "a test"})


OBJECTS = {"array": field, "dataset": dataset}


def agree(obj, call, place=lambda x: x, fetch=np.asarray):
    """`call` takes the object, or its accessor. xarray's accelerators vary in their corners."""
    plain = {"use_flox": False, "use_bottleneck": False, "use_numbagg": False}
    with warnings.catch_warnings(), xr.set_options(**plain):
        warnings.simplefilter("ignore")
        wanted = call(obj)
    got = call(place(obj).dr)
    got = got.copy(data=fetch(got.data)) if isinstance(got, xr.DataArray) else got.compute()
    single = isinstance(obj, xr.DataArray) and obj.dtype == "f4"
    xr.testing.assert_allclose(
        got, wanted, rtol=2e-5 if single else 1e-11, atol=1e-6 * single + 1e-13
    )
    xr.testing.assert_identical(xr.zeros_like(got), xr.zeros_like(wanted))
    if isinstance(obj, xr.Dataset):
        assert dict(got.dtypes) == dict(wanted.dtypes)
    else:
        assert got.dtype == wanted.dtype or single


def same(got, wanted, rtol=1e-10, atol=1e-13):
    """In values, types, dimensions, names, coordinates and attributes."""
    assert type(got) is type(wanted)
    got, wanted = got.compute(scheduler="sync"), wanted.compute(scheduler="sync")
    xr.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)
    if isinstance(got, xr.DataArray):
        assert got.dtype == wanted.dtype
        xr.testing.assert_identical(got.copy(data=wanted.data), wanted)
    else:
        assert dict(got.dtypes) == dict(wanted.dtypes)
        xr.testing.assert_identical(got.copy(data={k: x.data for k, x in wanted.items()}), wanted)


def plainly(call, *args, **keywords):
    """xarray's own result. It may change its operands, so it gets copies."""
    plain = {"use_flox": False, "use_bottleneck": False, "use_numbagg": False}
    with warnings.catch_warnings(), xr.set_options(**plain):
        warnings.simplefilter("ignore")
        return call(*(x.copy() for x in args), **keywords)


def lazily(call, *args):
    """With the arguments in chunks. The call itself may compute nothing."""
    dask = pytest.importorskip("dask")

    def refuse(*_, **__):
        raise AssertionError("it was computed")

    def chunked(x):
        own = {name: n for name, n in {"time": 15, "lat": 3}.items() if name in x.dims}
        return x.chunk(own).assign_coords(x.coords)

    with dask.config.set(scheduler=refuse):
        found = call(*map(chunked, args))
    assert found.chunks or not found.dims
    return found


def on_device(lib, x):
    if lib.module == "torch":
        pytest.skip("xarray holds no tensors")
    return x.copy(data=lib.put(x.data))


def from_device(lib, x):
    assert type(x.data) is lib.xp.ndarray
    return x.dr.as_numpy()
