"""polyfit of degree 1: the least-squares line along a coordinate."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

import dpreduce
from dpreduce._arrays import is_lazy
from dpreduce.xarray._labels import holds_numbers, is_numeric
from dpreduce.xarray._places import beside, held_type

NANOSECOND = np.timedelta64(1, "ns")


def fitted_lines(obj: Any, name: Hashable, skips_nan: bool) -> Any:
    if name not in obj.coords and name not in obj.dims:
        raise ValueError(f"{name!r} is neither a coordinate nor among {tuple(obj.dims)}")
    coord = obj[name]
    if coord.ndim != 1 or not coord.size:
        raise ValueError(
            f"a fit needs a coordinate along one dimension, not of shape {coord.shape}"
        )
    origin, distances = _as_numbers(coord)
    # Between -1 and 1 the places suit float32 too, where nanoseconds squared would overflow.
    middle = float(distances.min() + distances.max()) / 2
    scale = float(distances.max() - middle) or 1.0
    places = xr.Variable(coord.dims, (distances - middle) / scale)
    degree = "degree"
    while degree in obj.dims:
        degree = f"_{degree}"

    def coefficients(key: Hashable, variable: Any) -> Any:
        if not holds_numbers(variable) and variable.dtype != object:
            raise TypeError(
                f"a fit takes numbers, and {key!r} holds {variable.dtype}. Drop that variable first"
            )
        if not is_numeric(variable) or variable.dtype.kind == "c":
            alone = xr.DataArray(variable, {name: coord.variable})
            found = alone.polyfit(name, 1, skipna=None if skips_nan else False)
            return found.polyfit_coefficients.variable
        y, axis = variable.data, variable.get_axis_num(coord.dims[0])
        t = beside(places.set_dims(variable.dims).data.astype(held_type("f8", y)), y)
        run = _line if is_lazy(y) else _fused_line
        with np.errstate(all="ignore"):
            data = run(t, y, axis, skips_nan, origin + middle, scale)
        return xr.Variable([degree, *(x for x in variable.dims if x not in coord.dims)], data)

    is_dataset = isinstance(obj, xr.Dataset)
    arrays = obj.data_vars if is_dataset else {obj.name: obj}
    results = {
        f"{key}_" * (is_dataset and isinstance(key, str)) + "polyfit_coefficients": coefficients(
            key, x.variable
        )
        for key, x in arrays.items()
        if coord.dims[0] in x.dims
    }
    kept = {dim for x in results.values() for dim in x.dims}
    coords = {degree: [1, 0]} | {x: obj[x].variable for x in obj.coords if x in kept}
    return xr.Dataset(results, coords, obj.attrs if is_dataset else None)


def _as_numbers(coord: Any) -> tuple[float, np.ndarray]:
    """The first value, and each one's distance from it. As in xarray's `polyval`, dates count
    nanoseconds from 1970. They are subtracted before they are rounded."""
    if coord.isnull().any():
        raise ValueError(
            f"the coordinate {coord.name!r} has missing values. Drop those positions before the fit"
        )
    has_zone = getattr(coord.dtype, "tz", None)
    values = coord.to_index().tz_convert(None).values if has_zone else coord.values
    first = values[0]
    if values.dtype.kind in "biufm":
        numbers = values.astype("f8")
        if not np.isfinite(numbers).all():
            raise ValueError(f"the coordinate {coord.name!r} has infinite values")
        return float(numbers[0]), numbers - numbers[0]
    if values.dtype.kind == "M":
        return _nanoseconds(first - np.datetime64(0, "s")).item(), _nanoseconds(values - first)
    if hasattr(first, "calendar"):
        epoch = first.replace(year=1970, month=1, day=1, hour=0, minute=0, second=0, microsecond=0)
        origin, distances = (np.array(x, "m8[us]") for x in (first - epoch, values - first))
        return _nanoseconds(origin).item(), _nanoseconds(distances)
    raise TypeError(
        f"a fit needs numbers or times, and the coordinate {coord.name!r} holds {coord.dtype}"
    )


def _nanoseconds(spans: Any) -> Any:
    """As floats, since more than 292 years overflow an integer."""
    return spans.astype("f8") * (np.ones((), spans.dtype) / NANOSECOND)


def _line(t: Any, y: Any, axis: int, skips_nan: bool, origin: float, scale: float) -> Any:
    """The slope and the intercept for `origin + scale * t`. Each slice has gaps of its own, and
    so its own mean and variance of `t`."""
    y = y.astype(t.dtype)
    if skips_nan:
        names: Any = ["nanmean", "nanvar"]
        middle, spread = dpreduce.stats(np.where(y == y, t, np.nan), names, axis)
        level, product = dpreduce.nanmean(y, axis), dpreduce.nancovariance(t, y, axis, ddof=0)
    else:
        middle, spread = dpreduce.mean(t, axis), dpreduce.var(t, axis)
        level, product = dpreduce.mean(y, axis), dpreduce.covariance(t, y, axis, ddof=0)
    slope = product / np.where(spread > 0, spread, np.nan)
    return np.stack([slope / scale, level - slope * (middle + origin / scale)])


_fused_line = dpreduce.fuse(_line)
