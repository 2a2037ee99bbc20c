"""Turns a route into steps: for each panel its source and its epilogue, and then a last merge."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dpreduce._gemm.problem import STATE_BYTES
from dpreduce._gemm.steps import Site, Step, kernel_for, kernel_step, reduction_step, vendor_step
from dpreduce._layout import contiguous_strides
from dpreduce._planner.devices import MAX_GROUP_SIZE, Device
from dpreduce._planner.gemm import Route, choose_panel
from dpreduce._planner.gemm_task import COLUMNS, DEPTH, ROWS, GemmTask, Operand, Sizes
from dpreduce._planner.gemm_tiles import Tiling, tile_for_cpu, tile_group_stored
from dpreduce._planner.plan import Plan, ceil_div

CPU_STATES_PER_MERGE = 1 << 14


class Program:
    def __init__(self, route: Route, site: Site, device: Device) -> None:
        self.route, self.site, self.task = route, site, route.task
        self.steps: list[Step] = []
        self.scratch: dict[str, tuple[int, np.dtype]] = {}  # by name, the elements and their type
        self.reduction: Plan | None = None  # of the step that combines copies
        self.kernel = route.vendor or ""  # of the first step
        self.copies = route.tiling.depth_jobs if route.tiling else 1

        # The kernel that reads the operands, or the few tiles, can run the epilogue itself.
        self.fused = self.copies == 1 and not route.vendor and not route.combines_first
        self.in_place = self._can_store_in_result()
        self.panel = self._panel()
        whole_panel = (*self.panel, 1)
        if route.tiling and self.fused:
            self.tiling = route.tiling
        elif route.work_groups:
            self.tiling = tile_group_stored(whole_panel, device)
        else:
            self.tiling = tile_for_cpu(whole_panel, self.task.value, 1)

        self.slots = self._slots()
        self.merges = math.prod(self.slots) != 1
        if not self.task.results:
            return
        for corner in self._corners():
            self._add_panel(corner)
        if self.merges:
            self._add_merge()

    @property
    def panels(self) -> int:
        return math.prod(map(len, self._starts()))

    @property
    def scratch_bytes(self) -> int:
        own = sum(count * dtype.itemsize for count, dtype in self.scratch.values())
        return own + (self.reduction.scratch_bytes if self.reduction else 0)

    def _can_store_in_result(self) -> bool:
        """Whether the vendor or a reduction kernel can write where the result will be."""
        task, route = self.task, self.route
        if task.reducer or not (route.vendor or route.combines_first):
            return False
        if not task.b and not task.has_epilogue and task.a.dtype == task.out.dtype:
            return True
        if task.out.dtype != self._combined_type():
            return False
        rows, columns, _ = task.sizes[ROWS:]
        extent = max(rows * task.out.strides[ROWS], columns * task.out.strides[COLUMNS])
        packed = (
            min(task.out.strides[ROWS:DEPTH]) >= 0
            and extent == rows * columns * task.out.dtype.itemsize
        )
        return packed or not route.vendor

    def _combined_type(self) -> np.dtype:
        exact = self.task.combiner in ("max", "min")
        return self.task.a.dtype.newbyteorder("=") if exact else np.dtype(self.task.value)

    def _panel(self) -> Sizes:
        task, one_matrix = self.task, bool(self.route.vendor)
        if self.copies > 1 or not (self.fused or self.in_place):
            stored = self.copies + (self.copies > 1 and self.route.combines_first)
            return choose_panel(task, stored, one_matrix=one_matrix)
        covered = [max(size, 1) for size in task.sizes[ROWS if one_matrix else ROWS - 2 : DEPTH]]
        return (*[1] * (len(task.sizes) - 1 - len(covered)), *covered)

    def _starts(self) -> list[range]:
        *others, columns = self.task.sizes[:DEPTH]
        return [
            range(0, size, step)
            for size, step in zip((*others, max(columns, 1)), self.panel, strict=True)
        ]

    def _corners(self) -> Iterator[Sizes]:
        return itertools.product(*self._starts())

    def _jobs_before(self, corner: Sizes) -> Sizes:
        """Along each dimension, the epilogue's jobs that cover what lies before this corner."""
        extents = (*[1] * (len(corner) - 2), self.tiling.rows, self.tiling.columns)
        return tuple(
            start // panel * ceil_div(panel, job) + ceil_div(start % panel, job)
            for start, panel, job in zip(corner, self.panel, extents, strict=True)
        )

    def _slots(self) -> Sizes:
        """Along each dimension, the partial states of one result."""
        *others, columns = self.task.sizes[:DEPTH]
        jobs = self._jobs_before((*others, max(columns, 1)))
        return tuple(
            count if gone else 1 for count, gone in zip(jobs, self.task.reduced, strict=True)
        )

    def _states(self, corner: Sizes) -> Operand:
        """Where the jobs of the panel at this corner leave their partial states."""
        out, reduced = self.task.out, self.task.reduced
        pitch = math.prod(self.slots) * STATE_BYTES
        among_slots = contiguous_strides(self.slots, STATE_BYTES)
        strides, position = [], []
        for d, jobs in enumerate(self._jobs_before(corner)):
            strides.append(
                among_slots[d] if reduced[d] else out.strides[d] // out.dtype.itemsize * pitch
            )
            position.append(jobs if reduced[d] else corner[d])
        return Operand("states", out.dtype, (*strides, 0)).at((*position, 0))

    def _store(self, name: str, sizes: Sizes, copies: int, dtype: np.dtype) -> Operand:
        """Scratch for a panel, in the order that the epilogue reads best."""
        self.scratch[name] = (copies * math.prod(self.panel), dtype)
        *batches, rows, columns, _ = sizes
        # A CPU's library is up to a fifth slower on the transposed product, which costs more.
        by_rows = self.route.work_groups or bool(self.route.vendor and self.task.a.buffer == "a")
        matrix = (rows, columns) if by_rows else (columns, rows)
        copy, *others, far, near = contiguous_strides((copies, *batches, *matrix), dtype.itemsize)
        return Operand(
            name, dtype, (*others, *((far, near) if by_rows else (near, far)), copy * (copies > 1))
        )

    def _add_panel(self, corner: Sizes) -> None:
        route, site = self.route, self.site
        block = self._block(corner)
        if route.vendor:
            product = (
                block.out
                if self.in_place
                else self._store("panel", block.sizes, 1, np.dtype(block.value))
            )
            self.steps.append(vendor_step(block, product))
            block = _reading(block, product, 1)
        elif route.tiling and not self.fused:
            copies = self._store("copies", block.sizes, self.copies, np.dtype(block.value))
            bare = GemmTask(
                block.sizes, block.a, block.b, None, None, copies, block.numbering, block.value
            )
            self._add_kernel(bare, route.tiling)
            block = _reading(block, copies, self.copies)
            # The options were about the product.
            site = replace(
                site, options=site.options._replace(strategy=None, finish=None, barrier=None)
            )
        if route.combines_first:
            combined = (
                block.out
                if self.in_place
                else self._store("panel", block.sizes, 1, self._combined_type())
            )
            step, plan = reduction_step(site, block.combiner, block.sizes, block.a, combined)
            self.steps.append(step)
            self.reduction, self.kernel = self.reduction or plan, self.kernel or plan.kernel
            block = _reading(block, combined, 1)
        if self.merges:
            block = block._replace(out=self._states(corner))
        if block.has_epilogue or not self.in_place:
            self._add_kernel(block, self.tiling)

    def _block(self, corner: Sizes) -> GemmTask:
        task, position = self.task, (*corner, 0)
        limits = zip(task.sizes, corner, self.panel, strict=False)
        sizes = (*(min(size - start, panel) for size, start, panel in limits), task.sizes[DEPTH])
        moved = {
            name: x.at(position) for name, x in task._asdict().items() if isinstance(x, Operand)
        }
        return task._replace(sizes=sizes, **moved)  # type: ignore[arg-type]

    def _add_kernel(self, block: GemmTask, tiling: Tiling) -> None:
        kind = f"teams{tiling.teams}" if block.b else "epilogue"
        self.kernel = self.kernel or kernel_for(self.site, block, kind)
        self.steps.append(
            kernel_step(
                self.site,
                kind,
                block,
                tiling,
                length=self.task.length,
                partial=self.merges,
                barrier=self.route.barrier if block.b else "none",
            )
        )

    def _add_merge(self) -> None:
        task, slots = self.task, math.prod(self.slots)
        self.scratch["states"] = (max(task.results * slots, 1) * STATE_BYTES // 8, np.dtype("i8"))
        if self.route.work_groups:
            rows = max(MAX_GROUP_SIZE >> (slots // 4).bit_length(), 1)
        else:
            rows = max(CPU_STATES_PER_MERGE // max(slots, 1), 1)
        states = Operand("states", task.out.dtype, (0, 0, slots * STATE_BYTES, STATE_BYTES, 0))
        out = task.out._replace(strides=(0, 0, task.out.dtype.itemsize, 0, 0))
        sizes = (1, 1, task.results, slots, 1)
        block = GemmTask(
            sizes, states, None, None, None, out, out, task.value, reducer=task.reducer
        )
        tiling = Tiling(rows, max(slots, 1))
        self.steps.append(kernel_step(self.site, "merge", block, tiling, length=task.length))


def _reading(block: GemmTask, stored: Operand, copies: int) -> GemmTask:
    """What is left of a block once its values are stored."""
    return block._replace(sizes=(*block.sizes[:DEPTH], copies), a=stored, b=None)
