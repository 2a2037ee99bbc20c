"""cov and corr, against `xarray.cov` and `xarray.corr`."""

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

each_function = pytest.mark.parametrize("name", ["cov", "corr"])


def index(dtype="f8"):
    series = field(dtype)[2, :, 0].reset_coords(drop=True).roll(time=5)
    return series.rename("index").assign_attrs(units="hPa", source="a buoy")


def days():
    return field().time.dt.day.reset_coords(drop=True)


def whole(x, dtype):
    return (x.fillna(0) * 20).astype(dtype)


CASES = {
    "a series": lambda x: (x, index(), {"dim": "time"}),
    "a series first": lambda x: (index(), x, {"dim": "time"}),
    "everything": lambda x: (x, x.T**2, {}),
    "a dimension of only one": lambda x: (x, index(), {"dim": ["lat", "time"]}),
    "misaligned": lambda x: (x[:, 3:], index()[30::-1], {"dim": "time"}),
    "one pair": lambda x: (x[:, :1], index()[:1], {"dim": "time"}),
    "no pair": lambda x: (x[:, :9], index()[9:], {"dim": "time"}),
    "a constant": lambda x: (x, index() * 0 + 2, {"dim": "time"}),
    "integers": lambda x: (whole(x, "i4"), whole(index(), "u8"), {"dim": "time"}),
    "booleans": lambda x: (x > 1, index(), {"dim": "time"}),
    "complex": lambda x: (x + 1j * x**2, index() * (1 + 2j), {"dim": "time"}),
    "weights": lambda x: (x, index(), {"dim": "time", "weights": days()}),
    "weights of an area": lambda x: (x, x**2, {"dim": ["lat", "lon"], "weights": abs(x.lat)}),
}


@on_the_host
@each_function
@pytest.mark.parametrize("label", CASES)
def test_operands(name, label):
    x, y, keywords = CASES[label](field())
    wanted = plainly(lambda x, y: getattr(xr, name)(x, y, **keywords), x, y)
    same(getattr(x.dr, name)(y, **keywords), wanted)
    if name == "corr" or "weights" in label:
        same(lazily(lambda x: getattr(x.dr, name)(y, **keywords), x), wanted)


@on_the_host
@each_function
@pytest.mark.parametrize("dtype", ["i2", "f2"])
def test_narrow_types(name, dtype):
    x, y = whole(field(), dtype), whole(index(), dtype)
    same(getattr(x.dr, name)(y, "time"), plainly(getattr(xr, name), x, y, dim="time"), 0.01, 0.01)


@on_the_host
@pytest.mark.parametrize("ddof", [0, 2])
def test_ddof(ddof):
    for weights in None, days():
        wanted = plainly(lambda x: xr.cov(x, index(), "time", ddof, weights), field())  # noqa: B023
        same(field().dr.cov(index(), "time", ddof, weights), wanted)


@on_the_host
@each_function
def test_each_variable_of_a_dataset(name):
    obj = dataset()[["warmth", "whole"]]
    wanted = plainly(lambda x: x.map(getattr(xr, name), args=(index(), "time")), obj)
    got = getattr(obj.dr, name)(index(), "time")
    xr.testing.assert_allclose(got, wanted)
    assert got.attrs == obj.attrs


@each_function
@pytest.mark.parametrize("has_weights", [False, True])
def test_float32_around_an_offset_on_each_device(lib, name, has_weights):
    x, y = field("f4") + 1000, index("f4") - 1000
    weights = days().astype("f4") if has_weights else None
    got = from_device(lib, getattr(on_device(lib, x).dr, name)(y, "time", weights=weights))
    wanted = plainly(lambda *v: getattr(xr, name)(*v, "time", weights=weights), x.astype("f8"), y)
    same(got, wanted.astype("f8" if name == "cov" and lib.fp64 else "f4"), 0, 2e-6)


@on_the_host
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.corr(index().data, "time"), TypeError, "must be a DataArray"),
        (lambda x: x.corr(index().time), TypeError, "take numbers"),
        (lambda x: x.corr(index(), "tiem"), ValueError, "not among"),
        (lambda x: x.cov(index(), ddof=None), TypeError, "ddof"),
        (lambda x: x.cov(index(), weights=index()), ValueError, "missing values"),
        (lambda x: x.cov(index().drop_vars("time")[1:]), ValueError, "conflicting"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(field().dr)
