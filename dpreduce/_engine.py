"""Runs one reduction: views the arrays, looks up the prepared call, and launches it."""

from typing import Any

from dpreduce import _fallback, _options
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._backends import KernelUnavailable
from dpreduce._layout import as_axis
from dpreduce._prepare import Description, Prepared, Request, prepare
from dpreduce._rules import Rule


def reduce(
    rule: Rule, array: Any, axis: Any, dtype: Any, out: Any, keepdims: Any, ddof: float = 0.0
) -> Any:
    kind = kind_of(array)
    source = kind.view(array)
    target = None if out is None else kind.view_out(out, source)
    if axis is not None and type(axis) is not int:
        axis = as_axis(axis)
    if dtype is not None:
        dtype = kind.as_dtype(dtype)
    request = Request(rule, axis, dtype, bool(keepdims), ddof, _options.current.get())

    try:
        plan, result = _call(request, source, target)
    except KernelUnavailable as cause:
        plan, result = _fallback.on_host(
            lambda options, copies, to: _call(request._replace(options=options), copies["a"], to),
            request.options,
            {"a": source},
            target,
            cause,
        )
    return plan if result is None else kind.deliver(result, target, out)


def _call(request: Request, source: View, target: View | None) -> _fallback.Outcome:
    prepared = _prepare(request, source, target)
    return prepared.plan, None if request.options.explain else _run(prepared, source, target)


def _describe(view: View) -> Description:
    return Description(view.dtype, view.shape, view.strides, view.address % 16)


def _prepare(request: Request, source: View, target: View | None) -> Prepared:
    out = None if target is None else _describe(target)
    overlaps = target is not None and (target.overlaps(source) or target.repeats_elements())
    return prepare(request, source.backend, source.place, _describe(source), out, overlaps)


def _run(prepared: Prepared, source: View, target: View | None) -> View:
    """The result, which is `target` itself only if the kernel could write there."""
    kind = source.kind
    if target is not None and prepared.writes_out:
        result = target
    else:
        result = kind.empty(prepared.shape, prepared.written, source)
    if prepared.launch:
        prepared.launch(source, result)
    if prepared.cast is not None:
        written, result = result, kind.empty(prepared.shape, prepared.cast, source)
        kind.assign(result, written)
    return result
