"""Questions about the library, rather than about an array's values."""

import os
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

import dpreduce
from dpreduce import _native
from dpreduce._core.help import documented
from dpreduce._core.options import current

_WITHOUT_PLANS = (
    "Accumulator",
    "Operator",
    "Plan",
    "explain",
    "fuse",
    "get_include",
    "linalg",
    "options",
    "patch_dpnp",
    "unpatch_dpnp",
)


@documented(
    "Plan: Print it for a summary. A fused function has a plan of its own kind.",
    {
        "function": "function: One of dpreduce's, or a fused one.",
        "args": "optional: Its arguments.",
        "kwargs": "optional: Its keyword arguments.",
    },
)
def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The plan that `function(*args, **kwargs)` would run under the present options.

    Bad arguments raise as they would in the call. Nothing is written or computed, except what the
    plan depends on, such as the largest label. A fused function does run, with its side effects,
    and its writes to arrays are then undone.

    Examples
    --------
    >>> plan = dr.explain(dr.sum, np.ones((3, 100)), axis=1)
    >>> plan.backend, plan.results, plan.length
    ('host', 3, 100)
    """
    function = getattr(function, "dpreduce_function", function)  # one of dpnp's, while patched
    if not (callable(function) and (hasattr(function, "_fused") or _has_plans(function))):
        raise TypeError(
            "explain takes a dpreduce function or a fused one, and its arguments: "
            "explain(dr.sum, x)"
        )
    # In a context of its own, so that no interrupt can leave later calls explaining themselves.
    context = copy_context()
    context.run(current.set, current.get()._replace(explain=True))
    return context.run(function, *args, **kwargs)


def _has_plans(function: Callable[..., Any]) -> bool:
    name = getattr(function, "__name__", "")
    homes = (x for x in (dpreduce, dpreduce.linalg) if name in x.__all__)
    return name not in _WITHOUT_PLANS and any(getattr(x, name) is function for x in homes)


@documented("str: The folder that holds `dpreduce/`.")
def get_include() -> str:
    """The folder to pass to a compiler's -I, for `#include <dpreduce/...>`.

    Examples
    --------
    >>> import os
    >>> os.path.isfile(os.path.join(dr.get_include(), "dpreduce", "cooperative.hpp"))
    True
    """
    return os.path.join(os.path.dirname(_native.__file__), "include")
