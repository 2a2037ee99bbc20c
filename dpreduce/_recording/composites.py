"""Functions that are made of others. They take recorded arrays, and numbers."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from dpreduce._core.codes import is_inexact
from dpreduce._core.dtypes import on_device
from dpreduce._core.errors import LeftToDpnp
from dpreduce._functions import basic
from dpreduce._functions.norms import vector_norm
from dpreduce._graph.node import cast, dense_form
from dpreduce._recording import elementwise, products, views  # noqa: F401  It adds its handlers.
from dpreduce._recording.libraries import Unfused
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder
from dpreduce._recording.reductions import through
from dpreduce._recording.table import records
from dpreduce._recording.ufuncs import ARITIES, constant

# Each order sums magnitudes along the first or the second axis, and then takes an extreme.
_MATRIX_ORDERS = {1: (0, "max"), -1: (0, "min"), math.inf: (1, "max"), -math.inf: (1, "min")}


class NeedsSvd(LeftToDpnp, ValueError):
    pass


def _axis_index(axis: Any, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise AxisError(axis, rank)
    return operator.index(axis) % rank


def norm_axes(rank: int, ord: Any, axis: Any) -> tuple[tuple[int, ...] | None, Any]:
    """The axes, and the order of the vector norm that it is, or None for a true matrix norm."""
    if axis is None and ord is None:
        return None, 2
    try:
        listed = range(rank) if axis is None else axis if isinstance(axis, tuple) else [int(axis)]
    except (TypeError, ValueError) as error:
        raise TypeError("'axis' must be None, an integer or a tuple of integers") from error
    if len(listed) not in (1, 2):
        raise ValueError(
            f"Improper number of dimensions to norm: it takes 1 or 2, not {len(listed)}"
        )
    axes = tuple(_axis_index(d, rank) for d in listed)
    if len(axes) == 1:
        return axes, 2 if ord is None else ord
    if axes[0] == axes[1]:
        raise ValueError("Duplicate axes given")
    if ord in (2, -2, "nuc"):
        raise NeedsSvd(
            f"the matrix norm of order {ord!r} needs singular values, which dpreduce does not "
            "compute. Use the array library's linalg.norm"
        )
    if ord not in (None, "fro", "f", *_MATRIX_ORDERS):
        raise ValueError(f"Invalid norm order {ord!r} for matrices")
    return axes, None if ord in _MATRIX_ORDERS else 2


def _as_type(x: Recorded, code: str) -> Recorded:
    return x if code == x._form.code else x._recorder.copy(x, code)


def _inexact(x: Recorded) -> Recorded:
    return x if is_inexact(x._form.code) else _as_type(x, on_device("f8", x._form.home.fp64))


def _single(beside: Recorded, number: Any, code: str) -> Recorded:
    home = beside._form.home
    form = dense_form(home, code, (), None, home.module is np)
    return beside._recorder.new(cast(constant(home, code).node(number), form))


@records("linalg.norm")
def norm(
    recorder: Recorder, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Any:
    x = recorder.array(x)
    axes, order = norm_axes(x.ndim, ord, axis)
    if order is not None:
        return through(vector_norm, recorder, x, axis=axes, keepdims=keepdims, ord=order)
    assert axes
    summed, extreme = _MATRIX_ORDERS[ord]
    sums = abs(_inexact(x)).sum(axes[summed], keepdims=True)
    initial = {"initial": 0} if extreme == "max" else {}
    return getattr(sums, extreme)(axes, keepdims=keepdims, **initial)


@records("linalg.matrix_norm")
def matrix_norm(recorder: Recorder, x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(recorder, x, ord, (-2, -1), keepdims)


@records("isclose")
def isclose(
    recorder: Recorder, a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False
) -> Any:
    x, y, rtol, atol = map(recorder.operand, (a, b, rtol, atol))
    if type(x) is not Recorded and type(y) is not Recorded:
        raise Unfused
    rtol, atol = (t.real if type(t) is complex else t for t in (rtol, atol))
    if type(y) is not Recorded:
        x = _inexact(x)
        y = _single(x, y, (x + y)._form.code)
    elif not is_inexact(y._form.code):
        exact = type(x) is not Recorded or not is_inexact(x._form.code) or y._form.home.module is np
        y = _inexact(y) if exact else _as_type(y, (x + y)._form.code)
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    close = close | (x != x) & (y != y) if equal_nan else close
    return recorder.copy(close, None, "C") if close._home.is_dpnp else close


def allclose(
    recorder: Recorder, a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False
) -> Any:
    return isclose(recorder, a, b, rtol, atol, equal_nan).all()


def array_equal(recorder: Recorder, a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x, y = map(recorder.operand, (a1, a2))
    if np.shape(x) != np.shape(y):
        return _single(x if type(x) is Recorded else y, False, "b1")
    return ((x == y) | (x != x) & (y != y) if equal_nan else x == y).all()


def _as_the_library(test: Any, recorder: Recorder, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy's own tests give a Python bool."""
    verdict = test(recorder, *args, **kwargs)
    return bool(verdict) if verdict._form.home.module is np else verdict


for _test in allclose, array_equal:
    records(_test.__name__)(functools.partial(_as_the_library, _test))
    records(f"dpreduce.{_test.__name__}")(_test)


@records("trace", ".trace", "dpreduce.trace")
def trace(
    recorder: Recorder,
    a: Any,
    offset: Any = 0,
    axis1: Any = 0,
    axis2: Any = 1,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    if recorder.array(a).ndim < 2:
        raise ValueError("a trace needs an array of at least two dimensions")
    diagonal = views.diagonal(recorder, a, *map(operator.index, (offset, axis1, axis2)))
    return through(basic.sum, recorder, diagonal, -1, dtype, out)


@records("linalg.trace")
def _last_trace(recorder: Recorder, x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(recorder, x, offset, -2, -1, dtype)


def _neighbours(x: Recorded, axis: Any) -> tuple[Recorded, Recorded]:
    before = (slice(None),) * _axis_index(axis, x.ndim)
    return x[(*before, slice(1, None))], x[(*before, slice(-1))]


@records("diff")
def diff(recorder: Recorder, a: Any, n: Any = 1, axis: Any = -1) -> Recorded:
    x = recorder.array(a)
    if type(n) is not int or n < 1 or not x.ndim:
        raise Unfused
    for _ in range(n):
        x = (operator.ne if x._form.code == "b1" else operator.sub)(*_neighbours(x, axis))
    return x


@records("trapezoid", "trapz")
def trapezoid(recorder: Recorder, y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = recorder.array(y)
    later, earlier = _neighbours(y, axis)
    if x is None:
        width = recorder.operand(dx)
    elif (x := recorder.array(x)).ndim == 1:
        width = diff(recorder, x)[(slice(None), *[None] * (y.ndim - 1 - axis % y.ndim))]
    else:
        width = diff(recorder, x, 1, axis)
    return (width * (later + earlier) / 2.0).sum(axis)


def _outer(name: str, recorder: Recorder, a: Any, b: Any, /) -> Recorded:
    x, y = recorder.array(a), recorder.array(b)
    return elementwise.applied(recorder, name, None, x[(..., *[None] * y.ndim)], y)


for _name in (name for name, arity in ARITIES.items() if arity == 2):
    records(f"{_name}.outer")(functools.partial(_outer, _name))


@records("outer")
def _flat_outer(recorder: Recorder, a: Any, b: Any) -> Recorded:
    return _outer("multiply", recorder, views.ravel(recorder, a), views.ravel(recorder, b))
