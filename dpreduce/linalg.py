"""The reductions of dpnp.linalg."""

from typing import Any, SupportsIndex

from dpreduce._algorithms.reduce.functions import vecdot as _vecdot
from dpreduce._algorithms.reduce.functions.norms import vector_norm
from dpreduce._algorithms.reduce.public import listed as _listed
from dpreduce._core.fork import imported as _imported

__all__ = ["matrix_norm", "norm", "vecdot", "vector_norm"]


def vecdot(x1: Any, x2: Any, /, *, axis: SupportsIndex = -1) -> Any:
    """`dpreduce.vecdot`, with the array API's signature."""
    return _vecdot.vecdot(x1, x2, axis=axis)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A vector norm along one axis, or a matrix norm over two.

    With neither `ord` nor `axis` it is the 2-norm of all elements. The matrix norms are "fro", 1,
    -1, inf and -inf. Those that need singular values raise ValueError.
    """
    return _imported("dpreduce._composites").norm(x, ord, axis, keepdims)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """`norm` over the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


_listed(vecdot, "linalg.vecdot")
_listed(vector_norm, "linalg.vector_norm")
