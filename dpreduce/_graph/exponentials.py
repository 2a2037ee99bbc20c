"""The sum in a softmax of a product need not wait for the maximum that its terms are shifted by."""

from collections.abc import Sequence

from dpreduce._graph.contractions import is_plain_sum
from dpreduce._graph.node import (
    PRODUCT,
    REDUCE,
    SCAN,
    VIEW,
    Node,
    Reduction,
    dense_form,
    step_of,
)
from dpreduce._graph.operations import CAST
from dpreduce._plans.reduce import rules


def in_one_pass(total: Node) -> Node | None:
    """For `sum(exp(x - shift))`, a node with the same value and form. It sums the terms around a
    level that it finds as it goes, and moves that sum to the shift afterwards."""
    if not is_plain_sum(total):
        return None
    (request, roles, axes, _), form, (terms,) = total.step.detail, total.step.form, total.operands
    if terms.step.operation != "exp":
        return None
    (shifted,), shape, code = terms.operands, terms.step.form.shape, form.code
    if shifted.step.operation != "subtract" or 0 in shape:
        return None
    x, shift = shifted.operands
    if x.step.form.shape != shape or any(
        y.step.form.code != code for y in (terms, shifted, x, shift)
    ):
        return None
    if not _is_the_maximum(shift, x, axes) or not _follows_a_product(x):
        return None
    kept = dense_form(form.home, code, tuple(1 if d in axes else n for d, n in enumerate(shape)))
    request = request._replace(rule=rules.EXPONENTIALS, dtype=None)
    level, around_level = (
        Node(step_of(REDUCE, kept, Reduction(request, roles, axes, k)), (x,)) for k in range(2)
    )

    def applied(operation: str, *operands: Node) -> Node:
        return Node(step_of(operation, kept, (code, None)), operands)

    moved = applied("multiply", around_level, applied("exp", applied("subtract", level, shift)))
    view = dense_form(form.home, code, form.shape)
    return Node(
        step_of(CAST, form, None), (Node(step_of(VIEW, view, (kept.strides, 0)), (moved,)),)
    )


def _is_the_maximum(shift: Node, x: Node, axes: Sequence[int]) -> bool:
    """Whether the shift is a maximum of x, and the same for all the terms of a sum. Any other
    shift may be minus infinity beside finite terms, which has to give NaN."""
    rank = len(x.step.form.shape)
    sizes = (*[1] * rank, *shift.step.form.shape)[-rank:]
    while shift.step.operation in (VIEW, CAST):
        (shift,) = shift.operands
    if shift.step.operation != REDUCE or shift.operands != (x,):
        return False
    request, _, own_axes, _ = shift.step.detail
    return request.rule is rules.MAX and all(sizes[d] == 1 and d in own_axes for d in axes)


def _follows_a_product(node: Node) -> bool:
    """Whether only elementwise work lies between a product and this node."""
    pending, seen = [node], {node}
    while pending:
        if (x := pending.pop()).step.operation == PRODUCT:
            return True
        if x.step.operation not in (REDUCE, SCAN):
            pending += (y for y in x.operands if y not in seen)
            seen.update(x.operands)
    return False
