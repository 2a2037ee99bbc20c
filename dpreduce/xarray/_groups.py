"""groupby and resample. xarray's groupers number the groups, and `group_reduce` does the rest."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.groupby import DataArrayGroupBy
from xarray.core.resample import DataArrayResample
from xarray.groupers import Resampler, UniqueGrouper

import dpreduce
from dpreduce.xarray._group_arithmetic import Operators, table_of, with_table
from dpreduce.xarray._labels import (
    GROUP,
    Dims,
    Names,
    by_xarray,
    chunked_like,
    coords_without,
    covering,
    is_numeric,
    listed,
    mapped,
)
from dpreduce.xarray._lacking import Counterpart
from dpreduce.xarray._lookup import Operation
from dpreduce.xarray._places import beside, held_type, on_host
from dpreduce.xarray._reductions import COUNT, Reduction, Reductions

MEMBER = "__member__"  # all the dimensions of the labels, as one


class GroupBy(Reductions, Operators, Counterpart):
    """The groups of `obj.dr.groupby(...)` or `obj.dr.resample(...)`. An empty one gives NaN.

    An operator, as in `groups - groups.mean()`, pairs each element with the value for its group.
    """

    def __init__(self, obj: Any, groupers: Sequence[tuple[Any, Any]]) -> None:
        self._groupers = groupers
        keys = [_key(obj, given) for given, _ in groupers]
        encoded = [
            (grouper or UniqueGrouper()).factorize(key)
            for key, (_, grouper) in zip(keys, groupers, strict=True)
        ]
        self._whole, self._obj = (
            obj,
            obj.drop_vars([x.name for x in keys if x.name in getattr(obj, "data_vars", ())]),
        )
        names = [x.unique_coord.dims[0] for x in encoded]
        self._coords = {
            name: (name, x.full_index, x.unique_coord.attrs)
            for name, x in zip(names, encoded, strict=True)
        }
        self._sizes = {name: len(index) for name, index, _ in self._coords.values()}
        labels = xr.Variable((), 0)
        for x in encoded:
            codes = xr.Variable(x.codes.dims, x.codes.values.astype("i8"))
            labels = (labels * len(x.full_index) + codes).where((labels >= 0) & (codes >= 0), -1)
        if not set(labels.dims) <= set(obj.dims):
            raise NotImplementedError("groups that overlap are not supported")
        self._labels, self._size = labels, math.prod(self._sizes.values())
        self._has_members = (
            dpreduce.group_reduce(labels.data, labels.data, "count", axis=None, size=self._size) > 0
        )
        if not self._has_members.any():
            raise ValueError("no value belongs to any group")

    def __reduce__(self) -> Any:
        """The usual way would ask `__class__`."""
        return GroupBy, (self._whole, self._groupers)

    def _original(self) -> tuple[type, str]:
        if isinstance(self._groupers[0][1], Resampler):
            return DataArrayResample, ".resample(...)"
        return DataArrayGroupBy, ".groupby(...)"

    def _combine(self, operation: Operation, other: Any, is_reflected: bool) -> Any:
        if len(self._coords) > 1:
            raise NotImplementedError(
                f"arithmetic takes the groups of one variable, and not of {list(self._coords)}"
            )
        ((name, index, _),) = self._coords.values()
        table = table_of(other, name, index, self._has_members)
        obj, labels = self._whole, self._labels
        if not (belongs := labels >= 0).all():
            obj = self._members(mapped(obj, self._able_to_miss, obj.coords, keep_attrs=True))
            labels = labels.isel(_positions(belongs))
        # The table has no rows for empty groups. What is in no group is NaN by now, with any row.
        rows = (np.cumsum(self._has_members) - 1).clip(0)
        codes = xr.Variable(labels.dims, rows[labels.data])
        return with_table(operation, obj, table, name, codes, is_reflected)

    def _able_to_miss(self, variable: Any) -> Any:
        """With the dimensions and the type that xarray's `where` would give it."""
        whole = chunked_like(self._covering(variable), self._whole).transpose(*variable.dims, ...)
        if not is_numeric(whole) or whole.dtype.kind in "fc":
            return whole
        dtype = xr.Variable((), np.zeros((), whole.dtype)).where(False).dtype
        return whole.copy(data=whole.data.astype(held_type(dtype, whole.data)))

    def _reduce(self, reduction: Reduction, dim: Dims, keep_attrs: bool | None) -> Any:
        obj, grouped = self._obj, self._labels.dims
        dims = grouped if dim is None else listed(dim, obj.dims)
        is_array = isinstance(obj, xr.DataArray)
        if not set(grouped) & set(dims):
            found = self._whole.dr._reduce(reduction, dims, keep_attrs)
            found = self._members(mapped(found, self._covering, found.coords, keep_attrs))
            if is_array:
                return found.transpose(*_as_in(obj.dims, found.dims))
            return found.transpose(..., *grouped) if len(grouped) > 1 else found
        if not set(grouped) <= set(dims):
            raise NotImplementedError(f"dim= must name all of the labels' dimensions {grouped}")

        def compute(variable: Any) -> Any:
            covers = bool(set(grouped) & set(variable.dims))
            variable = self._covering(variable) if covers else variable
            own = tuple(name for name in variable.dims if name in dims)
            if covers and is_numeric(variable):
                found = self._ours(reduction, variable, own)
            elif (found := self._xarrays(reduction, variable, own)) is None:
                return None
            return self._named(found, variable.dims)

        coords = reduction.coords(coords_without(obj, dims).assign(self._coords))
        return mapped(obj, compute, coords, keep_attrs)

    def _members(self, found: Any) -> Any:
        """Without the positions that are in no group. Those that cannot be dropped become NaN."""
        belongs = self._labels >= 0
        if belongs.all():
            return found
        kept = _positions(belongs)
        belongs = belongs.isel(kept)

        def compute(variable: Any) -> Any:
            for dim, indices in kept.items():
                variable = _taken(variable, dim, indices)
            if belongs.all():
                return variable
            mask = beside(belongs.data, variable.data) if is_numeric(variable) else belongs.data
            return variable.where(belongs.copy(data=mask))

        coords = found.coords.to_dataset().isel(kept, missing_dims="ignore").coords
        return mapped(found, compute, coords, keep_attrs=True)

    def _covering(self, variable: Any) -> Any:
        return covering(variable, self._labels.sizes)

    def _ours(self, reduction: Reduction, variable: Any, dims: Names) -> Any:
        labels = self._labels.set_dims({name: variable.sizes[name] for name in dims}).data
        axes = variable.get_axis_num(dims)
        data = dpreduce.group_reduce(
            variable.data,
            labels,
            reduction.own_name(variable),
            axis=axes,
            size=self._size,
            **reduction.own_keywords,
        )
        kept = [GROUP if x == dims[0] else x for x in variable.dims if x not in dims[1:]]
        found = xr.Variable(["quantile"] * (data.ndim - len(kept)) + kept, data)
        if least := reduction.least_count(variable):
            return found.where(self._ours(COUNT, variable, dims) >= least)
        return self._without_empty(found)

    def _without_empty(self, found: Any) -> Any:
        if self._has_members.all():
            return found
        return found.where(xr.Variable(GROUP, beside(self._has_members, found.data)))

    def _xarrays(self, reduction: Reduction, variable: Any, dims: Names) -> Any:
        grouped = self._labels.dims
        if grouped[0] in dims:
            variable = variable.stack({MEMBER: grouped})

        def call(alone: Any) -> Any:
            reduced = [MEMBER, *(name for name in dims if name not in grouped)]
            found = reduction.by_xarray(alone.groupby(GROUP), reduced)
            return found.reindex({GROUP: np.arange(self._size)}, copy=False)

        labels = self._labels.where(self._labels >= 0).stack({MEMBER: grouped})
        return by_xarray(self._obj, variable, call, {GROUP: labels})

    def _named(self, found: Any, before: Names) -> Any:
        """Splits the groups by their variables, and gives the dimensions xarray's order."""
        if GROUP not in found.dims:
            return found
        found, names = found.unstack({GROUP: self._sizes}), list(self._sizes)
        others, grouped = [x for x in found.dims if x not in names], self._labels.dims
        if isinstance(self._obj, xr.Dataset):
            return found.transpose(..., *names) if len(names) > 1 else found.transpose(*names, ...)
        if len(names) > 1:
            return found.transpose(*_as_in(before, others), *names)
        if len(grouped) > 1:
            return found.transpose(*_as_in((*before, *names), found.dims))
        return found.transpose(
            *_as_in([names[0] if x in grouped else x for x in before], found.dims)
        )


