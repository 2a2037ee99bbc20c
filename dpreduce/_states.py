"""Where stored pickles of an Accumulator look for its states."""

from dpreduce._plans.reduce.states import States

__all__ = ["States"]
