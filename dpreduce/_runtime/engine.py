"""Runs any call: looks up its program, finds it memory, and takes its steps."""

import functools
from collections.abc import Mapping

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.dtypes import BYTE
from dpreduce._core.layout import Description
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime import fallback
from dpreduce._runtime.program import OUT, Program, Request, Site


@functools.lru_cache(maxsize=1024, typed=True)
def prepare(
    request: Request,
    site: Site,
    inputs: tuple[tuple[str, Description], ...],
    out: Description | None = None,
    overlaps: bool = False,
) -> Program:
    return request.prepare(site, dict(inputs), out, overlaps)


def run(
    request: Request,
    options: Options,
    inputs: Mapping[str, View],
    target: View | None = None,
    *,
    scalars: bytes = b"",
    direct: bool = True,
    in_place: tuple[str, ...] = (),
    alignment: int = 16,
) -> tuple[Plan, list[View] | None]:
    """The results lie beside the first input. There are none if only the plan was asked for.

    A result is `target` itself only if `direct` allows that, and the kernels could write there. It
    may be the very array of an input named `in_place`. `alignment` is the most that they can use.
    """
    first = next(iter(inputs.values()))
    described = tuple([(name, view.described(alignment)) for name, view in inputs.items()])
    out, overlaps = None, False
    if target is not None:
        out = target.described(alignment)
        apart = [x for name, x in inputs.items() if name not in in_place or not target.is_same(x)]
        overlaps = not direct or target.needs_temporary(apart)
    site = Site(first.backend, first.place, options)
    try:
        program = prepare(request, site, described, out, overlaps)
        # A step needs another build of its kernel if it meets a huge buffer.
        results = None if options.explain else _take_steps(program, inputs, target, scalars)
    except KernelUnavailable as cause:
        on_host = functools.partial(run, request, scalars=scalars)
        return fallback.on_host(on_host, options, inputs, target, cause)
    return program.plan, results


def new_results(program: Program, inputs: Mapping[str, View], scalars: bytes) -> list[View]:
    """Takes the steps of a program that lists its results."""
    arrays, results = dict(inputs), []
    like, *others = inputs.values()
    kind = like.kind
    if like.backend == "sycl":
        like = functools.reduce(kind.leader, others, like)
    for name, shape, dtype, axes in program.results:
        arrays[name] = fresh = kind.empty(shape, dtype, like)
        results.append(kind.transposed(fresh, axes) if axes else fresh)
    _with_scratch(program, arrays, like, scalars)
    return results


def _with_scratch(program: Program, arrays: dict[str, View], like: View, scalars: bytes) -> None:
    for name, shape, dtype in program.scratch:
        arrays[name] = like.kind.scratch(shape, dtype, like)
    for step in program.steps:
        step(arrays, scalars)


def _take_steps(
    program: Program, inputs: Mapping[str, View], target: View | None, scalars: bytes
) -> list[View]:
    if program.results:
        first, *others = new_results(program, inputs, scalars)
        return [_cast(first, program.cast), *others]
    like = next(iter(inputs.values()))
    kind = like.kind
    if "other" in inputs:
        like = kind.leader(like, inputs["other"])
    # All memory comes first, so that a failed allocation leaves `out` as it was.
    if program.planes:
        target = kind.empty((program.bytes_of_planes,), BYTE, like)
    elif target is None or not program.writes_out:
        target = kind.empty(program.shape, program.written, like)
    _with_scratch(program, {**inputs, OUT: target}, like, scalars)

    results = [kind.carve(target, *plane, program.shape) for plane in program.planes] or [target]
    return results if program.cast is None else [_cast(x, program.cast) for x in results]


def _cast(result: View, dtype: np.dtype | None) -> View:
    if dtype is None:
        return result
    cast = result.kind.empty(result.shape, dtype, result)
    result.kind.assign(cast, result)
    return cast
