"""xarray's objects as arguments of a fused function. Their labels stay, and their data are
recorded. xarray is never imported here, since whoever has such an object has done that."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._recording import trees
from dpreduce._recording.exchange import is_plain_array
from dpreduce._recording.libraries import Unfused
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder
from dpreduce._recording.table import records

_NOT_CONTENTS = ("_cache", "_close")  # an object's accessors, and what closes its file


def is_labelled(value: Any) -> bool:
    xr = sys.modules.get("xarray")
    return bool(xr and issubclass(type(value), (xr.DataArray, xr.Dataset, xr.Variable)))


def data_variables(obj: Any) -> list[Any]:
    if isinstance(obj, sys.modules["xarray"].Dataset):
        return [obj.variables[name] for name in obj.data_vars]
    return [obj.variable if _is_array(obj) else obj]


def _is_array(obj: Any) -> bool:
    return isinstance(obj, sys.modules["xarray"].DataArray)


def _variables(obj: Any) -> dict[Any, Any]:
    """Those of the data and of the coordinates."""
    xr = sys.modules["xarray"]
    if isinstance(obj, xr.DataArray):
        return {None: obj.variable, **obj.coords.variables}
    return dict(obj.variables) if isinstance(obj, xr.Dataset) else {None: obj}


def replace_stand_ins(obj: Any, change: Callable[[Any], Any]) -> None:
    # `data` would read a variable that still lies in its file.
    for variable in _variables(obj).values():
        if type(variable._data) is Recorded:
            variable.data = change(variable._data)


class Loan:
    """A shallow copy with stand-ins for its data. Other threads may be using the original."""

    def __init__(self, original: Any, stand_in: Callable[[Any], Any]) -> None:
        if any(is_lazy(x._data) for x in data_variables(original)):
            raise TypeError(
                f"dpreduce.fuse takes a {type(original).__name__} that is in memory, and this one "
                "holds Dask arrays. Apply the function to each chunk with "
                "`xarray.map_blocks(function, obj)`"
            )
        self.original, self.copy = original, original.copy(deep=False)
        for variable in data_variables(self.copy):
            if isinstance(variable, sys.modules["xarray"].IndexVariable):
                continue  # its values cannot be replaced
            data = variable.data
            if is_plain_array(data) or type(data) is Recorded or hasattr(data, "usm_type"):
                variable.data = stand_in(data)
        self._lent = _contents(self.copy)

    def end(self, real: Callable[[Any], Any], *, keeps_changes: bool) -> None:
        """The original gets any variables, coordinates and attributes that the function has set."""
        contents, lent, self._lent = _contents(self.copy), self._lent, []
        if not lent:  # an interrupted call ends twice
            return
        replace_stand_ins(self.copy, real)
        is_same = len(contents) == len(lent) and all(map(operator.is_, contents, lent))
        if keeps_changes and not is_same:
            for name, value in trees.attributes(self.copy):
                if name not in _NOT_CONTENTS:
                    object.__setattr__(self.original, name, value)


def _contents(obj: Any) -> list[Any]:
    """All that an assignment can change, to be compared by identity."""
    variables = _variables(obj)
    found = [obj.name if _is_array(obj) else None, *variables]
    found += [part for x in variables.values() for part in (x.dims, x._data)]
    for x in obj, *variables.values():
        found += [part for own in (x.attrs, x.encoding) for item in own.items() for part in item]
    return found


@records("result_type")
def _result_type(recorder: Recorder, /, *given: Any) -> np.dtype:
    """xarray asks this in `where`, `fillna` and `sum`, and it needs no values. But before NumPy 2
    it looks at those of an array without dimensions, and dpnp's depends on the device."""
    arrays = [x for x in given if type(x) is Recorded]
    if not arrays or any(x._home.module is not np or not x.ndim for x in arrays):
        raise Unfused
    return np.result_type(*(np.empty(0, x.dtype) if type(x) is Recorded else x for x in given))
