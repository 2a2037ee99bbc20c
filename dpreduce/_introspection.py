"""Questions about the library, rather than about an array's values."""

import os
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from dpreduce import _native
from dpreduce._algorithms.gemm.functions import cooperative_reduce, gemm
from dpreduce._algorithms.normalise.functions import NORMALISATIONS
from dpreduce._algorithms.reduce.functions.stats import stats
from dpreduce._algorithms.reduce.public import REDUCTIONS
from dpreduce._core.fork import imported
from dpreduce._core.options import current

_OTHERS = (*NORMALISATIONS, stats, gemm, cooperative_reduce)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The plan that `function(*args, **kwargs)` would run under the present options.

    Nothing is computed or written, and bad arguments raise as they would in the call. A fused
    function is the exception, if it calls the array library: all up to the last such call runs.
    """
    function = getattr(
        function, "dpreduce_function", function
    )  # one of dpnp's, while it is patched
    known = (*REDUCTIONS.values(), *_OTHERS)
    if not (callable(function) and (function in known or _is_fused(function))):
        raise TypeError(
            "explain takes a dpreduce function or a fused one, and its arguments: "
            "explain(dr.sum, x)"
        )
    # In a context of its own, so that no interrupt can leave later calls explaining themselves.
    context = copy_context()
    context.run(current.set, current.get()._replace(explain=True))
    return context.run(function, *args, **kwargs)


def _is_fused(function: Callable[..., Any]) -> bool:
    return (
        hasattr(function, "_fused") or function in imported("dpreduce._patch").composites().values()
    )


def get_include() -> str:
    """The folder to pass to a compiler's -I, for `#include <dpreduce/...>`."""
    return os.path.join(os.path.dirname(_native.__file__), "include")
