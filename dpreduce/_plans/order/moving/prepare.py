"""Plans the quantiles of a moving window, as one launch of a routine."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import code_of, dtype_of, is_swapped
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._core.plan import Plan, ceil_div
from dpreduce._kernels import catalogue
from dpreduce._kernels.loader import STRIDED, VECTOR_BYTES, Access
from dpreduce._plans.order.moving import linked_blocks, sorted_window
from dpreduce._plans.order.moving.stretches import RANK_BYTES, MovingRoutine, Sizes, TaskDim
from dpreduce._plans.shared import framed, keys
from dpreduce._plans.shared.map_plan import JOBS_PER_THREAD, routine_dispatch
from dpreduce._runtime.program import OUT, SCRATCH, Buffer, Program, Site, bound

# The longest window that is kept sorted, by the bytes of a key. A CPU's are measured, with AVX2.
CPU_SORTED_WINDOW, GPU_SORTED_WINDOW = {4: 400, 8: 100}, 48
LONGEST_WINDOW = (1 << 31) - 3  # a block's nodes are numbered in the type of its keys
# A stretch starts a window early, so it is so many windows long unless tasks are scarce.
WINDOWS_PER_STRETCH, SHORTEST_STRETCH = 32, 1000
CPU_JOB_STEPS = 1 << 14  # that are worth a thread's waking
GPU_JOBS = 1 << 16
# The jobs' cells take at most this much, or twice the input's size, unless one job needs more.
SCRATCH_BYTES = 32 << 20


class MovingRequest(NamedTuple):
    """The input "ranks" has a row for each quantile, with the counts from `min_count` on."""

    axis: int
    before: int
    window: int
    min_count: int
    q_shape: tuple[int, ...]
    result: str
    skips_nan: bool

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        array, device = inputs["a"], site.device()
        on_gpu = framed.runs_work_groups("moving quantiles", site, device)
        element, real = code_of(array.dtype, ""), "f8" if self.result == "f8" else "f4"
        key_bytes, length = size_of(keys.key_code(element)), array.shape[self.axis]
        is_short = self.window <= (GPU_SORTED_WINDOW if on_gpu else CPU_SORTED_WINDOW[key_bytes])
        way = sorted_window if is_short else linked_blocks
        lanes = VECTOR_BYTES // key_bytes if is_short and not on_gpu else 1
        target, results = self._target(array, real, None if overlaps else out)
        count, group_size = math.prod(target.shape), device.group_size if on_gpu else None
        name = catalogue.map_kernel().name

        def plan(jobs: int, scratch_bytes: int) -> Plan:
            groups = ceil_div(jobs, group_size or 1)
            return Plan(
                site.backend, device.name, name, "item", "none", "parallel", count, self.window, 1,
                groups, group_size or 1, scratch_bytes, way.WHY,
            )  # fmt: skip

        if not count:
            return Program(plan(0, 0), (), results)
        busy = GPU_JOBS if on_gpu else device.compute_units * lanes
        stretch = _stretch(length, self.window, ceil_div(busy, count // length))
        dims = self._task_dims(array, target, inputs["ranks"], stretch)
        tasks = math.prod(x.size for x in dims)
        batches, cell_bytes = ceil_div(tasks, lanes), key_bytes * lanes
        job_bytes = way.cells(self.window) * cell_bytes
        room = max(SCRATCH_BYTES, 2 * math.prod(array.shape) * key_bytes) // job_bytes
        on_cpu = min(JOBS_PER_THREAD * device.compute_units, count // CPU_JOB_STEPS)
        turns = ceil_div(batches, max(min(GPU_JOBS if on_gpu else on_cpu, room), 1))
        jobs = ceil_div(batches, turns)
        sizes = Sizes(
            tasks,
            turns,
            job_step=1 if on_gpu else turns,
            turn_step=jobs if on_gpu else 1,
            job_bytes=cell_bytes if on_gpu else job_bytes,
            cell_bytes=cell_bytes * jobs if on_gpu else cell_bytes,
            length=length,
            stretch=stretch,
            window=self.window,
            before=self.before,
            min_count=self.min_count,
            levels=linked_blocks.levels(self.window),
            source_step=array.strides[self.axis],
            result_step=target.strides[len(self.q_shape) + self.axis],
        )
        scratch = Buffer(SCRATCH, (jobs * job_bytes // key_bytes,), dtype_of(f"i{key_bytes}"))
        arrays = (
            Access(element, is_swapped(array.dtype), STRIDED, _is_aligned(array)),
            *(Access(x, False, STRIDED) for x in ("i8", f"i{key_bytes}", real)),
        )
        routine = MovingRoutine(
            way.slide, element, real, self.skips_nan, lanes, on_gpu, _is_aligned(target)
        )
        words = *sizes, *(word for dim in dims for word in dim)
        dispatch = routine_dispatch(routine, arrays, words, jobs, group_size)
        launch = bound(site, dispatch, ("a", "ranks", SCRATCH, OUT, OUT))
        return Program(plan(jobs, scratch.nbytes), (launch,), results, (scratch,))

    def _target(
        self, array: Description, real: str, out: Description | None
    ) -> tuple[Description, tuple[Buffer, ...]]:
        """What the kernel writes, and the new array if that is not `out`."""
        shape, dtype = (*self.q_shape, *array.shape), dtype_of(real)
        if out and out.dtype == dtype:
            return out, ()
        cast = None if self.result == real else dtype_of(self.result)
        strides = contiguous_strides(shape, dtype.itemsize)
        return Description(dtype, shape, strides, 0), (Buffer(OUT, shape, dtype, cast=cast),)

    def _task_dims(
        self, array: Description, target: Description, ranks: Description, stretch: int
    ) -> list[TaskDim[int]]:
        """Neighbouring tasks read neighbouring memory."""
        rank, step = len(self.q_shape), abs(array.strides[self.axis])
        rows = contiguous_strides(self.q_shape, ranks.shape[1] * RANK_BYTES)
        dims = [TaskDim(n, 0, target.strides[d], rows[d], 0) for d, n in enumerate(self.q_shape)]
        dims += [
            TaskDim(size, array.strides[d], target.strides[rank + d], 0, 0)
            for d, size in enumerate(array.shape)
            if d != self.axis
        ]
        dims.append(TaskDim(ceil_div(array.shape[self.axis], stretch), 0, 0, 0, stretch))
        return sorted(dims, key=lambda x: abs(x.source) + x.start * step)


def _stretch(length: int, window: int, wanted_pieces: int) -> int:
    pieces = ceil_div(length, max(WINDOWS_PER_STRETCH * window, SHORTEST_STRETCH))
    pieces = min(ceil_div(pieces, wanted_pieces) * wanted_pieces, max(length // window, 1))
    # An odd length keeps the lanes from competing for one set of the cache.
    return min(ceil_div(length, pieces) | 1, length)


def _is_aligned(array: Description) -> bool:
    return not math.gcd(array.misalignment, *array.strides) % array.dtype.itemsize
