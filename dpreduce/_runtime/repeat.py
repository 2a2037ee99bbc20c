"""The short way for a call that has been made before, and is one launch.

Such a call is known by a flat tuple: its Request's class, its options and the Request's fields.
Hashing nested ones would take longer than a small reduction.
"""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from dpreduce import _native
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import Launch
from dpreduce._backends.host import HostLaunch
from dpreduce._core import tuning
from dpreduce._core.dtypes import to_numpy
from dpreduce._core.layout import Description
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._runtime.arguments import mask_view
from dpreduce._runtime.engine import prepare
from dpreduce._runtime.program import KernelStep, Site

Key = tuple[Any, ...]
# Takes the input, where=, out= and the key. It gives None if the call has to go the usual way.
ShortWay = Callable[[Any, Any, Any, Key], Any]


class OneLaunch(NamedTuple):
    launch: Launch
    shape: tuple[int, ...]
    dtype: np.dtype


def _only_launch(
    key: Key,
    backend: str,
    place: Hashable,
    inputs: Mapping[str, Description],
    out: Description | None,
) -> OneLaunch | None:
    request_class, options, *fields = key
    try:
        program = prepare(
            request_class(*fields), Site(backend, place, options), tuple(inputs.items()), out, False
        )
    except KernelUnavailable:
        return None
    if options.explain or program.planes or program.scratch or program.cast is not None:
        return None
    match program.steps:
        case (KernelStep(launch=launch),) if program.writes_out == bool(out):
            return OneLaunch(launch, program.shape, program.written)
    return None


@functools.lru_cache(maxsize=1024)
def one_launch(key: Key, backend: str, place: Hashable, *description: Any) -> OneLaunch | None:
    """Of one array, into a new one."""
    return _only_launch(key, backend, place, {"a": Description(*description)}, None)


def _with_views(array: Any, where: Any, out: Any, key: Key) -> Any:
    if where is not True or out is not None:
        return None
    source = array if type(array) is View else kind_of(array).view(array)
    again = one_launch(
        key, source.backend, source.place, source.dtype, source.shape, source.strides,
        source.address % 16,
    )  # fmt: skip
    if again is None:
        return None
    fresh = source.kind.empty(again.shape, again.dtype, source)
    try:
        again.launch((source, fresh), b"")
    except KernelUnavailable:
        return None
    return source.kind.present(fresh)


class NumpyCall(NamedTuple):
    """The class of that name in numpy_calls.hpp."""

    call: _native.HostCall
    shape: tuple[int, ...]
    dtype: np.dtype
    partial_bytes: int
    thread_count: Callable[[], int] | None  # None for one


def _numpy_call(
    array: np.ndarray, where: Any, out: np.ndarray | None, key: Key
) -> NumpyCall | None:
    """It serves any addresses, as the host needs no alignment."""
    source = NUMPY.view(array)
    target = None if out is None else NUMPY.view(out)
    if target and target.needs_temporary(()):
        return None
    views = {"a": source, "mask": None if where is True else mask_view(where, source)}
    inputs = {name: view.described(1) for name, view in views.items() if view}
    again = _only_launch(key, "host", None, inputs, target.described(1) if target else None)
    if again is None:
        return None
    launch = cast(HostLaunch, again.launch)
    thread_count = launch.thread_count if launch.threads > 1 else None
    return NumpyCall(
        launch.call, again.shape, to_numpy(again.dtype), launch.partial_bytes, thread_count
    )


# NumPy's own small calls are so quick that even a View, or a key of shape and strides, would show.
numpy_calls = _native.NumpyCalls(_numpy_call)


@functools.lru_cache(maxsize=256)
def short_way_of(array_type: type) -> ShortWay:
    """For any other type than NumPy's own."""
    if (array_type.__module__.partition(".")[0], array_type.__name__) != ("cupy", "ndarray"):
        return _with_views
    from dpreduce._runtime.repeat_cupy import repeat

    return repeat


def forget_plans() -> None:
    for cache in numpy_calls, one_launch, prepare, tuning.with_saved_table:
        cache.cache_clear()
