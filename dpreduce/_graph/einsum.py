"""Turns a contraction of any number of operands into steps that have kernels: matrix products where
those pay, and otherwise sums of elementwise products."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from dpreduce._core.codes import is_float
from dpreduce._graph import short_axes
from dpreduce._graph.contractions import Sizes, numbered
from dpreduce._graph.node import (
    EINSUM,
    PRODUCT,
    REDUCE,
    VIEW,
    Node,
    Reduction,
    Shape,
    Step,
    cast,
    dense_form,
    outermost_first,
    step_of,
)
from dpreduce._kernels.casts import HALVES
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import ReduceRequest

STORING = 32  # multiplications that take about as long as to store an element and read it


class Factor(NamedTuple):
    node: Node
    labels: Shape  # one for each axis

    @property
    def sizes(self) -> dict[int, int]:
        return dict(zip(self.labels, self.node.step.form.shape, strict=True))

    def spread(self, labels: Shape) -> "Factor":
        """A view with an axis for each of these labels. A label that it has twice is a diagonal."""
        if labels == self.labels:
            return self
        form, strides = self.node.step.form, dict.fromkeys(labels, 0)
        whole = dense_form(form.home, form.code, form.shape)
        for label, stride in zip(self.labels, whole.strides, strict=True):
            strides[label] += stride
        view = whole.viewed(tuple(self.sizes.get(x, 1) for x in labels), tuple(strides.values()))
        return Factor(Node(step_of(VIEW, view, (whole.strides, 0)), (self.node,)), labels)

    def typed(self, code: str) -> "Factor":
        form = self.node.step.form
        own = dense_form(form.home, code, form.shape, outermost_first(form.strides))
        return self if code == form.code else self._replace(node=cast(self.node, own))


def in_steps(node: Node) -> Node | None:
    """A node with the same value and form, or None unless this is such a contraction."""
    if node.step.operation != EINSUM:
        return None
    form, contraction = node.step.form, node.step.detail
    wanted = tuple(range(len(form.shape)))
    given = map(Factor, node.operands, contraction.labels)
    left = [x.spread(tuple(x.sizes)) for x in given]

    def needed(*own: Factor) -> Shape:
        """The labels of these factors that the result or another factor has too."""
        others = {label for x in left if not any(x is y for y in own) for label in x.labels}
        return tuple(sorted({label for x in own for label in x.labels} & {*wanted, *others}))

    def expense(pair: Sequence[Factor]) -> tuple[bool, int]:
        """An outer product is cheap to make, and would make every later step dear."""
        kept, own = needed(*pair), _sizes_of(pair)
        size = math.prod(own[x] for x in kept)
        is_outer = len(kept) == len(own) and all(size > x.node.step.form.size for x in pair)
        return is_outer, math.prod(own.values()) + STORING * size

    # Halves are rounded only once, at the end.
    wide = "f4" if form.code in HALVES else form.code
    is_one_step = len(left) == 2 and all(len(needed(x)) == len(x.labels) for x in left)
    code = form.code if is_one_step else wide
    for k, x in enumerate(left):
        is_alone_somewhere = len(kept := needed(x)) < len(x.labels)
        left[k] = _summed([x], kept, wide) if is_alone_somewhere else x
    while len(left) > 1:
        pair = min(itertools.combinations(left, 2), key=expense)
        kept = needed(*pair)
        found = _product(node.step, pair, kept, code) or _summed(pair, kept, wide)
        left = [*(x for x in left if not any(x is y for y in pair)), found]
    return cast(left[0].spread(wanted).node, form)


def _sizes_of(factors: Sequence[Factor]) -> dict[int, int]:
    found: dict[int, int] = {}
    for label, size in (pair for x in factors for pair in x.sizes.items()):
        found[label] = found.get(label, 1) if size == 1 else size
    return found


def _product(whole: Step, pair: Sequence[Factor], wanted: Shape, code: str) -> Factor | None:
    own, shape = numbered((x.labels for x in pair), wanted, _sizes_of(pair))
    contraction = whole.detail._replace(labels=own.labels, depths=own.depths)
    forms = [x.node.step.form for x in pair]
    if not is_float(code) or not Sizes.of(forms, contraction, shape).favour_a_product():
        return None
    has_the_results_axes = wanted == tuple(range(len(whole.form.shape)))
    order = outermost_first(whole.form.strides) if has_the_results_axes else None
    step = step_of(PRODUCT, dense_form(whole.form.home, code, shape, order), contraction)
    return Factor(Node(step, tuple(x.typed(code).node for x in pair)), wanted)


def _summed(factors: Sequence[Factor], wanted: Shape, code: str) -> Factor:
    """One factor, or the elementwise product of two, summed over the labels not wanted."""
    sizes, largest = _sizes_of(factors), max(factors, key=lambda x: x.node.step.form.size)
    form = largest.node.step.form
    # The kernel then runs through the largest factor as that lies in memory.
    inner = [largest.labels[d] for d in outermost_first(form.strides)]
    labels = (*(x for x in sizes if x not in inner), *inner)
    operands = tuple(x.spread(labels).typed(code).node for x in factors)
    whole = dense_form(form.home, code, tuple(sizes[x] for x in labels))
    terms = (
        Node(step_of("multiply", whole, (code, None)), operands) if operands[1:] else operands[0]
    )
    axes = tuple(d for d, label in enumerate(labels) if label not in wanted)
    kept = tuple(label for label in labels if label in wanted)
    if not axes:
        return Factor(terms, kept)
    reduction = Reduction(ReduceRequest(rules.SUM, axes, True), ("a",), frozenset(axes))
    result = dense_form(form.home, code, tuple(sizes[x] for x in kept))
    total = Node(step_of(REDUCE, result, reduction), (terms,))
    return Factor(short_axes.written_out(total) or total, kept)
