"""One adapter for each array library. An adapter is imported when its first array arrives."""

import functools
import os
import sys
from typing import Any

import numpy as np

from dpreduce._arrays.base import Kind, Operand, has_usm_interface
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.fork import imported

# By the top-level package and name of an array's class.
_ADAPTERS = {
    ("dpnp", "dpnp_array"): ("dpnp_arrays", "DPNP"),
    ("dpnp", "usm_ndarray"): ("dpnp_arrays", "USM"),
    ("dpctl", "usm_ndarray"): ("dpnp_arrays", "USM"),
    ("cupy", "ndarray"): ("cupy_arrays", "CUPY"),
    ("torch", "Tensor"): ("torch_arrays", "TORCH"),
}
# For `call_key.hpp`. A subclass may mean something else by its data, so types match exactly.
GLANCES: dict[type, object] = {}
# A child may have lost the runtimes of the devices, which only the usual way finds out.
os.register_at_fork(after_in_child=GLANCES.clear)


class LazyArray(TypeError):
    """The reductions catch this, and build a graph."""


def kind_of(array: Any) -> Kind:
    if type(array) is Operand:
        return array.kind
    # A fused function's stand-in gives the class of the array that it stands for.
    kind = _kind_of_type(array.__class__)
    if kind is NUMPY and type(array) is not np.ndarray and _lies_in_usm(array):
        from dpreduce._arrays.usm_objects import CONVERTIBLE, PLAIN

        return CONVERTIBLE if hasattr(array, "__array__") else PLAIN
    return kind


def is_lazy(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def _lies_in_usm(array: Any) -> bool:
    """Unless NumPy can read that memory too."""
    if not has_usm_interface(array) or hasattr(array, "__array_interface__"):
        return False
    try:
        memoryview(array).release()
    except (TypeError, ValueError):
        return True
    return False


@functools.lru_cache(maxsize=256)
def _kind_of_type(array_type: type) -> Kind:
    module, name = "numpy_arrays", "NUMPY"
    for base in array_type.__mro__:
        key = (base.__module__.partition(".")[0], base.__name__)
        # numpy.asarray would load all of it.
        if key == ("dask", "Array"):
            raise LazyArray(
                "this function or argument takes no Dask array. Pass "
                "one chunk at a time, as map_blocks does, or x.compute()"
            )
        if key in _ADAPTERS:
            module, name = _ADAPTERS[key]
            break
    kind: Kind = getattr(imported(f"{__name__}.{module}"), name)
    own = array_type.__module__.partition(".")[0], array_type.__name__
    if own in _ADAPTERS or own == ("torch", "Parameter"):
        GLANCES[array_type] = kind.quickest_glance()
    return kind
