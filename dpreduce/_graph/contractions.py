"""Which sums of products the matrix product's kernel takes, also where a program has spelt one out
as a sum over a broadcast."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dpreduce._graph.node import (
    PRODUCT,
    REDUCE,
    Contraction,
    Form,
    Node,
    Shape,
    cast,
    dense_form,
    step_of,
)
from dpreduce._graph.operations import KNOWN_POWER
from dpreduce._plans.reduce import rules

# With a smaller result most of a tile would be padding, and a shorter sum is better written out.
# They were measured on a Zen 3.
LEAST_AREA, LEAST_DEPTH = 32, 5
# Multiplications that repay the launches for factors that are expressions, and the same for a sum
# that is written as a reduction, which could have shared its pass with others.
LEAST_WORK, LEAST_SUMMED_WORK = 1 << 14, 1 << 18
# A reduction's sums are compensated and a product's are not, which a long sum would show.
LONGEST_SUM = 1 << 12


class Sizes(NamedTuple):
    batches: int
    rows: int
    columns: int
    depth: int

    @classmethod
    def of(cls, forms: Sequence[Form], contraction: Contraction, result: Shape) -> "Sizes":
        first, second = (
            {label for label, size in zip(labels, form.shape, strict=True) if size != 1}
            for labels, form in zip(contraction.labels, forms, strict=True)
        )
        rows, columns = (
            math.prod(result[d] for d in own if d < len(result))
            for own in (first - second, second - first)
        )
        batches = math.prod(result) // max(rows * columns, 1)
        return cls(batches, rows, columns, math.prod(contraction.depths))

    def favour_a_product(self, least_work: int = LEAST_WORK) -> bool:
        is_wide = min(self.rows, self.columns) > 1 and self.rows * self.columns >= LEAST_AREA
        return is_wide and self.depth >= LEAST_DEPTH and math.prod(self) >= least_work


def numbered(
    labels: Iterable[Sequence[Hashable]], wanted: Sequence[Hashable], sizes: Mapping[Any, int]
) -> tuple[Contraction, Shape]:
    """The contraction of operands with these labels, and the shape of its result, whose axes have
    the `wanted` ones. Those get the first numbers, and the labels that are summed follow."""
    every = list(dict.fromkeys([*wanted, *sizes]))
    shape, depths = (tuple(map(sizes.__getitem__, x)) for x in (wanted, every[len(wanted) :]))
    return Contraction(tuple(tuple(map(every.index, x)) for x in labels), depths), shape


def is_plain_sum(node: Node) -> bool:
    """Whether the node is a float32 or float64 sum with no mask and no initial value."""
    if node.step.operation != REDUCE or len(node.operands) > 1:
        return False
    request = node.step.detail.request
    return request.rule is rules.SUM and not request.initial and node.step.form.code in ("f4", "f8")


def as_product(reduction: Node) -> Node | None:
    """A node with the same value and form, or None unless this is a sum that gains from one."""
    if not is_plain_sum(reduction):
        return None
    axes, form, (terms,) = reduction.step.detail.axes, reduction.step.form, reduction.operands
    differences = _squared(terms)
    pair, shape = differences or terms, terms.step.form.shape
    wanted = "subtract" if differences else "multiply"
    if pair.step.operation != wanted or {x.step.form.code for x in (pair, terms)} != {form.code}:
        return None
    summed, rank = sorted(axes), len(form.shape)
    kept = [d for d in range(len(shape)) if rank == len(shape) or d not in axes]
    labels = [rank + summed.index(d) if d in axes else kept.index(d) for d in range(len(shape))]
    shapes = [x.step.form.shape for x in pair.operands]
    first, second = (tuple(labels[len(shape) - len(own) :]) for own in shapes)
    depths = tuple(shape[d] for d in summed)
    contraction = Contraction((first, second), depths, differences=bool(differences))
    sizes = Sizes.of([x.step.form for x in pair.operands], contraction, form.shape)
    if not sizes.favour_a_product(LEAST_SUMMED_WORK) or sizes.depth > LONGEST_SUM:
        return None
    factors = (
        x if x.step.form.code == form.code else cast(x, dense_form(form.home, form.code, own))
        for x, own in zip(pair.operands, shapes, strict=True)
    )
    return Node(step_of(PRODUCT, form, contraction), tuple(factors))


def _squared(node: Node) -> Node | None:
    """What the node is the square of."""
    operation, operands = node.step.operation, node.operands
    is_power = operation == KNOWN_POWER and node.step.detail[1] == 2
    is_own_product = operation == "multiply" and operands[0] is operands[1]
    return operands[0] if operation == "square" or is_power or is_own_product else None
