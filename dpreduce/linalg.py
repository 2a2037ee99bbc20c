"""The reductions of dpnp.linalg."""

from typing import Any, SupportsIndex

from dpreduce._core import help as _help
from dpreduce._core.fork import imported as _imported
from dpreduce._core.pickling import lives_in as _lives_in
from dpreduce._functions import vecdot as _vecdot
from dpreduce._functions.norms import vector_norm
from dpreduce._functions.public import listed as _listed

__all__ = ["matrix_norm", "norm", "vecdot", "vector_norm"]

_TEXTS = {
    "ord": 'float, str or None: For vectors, any real number. For matrices, "fro", 1, -1, inf or '
    "-inf. The matrix norms that need singular values raise ValueError.",
    "axis": "int, pair of int or None: The axis of the vectors, or the axes of the matrices.",
}


@_help.array_function(_help.REDUCED, _vecdot.VECTORS)
def vecdot(x1: Any, x2: Any, /, *, axis: SupportsIndex = -1) -> Any:
    """The dot products along one axis, with the array API's signature.

    Examples
    --------
    >>> dr.linalg.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    return _vecdot.vecdot(x1, x2, axis=axis)


@_help.array_function(_help.REDUCED, _TEXTS)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A vector norm along one axis, or a matrix norm over two.

    With neither `ord` nor `axis` it is the 2-norm of all the elements.

    Examples
    --------
    >>> dr.linalg.norm([[3, 4], [5, 12]], axis=1)
    array([ 5., 13.])
    """
    return _imported("dpreduce._composites").norm(x, ord, axis, keepdims)


@_help.array_function(_help.REDUCED, _TEXTS)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """A matrix norm over the last two axes.

    Examples
    --------
    >>> float(dr.linalg.matrix_norm([[1, -2], [3, 4]], ord=1))
    6.0
    """
    return norm(x, ord, (-2, -1), keepdims)


_listed(vecdot, "linalg.vecdot")
_listed(_lives_in(__name__, vector_norm), "linalg.vector_norm")
