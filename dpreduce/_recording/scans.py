"""Traces scans and moving windows. Elementwise work before one goes into its loader."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._functions.masked import signature_of
from dpreduce._functions.named import function_of
from dpreduce._functions.scans import one_axis, window_of
from dpreduce._graph import graph
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.scan.prepare import ScanRequest
from dpreduce._plans.scan.task import Window
from dpreduce._plans.shared.computed import Computed
from dpreduce._plans.shared.framed import Buffers
from dpreduce._recording import views
from dpreduce._recording.errors import Unfused
from dpreduce._recording.operands import array_operand
from dpreduce._recording.scalars import pinned
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced
from dpreduce._runtime.arguments import degrees
from dpreduce._runtime.program import OUT, KernelStep, Site


class _Running(NamedTuple):
    """The Running of a graph."""

    request: ScanRequest

    @property
    def text(self) -> tuple[str, str]:
        reduction, axis, reverse, _, window, _ = self.request
        arguments = f"{reduction.rule.name}, axis={axis}" + ", reversed" * reverse
        return ("moving", f"{window.size}, {arguments}") if window else ("scan", arguments)

    def bound(
        self, site: Site, operand: Description, computed: Computed, target: Description
    ) -> tuple[Plan, KernelStep | None]:
        names = [""] * len(computed.arrays)
        found = self.request.bound(
            site, {"a": operand}, computed, target, target, names, Buffers(OUT)
        )
        return found.plan, found.step


def _running(
    trace: Trace,
    x: Any,
    reduction: Any,
    axis: Any,
    keywords: dict[str, Any],
    *,
    reverse: bool = False,
    window: Window | None = None,
) -> Traced:
    """A reduction with further arrays or results runs between the kernels instead."""
    if isinstance(reduction, list | tuple) or reduction == "count":
        raise Unfused
    function, x = function_of(reduction), array_operand(trace, x)
    rule = getattr(rules, function.__name__.upper(), None)
    plain = {"ddof", "dtype"}.intersection(signature_of(function).parameters)
    if not rule or rule.operator in ("average", "pnorm") or set(keywords) - plain or not x.ndim:
        raise Unfused
    if axis is None:
        x, axis = views.reshaped(x, (x.size,)), 0
    dtype = keywords.get("dtype")
    own = ReduceRequest(
        rule,
        None,
        parameter=degrees(pinned(keywords.get("ddof", 0)), None),
        dtype=None if dtype is None else trace.first.view.kind.as_dtype(dtype),
    )
    request = ScanRequest(own, one_axis(axis, x.ndim), reverse, window=window)
    typed = request.samples(
        {"a": Description(dtype_of(x._code), x.shape, (), 0)}, trace.library.fp64
    ).typed
    if typed.written != typed.result:
        raise Unfused
    return trace.array(trace.node(graph.SCAN, typed.result, x.shape, (x._node,), _Running(request)))


def _scan(
    trace: Trace, x: Any, reduction: Any, *, axis: Any = -1, reverse: Any = False, **keywords: Any
) -> Traced:
    return _running(trace, x, reduction, axis, keywords, reverse=bool(reverse))


def _moving(
    trace: Trace,
    x: Any,
    window: Any,
    reduction: Any,
    *,
    axis: Any = -1,
    min_count: Any = None,
    center: Any = False,
    **keywords: Any,
) -> Traced:
    if axis is None:
        raise Unfused
    return _running(
        trace, x, reduction, axis, keywords, window=window_of(window, min_count, center)
    )


def _classic(reduction: str, trace: Trace, a: Any, axis: Any = None, dtype: Any = None) -> Traced:
    return _running(trace, a, reduction, axis, {"dtype": dtype})


def _standard(
    reduction: str, trace: Trace, x: Any, *, axis: Any = None, dtype: Any = None
) -> Traced:
    if axis is None and array_operand(trace, x).ndim > 1:
        raise Unfused
    return _classic(reduction, trace, x, axis, dtype)


HANDLERS: dict[str, Callable[..., Any]] = {
    "scan": _scan,
    "moving": _moving,
    "cumlogsumexp": functools.partial(_standard, "logsumexp"),
    **{f"cumulative_{x}": functools.partial(_standard, x) for x in ("sum", "prod")},
    **{
        f"{nan}cum{name}": functools.partial(_classic, nan + name)
        for nan in ("", "nan")
        for name in ("sum", "prod")
    },
}
