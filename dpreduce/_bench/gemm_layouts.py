"""Times a product with ragged sizes and with transposed operands, beside its round shape."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dpreduce._bench.jobs import Job, JobReference
from dpreduce._bench.measure import LABEL_WIDTH, Record, time_in_turns, verdict
from dpreduce._bench.targets import Target, our_product, put_any_type, to_numpy

ROUND = "round"
# No size is a multiple of a tile. The rows of views keep their alignment, and others keep 16 bytes.
FEWER_ROWS, FEWER_COLUMNS, LESS_DEPTH = 3, 8, 8


def _layouts(job: Job, target: Target) -> Iterator[tuple[str, Job, JobReference, list[Any]]]:
    def put(x: np.ndarray) -> Any:
        return put_any_type(target, np.ascontiguousarray(x))

    a, b, bias = data = job.data()
    reference, (own_a, own_b, own_bias) = JobReference(job, *data), map(put, data)
    yield ROUND, job, reference, [own_a, own_b, own_bias]
    yield "a transposed", job, reference, [put(a.T).T, own_b, own_bias]
    yield "b transposed", job, reference, [own_a, put(b.T).T, own_bias]
    rows, columns = job.rows - FEWER_ROWS, job.columns - FEWER_COLUMNS
    ragged = job._replace(rows=rows, columns=columns, depth=job.depth - LESS_DEPTH)
    data = [a[:rows, : ragged.depth], b[: ragged.depth, :columns], bias[:columns]]
    reference = JobReference(ragged, *data)
    views = [own_a[:rows, : ragged.depth], own_b[: ragged.depth, :columns], own_bias[:columns]]
    yield "ragged views", ragged, reference, views
    yield "ragged", ragged, reference, list(map(put, data))


def compare_layouts(job: Job, target: Target, *, quick: bool) -> Record:
    """Each time is a multiple of the round shape's."""
    calls, right = {}, True
    for name, own, reference, arrays in _layouts(job, target):
        calls[name] = our_product(own, arrays)
        right &= reference.accepts(to_numpy(calls[name]()))
    seconds = time_in_turns(calls, target, quick=quick)
    costs = {name: x / seconds[ROUND] for name, x in seconds.items() if name != ROUND}
    cells = " | ".join(f"{name} {cost:.2f}" for name, cost in costs.items())
    print(f"{job.label:<{LABEL_WIDTH}}{cells}{verdict(right)}", flush=True)
    return {"right": right, "layouts": costs}
