"""cov and corr of two objects, over the positions at which both have a number."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

import dpreduce
from dpreduce._arrays import is_lazy
from dpreduce.xarray._labels import Dims, Names, coords_without, is_numeric, keeps_attrs, listed
from dpreduce.xarray._places import held_type, together
from dpreduce.xarray._weighted import average, checked_weights

Axes = tuple[int, ...]


def paired(obj: Any, other: Any, dim: Dims, ddof: float | None, weights: Any) -> Any:
    """The covariance with this `ddof`, or the correlation if that is None."""
    if not isinstance(other, xr.DataArray):
        raise TypeError(f"other must be a DataArray, not {type(other).__name__}")
    given = [obj, other] if weights is None else [obj, other, checked_weights(weights)]
    obj, *rest = aligned = xr.align(*given, join="inner", copy=False)
    dims = listed(dim, dict.fromkeys(name for x in aligned for name in x.dims))
    coords = coords_without(obj, dims)
    for x in rest:
        coords = coords.merge(coords_without(x, dims)).coords

    def result(array: Any) -> Any:
        # On single numbers, xarray's own product settles the attributes.
        outline = xr.Variable((), 1, array.attrs) * xr.Variable((), 1, other.attrs)
        found = _of_variables([x.variable for x in (array, *rest)], dims, ddof)
        return xr.Variable(found.dims, found.data, outline.attrs)

    if isinstance(obj, xr.DataArray):
        return xr.DataArray(result(obj), coords).rename(
            obj.name if obj.name == other.name else None
        )
    results = {name: result(x) for name, x in obj.items()}
    return xr.Dataset(results, coords, obj.attrs if keeps_attrs(None) else None)


def _of_variables(variables: list[Any], dims: Names, ddof: float | None) -> Any:
    """They are the two operands, and any weights."""
    sizes: dict[Hashable, int] = {name: n for x in variables for name, n in x.sizes.items()}
    if others := [x.dtype for x in variables if x.dtype.kind in "MSUT"]:
        raise TypeError(f"cov and corr take numbers, and not values of type {others[0]}")
    if not all(map(is_numeric, variables)):
        x, y, *weights = map(xr.DataArray, variables)
        keywords = {"dim": [x for x in dims if x in sizes], "weights": next(iter(weights), None)}
        own = xr.corr(x, y, **keywords) if ddof is None else xr.cov(x, y, ddof=ddof, **keywords)
        return own.variable
    arrays = together(*(x.set_dims(list(sizes)).data for x in variables))
    axes = tuple(axis for axis, name in enumerate(sizes) if name in dims)
    dtype = held_type(_result_type(variables, ddof), arrays[0])
    if len(arrays) == 2 and dtype.kind == "f":
        if ddof is None:
            data = dpreduce.nancorrelation(*arrays, axis=axes)
        else:
            x, y = (_at_least_single(own) for own in arrays)
            data = dpreduce.nancovariance(x, y, axes, ddof=ddof)
    else:
        run = _in_two_passes if any(map(is_lazy, arrays)) else _fused_passes
        with np.errstate(all="ignore"):
            data = run(axes, ddof, np.promote_types(dtype, "f4"), *arrays)
    kept = [name for name in sizes if name not in dims]
    return xr.Variable(kept, data if data.dtype == dtype else data.astype(dtype))


def _at_least_single(x: Any) -> Any:
    """A covariance could overflow float16, and the result is wider anyway."""
    return x.astype("f4") if x.dtype == "f2" else x


def _result_type(variables: list[Any], ddof: float | None) -> np.dtype:
    """xarray makes room for NaN in each operand, and scales a covariance by a float64."""
    operands = [
        np.promote_types(x.dtype, "f4") if x.dtype.kind in "iu" else x.dtype for x in variables[:2]
    ]
    further = [x.dtype for x in variables[2:]]
    if ddof is not None or any(x.kind == "b" for x in operands):
        further.append(np.dtype("f8"))
    return np.result_type(*operands, *further)


def _in_two_passes(
    axes: Axes, ddof: float | None, dtype: np.dtype, x: Any, y: Any, weights: Any = None
) -> Any:
    """For weights and complex numbers, which no kernel of pairs takes."""
    is_pair, real = (x == x) & (y == y), np.finfo(dtype).dtype
    if weights is not None:
        weights = weights.astype(real)

    def mean(values: Any, keepdims: bool = False) -> Any:
        if weights is None:
            return dpreduce.nanmean(values, axes, keepdims=keepdims)
        whole = np.broadcast_to(values, np.broadcast_shapes(values.shape, weights.shape))
        return average(whole, weights, axes, keepdims)

    def deviations(own: Any) -> Any:
        values = np.where(is_pair, own.astype(dtype if own.dtype.kind == "c" else real), np.nan)
        return values - mean(values, keepdims=True)

    dx, dy = deviations(x), deviations(y)
    products = mean(dx.conj() * dy)
    if ddof is None:
        return products * _inverse(mean(abs(dx) ** 2) ** 0.5 * mean(abs(dy) ** 2) ** 0.5)
    count = dpreduce.sum(is_pair, axes).astype(real)
    return products * count * _inverse(count - ddof)


def _inverse(divisor: Any) -> Any:
    """NaN unless it is positive. A division by zero would warn in Dask's tasks."""
    return 1 / np.where(divisor > 0, divisor, np.nan)


_fused_passes = dpreduce.fuse(_in_two_passes)
