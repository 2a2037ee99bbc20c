"""Makes nodes of what a traced function computes with: its arrays, other arrays, and numbers."""

import numbers
from typing import Any

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._core.codes import COMPLEX, ELEMENTS, is_inexact
from dpreduce._core.dtypes import from_numpy
from dpreduce._graph import graph
from dpreduce._graph.operations import CAST
from dpreduce._recording import errors
from dpreduce._recording.errors import Unfused
from dpreduce._recording.library import ArrayLike, NumberLike
from dpreduce._recording.nodes import Node
from dpreduce._recording.recording import is_array
from dpreduce._recording.scalars import Scalar
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced

Shape = tuple[int, ...]


def _is_numeric(dtype: np.dtype) -> bool:
    return f"{dtype.kind}{dtype.itemsize}" in ELEMENTS or from_numpy(dtype) is not dtype


def operand(trace: Trace, value: Any) -> Any:
    """A traced array, or a number."""
    kind = type(value)
    if kind is Traced:
        if value._trace is not trace:
            raise errors.escaped()
        return value
    if kind is Scalar:
        return value if value._tape is trace.tape else value._pinned()
    if kind in (bool, int, float, complex):
        return value
    if not (is_array(value) or isinstance(value, np.generic)) or not _is_numeric(value.dtype):
        raise Unfused
    return value if isinstance(value, np.generic) else _constant(trace, value)


def array_operand(trace: Trace, value: Any) -> Traced:
    if type(found := operand(trace, value)) is not Traced:
        raise Unfused
    return found


def _constant(trace: Trace, real: Any) -> Traced:
    """Kernels get a copy, as the function may have changed the array by the time they run."""
    view, first = kind_of(real).view(real), trace.first.view
    if (view.kind.library, view.place) != (first.kind.library, first.place):
        raise Unfused
    trace.is_volatile = True
    copy = trace.library.module.copy(real)
    return trace.holding(trace.slot(copy, kind_of(copy).view(copy), "<constant>"))


def likeness(value: Any) -> ArrayLike | NumberLike:
    if type(value) is Traced:
        return ArrayLike(value._code, not value.shape)
    return NumberLike(value.__class__, int(value) if isinstance(value, numbers.Integral) else 1)


def cast(trace: Trace, node: Node, code: str) -> Node:
    return node if node.code == code else trace.node(CAST, code, node.shape, (node,))


def spread(trace: Trace, node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else trace.node(graph.BROADCAST, node.code, shape, (node,))


def as_node(trace: Trace, value: Any, code: str) -> Node:
    if type(value) is Traced:
        return cast(trace, value._node, code)
    if isinstance(value, complex | np.complexfloating) and code not in (*COMPLEX, "b1"):
        raise Unfused
    if not is_inexact(code) and code != "b1":
        limits = np.iinfo(code)
        if (
            not isinstance(value, numbers.Integral | np.bool_)
            or not limits.min <= int(value) <= limits.max
        ):
            raise Unfused
    return trace.node(graph.NUMBER, code, (), (), value._entry if type(value) is Scalar else value)


def combined(trace: Trace, name: str, code: str, *operands: Node, detail: Any = None) -> Node:
    shapes = {x.shape for x in operands} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    return trace.node(name, code, shape, operands, detail)
