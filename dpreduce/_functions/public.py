"""What makes a function a reduction, to `explain`, `Accumulator`, Dask and the patch of dpnp."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from dpreduce._arrays import LazyArray
from dpreduce._arrays.conversion import MaskedInput
from dpreduce._core.errors import LostGradient
from dpreduce._core.fork import imported
from dpreduce._functions.call import Call, check, collect, finish, merge, run
from dpreduce._functions.masked import describe_masked, run_masked
from dpreduce._functions.wrappers import detour_for
from dpreduce._runtime import repeat, tracing
from dpreduce._runtime.tracing import as_operator, is_traced
from dpreduce._streaming.stages import Stages

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

# By their paths in dpreduce, which are also those in dpnp.
REDUCTIONS: dict[str, Callable[..., Any]] = {}


def public(describe: Callable[P, Call]) -> Callable[P, Any]:
    """The function that runs what `describe` returns. For a Dask array its result is lazy."""
    describe.__annotations__["return"] = Any

    name, first = describe.__name__, describe.__code__.co_varnames[0]

    @functools.wraps(describe)
    def whole(*args: P.args, **kwargs: P.kwargs) -> Any:
        return run(describe(*args, **kwargs))

    @functools.wraps(describe)
    def function(*args: P.args, **kwargs: P.kwargs) -> Any:
        array: Any = args[0] if args else kwargs.get(first)
        if type(array) is not np.ndarray:
            if (
                tracing.recordings
                and (result := tracing.divert(function, args, kwargs)) is not NotImplemented
            ):
                return result
            if is_traced(array):
                return as_operator(name, args, kwargs)
            detour = detour_for(type(array))  # type: ignore[arg-type]
            if detour and (result := detour(function, array, args, kwargs)) is not None:
                return result
        try:
            try:
                return repeat.run(whole, args, kwargs)
            except MaskedInput as found:
                return run_masked(describe, args, kwargs, found)
        except LostGradient as refusal:
            return tracing.without_gradients(whole, args, kwargs, refusal)
        except LazyArray:
            pass
        return imported("dpreduce._streaming.dask").lazily(function, args, kwargs)

    masked = functools.partial(describe_masked, describe)
    stages = Stages(describe, masked, collect, merge, check, finish)
    function._stages = stages  # type: ignore[attr-defined]
    return function


def reduction(describe: Callable[P, Call]) -> Callable[P, Any]:
    return listed(public(describe), describe.__name__)


def listed(function: F, path: str) -> F:
    REDUCTIONS[path] = function
    return function
