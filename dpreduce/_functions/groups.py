"""group_reduce and segment_reduce."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._arrays.base import View
from dpreduce._core.fork import imported
from dpreduce._core.help import ARRAYS, array_function
from dpreduce._core.layout import Axis, as_axis, listed_axes, require_one_axis
from dpreduce._core.options import current
from dpreduce._functions.call import bound
from dpreduce._functions.named import (
    Calls,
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
from dpreduce._plans.groups.prepare import INDICES, GroupRequest
from dpreduce._plans.reduce.prepare import Initial
from dpreduce._runtime import engine
from dpreduce._runtime.arguments import as_array, as_count, companion, view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable
from dpreduce._streaming.partial import FURTHER

_RESULT = "array or named tuple: It lies beside the input. The groups take the place of `axis`."
_TEXTS = ARRAYS | {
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


class Grouping(NamedTuple):
    indices: View  # labels or offsets
    axes: tuple[int, ...]
    groups: int
    by_segments: bool = False
    is_checked: bool = True  # no label is too large


@array_function(_RESULT, _TEXTS)  # type: ignore[arg-type]
@untraceable
@recording_operator
def group_reduce(
    x: Any,
    labels: Any,
    reduction: Reduction,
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
    """
    size = None if size is None else as_count("size", size)
    if has_lazy(inputs_of(reduction, x)):
        return _lazily(group_reduce, x, labels, reduction, axis, size, fill_value, keywords)
    if size is not None:
        return _by_labels(x, labels, reduction, axis, size, False, fill_value, **keywords)
    labels = indices.integers("labels", labels)
    groups = indices.groups_in(labels)
    return _by_labels(x, labels, reduction, axis, groups, True, fill_value, **keywords)


@repeatable
def _by_labels(
    x: Any,
    labels: Any,
    reduction: Reduction,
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
    reduction: Reduction,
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
    if has_lazy(inputs_of(reduction, x)):
        return _lazily(segment_reduce, x, offsets, reduction, axis, None, fill_value, keywords)
    require_clear_meaning(x, reduction, keywords | {"fill_value": fill_value})
    arrays = inputs_of(reduction, x)
    x, source = as_array(x) if arrays[0] is x else (x, views_of(arrays)[0])
    (own_axis,), offsets = (
        listed_axes(axis, len(source.shape)),
        indices.integers("offsets", offsets),
    )
    indices.require_ordered(offsets, source.shape[own_axis])
    return _by_segments(x, offsets, reduction, own_axis, fill_value, **keywords)


@repeatable
def _by_segments(
    x: Any, offsets: Any, reduction: Reduction, axis: int, fill_value: Any, /, **keywords: Any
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


def reduced(calls: Calls, grouping: Grouping, fill_value: Any = None) -> Any:
    """The return value, or the first call's plan if that is all that is wanted."""
    fill, found = None if fill_value is None else Initial.of(fill_value, "fill_value"), []
    for call in calls.calls:
        reduction, inputs = bound(call._replace(axis=None), view_of(call.array), None)[0]
        request = GroupRequest(reduction, *grouping[1:4], fill, not grouping.is_checked)
        # Only an Operator's call gives several results.
        gather = None if calls.gives_one or len(calls.calls) > 1 else calls.gather
        ending: engine.Ending | None = gather and engine.Gathered(gather)
        if not grouping.is_checked:
            ending = functools.partial(_require_room, grouping.groups, ending)
        found.append(engine.call(request, inputs | {INDICES: grouping.indices}, ending=ending))
        if current.get().explain or gather:
            return found[0]
    return calls.gather(*found)


def _require_room(
    size: int, then: engine.Ending | None, results: list[View], inputs: Mapping[str, View]
) -> Any:
    """The kernel's last result is a flag, which it raises for a label that is too large."""
    if results[-1].kind.item(results[-1]):
        raise indices.too_large(inputs[INDICES], size)
    return then and then(results[:-1], inputs)


def _on_chunk(function: Callable[..., Any], reduction: Any, first: Any, /, **keywords: Any) -> Any:
    x, keywords = packed(reduction, first, keywords)
    return function(x, reduction=reduction, **keywords)


def _lazily(
    function: Callable[..., Any],
    x: Any,
    given: Any,
    reduction: Reduction,
    axis: Axis,
    size: int | None,
    fill_value: Any,
    keywords: dict[str, Any],
) -> Any:
    """The labels or offsets are computed and checked now, and every chunk gets all of them."""
    arrays = inputs_of(reduction, x)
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
    shown = [d if d not in axes else (groups,) for d in range(x.ndim) if d not in sorted(axes)[1:]]
    return whole_axes.mapped(own, example, x, axes, shown, keywords)
