"""For each compiled pair of types, one call that reaches it."""

from typing import NamedTuple
from unittest import mock

import numpy as np
from calls import ALL_DTYPES, function_named, on_library, refuses, sample, swapped, unaligned

import dpreduce as dr
from dpreduce._backends import host
from dpreduce._core.options import override
from dpreduce._runtime.repeat import forget_plans

NAMES = (
    *("sum", "prod", "max", "min", "ptp", "argmax", "argmin", "any", "all", "count_nonzero"),
    *("mean", "var", "nanmax", "nanmin", "nanargmax", "nanargmin", "nanmean", "nanvar"),
    *("logsumexp", "reduce_hypot", "vector_norm"),
)
TAKE_WHERE = ("sum", "prod", "max", "min", "any", "all", "mean", "var", "nanmax", "nanmin")


class Case(NamedTuple):
    name: str
    dtype: str
    twist: str = ""

    def data(self, lib, shape, part=()):
        data = sample(self.name, self.dtype, shape)[part]
        if self.twist == "irregular":
            return swapped(data) if lib.backend == "host" else unaligned(data)
        return data

    def keywords(self, data):
        if self.twist == "where":
            keywords = {"where": np.random.default_rng(1).random(data.shape) < 0.6}
            return keywords | {"initial": 1} if self.name.endswith(("max", "min")) else keywords
        if self.name == "vector_norm":
            return {"ord": 3}
        return {"dtype": "f8"} if self.twist == "wider" else {}

    def plan(self, lib, data, axis):
        arrays, keywords = on_library(lib, self.name, lib.put(data), self.keywords(data))
        return dr.explain(function_named(self.name), *arrays, axis=axis, **keywords)


def _candidates():
    for twist in ("", "where", "irregular", "loaded"):
        for name in TAKE_WHERE if twist == "where" else NAMES:
            for dtype in ALL_DTYPES:
                if not refuses(name, dtype):
                    yield Case(name, dtype, twist)
    yield from (Case(name, "f4", "wider") for name in ("sum", "var"))


def cases_by_kernel(numpy):
    """Keyed by operator, element and value. The element is the one that the host reads."""
    found = {}
    for case in _candidates():
        if case.dtype != "bfloat16" or not case.twist:
            # Only loaders that are launched get compiled.
            with (
                override(lines="parallel", loaded=case.twist == "loaded"),
                mock.patch.object(host, "bind"),
            ):
                kernel = tuple(case.plan(numpy, case.data(numpy, (4,)), 0).kernel.split("_")[:3])
            # Every library can hold the types that come later in the list.
            if kernel not in found or found[kernel].dtype in ("f2", "bfloat16"):
                found[kernel] = (
                    case if case.dtype not in ("f2", "bfloat16") else found.get(kernel, case)
                )
    forget_plans()
    return found
