"""`fuse` itself: it finds a call's recording, or traces the function."""

import dataclasses
import functools
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, ParamSpec, TypeVar

from dpreduce._core.help import documented
from dpreduce._core.options import Options, current, override
from dpreduce._recording import interception, trees
from dpreduce._recording.arguments import FLOATS, Arguments, InsideTrace
from dpreduce._recording.dispatch import dispatch
from dpreduce._recording.rebinding import rebound
from dpreduce._recording.recording import Changed, LibraryCall, Recording, filled
from dpreduce._recording.scalars import Scalar
from dpreduce._recording.surroundings import IMMUTABLE, Guard, Surroundings
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced

P = ParamSpec("P")
R = TypeVar("R")
KEPT_RECORDINGS = 128  # of each function


class _Known(NamedTuple):
    recording: Recording | None  # None if the function has to be traced in every call
    guards: tuple[Guard, ...] = ()
    objects: Any = None
    by_floats: bool = False  # there is one for each value of the floats instead


@documented(
    "function: It takes the same arguments, and gives the same results.",
    {"function": "function: It works on arrays, with their operators, methods and library."},
)
def fuse(function: Callable[P, R]) -> Callable[P, R]:
    """Runs a function of NumPy, dpnp or CuPy arrays in as few kernels as pay.

    Elementwise work is done inside the reduction that consumes it, so neither temporaries nor
    broadcasts are stored. Any other function of the array library runs there, between the kernels.

    The function is traced, and so must not write to an argument or branch on an array's value. Its
    side effects happen only while it is traced. `explain(fused, ...)` shows the kernels.

    Examples
    --------
    >>> @dr.fuse
    ... def residual(u, v):
    ...     return np.abs(u - v).max()
    >>> float(residual(np.array([1.0, 5.0]), np.array([2.0, 2.0])))
    3.0
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function, not {type(function).__name__}")
    known: dict[tuple[Any, ...], _Known] = {}
    lock = threading.Lock()

    def remember(key: tuple[Any, ...], entry: _Known) -> None:
        with lock:
            known[key] = entry
            if len(known) > KEPT_RECORDINGS:
                del known[next(iter(known))]

    @functools.wraps(function)
    def fused(*args: P.args, **kwargs: P.kwargs) -> Any:
        options = current.get()
        try:
            given = Arguments([options, *kwargs], (*args, *kwargs.values()) if kwargs else args)
        except InsideTrace:
            return rebound(function, {})(*args, **kwargs)
        key = whole_key = tuple(given.key)
        entry = known.get(key)
        if entry and entry.by_floats:
            entry = known.get(whole_key := (key, repr(given.floats)))
        if entry and entry.recording:
            for guard in entry.guards:
                if not guard.holds():
                    break
            else:
                try:
                    return entry.recording.run(given.slots, given.floats)
                except Changed:
                    remember(whole_key, _Known(None))
                    return fused(*args, **kwargs)
        if not given.slots and options.explain:
            raise TypeError("a fused function has kernels only if an argument is an array")
        if not given.slots:
            return function(*args, **kwargs)
        result, learnt, pinned = _trace(function, args, kwargs, given, options)
        if not options.explain and not (entry and not entry.recording):
            if pinned and learnt.recording:
                remember(key, _Known(None, by_floats=True))
                key = key, repr(given.floats)
            remember(key, learnt)
        return result

    fused._fused = known  # type: ignore[attr-defined]
    return fused


def _trace(
    function: Callable[..., Any], args: Any, kwargs: Any, given: Arguments, options: Options
) -> tuple[Any, _Known, bool]:
    """The result, what to keep of the trace, and whether that holds only for these floats."""
    with interception.suspended(), override(explain=False):
        held = sorted(given.slots.values(), key=lambda pair: pair[1].backend == "host")
        trace = Trace(*held[0], given.floats, options, dispatch)
        surroundings = Surroundings([function, *given.objects])
        try:
            traced_args, traced_kwargs = _traced_arguments(trace, function, args, kwargs, given)
            with interception.active():
                returned = rebound(function, {})(*traced_args, **traced_kwargs)
            surroundings.settle()
            result, template = _finish(trace, returned)
        finally:
            trace.is_open = False
    if trace.is_volatile or not surroundings.is_checkable or options.explain:
        return result, _Known(None, objects=given.objects), False
    recording = Recording(trace.stages, trace.tape, template)
    return result, _Known(recording, tuple(surroundings.guards), given.objects), trace.tape.pinned


def _traced_arguments(
    trace: Trace, function: Callable[..., Any], args: Any, kwargs: Any, given: Arguments
) -> tuple[Any, Any]:
    names: dict[int, str] = {}
    with suppress(TypeError, ValueError):
        for name, value in inspect.signature(function).bind(*args, **kwargs).arguments.items():
            names = dict.fromkeys(map(id, trees.leaves(value)), name) | names
    first, arrays = trace.first, {}
    for identity, (real, view) in zip(given.numbers, given.slots.values(), strict=True):
        slot = trace.slot(real, view, names.get(identity, "an argument"))
        if view is first.view:
            trace.first = slot
        if view.backend == "host" and first.view.backend != "host":
            trace.is_volatile = True  # it stays real, as kernels cannot read it
            continue
        if view.place != first.view.place:
            raise first.view.kind.misplaced(trace.first.name or "the first array", slot.name)
        arrays[identity] = trace.holding(slot, is_argument=True)
    floats = (Scalar(trace.tape, position) for position in range(len(given.floats)))

    def traced(value: Any) -> Any:
        if type(value) in FLOATS:
            return next(floats)
        if not any(id(x) in arrays or callable(x) for x in trees.leaves(value)):
            return value
        return trees.mapped(lambda x: arrays[id(x)] if id(x) in arrays else rebound(x, {}), value)

    return list(map(traced, args)), {name: traced(value) for name, value in kwargs.items()}


def _finish(trace: Trace, returned: Any) -> tuple[Any, Any]:
    """The result, and its template."""
    for value in trees.leaves(returned):
        if type(value) in (Traced, Scalar) or isinstance(value, IMMUTABLE):
            continue
        trace.is_volatile = True
        inside = (
            getattr(value, "__dict__", {})
            if not dataclasses.is_dataclass(value)
            else [getattr(value, field.name) for field in dataclasses.fields(value)]
        )
        if any(type(x) in (Traced, Scalar) for x in trees.leaves(inside)):
            raise TypeError(
                "a fused function returns its arrays as they are, or in tuples, named tuples, "
                f"lists and dicts, and not in a {type(value).__name__}"
            )
    flags = [flag for flag, _ in trace.checks]
    templates, slots = trace.template((returned, flags), last=True)
    if trace.explains:
        return trace.notes.plan(), None
    for flag, (_, check) in zip(templates[1], trace.checks, strict=True):
        stage = LibraryCall(check, ((flag,), {}))
        stage.outputs.append(None)
        stage.run(slots, ())
        trace.stages.append(stage)
    return filled(templates[0], slots, trace.tape.values), templates[0]
