"""Arithmetic between groups and an object that has a value for each, such as a climatology."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.groupby import GroupBy as XarraysGroupBy

from dpreduce.xarray._labels import GROUP, chunked_like, covering, is_numeric, variable_of
from dpreduce.xarray._lookup import Operation, combined, swapped
from dpreduce.xarray._places import together

Method = Callable[[Any, Any], Any]
XARRAYS_PERIODS = "__resample_dim__"  # xarray's own arithmetic on periods insists on this name


def _method(operation: Operation, *, is_reflected: bool = False) -> Method:
    def method(self: "Operators", other: Any) -> Any:
        return self._combine(operation, other, is_reflected)

    return method


def _both(operation: Operation) -> tuple[Method, Method]:
    return _method(operation), _method(operation, is_reflected=True)


class Operators(ABC):
    @abstractmethod
    def _combine(self, operation: Operation, other: Any, is_reflected: bool) -> Any: ...

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """In `climatology - groups`, xarray gives way only to an instance of its own class. It
        would take anything else for an array, and strip the climatology of its labels."""
        found: type = XarraysGroupBy
        return found

    __array_ufunc__ = None
    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __pow__, __rpow__ = _both(operator.pow)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __lt__, __le__ = _method(operator.lt), _method(operator.le)
    __gt__, __ge__ = _method(operator.gt), _method(operator.ge)
    __eq__, __ne__ = _method(operator.eq), _method(operator.ne)
    __hash__ = object.__hash__


def table_of(other: Any, name: Hashable, labels: Any, is_used: np.ndarray) -> Any:
    """`other`, with an entry for each label that is used. One that it lacks gives NaN."""
    if not isinstance(other, xr.DataArray | xr.Dataset):
        raise TypeError(
            f"arithmetic on groups takes a DataArray or Dataset, not {type(other).__name__}"
        )
    if XARRAYS_PERIODS in other.dims and name not in other.dims:
        other = other.rename({XARRAYS_PERIODS: name})
    if name not in other.dims:
        raise ValueError(
            f"the other operand needs a value for each group along the dimension {name!r}, "
            f"but has the dimensions {tuple(other.dims)}"
        )
    used, size = labels[is_used], other.sizes[name]
    if name not in other.indexes:
        if size not in (len(labels), len(used)):
            raise ValueError(
                f"the other operand has no labels along {name!r}, and {size} values for "
                f"{len(labels)} groups"
            )
        other = other.assign_coords({name: labels if size == len(labels) else used})
    if not other.indexes[name].is_unique:
        raise ValueError(f"the other operand has some labels along {name!r} more than once")
    # As in xarray, a coordinate without dimensions is repeated for each position.
    scalars = {k: x.set_dims({name: size}) for k, x in other.coords.variables.items() if not x.dims}
    return other.assign_coords(scalars).reindex({name: used}, copy=False)


def with_table(
    operation: Operation, obj: Any, table: Any, name: Hashable, codes: Any, is_reflected: bool
) -> Any:
    """What xarray makes of `obj` and `table.isel({name: codes})`."""
    join = xr.get_options()["arithmetic_join"]
    order = -1 if is_reflected else 1  # the left operand decides the order of the labels
    obj, table = xr.align(*(obj, table)[::order], join=join, copy=False, exclude=[name])[::order]
    if shared := [x for x in codes.dims if x != name and x in table.dims]:
        raise NotImplementedError(
            f"the other operand has the grouped dimensions {shared} beside {name!r}. Leave out "
            "`.dr` for that"
        )
    ordered = swapped(operation) if is_reflected else operation
    # On single numbers, xarray's own operator settles the names, attributes and coordinates.
    outline = ordered(_hollow(obj), _hollow(table))
    coords = ordered(obj.coords.to_dataset(), _spread_coords(table, name, codes)).coords
    if codes.ndim > 1:
        coords = _over_all_labels(coords, obj, codes)

    def result(key: Hashable, attrs: Any) -> Any:
        x, values = (variable_of(own, key) for own in (obj, table))
        found = _of_variables(ordered, x, values, name, codes, obj)
        spread = [y for own in values.dims for y in (codes.dims if own == name else [own])]
        dims = [*spread, *x.dims] if is_reflected else [*x.dims, *spread]
        if isinstance(obj, xr.Dataset):
            dims = [y for y in codes.dims[::-1] if y in found.dims and y not in x.dims] + dims
        found = found.transpose(*dict.fromkeys(dims))
        return xr.Variable(found.dims, found.data, attrs)

    if isinstance(outline, xr.DataArray):
        return xr.DataArray(result(None, outline.attrs), coords).rename(outline.name)
    return xr.Dataset({k: result(k, x.attrs) for k, x in outline.items()}, coords, outline.attrs)


def _hollow(obj: Any) -> Any:
    if isinstance(obj, xr.DataArray):
        return xr.DataArray(1, name=obj.name, attrs=obj.attrs)
    return xr.Dataset({name: ((), 1, x.attrs) for name, x in obj.items()}, attrs=obj.attrs)


def _spread_coords(table: Any, name: Hashable, codes: Any) -> Any:
    coords = table.coords.to_dataset()
    # The starts of periods have the name of the times themselves, which stay.
    coords = coords.drop_vars(name) if name in codes.dims else coords
    return coords.isel({name: codes}, missing_dims="ignore")


def _over_all_labels(coords: Any, obj: Any, codes: Any) -> Any:
    """xarray repeats a coordinate that has only some of the labels' dimensions along the rest."""
    return coords.assign(
        {
            key: x.variable.set_dims(codes.sizes)
            for key, x in obj.coords.items()
            if key not in obj.xindexes and set(x.dims) < set(codes.dims)
        }
    )


def _of_variables(
    operation: Operation, x: Any, values: Any, name: Hashable, codes: Any, obj: Any
) -> Any:
    if not (is_numeric(x) and is_numeric(values)):
        return operation(x, values.isel({name: codes}, missing_dims="ignore"))
    if name not in values.dims:
        return operation(*map(xr.Variable, (x.dims, values.dims), together(x.data, values.data)))
    table = xr.Variable([GROUP if own == name else own for own in values.dims], values.data)
    # A variable of a Dataset may gain dimensions, along which the others are in chunks.
    x, table = chunked_like(covering(x, codes.sizes), obj), chunked_like(table, obj)
    with np.errstate(all="ignore"):
        return combined(operation, x, table, codes)
