"""rolling_exp. xarray's own needs numbagg, so most tests weigh each window in full."""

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

NAMES = ["mean", "sum", "var", "std", "cov", "corr"]


def partner(x):
    return (x.isel(lon=0, drop=True).roll(time=3) ** 2).T.drop_vars("region", errors="ignore")


def call(name, x, y, **window):
    windows = x.rolling_exp(**window or {"time": 5})
    return getattr(windows, name)(*[y] * (name in ("cov", "corr")))


def in_full(name, x, y, alpha=1 / 3):
    steps = np.subtract.outer(*[np.arange(x.sizes["time"])] * 2)
    fading = xr.DataArray(np.tril((1 - alpha) ** abs(steps)), dims=["now", "time"])
    a, b = x.astype("f8"), (y if name in ("cov", "corr") else x).astype("f8")
    weights = fading * (a.notnull() & b.notnull())
    total, count = weights.sum("time"), (weights > 0).sum("time")
    mean_a, mean_b = ((weights * own).sum("time") / total for own in (a, b))
    aa, ab, bb = (
        (weights * p * q).sum("time").where(count > 1)
        for p, q in [(a - mean_a,) * 2, (a - mean_a, b - mean_b), (b - mean_b,) * 2]
    )
    cov = ab / (total - (weights**2).sum("time") / total)
    found = {"mean": mean_a, "sum": mean_a * total, "std": cov**0.5, "corr": ab / (aa * bb) ** 0.5}
    values = found.get(name, cov).rename(now="time").transpose(*x.dims).data
    return x.copy(data=values.astype(x.dtype if x.dtype.kind == "f" else "f8"))


@on_the_host
@pytest.mark.parametrize("name", NAMES)
def test_every_method(name):
    for x in field(), (field().fillna(0) * 99).astype("i2"):
        wanted = plainly(lambda x: in_full(name, x, partner(field())), x)
        same(call(name, x.dr, partner(field())), wanted, 1e-8)
    same(lazily(lambda x, y: call(name, x.dr, y), x, partner(field())), wanted, 1e-8)


@on_the_host
@pytest.mark.parametrize("name", NAMES)
def test_xarrays_own(name):
    pytest.importorskip("numbagg")
    for obj in field(), dataset()[["warmth", "whole", "still"]]:
        other = partner(field()) if isinstance(obj, xr.DataArray) else obj**2
        same(call(name, obj.dr, other), plainly(lambda x: call(name, x, other), obj), 1e-6)  # noqa: B023


@pytest.mark.parametrize("name", ["mean", "sum", "std", "corr"])
def test_float32_around_an_offset_on_each_device(lib, name):
    x, y = field("f4") + 300, partner(field("f4"))
    got = from_device(lib, call(name, on_device(lib, x).dr, y))
    same(got, plainly(lambda x: in_full(name, x, y), x), 2e-5, 0 if lib.fp64 else 1e-2)


@on_the_host
def test_a_long_window_in_float32():
    got = xr.DataArray(np.ones(50_000, "f4"), dims="t").dr.rolling_exp(t=9999).sum()
    assert got.dtype == "f4"
    np.testing.assert_allclose(got[-1], 5000 * (1 - (1 - 1 / 5000) ** 50_000), 1e-6)


@on_the_host
@pytest.mark.parametrize(
    ("kind", "window", "alpha"),
    [("com", 3, 0.25), ("halflife", 2, 1 - 0.5**0.5), ("alpha", 0.1, 0.1), ("span", 1, 1)],
)
def test_kinds_of_window(kind, window, alpha):
    got = field().dr.rolling_exp({"time": window}, kind).mean()
    same(got, plainly(lambda x: in_full("mean", x, x, alpha), field()))


@on_the_host
def test_a_dataset_keeps_variables_without_the_dimension():
    obj = dataset()
    for name in "mean", "cov":
        got = call(name, obj.dr, obj)
        same(got.warmth.transpose(*obj.warmth.dims), call(name, obj.warmth.dr, obj.warmth))
        same(got.still, obj.still)
        assert got.attrs == obj.attrs
    assert not obj.dr.rolling_exp(time=3).sum(keep_attrs=False).warmth.attrs


@on_the_host
@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda x: x.dr.rolling_exp(time=0.5), ValueError, "span must be finite and at least 1"),
        (lambda x: x.dr.rolling_exp(time="3D"), TypeError, "must be a number"),
        (lambda x: x.dr.rolling_exp(time=3, lat=2), ValueError, "one dimension"),
        (lambda x: x.dr.rolling_exp(time=3, window_type="tau"), ValueError, "window_type"),
        (lambda x: x.time.dr.rolling_exp(time=3).mean(), TypeError, "real numbers"),
        (lambda x: x.dr.rolling_exp(time=3).cov(x.data), TypeError, "DataArray"),
        (lambda x: x.dr.rolling_exp(time=3).cov(x[:, 1:]), ValueError, "align"),
    ],
)
def test_bad_input(make, error, words):
    with pytest.raises(error, match=words):
        make(field())
