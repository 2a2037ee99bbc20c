"""The reductions that whole objects and their groups share, with xarray's signatures."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import dpreduce
from dpreduce._core.help import documented
from dpreduce._core.names import QuantileMethod
from dpreduce.xarray._labels import Dims, Names

PARAMETERS = {
    "dim": "str, list of str, ... or None: The dimensions to reduce. None means all of them, "
    "or for groups those of the labels.",
    "skipna": "bool or None: Whether to leave NaN out. By default it is left out of floats.",
    "keep_attrs": "bool or None: Whether to keep the attributes. None follows xarray's option.",
    "min_count": "int or None: A result with fewer numbers than this is NaN.",
    "q": "float or list of float: Shares from 0 to 1.",
    "method": "str: Any of the methods of `numpy.quantile`.",
}
RESULT = "DataArray or Dataset: The kind of object that was reduced, with the same kind of data."


class Reduction(NamedTuple):
    name: str
    keywords: dict[str, Any]  # as xarray takes them

    def skips_nan(self, variable: Any) -> bool:
        wanted = self.keywords.get("skipna", False)
        return bool(variable.dtype.kind in "fc" if wanted is None else wanted)

    def own_name(self, variable: Any) -> str:
        return "nan" * self.skips_nan(variable) + self.name

    @property
    def own_keywords(self) -> dict[str, Any]:
        return {name: x for name, x in self.keywords.items() if name in ("q", "method", "ddof")}

    def least_count(self, variable: Any) -> int:
        return (self.skips_nan(variable) and self.keywords.get("min_count")) or 0

    def along(self, variable: Any, dims: Names) -> Any:
        """The reduced Variable. The dimension of the quantiles comes first."""
        axes = variable.get_axis_num(dims)
        axis, name = axes[0] if len(axes) == 1 else axes, self.own_name(variable)
        kept = [dim for dim in variable.dims if dim not in dims]
        if name == "count":
            return xr.Variable(kept, dpreduce.stats(variable.data, ["count"], axis)[0])
        with quietly():
            data = getattr(dpreduce, name)(variable.data, axis=axis, **self.own_keywords)
        found = xr.Variable(["quantile"] * np.ndim(self.keywords.get("q", 0)) + kept, data)
        least = self.least_count(variable)
        return found.where(COUNT.along(variable, dims) >= least) if least else found

    def by_xarray(self, obj: Any, dims: Any) -> Any:
        # Given a list, xarray's argmin and argmax return a dict.
        return getattr(obj, self.name)(dim=dims[0] if "arg" in self.name else dims, **self.keywords)

    def coords(self, kept: Any) -> Any:
        """xarray's quantiles lose the coordinates that have no dimension."""
        if self.name != "quantile":
            return kept
        scalars = [name for name, coord in kept.items() if not coord.dims]
        return (
            kept.to_dataset().drop_vars(scalars).assign_coords(quantile=self.keywords["q"]).coords
        )


COUNT = Reduction("count", {})


@contextmanager
def quietly() -> Iterator[None]:
    """A slice without numbers is nothing to warn of in labelled data."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")
        yield


described = documented(RESULT, PARAMETERS)


class Reductions(ABC):
    @abstractmethod
    def _reduce(self, reduction: Reduction, dim: Dims, keep_attrs: bool | None) -> Any: ...

    @described
    def sum(
        self,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        min_count: int | None = None,
        keep_attrs: bool | None = None,
    ) -> Any:
        """The sum over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.sum("t").item()
        4.0
        """
        return self._reduce(
            Reduction("sum", {"skipna": skipna, "min_count": min_count}), dim, keep_attrs
        )

    @described
    def prod(
        self,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        min_count: int | None = None,
        keep_attrs: bool | None = None,
    ) -> Any:
        """The product over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.prod("t").item()
        3.0
        """
        return self._reduce(
            Reduction("prod", {"skipna": skipna, "min_count": min_count}), dim, keep_attrs
        )

    @described
    def mean(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The mean over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.mean("t").item()
        2.0
        """
        return self._reduce(Reduction("mean", {"skipna": skipna}), dim, keep_attrs)

    @described
    def var(
        self,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        ddof: float = 0,
        keep_attrs: bool | None = None,
    ) -> Any:
        """The variance over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.var("t").item()
        1.0
        """
        return self._reduce(Reduction("var", {"skipna": skipna, "ddof": ddof}), dim, keep_attrs)

    @described
    def std(
        self,
        dim: Dims = None,
        *,
        skipna: bool | None = None,
        ddof: float = 0,
        keep_attrs: bool | None = None,
    ) -> Any:
        """The standard deviation over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.std("t").item()
        1.0
        """
        return self._reduce(Reduction("std", {"skipna": skipna, "ddof": ddof}), dim, keep_attrs)

    @described
    def min(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The smallest value over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.min("t").item()
        1.0
        """
        return self._reduce(Reduction("min", {"skipna": skipna}), dim, keep_attrs)

    @described
    def max(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The largest value over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.max("t").item()
        3.0
        """
        return self._reduce(Reduction("max", {"skipna": skipna}), dim, keep_attrs)

    @described
    def count(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        """How many values over the named dimensions are not NaN.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.count("t").item()
        2
        """
        return self._reduce(COUNT, dim, keep_attrs)

    @described
    def any(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        """Whether any value over the named dimensions is true.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.any("t").item()
        True
        """
        return self._reduce(Reduction("any", {}), dim, keep_attrs)

    @described
    def all(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        """Whether every value over the named dimensions is true.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.all("t").item()
        True
        """
        return self._reduce(Reduction("all", {}), dim, keep_attrs)

    @described
    def median(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The median over the named dimensions.

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.median("t").item()
        2.0
        """
        return self._reduce(Reduction("median", {"skipna": skipna}), dim, keep_attrs)

    @described
    def quantile(
        self,
        q: float | Sequence[float],
        dim: Dims = None,
        *,
        method: QuantileMethod = "linear",
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
    ) -> Any:
        """Quantiles over the named dimensions, with `q` as the coordinate "quantile".

        Examples
        --------
        >>> xr.DataArray([1.0, np.nan, 3.0], dims="t").dr.quantile([0.25, 1], "t").values
        array([1.5, 3. ])
        """
        shares = np.asarray(q, "f8")
        if shares.ndim > 1:
            raise ValueError(f"q must be a number or a list of them, but has shape {shares.shape}")
        keywords = {"q": shares, "method": method, "skipna": skipna}
        return self._reduce(Reduction("quantile", keywords), dim, keep_attrs)
