"""A climate analysis of a field with gaps, by xarray's own methods and by `.dr`.

python climate.py field.nc --make 4    # first writes four years of made-up daily data there

xarray uses flox, numbagg and bottleneck by itself if they are installed.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

import dpreduce.xarray  # noqa: F401 (it registers the accessor)

# Each takes the field or its accessor, and the area of each latitude's cells.
STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "area-weighted mean": lambda x, area: x.weighted(area).mean(["lat", "lon"]),
    "monthly climatology": lambda x, area: x.groupby("time.month").mean(),
    "rolling mean of 30 days": lambda x, area: x.rolling(time=30, min_periods=15).mean(),
    "percentiles 10, 50 and 90": lambda x, area: x.quantile([0.1, 0.5, 0.9], "time"),
}


def made_up_field(years: float) -> xr.DataArray:
    """Sea temperatures on a grid of 1.5 degrees. Land has none, and clouds hide a tenth."""
    rng = np.random.default_rng(0)
    days = xr.date_range("2001-01-01", periods=round(365 * years))
    coords = {"time": days, "lat": np.arange(-89.25, 90, 1.5), "lon": np.arange(0.75, 360, 1.5)}
    grid = xr.Dataset(coords=coords)
    lat, lon = np.deg2rad(grid.lat), np.deg2rad(grid.lon)
    season = np.cos(2 * np.pi * (grid.time.dt.dayofyear - 220) / 365) * 5 * np.sin(lat)
    noise = xr.DataArray(rng.standard_normal([len(x) for x in coords.values()], "f4"), coords)
    field = noise + (season + 273 + 28 * np.cos(lat) ** 2).astype("f4")
    is_sea = np.sin(3 * lon) * np.cos(2 * lat) < 0.5
    is_clear = rng.random(field.shape, "f4") > 0.1
    return field.where(is_sea).where(is_clear).rename("sst").assign_attrs(units="K")


def timed(step: Callable[[Any, Any], Any], *arguments: Any) -> float:
    start = time.perf_counter()
    step(*arguments)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a netCDF file with one variable of time, lat and lon")
    parser.add_argument("--make", type=float, metavar="YEARS", help="first write the file")
    parser.add_argument("--rounds", type=int, default=5, help="timings of each step")
    arguments = parser.parse_args()
    if arguments.make:
        made_up_field(arguments.make).to_netcdf(arguments.path)
    field = xr.load_dataarray(arguments.path)
    area = np.cos(np.deg2rad(field.lat))
    warnings.filterwarnings("ignore", "All-NaN slice")

    print(f"{'milliseconds, median':<28}{'xarray':>9}{'.dr':>9}")
    totals, all_agree = np.zeros(2), True
    for name, step in STEPS.items():
        # These first calls also compile what each side needs.
        theirs, ours = step(field, area), step(field.dr, area)
        agrees = theirs.dims == ours.dims and np.allclose(theirs, ours, 1e-4, equal_nan=True)
        del theirs, ours
        turns = [[timed(step, x, area) for x in (field, field.dr)] for _ in range(arguments.rounds)]
        seconds = np.array([statistics.median(side) for side in zip(*turns, strict=True)])
        totals, all_agree = totals + seconds, all_agree and agrees
        print(line(name, seconds) + ("" if agrees else "  DIFFERENT RESULTS"))
    print(line("in all", totals))
    return 0 if all_agree else 1


def line(name: str, seconds: np.ndarray) -> str:
    theirs, ours = seconds * 1e3
    return f"{name:<28}{theirs:9.1f}{ours:9.1f}{theirs / ours:8.1f}x"


if __name__ == "__main__":
    sys.exit(main())
