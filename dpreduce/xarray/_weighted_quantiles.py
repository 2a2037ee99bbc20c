"""The weighted quantiles of one variable."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from dpreduce._arrays import is_lazy
from dpreduce._core.fork import imported
from dpreduce._functions import weighted_quantiles
from dpreduce._plans.order import steps
from dpreduce._plans.shared import keys
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import companion, view_of
from dpreduce.xarray._labels import Names, is_numeric
from dpreduce.xarray._places import beside


def checked_shares(q: Any) -> np.ndarray:
    shares = np.atleast_1d(np.asarray(q, "f8"))
    if shares.ndim > 1:
        raise ValueError(f"q must be a number or a list of them, but has shape {shares.shape}")
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("Quantiles must be in the range [0, 1]")
    return shares


def quantiles(variable: Any, weights: Any, dims: Names, q: np.ndarray, skips_nan: bool) -> Any:
    """The dimension of the quantiles comes first."""
    if not is_numeric(variable):
        raise TypeError(f"weighted quantiles are not defined for values of type {variable.dtype}")
    sizes = {**variable.sizes, **weights.sizes}
    x = variable.set_dims(sizes).data if len(sizes) > variable.ndim else variable.data
    spread = beside(weights.set_dims(list(sizes)).data, x)
    axes = tuple(axis for axis, name in enumerate(sizes) if name in dims)
    compute = functools.partial(_of_array, axes=axes, q=q, skips_nan=skips_nan)
    if is_lazy(x):
        shown = [(q.size,), *(d for d in range(x.ndim) if d not in axes)]
        whole_axes = imported("dpreduce._streaming.whole_axes")
        data = whole_axes.mapped(compute, compute, x, axes, shown, {"weights": spread})
    else:
        data = compute(x, weights=spread)
    return xr.Variable(["quantile", *(name for name in sizes if name not in dims)], data)


def _of_array(
    x: Any, *, weights: Any, axes: tuple[int, ...], q: np.ndarray, skips_nan: bool
) -> Any:
    steps.require_no_plan("weighted quantiles")
    source = view_of(x)
    keys.ordered_code("a weighted quantile", source.described())
    own = weighted_quantiles.spread(companion("the weights", weights, source), source.shape, None)
    found = engine.aside(weighted_quantiles.averaged, source, own, axes, q, skips_nan)
    kept = (size for d, size in enumerate(source.shape) if d not in axes)
    return source.kind.present(steps.reshaped(found, q.size, *kept))
