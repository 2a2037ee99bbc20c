"""Makes a call again on other arrays of the same layouts, without checking or planning it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dpreduce import _native
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime import engine
from dpreduce._runtime.engine import Made
from dpreduce._runtime.program import OUT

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
    results, like = made.executable.program.results, next(iter(made.inputs.values()))
    if made.holds or any(x.axes or x.planes or x.cast is not None for x in results):
        return False
    if not isinstance(made.ending, engine.Gathered | None):
        return False
    if made.target and (results or like.kind.notes_writes):
        return False
    return like.backend == "host" or not made.constants


def _without_views(made: Made, positions: dict[str, int]) -> Replay | None:
    """In the extension. The libraries' own small calls are so quick that even a View would show."""
    if not _is_plain(made):
        return None
    views, out = list(made.inputs.values()), positions.get(OUT)
    kind, results = views[0].kind, made.executable.program.results
    inputs: list[Any] = [positions[name] for name in made.inputs]
    inputs += map(np.ascontiguousarray, made.constants.values())
    return _native.Replay(
        made.executable.native,
        inputs if out is None else [*inputs, out],
        [kind.quickest_allocator(x.shape, x.dtype, kind.leader(views)) for x in results],
        made.scalars,
        out,
        made.ending.gather if isinstance(made.ending, engine.Gathered) else None,
        (kind.unwrapped, kind.wrapped) if views[0].backend == "sycl" else None,
        KernelUnavailable,
    )


def _with_views(made: Made, positions: dict[str, int]) -> Replay:
    like = next(iter(made.inputs.values()))
    kind, backend, place, out = like.kind, like.backend, like.place, positions.get(OUT)
    layouts = [
        (name, positions[name], x.dtype, x.shape, x.strides) for name, x in made.inputs.items()
    ]
    executable, _, _, scalars, constants, ending, holds, _ = made
    first = layouts[0][0]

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
            results = engine.execute(executable, inputs, target, scalars)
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
