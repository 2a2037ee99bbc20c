"""idxmin and idxmax: the label at which an extreme lies."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

import dpreduce
from dpreduce._arrays import is_lazy
from dpreduce.xarray._labels import by_xarray, coords_without, is_numeric, mapped
from dpreduce.xarray._places import beside, on_host
from dpreduce.xarray._reductions import Reduction


def labels_of_extremes(
    obj: Any, reduction: Reduction, dim: Hashable, fill_value: Any, keep_attrs: bool | None
) -> Any:
    """The reduction is argmin or argmax."""
    name = reduction.name.replace("arg", "idx")
    if dim not in obj.coords:
        raise KeyError(
            f"{name} needs a coordinate along {dim!r}. `{reduction.name}` gives the position"
        )
    labels = np.asarray(obj[dim].data)

    def compute(variable: Any) -> Any:
        if dim not in variable.dims:
            return variable
        if not is_numeric(variable):
            keywords = {**reduction.keywords, "fill_value": fill_value}
            return by_xarray(
                obj, variable, lambda x: getattr(x, name)(dim, **keywords), {dim: labels}
            )
        find, axis = getattr(dpreduce, reduction.own_name(variable)), variable.get_axis_num(dim)
        if reduction.skips_nan(variable):
            found = _at(_ending_in(fill_value, labels), find(variable.data, axis, fill_value=-1))
        else:
            found = _at(labels, find(variable.data, axis))
        return xr.Variable([x for x in variable.dims if x != dim], found)

    if isinstance(obj, xr.Dataset):  # xarray's keeps its attributes by the option alone
        return mapped(obj, compute, coords_without(obj, [dim]), None)
    return mapped(obj, compute, coords_without(obj, [dim]), keep_attrs).rename(dim)


def _ending_in(fill_value: Any, labels: np.ndarray) -> Any:
    """The index -1 of a slice without numbers then finds that. xarray chooses the common type."""
    longer = xr.Variable("label", np.concatenate([labels, labels[:1]]))
    return longer.where(np.arange(longer.size) < labels.size, fill_value).values


def _at(labels: np.ndarray, indices: Any) -> Any:
    """No device holds times or text, so those come to the host."""
    if is_lazy(indices):
        meta = np.empty((0,) * indices.ndim, labels.dtype)
        return indices.map_blocks(_on_the_host, labels=labels, meta=meta, token="labels")
    if isinstance(indices, np.ndarray | np.generic) or not is_numeric(labels):
        return _on_the_host(indices, labels)
    return beside(labels, indices, "the coordinate")[indices.reshape(-1)].reshape(indices.shape)


def _on_the_host(indices: Any, labels: np.ndarray) -> Any:
    found = on_host(indices)
    return labels[found.reshape(-1)].reshape(found.shape)