def _positions(belongs: Any) -> dict[Hashable, np.ndarray]:
    """Along each dimension, those at which anything is in a group."""
    return {x: belongs.any(set(belongs.dims) - {x}).data.nonzero()[0] for x in belongs.dims}


def _as_in(order: Sequence[Hashable], dims: Sequence[Hashable]) -> list[Hashable]:
    """New ones, such as that of the quantiles, come last."""
    return [x for x in dict.fromkeys((*order, *dims)) if x in dims]


def _key(obj: Any, given: Any) -> Any:
    """The labels, in the host's memory."""
    if isinstance(given, xr.DataArray):
        key = given
    elif isinstance(given, xr.IndexVariable):
        key = xr.DataArray(given.values, dims=given.dims, name=given.name, attrs=given.attrs)
    elif isinstance(given, Hashable):
        # A DataArray would take a number for a position in its data.
        key = (obj.coords if isinstance(obj, xr.DataArray) else obj)[given]
    else:
        raise TypeError(
            f"a group must be a DataArray or the name of a variable, not {type(given).__name__}"
        )
    if not key.ndim or not key.size:
        raise ValueError(f"groups need labels along a dimension, and these have shape {key.shape}")
    listed(key.dims, obj.dims)
    xr.align(obj, key, join="exact", copy=False)
    key = key.rename(key.name or "group")
    return key.copy(data=on_host(key.data)) if is_numeric(key) else key.compute()


def _taken(variable: Any, dim: Any, indices: np.ndarray) -> Any:
    """A run of neighbours needs no copy."""
    is_run = indices[-1] - indices[0] == len(indices) - 1
    key = slice(int(indices[0]), int(indices[-1]) + 1) if is_run else indices
    return xr.Variable(
        variable.dims, variable.data[(slice(None),) * variable.get_axis_num(dim) + (key,)]
    )
