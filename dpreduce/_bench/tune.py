"""`dpreduce bench --tune`: finds the thresholds between strategies, one after another."""

import functools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dpreduce
from dpreduce._backends import load_backend
from dpreduce._bench.measure import Pace, print_title, time_in_turns
from dpreduce._bench.sweep import LONG, SIZE, Point, checkable, is_right, values
from dpreduce._bench.targets import Target
from dpreduce._core import tuning
from dpreduce._core.devices import CHOICES, GPU_THRESHOLDS, Device, Thresholds
from dpreduce._core.options import Options, override
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.repeat import forget_plans

MOST_PASSES = 3
PACE = Pace(rounds=3, seconds_per_round=0.005, settle_seconds=0)
# On the calls whose plans it changes, a value must gain more than the timing's noise.
LEAST_GAIN_ON_GPU, LEAST_GAIN_ON_CPU = 1.005, 1.04
# A function, the sides of its float32 array, and the axis.
_WORK = (
    ("sum", (LONG,), None),
    ("var", (LONG,), None),
    ("max", (5, LONG), 1),
    ("sum", (LONG, 20000), 1),
    ("sum", (LONG, 4000), 1),
    ("var", (LONG, 1001), 1),
    ("sum", (LONG, 410), 1),
    ("var", (LONG, 250), 1),
    ("max", (LONG, 180), 1),
    ("sum", (LONG, 100), 1),
    ("argmax", (LONG, 40), 1),
    ("sum", (LONG, 6), 1),
    ("sum", (LONG, 4000), 0),
    ("argmax", (LONG, 9000), 0),
    ("var", (LONG, 100), 0),
    ("sum", (LONG, 4), 0),
    ("var", (13, LONG), 0),
    ("sum", (7, LONG), 0),
    ("var", (3, LONG), 0),
    ("var", (LONG, 16, 17), 1),
    ("sum", (LONG, 200, 4), 1),
    ("var", (LONG, 300, 6), 1),
)


class Probe(NamedTuple):
    function: str
    point: Point
    array: Any


def run(target: Target, scale: float, start_from: str | None, *, quick: bool) -> int:
    size = int(SIZE * scale)
    flat = target.put(values("f4", size))
    points = [(function, Point("", "f4", sides, axis)) for function, sides, axis in _WORK]
    probes = [Probe(function, point, point.of(flat, size)) for function, point in points]
    device = load_backend(target.backend).describe(view_of(flat).place, Options())
    print_title(target, f"tuning on {len(probes)} calls of {size >> 20} MiB")
    tuner = _Tuner(target, device, probes, quick)
    start = GPU_THRESHOLDS[start_from] if start_from else device.thresholds
    tuned = tuner.descend(start)

    tables = {"built-in": device.thresholds, "tuned": tuned}
    speeds = tuner.compare(tables | ({f"{start_from}'s": start} if start_from else {}))
    for name, ratios in speeds.items():
        if name != "built-in":
            mean, worst = statistics.geometric_mean(ratios or [1]), min(ratios, default=1)
            print(
                f"{name} table over the built-in one: {mean:.3f}x on the {len(ratios)} calls whose "
                f"plans differ, {worst:.3f}x at worst"
            )
    for probe in probes:
        known, result = checkable(probe.array, probe.point, size, tuner.call(probe, tuned))
        if not is_right(probe.function, known, probe.point.axis, result):
            print(f"WRONG ANSWER from {probe.function} {probe.point.label(size)}; nothing saved")
            return 1
    if quick:
        print("--quick measures nothing worth keeping, so nothing was saved")
        return 0
    if statistics.geometric_mean(speeds["tuned"] or [1]) < 1:
        print("the tuned table is slower than the built-in one, so nothing was saved")
        return 0
    print(f"saved {tuning.save(target.backend, device, tuned)}")
    forget_plans()
    return 0


class _Tuner(NamedTuple):
    target: Target
    device: Device
    probes: Sequence[Probe]
    quick: bool

    def descend(self, best: Thresholds) -> Thresholds:
        least_gain = LEAST_GAIN_ON_GPU if self.target.is_gpu else LEAST_GAIN_ON_CPU
        for number in range(1, 2 if self.quick else MOST_PASSES + 1):
            before = best
            for step, name in enumerate(best._fields, 1):
                print(f"pass {number}, {step}/{len(best)} {name:<20}", end="", flush=True)
                held = getattr(best, name)
                tables = {str(value): best._replace(**{name: value}) for value in CHOICES[name]}
                speeds = self.compare({str(held): best} | tables)
                gains = {value: statistics.geometric_mean(x or [1]) for value, x in speeds.items()}
                # Gains on different numbers of calls are weighed by those numbers.
                winner = max(gains, key=lambda value: gains[value] ** len(speeds[value]))
                best = tables[winner] if gains[winner] > least_gain else best
                cells = "  ".join(f"{value}: {gains[value]:.3f}x" for value in tables)
                print(f"{held} -> {getattr(best, name)}  ({cells})", flush=True)
            if best == before:
                break
        return best

    def compare(self, tables: Mapping[str, Thresholds]) -> dict[str, list[float]]:
        """Each table's speed over the first's, on the probes that it plans differently."""
        speeds: dict[str, list[float]] = {name: [] for name in tables}
        for probe in self.probes:
            plans = {name: self.call(probe, table, explain=True) for name, table in tables.items()}
            namers = {plan: name for name, plan in reversed(plans.items())}
            if len(namers) == 1:
                continue
            calls = {n: functools.partial(self.call, probe, tables[n]) for n in namers.values()}
            seconds = time_in_turns(calls, self.target, quick=self.quick, pace=PACE)
            first = next(iter(tables))
            for name, plan in plans.items():
                if namers[plan] != first:
                    speeds[name].append(seconds[first] / seconds[namers[plan]])
        return speeds

    def call(self, probe: Probe, table: Thresholds, *, explain: bool = False) -> Any:
        with override(device=self.device._replace(tuned=table), explain=explain):
            return getattr(dpreduce, probe.function)(probe.array, axis=probe.point.axis)
