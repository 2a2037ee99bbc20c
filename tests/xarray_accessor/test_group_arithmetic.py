"""Operators between groups and a value for each group, against xarray's."""

import operator
import pickle
import tracemalloc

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
from xarray.groupers import BinGrouper

from dpreduce.xarray import _lookup

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]


def means(x, group="time.month"):
    return plainly(lambda x: x.groupby(group).mean(), x)


def check(x, other, group="time.month", operation=operator.sub, *, lazy=False, both=True):
    for ordered in [operation, lambda a, b: operation(b, a)][: 1 + both]:
        wanted = plainly(lambda x, y: ordered(x.groupby(group), y), x, other)  # noqa: B023
        same(ordered(x.dr.groupby(group), other), wanted)
        if lazy:
            same(lazily(lambda x: ordered(x.dr.groupby(group), other), x), wanted)  # noqa: B023


@pytest.fixture(params=["stretches", "blocks"])
def small_pieces(request, monkeypatch):
    """Small arrays are cut as large ones would be, in each of the two ways."""
    monkeypatch.setattr(_lookup, "HOST_BLOCK", 50)
    monkeypatch.setattr(_lookup, "DEVICE_BLOCK", 200)
    if request.param == "stretches":
        monkeypatch.setattr(_lookup, "STRETCH_ELEMENTS", 1)
        monkeypatch.setattr(_lookup, "STRETCH_NEIGHBOURS", 1)


@on_the_host
@pytest.mark.parametrize("name", [*ARITHMETIC, *COMPARISONS, "lshift", "rshift"])
def test_every_operator(name):
    x = (field().fillna(0) * 3).astype("i2").clip(0)
    other = plainly(lambda x: x.groupby("time.month").max(), x).astype("i4") - 2
    check(x, other.clip(0), operation=getattr(operator, name), both="shift" not in name)


CASES = {
    "a climatology": lambda x: (x, means(x)),
    "float32 with float64": lambda x: (x.astype("f4"), means(x)),
    "transposed": lambda x: (x.transpose("lon", "lat", "time"), means(x).T),
    "unsorted": lambda x: (x.isel(time=np.arange(40) * 7 % 40), means(x)[:, ::-1]),
    "a month is missing": lambda x: (x, means(x).fillna(0).astype("i4").drop_sel(month=2)),
    "a month too many": lambda x: (x[:, :20], means(x)),
    "misaligned": lambda x: (x[1:], means(x)[2::-1]),
    "no labels": lambda x: (x, means(x).drop_vars("month")),
    "fewer dimensions": lambda x: (x, means(x).mean(["lat", "lon"])),
    "more dimensions": lambda x: (x.isel(lon=0, drop=True), means(x).drop_vars("region")),
    "other names": lambda x: (x, means(x).rename("normal").assign_attrs(units="C", years=30)),
    "further coordinates": lambda x: (x, means(x).assign_coords(name=("month", list("JFAMJ")))),
    "rising labels": lambda x: (x, means(x, "time.dayofyear"), "time.dayofyear"),
    "text as labels": lambda x: (x, means(x, "time.season"), "time.season"),
    "a dimension's own labels": lambda x: (x, means(x, "lat")[::-1] * 2, "lat"),
    "labels with gaps": lambda x: (x, means(x, "phase"), "phase"),
    "integers with gaps": lambda x: (x.fillna(0).astype("i2"), means(x, "phase"), "phase"),
    "labels of two dimensions": lambda x: (x, means(x, "region"), "region"),
    "Datasets": lambda _: (dataset(), means(dataset())),
    "Datasets with gaps": lambda _: (dataset(), means(dataset(), "phase"), "phase"),
    "Datasets that differ": lambda _: (dataset(), means(dataset())[["warmth", "still"]]),
    "a Dataset and an array": lambda x: (dataset(), means(x)),
    "an array and a Dataset": lambda x: (x, means(dataset()).assign(offset=x.lat.variable)),
}


@on_the_host
@pytest.mark.parametrize("label", CASES)
def test_operands(label):
    check(*CASES[label](field()), lazy=True)


@pytest.mark.parametrize(
    "label",
    ["a climatology", "transposed", "rising labels", "more dimensions", "labels of two dimensions"],
)
def test_pieces_on_each_device(lib, small_pieces, label):
    x, other, group = (*CASES[label](field("f4")), "time.month")[:3]
    wanted = plainly(lambda x, y: x.groupby(group) - y, x, other)
    same(from_device(lib, on_device(lib, x).dr.groupby(group) - other), wanted)
    same(from_device(lib, x.dr.groupby(group) - on_device(lib, other)), wanted)


def test_gaps_on_each_device(lib):
    x = field("f4")
    other = means(x, "phase").drop_sel(phase=1)
    got = on_device(lib, x).dr.groupby("phase") - on_device(lib, other)
    same(from_device(lib, got), plainly(lambda x, y: x.groupby("phase") - y, x, other))


