"""Weighted quantiles, against xarray's."""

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

AREAS = np.cos(np.deg2rad(field().lat))
DAYS = field().time.dt.day % 4
CASES = {
    "everything": (field, AREAS, 0.5, {}),
    "a map": (field, AREAS, [0, 0.3, 1], {"dim": ["lat", "lon"]}),
    "zero weights": (field, DAYS, [0.1, 0.9], {"dim": "time", "keep_attrs": False}),
    "with NaN": (field, AREAS, [0.4], {"dim": "lat", "skipna": False}),
    "no weight": (field, DAYS, 0.4, {"dim": "lat"}),
    "a negative weight": (field, AREAS.where(AREAS.lat < 50, -4e-8), 0.7, {"dim": ["lat", "time"]}),
    "float32": (lambda: field("f4"), DAYS, 0.2, {"dim": "time"}),
    "a dimension of the weights": (
        lambda: field()[0].drop_vars("lat"),
        AREAS,
        0.2,
        {"dim": "time"},
    ),
    "a dimension of one": (lambda: field()[:1], DAYS, [0.2, 0.3], {"dim": "time"}),
    "a Dataset": (lambda: dataset()[["warmth", "whole", "flag"]], DAYS, 0.6, {"dim": "time"}),
    "all of a Dataset": (lambda: dataset()[["warmth", "whole"]], DAYS, [0.6, 0.7], {}),
}


@on_the_host
@pytest.mark.parametrize("label", CASES)
def test_results(label):
    make, weights, q, keywords = CASES[label]
    wanted = plainly(lambda x: x.weighted(weights).quantile(q, **keywords), make())
    same(make().dr.weighted(weights).quantile(q, **keywords), wanted)


def call(x, weights=DAYS):
    return x.weighted(weights).quantile([0.1, 0.6], dim="time")


@on_the_host
def test_chunks():
    same(lazily(lambda x: call(x.dr), field()), plainly(call, field()))


def test_on_a_device(lib, plans):
    got = from_device(lib, call(on_device(lib, field("f4")).dr, on_device(lib, DAYS)))
    xr.testing.assert_allclose(got, plainly(call, field("f4")), rtol=1e-10 if lib.fp64 else 1e-4)


@on_the_host
def test_an_infinity_counts_only_within_the_window():
    x = xr.DataArray([1, 2, 3, np.inf], dims="t")
    assert x.dr.weighted(xr.ones_like(x)).quantile([0.5, 1]).values.tolist() == [2.5, np.inf]


@on_the_host
@pytest.mark.parametrize(
    ("q", "dim", "message"), [(2, None, "range"), ([[0.5]], None, "shape"), (0.5, "z", "not among")]
)
def test_bad_arguments(q, dim, message):
    with pytest.raises(ValueError, match=message):
        field().dr.weighted(AREAS).quantile(q, dim=dim)
