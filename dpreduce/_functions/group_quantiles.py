"""Medians and quantiles of groups. Groups of one size are gathered, and selected from together,
unless one sort of a vector serves them all."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.codes import is_float
from dpreduce._core.dtypes import code_of, dtype_of, name_of, on_device
from dpreduce._functions import quantiles
from dpreduce._functions.grouping import Grouping, reduced
from dpreduce._functions.named import calls_of
from dpreduce._functions.quantiles import Wanted
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._plans.order import labelled_keys, ranks, sorting, steps
from dpreduce._plans.order.prepare import real_for
from dpreduce._plans.shared import keys
from dpreduce._runtime.arguments import as_number, view_of

_NAMES = [nan + x for nan in ("", "nan") for x in ("median", "quantile", "percentile")]
# Each size costs a plan and a few launches. Padding to fewer sizes pays if they are more than
# these, and each has fewer elements than these.
FEW_SIZES, ELEMENTS_PER_SIZE = 8, 1 << 18
WIDTH_BITS = 4  # that a padded size keeps, so padding adds at most an eighth


class Members(NamedTuple):
    """Group g has the `sizes[g]` positions from `starts[g]` on."""

    starts: np.ndarray
    sizes: np.ndarray
    labels: View | None = None  # with these, the positions count in the order of the labels


# Some groups that are not empty, and their results, with the axis of the groups first.
Parts = Iterator[tuple[np.ndarray, View]]


def name_in(reduction: Any) -> str | None:
    """None unless it is a median or a quantile, by its name or as a function."""
    given = getattr(reduction, "dpreduce_function", reduction)  # one of dpnp's, while patched
    if isinstance(given, str):
        return given if given in _NAMES else None
    return next((name for name in _NAMES if given is getattr(quantiles, name)), None)


def wanted_by(name: str, keywords: Mapping[str, Any], of: str = "groups") -> Wanted:
    is_median = name.endswith("median")
    if others := keywords.keys() - (() if is_median else ("q", "method")):
        takes = "no keywords" if is_median else "q= and method="
        raise TypeError(f"{name} of {of} takes {takes}, and not {min(others)}=")
    if is_median:
        return Wanted(name, np.array(0.5), "linear", None, name != "median", warns=False)
    if "q" not in keywords:
        raise TypeError(f"{name} of {of} needs q=")
    wanted = quantiles.wanted_by(name, keywords["q"], keywords.get("method", "linear"))
    return wanted._replace(warns=False)


def by_labels(
    source: View, labels: View, axes: tuple[int, ...], size: int, wanted: Wanted, fill_value: Any
) -> Any:
    """`size` is the number of groups."""
    sizes = _counts(labels, labels, size)
    # Once the elements are sorted by label, those that are in no group come first.
    starts = np.cumsum(sizes) - sizes + (math.prod(labels.shape) - sizes.sum())
    if labelled_keys.can_sort(source, axes, size):
        found = _by_one_sort(source.permuted(axes), labels, Members(starts, sizes), wanted)
    else:
        found = _by_batches(source, axes, Members(starts, sizes, labels), wanted)
    return _assembled(found, source, axes, sizes, wanted, fill_value)


def by_segments(source: View, offsets: View, axis: int, wanted: Wanted, fill_value: Any) -> Any:
    bounds = steps.on_host(offsets).astype("i8")
    members = Members(bounds[:-1], np.diff(bounds))
    found = _by_batches(source, (axis,), members, wanted)
    return _assembled(found, source, (axis,), members.sizes, wanted, fill_value)


def _counts(source: View, labels: View, size: int) -> np.ndarray:
    """How many of each group's elements are not NaN."""
    axes = tuple(range(len(labels.shape)))
    counts = reduced(calls_of("count", [source], axes, {}), Grouping(labels, axes, size))
    return steps.on_host(view_of(counts))


def _assembled(
    parts: Parts,
    source: View,
    axes: tuple[int, ...],
    sizes: np.ndarray,
    wanted: Wanted,
    fill_value: Any,
) -> Any:
    """The axes of q come first, and the groups take the place of the first of `axes`."""
    kind, code = source.kind, _result_type(source, wanted)[0]
    kept = (size for d, size in enumerate(source.shape) if d not in axes)
    shape = len(sizes), *wanted.q.shape, *kept
    result, fill = kind.empty(shape, dtype_of(code), source), _fill(fill_value, code)
    if 0 not in shape and not sizes.all():
        kind.assign(result, kind.from_host(fill, source))
    for groups, found in parts if 0 not in shape and sizes.any() else ():
        own = found if found.dtype == result.dtype else steps.converted(found, result.dtype)
        kind.put(result, kind.from_host(groups, source), own)
    shown = list(range(1, len(shape)))
    shown.insert(wanted.q.ndim + min(axes), 0)
    return kind.present(kind.transposed(result, tuple(shown)))


def _result_type(source: View, wanted: Wanted) -> tuple[str, bool]:
    element = keys.ordered_code(wanted.name, source.described())
    code, interpolates = quantiles.result_type(element, wanted)
    return on_device(code, steps.device_of(source).fp64), interpolates


def _by_one_sort(source: View, labels: View, members: Members, wanted: Wanted) -> Parts:
    element, groups = code_of(source.dtype, ""), np.flatnonzero(members.sizes)
    numbers = sizes = members.sizes[groups]
    if is_float(element):
        numbers = _counts(source, labels, len(members.sizes))[groups]
    code, interpolates = _result_type(source, wanted)
    real = real_for(code, interpolates)
    found = labelled_keys.at_ranks(
        labelled_keys.sorted_with(source, labels),
        element,
        members.starts[groups],
        ranks.rank_table(numbers, wanted.q, wanted.method, real),
        real if interpolates else None,
        is_nan=numbers < (1 if wanted.skips_nan else sizes),
    )
    yield groups, steps.reshaped(found, len(groups), *wanted.q.shape)


