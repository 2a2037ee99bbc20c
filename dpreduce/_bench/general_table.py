"""The table of `dpreduce bench` for masks, pairs of arrays, magnitudes and complex numbers."""

import functools
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import dpreduce
from dpreduce._bench.ceiling import Ceiling
from dpreduce._bench.general import General, GeneralReference
from dpreduce._bench.measure import OURS, Record, compare, print_times, print_title, timings_record
from dpreduce._bench.targets import Call, Target, torch_call

CEILING = "the ceiling"


def table(
    target: Target, jobs: Sequence[General], ceiling: Ceiling, *, quick: bool
) -> list[Record]:
    print_title(
        target, "milliseconds, median, each peer over ours, and our share of the read ceiling"
    )
    records = []
    for job in jobs:
        data = job.data()
        reference, arrays = GeneralReference(job, *data), [target.put(x) for x in data]
        calls: dict[str, Call] = {OURS: functools.partial(job.in_library, dpreduce, *arrays)}
        calls |= _peers(job, arrays, target, quick=quick) | {CEILING: ceiling.call}
        timings = compare(calls, reference.accepts, target, quick=quick, unchecked={CEILING})
        speed = sum(x.nbytes for x in data) / timings[OURS].seconds
        share = speed * timings.pop(CEILING).seconds / ceiling.size
        records.append(timings_record(job.label, timings) | {"share_of_ceiling": share})
        print_times(job.label, timings, f" | {share:.0%}")
    return records


def _peers(job: General, arrays: Sequence[Any], target: Target, *, quick: bool) -> dict[str, Call]:
    own = next(iter(target.peers))
    peers: dict[str, Call] = {}
    if own != "PyTorch":
        peers[own] = functools.partial(job.in_library, import_module(own.lower()), *arrays)
    if "PyTorch" in target.peers:
        peers["PyTorch"] = torch_call(job.in_torch, arrays, compiled=False)
        # It makes no code for complex numbers, and takes longer than a quick run to make any.
        if not quick and job.row.function != "var":
            peers["torch.compile"] = torch_call(job.in_torch, arrays, compiled=True)
    return peers
