"""The benchmark's rows for the accessor, against xarray's own methods. They need xarray."""

import functools
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from dpreduce._bench.contests import SOME_COLUMNS, Contest

DAILY_FIELD = (1461, 120, 240)  # four years


def _months(days: int) -> np.ndarray:
    return np.array(_dates(days).astype("M8[M]").astype("i8") % 12)


def _dates(days: int) -> np.ndarray:
    return np.array(np.datetime64("2001-01-01") + np.arange(days), "M8[ns]")


def _in_time(xr: Any, x: Any) -> Any:
    return xr.DataArray(x, {"time": _dates(len(x))}, ["time", "lat", "lon"][: x.ndim])


def _anomaly(xr: Any, x: Any, normals: Any, *, is_ours: bool) -> Any:
    field = _in_time(xr, x)
    climatology = xr.DataArray(normals, {"month": np.arange(1, 13)}, ["month", "lat", "lon"])
    return ((field.dr if is_ours else field).groupby("time.month") - climatology).data


def _anomaly_from_scratch(xr: Any, x: Any, *, is_ours: bool) -> Any:
    field = _in_time(xr, x)
    groups = (field.dr if is_ours else field).groupby("time.month")
    return (groups - groups.mean()).data


def _plain_anomaly(x: np.ndarray) -> np.ndarray:
    months, found = _months(len(x)), x.copy()
    for month in np.unique(months):
        found[months == month] -= np.nanmean(x[months == month], 0)
    return found


def _correlation(xr: Any, x: Any, series: Any, *, is_ours: bool) -> Any:
    field, index = _in_time(xr, x), _in_time(xr, series)
    return (field.dr.corr(index, "time") if is_ours else xr.corr(field, index, "time")).data


def _plain_correlation(x: np.ndarray, series: np.ndarray) -> np.ndarray:
    y = np.where(np.isnan(x), np.nan, series.astype("f8")[:, None, None])
    dx, dy = x - np.nanmean(x, 0), y - np.nanmean(y, 0)
    found: np.ndarray = np.nanmean(dx * dy, 0) / (np.nanstd(x, 0) * np.nanstd(y, 0))
    return found


def _ours(job: Callable[..., Any], *arrays: Any) -> Any:
    import_module("dpreduce.xarray")
    return job(import_module("xarray"), *arrays, is_ours=True)


def _contest(
    name: str, job: Callable[..., Any], reference: Callable[..., Any], others: Any = None
) -> Contest:
    return Contest(
        name,
        DAILY_FIELD,
        functools.partial(_ours, job),
        reference,
        {"xarray": functools.partial(job, is_ours=False)},
        others,
        SOME_COLUMNS,
        counts=False,  # or the table's mean would depend on whether xarray is installed
        least_result=1,
        takes_tensors=False,
    )


_CONTESTS = (
    _contest(
        "xarray's anomaly by month",
        _anomaly,
        lambda x, normals: x - normals[SOME_COLUMNS][_months(len(x))],
        lambda rng, shape: [rng.random((12, *shape[1:]), "f4")],
    ),
    _contest("xarray's mean, then anomaly", _anomaly_from_scratch, _plain_anomaly),
    _contest(
        "xarray's corr with a series",
        _correlation,
        _plain_correlation,
        lambda rng, shape: [rng.random(shape[0], "f4")],
    ),
)
LABELLED = _CONTESTS if find_spec("xarray") else ()
