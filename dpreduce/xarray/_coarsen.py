"""coarsen. A view splits each dimension into blocks, and a plain reduction does the rest."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.computation.rolling import DataArrayCoarsen

from dpreduce._arrays import is_lazy
from dpreduce._runtime.arguments import as_integer
from dpreduce.xarray._labels import Dims, Names, is_numeric, listed, mapped
from dpreduce.xarray._lacking import Counterpart
from dpreduce.xarray._places import as_task
from dpreduce.xarray._reductions import Reduction, Reductions

Windows = Mapping[Hashable, int]


class Coarsen(Reductions, Counterpart):
    """The blocks of `obj.dr.coarsen(...)`. Its reductions take no `dim`."""

    def __init__(
        self, obj: Any, windows: Windows, boundary: Any, side: Any, coord_func: Any
    ) -> None:
        if not listed(list(windows), obj.dims):
            raise ValueError("coarsen needs a dimension and the length of its blocks, as in lat=2")
        self._obj = obj
        self._windows = {name: as_integer("a window", size) for name, size in windows.items()}
        self._boundaries = _for_each(windows, "boundary", boundary, ("exact", "trim", "pad"))
        self._sides = _for_each(windows, "side", side, ("left", "right"))
        self._coord_funcs = (
            coord_func if isinstance(coord_func, Mapping) else dict.fromkeys(obj.dims, coord_func)
        )
        for name, size in self._windows.items():
            if size < 1:
                raise ValueError(f"a window must be at least 1, and that of {name!r} is {size}")
            if obj.sizes[name] % size and self._boundaries[name] == "exact":
                raise ValueError(
                    f"{name!r} has {obj.sizes[name]} elements, which is no multiple of {size}. "
                    "Pass boundary='trim' or boundary='pad'"
                )

    def _original(self) -> tuple[type, str]:
        return DataArrayCoarsen, ".coarsen(...)"

    def _reduce(self, reduction: Reduction, dim: Dims, keep_attrs: bool | None) -> Any:
        if dim is not None:
            raise TypeError("coarsen reduces its blocks, so its reductions take no `dim`")

        def compute(variable: Any) -> Any:
            windows = {x: size for x, size in self._windows.items() if x in variable.dims}
            if not windows:
                return variable
            whole = self._in_whole_blocks(variable, windows)
            if is_lazy(whole.data) and is_numeric(whole):
                return _lazily(reduction, windows, whole)
            split, within = _split(windows, whole)
            if is_numeric(split):
                return reduction.along(split, within)
            return reduction.by_xarray(split, within)

        coords = self._coords(keep_attrs)
        return mapped(self._obj, compute, reduction.coords(coords), keep_attrs)

    def _in_whole_blocks(self, variable: Any, windows: Windows) -> Any:
        kept, padding = {}, {}
        for name, size in windows.items():
            excess, is_left = variable.sizes[name] % size, self._sides[name] == "left"
            if excess and self._boundaries[name] == "trim":
                kept[name] = slice(-excess) if is_left else slice(excess, None)
            elif excess:
                padding[name] = (0, size - excess) if is_left else (size - excess, 0)
        variable = variable.to_base_variable().isel(kept)
        return variable.pad(padding) if padding else variable

    def _coords(self, keep_attrs: bool | None) -> Any:
        coords = self._obj.coords
        changed = [x for x in coords if set(coords[x].dims) & set(self._windows)]
        found = {}
        for name in coords if isinstance(self._obj, xr.Dataset) else changed:
            how = self._coord_funcs.get(name, "mean"), self._boundaries, self._sides, keep_attrs
            try:
                found[name] = coords[name].variable.coarsen(self._windows, *how)
            except TypeError as error:
                raise TypeError(
                    f"the coordinate {name!r} of type {coords[name].dtype} cannot be coarsened "
                    f"with {how[0]!r}. Drop it, or give it a function in `coord_func`"
                ) from error
        return coords.to_dataset().drop_vars(list(found)).assign_coords(found).coords


def _for_each(windows: Windows, name: str, given: Any, choices: Names) -> dict[Hashable, str]:
    found = {x: given.get(x, choices[0]) if isinstance(given, Mapping) else given for x in windows}
    if wrong := [x for x in found.values() if x not in choices]:
        raise ValueError(f"{name} must be one of {choices}, not {wrong[0]!r}")
    return found


def _split(windows: Windows, variable: Any) -> tuple[Any, Names]:
    """With a further dimension within the blocks after each of the windows', and those names."""
    within = {name: f"__within_{number}__" for number, name in enumerate(windows)}
    sizes = {}
    for name, length in variable.sizes.items():
        sizes[name] = length // windows.get(name, 1)
        if name in windows:
            sizes[within[name]] = windows[name]
    split = xr.Variable(list(sizes), variable.data.reshape(tuple(sizes.values())))
    return split, tuple(within.values())


def _lazily(reduction: Reduction, windows: Windows, variable: Any) -> Any:
    """Once no block lies in two chunks, each chunk is reduced alone."""
    cuts = {name: _at_multiples(variable.chunksizes[name], size) for name, size in windows.items()}
    variable = variable.chunk(cuts)
    sample = np.ones([windows.get(name, 1) for name in variable.dims], variable.dtype)
    model = reduction.along(*_split(windows, xr.Variable(variable.dims, sample)))
    added = model.ndim - variable.ndim  # the dimension of the quantiles
    chunks = [
        tuple(length // windows.get(name, 1) for length in own)
        for name, own in variable.chunksizes.items()
    ]
    data = variable.data.map_blocks(
        as_task(_of_chunk, reduction, windows, variable.dims),
        token=f"coarsen-{reduction.name}",
        chunks=(*((n,) for n in model.shape[:added]), *chunks),
        new_axis=list(range(added)),
        meta=np.empty((0,) * model.ndim, model.dtype),
    )
    return xr.Variable(model.dims, data)


def _at_multiples(cuts: tuple[int, ...], size: int) -> tuple[int, ...]:
    ends = np.unique([0, *(np.cumsum(cuts) // size * size)])
    return tuple(np.diff(ends).tolist()) or (0,)


def _of_chunk(reduction: Reduction, windows: Windows, dims: Names, chunk: Any) -> Any:
    return reduction.along(*_split(windows, xr.Variable(dims, chunk))).data
