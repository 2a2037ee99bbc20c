"""dpnp's reductions that are made of others. Each is a fused function."""

import numbers
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.codes import is_inexact, size_of
from dpreduce._core.dtypes import promoted
from dpreduce._core.help import ARRAY, REDUCED, array_function
from dpreduce._core.layout import require_out_shape
from dpreduce._core.options import current
from dpreduce._functions.norms import vector_norm
from dpreduce._recording import composites
from dpreduce._recording.function import fuse
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder
from dpreduce._recording.table import records
from dpreduce._runtime.arguments import companion, view_of
from dpreduce._runtime.tracing import untraceable

_AS_THEY_ARE = (np.ndarray, float, int, type(None))
_VERDICT = "array: One boolean, without dimensions, so that the call need not wait for a device."
_TEXTS = {
    "a1": ARRAY,
    "a2": "array_like: The array to compare with.",
    "b": "array_like: The array to compare with. The two broadcast.",
    "rtol": "float or array_like: The tolerance that is relative to `abs(b)`.",
    "atol": "float or array_like: The absolute tolerance.",
    "equal_nan": "bool: Whether NaN equals NaN.",
    "offset": "int: Which diagonal to take. A positive one lies above the main diagonal.",
    "axis1": "int: The axis of the rows.",
    "axis2": "int: The axis of the columns.",
}
_SAMPLE_TEXTS = {
    "y": ARRAY,
    "x": "array_like, optional: Where the samples lie.",
    "dx": "float: The distance between samples, if there is no `x`.",
    "axis": "int: The axis to integrate along.",
}


def as_views(**values: Any) -> list[Any]:
    """Beside the first that is on a device. None stays, and so do numbers beside an array."""
    if all(type(x) in _AS_THEY_ARE for x in values.values()) and np.ndarray in map(
        type, values.values()
    ):
        return [NUMPY.view(x) if type(x) is np.ndarray else x for x in values.values()]
    given = {name: x for name, x in values.items() if x is not None}
    arrays = {
        name: x for name, x in given.items() if not isinstance(x, numbers.Number | np.generic)
    }
    arrays = arrays or dict([next(iter(given.items()))])
    leader = min(arrays, key=lambda name: kind_of(arrays[name]) is NUMPY)
    first = view_of(arrays.pop(leader))
    views = {leader: first} | {name: companion(name, x, first) for name, x in arrays.items()}
    return list((values | views).values())


def _fused(composite: Callable[..., Any]) -> Callable[..., Any]:
    def recorded(*args: Any) -> Any:
        return composite(next(x for x in args if type(x) is Recorded)._recorder, *args)

    return fuse(recorded)


@records("dpreduce.trapezoid")
def _wide_trapezoid(
    recorder: Recorder, y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1
) -> Any:
    """NumPy adds neighbours in the samples' own type, where bytes wrap and float16 overflows."""
    y, x = recorder.array(y), None if x is None else recorder.array(x)
    plain = composites.trapezoid(recorder, y, x, dx, axis)
    # The widths between booleans are 0 or 1, which cannot wrap.
    code, size = plain._form.code, 8 if x is None or x.dtype == bool else size_of(x._form.code)
    wide = promoted(code, "f4")
    if size < 4:
        x = recorder.copy(x, wide)
    elif size == 4 and not is_inexact(x._form.code):  # as floats, timestamps could round
        x = recorder.copy(x, "i8")
    elif y._form.code == wide:
        return plain
    return recorder.copy(composites.trapezoid(recorder, recorder.copy(y, wide), x, dx, axis), code)


_norm, _trace = _fused(composites.norm), _fused(composites.trace)
_trapezoid = _fused(_wide_trapezoid)
_allclose, _array_equal = _fused(composites.allclose), _fused(composites.array_equal)


@untraceable
def norm(x: Any, ord: Any, axis: Any, keepdims: bool) -> Any:
    rank = x.ndim if hasattr(x, "ndim") else len(view_of(x).shape)
    axes, order = composites.norm_axes(rank, ord, axis)
    if order is None:
        return _norm(view_of(x), ord, axes, bool(keepdims))
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=order)


@array_function(_VERDICT, _TEXTS)
@untraceable
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` holds everywhere.

    Equal infinities are close.

    Examples
    --------
    >>> bool(dr.allclose([1.0, 2.0], [1.0, 2.000001]))
    True
    """
    require_one_unit(a=a, b=b, atol=atol)
    a, b, rtol, atol = as_views(a=a, b=b, rtol=rtol, atol=atol)
    if type(a) is not View and type(b) is not View:
        a = companion("a", a, rtol if type(rtol) is View else atol)
    return _allclose(a, b, rtol, atol, bool(equal_nan))


@array_function(_VERDICT, _TEXTS)
@untraceable
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Whether two arrays have the same shape and equal elements.

    Examples
    --------
    >>> bool(dr.array_equal([1.0, np.nan, 3.0], [1.0, np.nan, 3.0], equal_nan=True))
    True
    """
    require_one_unit(a1=a1, a2=a2)
    return _array_equal(*as_views(a1=a1, a2=a2), bool(equal_nan))


@array_function(REDUCED, _TEXTS)
@untraceable
def trace(
    a: Any,
    offset: SupportsIndex = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """The sum of a diagonal in the plane of two axes.

    Examples
    --------
    >>> int(dr.trace([[1, 2], [3, 4]]))
    5
    """
    require_one_unit(a=a, out=out)
    source = view_of(a)
    dtype = None if dtype is None else source.kind.as_dtype(dtype)
    target = None if out is None else source.kind.view_out(out, source)
    result = _trace(source, offset, axis1, axis2, dtype)
    if target is None or current.get().explain:
        return result
    require_out_shape(target.described(), tuple(result.shape))
    return source.kind.deliver(view_of(result), target, out)


@array_function(REDUCED, _SAMPLE_TEXTS)
@untraceable
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: SupportsIndex = -1) -> Any:
    """The integral of the samples `y` by the trapezoidal rule.

    Examples
    --------
    >>> float(dr.trapezoid([0.0, 2.0, 2.0], x=[0.0, 1.0, 3.0]))
    5.0
    """
    return _trapezoid(*as_views(y=y, x=x, dx=dx), axis)
