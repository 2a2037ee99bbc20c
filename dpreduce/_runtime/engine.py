"""Runs any call: looks up its program, finds it memory, and takes its steps."""

import functools
from collections.abc import Mapping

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
        results = None if options.explain else take_steps(program, inputs, target, scalars)
    except KernelUnavailable as cause:
        on_host = functools.partial(run, request, scalars=scalars)
        return fallback.on_host(on_host, options, inputs, target, cause)
    return program.plan, results


def take_steps(
    program: Program, inputs: Mapping[str, View], target: View | None, scalars: bytes
) -> list[View]:
    like = next(iter(inputs.values()))
    kind, arrays = like.kind, dict(inputs)
    if "other" in inputs:
        like = kind.leader(like, inputs["other"])
    # All memory comes first, so that a failed allocation leaves `out` as it was.
    if program.results:
        like = functools.reduce(kind.leader, inputs.values())
        for name, shape, dtype, _ in program.results:
            arrays[name] = kind.empty(shape, dtype, like)
    elif program.planes:
        arrays[OUT] = kind.empty((program.bytes_of_planes,), BYTE, like)
    elif target and program.writes_out:
        arrays[OUT] = target
    else:
        arrays[OUT] = kind.empty(program.shape, program.written, like)
    for name, shape, dtype in program.scratch:
        arrays[name] = kind.scratch(shape, dtype, like)
    for step in program.steps:
        step(arrays, scalars)

    if program.results:
        return [
            kind.transposed(arrays[name], axes) if axes else arrays[name]
            for name, _, _, axes in program.results
        ]
    target = arrays[OUT]
    results = [kind.carve(target, *plane, program.shape) for plane in program.planes] or [target]
    if program.cast is None:
        return results
    casts = [kind.empty(program.shape, program.cast, result) for result in results]
    for cast, result in zip(casts, results, strict=True):
        kind.assign(cast, result)
    return casts
