"""Packs one launch into the structs of gemm/problem.hpp."""

import math
import struct
from enum import IntEnum

from dpreduce._core.dtypes import rounded
from dpreduce._kernels import structs
from dpreduce._kernels.dispatch import Pass, in_launches
from dpreduce._plans.gemm.planner.task import COLUMNS, DEPTH, ROWS, GemmTask, Operand
from dpreduce._plans.gemm.planner.tiles import MATRIX_CHUNK, Tiling

# min and argmin negate their values, and mean divides.
_REDUCERS = {None: "none", "mean": "sum", "min": "max", "argmin": "argmax"}


class Writes(IntEnum):
    RESULTS = structs.member("gemm::Writes", "results")
    STATES = structs.member("gemm::Writes", "states")
    MERGED_STATES = structs.member("gemm::Writes", "merged_states")


def pack_scalars(value: str, alpha: float, beta: float) -> bytes:
    """The end of a Call."""
    try:
        return struct.pack("=2d" if value == "f8" else "=f4xf4x", alpha, beta)
    except OverflowError:
        raise ValueError(f"alpha={alpha} and beta={beta} must both fit float32") from None


def pack(
    block: GemmTask, tiling: Tiling, *, length: int, writes: Writes, named: bool, work_groups: bool
) -> tuple[Pass, ...]:
    """`block` has two batch dimensions that count, and `length` elements are behind each result."""
    *_, outer, inner, rows, columns, depth = block.sizes
    row_jobs, column_jobs = tiling.jobs(block.sizes)
    jobs = outer * inner * row_jobs * column_jobs * tiling.depth_jobs
    stored = block.b is None
    operands = {
        "a": _pack_operand(block.a, ROWS, COLUMNS if stored else DEPTH, tiling, depth),
        "b": _pack_operand(block.b, COLUMNS, DEPTH, tiling, depth),
        **{
            x: _pack_operand(getattr(block, x), ROWS, COLUMNS, tiling, depth)
            for x in ("c", "bias", "out")
        },
    }
    divisor = rounded(length or math.nan, block.value).tobytes()

    def problem(first_job: int) -> bytes:
        return structs.GEMM_PROBLEM.pack(
            **operands,
            copy_stride=(block.a if stored else block.out).strides[DEPTH],
            rows=rows,
            columns=columns,
            depth=depth,
            inner_batches=inner,
            job_rows=tiling.rows,
            job_columns=tiling.columns,
            job_depth=tiling.job_depth(depth),
            row_jobs=row_jobs,
            column_jobs=column_jobs,
            depth_jobs=tiling.depth_jobs,
            first_job=first_job,
            jobs=jobs,
            index_origin=block.numbering.offset,
            index=_pack_strides(block.numbering, ROWS, COLUMNS),
            scaling=structs.SCALING.pack(divisor_bits=divisor, divide=block.reducer == "mean"),
            reducer=structs.member(
                "gemm::Reducer", _REDUCERS.get(block.reducer, str(block.reducer))
            ),
            negated=block.reducer in ("min", "argmin"),
            whole=block.over_rows,
            writes=writes,
            named_barriers=named,
            differences=block.differences,
            neighbours=block.neighbours,
        )

    if work_groups or not jobs:
        return tuple(in_launches(problem, jobs))
    return (Pass(problem(0), jobs),)


def _pack_strides(x: Operand, down: int, across: int) -> bytes:
    outer, inner = x.strides[ROWS - 2 : ROWS]
    return structs.GEMM_STRIDES.pack(
        outer_batch=outer, inner_batch=inner, row=x.strides[down], column=x.strides[across]
    )


def _pack_operand(x: Operand | None, down: int, across: int, tiling: Tiling, depth: int) -> bytes:
    if x is None:
        return structs.GEMM_OPERAND.pack()
    closer = x.closer(down, across)
    at_once = MATRIX_CHUNK if tiling.matrix and across == DEPTH else 4
    dense = x.is_dense(down, across, at_once)
    if closer == DEPTH and tiling.depth_jobs > 1:
        dense &= tiling.job_depth(depth) % at_once == 0
    return structs.GEMM_OPERAND.pack(
        strides=_pack_strides(x, down, across),
        format=structs.pack_format(x.code, not x.dtype.isnative),
        rows_are_closer=closer == down,
        dense=dense,
    )