def _by_batches(source: View, axes: tuple[int, ...], members: Members, wanted: Wanted) -> Parts:
    kept, rank = [d for d in range(len(source.shape)) if d not in axes], wanted.q.ndim
    rows = _as_rows(source.permuted([*axes, *kept]), len(axes))
    order = members.labels and _order_of(members.labels, len(members.sizes))
    groups_first = rank, *range(rank), *range(rank + 1, rank + len(rows.shape))
    for groups, width in _batches(rows, members.sizes):
        starts, sizes = members.starts[groups], members.sizes[groups]
        found = _of_batch(rows, order, Members(starts, sizes), width, wanted)
        yield groups, source.kind.transposed(found, groups_first)


def _order_of(labels: View, groups: int) -> View:
    """Each position below its label, sorted."""
    length, counted = math.prod(labels.shape), tuple(range(len(labels.shape)))
    bits = (length - 1).bit_length()
    code = "i4" if groups << bits <= 1 << 31 else "i8"
    packed = steps.mapped(_label_over, labels, numbers=[bits], counted=counted, code=code)
    return sorting.sorted_rows(steps.reshaped(packed, 1, length), steps.device_of(labels))


def _fill(fill_value: Any, code: str) -> np.ndarray:
    if fill_value is None:
        return np.array(math.nan if is_float(code) else 0, "f4" if is_float(code) else code)
    number = as_number(fill_value)
    if not isinstance(number, int | float):
        raise TypeError(f"fill_value must be a real number, not {type(fill_value).__name__}")
    with np.errstate(all="ignore"):
        held = np.array(number).astype("f4" if is_float(code) and code != "f8" else code)
    if not is_float(code) and held.item() != number:
        raise ValueError(f"fill_value={number} does not fit a result of {name_of(dtype_of(code))}")
    return held


def _as_rows(view: View, grouped: int) -> View:
    """With the first `grouped` axes as one, which takes a copy unless they lie evenly."""
    sizes, strides = view.shape[:grouped], view.strides[:grouped]
    if any(strides[d - 1] != sizes[d] * strides[d] for d in range(1, grouped)):
        view = steps.converted(steps.own_array(view), view.dtype)
    shape = math.prod(sizes), *view.shape[grouped:]
    return steps.own_array(view.part(0, shape, view.strides[grouped - 1 :]))


def _batches(rows: View, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """The groups of each batch, and a width that none of their sizes exceeds."""
    widths, columns = sizes, math.prod(rows.shape[1:])
    most = max(FEW_SIZES, math.prod(rows.shape) // ELEMENTS_PER_SIZE)
    if len(np.unique(sizes)) > most and _floats_hold(rows):
        dropped = np.maximum(np.frexp(sizes)[1] - WIDTH_BITS, 0)
        widths = -(-sizes >> dropped) << dropped
    order = np.argsort(widths, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(widths[order])) + 1):
        if width := int(widths[alike[0]]):
            step = max(steps.block_size(rows) // (width * columns), 1)
            yield from ((alike[at : at + step], width) for at in range(0, len(alike), step))


def _floats_hold(rows: View) -> bool:
    """The padding is NaN, so integers are padded only if they become floats exactly."""
    if is_float(code_of(rows.dtype, "")):
        return True
    largest = max(abs(int(steps.on_host(steps.reduction(x, rows)))) for x in ("min", "max"))
    return largest <= 1 << np.finfo(steps.widest_float(rows)).nmant


def _of_batch(rows: View, order: View | None, members: Members, width: int, wanted: Wanted) -> View:
    kind, count = rows.kind, len(members.sizes)
    starts, sizes = (kind.from_host(x[:, None], rows) for x in (members.starts, members.sizes))
    positions = steps.mapped(_position, starts, sizes, counted=(1,), shape=(count, width))
    if order:
        mask = (1 << (rows.shape[0] - 1).bit_length()) - 1
        positions = steps.mapped(_masked, steps.taken(order, positions), numbers=[mask])
    batch = kind.take(rows, positions)
    if (members.sizes == width).all():
        return view_of(quantiles.selected(batch, wanted, 1, None, False))
    sizes = steps.reshaped(sizes, count, *[1] * len(rows.shape))
    padded = steps.mapped(_padded, batch, sizes, counted=(1,), real=steps.widest_float(rows))
    found = view_of(quantiles.selected(padded, wanted._replace(skips_nan=True), 1, None, False))
    if wanted.skips_nan or not is_float(code_of(rows.dtype, "")):
        return found
    return steps.mapped(_nan_with, found, steps.reduction("max", batch, (1,)))


def _label_over(
    label: Expression, bits: Expression, position: Expression, *, code: str
) -> Expression:
    return ex.cast(ex.at_least(ex.cast(label, "i8"), -1) << bits | position, code)


def _position(start: Expression, size: Expression, column: Expression) -> Expression:
    """A group that is too short repeats its last member."""
    return start + ex.at_most(column, size - 1)


def _masked(packed: Expression, mask: Expression) -> Expression:
    return ex.cast(packed, "i8") & mask


def _padded(x: Expression, size: Expression, column: Expression, *, real: str) -> Expression:
    return ex.select(column < size, x if is_float(x.code) else ex.cast(x, real), math.nan)


def _nan_with(found: Expression, largest: Expression) -> Expression:
    return ex.select(ex.equal(largest, largest), found, math.nan)
