"""polyfit of degree 1, against xarray's."""

import numpy as np
import pytest
from labelled_fields import (
    dataset,
    field,
    from_device,
    lazily,
    on_device,
    on_the_host,
    plainly,
    same,
    xr,
)

CASES = {
    "dates": lambda x: (x, "time"),
    "dates in seconds": lambda x: (x.assign_coords(time=x.time.data.astype("M8[s]")), "time"),
    "unsorted": lambda x: (x.isel(time=np.arange(40) * 7 % 40).T, "time"),
    "durations": lambda x: (x.assign_coords(time=(x.time - x.time[0]).data), "time"),
    "no coordinate": lambda x: (x.drop_vars("time"), "time"),
    "another coordinate": lambda x: (x.assign_coords(day=x.time.dt.day), "day"),
    "integers": lambda x: ((x.fillna(0) * 50).astype("u1"), "lat"),
    "float32": lambda x: (x.astype("f4") + 10_000, "time"),
    "a vector": lambda x: (x[0, :, 0], "time"),
    "a Dataset": lambda _: (dataset(), "time"),
}


@on_the_host
@pytest.mark.parametrize("label", CASES)
def test_coefficients(label):
    obj, dim = CASES[label](field())
    wanted = plainly(lambda x: x.polyfit(dim, 1), obj)
    least = 1e-12 if dim == "lat" else 1e-30  # a slope per nanosecond is tiny
    same(obj.dr.polyfit(dim, 1), wanted, 1e-6, least)
    same(lazily(lambda x: x.dr.polyfit(dim, 1), obj), wanted, 1e-6, least)


@on_the_host
@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_other_calendars(calendar):
    pytest.importorskip("cftime")
    time = xr.date_range("1850-01-01", periods=40, freq="MS", calendar=calendar)
    x = field().assign_coords(time=time)
    same(x.dr.polyfit("time", 1), plainly(lambda x: x.polyfit("time", 1), x), 1e-8, 1e-30)


@on_the_host
def test_dates_with_a_time_zone():
    x = field()
    zoned = x.assign_coords(time=x.indexes["time"].tz_localize("UTC").tz_convert("Asia/Tokyo"))
    same(zoned.dr.polyfit("time", 1), x.dr.polyfit("time", 1), atol=0)


@on_the_host
def test_a_line_needs_two_places_and_with_skipna_false_no_gap():
    x = xr.DataArray([[1, 3, 5], [1, np.nan, 5], [np.nan, 2, np.nan]], dims=["row", "t"])
    nothing = [np.nan] * 2
    for skipna, lines in (None, [[2, 1], [2, 1], nothing]), (False, [[2, 1], nothing, nothing]):
        np.testing.assert_allclose(x.dr.polyfit("t", 1, skipna).polyfit_coefficients.T, lines)


def test_a_small_trend_of_float32_on_each_device(lib):
    rng = np.random.default_rng(0)
    values = 1e5 + np.arange(3000)[:, None] * 1e-3 + rng.normal(0, 1, (3000, 5))
    values[rng.random(values.shape) < 0.2] = values[:2000, 0] = np.nan
    time = xr.date_range("2020-01-01", periods=3000)
    x = xr.DataArray(values.astype("f4"), {"time": time}, ["time", "place"])
    got = from_device(lib, on_device(lib, x).dr.polyfit("time", 1).polyfit_coefficients)
    wanted = plainly(lambda x: x.polyfit("time", 1), x).polyfit_coefficients
    np.testing.assert_allclose(got, wanted, 1e-7 if lib.fp64 else 1e-4)


@on_the_host
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.dr.polyfit("time", 2), NotImplementedError, "obj.polyfit"),
        (lambda x: x.dr.polyfit("time", 1, full=True), NotImplementedError, "obj.polyfit"),
        (lambda x: x.dr.polyfit("time", 1, weights=1), TypeError, "weights"),
        (lambda x: x.dr.polyfit("tiem", 1), ValueError, "neither a coordinate"),
        (lambda x: x.to_dataset().assign(t=x.time).dr.polyfit("time", 1), TypeError, "'t' holds"),
        (lambda x: x.dr.polyfit("region", 1), ValueError, "one dimension"),
        (lambda x: x.dr.polyfit("phase", 1), ValueError, "missing values"),
        (lambda x: x.assign_coords(lon=list("uvw")).dr.polyfit("lon", 1), TypeError, "numbers or"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(field())
