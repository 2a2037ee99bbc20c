"""What makes a function a reduction, to `explain`, `Accumulator`, Dask and the patch of dpnp."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from dpreduce._arrays import LazyArray

P = ParamSpec("P")

# By their paths in dpreduce, which are also those in dpnp.
REDUCTIONS: dict[str, Callable[..., Any]] = {}


def takes_dask(function: Callable[P, Any]) -> Callable[P, Any]:
    """A call that meets a Dask array starts again, and gives a lazy result."""

    @functools.wraps(function)
    def eager_or_lazy(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            return function(*args, **kwargs)
        except LazyArray:
            pass
        from dpreduce._streaming.dask import lazily

        return lazily(eager_or_lazy, args, kwargs)

    return eager_or_lazy


def reduction(function: Callable[P, Any]) -> Callable[P, Any]:
    return listed(takes_dask(function), function.__name__)


def listed(function: Callable[P, Any], path: str) -> Callable[P, Any]:
    REDUCTIONS[path] = function
    return function
