"""The table of single reductions beside their peers."""

import statistics
from collections.abc import Sequence

from dpreduce._bench.ceiling import Ceiling
from dpreduce._bench.measure import LABEL_WIDTH, OURS, Record, measure, print_title, verdict
from dpreduce._bench.rows import Row
from dpreduce._bench.targets import Target


def table(target: Target, rows: Sequence[Row], ceiling: Ceiling, *, quick: bool) -> list[Record]:
    print_title(target, f"GB/s, median; {ceiling}")
    peer_names = "".join(f"{name:>18} " for name in target.peers)
    print(f"{'':<{LABEL_WIDTH}}{OURS:>9} ceiling{peer_names}  vs best")
    records: list[Record] = []
    for row in rows:
        peers = measure(row, target, target.peers, quick=quick)
        speed, right = peers.pop(OURS)
        ratios = {name: speed / peer.gigabytes_per_second for name, peer in peers.items()}
        share, lead = speed / ceiling.gigabytes_per_second, min(ratios.values())
        cells = "".join(
            f"{f'{theirs:.1f} ({ratios[name]:.2f}x)':>18}{' ' if exact else '*'}"
            for name, (theirs, exact) in peers.items()
        )
        start = f"{row.label:<{LABEL_WIDTH}}{speed:9.1f}{share:8.0%}"
        print(f"{start}{cells}{lead:8.2f}x{verdict(right)}", flush=True)
        records.append(
            {
                "label": row.label,
                "right": right,
                "gigabytes_per_second": {OURS: speed}
                | {name: peer.gigabytes_per_second for name, peer in peers.items()},
                "share_of_ceiling": share,
                "ratios": ratios,
                "inexact_peers": [name for name, peer in peers.items() if not peer.right],
            }
        )
    leads = [min(record["ratios"].values()) for record in records]
    print(f"geometric mean {statistics.geometric_mean(leads):.2f}x, worst row {min(leads):.2f}x")
    if any(record["inexact_peers"] for record in records):
        print("* outside dpreduce's error bound; a peer's speed counts all the same")
    return records
