"""Runs one normalisation: views the arrays, converts any that the kernel cannot read, launches."""

from collections.abc import Mapping
from typing import Any

from dpreduce._algorithms.normalise.prepare import Prepared, RowRequest, prepare, row_axes
from dpreduce._algorithms.reduce import rules
from dpreduce._algorithms.reduce.prepare import Request
from dpreduce._arrays.base import View
from dpreduce._core import options as _options
from dpreduce._core.layout import as_axis
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._runtime import fallback
from dpreduce._runtime.arguments import broadcast, companion, view_of
from dpreduce._runtime.engine import compute, describe


def normalise(name: str, x: Any, axis: Any, out: Any, eps: float = 0.0, **terms: Any) -> Any:
    source = view_of(x)
    target = None if out is None else source.kind.view_out(out, source)
    axes = row_axes(axis if axis is None or type(axis) is int else as_axis(axis), len(source.shape))
    inputs = {"x": source}
    for role, term in terms.items():
        if term is not None:
            inputs[role] = _along_row(role, companion(role, term, source), source.shape, axes)

    def call(
        options: Options, views: Mapping[str, View], to: View | None
    ) -> tuple[Plan, View | None]:
        prepared = _prepare(RowRequest(name, axes, eps, options), views, to)
        return prepared.plan, None if options.explain else _run(prepared, options, views, to)

    plan, result = fallback.where_it_can_run(call, _options.current.get(), inputs, target)
    return plan if result is None else source.kind.deliver(result, target, out)


def _along_row(role: str, term: View, shape: tuple[int, ...], axes: range) -> View:
    if len(term.shape) == len(shape) and all(n == 1 or d in axes for d, n in enumerate(term.shape)):
        term = term.permuted(axes)  # it broadcasts against x itself
    return broadcast(role, term, shape[axes.start : axes.stop])


def _prepare(request: RowRequest, views: Mapping[str, View], target: View | None) -> Prepared:
    source = views["x"]
    in_place = overlaps = False
    if target is not None:
        in_place = target.address == source.address and describe(target) == describe(source)
        others = (view for role, view in views.items() if role != "x" or not in_place)
        overlaps = target.needs_temporary(others)
    return prepare(
        request,
        source.backend,
        source.place,
        tuple((role, describe(view)) for role, view in views.items()),
        describe(target) if target else None,
        overlaps,
    )


def _run(
    prepared: Prepared, options: Options, views: Mapping[str, View], target: View | None
) -> View:
    source = views["x"]
    kind = source.kind
    # All memory comes first, so that a failed allocation leaves `out` as it was.
    if target is None or not prepared.writes_out:
        target = kind.empty(source.shape, prepared.dtype, source)
    if not prepared.launch:
        return target
    copies = {
        role: target if role == "x" else kind.scratch(views[role].shape, dtype, source)
        for role, dtype in prepared.conversions
    }
    unforced = Options(threads=options.threads, device=options.device)
    for role, copy in copies.items():
        # A sum over no axis reads any type, strides and alignment.
        request = Request(rules.SUM, (), copy.dtype, False, 0.0, unforced)
        _, copied = compute(request, views[role], None, None, copy)
        if copied and copied is not copy:  # it fell back to the host
            kind.assign(copy, copied)
    ready = {**views, **copies}
    prepared.launch(ready["x"], target, ready.get("weight"), ready.get("bias"))
    return target
