"""Slices that are sorted together with their weights, a block of them at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import code_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._plans.order import sorting, steps
from dpreduce._plans.shared import keys

HALF_BITS = 32
LONGEST_SLICE = 1 << HALF_BITS  # a position has to fit beside half of a key


class Rows(NamedTuple):
    """Each slice is a row. Elements that have no weight come last, with the last key."""

    keys: View
    weights: View  # in the widest float. NaN has no weight if it is skipped
    numbers: np.ndarray  # of each row: its elements that are not NaN


def by_blocks(
    source: View,
    weights: View,
    axes: tuple[int, ...],
    skips_nan: bool,
    quantiles_of: Callable[[Rows], View],
    result: View,
) -> None:
    """Fills the C-ordered result, which has a row for each quantile and a column for each slice."""
    kept = [d for d in range(len(source.shape)) if d not in axes]
    if (length := math.prod(source.shape[d] for d in axes)) > LONGEST_SLICE:
        raise ValueError(f"a weighted quantile takes at most 2^32 elements, not {length:,}")
    views, done = [x.permuted([*kept, *axes]) for x in (source, weights)], 0
    for block, own in _blocks(views, len(kept), steps.block_size(source)):
        found = quantiles_of(_sorted(block, own, len(axes), skips_nan))
        columns = result.part(done * result.dtype.itemsize, found.shape, result.strides)
        result.kind.assign(steps.own_array(columns), found)
        done += found.shape[1]


def _blocks(views: list[View], kept: int, most: int) -> Iterator[list[View]]:
    """Cuts the first `kept` axes, in C order."""
    shape = views[0].shape
    if not kept or math.prod(shape) <= most:
        yield [x.part(0, (1, *shape), (0, *x.strides)) for x in views]
    elif step := most // math.prod(shape[1:]):
        for start in range(0, shape[0], step):
            own = min(step, shape[0] - start), *shape[1:]
            yield [x.part(start * x.strides[0], own, x.strides) for x in views]
    else:
        for at in range(shape[0]):
            inner = [x.part(at * x.strides[0], shape[1:], x.strides[1:]) for x in views]
            yield from _blocks(inner, kept - 1, most)


def _sorted(block: View, weights: View, reduced: int, skips_nan: bool) -> Rows:
    element, rank = code_of(block.dtype, ""), len(block.shape)
    shape = math.prod(block.shape[: rank - reduced]), math.prod(block.shape[rank - reduced :])
    numbers = np.full(shape[0], shape[1])
    if is_float(element):
        counts = steps.reduction("count", block, tuple(range(rank - reduced, rank)))
        numbers = steps.on_host(counts).reshape(-1)
    real = steps.widest_float(block)
    weights = steps.mapped(_weight, block, weights, real=real, skips_nan=skips_nan)
    own = steps.reshaped(steps.mapped(_key, block, weights, element=element), *shape)
    own, order = _with_order(own)
    return Rows(own, steps.taken(weights, order), numbers)


def _with_order(own: View) -> tuple[View, View]:
    """The sorted keys, and the flat position that each came from.

    Positions ride in the low bits of what is sorted, which is several times as quick as an argsort.
    """
    if own.dtype.itemsize == 4:
        packed = _sorted_by(_low_half_over, own, HALF_BITS, signed=True)
        return steps.mapped(_high_half, packed), _positions(packed, HALF_BITS)
    if own.backend == "host":
        bits = (math.prod(own.shape) - 1).bit_length()
        order = _positions(_sorted_by(_high_bits_over, own, bits), bits)
        own = steps.taken(own, order)
        _settle_low_bits(steps.on_host(own), steps.on_host(order))
        return own, order
    first = _positions(_sorted_by(_low_half_over, own, HALF_BITS, signed=False), HALF_BITS)
    own = steps.taken(own, first)
    second = _positions(_sorted_by(_high_bits_over, own, HALF_BITS), HALF_BITS)
    return steps.taken(own, second), steps.taken(first, second)


def _settle_low_bits(own: np.ndarray, order: np.ndarray) -> None:
    """Only keys that share their high bits are out of order, and a stable sort is quick on that."""
    if (own[:, 1:] < own[:, :-1]).any():
        moves = np.argsort(own, kind="stable")
        moves += np.arange(0, own.size, own.shape[1])[:, None]
        own[...], order[...] = own.take(moves), order.take(moves)


def _sorted_by(formula: Callable[..., Expression], own: View, bits: int, **settings: Any) -> View:
    packed = steps.mapped(formula, own, numbers=[bits], counted=(0, 1), **settings)
    return sorting.sorted_rows(packed, steps.device_of(own))


def _positions(packed: View, bits: int) -> View:
    return steps.mapped(ex.bit_and, packed, numbers=[(1 << bits) - 1])


def _weight(x: Expression, weight: Expression, *, real: str, skips_nan: bool) -> Expression:
    weight = ex.cast(weight, real)
    return ex.select(ex.equal(x, x), weight, 0) if skips_nan and is_float(x.code) else weight


def _key(_: Expression, weight: Expression, *, element: str) -> Expression:
    key = keys.key_of(element)
    return ex.select(ex.equal(weight, 0), keys.last_key(key.code), key)


def _low_half_over(
    key: Expression, bits: Expression, position: Expression, *, signed: bool
) -> Expression:
    packed = ex.cast(key, "i8") << bits | position
    return packed if signed else packed ^ ~keys.last_key("i8")


def _high_bits_over(key: Expression, bits: Expression, position: Expression) -> Expression:
    return key >> bits << bits | position


def _high_half(packed: Expression) -> Expression:
    return ex.cast(packed >> HALF_BITS, "i4")
