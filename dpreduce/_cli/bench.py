"""`dpreduce bench`: tables of speeds for each back end."""

import statistics
from collections.abc import Sequence

from dpreduce._cli import bench_fused, bench_gemm
from dpreduce._cli.fused import Fused
from dpreduce._cli.jobs import Job
from dpreduce._cli.measure import LABEL_WIDTH, OURS, measure, print_header
from dpreduce._cli.rows import Row
from dpreduce._cli.targets import Target, find_target, present_targets

GPU_SCALE = 8
QUICK_SCALE = 1 / 64


def run(
    backends: Sequence[str] | None,
    rows: Sequence[Row],
    fused: Sequence[Fused],
    jobs: Sequence[Job],
    *,
    quick: bool,
    factor: float,
) -> int:
    all_right = True
    for target in [find_target(backend) for backend in backends] if backends else present_targets():
        scale = factor * (GPU_SCALE if target.is_gpu else 1) * (QUICK_SCALE if quick else 1)
        if rows:
            all_right &= _table(target, [row.scaled(scale) for row in rows], quick)
        if fused:
            all_right &= bench_fused.table(target, [x.scaled(scale) for x in fused], quick=quick)
        if jobs:
            all_right &= bench_gemm.table(target, [job.scaled(scale) for job in jobs], quick=quick)
    return 0 if all_right else 1


def _table(target: Target, rows: Sequence[Row], quick: bool) -> bool:
    print_header(target, "GB/s of input", target.peers)
    ratios, all_right, any_marked = [], True, False
    for row in rows:
        results = measure(row, target, target.peers, quick=quick)
        best = max(results[peer].gigabytes_per_second for peer in target.peers)
        ratios.append(results[OURS].gigabytes_per_second / best)
        cells = "".join(
            f"{speed:14.1f}{' ' if right else '*'}" for speed, right in results.values()
        )
        verdict = "" if results[OURS].right else "  WRONG ANSWER"
        print(f"{row.label:<{LABEL_WIDTH}}{cells}{ratios[-1]:8.2f}x{verdict}", flush=True)
        all_right &= results[OURS].right
        any_marked |= not all(result.right for result in results.values())
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst row {min(ratios):.2f}x")
    if any_marked:
        print("* outside dpreduce's error bound; a peer's speed counts all the same")
    return all_right
