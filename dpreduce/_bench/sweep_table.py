"""The table of the sweep: each point's share of the read ceiling."""

import functools
from collections.abc import Sequence
from typing import Any

import dpreduce
from dpreduce._bench.ceiling import Ceiling
from dpreduce._bench.measure import LABEL_WIDTH, Pace, Record, print_title, time_in_turns, verdict
from dpreduce._bench.sweep import FUNCTIONS, SIZE, Point, checkable, is_right, values
from dpreduce._bench.targets import Call, Target

CLIFF = 0.5
PACE = Pace(rounds=2, seconds_per_round=0.004, settle_seconds=0)


def table(
    target: Target, points: Sequence[Point], scale: float, ceiling: Ceiling, *, quick: bool
) -> list[Record]:
    print_title(target, "bytes read and written, as a share of the read ceiling timed beside them")
    print(" " * LABEL_WIDTH + "".join(f"{name:>8}" for name in FUNCTIONS))
    size = int(SIZE * scale)
    records: list[Record] = []

    @functools.lru_cache(maxsize=1)
    def on_device(code: str) -> Any:
        return target.put(values(code, size))

    for point in points:
        print(f"{point.label(size):<{LABEL_WIDTH}}", end="")
        try:
            x = point.of(on_device(point.code), size)
        except (TypeError, ValueError, ImportError):
            print("  this library or device has no such array")
            continue
        found = _measure(point, x, size, target, ceiling, quick)
        records += [
            {"label": f"{name} {point.label(size)}", "function": name, "group": point.group} | rest
            for name, rest in found.items()
        ]
        shares = "".join(f"{rest['share_of_ceiling']:8.0%}" for rest in found.values())
        print(shares + verdict(all(rest["right"] for rest in found.values())), flush=True)
    if records:
        worst = min(records, key=lambda record: record["share_of_ceiling"])
        cliffs = sum(record["share_of_ceiling"] < CLIFF for record in records)
        print(
            f"{cliffs} of {len(records)} are below {CLIFF:.0%}; the worst is {worst['label']}, "
            f"at {worst['share_of_ceiling']:.0%}"
        )
    return records


def _measure(
    point: Point, x: Any, size: int, target: Target, ceiling: Ceiling, quick: bool
) -> dict[str, Record]:
    calls: dict[str, Call] = {
        name: functools.partial(getattr(dpreduce, name), x, axis=point.axis) for name in FUNCTIONS
    }
    checked = {}
    for name, call in calls.items():
        known, result = checkable(x, point, size, call())
        checked[name] = is_right(name, known, point.axis, result), known.nbytes + result.nbytes
    seconds = time_in_turns({**calls, "": ceiling.call}, target, quick=quick, pace=PACE)
    return {
        name: {
            "right": right,
            "gigabytes_per_second": moved / seconds[name] / 1e9,
            "share_of_ceiling": moved / seconds[name] / (ceiling.size / seconds[""]),
        }
        for name, (right, moved) in checked.items()
    }
