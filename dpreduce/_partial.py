"""Where stored pickles of an Accumulator look for its partial result."""

from dpreduce._streaming.partial import Form, Partial

__all__ = ["Form", "Partial"]
