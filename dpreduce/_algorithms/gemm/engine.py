"""Runs one call: views the arrays, looks up the prepared steps, and runs them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dpreduce._algorithms.gemm.planner.task import ALIGNMENT
from dpreduce._algorithms.gemm.prepare import Prepared, prepare
from dpreduce._algorithms.gemm.problem import pack_scalars
from dpreduce._algorithms.gemm.request import Request
from dpreduce._algorithms.gemm.vendor import find_vendor
from dpreduce._algorithms.reduce.prepare import Description
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._runtime import fallback
from dpreduce._runtime.arguments import beside


def run(
    request: Request,
    operands: Mapping[str, Any],
    terms: Mapping[str, Any],
    out: Any,
    alpha: float,
    beta: float,
) -> Any:
    arrays = _views({**operands, **{name: x for name, x in terms.items() if x is not None}})
    first = next(iter(arrays.values()))
    kind = first.kind
    target = None if out is None else kind.view_out(out, first)

    def call(
        options: Options, inputs: Mapping[str, View], to: View | None
    ) -> tuple[Plan, View | None]:
        prepared = _prepare(request._replace(options=options), inputs, to)
        return prepared.plan, None if options.explain else _run(prepared, inputs, to, alpha, beta)

    plan, result = fallback.where_it_can_run(call, request.options, arrays, target)
    return plan if result is None else kind.deliver(result, target, out)


def _views(arrays: Mapping[str, Any]) -> dict[str, View]:
    (first_name, array), *others = arrays.items()
    kind = kind_of(array)
    first = kind.view(array)
    views = {first_name: first}
    for name, other in others:
        if isinstance(other, int | float | list | tuple) and first.dtype.kind == "f":
            # Python's numbers have no type or place of their own.
            other = kind.from_host(np.asarray(other, first.dtype.newbyteorder("=")), first).array
        views[name] = beside(name, other, first_name, first)
    return views


def _prepare(request: Request, arrays: Mapping[str, View], target: View | None) -> Prepared:
    first = next(iter(arrays.values()))
    overlaps = False
    if target is not None:
        overlaps = target.needs_temporary(arrays.values())
        arrays = {**arrays, "out": target}
    described = tuple(
        (name, Description(x.dtype, x.shape, x.strides, x.address % ALIGNMENT))
        for name, x in arrays.items()
    )
    vendor = None if request.combiner else find_vendor(first)
    return prepare(request, first.backend, first.place, described, overlaps, vendor)


def _run(
    prepared: Prepared, inputs: Mapping[str, View], target: View | None, alpha: float, beta: float
) -> View:
    """The result, which is `target` itself only if the kernels could write there."""
    first = next(iter(inputs.values()))
    scalars = pack_scalars(prepared.value, alpha, beta)
    if target is None or not prepared.writes_out:
        target = first.kind.empty(prepared.shape, prepared.dtype, first)
    # All memory comes first, so that a failed allocation leaves `out` as it was.
    arrays = {**inputs, "out": target}
    for name, (count, dtype) in prepared.scratch.items():
        arrays[name] = first.kind.scratch((count,), dtype, first)
    for step in prepared.steps:
        step(arrays, scalars)
    return target
