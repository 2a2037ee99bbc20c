"""The table of `dpreduce bench` for stats and the normalisations."""

import functools
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import dpreduce
from dpreduce._bench.fused import NAN_SUMMARY, SUMMARY, Fused, FusedReference
from dpreduce._bench.measure import (
    OURS,
    YARDSTICKS,
    Record,
    compare,
    print_times,
    print_title,
    timings_record,
)
from dpreduce._bench.targets import Call, Target, torch_call


def table(target: Target, jobs: Sequence[Fused], *, quick: bool) -> list[Record]:
    print_title(target, "milliseconds, median, and each peer over ours")
    records = []
    for job in jobs:
        data = job.data()
        reference, arrays = FusedReference(job, *data), [target.put(x) for x in data]
        calls: dict[str, Call] = {OURS: functools.partial(job.ours, *arrays)}
        calls |= _peers(job, arrays, target)
        timings = compare(calls, reference.accepts, target, quick=quick, unchecked=YARDSTICKS)
        records.append(timings_record(job.label, timings))
        print_times(job.label, timings)
    return records


def _peers(job: Fused, arrays: Sequence[Any], target: Target) -> dict[str, Call]:
    if job.fields == SUMMARY:
        return {"one sum": functools.partial(dpreduce.sum, arrays[0], job.row.axis)}
    peers: dict[str, Call] = {}
    for name in target.peers:
        if name in ("NumPy", "dpnp", "CuPy"):
            peers[name] = functools.partial(job.composed, import_module(name.lower()), *arrays)
        elif name in ("PyTorch", "torch.compile") and job.fields != NAN_SUMMARY:
            peers[name] = torch_call(job.in_torch, arrays, compiled=name != "PyTorch")
    return peers
