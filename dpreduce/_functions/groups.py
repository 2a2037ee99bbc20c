"""group_reduce and segment_reduce."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._core.fork import imported
from dpreduce._core.help import ARRAYS, array_function
from dpreduce._core.layout import Axis, as_axis, listed_axes, require_one_axis
from dpreduce._core.names import OrderStatistic
from dpreduce._functions import group_quantiles
from dpreduce._functions.grouping import Grouping, reduced
from dpreduce._functions.named import (
    Reduction,
    calls_of,
    fixed,
    inputs_of,
    packed,
    recording_operator,
)
from dpreduce._functions.operands import has_lazy, lazy_arrays, views_of
from dpreduce._functions.wrappers import require_clear_meaning
from dpreduce._plans.groups import indices
from dpreduce._plans.order import steps
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_array, as_count, companion, view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable
from dpreduce._streaming.partial import FURTHER

_RESULT = "array or named tuple: It lies beside the input. The groups take the place of `axis`."
_TEXTS = ARRAYS | {
    "reduction": "str, function, Operator or list of str: A reduction of dpreduce, its name, or an "
    "operator of your own. A list of the names that `stats` takes gives a named tuple. Medians "
    "serve too, as do quantiles and percentiles with `q=`, whose axes then come first.",
    "labels": "array_like of int: The group of each position, in any order. They have the shape "
    "of the axis, or of the axes. A negative one leaves its element out.",
    "offsets": "array_like of int: Where each segment starts, and then where the last one ends. "
    "They must not fall, and must lie between 0 and the length of the axis.",
    "axis": "int: The axis that is divided up. Labels may also cover a tuple of axes.",
    "size": "int, optional: The number of groups, by default one more than the largest label. "
    "A label of `size` or more raises ValueError.",
    "fill_value": "number, optional: The result of an empty group. The default is the reduction "
    "of nothing: NaN for a float extreme, -1 for an index, and the type's limit for an "
    "integer extreme.",
}


@array_function(_RESULT, _TEXTS)  # type: ignore[arg-type]
@untraceable
@recording_operator
def group_reduce(
    x: Any,
    labels: Any,
    reduction: Reduction | OrderStatistic,
    *,
    axis: Axis = 0,
    size: SupportsIndex | None = None,
    fill_value: complex | None = None,
    **keywords: Any,
) -> Any:
    """Reduces the elements that share a label.

    The result has the same bits on every run. An index counts along the whole axis.

    Examples
    --------
    >>> dr.group_reduce([1.0, 2.0, 3.0, 4.0], [2, 0, 2, -1], "sum")
    array([2., 0., 4.])
    >>> dr.group_reduce([1.0, 2.0, 3.0, 4.0], [2, 0, 2, -1], "argmax")
    array([ 1, -1,  2])
    >>> dr.group_reduce([1.0, 2.0, 9.0, 4.0], [0, 0, 0, 1], "quantile", q=0.75)
    array([5.5, 4. ])
    """
    size = None if size is None else as_count("size", size)
    if has_lazy(_inputs(reduction, x)):
        return _lazily(group_reduce, x, labels, reduction, axis, size, fill_value, keywords)
    if name := group_quantiles.name_in(reduction):
        steps.require_no_plan("the quantiles of groups")
        return engine.aside(_quantiles_by_labels, x, labels, name, axis, size, fill_value, keywords)
    if size is not None:
        return _by_labels(x, labels, reduction, axis, size, False, fill_value, **keywords)
    labels = indices.integers("labels", labels)
    groups = indices.groups_in(labels)
    return _by_labels(x, labels, reduction, axis, groups, True, fill_value, **keywords)


def _inputs(reduction: Any, x: Any) -> tuple[Any, ...]:
    return (x,) if group_quantiles.name_in(reduction) else inputs_of(reduction, x)


def _quantiles_by_labels(
    x: Any,
    labels: Any,
    name: str,
    axis: Axis,
    size: int | None,
    fill_value: Any,
    keywords: dict[str, Any],
) -> Any:
    require_clear_meaning(x, name, {"fill_value": fill_value})
    wanted, source = group_quantiles.wanted_by(name, keywords), view_of(x)
    labels = indices.integers("labels", labels)
    axes, own = listed_axes(axis, len(source.shape)), companion("labels", labels, source)
    require_label_shape(own.shape, source.shape, axes)
    groups = indices.groups_in(labels)
    if size is not None and groups > size:
        raise indices.too_large(labels, size)
    groups = groups if size is None else size
    return group_quantiles.by_labels(source, own, axes, groups, wanted, fill_value)


@repeatable
def _by_labels(
    x: Any,
    labels: Any,
    reduction: Any,
    axis: Axis,
    groups: int,
    is_checked: bool,
    fill_value: Any,
    /,
    **keywords: Any,
) -> Any:
    require_clear_meaning(x, reduction, keywords | {"fill_value": fill_value})
    views, labels = views_of(inputs_of(reduction, x)), indices.integers("labels", labels)
    source = views[0]
    axes, own = listed_axes(axis, len(source.shape)), companion("labels", labels, source)
    require_label_shape(own.shape, source.shape, axes)
    calls = calls_of(reduction, views, axes, keywords)
    # A kernel that does not run, or that takes a huge label for a negative one, reports nothing.
    reports = groups and 0 not in source.shape and own.dtype.newbyteorder("=") != "u8"
    if not is_checked and not reports and indices.groups_in(labels) > groups:
        raise indices.too_large(labels, groups)
    grouping = Grouping(own, axes, groups, is_checked=is_checked or not reports)
    return reduced(calls, grouping, fill_value)


@array_function(_RESULT, _TEXTS)  # type: ignore[arg-type]
@untraceable
@recording_operator
def segment_reduce(
    x: Any,
    offsets: Any,
    reduction: Reduction | OrderStatistic,
    *,
    axis: SupportsIndex = 0,
    fill_value: complex | None = None,
    **keywords: Any,
) -> Any:
    """Reduces each run of elements from `offsets[i]` up to `offsets[i + 1]`.

    An index counts along the whole axis.

    Examples
    --------
    >>> dr.segment_reduce([1.0, 2.0, 3.0, 4.0], [0, 1, 1, 4], "mean")
    array([ 1., nan,  3.])
    """
    if axis is None:
        raise TypeError("segment_reduce takes one integer axis, not None")
    require_one_axis("segment_reduce", as_axis(axis))
    if has_lazy(_inputs(reduction, x)):
        return _lazily(segment_reduce, x, offsets, reduction, axis, None, fill_value, keywords)
    require_clear_meaning(x, reduction, keywords | {"fill_value": fill_value})
    arrays = _inputs(reduction, x)
    x, source = as_array(x) if arrays[0] is x else (x, views_of(arrays)[0])
    (own_axis,), offsets = (
        listed_axes(axis, len(source.shape)),
        indices.integers("offsets", offsets),
    )
    indices.require_ordered(offsets, source.shape[own_axis])
    if name := group_quantiles.name_in(reduction):
        steps.require_no_plan("the quantiles of segments")
        wanted, ends = group_quantiles.wanted_by(name, keywords), view_of(offsets)
        return engine.aside(group_quantiles.by_segments, source, ends, own_axis, wanted, fill_value)
    return _by_segments(x, offsets, reduction, own_axis, fill_value, **keywords)


@repeatable
def _by_segments(
    x: Any, offsets: Any, reduction: Any, axis: int, fill_value: Any, /, **keywords: Any
) -> Any:
    """The offsets have been checked."""
    views = views_of(inputs_of(reduction, x))
    own = companion("offsets", offsets, views[0])
    grouping = Grouping(own, (axis,), own.shape[0] - 1, by_segments=True)
    return reduced(calls_of(reduction, views, (axis,), keywords), grouping, fill_value)


def require_label_shape(own: tuple[int, ...], shape: tuple[int, ...], axes: Sequence[int]) -> None:
    if not axes:
        raise ValueError("groups need an axis to lie along")
    if own != (wanted := tuple(shape[d] for d in axes)):
        raise ValueError(
            f"labels has shape {own}, but axis={axes[0] if len(axes) == 1 else axes} of an array "
            f"of shape {shape} needs {wanted}"
        )


def _on_chunk(function: Callable[..., Any], reduction: Any, first: Any, /, **keywords: Any) -> Any:
    x, keywords = packed(reduction, first, keywords)
    return function(x, reduction=reduction, **keywords)


def _lazily(
    function: Callable[..., Any],
    x: Any,
    given: Any,
    reduction: Any,
    axis: Axis,
    size: int | None,
    fill_value: Any,
    keywords: dict[str, Any],
) -> Any:
    """The labels or offsets are computed and checked now, and every chunk gets all of them."""
    arrays = _inputs(reduction, x)
    x, *others = lazy_arrays(arrays) if len(arrays) > 1 else arrays
    axes, keywords = listed_axes(axis, x.ndim), keywords | dict(zip(FURTHER, others, strict=False))
    whole_axes = imported("dpreduce._streaming.whole_axes")
    given = given.compute() if is_lazy(given) else given
    on_chunk = functools.partial(
        _on_chunk, function, fixed(reduction, arrays), axis=axis, fill_value=fill_value
    )
    if function is segment_reduce:
        offsets = indices.integers("offsets", given)
        indices.require_ordered(offsets, whole_axes.length_of(x, axes))
        groups = view_of(offsets).shape[0] - 1
        example = functools.partial(on_chunk, offsets=[0])
        own = functools.partial(on_chunk, offsets=offsets)
    else:
        labels = indices.integers("labels", given)
        whole_axes.length_of(x, axes)
        require_label_shape(view_of(labels).shape, x.shape, axes)
        groups = indices.groups_in(labels)
        if size is not None and groups > size:
            raise indices.too_large(labels, size)
        groups = groups if size is None else size
        example = functools.partial(on_chunk, labels=np.zeros((1,) * len(axes), int))
        own = functools.partial(on_chunk, labels=labels, size=groups)
    shown: list[int | tuple[int]] = []
    if name := group_quantiles.name_in(reduction):
        shown += [(count,) for count in group_quantiles.wanted_by(name, keywords).q.shape]
    shown += [d if d not in axes else (groups,) for d in range(x.ndim) if d not in sorted(axes)[1:]]
    return whole_axes.mapped(own, example, x, axes, shown, keywords)
