"""rolling, on `dpreduce.moving`."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr
from xarray.computation.rolling import DataArrayRolling

import dpreduce
from dpreduce._runtime.arguments import as_integer
from dpreduce.xarray._labels import by_xarray, is_numeric, listed, mapped
from dpreduce.xarray._lacking import Counterpart
from dpreduce.xarray._reductions import described

# What stands in for NaN when a window is reduced one dimension after another.
_NEUTRAL = {"sum": 0, "mean": 0, "prod": 1, "min": math.inf, "max": -math.inf}


class Rolling(Counterpart):
    """The windows of `obj.dr.rolling(...)`. NaN is left out, and does not count."""

    def __init__(
        self,
        obj: Any,
        windows: Mapping[Hashable, int],
        min_periods: int | None,
        center: bool | Mapping[Hashable, bool],
    ) -> None:
        if not listed(list(windows), obj.dims):
            raise ValueError(
                "rolling needs a dimension and the length of its window, as in time=30"
            )
        self._obj, self._least = (
            obj,
            None if min_periods is None else as_integer("min_periods", min_periods),
        )
        self._windows = {name: as_integer("a window", size) for name, size in windows.items()}
        self._centers = {
            x: bool(center.get(x) if isinstance(center, Mapping) else center) for x in windows
        }
        size = math.prod(self._windows.values())
        if min(self._windows.values()) < 1 or not (self._least is None or 1 <= self._least <= size):
            raise ValueError("a window must be at least 1, and min_periods from 1 to its size")

    def _original(self) -> tuple[type, str]:
        return DataArrayRolling, ".rolling(...)"

    @described
    def sum(self, keep_attrs: bool | None = None) -> Any:
        """The sum of each window.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).sum().values
        array([nan,  4.,  7.])
        """
        return self._reduce("sum", keep_attrs)

    @described
    def prod(self, keep_attrs: bool | None = None) -> Any:
        """The product of each window.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).prod().values
        array([nan,  3., 12.])
        """
        return self._reduce("prod", keep_attrs)

    @described
    def mean(self, keep_attrs: bool | None = None) -> Any:
        """The mean of each window.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).mean().values
        array([nan, 2. , 3.5])
        """
        return self._reduce("mean", keep_attrs)

    @described
    def var(self, keep_attrs: bool | None = None, *, ddof: float = 0) -> Any:
        """The variance of each window, which must lie along one dimension.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).var().values
        array([ nan, 1.  , 0.25])
        """
        return self._reduce("var", keep_attrs, ddof=ddof)

    @described
    def std(self, keep_attrs: bool | None = None, *, ddof: float = 0) -> Any:
        """The standard deviation of each window, which must lie along one dimension.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).std().values
        array([nan, 1. , 0.5])
        """
        return self._reduce("std", keep_attrs, ddof=ddof)

    @described
    def min(self, keep_attrs: bool | None = None) -> Any:
        """The smallest value of each window.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).min().values
        array([nan,  1.,  3.])
        """
        return self._reduce("min", keep_attrs)

    @described
    def max(self, keep_attrs: bool | None = None) -> Any:
        """The largest value of each window.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).max().values
        array([nan,  3.,  4.])
        """
        return self._reduce("max", keep_attrs)

    @described
    def median(self, keep_attrs: bool | None = None) -> Any:
        """The median of each window, which must lie along one dimension.

        Examples
        --------
        >>> xr.DataArray([1.0, 9.0, 2.0, 4.0], dims="t").dr.rolling(t=3).median().values
        array([nan, nan,  2.,  4.])
        """
        return self._reduce("median", keep_attrs)

    @described
    def count(self, keep_attrs: bool | None = None) -> Any:
        """How many values of each window are not NaN.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).count().values
        array([nan,  2.,  2.])
        """
        return self._reduce("count", keep_attrs)

    def _reduce(self, name: str, keep_attrs: bool | None, **keywords: Any) -> Any:
        def compute(variable: Any) -> Any:
            windows = {dim: size for dim, size in self._windows.items() if dim in variable.dims}
            if not windows:
                return variable
            least = self._least or math.prod(windows.values())
            if not is_numeric(variable):
                return by_xarray(
                    self._obj,
                    variable,
                    lambda x: getattr(x.rolling(windows, least, self._centers), name)(**keywords),
                )
            if len(windows) > 1 or least > max(windows.values()):
                return self._in_turns(variable, name, least)
            return self._moved(
                variable, name if name == "count" else f"nan{name}", least, **keywords
            )

        return mapped(self._obj, compute, self._obj.coords, keep_attrs)

    def _moved(self, variable: Any, name: str, least: int = 1, **keywords: Any) -> Any:
        data = variable.data
        for axis, dim in enumerate(variable.dims):
            if dim in self._windows:
                data = dpreduce.moving(
                    data,
                    self._windows[dim],
                    name,
                    axis=axis,
                    min_count=least,
                    center=self._centers[dim],
                    **keywords,
                )
        return xr.Variable(variable.dims, data)

    def _in_turns(self, variable: Any, name: str, least: int) -> Any:
        if name not in (*_NEUTRAL, "count"):
            raise NotImplementedError(f"a rolling {name} takes a window along one dimension")
        if variable.dtype == "f2" and name != "count":  # the totals on the way could overflow
            wide = self._in_turns(variable.copy(data=variable.data.astype("f4")), name, least)
            return wide.copy(data=wide.data.astype("f2"))
        is_number = variable == variable
        counts = found = self._moved(is_number, "sum")
        if name != "count":
            filled = (
                variable.where(is_number, _NEUTRAL[name])
                if variable.dtype.kind in "fc"
                else variable
            )
            found = self._moved(filled, "sum" if name == "mean" else name)
        if name == "mean":
            found = found / xr.Variable(counts.dims, counts.data.astype(found.dtype)).where(
                counts > 0
            )
        return found.where(counts >= least)
