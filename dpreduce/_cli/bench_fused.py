"""The table of `dpreduce bench` for stats and the normalisations."""

import functools
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import dpreduce
from dpreduce._cli.fused import NAN_SUMMARY, SUMMARY, Fused, FusedReference
from dpreduce._cli.measure import LABEL_WIDTH, OURS, Timing, compare
from dpreduce._cli.targets import Call, Target, torch_call


def table(target: Target, jobs: Sequence[Fused], *, quick: bool) -> bool:
    print(f"\n{target.backend} on {target.device}: milliseconds, median, and each peer over ours")
    all_right = True
    for job in jobs:
        data = job.data()
        reference, arrays = FusedReference(job, *data), [target.put(x) for x in data]
        calls: dict[str, Call] = {OURS: functools.partial(job.ours, *arrays)}
        calls |= _peers(job, arrays, target)
        unchecked = {"one sum"}
        timings = compare(calls, reference.accepts, target, quick=quick, unchecked=unchecked)
        ours = timings.pop(OURS)
        cells = "".join(_cell(name, timing, ours) for name, timing in timings.items())
        verdict = "" if ours.right else "  WRONG ANSWER"
        print(f"{job.label:<{LABEL_WIDTH}}{ours.seconds * 1e3:9.3f}{cells}{verdict}", flush=True)
        all_right &= ours.right
    return all_right


def _cell(name: str, peer: Timing, ours: Timing) -> str:
    mark = "" if peer.right else "*"
    return f" | {name} {peer.seconds * 1e3:.3f}{mark} ({peer.seconds / ours.seconds:.2f}x)"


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
