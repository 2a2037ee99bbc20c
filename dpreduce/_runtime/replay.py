"""Makes a call again on other arrays of the same layouts, without checking or planning it."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from dpreduce import _native
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import HUGE_PAGES_FROM_BYTES, View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime import engine
from dpreduce._runtime.engine import Made
from dpreduce._runtime.program import OUT, KernelStep

KEPT_CONSTANT_BYTES = 1 << 14

# Takes a call's arrays and their addresses. None sends the call the usual way, which also reports
# any error.
Replay = Callable[[Sequence[Any], Sequence[int]], Any]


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
    replay = (_by_address if _needs_only_addresses(made) else _with_views)(made, positions)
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


def _needs_only_addresses(made: Made) -> bool:
    """The libraries' own small calls are so quick that even a View would show."""
    program, like = made.program, next(iter(made.inputs.values()))
    if made.holds or program.planes or program.cast is not None:
        return False
    if not isinstance(made.ending, engine.Gathered | None) or any(x.axes for x in program.results):
        return False
    if made.target and not (program.writes_out and like.kind is NUMPY and not program.results):
        return False
    # A GPU's scratch and constants have to follow its streams and graphs, and a launch there may
    # decline, which must not happen after another.
    if like.backend != "host" and (program.scratch or made.constants or len(program.steps) != 1):
        return False
    sizes = (math.prod(shape) * dtype.itemsize for _, shape, dtype in _fresh(made))
    launches = (step.launch if type(step) is KernelStep else None for step in program.steps)
    are_small = all(size < HUGE_PAGES_FROM_BYTES for size in sizes)
    return are_small and all(getattr(launch, "by_address", False) for launch in launches)


def _fresh(made: Made) -> list[tuple[str, tuple[int, ...], np.dtype]]:
    """The results that a call allocates."""
    program = made.program
    only = [] if made.target else [(OUT, program.shape, program.written)]
    return [result[:3] for result in program.results] or only


def _by_address(made: Made, positions: dict[str, int]) -> Replay:
    program, like, fresh = made.program, next(iter(made.inputs.values())), _fresh(made)
    kind, constants = like.kind, tuple(made.constants.values())
    allocators = [kind.allocator(shape, dtype, like) for _, shape, dtype in fresh]
    allocators += [NUMPY.allocator(shape, dtype, like) for _, shape, dtype in program.scratch]
    allocators += [(functools.partial(np.ascontiguousarray, x), _native.address) for x in constants]
    # Their addresses follow those of the arguments.
    names = [*(name for name, *_ in (*fresh, *program.scratch)), *made.constants]
    places = positions | {name: number - len(names) for number, name in enumerate(names)}
    launches = [
        (
            step.launch.again,
            operator.itemgetter(*map(places.__getitem__, step.names)),
            made.scalars if step.scalars is None else step.scalars,
        )
        for step in cast(Sequence[Any], program.steps)
    ]
    out, count = positions.get(OUT), len(fresh)
    gather = made.ending.gather if isinstance(made.ending, engine.Gathered) else None
    is_scalar = bool(kind is NUMPY and fresh and not fresh[0][1])

    def replay(arrays: Sequence[Any], addresses: Sequence[int]) -> Any:
        new, addresses = [], [*addresses]
        try:
            for allocate, address_of in allocators:
                new.append(array := allocate())
                addresses.append(address_of(array))
        except (MemoryError, RuntimeError):
            return None
        for launch, operands, scalars in launches:
            if not launch(kind, operands(addresses), scalars):
                return None
        if out is not None:
            return arrays[out]
        if gather:
            return gather(*(x[()] if is_scalar else x for x in new[:count]))
        return new[0][()] if is_scalar else new[0]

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
