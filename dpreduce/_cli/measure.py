"""Times one call for dpreduce and its peers, and checks each one's answer."""

import statistics
import time
from collections.abc import Callable, Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._cli.rows import Reference, Row
from dpreduce._cli.targets import Call, Target, our_call, to_numpy

OURS = "dpreduce"
LABEL_WIDTH = 40
ROUNDS = 3
SECONDS_PER_ROUND = 0.1
# A GPU is given several calls before each wait, as a program would.
CALLS_PER_WAIT_ON_GPU = 10
# Idle worker threads spin for a while, and would slow the next contender.
SETTLE_SECONDS = 0.25


class Measurement(NamedTuple):
    gigabytes_per_second: float
    right: bool


class Timing(NamedTuple):
    seconds: float
    right: bool


def measure(
    row: Row, target: Target, peers: Iterable[str], *, quick: bool = False
) -> dict[str, Measurement]:
    data = row.data()
    reference, array = Reference(row, data), target.put(data)
    calls = {OURS: our_call(row, array), **{name: target.peers[name](row, array) for name in peers}}
    timings = compare(calls, reference.accepts, target, quick=quick)
    return {
        name: Measurement(data.nbytes / seconds / 1e9, right)
        for name, (seconds, right) in timings.items()
    }


def print_header(target: Target, unit: str, names: Iterable[str]) -> None:
    print(f"\n{target.backend} on {target.device}: {unit}, median")
    print(" " * LABEL_WIDTH + "".join(f"{name:>14} " for name in (OURS, *names)) + "  vs best")


def compare(
    calls: Mapping[str, Call],
    accepts: Callable[[np.ndarray], bool],
    target: Target,
    *,
    quick: bool,
    rounds: int = ROUNDS,
    unchecked: Container[str] = (),
) -> dict[str, Timing]:
    """Contenders take turns, so that a change in the machine's load falls on them all."""
    with np.errstate(over="ignore"):
        right = {}
        for name, call in calls.items():
            result = call()
            right[name] = name in unchecked or accepts(to_numpy(result))
        del result
        samples: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(1 if quick else rounds):
            for name, call in calls.items():
                time.sleep(0 if quick or target.is_gpu else SETTLE_SECONDS)
                samples[name] += _time(call, target, 0 if quick else SECONDS_PER_ROUND)
    return {name: Timing(statistics.median(samples[name]), right[name]) for name in calls}


def _time(call: Call, target: Target, seconds: float) -> list[float]:
    repeats = CALLS_PER_WAIT_ON_GPU if target.is_gpu else 1
    deadline = time.perf_counter() + seconds
    samples: list[float] = []
    while (
        len(samples) < (4 if seconds and sum(samples) < 2 else 2) or time.perf_counter() < deadline
    ):
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        target.wait()
        samples.append((time.perf_counter() - start) / repeats)
    return samples[1:]  # the first warms up
