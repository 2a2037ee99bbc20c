"""Other objects with a __sycl_usm_array_interface__. They are read where they lie."""

from typing import Any

import numpy as np

from dpreduce._arrays.base import View, has_usm_interface
from dpreduce._arrays.numpy_arrays import NUMPY

try:
    import dpnp  # noqa: F401 (it holds the results)
except ImportError as error:
    raise ImportError("objects in SYCL's memory need `pip install dpnp`") from error

from dpreduce._arrays.dpnp_arrays import DPNP, UsmKind


class ConvertibleKind(UsmKind):
    """Those that NumPy can convert as well. To the caller they are NumPy's, like any array-like."""

    library = NUMPY.library

    def view_beside(self, array: Any, first: View) -> View:
        if has_usm_interface(array):
            return self.view(array)
        return self.from_host(NUMPY.view(array).array, first)

    def view_out(self, out: Any, source: View) -> View:
        if not isinstance(out, np.ndarray):
            return super().view_out(out, source)
        target = NUMPY.view_out(out, source)
        return self.empty(target.shape, self.as_dtype(target.dtype.newbyteorder("=")), source)

    def deliver(self, result: View, target: View | None, out: Any) -> Any:
        delivered = super().deliver(result, target, out)
        if target and isinstance(out, np.ndarray):
            out[...] = self.to_host(target)
        return delivered

    def present(self, result: View) -> Any:
        return NUMPY.present(NUMPY.view(self.to_host(result)))


PLAIN, CONVERTIBLE = DPNP, ConvertibleKind()
