"""The names that arguments take, as types, so that a type checker finds a misspelt one."""

from typing import Literal

Strategy = Literal["item", "sub_group", "work_group", "tree", "cooperative"]
Finish = Literal["two_pass", "last_group", "atomic", "cluster"]
Barrier = Literal["named", "work_group"]

Activation = Literal["relu", "gelu", "sigmoid", "tanh", "silu"]
Reducer = Literal["sum", "mean", "max", "min", "argmax", "argmin", "logsumexp"]
Combiner = Literal["sum", "prod", "max", "min"]
Mode = Literal["largest", "smallest"]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

Statistic = Literal[
    "sum", "mean", "var", "std", "min", "max", "ptp", "argmin", "argmax", "count_nonzero",
    "nansum", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax", "nanargmin", "nanargmax", "count",
    "skew", "kurtosis", "nanskew", "nankurtosis",
]  # fmt: skip
ReductionName = Literal[
    Statistic, "prod", "nanprod", "amin", "amax", "any", "all", "average", "nanaverage",
    "logsumexp", "reduce_hypot", "vector_norm", "linalg.vector_norm",
    "covariance", "correlation", "nancovariance", "nancorrelation",
]  # fmt: skip
OrderStatistic = Literal[
    "median", "quantile", "percentile", "nanmedian", "nanquantile", "nanpercentile",
]  # fmt: skip
QuantileMethod = Literal[
    "linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf", "hazen", "weibull",
    "median_unbiased", "normal_unbiased", "inverted_cdf", "closest_observation", "lower", "higher",
    "nearest",
]  # fmt: skip

# A list or a tuple, and not any sequence: a misspelt name is a sequence of strings too.
Statistics = list[Statistic] | tuple[Statistic, ...]
Reducers = list[Reducer] | tuple[Reducer, ...]
