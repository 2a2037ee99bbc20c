"""The short way for a call that has been made before, with no out=, where= or second array."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, cast

import numpy as np

from dpreduce import _native
from dpreduce._algorithms.reduce.prepare import Description, Prepared, Request, prepare
from dpreduce._algorithms.reduce.rules import Rule
from dpreduce._backends import KernelUnavailable
from dpreduce._backends.host import HostLaunch
from dpreduce._core.dtypes import from_numpy, to_numpy
from dpreduce._core.options import Options

# The first five of one_launch's.
Arguments = tuple[Rule, int | tuple[int, ...] | None, bool, float, Options]


# The arguments are flat, as hashing nested ones would take longer than a small reduction.
@functools.lru_cache(maxsize=1024)
def one_launch(
    rule: Rule,
    axis: int | tuple[int, ...] | None,
    keepdims: bool,
    parameter: float,
    options: Options,
    backend: str,
    place: Hashable,
    dtype: np.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    misalignment: int,
) -> Prepared | None:
    """None unless a launch into a new array is all that there is to do."""
    request = Request(rule, axis, None, keepdims, parameter, options)
    source = Description(dtype, shape, strides, misalignment)
    try:
        prepared = prepare(request, backend, place, source, None, False, None, None)
    except KernelUnavailable:
        return None
    plain = prepared.launch and not (
        options.explain or options.states or prepared.planes or prepared.cast is not None
    )
    return prepared if plain else None


class NumpyCall(NamedTuple):
    """The struct of that name in numpy_calls.hpp."""

    call: _native.HostCall
    shape: tuple[int, ...]
    dtype: np.dtype
    partial_bytes: int
    thread_count: Callable[[], int] | None  # None for one


def _numpy_call(
    array: np.ndarray,
    rule: Rule,
    axis: int | tuple[int, ...] | None,
    keepdims: bool,
    parameter: float,
    options: Options,
) -> NumpyCall | None:
    source = ("host", None, from_numpy(array.dtype), array.shape, array.strides, 0)
    prepared = one_launch(rule, axis, keepdims, parameter, options, *source)
    if prepared is None:
        return None
    launch, written = cast(HostLaunch, prepared.launch), to_numpy(prepared.written)
    thread_count = launch.thread_count if launch.threads > 1 else None
    return NumpyCall(launch.call, prepared.shape, written, launch.partial_bytes, thread_count)


# NumPy's own small calls are so quick that even a View, or a key of shape and strides, would show.
numpy_calls = _native.NumpyCalls(_numpy_call)


@functools.lru_cache(maxsize=256)
def short_way_of(array_type: type) -> Callable[[Any, Arguments], Any] | None:
    """For the arrays of libraries that dpreduce does not import itself."""
    if (array_type.__module__.partition(".")[0], array_type.__name__) != ("cupy", "ndarray"):
        return None
    from dpreduce._runtime.repeat_cupy import repeat

    return repeat
