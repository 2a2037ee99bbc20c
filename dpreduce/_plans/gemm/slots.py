"""Where the jobs that share a result leave their partial states, and how those are finished.

There is room for the jobs of one panel. A later panel of the same results merges into the same
slots, so the room does not grow with the product.
"""

import math

from dpreduce._core.devices import MAX_GROUP_SIZE
from dpreduce._core.layout import contiguous_strides
from dpreduce._plans.gemm.planner.task import DEPTH, GemmTask, Operand, Sizes
from dpreduce._plans.gemm.planner.tiles import Tiling

STATE_BYTES = 24  # kStateBytes
CPU_STATES_PER_JOB = 1 << 14


class Slots:
    def __init__(self, task: GemmTask, panel: Sizes, tiling: Tiling) -> None:
        self.task = task
        first = [min(size, most) for size, most in zip(task.sizes, panel, strict=False)]
        jobs = (*first[:-2], *tiling.jobs((*first, 1)))
        slots = [count if gone else 1 for count, gone in zip(jobs, task.reduced, strict=True)]
        results = [1 if gone else size for size, gone in zip(first, task.reduced, strict=True)]
        self.slots = math.prod(slots)  # of each result
        self.bytes = math.prod(results) * self.slots * STATE_BYTES
        self.needed = (
            bool(task.listed)
            or self.slots != 1
            or any(
                gone and size > most
                for size, most, gone in zip(task.sizes, panel, task.reduced, strict=False)
            )
        )
        self._among_results = contiguous_strides(results, self.slots * STATE_BYTES)
        self._among_slots = contiguous_strides(slots, STATE_BYTES)

    def as_output(self, buffer: str) -> Operand:
        """For the epilogue, which counts jobs along a reduced dimension."""
        both = zip(self._among_slots, self._among_results, self.task.reduced, strict=True)
        strides = [slot if gone else result for slot, result, gone in both]
        return Operand(buffer, self.task.out.dtype, (*strides, 0))

    def merging(self, block: GemmTask, buffer: str, work_groups: bool) -> tuple[GemmTask, Tiling]:
        """The merge kernel's work for the results of this block."""
        kept = [1 if gone else size for size, gone in zip(block.sizes, block.reduced, strict=False)]
        sizes = (*kept[:DEPTH], self.slots, 1)
        states = Operand(buffer, block.out.dtype, (*self._among_results[:-1], STATE_BYTES, 0))
        if work_groups:
            rows = MAX_GROUP_SIZE >> (self.slots // 4).bit_length()
        else:
            rows = CPU_STATES_PER_JOB // max(self.slots, 1)
        merge = block.bare(block.out)._replace(sizes=sizes, a=states, b=None, reducer=block.reducer)
        return merge, Tiling(max(rows, 1), max(self.slots, 1))
