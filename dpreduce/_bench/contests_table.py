"""The tables of `dpreduce bench` for groups, order statistics, scans and operators."""

import functools
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from dpreduce._bench.contests import Contest, Prepared
from dpreduce._bench.measure import (
    OURS,
    USUAL,
    YARDSTICKS,
    Pace,
    Record,
    compare,
    print_leads,
    print_times,
    print_title,
    timings_record,
)
from dpreduce._bench.targets import Call, Target, torch_call

# Peers that are used if they are installed, and the back ends that they are compared with.
OPTIONAL = {
    "numbagg": ("numbagg", "host"),
    "bottleneck": ("bottleneck", "host"),
    "pandas": ("pandas", "host"),
    "xarray": ("xarray", "host"),
    "SciPy": ("scipy", "host"),
    "scikit-learn": ("sklearn.cluster", "host sycl"),
}
WAITING = USUAL._replace(calls_per_wait=1)  # for tables in which many calls wait themselves


def table(
    target: Target, contests: Sequence[Contest], *, quick: bool, pace: Pace = WAITING
) -> list[Record]:
    print_title(target, "milliseconds, median, and each peer over ours")
    records = []
    for contest in contests:
        if next(iter(target.peers)) == "PyTorch" and not contest.takes_tensors:
            continue
        contest = contest.scaled(contest.gpu_factor if target.is_gpu else 1)
        data = contest.data()
        arrays = [target.put(x) for x in data]
        calls = {OURS: functools.partial(contest.ours, *arrays)}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN slice|Mean of empty slice")
            wanted = contest.reference(data[0][contest.checked].astype("f8"), *data[1:])
            timings = compare(
                calls | _peers(contest, target, data, arrays, quick=quick),
                functools.partial(_agrees, contest, wanted),
                target,
                quick=quick,
                pace=pace,
                unchecked=YARDSTICKS,
            )
        records.append(timings_record(contest.label, timings) | {"counts": contest.counts})
        print_times(contest.label, timings)
    print_leads(records)
    return records


def _agrees(contest: Contest, wanted: np.ndarray, result: np.ndarray) -> bool:
    part = result[contest.checked]
    most = contest.tolerance * np.nanmax(abs(wanted), initial=contest.least_result)
    return part.shape == wanted.shape and np.allclose(part, wanted, 0, most, equal_nan=True)


def _peers(
    contest: Contest, target: Target, data: Sequence[Any], arrays: Sequence[Any], *, quick: bool
) -> dict[str, Call]:
    peers: dict[str, Call] = {}
    for name, function in contest.peers.items():
        if name in YARDSTICKS:
            peers[name] = _bound(function, None, *arrays)
        elif name in OPTIONAL:
            module, backends = OPTIONAL[name]
            if target.backend in backends and not target.is_gpu and find_spec(module.split(".")[0]):
                peers[name] = _bound(function, import_module(module), *data)
        elif name in ("PyTorch", "torch.compile"):
            assert callable(function)
            if "PyTorch" in target.peers and not (quick and name == "torch.compile"):
                peers[name] = torch_call(function, arrays, compiled=name == "torch.compile")
        elif name in target.peers:
            peers[name] = _bound(function, import_module(name.lower()), *arrays)
    return peers


def _bound(peer: Callable[..., Any] | Prepared, *args: Any) -> Call:
    return peer.prepare(*args) if isinstance(peer, Prepared) else functools.partial(peer, *args)
