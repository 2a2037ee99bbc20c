"""Puts names, coordinates and attributes around results, as xarray does."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from types import EllipsisType
from typing import Any

import numpy as np
import xarray as xr

Dims = str | Iterable[Hashable] | EllipsisType | None
Names = tuple[Hashable, ...]
GROUP = "__group__"  # the dimension of all the groups, until they get their names


def listed(dim: Dims, present: Collection[Hashable]) -> Names:
    if dim is None or dim is ...:
        return tuple(present)
    dims = (
        tuple(dict.fromkeys(dim))
        if isinstance(dim, Iterable) and not isinstance(dim, str)
        else (dim,)
    )
    if missing := [name for name in dims if name not in present]:
        raise ValueError(f"the dimensions {missing} are not among {tuple(present)}")
    return dims


def holds_numbers(variable: Any) -> bool:
    return isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biufc"


def is_numeric(variable: Any) -> bool:
    """Times, text, objects, long doubles and extension types are left to xarray."""
    return holds_numbers(variable) and variable.dtype.char not in "gG"


def coords_without(obj: Any, dims: Collection[Hashable]) -> Any:
    coords = obj.coords.to_dataset()
    return coords.drop_dims([name for name in dims if name in coords.dims]).coords


def covering(variable: Any, sizes: Mapping[Hashable, int]) -> Any:
    """Repeated along those of the dimensions that it lacks."""
    lacking = {name: n for name, n in sizes.items() if name not in variable.dims}
    return variable.set_dims({**lacking, **variable.sizes}) if lacking else variable


def chunked_like(variable: Any, obj: Any) -> Any:
    """Along the dimensions where it is still whole, it gets any chunks of the object's data."""
    arrays = obj.data_vars.values() if isinstance(obj, xr.Dataset) else [obj]
    cuts = {
        name: own
        for x in arrays
        for name, own in x.variable.chunksizes.items()
        if name in variable.dims and len(variable.chunksizes.get(name, ())) < 2
    }
    return variable.chunk(cuts) if cuts else variable


def variable_of(obj: Any, name: Hashable) -> Any:
    """A DataArray's serves for any name. One that a Dataset lacks is NaN, as in an outer join."""
    if isinstance(obj, xr.DataArray):
        return obj.variable
    return obj.variables[name] if name in obj.data_vars else xr.Variable((), np.nan)


def keeps_attrs(keep_attrs: bool | None) -> bool:
    return xr.get_options()["keep_attrs"] is not False if keep_attrs is None else keep_attrs


def mapped(obj: Any, compute: Callable[[Any], Any], coords: Any, keep_attrs: bool | None) -> Any:
    """`compute` takes each Variable of the data, and gives the new one, or None to drop it."""
    keep_attrs = keeps_attrs(keep_attrs)

    def result(variable: Any) -> Any:
        found = compute(variable)
        if found is not None:
            found = found.copy(deep=False)
            found.attrs, found.encoding = variable.attrs if keep_attrs else {}, {}
        return found

    if isinstance(obj, xr.DataArray):
        if (found := result(obj.variable)) is None:
            raise TypeError(f"this reduction is not defined for values of type {obj.dtype}")
        return xr.DataArray(found, coords, name=obj.name)
    results = {name: result(array.variable) for name, array in obj.data_vars.items()}
    kept = {name: found for name, found in results.items() if found is not None}
    return xr.Dataset(kept, coords, obj.attrs if keep_attrs else None)


def by_xarray(obj: Any, variable: Any, call: Callable[[Any], Any], coords: Any = None) -> Any:
    """What `call` makes of an object like `obj` with this one variable. A Dataset may drop it."""
    if isinstance(obj, xr.DataArray) and not is_numeric(variable):
        return call(xr.DataArray(variable, coords)).variable
    return call(xr.Dataset({"__values__": variable}, coords)).variables.get("__values__")
