"""The table of the host's speed on more and more threads."""

import functools
from collections.abc import Sequence

from dpreduce._backends.host import default_threads
from dpreduce._bench.measure import LABEL_WIDTH, Pace, Record, compare, print_title, verdict
from dpreduce._bench.rows import Reference, Row
from dpreduce._bench.targets import Target, our_call, under_options

PACE = Pace(rounds=3, seconds_per_round=0.03, settle_seconds=0)


def table(target: Target, rows: Sequence[Row], *, quick: bool) -> list[Record]:
    most = default_threads()
    counts = sorted({most, *(1 << n for n in range(most.bit_length()))})
    print_title(target, "GB/s on so many threads, median")
    print(" " * LABEL_WIDTH + "".join(f"{count:8}" for count in counts))
    records = []
    for row in rows:
        data = row.data()
        call = functools.partial(under_options, our_call(row, target.put(data)))
        calls = {str(count): call(threads=count) for count in counts}
        timings = compare(calls, Reference(row, data).accepts, target, quick=quick, pace=PACE)
        speeds = {count: row.traffic / timing.seconds / 1e9 for count, timing in timings.items()}
        right = all(timing.right for timing in timings.values())
        cells = "".join(f"{speed:8.1f}" for speed in speeds.values())
        print(f"{row.label:<{LABEL_WIDTH}}{cells}{verdict(right)}", flush=True)
        records.append({"label": row.label, "right": right, "gigabytes_per_second": speeds})
    return records
