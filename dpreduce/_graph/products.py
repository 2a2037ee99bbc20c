"""Adds a matrix product to a schedule, and makes the launches of such a kernel."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress

from dpreduce._core.devices import Device
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import Description
from dpreduce._graph import values
from dpreduce._graph.kernels import Loop, Product, Schedule
from dpreduce._graph.node import Contraction, Form, Shape, outermost_first
from dpreduce._graph.values import Read, Value
from dpreduce._graph.wording import multiplied
from dpreduce._plans.gemm.checks import Arguments
from dpreduce._plans.gemm.prepare import GemmRequest
from dpreduce._runtime.program import Program, Site

Describe = Callable[[Read, Shape], Description]  # says how a read of this shape lies in memory


def add_product(
    schedule: Schedule, contraction: Contraction, factors: Sequence[Value], form: Form
) -> Value:
    """The factors are plain reads. The product is stored here, but `panels` may undo that."""
    rank, shape = len(form.shape), (*form.shape, *contraction.depths)
    reads = [_spread(x, own, shape) for x, own in zip(factors, contraction.labels, strict=True)]
    largest = max(reads, key=lambda x: x.elements(shape))
    summed = (d for d in range(rank, len(shape)) if shape[d] != 1)
    depths = sorted(summed, key=lambda d: -abs(largest.strides[d]))
    own_shape, operands = (*form.shape, math.prod(contraction.depths)), {}
    for role, factor, labels, given in zip("ab", factors, contraction.labels, reads, strict=True):
        read = given
        if not follow_each_other(depths, shape, [given]):
            read = _copied(schedule, factor, labels, shape, depths)
        strides = (*read.strides[:rank], read.strides[depths[-1]] if depths else 0)
        operands[role] = values.stored_value(read._replace(strides=strides), own_shape, factor.text)
    order = tuple(d for d in outermost_first(form.strides) if form.shape[d] != 1)
    result = schedule.new_array(form.shape, form.code, order, "it is a matrix product")
    target = result._replace(strides=(*result.strides, 0))
    text = multiplied(contraction, rank, [x.text for x in factors])
    product = Product(contraction, operands, target, text)
    schedule.kernels.append(Loop(own_shape, order, product=product))
    return values.stored_value(result, form.shape, result.buffer)


def _spread(factor: Value, labels: Shape, shape: Shape) -> Read:
    """A read with the result's axes, and then those that are summed."""
    read = factor.plain_read
    assert read
    strides = dict(zip(labels, read.strides, strict=True))
    return read._replace(strides=tuple(strides.get(d, 0) for d in range(len(shape))))


def _copied(
    schedule: Schedule, factor: Value, labels: Shape, shape: Shape, depths: list[int]
) -> Read:
    """A copy in which the summed axes come last, in this order."""
    axes = [*sorted(set(labels) - set(depths)), *depths]
    sizes = dict(zip(labels, factor.shape, strict=True))
    own = tuple(shape[d] if d in depths else sizes[d] for d in axes)
    read = _spread(factor, labels, shape)
    turned = read._replace(strides=tuple(read.strides[d] for d in axes))
    stored = store_factor(
        schedule, values.stored_value(turned, own, factor.text), tuple(range(len(own)))
    )
    return _spread(stored, tuple(axes), shape)


def store_factor(schedule: Schedule, factor: Value, order: Shape | None = None) -> Value:
    stored = schedule.store(factor, "a matrix product reads it", order)
    schedule.kernels[-1].is_factor = True
    return stored


def follow_each_other(axes: Sequence[int], shape: Shape, reads: Sequence[Read]) -> bool:
    """Whether these axes, the outermost first, are as good as one in all the reads."""
    pairs = list(itertools.pairwise(axes))
    return all(
        x.strides[far] == shape[near] * x.strides[near] for x in reads for far, near in pairs
    )


def factors_of(kernel: Loop) -> list[Read]:
    return [read for x in kernel.operands.values() if (read := x.plain_read)]


def sides(kernel: Loop) -> tuple[list[int], list[int]]:
    """The axes that make up the rows of its matrices, and those of the columns. Each list is the
    longest stretch along which only one factor moves. The other axes count the matrices."""
    assert kernel.product
    a, b = factors_of(kernel)
    found: list[list[int]] = []
    for moving, still in (a, b), (b, a):
        stretches: list[list[int]] = [[]]
        for axis in kernel.order:
            if still.strides[axis] or any(axis in x for x in found):
                continue
            longer = [*stretches[-1], axis]
            is_one = follow_each_other(longer, kernel.shape, [moving, kernel.product.target])
            stretches.append(longer if is_one else [axis])
        found.append(max(stretches, key=lambda x: math.prod(kernel.shape[d] for d in x)))
    return found[0], found[1]


def program_of(kernel: Loop, site: Site, device: Device, described: Describe) -> Program:
    """The program of a product, whose launches call the factors "a" and "b", and the target OUT."""
    assert kernel.product
    contraction, _, target, _ = kernel.product
    (a, b), (rows, columns), depth = factors_of(kernel), sides(kernel), [len(kernel.shape) - 1]
    batches = [[d] for d in kernel.order if d not in rows + columns]

    def matrices(read: Read, down: list[int], across: list[int]) -> Description:
        groups = [*batches, down, across]
        shape = tuple(math.prod(kernel.shape[d] for d in x) for x in groups)
        strides = tuple(read.strides[x[-1]] if x else 0 for x in groups)
        found = described(read._replace(strides=strides), shape)
        # A product can use an alignment of 32 bytes, but the graph knows of only 16.
        return found._replace(misalignment=found.misalignment or 16)

    inputs = {"a": matrices(a, rows, depth), "b": matrices(b, depth, columns)}
    out = matrices(target, rows, columns)
    arguments = Arguments(split_k=contraction.split_k, differences=contraction.differences)
    request = GemmRequest(
        arguments, contraction.vendor, False, contraction.distrusts_matrix_unit, must_write_out=True
    )
    options = site.options
    if not contraction.is_asked_for:
        # A strategy that is forced on the reductions around it may mean nothing to a product.
        with suppress(ValueError):
            return request.prepare(site, inputs, out, False)
        strategy = "work_group" if uses_work_groups(site.backend, device, options) else None
        options = options._replace(strategy=strategy, finish=None, barrier=None, matrix_unit=None)
    return request.prepare(site._replace(options=options), inputs, out, False)
