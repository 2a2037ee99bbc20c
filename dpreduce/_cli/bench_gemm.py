"""The tables of `dpreduce bench` for products."""

import functools
from collections.abc import Sequence
from typing import Any

import dpreduce
from dpreduce._cli.jobs import Job, JobReference
from dpreduce._cli.measure import LABEL_WIDTH, OURS, ROUNDS, Timing, compare, print_header
from dpreduce._cli.targets import Call, Target

# A round holds only a few products there.
ROUNDS_ON_CPU = 9


def table(target: Target, jobs: Sequence[Job], *, quick: bool) -> bool:
    print_header(target, "milliseconds", target.unfused)
    rounds = ROUNDS if target.is_gpu else ROUNDS_ON_CPU
    all_right, notes = True, []
    for job in jobs:
        data = job.data()
        reference, arrays = JobReference(job, *data), [target.put(x) for x in data]
        calls = {OURS: _our_call(job, arrays)}
        calls.update({name: make(job, arrays) for name, make in target.unfused.items()})
        timings = compare(calls, reference.accepts, target, quick=quick, rounds=rounds)
        ours, *theirs = timings.values()
        ratio = min(timing.seconds for timing in theirs) / ours.seconds
        cells = "".join(
            f"{t.seconds * 1e3:14.3f}{' ' if t.right else '*'}" for t in timings.values()
        )
        print(f"{job.label:<{LABEL_WIDTH}}{cells}{ratio:8.2f}x{_verdict(ours)}", flush=True)
        all_right &= ours.right

        plan = dpreduce.explain(dpreduce.gemm, *arrays[:2], **job.keywords(arrays[2]))
        notes.append(f"{job.name}: {plan.why}")
        if plan.teams > 1:
            variants = compare(_variants(job, arrays, plan), reference.accepts, target, quick=quick)
            notes += [
                f"  {name:<58}{t.seconds * 1e3:10.3f}{_verdict(t)}" for name, t in variants.items()
            ]
            all_right &= all(timing.right for timing in variants.values())
    print("\n".join(notes))
    return all_right


def _verdict(timing: Timing) -> str:
    return "" if timing.right else "  WRONG ANSWER"


def _our_call(job: Job, arrays: Sequence[Any], split_k: int | None = None, **options: Any) -> Call:
    a, b, bias = arrays
    call = functools.partial(dpreduce.gemm, a, b, split_k=split_k, **job.keywords(bias))

    def with_options() -> Any:
        with dpreduce.options(**options):
            return call()

    return with_options if options else call


def _variants(job: Job, arrays: Sequence[Any], plan: dpreduce.Plan) -> dict[str, Call]:
    """What the split and the barriers of a cooperative plan each gain."""
    call = functools.partial(_our_call, job, arrays)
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
