"""Makes a NumPy array of an array-like, and drops nothing that says which elements count."""

import functools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dpreduce._arrays import pandas_arrays

_PLAIN = (bool, int, float, complex, np.generic)


class MaskedInput(TypeError):
    """The reductions catch this, and honour the mask. It keeps the conversion for them."""

    def __init__(self, given: Any = None, array: Any = None) -> None:
        super().__init__(
            "only the named reductions and stats take masked arrays, and only beside other arrays "
            "on the host. Here the mask would be ignored, so pass x.filled(value)"
        )
        self.given, self.array = given, array


def is_masked_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def converted(value: Any) -> np.ndarray:
    """A plain array, or a masked one."""
    if isinstance(value, list | tuple) and not _holds_plain_numbers(value):
        unit_of(value)  # it raises for a mixture
        parts = list(map(converted, value))
        return np.ma.stack(parts) if any(map(is_masked_array, parts)) else np.asarray(parts)
    if pandas_arrays.is_nullable(value):
        return pandas_arrays.with_nan_for_gaps(value)
    array: np.ndarray = np.asanyarray(value)
    if is_masked_array(array):
        return array
    for own in value, array:
        mask = getattr(own, "mask", None)
        if isinstance(mask, np.ndarray | np.bool_) and mask.dtype == bool and mask.any():
            raise TypeError(
                f"this {type(own).__name__} has a mask that dpreduce does not know how to read. "
                "Pass a numpy.ma.MaskedArray of its data and that mask"
            )
    return np.asarray(array)


def unmasked(value: Any) -> np.ndarray:
    array = converted(value)
    if is_masked_array(array) and (array is value or np.ma.is_masked(array)):
        raise MaskedInput(value, array)
    return np.asarray(array)


def unit_of(value: Any) -> Any:
    """The unit of a quantity of astropy, pint or unyt, or of a list of those; otherwise None."""
    if isinstance(value, list | tuple):
        plain = _holds_plain_numbers(value)
        return None if plain else _shared_unit([("one item", x) for x in value])
    name = _unit_attribute(type(value))  # type: ignore[arg-type]
    found = name and getattr(value, name, None)
    return unit_of(found) if name == "data" else found


def may_have_unit(kind: type) -> bool:
    return issubclass(kind, list | tuple) or bool(_unit_attribute(kind))  # type: ignore[arg-type]


def require_one_unit(**arguments: Any) -> None:
    """For arguments that are compared or added. Dropping different units would mix them."""
    _shared_unit(arguments.items())


def _shared_unit(named: Iterable[tuple[str, Any]]) -> Any:
    units = [(name, unit) for name, x in named if (unit := unit_of(x)) is not None]
    for name, unit in units[1:]:
        if unit != units[0][1]:
            raise TypeError(
                f"{units[0][0]} is in '{units[0][1]}' and {name} in '{unit}'. dpreduce drops "
                "units, so convert them to the same one first"
            )
    return units[0][1] if units else None


@functools.lru_cache(maxsize=256)
def _unit_attribute(kind: type) -> str | None:
    """Asking an instance could find a table's column that is called "unit"."""
    if kind.__name__ in ("DataArray", "Variable") and hasattr(kind, "data"):
        return "data"  # xarray's objects may wrap a quantity
    if hasattr(kind, "unit"):
        return "unit"
    is_subclass = issubclass(kind, np.ndarray) and kind is not np.ndarray
    return "units" if is_subclass or hasattr(kind, "units") else None


def dask_array_in(value: Any) -> Any:
    """The one that an object such as a chunked DataArray stands for; otherwise None."""
    if not hasattr(type(value), "__dask_graph__") or value.__dask_graph__() is None:
        return None
    for name in "magnitude", "data":
        inner: Any = getattr(value, name, None)
        if hasattr(inner, "numblocks") and inner.dtype == value.dtype and inner.ndim == value.ndim:
            return inner
    return None


def _holds_plain_numbers(values: Sequence[Any]) -> bool:
    others = [
        kind
        for kind in set(map(type, values))
        if kind is not np.ndarray and not issubclass(kind, _PLAIN)
    ]
    if not all(issubclass(kind, list | tuple) for kind in others):
        return False
    return not others or all(_holds_plain_numbers(x) for x in values if isinstance(x, list | tuple))
