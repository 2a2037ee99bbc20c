"""The short way for a call that has been made before.

A call is known by all its arguments, less its arrays' data. If all that it did was one
`engine.call` on those very arrays, its program is kept, and the next such call goes straight there.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from dpreduce import _native
from dpreduce._arrays import GLANCES, kind_of
from dpreduce._arrays.base import HUGE_PAGES_FROM_BYTES, View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core import tuning
from dpreduce._core.options import current
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime import engine
from dpreduce._runtime.engine import Made
from dpreduce._runtime.program import OUT, KernelStep

P = ParamSpec("P")
R = TypeVar("R")
KEPT_CALLS = 1024
KEPT_CONSTANT_BYTES = 1 << 14

# Takes a call's arrays and their addresses. None sends the call the usual way, which also reports
# any error.
Replay = Callable[[Sequence[Any], Sequence[int]], Any]

_known: dict[tuple[Any, ...], Replay] = {}
_key_of = _native.call_key


def run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function` may look at its arrays' data only through the engine."""
    seen = _key_of(function, current.get(), args, kwargs, GLANCES)
    if seen is None:
        return function(*args, **kwargs)
    key, arrays, addresses = seen
    replay = _known.get(key)
    if replay and (result := replay(arrays, addresses)) is not None:
        return result
    result, made = engine.watched(function, args, kwargs)
    if made and (replay := _replay_of(made, arrays, addresses)):
        if len(_known) >= KEPT_CALLS:
            _known.clear()
        _known[key] = replay
    return result


def repeatable(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def repeated(*args: P.args, **kwargs: P.kwargs) -> Any:
        return run(function, args, kwargs)

    return repeated


def forget_plans() -> None:
    _known.clear()
    engine.prepare.cache_clear()
    tuning.with_saved_table.cache_clear()


def _replay_of(made: Made, arrays: Sequence[Any], addresses: Sequence[int]) -> Replay | None:
    views = made.inputs | ({OUT: made.target} if made.target else {})
    kind = next(iter(views.values())).kind
    if any(kind_of(x) is not kind for x in arrays):
        return None
    if sum(x.nbytes for x in made.constants.values()) > KEPT_CONSTANT_BYTES:
        return None
    positions = _positions(views, [kind.unwrapped(x) for x in arrays], addresses)
    if positions is None:
        return None
    is_one_launch = _is_one_launch(made)
    replay = (_by_address if is_one_launch else _with_views)(made, positions)
    return _unless_overlapping(replay, made, positions) if made.target else replay


def _positions(
    views: dict[str, View], arrays: Sequence[Any], addresses: Sequence[int]
) -> dict[str, int] | None:
    """Each view's place among the arrays. An array that is none of them was read in another way."""
    positions, unused = {}, list(range(len(arrays)))
    for name, view in views.items():
        own = [n for n in (*unused, *range(len(arrays))) if arrays[n] is view.array]
        if not own or view.address != addresses[own[0]]:
            return None
        positions[name] = own[0]
        unused = [n for n in unused if n != own[0]]
    return None if unused else positions


def _is_one_launch(made: Made) -> bool:
    program, like = made.program, next(iter(made.inputs.values()))
    if made.ending or made.holds or made.constants or program.cast is not None:
        return False
    if program.planes or program.results or program.scratch or len(program.steps) != 1:
        return False
    if made.target and not (program.writes_out and like.kind is NUMPY):
        return False
    is_small = made.target or program.result_bytes < HUGE_PAGES_FROM_BYTES
    step = program.steps[0]
    return bool(is_small and type(step) is KernelStep and getattr(step.launch, "by_address", False))


def _by_address(made: Made, positions: dict[str, int]) -> Replay:
    """The libraries' own small calls are so quick that even a View would show."""
    program, like = made.program, next(iter(made.inputs.values()))
    step: Any = program.steps[0]
    kind, launch = like.kind, step.launch.again
    scalars = made.scalars if step.scalars is None else step.scalars
    operands = operator.itemgetter(*(positions.get(name, -1) for name in step.names))
    if made.target:
        out = positions[OUT]
        return lambda arrays, at: arrays[out] if launch(kind, operands(at), scalars) else None
    allocate, address_of = kind.allocator(program.shape, program.written, like)
    is_scalar = kind is NUMPY and not program.shape

    def replay(arrays: Sequence[Any], addresses: Sequence[int]) -> Any:
        try:
            result = allocate()
        except (MemoryError, RuntimeError):
            return None
        if not launch(kind, operands((*addresses, address_of(result))), scalars):
            return None
        return result[()] if is_scalar else result

    return replay


def _with_views(made: Made, positions: dict[str, int]) -> Replay:
    like = next(iter(made.inputs.values()))
    kind, backend, place, out = like.kind, like.backend, like.place, positions.get(OUT)
    layouts = [
        (name, positions[name], x.dtype, x.shape, x.strides) for name, x in made.inputs.items()
    ]
    program, scalars, constants, ending = made.program, made.scalars, made.constants, made.ending
    holds, first = made.holds, layouts[0][0]

    def replay(arrays: Sequence[Any], addresses: Sequence[int]) -> Any:
        inputs = {}
        for name, n, dtype, shape, strides in layouts:
            array = kind.unwrapped(arrays[n])
            inputs[name] = View(kind, array, backend, place, addresses[n], dtype, shape, strides)
        view = inputs[first]
        if holds and not holds(view):
            return None
        for name, values in constants.items():
            inputs[name] = kind.from_host(values, view)
        given = None if out is None else arrays[out]
        target = None if out is None else kind.view_out(given, view)
        try:
            results = engine.take_steps(program, inputs, target, scalars)
        except KernelUnavailable:
            return None
        return engine.returned(results, inputs, target, given, ending)

    return replay


def _unless_overlapping(replay: Replay, made: Made, positions: dict[str, int]) -> Replay | None:
    """The key says whether an input starts where `out` does, and no more about where it lies."""
    target, out = made.target, positions[OUT]
    assert target
    apart = {name: x for name, x in made.inputs.items() if not target.is_same(x)}
    if target.needs_temporary(apart.values()):
        return None
    # For each input, the distances from it to `out` at which they would overlap.
    low, high = (end - target.address for end in target.extent())
    clashes = [
        (positions[name], x.extent()[0] - x.address - high, x.extent()[1] - x.address - low)
        for name, x in apart.items()
    ]

    def checked(arrays: Sequence[Any], addresses: Sequence[int]) -> Any:
        for n, least, most in clashes:
            if least < addresses[out] - addresses[n] < most:
                return None
        return replay(arrays, addresses)

    return checked
