"""Packs one launch into the structs of gemm/problem.hpp."""

import math
import struct
from enum import IntEnum

import numpy as np

from dpreduce._algorithms.gemm.planner.task import (
    ACTIVATIONS,
    COLUMNS,
    DEPTH,
    ROWS,
    GemmTask,
    Operand,
)
from dpreduce._algorithms.gemm.planner.tiles import Tiling
from dpreduce._kernels.problem import MAX_GROUPS, Pass

_OPERAND = struct.Struct("=4q4B2H")
_TAIL = struct.Struct("=18qQ2I8x6I")
_REDUCERS = {
    None: 0,
    "sum": 1,
    "mean": 1,
    "max": 2,
    "min": 2,
    "argmax": 3,
    "argmin": 3,
    "logsumexp": 4,
}
_FLOAT = 3


class Writes(IntEnum):
    RESULTS = 0
    STATES = 1
    MERGED_STATES = 2


def pack_scalars(value: str, alpha: float, beta: float) -> bytes:
    """The end of a Call."""
    try:
        return struct.pack("=2d" if value == "f8" else "=f4xf4x", alpha, beta)
    except OverflowError:
        raise ValueError(f"alpha={alpha} and beta={beta} must both fit float32") from None


def pack(
    block: GemmTask, tiling: Tiling, *, length: int, writes: Writes, named: bool, one_pass: bool
) -> tuple[Pass, ...]:
    """`block` has two batch dimensions that count, and `length` elements are behind each result."""
    *_, outer, inner, rows, columns, depth = block.sizes
    row_jobs, column_jobs = tiling.jobs(block.sizes)
    jobs = outer * inner * row_jobs * column_jobs * tiling.depth_jobs
    stored = block.b is None
    operands = (
        _pack_operand(block.a, ROWS, COLUMNS if stored else DEPTH, tiling, depth)
        + _pack_operand(block.b, COLUMNS, DEPTH, tiling, depth)
        + b"".join(
            _pack_operand(x, ROWS, COLUMNS, tiling, depth) for x in (block.c, block.bias, block.out)
        )
    )
    divisor = np.array(length or math.nan, block.value).tobytes()

    def problem(first_job: int) -> bytes:
        return operands + _TAIL.pack(
            (block.a if stored else block.out).strides[DEPTH],
            *(rows, columns, depth, inner),
            *(tiling.rows, tiling.columns, tiling.job_depth(depth)),
            *(row_jobs, column_jobs, tiling.depth_jobs),
            *(first_job, jobs),
            *(block.numbering.offset, *block.numbering.strides[ROWS - 2 : DEPTH]),
            *(int.from_bytes(divisor, "little"), block.reducer == "mean", False),
            ACTIVATIONS.index(block.activation) + 1 if block.activation else 0,
            _REDUCERS[block.reducer],
            *(block.reducer in ("min", "argmin"), block.over_rows, writes, named),
        )

    starts = range(0, jobs, max(jobs, 1) if one_pass else MAX_GROUPS)
    return tuple(Pass(problem(first), min(jobs - first, MAX_GROUPS)) for first in starts)


def _pack_operand(x: Operand | None, down: int, across: int, tiling: Tiling, depth: int) -> bytes:
    if x is None:
        return bytes(_OPERAND.size)
    closer, size = x.closer(down, across), x.dtype.itemsize
    dense = x.strides[closer] == size and x.aligned_to(4 * size, ignoring=closer)
    if closer == DEPTH and tiling.depth_jobs > 1:
        dense &= tiling.job_depth(depth) % 4 == 0
    strides = (*x.strides[ROWS - 2 : ROWS], x.strides[down], x.strides[across])
    return _OPERAND.pack(*strides, _FLOAT, size, not x.dtype.isnative, 0, closer == down, dense)
