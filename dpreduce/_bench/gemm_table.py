"""The tables of `dpreduce bench` for products."""

import functools
from collections.abc import Sequence
from typing import Any

import dpreduce
from dpreduce._bench.gemm_layouts import compare_layouts
from dpreduce._bench.jobs import Job, JobReference
from dpreduce._bench.measure import (
    LABEL_WIDTH,
    OURS,
    USUAL,
    Pace,
    Record,
    compare,
    print_title,
    timings_record,
    verdict,
)
from dpreduce._bench.targets import Call, Target, holds_bfloat16, our_product, put_any_type

# A round holds only a few products there.
ROUNDS_ON_CPU = 9


def half_table(target: Target, jobs: Sequence[Job], *, quick: bool) -> list[Record]:
    if not target.is_gpu:
        print(f"\n{target.device} has no matrix unit, so the table of halves is left out")
        return []
    # CuPy makes the same call of cuBLAS as PyTorch, and may lack bfloat16.
    peers = {name: make for name, make in target.unfused.items() if name != "CuPy"}
    held = [job for job in jobs if job.dtype != "bfloat16" or holds_bfloat16(target)]
    records = table(target._replace(unfused=peers or target.unfused), held, quick=quick)
    print_title(target, "other layouts, as multiples of the round shape's time")
    for job, record in zip(held, records, strict=True):
        found = compare_layouts(job, target, quick=quick)
        record.update(found, right=record["right"] and found["right"])
    return records


def table(target: Target, jobs: Sequence[Job], *, quick: bool) -> list[Record]:
    print_title(target, "milliseconds, median")
    names = "".join(f"{name:>14} " for name in (OURS, *target.unfused))
    print(" " * LABEL_WIDTH + names + "  vs best")
    pace = USUAL if target.is_gpu else Pace(rounds=ROUNDS_ON_CPU)
    records, notes = [], []
    for job in jobs:
        data = job.data()
        reference, arrays = JobReference(job, *data), [put_any_type(target, x) for x in data]
        calls = {OURS: our_product(job, arrays)}
        calls.update({name: make(job, arrays) for name, make in target.unfused.items()})
        timings = compare(calls, reference.accepts, target, quick=quick, pace=pace)
        ours, *theirs = timings.values()
        ratio = min(timing.seconds for timing in theirs) / ours.seconds
        cells = "".join(
            f"{t.seconds * 1e3:14.3f}{' ' if t.right else '*'}" for t in timings.values()
        )
        print(f"{job.label:<{LABEL_WIDTH}}{cells}{ratio:8.2f}x{verdict(ours.right)}", flush=True)
        records.append(timings_record(job.label, timings))

        plan = dpreduce.explain(dpreduce.gemm, *arrays[:2], **job.keywords(arrays[2]))
        notes.append(f"{job.name}: {plan.why}" + (f", with {plan.unit}" if plan.unit else ""))
        if plan.teams > 1:
            variants = compare(_variants(job, arrays, plan), reference.accepts, target, quick=quick)
            notes += [
                f"  {name:<58}{t.seconds * 1e3:10.3f}{verdict(t.right)}"
                for name, t in variants.items()
            ]
            records[-1]["right"] &= all(timing.right for timing in variants.values())
            records[-1]["variants"] = {name: timing.seconds for name, timing in variants.items()}
    print("\n".join(notes))
    return records


def _variants(job: Job, arrays: Sequence[Any], plan: dpreduce.Plan) -> dict[str, Call]:
    """What the split and the barriers of a cooperative plan each gain."""
    call = functools.partial(our_product, job, arrays)
    variants = {
        "split_k=1": call(1),
        f"split_k={plan.teams}, inside the work-groups alone": call(plan.teams),
        f"split_k={plan.splits // plan.teams}, across the work-groups alone": call(
            plan.splits // plan.teams, strategy="work_group"
        ),
    }
    for barrier in dict.fromkeys(("work_group", plan.barrier)):
        variants[f"split_k={plan.splits}, as planned, with {barrier} barriers"] = call(
            plan.splits, barrier=barrier
        )
    return variants
