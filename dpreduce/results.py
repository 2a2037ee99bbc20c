"""The types of what dpreduce's functions return, under the names that pickles hold."""

from dpreduce._core.options import override
from dpreduce._core.plan import GemmPlan, ReductionPlan
from dpreduce._functions.stats import named_tuple
from dpreduce._graph.plan import FusedPlan, FusedStep, Stored
from dpreduce._plans.shared.top_plan import Neighbours, TopK

__all__ = [
    "FusedPlan",
    "FusedStep",
    "GemmPlan",
    "Neighbours",
    "ReductionPlan",
    "Stored",
    "TopK",
    "named_tuple",
    "override",
]