@on_the_host
def test_a_lazy_table():
    x = field()
    wanted = plainly(lambda x, y: x.groupby("time.month") - y, x, means(x))
    same(lazily(lambda y: x.dr.groupby("time.month") - y, means(x)), wanted)
    same(lazily(lambda x: (groups := x.dr.groupby("time.month")) - groups.mean(), x), wanted)


@on_the_host
def test_periods():
    x = field()[:, :15]
    monthly = plainly(lambda x: x.resample(time="MS").mean(), x)
    renamed = monthly.rename(time="__resample_dim__")  # as xarray needs it
    wanted = plainly(lambda x, y: y / x.resample(time="MS"), x, renamed)
    for other in monthly, renamed:
        same(other / x.dr.resample(time="MS"), wanted.drop_vars("__resample_dim__"))


@on_the_host
def test_positions_in_no_group_that_cannot_be_dropped_are_nan():
    zones = np.array([[np.nan] * 3, [1, np.nan, 2], [2, 1, 1], [1, 1, 2]])
    x = field().assign_coords(zone=(("lat", "lon"), zones))
    got = x.dr.groupby("zone") * xr.DataArray([10, 20], {"zone": [1, 2]})
    np.testing.assert_array_equal(got, (x * (x.zone * 10))[1:])


@on_the_host
def test_periods_and_bins_may_be_empty():
    """xarray raises for both, so the groups get plain labels for it."""
    x = field().drop_vars("height")
    starts = x.time.values.astype("M8[M]").astype(x.time.dtype)
    for groups, labels in (
        (lambda x: x.dr.resample(time="MS"), ("time", starts)),
        (lambda x: x.dr.groupby(lat=BinGrouper([-90, -70, 0, 90])), ("lat", [0, 0, 1, 1])),
    ):
        labelled = x.assign_coords(key=labels)
        wanted = plainly(lambda x: x.groupby("key") - x.groupby("key").mean(), labelled)
        for run in lambda call, x: call(x), lazily:
            got = run(lambda x: groups(x) - groups(x).mean(), x)  # noqa: B023
            same(got.drop_vars("lat_bins", errors="ignore"), wanted.drop_vars("key"))


@on_the_host
def test_missing_times_other_calendars_and_times_as_data():
    x = field()
    check(x.assign_coords(time=x.time.where(x.time.dt.day != 8).variable), means(x))
    dates = x.time.reset_coords(drop=True).rename("date")
    check(dates, plainly(lambda x: x.groupby("time.month").min(), dates))
    pytest.importorskip("cftime")
    x = x.assign_coords(time=xr.date_range("0001-01-01", periods=40, freq="9D", calendar="360_day"))
    check(x, means(x))


@on_the_host
def test_xarrays_options_hold():
    with xr.set_options(arithmetic_join="outer", keep_attrs=False):
        check(*CASES["misaligned"](field().drop_vars("region")))


@on_the_host
@pytest.mark.parametrize("shuffled", [False, True])
def test_the_broadcast_is_not_stored(shuffled):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 4096) if shuffled else np.arange(4096) // 1024
    x = xr.DataArray(rng.random((4096, 1024), "f4"), {"kind": ("t", labels)}, ["t", "place"])
    groups = x.dr.groupby("kind")
    table = groups.max()
    np.testing.assert_array_equal(groups - table, x.data - table.data[labels])
    tracemalloc.start()
    try:
        groups - table
        assert tracemalloc.get_traced_memory()[1] < 1.4 * x.nbytes
    finally:
        tracemalloc.stop()


@on_the_host
def test_groups_can_be_pickled_and_leave_their_operand_alone():
    groups, other = field().dr.groupby("time.month"), means(field())
    same(pickle.loads(pickle.dumps(groups)) - other, groups - other)
    same(other, means(field()))


@on_the_host
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x, y: x.groupby("time.month") - 1, TypeError, "DataArray or Dataset, not int"),
        (lambda x, y: y.data - x.groupby("time.month"), TypeError, "not ndarray"),
        (lambda x, y: x.groupby("time.year") - y, ValueError, "dimension 'year'"),
        (lambda x, y: x.groupby("time.month") - y[:, [0, 0]], ValueError, "more than once"),
        (lambda x, y: x.groupby("time.month") - y[:, :2].drop_vars("month"), ValueError, "2 val"),
        (lambda x, y: x.groupby(["phase", "time.month"]) - y, NotImplementedError, "one variable"),
        (lambda x, y: x.groupby("time.month") - y * field(), NotImplementedError, "grouped dim"),
        (lambda x, y: x.groupby("time.month") & y, TypeError, "bitwise_and"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(field().dr, means(field()))
