"""One adapter for each array library. An adapter is imported when its first array arrives."""

import functools
from importlib import import_module
from typing import Any

from dpreduce._arrays.base import Kind

# By the top-level package and name of an array's class.
_ADAPTERS = {
    ("dpnp", "dpnp_array"): ("dpnp_arrays", "DPNP"),
    ("dpnp", "usm_ndarray"): ("dpnp_arrays", "USM"),
    ("dpctl", "usm_ndarray"): ("dpnp_arrays", "USM"),
    ("cupy", "ndarray"): ("cupy_arrays", "CUPY"),
    ("torch", "Tensor"): ("torch_arrays", "TORCH"),
}
# numpy.asarray accepts these, and would misread them.
_REFUSED = {
    ("numpy", "MaskedArray"): "masked arrays: the mask would be ignored. Pass x.filled(value)",
    ("dask", "Array"): "Dask arrays: all chunks would be loaded at once. Pass x.compute()",
}


def kind_of(array: Any) -> Kind:
    return _kind_of_type(type(array))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _kind_of_type(array_type: type) -> Kind:
    module, name = "numpy_arrays", "NUMPY"
    for base in array_type.__mro__:
        key = (base.__module__.partition(".")[0], base.__name__)
        if key in _REFUSED:
            raise TypeError(f"dpreduce does not take {_REFUSED[key]}")
        if key in _ADAPTERS:
            module, name = _ADAPTERS[key]
            break
    kind: Kind = getattr(import_module(f"{__name__}.{module}"), name)
    return kind
