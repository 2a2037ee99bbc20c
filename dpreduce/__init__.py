"""Fast, accurate reductions for dpnp, NumPy, CuPy and PyTorch arrays."""

# ruff: noqa: E402
from dpreduce._built import built_package_path

__path__ = built_package_path(__path__)
del built_package_path

import typing as _typing

# cloudpickle copies a type into a pickle unless its module, here `results`, has been imported.
from dpreduce import _former_paths, _lazy, _opencl, linalg, results  # noqa: F401
from dpreduce._core.options import options
from dpreduce._core.plan import Plan
from dpreduce._functions.average import average, nanaverage
from dpreduce._functions.basic import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    count_nonzero,
    max,
    mean,
    min,
    prod,
    ptp,
    std,
    sum,
    var,
)
from dpreduce._functions.moments import (
    correlation,
    covariance,
    kurtosis,
    nancorrelation,
    nancovariance,
    nankurtosis,
    nanskew,
    skew,
)
from dpreduce._functions.nan import (
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from dpreduce._functions.norms import logsumexp, reduce_hypot
from dpreduce._functions.stats import stats
from dpreduce._functions.vecdot import vecdot
from dpreduce._runtime import tracing as _tracing

if _typing.TYPE_CHECKING:
    from dpreduce._accumulator import Accumulator
    from dpreduce._composites import allclose, array_equal, trace, trapezoid
    from dpreduce._covariance import corrcoef, cov
    from dpreduce._functions.cumulative import (
        cumlogsumexp,
        cumprod,
        cumsum,
        cumulative_prod,
        cumulative_sum,
        nancumprod,
        nancumsum,
    )
    from dpreduce._functions.groups import group_reduce, segment_reduce
    from dpreduce._functions.histograms import bincount, histogram
    from dpreduce._functions.joint_histograms import histogram2d, histogramdd
    from dpreduce._functions.moving import moving
    from dpreduce._functions.normalisations import layer_norm, log_softmax, rms_norm, softmax
    from dpreduce._functions.order import top_k
    from dpreduce._functions.products import cooperative_reduce, gemm
    from dpreduce._functions.quantiles import (
        median,
        nanmedian,
        nanpercentile,
        nanquantile,
        percentile,
        quantile,
    )
    from dpreduce._functions.recurrences import ewm, recurrence
    from dpreduce._functions.scans import scan
    from dpreduce._functions.written import reduce
    from dpreduce._introspection import explain, get_include
    from dpreduce._nearest.function import nearest
    from dpreduce._patch import patch_dpnp, unpatch_dpnp
    from dpreduce._recording.function import fuse
    from dpreduce._written_operator import Operator
else:
    __getattr__, __dir__ = _lazy.on_first_use(
        globals(),
        {
            "_accumulator": ("Accumulator",),
            "_functions.products": ("cooperative_reduce", "gemm"),
            "_functions.groups": ("group_reduce", "segment_reduce"),
            "_functions.histograms": ("bincount", "histogram"),
            "_functions.joint_histograms": ("histogram2d", "histogramdd"),
            "_functions.quantiles": (
                *("median", "percentile", "quantile"),
                *("nanmedian", "nanpercentile", "nanquantile"),
            ),
            "_functions.order": ("top_k",),
            "_functions.cumulative": (
                *("cumprod", "cumsum", "nancumprod", "nancumsum"),
                *("cumlogsumexp", "cumulative_prod", "cumulative_sum"),
            ),
            "_functions.moving": ("moving",),
            "_functions.scans": ("scan",),
            "_functions.recurrences": ("ewm", "recurrence"),
            "_functions.written": ("reduce",),
            "_written_operator": ("Operator",),
            "_composites": ("allclose", "array_equal", "trace", "trapezoid"),
            "_covariance": ("corrcoef", "cov"),
            "_nearest.function": ("nearest",),
            "_recording.function": ("fuse",),
            "_introspection": ("explain", "get_include"),
            "_patch": ("patch_dpnp", "unpatch_dpnp"),
            "_functions.normalisations": ("layer_norm", "log_softmax", "rms_norm", "softmax"),
        },
    )

__version__ = "0.1.0"
__all__ = [
    "Accumulator",
    "Operator",
    "Plan",
    "all",
    "allclose",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "array_equal",
    "average",
    "bincount",
    "cooperative_reduce",
    "corrcoef",
    "correlation",
    "count_nonzero",
    "cov",
    "covariance",
    "cumlogsumexp",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "ewm",
    "explain",
    "fuse",
    "gemm",
    "get_include",
    "group_reduce",
    "histogram",
    "histogram2d",
    "histogramdd",
    "kurtosis",
    "layer_norm",
    "linalg",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "moving",
    "nanargmax",
    "nanargmin",
    "nanaverage",
    "nancorrelation",
    "nancovariance",
    "nancumprod",
    "nancumsum",
    "nankurtosis",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanskew",
    "nanstd",
    "nansum",
    "nanvar",
    "nearest",
    "options",
    "patch_dpnp",
    "percentile",
    "prod",
    "ptp",
    "quantile",
    "recurrence",
    "reduce",
    "reduce_hypot",
    "rms_norm",
    "scan",
    "segment_reduce",
    "skew",
    "softmax",
    "stats",
    "std",
    "sum",
    "top_k",
    "trace",
    "trapezoid",
    "unpatch_dpnp",
    "var",
    "vecdot",
]

_former_paths.install()
_tracing.load_operators = _lazy.torch_operators
_tracing.load_activations = _lazy.activations
_opencl.register_cpu_driver()
