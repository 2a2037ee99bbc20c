"""Every reduction, by its path in dpreduce, which is also its path in dpnp."""

from collections.abc import Callable
from typing import Any

from dpreduce import linalg
from dpreduce._functions import average, basic, nan, norms, vecdot

_BY_MODULE = {
    basic: "sum prod max min amax amin ptp argmax argmin any all count_nonzero mean var std",
    nan: "nansum nanprod nanmax nanmin nanargmax nanargmin nanmean nanvar nanstd",
    norms: "logsumexp reduce_hypot",
    average: "average",
    vecdot: "vecdot",
}
REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(module, name)
        for module, names in _BY_MODULE.items()
        for name in names.split()
    },
    **{f"linalg.{name}": getattr(linalg, name) for name in linalg.__all__},
}
