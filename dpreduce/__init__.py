"""Fast, accurate reductions for dpnp, NumPy, CuPy and PyTorch arrays."""

# ruff: noqa: E402
from dpreduce._built import built_package_path

__path__ = built_package_path(__path__)
del built_package_path

from dpreduce import _opencl
from dpreduce._functions import all, any, argmax, argmin, max, mean, min, prod, std, sum, var
from dpreduce._gemm.functions import cooperative_reduce, gemm
from dpreduce._introspection import explain, get_include
from dpreduce._options import options
from dpreduce._planner.plan import Plan

__version__ = "0.1.0"
__all__ = [
    "Plan",
    "all",
    "any",
    "argmax",
    "argmin",
    "cooperative_reduce",
    "explain",
    "gemm",
    "get_include",
    "max",
    "mean",
    "min",
    "options",
    "prod",
    "std",
    "sum",
    "var",
]

_opencl.register_cpu_driver()
