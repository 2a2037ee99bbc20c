"""The quantiles of the groups of a vector, from one sort of its keys with their labels above them.

Only keys of four bytes leave room for a label. They then need no gather and no selection.
"""

import math

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import code_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._plans.order import sorting, steps
from dpreduce._plans.order.between import between
from dpreduce._plans.shared import keys

KEY_BITS = 32
MOST_GROUPS = 1 << 63 - KEY_BITS


def can_sort(source: View, axes: tuple[int, ...], groups: int) -> bool:
    return len(axes) == len(source.shape) and source.dtype.itemsize <= 4 and groups <= MOST_GROUPS


def sorted_with(source: View, labels: View) -> View:
    """They have one shape. Elements in no group come first, and NaN last within its group."""
    packed = steps.mapped(_label_over, source, labels, element=code_of(source.dtype, ""))
    row = steps.reshaped(packed, 1, math.prod(source.shape))
    return sorting.sorted_rows(row, steps.device_of(source))


def at_ranks(
    ordered: View,
    element: str,
    starts: np.ndarray,
    ranks: np.ndarray,
    real: str | None,
    is_nan: np.ndarray,
) -> View:
    """By group and quantile, as the table of ranks is. Without `real`, elements are picked."""
    lower, fractions = starts[:, None] + ranks[..., 0], ranks[..., 1]
    on_host = [lower, lower + (fractions != 0), is_nan[:, None]]
    on_host += [fractions.astype(f"u{real[1]}").view(real)] if real else []
    below, above, *others = (ordered.kind.from_host(x, ordered) for x in on_host)
    low, high = (steps.taken(ordered, x) for x in (below, above))
    return steps.mapped(_quantile, low, high, *others, element=element)


def _label_over(_: Expression, label: Expression, *, element: str) -> Expression:
    own = ex.at_least(ex.cast(label, "i8"), -1) << KEY_BITS
    return own + (ex.cast(keys.key_of(element), "i8") + (1 << KEY_BITS - 1))


def _quantile(
    low: Expression, high: Expression, is_nan: Expression, *fraction: Expression, element: str
) -> Expression:
    low, high = (
        keys.element_of(ex.cast(x - (1 << KEY_BITS - 1), "i4"), element) for x in (low, high)
    )
    value = between(low, high, *fraction) if fraction else low
    return ex.select(is_nan, math.nan, value) if is_float(element) else value
