"""Times calls in turns, and checks each one's answer."""

import statistics
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreduce._bench.rows import Reference, Row
from dpreduce._bench.targets import Call, Target, our_call, to_numpy

OURS = "dpreduce"
# These are no rivals, and give other results. They show what a job should be measured against.
YARDSTICKS = ("one sum", "the nearest alone", "a copy", "our cumsum", "our argmin")
LABEL_WIDTH = 46
# A GPU is given several calls before each wait, as a program would, unless one takes long.
CALLS_PER_WAIT_ON_GPU, LONG_CALL_SECONDS = 10, 0.05

# One line of a table, as it goes into the JSON file. It has "label" and "right" at least.
Record = dict[str, Any]


class Pace(NamedTuple):
    rounds: int = 3
    seconds_per_round: float = 0.1
    # Idle worker threads spin for a while, and would slow the next contender.
    settle_seconds: float = 0.25
    calls_per_wait: int | None = None


USUAL = Pace()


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
    pace = USUAL if target.is_gpu else Pace(rounds=7, seconds_per_round=0.05)  # CPUs drift more
    timings = compare(calls, reference.accepts, target, quick=quick, pace=pace)
    return {
        name: Measurement(row.traffic / seconds / 1e9, right)
        for name, (seconds, right) in timings.items()
    }


def print_title(target: Target, subject: str) -> None:
    print(f"\n{target.backend} on {target.device}: {subject}", flush=True)


def verdict(right: bool) -> str:
    return "" if right else "  WRONG ANSWER"


def print_times(label: str, timings: Mapping[str, Timing], ending: str = "") -> None:
    """Ours, then each peer's with its ratio to that. A peer's wrong answer gets a star."""
    ours = timings[OURS]
    cells = "".join(
        f" | {name} {seconds * 1e3:.3f}{'' if right else '*'} ({seconds / ours.seconds:.2f}x)"
        for name, (seconds, right) in timings.items()
        if name != OURS
    )
    print(
        f"{label:<{LABEL_WIDTH}}{ours.seconds * 1e3:9.3f}{cells}{ending}{verdict(ours.right)}",
        flush=True,
    )


def rivals(record: Record) -> dict[str, float]:
    return {name: x for name, x in record["seconds"].items() if name not in (OURS, *YARDSTICKS)}


def lead(record: Record) -> float | None:
    """Our speed over the best peer's."""
    if "ratios" in record:
        return float(min(record["ratios"].values()))
    times = rivals(record).values()
    return min(times) / float(record["seconds"][OURS]) if times else None


def print_leads(records: Sequence[Record]) -> None:
    if leads := [x for record in records if record.get("counts", True) and (x := lead(record))]:
        mean, worst = statistics.geometric_mean(leads), min(leads)
        print(f"over the best peer: {mean:.2f}x as a geometric mean, and {worst:.2f}x at worst")


def timings_record(label: str, timings: Mapping[str, Timing]) -> Record:
    return {
        "label": label,
        "right": timings[OURS].right,
        "seconds": {name: timing.seconds for name, timing in timings.items()},
        "inexact_peers": [name for name, t in timings.items() if name != OURS and not t.right],
    }


def compare(
    calls: Mapping[str, Call],
    accepts: Callable[[Any], bool],
    target: Target,
    *,
    quick: bool,
    pace: Pace = USUAL,
    unchecked: Container[str] = (),
    fetch: Callable[[Any], Any] = to_numpy,
) -> dict[str, Timing]:
    with np.errstate(over="ignore"):
        right = {name: name in unchecked or accepts(fetch(call())) for name, call in calls.items()}
    seconds = time_in_turns(calls, target, quick=quick, pace=pace)
    return {name: Timing(seconds[name], right[name]) for name in calls}


def time_in_turns(
    calls: Mapping[str, Call], target: Target, *, quick: bool, pace: Pace = USUAL
) -> dict[str, float]:
    """Median seconds. Taking turns lets a change in the machine's load fall on all contenders."""
    repeats = pace.calls_per_wait or (CALLS_PER_WAIT_ON_GPU if target.is_gpu else 1)
    samples: dict[str, list[float]] = {name: [] for name in calls}
    with np.errstate(over="ignore"):
        for _ in range(1 if quick else pace.rounds):
            for name, call in calls.items():
                time.sleep(0 if quick or target.is_gpu else pace.settle_seconds)
                samples[name] += _time(
                    call, target, repeats, 0 if quick else pace.seconds_per_round
                )
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def _time(call: Call, target: Target, repeats: int, seconds: float) -> list[float]:
    deadline = time.perf_counter() + seconds
    samples: list[float] = []
    while (
        len(samples) < (4 if seconds and sum(samples[:4]) < 2 else 2)
        or time.perf_counter() < deadline
    ):
        start = time.perf_counter()
        count = repeats if samples and samples[-1] < LONG_CALL_SECONDS else 1
        for _ in range(count):
            call()
        target.wait()
        samples.append((time.perf_counter() - start) / count)
    return samples[1:]  # the first warms up
