"""Runs one reduction: views the arrays, looks up the prepared call, and launches it."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy import empty, ndarray

from dpreduce._algorithms.reduce import states as _states
from dpreduce._algorithms.reduce.prepare import Description, Prepared, Request, prepare
from dpreduce._algorithms.reduce.rules import Rule
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core import options as _options
from dpreduce._core import tuning
from dpreduce._core.dtypes import BYTE
from dpreduce._core.layout import as_axis
from dpreduce._core.options import COLLECT, FINISH, Options
from dpreduce._core.plan import Plan
from dpreduce._runtime import fallback
from dpreduce._runtime.arguments import as_initial, mask_view
from dpreduce._runtime.repeat import numpy_calls, one_launch, short_way_of

# Sees a result before `out` does, and may raise.
Check = Callable[[View], None]
# There is no result if only the plan was asked for.
Outcome = tuple[Prepared, View | None]


def reduce(
    rule: Rule,
    array: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: Any,
    parameter: float = 0.0,
    *,
    where: Any = True,
    initial: Any = None,
    other: View | None = None,
    check: Check | None = None,
) -> Any:
    """What a public function returns. `array` may be a view already."""
    options = _options.current.get()
    axis = axis if axis is None or type(axis) is int else as_axis(axis)
    keepdims = keepdims is not False and bool(keepdims)
    usual = where is True and out is None and dtype is None and initial is None and not other
    if usual and not check:
        array_type: Any = type(array)
        short_way = numpy_calls.run if array_type is ndarray else short_way_of(array_type)
        result = short_way(array, (rule, axis, keepdims, parameter, options)) if short_way else None
        if result is not None:
            return result
    source = array if type(array) is View else kind_of(array).view(array)
    kind = source.kind
    if usual and not check:
        again = one_launch(
            rule, axis, keepdims, parameter, options, source.backend, source.place, source.dtype,
            source.shape, source.strides, source.address % 16,
        )  # fmt: skip
        if again and again.launch:
            fresh = kind.empty(again.shape, again.written, source)
            again.launch(source, fresh, None, None)
            return kind.present(fresh)
    target = None if out is None else kind.view_out(out, source)
    request = Request(
        rule,
        axis,
        None if dtype is None else kind.as_dtype(dtype),
        keepdims,
        parameter,
        options,
        None if initial is None else as_initial(initial),
    )
    mask = None if where is True else mask_view(where, source)
    prepared, result = compute(request, source, other, mask, target, direct=check is None)
    if result is None:
        return prepared.plan
    if check:
        check(result)
    return kind.deliver(result, target, out)


def forget_plans() -> None:
    for cache in numpy_calls, one_launch, prepare, tuning.with_saved_table:
        cache.cache_clear()


def compute(
    request: Request,
    source: View,
    other: View | None,
    mask: View | None,
    target: View | None,
    *,
    direct: bool = True,
) -> Outcome:
    """The result is `target` itself only if that is allowed, and the kernel could write there."""

    def call(options: Options, x: Mapping[str, View], to: View | None) -> Outcome:
        asked = request if options is request.options else request._replace(options=options)
        return _call(asked, x["a"], x.get("other"), x.get("mask"), to, direct)

    named = {"a": source, "other": other, "mask": mask}
    inputs = {name: view for name, view in named.items() if view}
    return fallback.where_it_can_run(call, request.options, inputs, target)


def compute_planes(
    request: Request, source: View, other: View | None, mask: View | None
) -> tuple[Plan, list[View] | None]:
    """For a rule with several results."""
    prepared, memory = compute(request, source, other, mask, None)
    if memory is None:
        return prepared.plan, None
    planes = [source.kind.carve(memory, *plane, prepared.shape) for plane in prepared.planes]
    return prepared.plan, [_cast(prepared, plane) for plane in planes]


def summary(rule: Rule, view: View) -> Any:
    """All of a view reduced to a Python number. It waits for the device."""
    result: View | None = view
    if view.shape:
        options = Options(threads=_options.current.get().threads)
        _, result = compute(Request(rule, None, None, False, 0.0, options), view, None, None, None)
    assert result
    return view.kind.item(result)


def _call(
    request: Request,
    source: View,
    other: View | None,
    mask: View | None,
    target: View | None,
    direct: bool,
) -> Outcome:
    out, overlaps = None, False
    if target is not None:
        out = describe(target)
        overlaps = not direct or target.needs_temporary(filter(None, (source, other, mask)))
    prepared = prepare(
        request,
        source.backend,
        source.place,
        describe(source),
        out,
        overlaps,
        describe(other) if other else None,
        describe(mask) if mask else None,
    )
    if request.options.states == FINISH:
        source = NUMPY.view(_states.pending.get().pop(0).data)
    result = None if request.options.explain else _run(prepared, source, other, mask, target)
    if request.options.states != COLLECT:
        return prepared, result
    data = result.kind.to_host(result) if result else empty(0, BYTE)
    _states.pending.get().append(_states.States(prepared.task.operator, *prepared.task.types, data))
    return prepared, None


def describe(view: View) -> Description:
    return Description(view.dtype, view.shape, view.strides, view.address % 16)


def _run(
    prepared: Prepared,
    source: View,
    other: View | None,
    mask: View | None,
    target: View | None,
) -> View:
    kind = source.kind
    like = kind.leader(source, other) if other else source
    if prepared.planes:
        result = kind.empty((prepared.bytes_of_planes,), BYTE, like)
    elif target is not None and prepared.writes_out:
        result = target
    else:
        result = kind.empty(prepared.shape, prepared.written, like)
    if prepared.launch:
        prepared.launch(source, result, other, mask)
    return result if prepared.planes else _cast(prepared, result)


def _cast(prepared: Prepared, written: View) -> View:
    if prepared.cast is None:
        return written
    result = written.kind.empty(prepared.shape, prepared.cast, written)
    written.kind.assign(result, written)
    return result
