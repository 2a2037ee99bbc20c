"""coarsen, against xarray's."""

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

NAMES = ["sum", "prod", "mean", "var", "std", "min", "max", "median", "count", "any", "all"]
CALLS = {
    "two dimensions": lambda x: x.coarsen(time=5, lat=2).mean(),
    "trimmed": lambda x: x.coarsen({"time": 7, "lon": 2}, "trim", "right").sum(),
    "padded": lambda x: x.coarsen(time=7, lat=3, boundary="pad").max(),
    "each its own way": lambda x: x.coarsen(
        {"time": 9, "lat": 3}, {"time": "pad", "lat": "trim"}, {"time": "right", "lat": "left"}
    ).count(),
    "other coordinates": lambda x: x.coarsen(time=4, coord_func={"time": "min"}).median(),
    "no attributes": lambda x: x.coarsen(lat=4, coord_func="max").sum(keep_attrs=False),
    "blocks of one": lambda x: x.coarsen(lon=1).min(),
    "no whole block": lambda x: x.coarsen(lon=5, boundary="trim").sum(),
}


def plain_field(dtype="f8"):
    return field(dtype).drop_vars("region")


@on_the_host
@pytest.mark.parametrize("name", NAMES)
def test_every_reduction(name):
    def call(x):
        return getattr(x.coarsen(time=4, lat=2), name)()

    obj = dataset().drop_vars("region")
    same(call(obj.dr), plainly(call, obj))


@on_the_host
@pytest.mark.parametrize("label", CALLS)
def test_calls(label):
    for obj in plain_field(), dataset().drop_vars(["region", "flag"]):
        wanted = plainly(CALLS[label], obj)
        same(CALLS[label](obj.dr), wanted)
        same(lazily(lambda x: CALLS[label](x.dr), obj), wanted)


@on_the_host
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("std", {"ddof": 1, "skipna": False}),
        ("sum", {"min_count": 4}),
        ("quantile", {"q": [0.2, 0.5]}),
    ],
)
def test_keywords_that_xarray_takes_only_after_construct(name, keywords):
    def call(x):
        return getattr(x.dr.coarsen(time=4), name)(**keywords)

    x = plain_field().drop_vars(["time", "phase"])
    blocks = x.coarsen(time=4).construct(time=("time", "within"))
    wanted = plainly(lambda x: getattr(x, name)(dim="within", **keywords), blocks)
    same(call(x), wanted)
    same(lazily(call, x), wanted)


@on_the_host
def test_times_as_data_and_other_calendars():
    obj = xr.Dataset({"x": plain_field(), "when": field().time.variable.to_base_variable()})
    same(obj.dr.coarsen(time=4).max(), plainly(lambda x: x.coarsen(time=4).max(), obj))
    pytest.importorskip("cftime")
    x = obj.x.assign_coords(time=xr.date_range("0001-01-01", periods=40, calendar="noleap"))
    same(x.dr.coarsen(time=4).mean(), plainly(lambda x: x.coarsen(time=4).mean(), x))


@pytest.mark.parametrize("label", ["two dimensions", "trimmed", "padded"])
def test_data_stay_on_their_device(lib, label):
    x = plain_field("f4")
    same(from_device(lib, CALLS[label](on_device(lib, x).dr)), plainly(CALLS[label], x), 1e-5)


@on_the_host
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.coarsen(time=7), ValueError, "no multiple of 7"),
        (lambda x: x.coarsen(time=0), ValueError, "at least 1"),
        (lambda x: x.coarsen(time=np.float64(2)), TypeError, "integer"),
        (lambda x: x.coarsen(tiem=2), ValueError, "not among"),
        (lambda x: x.coarsen(), ValueError, "needs a dimension"),
        (lambda x: x.coarsen(time=2, boundary="wrap"), ValueError, "boundary must be"),
        (lambda x: x.coarsen(time=2).mean("time"), TypeError, "no `dim`"),
        (lambda x: x.coarsen(lat=2).mean(), TypeError, "coordinate 'region'"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(field().dr)
