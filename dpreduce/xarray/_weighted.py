"""weighted. Products and deviations are fused, and so never stored."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.computation.weighted import DataArrayWeighted

import dpreduce
from dpreduce._arrays import is_lazy
from dpreduce.xarray._labels import Dims, coords_without, is_numeric, keeps_attrs, listed, mapped
from dpreduce.xarray._lacking import Counterpart
from dpreduce.xarray._places import beside
from dpreduce.xarray._reductions import described
from dpreduce.xarray._weighted_quantiles import checked_shares, quantiles

# Takes the data, weights that broadcast to them, the axes, and whether to leave NaN out. It has
# the name of xarray's method.
Formula = Callable[[Any, Any, tuple[int, ...], bool], Any]


def _sum(x: Any, weights: Any, axes: tuple[int, ...], skips_nan: bool) -> Any:
    # nansum would also leave out an infinity whose weight is zero.
    numbers = np.where(x == x, x, 0) if skips_nan and x.dtype.kind in "fc" else x
    return dpreduce.sum(numbers * weights, axes)


def average(x: Any, weights: Any, axes: tuple[int, ...], keepdims: bool = False) -> Any:
    """Weights that cancel give NaN, as in xarray."""
    mean, total = dpreduce.nanaverage(x, axes, weights, returned=True, keepdims=keepdims)
    return np.where(total == 0, np.nan, mean)


def _sum_of_weights(x: Any, weights: Any, axes: tuple[int, ...], skips_nan: bool) -> Any:
    return dpreduce.sum((x == x) * weights, axes)


def _mean(
    x: Any, weights: Any, axes: tuple[int, ...], skips_nan: bool, keepdims: bool = False
) -> Any:
    mean = average(x, weights, axes, keepdims)
    if skips_nan or x.dtype.kind not in "fc":
        return mean
    # Times one, or times NaN. `average` would raise for weights that sum to zero.
    return mean * dpreduce.prod(x.real.clip(1, 1), axes, keepdims=keepdims)


def _sum_of_squares(x: Any, weights: Any, axes: tuple[int, ...], skips_nan: bool) -> Any:
    return _sum((x - _mean(x, weights, axes, skips_nan, True)) ** 2, weights, axes, skips_nan)


def _var(x: Any, weights: Any, axes: tuple[int, ...], skips_nan: bool) -> Any:
    return average((x - _mean(x, weights, axes, skips_nan, True)) ** 2, weights, axes)


def _std(x: Any, weights: Any, axes: tuple[int, ...], skips_nan: bool) -> Any:
    return _var(x, weights, axes, skips_nan) ** 0.5


def _widely(formula: Formula, x: Any, weights: Any, axes: tuple[int, ...], skips_nan: bool) -> Any:
    """Wide weights widen each product and deviation, which could otherwise wrap or overflow."""
    common = np.result_type(x.dtype, weights.dtype)
    if common.kind in "biu":
        weights = weights.astype("u8" if common.kind == "u" else "i8")
    elif "f2" in (common, weights.dtype):
        weights = weights.astype("f4")
    found = formula(x, weights, axes, skips_nan)
    return found.astype(common) if common == "f2" and found.dtype == "f4" else found


@functools.cache
def _fused(formula: Formula) -> Formula:
    return dpreduce.fuse(lambda *args: _widely(formula, *args))


def checked_weights(weights: Any) -> Any:
    if not isinstance(weights, xr.DataArray):
        raise ValueError(f"weights must be a DataArray, not {type(weights).__name__}")
    if dpreduce.stats(weights.data, ["count"]).count != weights.size:
        raise ValueError("weights cannot hold missing values; `weights.fillna(0)` replaces them")
    return weights


class Weighted(Counterpart):
    """The data of `obj.dr.weighted(weights)`. Where no weight is left, a mean is NaN."""

    def __init__(self, obj: Any, weights: Any) -> None:
        self._obj, self._weights = xr.align(obj, checked_weights(weights), join="inner", copy=False)

    def _original(self) -> tuple[type, str]:
        return DataArrayWeighted, ".weighted(...)"

    @described
    def mean(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The weighted mean over the named dimensions.

        Examples
        --------
        >>> x, w = (xr.DataArray(v, dims="t") for v in ([0.0, 5.0], [4, 1]))
        >>> x.dr.weighted(w).mean().item()
        1.0
        """
        return self._reduce(_mean, dim, skipna, keep_attrs)

    @described
    def sum(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The sum of each value times its weight.

        Examples
        --------
        >>> x, w = (xr.DataArray(v, dims="t") for v in ([0.0, 5.0], [4, 1]))
        >>> x.dr.weighted(w).sum().item()
        5.0
        """
        return self._reduce(_sum, dim, skipna, keep_attrs)

    @described
    def sum_of_weights(self, dim: Dims = None, *, keep_attrs: bool | None = None) -> Any:
        """The total weight of the values that are not NaN, or NaN if that is zero.

        Examples
        --------
        >>> x, w = (xr.DataArray(v, dims="t") for v in ([0.0, 5.0], [4, 1]))
        >>> x.dr.weighted(w).sum_of_weights().item()
        5.0
        """
        return self._reduce(_sum_of_weights, dim, None, keep_attrs)

    @described
    def sum_of_squares(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The weighted sum of the squared deviations from the weighted mean.

        Examples
        --------
        >>> x, w = (xr.DataArray(v, dims="t") for v in ([0.0, 5.0], [4, 1]))
        >>> x.dr.weighted(w).sum_of_squares().item()
        20.0
        """
        return self._reduce(_sum_of_squares, dim, skipna, keep_attrs)

    @described
    def var(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The weighted variance over the named dimensions.

        Examples
        --------
        >>> x, w = (xr.DataArray(v, dims="t") for v in ([0.0, 5.0], [4, 1]))
        >>> x.dr.weighted(w).var().item()
        4.0
        """
        return self._reduce(_var, dim, skipna, keep_attrs)

    @described
    def std(
        self, dim: Dims = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Any:
        """The weighted standard deviation over the named dimensions.

        Examples
        --------
        >>> x, w = (xr.DataArray(v, dims="t") for v in ([0.0, 5.0], [4, 1]))
        >>> x.dr.weighted(w).std().item()
        2.0
        """
        return self._reduce(_std, dim, skipna, keep_attrs)

    @described
    def quantile(
        self,
        q: float | Sequence[float],
        *,
        dim: Dims = None,
        keep_attrs: bool | None = None,
        skipna: bool | None = True,
    ) -> Any:
        """Weighted quantiles, with `q` as the coordinate "quantile".

        Equal weights give the linear method's results.

        Examples
        --------
        >>> x, w = (xr.DataArray(v, dims="t") for v in ([0.0, 4.0, 9.0], [1, 1, 0]))
        >>> x.dr.weighted(w).quantile([0.25, 1]).values
        array([1., 4.])
        """
        obj, weights, shares = self._obj, self._weights.variable, checked_shares(q)
        own_dims = dict.fromkeys((*obj.dims, *weights.dims))
        dims = None if dim is None else listed(dim, own_dims)

        def compute(variable: Any) -> Any:
            own = variable.dims if dims is None else dims
            if missing := [x for x in own if x not in (*variable.dims, *weights.dims)]:
                raise ValueError(f"a variable along {variable.dims} lacks the dimensions {missing}")
            return quantiles(variable, weights, own, shares, skipna is None or bool(skipna))

        gone = tuple(obj.dims) if dims is None else dims
        coords = coords_without(obj, gone).merge(coords_without(self._weights, gone))
        found = mapped(obj, compute, coords.assign_coords(quantile=shares).coords, keep_attrs)
        # As in xarray, every dimension of one element goes, and not only that of a single q.
        return (found if keeps_attrs(keep_attrs) else found.drop_attrs()).squeeze()

    def _reduce(
        self, formula: Formula, dim: Dims, skipna: bool | None, keep_attrs: bool | None
    ) -> Any:
        obj, weights = self._obj, self._weights.variable
        dims = listed(dim, dict.fromkeys((*obj.dims, *weights.dims)))

        def compute(variable: Any) -> Any:
            sizes = {**variable.sizes, **weights.sizes}
            if not is_numeric(variable):
                own = xr.DataArray(variable).weighted(xr.DataArray(weights))
                keywords = {} if skipna is None else {"skipna": skipna}
                method = getattr(own, formula.__name__.removeprefix("_"))
                return method([name for name in dims if name in sizes], **keywords).variable
            x = variable.set_dims(sizes).data if len(sizes) > variable.ndim else variable.data
            spread = beside(weights.set_dims(list(sizes)).data, x)
            axes = tuple(axis for axis, name in enumerate(sizes) if name in dims)
            skips_nan = skipna is None or bool(skipna)
            run = functools.partial(_widely, formula) if is_lazy(x) else _fused(formula)
            data = run(x, spread, axes, skips_nan)
            found = xr.Variable([name for name in sizes if name not in dims], data)
            return found.where(found != 0) if formula is _sum_of_weights else found

        coords = coords_without(obj, dims).merge(coords_without(self._weights, dims)).coords
        return mapped(obj, compute, coords, keep_attrs)
