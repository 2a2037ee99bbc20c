"""The accessor itself: reductions and scans of a whole object, and the way to the rest."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr
from xarray.core.dtypes import NA
from xarray.groupers import TimeResampler

import dpreduce
from dpreduce._core.help import documented
from dpreduce._core.names import (
    Statistic,
    Statistics,
)
from dpreduce._functions.stats import NAMES, checked_names, named_tuple
from dpreduce._runtime.arguments import degrees
from dpreduce.xarray._coarsen import Coarsen
from dpreduce.xarray._extremes import labels_of_extremes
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
from dpreduce.xarray._lacking import Counterpart
from dpreduce.xarray._pairs import paired
from dpreduce.xarray._places import on_host
from dpreduce.xarray._reductions import (
    PARAMETERS,
    RESULT,
    Reduction,
    Reductions,
    described,
    quietly,
)
from dpreduce.xarray._rolling import Rolling
from dpreduce.xarray._rolling_exp import RollingExp
from dpreduce.xarray._trend import fitted_lines
from dpreduce.xarray._weighted import Weighted

_WITH_NAN_FORM = ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax")
_FILL_VALUE = {
    "fill_value": "optional: The label of a slice without numbers, by default NaN or NaT."
}
_PAIRS = {
    "other": "DataArray: It is aligned and broadcast with the data.",
    "weights": "DataArray, optional: The weight of each pair. They may not hold NaN.",
}


class Accessor(Reductions, Counterpart):
    """`obj.dr`: xarray's reductions of a DataArray or Dataset, computed by dpreduce.

    NumPy, dpnp and CuPy data stay where they are, and Dask data stay lazy. Variables that hold
    times, text or objects are left to xarray.
    """

    def __init__(self, obj: Any) -> None:
        self._obj = obj

    def _original(self) -> tuple[type, str]:
        return type(self._obj), ""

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
        return self._reduce(reduction, [self._one(reduction.name, dim)], keep_attrs)

    def _one(self, method: str, dim: Any) -> Hashable:
        if isinstance(dim, list | set) or dim is ...:
            raise TypeError(f"{method} takes the name of one dimension, not {dim!r}")
        dims = listed(None if dim is None else [dim], self._obj.dims)
        _require_one(method, dims)
        return dims[0]

    @documented(RESULT, PARAMETERS | _FILL_VALUE)
    def idxmin(
        self,
        dim: str | None = None,
        *,
        skipna: bool | None = None,
        fill_value: Any = NA,
        keep_attrs: bool | None = None,
    ) -> Any:
        """The coordinate of the first smallest value along one dimension.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], [("depth", [5, 10, 20])]).dr.idxmin().item()
        5.0
        """
        reduction, along = Reduction("argmin", {"skipna": skipna}), self._one("idxmin", dim)
        return labels_of_extremes(self._obj, reduction, along, fill_value, keep_attrs)

    @documented(RESULT, PARAMETERS | _FILL_VALUE)
    def idxmax(
        self,
        dim: str | None = None,
        *,
        skipna: bool | None = None,
        fill_value: Any = NA,
        keep_attrs: bool | None = None,
    ) -> Any:
        """The coordinate of the first largest value along one dimension.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], [("depth", [5, 10, 20])]).dr.idxmax().item()
        20.0
        """
        reduction, along = Reduction("argmax", {"skipna": skipna}), self._one("idxmax", dim)
        return labels_of_extremes(self._obj, reduction, along, fill_value, keep_attrs)

    @documented(RESULT, PARAMETERS | _PAIRS)
    def cov(self, other: Any, dim: Dims = None, ddof: float = 1, weights: Any = None) -> Any:
        """The covariance with another array, as `xarray.cov` gives it. Pairs with NaN are left out.

        Examples
        --------
        >>> x = xr.DataArray([1.0, np.nan, 3.0], dims="t")
        >>> x.dr.cov(-x, "t").item()
        -2.0
        """
        return paired(self._obj, other, dim, degrees(ddof, None), weights)

    @documented(RESULT, PARAMETERS | _PAIRS)
    def corr(self, other: Any, dim: Dims = None, weights: Any = None) -> Any:
        """Pearson's correlation with another array, as `xarray.corr` gives it.

        Examples
        --------
        >>> x = xr.DataArray([1.0, np.nan, 3.0], dims="t")
        >>> round(x.dr.corr(-x, "t").item(), 3)
        -1.0
        """
        return paired(self._obj, other, dim, None, weights)

    @documented(
        "Dataset: The slope and the intercept, as `polyfit_coefficients` along `degree`. A slope "
        "along dates is per nanosecond.",
        PARAMETERS
        | {
            "dim": "str: The coordinate to fit along. It holds numbers or times.",
            "deg": "int: The degree, which must be 1.",
            "keywords": "optional: xarray's `rcond`, `w`, `full` and `cov`, with their defaults.",
        },
    )
    def polyfit(self, dim: Hashable, deg: int, skipna: bool | None = None, **keywords: Any) -> Any:
        """The linear trend by least squares, as `xarray.DataArray.polyfit` gives it.

        Examples
        --------
        >>> x = xr.DataArray([1.0, np.nan, 5.0], [("t", [0, 1, 2])])
        >>> x.dr.polyfit("t", 1).polyfit_coefficients.values
        array([2., 1.])
        """
        if unknown := keywords.keys() - {"rcond", "w", "full", "cov"}:
            raise TypeError(f"polyfit has no arguments {sorted(unknown)}")
        if deg != 1 or any(x is not None and x is not False for x in keywords.values()):
            raise NotImplementedError(
                "dpreduce fits only a line, with deg=1 and without rcond, w, full or cov. "
                "Use xarray's own, `obj.polyfit`"
            )
        return fitted_lines(self._obj, dim, skipna is None or bool(skipna))

    @documented("DataArray or Dataset: The same values and labels, in NumPy's arrays.")
    def as_numpy(self) -> Any:
        """Brings the data and the coordinates to the host, from any device or from Dask.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0], dims="t").dr.as_numpy().values
        array([1., 3.])
        """
        obj = self._obj.compute()

        def fetched(x: Any) -> Any:
            return on_host(x.data) if holds_numbers(x) else x.data

        is_array = isinstance(obj, xr.DataArray)
        data = fetched(obj) if is_array else {name: fetched(x) for name, x in obj.items()}
        others = {name: x.variable for name, x in obj.coords.items() if name not in obj.xindexes}
        return obj.copy(deep=False, data=data).assign_coords(
            {name: x.copy(deep=False, data=fetched(x)) for name, x in others.items()}
        )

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
        "RollingExp: Its methods give one result for each element.",
        {
            "window": "mapping: One dimension, with the size of its window.",
            "window_type": 'str: What that size is: "span", "com", "halflife" or "alpha", as in '
            "pandas.",
            "windows": "float: The same as a keyword, as in `time=30`.",
        },
    )
    def rolling_exp(
        self,
        window: Mapping[Hashable, float] | None = None,
        window_type: str = "span",
        **windows: float,
    ) -> RollingExp:
        """Exponentially weighted windows, as `xarray.DataArray.rolling_exp` has them.

        Examples
        --------
        >>> xr.DataArray([0.0, 3.0], dims="t").dr.rolling_exp(t=3).mean().values
        array([0., 2.])
        """
        return RollingExp(self._obj, dict[Any, float](window or {}, **windows), window_type)

    @documented(
        "Coarsen: Its reductions give one result for each block.",
        {
            "dim": "mapping: The length of the blocks along each dimension.",
            "boundary": 'str or mapping: If elements are left over, "exact" raises ValueError, '
            '"trim" drops them, and "pad" fills their block with NaN.',
            "side": 'str or mapping: Whether the blocks start from the "left" or the "right".',
            "coord_func": "str, function or mapping: What reduces the coordinates.",
            "windows": "int: The lengths as keywords, as in `lat=2`.",
        },
    )
    def coarsen(
        self,
        dim: Mapping[Hashable, int] | None = None,
        boundary: str | Mapping[Hashable, str] = "exact",
        side: str | Mapping[Hashable, str] = "left",
        coord_func: Any = "mean",
        **windows: int,
    ) -> Coarsen:
        """Blocks of neighbours, as `xarray.DataArray.coarsen` has them.

        Examples
        --------
        >>> xr.DataArray([1.0, 3.0, 4.0, np.nan], dims="t").dr.coarsen(t=2).mean().values
        array([2., 4.])
        """
        return Coarsen(self._obj, dict[Any, int](dim or {}, **windows), boundary, side, coord_func)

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
