"""A reduction of a few elements is written out, so that it is elementwise work like any other."""

import functools
import itertools
import math
from collections.abc import Sequence

from dpreduce._core.codes import COMPLEX, is_float
from dpreduce._graph import graph
from dpreduce._graph.casts import HALVES, computed_as
from dpreduce._graph.operations import LENGTH, WHERE
from dpreduce._kernels.expression import BOOL
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._recording.nodes import Node
from dpreduce._recording.operands import as_node, cast, combined
from dpreduce._recording.trace import Trace

# Each length has a kernel of its own, which only many results repay.
LONGEST, FEWEST_RESULTS = 8, 1024
_STEPS = {
    "sum": "add",
    "mean": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
    "any": "bitwise_or",
    "all": "bitwise_and",
}
_SEARCHES = {"argmax": "less_equal", "argmin": "greater_equal"}


def written_out(
    trace: Trace, request: ReduceRequest, x: Node, axes: frozenset[int], code: str
) -> Node | None:
    """The result has this type, and keeps the axes. None if it has to be a reduction."""
    name, length = request.rule.name, math.prod(x.shape[axis] for axis in axes)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    is_norm = name == "vector_norm" and request.parameter == 2
    if not 0 < length <= LONGEST or math.prod(kept) < FEWEST_RESULTS or request.initial:
        return None
    if (
        request.dtype is not None
        or x.code in COMPLEX
        or not (name in _STEPS | _SEARCHES or is_norm)
    ):
        return None
    choices = [
        [range(k, k + 1) for k in range(size)] if axis in axes else [range(size)]
        for axis, size in enumerate(x.shape)
    ]
    parts = [
        trace.node(graph.INDEX, x.code, kept, (x,), key) for key in itertools.product(*choices)
    ]
    if name in _SEARCHES:
        return _position(trace, _SEARCHES[name], parts)
    wide = computed_as(code) if code in HALVES else code
    parts = [cast(trace, part, wide) for part in parts]
    if is_norm:
        return cast(trace, combined(trace, LENGTH, wide, *parts), code) if length > 1 else None
    total = _pairwise(trace, _STEPS[name], parts)
    if name == "mean":
        total = combined(trace, "divide", wide, total, as_node(trace, length, wide))
    return cast(trace, total, code)


def _pairwise(trace: Trace, step: str, parts: Sequence[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return combined(trace, step, parts[0].code, *(_pairwise(trace, step, x) for x in halves))


def _position(trace: Trace, loses: str, parts: Sequence[Node]) -> Node:
    """Of the first NaN, or else of the first best element."""
    make = functools.partial(combined, trace)
    best, index = parts[0], as_node(trace, 0, "i4")
    for number, part in enumerate(parts[1:], 1):
        stays = make(loses, BOOL, part, best)
        if is_float(best.code):
            stays = make("bitwise_or", BOOL, stays, make("isnan", BOOL, best))
        best = make(WHERE, best.code, stays, best, part)
        index = make(WHERE, "i4", stays, index, as_node(trace, number, "i4"))
    return trace.node(graph.BROADCAST, "i8", best.shape, (cast(trace, index, "i8"),))
