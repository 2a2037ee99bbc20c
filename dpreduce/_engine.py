"""Runs one reduction: views the arrays, looks up the prepared call, and launches it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from dpreduce import _fallback, _options
from dpreduce._arguments import as_initial, mask_view
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._backends import KernelUnavailable
from dpreduce._layout import as_axis
from dpreduce._options import Options
from dpreduce._prepare import Description, Prepared, Request, prepare
from dpreduce._rules import Rule

# Sees a result before `out` does, and may raise.
Check = Callable[[View], None]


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
    source = array if type(array) is View else kind_of(array).view(array)
    kind = source.kind
    target = None if out is None else kind.view_out(out, source)
    request = Request(
        rule,
        axis if axis is None or type(axis) is int else as_axis(axis),
        None if dtype is None else kind.as_dtype(dtype),
        bool(keepdims),
        parameter,
        _options.current.get(),
        None if initial is None else as_initial(initial),
    )
    mask = None if where is True else mask_view(where, source)
    plan, result = compute(request, source, other, mask, target, direct=check is None)
    if result is None:
        return plan
    if check:
        check(result)
    return kind.deliver(result, target, out)


def compute(
    request: Request,
    source: View,
    other: View | None,
    mask: View | None,
    target: View | None,
    *,
    direct: bool = True,
) -> _fallback.Outcome:
    """The result is `target` itself only if that is allowed, and the kernel could write there."""
    try:
        return _call(request, source, other, mask, target, direct)
    except KernelUnavailable as cause:

        def call(options: Options, x: Mapping[str, View], to: View | None) -> _fallback.Outcome:
            on_host = request._replace(options=options)
            return _call(on_host, x["a"], x.get("other"), x.get("mask"), to, True)

        named = {"a": source, "other": other, "mask": mask}
        inputs = {name: view for name, view in named.items() if view}
        return _fallback.on_host(call, request.options, inputs, target, cause)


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
) -> _fallback.Outcome:
    out, overlaps = None, False
    if target is not None:
        out = _describe(target)
        inputs = (view for view in (source, other, mask) if view)
        overlaps = not direct or target.repeats_elements() or any(map(target.overlaps, inputs))
    prepared = prepare(
        request,
        source.backend,
        source.place,
        _describe(source),
        out,
        overlaps,
        _describe(other) if other else None,
        _describe(mask) if mask else None,
    )
    if request.options.explain:
        return prepared.plan, None
    return prepared.plan, _run(prepared, request.rule, source, other, mask, target)


def _describe(view: View) -> Description:
    return Description(view.dtype, view.shape, view.strides, view.address % 16)


def _run(
    prepared: Prepared,
    rule: Rule,
    source: View,
    other: View | None,
    mask: View | None,
    target: View | None,
) -> View:
    kind = source.kind
    like = kind.leader(source, other) if other else source
    # The sums of weights follow the averages, in a second row.
    shape = (2, math.prod(prepared.shape)) if rule.gives_weights else prepared.shape
    if target is not None and prepared.writes_out:
        result = target
    else:
        result = kind.empty(shape, prepared.written, like)
    if prepared.launch:
        prepared.launch(source, result, other, mask)
    if prepared.cast is not None:
        written, result = result, kind.empty(shape, prepared.cast, like)
        kind.assign(result, written)
    return result
