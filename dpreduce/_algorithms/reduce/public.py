"""What makes a function a reduction, to `explain`, `Accumulator`, Dask and the patch of dpnp."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from dpreduce._algorithms.reduce.call import Call, collect, finish, merge, run
from dpreduce._arrays import LazyArray
from dpreduce._streaming.stages import Stages

P = ParamSpec("P")

# By their paths in dpreduce, which are also those in dpnp.
REDUCTIONS: dict[str, Callable[..., Any]] = {}


def public(describe: Callable[P, Call]) -> Callable[P, Any]:
    """The function that runs what `describe` returns. For a Dask array its result is lazy."""
    describe.__annotations__["return"] = Any

    @functools.wraps(describe)
    def function(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            return run(describe(*args, **kwargs))
        except LazyArray:
            pass
        from dpreduce._streaming.dask import lazily

        return lazily(function, args, kwargs)

    function._stages = Stages(describe, collect, merge, finish)  # type: ignore[attr-defined]
    return function


def reduction(describe: Callable[P, Call]) -> Callable[P, Any]:
    return listed(public(describe), describe.__name__)


def listed(function: Callable[P, Any], path: str) -> Callable[P, Any]:
    REDUCTIONS[path] = function
    return function
