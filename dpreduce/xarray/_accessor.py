"""The accessor itself: reductions and scans of a whole object, and the way to the rest."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr
from xarray.groupers import TimeResampler

import dpreduce
from dpreduce._core.help import documented
from dpreduce._core.names import (
    Statistic,
    Statistics,
)
from dpreduce._functions.stats import NAMES, checked_names, named_tuple
from dpreduce.xarray._groups import GroupBy
from dpreduce.xarray._labels import (
    Dims,
    by_xarray,
    coords_without,
    holds_numbers,
    is_numeric,
    listed,
    mapped,
)
from dpreduce.xarray._reductions import PARAMETERS, Reduction, Reductions, described, quietly
from dpreduce.xarray._rolling import Rolling
from dpreduce.xarray._weighted import Weighted

_WITH_NAN_FORM = ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax")


class Accessor(Reductions):
    """`obj.dr`: xarray's reductions of a DataArray or Dataset, computed by dpreduce.

    NumPy, dpnp and CuPy data stay where they are, and Dask data stay lazy. Variables that hold
    times, text or objects are left to xarray.
    """

    def __init__(self, obj: Any) -> None:
        self._obj = obj

    def _reduce(self, reduction: Reduction, dim: Dims, keep_attrs: bool | None) -> Any:
        dims = listed(dim, self._obj.dims)

        def compute(variable: Any) -> Any:
            own = tuple(name for name in variable.dims if name in dims)
            if own and is_numeric(variable):
                return reduction.along(variable, own)
            if reduction.name == "quantile" and variable.dims and not own:
                return variable  # as in a Dataset that has the dimensions elsewhere
            if "arg" in reduction.name and not own:
                return variable if variable.dims else xr.Variable((), 0)
            return by_xarray(self._obj, variable, lambda alone: reduction.by_xarray(alone, own))

        coords = reduction.coords(coords_without(self._obj, dims))
        return mapped(self._obj, compute, coords, keep_attrs)

    @described
    def argmin(
        self, dim: str | None = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The index of the first smallest value along one dimension.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.argmin("t").item()
        0
        """
        return self._index(Reduction("argmin", {"skipna": skipna}), dim, keep_attrs)

    @described
    def argmax(
        self, dim: str | None = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The index of the first largest value along one dimension.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.argmax("t").item()
        2
        """
        return self._index(Reduction("argmax", {"skipna": skipna}), dim, keep_attrs)

    def _index(self, reduction: Reduction, dim: Any, keep_attrs: bool | None) -> Any:
        if isinstance(dim, list | set) or dim is ...:
            raise TypeError(f"{reduction.name} takes the name of one dimension, not {dim!r}")
        dims = listed(None if dim is None else [dim], self._obj.dims)
        _require_one(reduction.name, dims)
        return self._reduce(reduction, dims, keep_attrs)

    @described
    def cumsum(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The running sum along each of the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.cumsum("t").values
        array([1., 1., 4.])
        """
        return self._scan(Reduction("cumsum", {"skipna": skipna}), dim, keep_attrs)

    @described
    def cumprod(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The running product along each of the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.cumprod("t").values
        array([1., 1., 3.])
        """
        return self._scan(Reduction("cumprod", {"skipna": skipna}), dim, keep_attrs)

    def _scan(self, scan: Reduction, dim: Dims, keep_attrs: bool | None) -> Any:
        dims = listed(dim, self._obj.dims)

        def compute(variable: Any) -> Any:
            own = [name for name in dims if name in variable.dims]
            if not is_numeric(variable):
                return (
                    by_xarray(self._obj, variable, lambda alone: scan.by_xarray(alone, own))
                    if own
                    else variable
                )
            function = getattr(dpreduce, scan.own_name(variable))
            return xr.Variable(
                variable.dims, functools.reduce(function, variable.get_axis_num(own), variable.data)
            )

        return mapped(self._obj, compute, self._obj.coords, keep_attrs)

    @documented("named tuple: A DataArray or Dataset for each name.", PARAMETERS | NAMES)
    def stats(
        self,
        names: Statistic | Statistics,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        ddof: float = 0,
        keep_attrs: bool | None = None,
    ) -> Any:
        """Several reductions from one pass over the data.

        A Dataset's variables are left out unless they hold numbers along one of the dimensions.

        Examples
        --------
        >>> low, high = xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.stats(["min", "max"])
        >>> low.item(), high.item()
        (1.0, 3.0)
        """
        asked, dims = (
            checked_names([names] if isinstance(names, str) else names),
            listed(dim, self._obj.dims),
        )
        found: dict[int, Any] = {}  # by the identity of a Variable, which the object keeps alive

        def field(number: int, variable: Any) -> Any:
            own = [name for name in variable.dims if name in dims]
            if not holds_numbers(variable) or (dims and not own):
                return None
            if id(variable) not in found:
                found[id(variable)] = _fields(variable, asked, own, skipna, ddof)
            return xr.Variable(
                [x for x in variable.dims if x not in own], found[id(variable)][number]
            )

        coords = coords_without(self._obj, dims)
        fields = (functools.partial(field, number) for number in range(len(asked)))
        return named_tuple(asked, *(mapped(self._obj, x, coords, keep_attrs) for x in fields))

    @documented(
        "GroupBy: Its reductions give one result for each group.",
        {
            "group": 'str, DataArray, list of str or mapping: A variable, such as "time.month", '
            "or several.",
            "groupers": "xarray.groupers.Grouper: For each variable, how to group it, as with a "
            "BinGrouper.",
        },
    )
    def groupby(self, group: Any = None, **groupers: Any) -> GroupBy:
        """Groups the values by their labels, as `xarray.DataArray.groupby` does.

        Examples
        --------
        >>> x = xr.DataArray([1, 2, 4], {"kind": ("t", ["a", "b", "a"])}, "t")
        >>> x.dr.groupby("kind").sum().values
        array([5, 2])
        """
        if (group is None) == (not groupers):
            raise ValueError("groupby takes either a group, or groupers as keywords")
        if isinstance(group, Mapping) or groupers:
            return GroupBy(self._obj, list((groupers or group).items()))
        return GroupBy(
            self._obj, [(x, None) for x in (group if isinstance(group, list | tuple) else [group])]
        )

    @documented(
        "GroupBy: Its reductions give one result for each period.",
        {
            "indexer": "mapping: The time coordinate's name, with a frequency or one of xarray's "
            "resamplers.",
            "keywords": 'optional: The same as a keyword, as in `time="MS"`, and `closed`, '
            "`label`, `origin` or `offset`.",
        },
    )
    def resample(self, indexer: Mapping[Hashable, Any] | None = None, **keywords: Any) -> GroupBy:
        """Groups the values by periods of time, as `xarray.DataArray.resample` does.

        Examples
        --------
        >>> x = xr.DataArray([1, 2, 4], [("time", xr.date_range("2000-01-30", periods=3))])
        >>> x.dr.resample(time="MS").sum().values
        array([3, 4])
        """
        edges = {
            x: keywords.pop(x) for x in ("closed", "label", "origin", "offset") if x in keywords
        }
        given = dict[Any, Any](indexer or {}, **keywords)
        if len(given) != 1:
            raise ValueError(f"resample takes one dimension with its frequency, not {list(given)}")
        ((name, period),) = given.items()
        resampler = period if hasattr(period, "factorize") else TimeResampler(period, **edges)
        return GroupBy(self._obj, [(name, resampler)])

    @documented(
        "Rolling: Its reductions give one result for each window.",
        {
            "dim": "mapping: The length of the window along each dimension.",
            "min_periods": "int or None: A window with fewer numbers gives NaN. The default is "
            "its size.",
            "center": "bool or mapping: Whether the window lies around its element, and does not "
            "end there.",
            "windows": "int: The lengths as keywords, as in `time=30`.",
        },
    )
    def rolling(
        self,
        dim: Mapping[Hashable, int] | None = None,
        min_periods: int | None = None,
        center: bool | Mapping[Hashable, bool] = False,
        **windows: int,
    ) -> Rolling:
        """Moving windows, as `xarray.DataArray.rolling` has them.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0], dims="t").dr.rolling(t=2).mean().values
        array([nan, 2. , 3.5])
        """
        return Rolling(self._obj, dict[Any, int](dim or {}, **windows), min_periods, center)

    @documented(
        "Weighted: Its reductions take the weights into account.",
        {
            "weights": "DataArray: They are aligned with the data, and may not hold NaN.",
        },
    )
    def weighted(self, weights: Any) -> Weighted:
        """Weights for the values, as `xarray.DataArray.weighted` takes them.

        Examples
        --------
        >>> x = xr.DataArray([1.0, 3.0, 4.0], dims="t")
        >>> x.dr.weighted(x).mean().item()
        3.25
        """
        return Weighted(self._obj, weights)


def _require_one(name: str, dims: Sequence[Hashable]) -> None:
    if len(dims) != 1:
        raise TypeError(f"{name} needs the name of one dimension, and here has {tuple(dims)}")


def _fields(
    variable: Any, asked: Sequence[str], dims: Sequence[Hashable], skipna: bool | None, ddof: float
) -> list[Any]:
    prefix = Reduction("", {"skipna": skipna}).own_name(variable)
    for name in (name for name in asked if "arg" in name):
        _require_one(name, dims)
    names = [prefix + name if name in _WITH_NAN_FORM else name for name in asked]
    axes = variable.get_axis_num(dims)
    with quietly():
        found = dpreduce.stats(
            variable.data,
            list[Any](dict.fromkeys(names)),
            axes[0] if len(axes) == 1 else axes,
            ddof=ddof,
        )
    return [getattr(found, name) for name in names]
