"""idxmin and idxmax, against xarray's."""

import numpy as np
import pytest
from labelled_fields import dataset, field, lazily, on_device, on_the_host, plainly, same, xr

CASES = {
    "dates": lambda x: (x, "time", {}),
    "floats": lambda x: (x, "lat", {"keep_attrs": False}),
    "with NaN": lambda x: (x, "time", {"skipna": False}),
    "integers as labels": lambda x: (x.assign_coords(time=np.arange(40)[::-1]), "time", {}),
    "a fill value": lambda x: (x.assign_coords(time=np.arange(40)), "time", {"fill_value": -9}),
    "text as labels": lambda x: (x.assign_coords(lon=list("uvw")), "lon", {}),
    "ties of integers": lambda x: (
        x.fillna(0).astype("i1").assign_coords(lon=[5, 6, 7]),
        "lon",
        {},
    ),
    "a Dataset": lambda _: (dataset()[["warmth", "whole", "flag"]], "time", {"keep_attrs": False}),
    "a vector": lambda x: (x[0, :, 0], None, {}),
    "a vector of NaN": lambda x: (x[1, :, 2], None, {}),
}


@on_the_host
@pytest.mark.parametrize("name", ["idxmin", "idxmax"])
@pytest.mark.parametrize("label", CASES)
def test_labels(name, label):
    obj, dim, keywords = CASES[label](field())
    wanted = plainly(lambda x: getattr(x, name)(dim, **keywords), obj)
    same(getattr(obj.dr, name)(dim, **keywords), wanted)
    if name == "idxmax":
        same(lazily(lambda x: x.dr.idxmax(dim, **keywords), obj), wanted)


@on_the_host
def test_times_as_data_and_other_calendars():
    x = field()
    dates = x.time.copy(data=x.time.data[::-1])
    same(dates.dr.idxmin(), dates.idxmin())
    pytest.importorskip("cftime")
    x = x.assign_coords(time=xr.date_range("0001-01-01", periods=40, calendar="noleap"))
    xr.testing.assert_identical(x.dr.idxmax("time"), x.idxmax("time"))


def test_numbers_stay_on_the_device_and_dates_come_to_the_host(lib):
    x = field("f4").assign_coords(lat=np.float32([1, 2, 4, 8]))
    there = on_device(lib, x)
    for dim, kind in ("lat", lib.xp.ndarray), ("time", np.ndarray):
        got = there.dr.idxmax(dim)
        assert type(got.data) is kind
        same(got.dr.as_numpy(), x.idxmax(dim))


@on_the_host
def test_bad_input():
    with pytest.raises(KeyError, match="needs a coordinate along 'lon'"):
        field().dr.idxmax("lon")
    with pytest.raises(TypeError, match="idxmin needs the name of one dimension"):
        field().dr.idxmin()
    with pytest.raises(ValueError, match="empty"):
        field()[:0].dr.idxmin("lat")
