"""Where stored pickles of a `stats` result look for its maker."""

from dpreduce._algorithms.reduce.functions.stats import named_tuple

__all__ = ["named_tuple"]
