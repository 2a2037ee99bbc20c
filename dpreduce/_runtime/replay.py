"""Makes a call again on other arrays of the same layouts, without checking or planning it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from dpreduce import _native
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import HUGE_PAGES_FROM_BYTES, View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import Launch, Replayable
from dpreduce._core.fork import imported
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime import engine
from dpreduce._runtime.engine import Made
from dpreduce._runtime.program import OUT, KernelStep

KEPT_CONSTANT_BYTES = 1 << 14

# Takes a call's arrays and their addresses. None sends the call the usual way, which also reports
# any error.
Replay = Callable[[tuple[Any, ...], tuple[int, ...]], Any]


def replay_of(made: Made, arrays: Sequence[Any], addresses: Sequence[int]) -> Replay | None:
    """None unless the call worked on exactly these arrays, which are its arguments."""
    views = made.inputs | ({OUT: made.target} if made.target else {})
    kind = next(iter(views.values())).kind
    if any(kind_of(x) is not kind for x in arrays):
        return None
    if sum(x.nbytes for x in made.constants.values()) > KEPT_CONSTANT_BYTES:
        return None
    positions = _positions(views, [kind.unwrapped(x) for x in arrays], addresses)
    if positions is None:
        return None
    replay = _without_views(made, positions) or _with_views(made, positions)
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


def _is_plain(made: Made) -> bool:
    """Whether it only launches kernels, which write what it returns."""
    program, like = made.program, next(iter(made.inputs.values()))
    if made.holds or program.planes or program.cast is not None:
        return False
    if any(type(step) is not KernelStep for step in program.steps):
        return False
    if not isinstance(made.ending, engine.Gathered | None) or any(x.axes for x in program.results):
        return False
    if made.target and not (program.writes_out and like.kind is NUMPY and not program.results):
        return False
    return like.backend == "host" or not made.constants


def _without_views(made: Made, positions: dict[str, int]) -> Replay | None:
    """The libraries' own small calls are so quick that even a View would show."""
    if not _is_plain(made):
        return None
    program, like = made.program, next(iter(made.inputs.values()))
    only = [] if made.target else [(OUT, program.shape, program.written)]
    results = [result[:3] for result in program.results] or only
    new = [(shape, dtype) for _, shape, dtype in (*results, *program.scratch)]
    if any(math.prod(shape) * dtype.itemsize >= HUGE_PAGES_FROM_BYTES for shape, dtype in new):
        return None
    # Their places follow those of the arguments.
    names = [*(name for name, *_ in (*results, *program.scratch)), *made.constants]
    places = positions | {name: number - len(names) for number, name in enumerate(names)}
    launches = [
        (x.launch, [places[n] for n in x.names], made.scalars if x.scalars is None else x.scalars)
        for x in cast(Sequence[KernelStep], program.steps)
    ]
    gather = made.ending.gather if isinstance(made.ending, engine.Gathered) else None
    if like.backend == "sycl":
        on_allocations = imported("dpreduce._runtime.usm_replay").replay_on_allocations
        return cast(Replay | None, on_allocations(made.inputs, new, launches, len(results), gather))
    return _by_address(made, positions.get(OUT), new, launches, len(results), gather)


def _by_address(
    made: Made,
    out: int | None,
    new: Sequence[tuple[tuple[int, ...], np.dtype]],
    launches: Sequence[tuple[Launch, list[int], bytes]],
    results: int,
    gather: Callable[..., Any] | None,
) -> Replay | None:
    """In the extension. The first few new arrays are the results."""
    like = next(iter(made.inputs.values()))
    if len(new) + len(made.constants) > _native.Replay.MOST_NEW:
        return None
    # A GPU's scratch has to follow its streams and graphs, and a launch there may decline, which
    # must not happen after another.
    if like.backend == "cuda" and (made.program.scratch or len(launches) != 1):
        return None
    native: list[tuple[Any, ...]] = []
    for launch, *rest in launches:
        if not isinstance(launch, Replayable) or (own := launch.by_address(like.kind)) is None:
            return None
        native.append((*own, *rest))
    allocators = [like.kind.allocator(*x, like) for x in new[:results]]
    allocators += [NUMPY.allocator(*x, like) for x in new[results:]]
    constants = made.constants.values()
    allocators += [(functools.partial(np.ascontiguousarray, x), _native.address) for x in constants]
    return _native.Replay(allocators, native, out, results, gather)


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

    def checked(arrays: tuple[Any, ...], addresses: tuple[int, ...]) -> Any:
        for n, least, most in clashes:
            if least < addresses[out] - addresses[n] < most:
                return None
        return replay(arrays, addresses)

    return checked
