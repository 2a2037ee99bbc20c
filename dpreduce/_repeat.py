"""The short way for a call that has been made before, with no out=, where= or second array."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np

from dpreduce._backends import KernelUnavailable
from dpreduce._backends.host import HostLaunch
from dpreduce._dtypes import from_numpy, to_numpy
from dpreduce._options import Options
from dpreduce._prepare import Description, Prepared, Request, prepare
from dpreduce._rules import Rule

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


@functools.lru_cache(maxsize=1024)
def numpy_call(
    rule: Rule,
    axis: int | tuple[int, ...] | None,
    keepdims: bool,
    parameter: float,
    options: Options,
    dtype: np.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> Callable[[np.ndarray], Any] | None:
    """NumPy's own small calls are so quick that even a View would show."""
    source = ("host", None, from_numpy(dtype), shape, strides, 0)
    prepared = one_launch(rule, axis, keepdims, parameter, options, *source)
    if prepared is None or prepared.plan.groups > 1:
        return None
    run = cast(HostLaunch, prepared.launch).call.between_buffers
    result_shape, written, empty = prepared.shape, to_numpy(prepared.written), np.empty

    def call(array: np.ndarray) -> Any:
        result = empty(result_shape, written)
        run(array, result)
        return result if result_shape else result[()]

    return call
