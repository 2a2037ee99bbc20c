"""The reductions of dpnp.linalg."""

from typing import Any, SupportsIndex

from dpreduce._algorithms.reduce.functions import vecdot as _vecdot
from dpreduce._algorithms.reduce.functions.norms import vector_norm
from dpreduce._algorithms.reduce.public import listed as _listed

__all__ = ["vecdot", "vector_norm"]


def vecdot(x1: Any, x2: Any, /, *, axis: SupportsIndex = -1) -> Any:
    """`dpreduce.vecdot`, with the array API's signature."""
    return _vecdot.vecdot(x1, x2, axis=axis)


_listed(vecdot, "linalg.vecdot")
_listed(vector_norm, "linalg.vector_norm")
