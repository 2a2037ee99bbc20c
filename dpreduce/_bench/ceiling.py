"""How fast a device can read: the quickest plain pass that any installed library makes."""

import functools
from typing import NamedTuple

import numpy as np

import dpreduce
from dpreduce._bench.measure import OURS, time_in_turns
from dpreduce._bench.rows import Row
from dpreduce._bench.targets import Call, Target

PASS = Row("sum", "float32", (1 << 25,), None)


class Ceiling(NamedTuple):
    gigabytes_per_second: float
    reached_by: str
    call: Call  # to be timed again beside other work, as a shared machine's speed drifts
    size: int

    def __str__(self) -> str:
        return f"read ceiling {self.gigabytes_per_second:.1f} GB/s ({self.reached_by})"


def measure_ceiling(target: Target, scale: float, *, quick: bool) -> Ceiling:
    row = PASS.scaled(scale)
    data = row.data()
    array, words = target.put(data), target.put(data.view(np.int32))
    calls: dict[str, Call] = {
        f"{OURS}'s sum": functools.partial(dpreduce.sum, array),
        f"{OURS}'s integer max": functools.partial(dpreduce.max, words),
        **{f"{name}'s sum": make(row, array) for name, make in target.peers.items()},
    }
    seconds = time_in_turns(calls, target, quick=quick)
    best = min(seconds, key=seconds.__getitem__)
    return Ceiling(data.nbytes / seconds[best] / 1e9, best, calls[best], data.nbytes)
