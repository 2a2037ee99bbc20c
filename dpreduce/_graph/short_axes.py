"""A reduction of a few elements is written out, so that it is elementwise work like any other."""

import itertools
import math
from collections.abc import Sequence

from dpreduce._core.codes import COMPLEX, is_float
from dpreduce._graph.node import POSITION, REDUCE, VIEW, Node, cast, dense_form, step_of
from dpreduce._graph.operations import LENGTH, WHERE
from dpreduce._kernels.casts import HALVES, computed_as
from dpreduce._kernels.expression import BOOL
from dpreduce._plans.reduce import rules

# Each length has a kernel of its own, which only many results repay.
LONGEST, FEWEST_RESULTS = 8, 1024
# A product is absent, since written out it could overflow where its result does not.
_STEPS = {
    rules.SUM: "add",
    rules.MEAN: "add",
    rules.MAX: "maximum",
    rules.MIN: "minimum",
    rules.ANY: "bitwise_or",
    rules.ALL: "bitwise_and",
}
_SEARCHES = {rules.ARGMAX: "less_equal", rules.ARGMIN: "greater_equal"}


def written_out(reduction: Node) -> Node | None:
    """A node with the same value and form, or None unless this is such a reduction."""
    if reduction.step.operation != REDUCE:
        return None
    (request, _, axes, _), result = reduction.step.detail, reduction.step.form
    source, rule = reduction.operands[0].step.form, request.rule
    length = math.prod(source.shape[axis] for axis in axes)
    is_norm = rule is rules.VECTOR_NORM and request.parameter == 2 and length > 1
    if not 0 < length <= LONGEST or result.size < FEWEST_RESULTS or len(reduction.operands) > 1:
        return None
    has_keywords = request.initial or request.dtype is not None
    if has_keywords or source.code in COMPLEX or not (rule in _STEPS | _SEARCHES or is_norm):
        return None
    parts = _elements(reduction)
    wide = computed_as(result.code) if result.code in HALVES else result.code
    if rule in _SEARCHES:
        total = _position(_SEARCHES[rule], parts)
    elif is_norm:
        total = _combined(LENGTH, wide, wide, *parts)
    else:
        total = _pairwise(_STEPS[rule], wide, parts)
    if rule is rules.MEAN:
        total = _combined("divide", wide, wide, total, _constant(length, total))
    return cast(total, result)


def _elements(reduction: Node) -> list[Node]:
    """For each place along the reduced axes, a view that has the result's shape."""
    (x,), axes, shape = reduction.operands, reduction.step.detail.axes, reduction.step.form.shape
    whole = dense_form(x.step.form.home, x.step.form.code, x.step.form.shape)
    keeps_all = len(shape) == len(whole.shape)
    kept = tuple(stride for axis, stride in enumerate(whole.strides) if axis not in axes)
    part = whole.viewed(shape, whole.strides if keeps_all else kept)
    places = ([k * whole.strides[d] for k in range(whole.shape[d])] for d in sorted(axes))
    return [
        Node(step_of(VIEW, part, (whole.strides, sum(offsets))), (x,))
        for offsets in itertools.product(*places)
    ]


def _combined(operation: str, given: str, result: str, *operands: Node) -> Node:
    first = operands[0].step.form
    form = dense_form(first.home, result, first.shape)
    return Node(step_of(operation, form, (given, None)), operands)


def _constant(number: int, beside: Node) -> Node:
    return Node(step_of(POSITION, dense_form(beside.step.form.home, "i4", ()), (number, ())), ())


def _pairwise(operation: str, code: str, parts: Sequence[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return _combined(operation, code, code, *(_pairwise(operation, code, x) for x in halves))


def _position(loses: str, parts: Sequence[Node]) -> Node:
    """The place of the first NaN, or else of the first best element."""
    best, index, code = parts[0], _constant(0, parts[0]), parts[0].step.form.code
    for number, part in enumerate(parts[1:], 1):
        stays = _combined(loses, code, BOOL, part, best)
        if is_float(code):
            stays = _combined("bitwise_or", BOOL, BOOL, stays, _combined("isnan", code, BOOL, best))
        best = _combined(WHERE, code, code, stays, best, part)
        index = _combined(WHERE, "i4", "i4", stays, index, _constant(number, part))
    return index
