"""Gives a product the axes of a kernel that reads it in another shape, so that both can be cut."""

import math
from collections.abc import Sequence

from dpreduce._graph import products, values
from dpreduce._graph.kernels import Loop
from dpreduce._graph.values import Read, contents


def follow_reader(product: Loop, kernels: Sequence[Loop]) -> None:
    """Gives a product the shape in which the first kernel that reads all of it sees it. The
    product's memory stays as it is."""
    assert product.product
    target, size = product.product.target, math.prod(product.output_shape)
    for reader in kernels:
        for read in contents(reader.numbers()).reads:
            is_whole = read.buffer == target.buffer and not reader.panels and not read.offset
            if is_whole and read.elements(reader.shape) == size:
                return _take_axes(
                    product, sorted(zip(read.strides, reader.shape, strict=True))[::-1]
                )


def _take_axes(product: Loop, wanted: Sequence[tuple[int, int]]) -> None:
    """`wanted` has the stride and the size of each of the reader's axes, the outermost first."""
    assert product.product
    target, (rows, columns) = product.product.target, products.sides(product)
    stretches = [rows, columns, *([d] for d in product.order if d not in rows + columns)]
    axes = []  # each with its stride in the target, its size, and the axis that it is a part of
    for stretch in filter(None, stretches):
        step = target.strides[stretch[-1]]
        end = step * math.prod(product.shape[d] for d in stretch)
        for stride, size in (x for x in wanted if step <= x[0] < end):
            if stride * size != end:
                return
            axes.append((end := stride, size, stretch[-1]))
        if end != step:
            return
    axes.sort(reverse=True)

    def moved(read: Read) -> Read:
        strides = (read.strides[d] * stride // target.strides[d] for stride, _, d in axes)
        return read._replace(strides=(*strides, read.strides[-1]))

    shape = (*(size for _, size, _ in axes), product.shape[-1])
    product.shape, product.order = shape, tuple(range(len(axes)))
    product.replace_values(
        lambda x: values.moved(x, shape, lambda read: (read.offset, moved(read).strides))
    )
    product.retarget(moved(target))
