"""Opens the pickles of earlier releases, which name functions and classes by private paths.

A module of the table that no longer exists is made up when a pickle imports it. Each of its names
leads to the public object of that name, so the table stays true when code moves again.
"""

import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from dpreduce._core.fork import imported

_GEOMETRY = "Geometry GroupSchedule RowSchedule ShortRowSchedule SimdSchedule"
_REDUCTIONS = {
    "average": "average nanaverage",
    "basic": "all any argmax argmin count_nonzero max mean min prod ptp std sum var",
    "nan": "nanargmax nanargmin nanmax nanmean nanmin nanprod nanstd nansum nanvar",
    "norms": "logsumexp reduce_hypot vector_norm",
    "stats": "named_tuple stats",
    "vecdot": "vecdot",
}
# For each group of former modules, the names that pickles look for in them.
FORMER_PATHS: dict[tuple[str, ...], str] = {
    ("_accumulator",): "Accumulator",
    ("_algorithms.fuse.plan",): "FusedPlan FusedStep Stored",
    ("_algorithms.gemm.functions", "_gemm.functions"): "cooperative_reduce gemm",
    ("_algorithms.groups.functions",): "group_reduce segment_reduce",
    ("_algorithms.groups.histograms",): "bincount histogram",
    ("_algorithms.normalise.functions", "_rows.functions"): (
        "layer_norm log_softmax rms_norm softmax"
    ),
    ("_algorithms.order.quantiles",): (
        "median nanmedian nanpercentile nanquantile percentile quantile"
    ),
    ("_algorithms.order.top",): "top_k",
    ("_algorithms.reduce.top_plan",): "TopK",
    ("_algorithms.scan.cumulative",): (
        "cumlogsumexp cumprod cumsum cumulative_prod cumulative_sum nancumprod nancumsum"
    ),
    ("_algorithms.scan.functions",): "moving scan",
    ("_composites",): "allclose array_equal trace trapezoid",
    ("_core.layout", "_layout"): "Dim Layout Shifts",
    ("_core.options", "_options"): "options override",
    ("_core.plan", "_planner.plan"): f"Plan GemmPlan ReductionPlan {_GEOMETRY}",
    ("_covariance",): "corrcoef cov",
    ("_fuse.function",): "fuse",
    ("_introspection",): "explain get_include",
    ("_partial",): "Form Partial",
    ("_patch",): "patch_dpnp unpatch_dpnp",
    ("_states",): "States",
} | {
    (f"_algorithms.reduce.functions.{module}", f"_functions.{module}"): names
    for module, names in _REDUCTIONS.items()
}


class _PlainTuple(tuple[Any, ...]):
    """Stands for a private named tuple, which today's pickles hold as a plain one."""

    def __new__(cls, *fields: Any) -> Any:
        return fields


def _successor(names: list[str], name: str) -> Any:
    if name not in names:
        raise AttributeError(f"no release of dpreduce pickled {name!r} under this path")
    modules = map(imported, ("dpreduce", "dpreduce.linalg", "dpreduce.results"))
    return next((getattr(x, name) for x in modules if name in x.__all__), _PlainTuple)


class _FormerModules:
    """An import finder and loader. Python asks it last, so it hides no module that exists."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        former = (f"dpreduce.{module}." for modules in FORMER_PATHS for module in modules)
        if name.startswith("dpreduce.") and any(x.startswith(f"{name}.") for x in former):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary, empty module."""

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.removeprefix("dpreduce.")
        names = next((x for modules, x in FORMER_PATHS.items() if path in modules), "")
        vars(module)["__getattr__"] = functools.partial(_successor, names.split())


def install() -> None:
    sys.meta_path.append(_FormerModules())
