"""Functions that are made of others. They take traced arrays, and numbers."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._core.codes import is_inexact
from dpreduce._core.dtypes import on_device
from dpreduce._core.errors import LeftToDpnp
from dpreduce._plans.reduce import rules
from dpreduce._recording import reductions, views
from dpreduce._recording.errors import Unfused
from dpreduce._recording.operands import array_operand, as_node, cast, operand
from dpreduce._recording.scalars import pinned
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced

# Each order sums magnitudes along the first or the second axis, and then takes an extreme.
_MATRIX_ORDERS = {1: (0, "max"), -1: (0, "min"), math.inf: (1, "max"), -math.inf: (1, "min")}


class NeedsSvd(Unfused, LeftToDpnp, ValueError):
    pass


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
    axes = tuple(views.axis_index(d, rank) for d in listed)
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


def _inexact(x: Traced) -> Traced:
    trace = x._trace
    code = x._code if is_inexact(x._code) else on_device("f8", trace.library.fp64)
    return trace.array(cast(trace, x._node, code))


def norm(trace: Trace, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Traced:
    x, ord = array_operand(trace, x), pinned(ord)
    axes, order = norm_axes(x.ndim, ord, axis)
    if order is not None:
        return reductions.vector_norm(trace, x, order, axis=axes, keepdims=keepdims)
    assert axes
    summed, extreme = _MATRIX_ORDERS[ord]
    sums = abs(_inexact(x)).sum(axes[summed], keepdims=True)
    initial = {"initial": 0} if extreme == "max" else {}
    found: Traced = getattr(sums, extreme)(axes, keepdims=keepdims, **initial)
    return found


def matrix_norm(trace: Trace, x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Traced:
    return norm(trace, x, ord, (-2, -1), keepdims)


def isclose(
    trace: Trace, a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False
) -> Any:
    x, y, rtol, atol = (operand(trace, value) for value in (a, b, rtol, atol))
    if type(x) is not Traced and type(y) is not Traced:
        raise Unfused
    rtol, atol = (t.real if type(t) is complex else t for t in (rtol, atol))
    if type(y) is not Traced:
        x = _inexact(x)
        y = trace.array(as_node(trace, y, (x + y)._code))
    elif not is_inexact(y._code):
        exact = type(x) is not Traced or not is_inexact(x._code) or trace.library.module is np
        y = _inexact(y) if exact else trace.array(cast(trace, y._node, (x + y)._code))
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | (x != x) & (y != y) if equal_nan else close


def allclose(
    trace: Trace, a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False
) -> Any:
    return isclose(trace, a, b, rtol, atol, equal_nan).all()


def array_equal(trace: Trace, a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x, y = operand(trace, a1), operand(trace, a2)
    shapes = {z.shape if type(z) is Traced else () for z in (x, y)}
    if len(shapes) > 1:
        return trace.array(as_node(trace, False, "b1"))
    return ((x == y) | (x != x) & (y != y) if equal_nan else x == y).all()


def trace_(
    trace: Trace, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None
) -> Traced:
    diagonal = views.diagonal(trace, a, operator.index(offset), axis1, axis2)
    return reductions.reduced(trace, rules.SUM, diagonal, -1, dtype=dtype)


def _last_trace(trace: Trace, x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Traced:
    return trace_(trace, x, offset, -2, -1, dtype)


def _neighbours(x: Traced, axis: Any) -> tuple[Traced, Traced]:
    before = (slice(None),) * views.axis_index(axis, x.ndim)
    return x[(*before, slice(1, None))], x[(*before, slice(-1))]


def diff(trace: Trace, a: Any, n: Any = 1, axis: Any = -1) -> Traced:
    x = array_operand(trace, a)
    if type(n) is not int or n < 0 or not x.ndim:
        raise Unfused
    for _ in range(n):
        x = (operator.ne if x._code == "b1" else operator.sub)(*_neighbours(x, axis))
    return x


def trapezoid(trace: Trace, y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = array_operand(trace, y)
    later, earlier = _neighbours(y, axis)
    if x is None:
        width = operand(trace, dx)
    elif (x := array_operand(trace, x)).ndim == 1:
        width = diff(trace, x)[(slice(None), *[None] * (y.ndim - 1 - axis % y.ndim))]
    else:
        width = diff(trace, x, 1, axis)
    return (width * (later + earlier) / 2.0).sum(axis)


def _outer(name: str) -> Callable[..., Any]:
    def outer(trace: Trace, a: Any, b: Any, /) -> Any:
        x, y = array_operand(trace, a), array_operand(trace, b)
        return getattr(np, name)(x[(..., *[None] * y.ndim)], y)

    return outer


def _flat_outer(trace: Trace, a: Any, b: Any) -> Any:
    return views.ravel(trace, a)[:, None] * views.ravel(trace, b)


HANDLERS: dict[str, Callable[..., Any]] = {
    "linalg.norm": norm,
    "linalg.matrix_norm": matrix_norm,
    "isclose": isclose,
    "allclose": allclose,
    "array_equal": array_equal,
    "trace": trace_,
    "linalg.trace": _last_trace,
    "diff": diff,
    "trapezoid": trapezoid,
    "outer": _flat_outer,
    **{f"{name}.outer": _outer(name) for name in ("add", "subtract", "multiply")},
}
