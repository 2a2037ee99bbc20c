"""`dpreduce bench`: a table of speeds for each back end."""

import statistics
from collections.abc import Sequence

from dpreduce._cli.measure import OURS, measure
from dpreduce._cli.rows import Row
from dpreduce._cli.targets import Target, find_target, present_targets

GPU_SCALE = 8
QUICK_SCALE = 1 / 64
LABEL_WIDTH = 40


def run(backends: Sequence[str] | None, rows: Sequence[Row], *, quick: bool) -> int:
    targets = [find_target(backend) for backend in backends] if backends else present_targets()
    all_right = [_table(target, rows, quick) for target in targets]
    return 0 if all(all_right) else 1


def _table(target: Target, rows: Sequence[Row], quick: bool) -> bool:
    scale = (GPU_SCALE if target.is_gpu else 1) * (QUICK_SCALE if quick else 1)
    names = [OURS, *target.peers]
    print(f"\n{target.backend} on {target.device}: GB/s of input, median")
    print(" " * LABEL_WIDTH + "".join(f"{name:>14} " for name in names) + "  vs best")
    ratios, all_right, any_marked = [], True, False
    for row in (row.scaled(scale) for row in rows):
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
