"""Runs any call: looks up its program, allocates its results, and has it executed."""

import functools
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from dpreduce import _native
from dpreduce._arrays.base import Kind, View
from dpreduce._core.layout import Description
from dpreduce._core.options import Options, current
from dpreduce._core.plan import Plan
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime import fallback
from dpreduce._runtime.executor import Executable
from dpreduce._runtime.program import OUT, Buffer, Program, Request, Site

# Takes the results and the inputs, before `out` is written. It may raise, and gives the call's
# return value, or None for the first result. It may be kept, and so must hold no array.
Ending = Callable[[list[View], Mapping[str, View]], Any]


@dataclass(frozen=True)
class Gathered:
    """The ending of a call that gives all its results."""

    gather: Callable[..., Any]

    def __call__(self, results: list[View], inputs: Mapping[str, View]) -> Any:
        return self.gather(*map(results[0].kind.present, results))


class Made(NamedTuple):
    """What one `call` did."""

    executable: Executable
    inputs: dict[str, View]
    target: View | None
    scalars: bytes
    constants: Mapping[str, np.ndarray]
    ending: Ending | None
    holds: Callable[[View], bool] | None
    value: Any


# While a function is watched: its calls, and None for any other look at data.
_log: ContextVar[list[Made | None] | None] = ContextVar("dpreduce_log", default=None)


class Prepared:
    """A call's program, with an executable for each library that has made the call."""

    def __init__(self, program: Program, inputs: Iterable[str]) -> None:
        self.program, self.names = program, (*inputs, *([] if program.results else [OUT]))
        self.executables: dict[Kind, Executable] = {}

    def executable(self, like: View) -> Executable:
        if like.kind not in self.executables:
            self.executables[like.kind] = Executable(self.program, self.names, like)
        return self.executables[like.kind]


@functools.lru_cache(maxsize=1024, typed=True)
def prepare(
    request: Request,
    site: Site,
    inputs: tuple[tuple[str, Description], ...],
    out: Description | None = None,
    overlaps: bool = False,
) -> Prepared:
    return Prepared(request.prepare(site, dict(inputs), out, overlaps), dict(inputs))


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
    note_look_at_data()
    return _run(request, options, inputs, target, scalars, direct, in_place, alignment)[:2]


def call(
    request: Request,
    inputs: dict[str, View],
    target: View | None = None,
    out: Any = None,
    *,
    ending: Ending | None = None,
    holds: Callable[[View], bool] | None = None,
    constants: Mapping[str, np.ndarray] | None = None,
    scalars: bytes = b"",
    direct: bool = True,
    in_place: tuple[str, ...] = (),
    alignment: int = 16,
) -> Any:
    """`run` as the last act of a public function, whose return value this is.

    `target` is the view of `out`. `constants` are further inputs, which depend on no array's data.
    If the request rests on anything but the arguments, `holds(first input)` says if it still does.
    """
    assert alignment <= _native.KEY_ALIGNMENT
    log, like, constants = _log.get(), next(iter(inputs.values())), constants or {}
    is_first = log == []
    note_look_at_data()
    every = inputs | {name: like.kind.from_host(x, like) for name, x in constants.items()}
    plan, results, executable = _run(
        request, current.get(), every, target, scalars, direct, in_place, alignment
    )
    if results is None:
        return plan
    value = returned(results, every, target, out, ending)
    if log and is_first and executable:
        holds = None if executable.program.settled else holds
        log[:] = [Made(executable, inputs, target, scalars, constants, ending, holds, value)]
    return value


def returned(
    results: list[View],
    inputs: Mapping[str, View],
    target: View | None,
    out: Any,
    ending: Ending | None,
) -> Any:
    value = ending(results, inputs) if ending else None
    return results[0].kind.deliver(results[0], target, out) if value is None else value


def note_look_at_data() -> None:
    if (log := _log.get()) is not None:
        log.append(None)


def aside(function: Callable[..., Any], *args: Any) -> Any:
    """Looks at data in the course of a call, whose forced options and `explain` don't apply."""
    note_look_at_data()
    context = copy_context()
    context.run(current.set, current.get().unforced())
    return context.run(function, *args)


def watched(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Made | None]:
    """The function's result, and the one `call` that gave it, if it did nothing else."""
    # In a context of its own, so that no interrupt can leave the log open.
    context, log = copy_context(), list[Made | None]()
    context.run(_log.set, log)
    value = context.run(function, *args, **kwargs)
    return value, log[0] if len(log) == 1 and log[0] and log[0].value is value else None


def _run(
    request: Request,
    options: Options,
    inputs: Mapping[str, View],
    target: View | None,
    scalars: bytes,
    direct: bool,
    in_place: tuple[str, ...],
    alignment: int,
) -> tuple[Plan, list[View] | None, Executable | None]:
    """There is no executable if the call fell back to the host, or only its plan was asked for."""
    first = next(iter(inputs.values()))
    if first.kind.records:
        return cast(Plan, None), first.kind.record(request, inputs, target), None
    described = tuple([(name, view.described(alignment)) for name, view in inputs.items()])
    out, overlaps = None, False
    if target is not None:
        out = target.described(alignment)
        apart = [x for name, x in inputs.items() if name not in in_place or not target.is_same(x)]
        overlaps = not direct or target.needs_temporary(apart)
    site = Site(first.backend, first.place, options)
    try:
        prepared = prepare(request, site, described, out, overlaps)
        if options.explain:
            return prepared.program.plan, None, None
        # A launch needs another build of its kernel if it meets a huge buffer.
        executable = prepared.executable(first)
        results = execute(executable, inputs, target, scalars)
    except KernelUnavailable as cause:
        on_host = functools.partial(run, request, scalars=scalars)
        return *fallback.on_host(on_host, options, inputs, target, cause), None
    return prepared.program.plan, results, executable


def execute(
    executable: Executable, inputs: Mapping[str, View], target: View | None, scalars: bytes
) -> list[View]:
    """All memory comes first, so that a failed allocation leaves `out` as it was."""
    views, declared = list(inputs.values()), executable.program.results
    kind = views[0].kind
    like = kind.leader(views)
    written = [kind.empty(x.shape, x.dtype, like) for x in declared] or [cast(View, target)]
    views += written
    executable.launch([x.array for x in views], [x.address for x in views], scalars)
    return [x for shown in map(_shown, declared, written) for x in shown] or written


def _shown(result: Buffer, view: View) -> list[View]:
    kind = view.kind
    parts = [kind.carve(view, *plane) for plane in result.planes] or [view]
    parts = [kind.transposed(x, result.axes) for x in parts] if result.axes else parts
    return parts if result.cast is None else [_cast(x, result.cast) for x in parts]


def _cast(result: View, dtype: np.dtype) -> View:
    converted = result.kind.empty(result.shape, dtype, result)
    result.kind.assign(converted, result)
    return converted
