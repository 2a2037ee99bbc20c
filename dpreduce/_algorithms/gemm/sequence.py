"""Turns a route into steps: for each panel its source and its epilogue, and a merge after the last
panel of each result."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from dpreduce._algorithms.gemm.planner.route import Route
from dpreduce._algorithms.gemm.planner.task import DEPTH, GemmTask, Operand, Sizes
from dpreduce._algorithms.gemm.planner.tiles import Tiling, tile_for_cpu, tile_group_stored
from dpreduce._algorithms.gemm.problem import Writes
from dpreduce._algorithms.gemm.slots import Slots
from dpreduce._algorithms.gemm.steps import (
    kernel_for,
    kernel_step,
    reduction_step,
    vendor_step,
)
from dpreduce._core.devices import Device
from dpreduce._core.layout import contiguous_strides
from dpreduce._core.plan import Plan
from dpreduce._runtime.program import Site, Step


class StepSequence:
    def __init__(self, route: Route, site: Site, device: Device) -> None:
        self.route, self.site, self.task, self.panel = route, site, route.task, route.panel
        self.steps: list[Step] = []
        self.scratch: dict[str, tuple[int, np.dtype]] = {}  # by name, the elements and their type
        self.reduction: Plan | None = None  # of the step that combines copies
        self.kernel = route.vendor or ""  # of the first step
        self.panels = 0

        # That of the kernel that runs the epilogue.
        if route.tiling and route.copies == 1:
            self.tiling = route.tiling
        elif route.work_groups:
            self.tiling = tile_group_stored((*self.panel, 1), device)
        else:
            self.tiling = tile_for_cpu((*self.panel, 1), self.task.value, 1)

        self.slots = Slots(self.task, self.panel, self.tiling)
        for results in self._corners(reduced=False) if self.task.results else ():
            self._add_results(results)

    @property
    def scratch_bytes(self) -> int:
        own = sum(count * dtype.itemsize for count, dtype in self.scratch.values())
        return own + (self.reduction.scratch_bytes if self.reduction else 0)

    def _corners(self, *, reduced: bool) -> Iterator[Sizes]:
        """Where the panels start along the reduced dimensions, or along the others."""
        *others, columns = self.task.sizes[:DEPTH]
        dims = zip((*others, max(columns, 1)), self.panel, self.task.reduced, strict=True)
        return itertools.product(
            *(range(0, size if gone == reduced else 1, step) for size, step, gone in dims)
        )

    def _add_results(self, results: Sizes) -> None:
        slots = self.slots
        for number, within in enumerate(self._corners(reduced=True)):
            corner = [first + second for first, second in zip(results, within, strict=True)]
            block = self._add_source(self.task.block(corner, self.panel))
            if slots.needed:
                writes = Writes.MERGED_STATES if number else Writes.STATES
                self._add_kernel(block._replace(out=slots.as_output()), self.tiling, writes)
            elif block.has_epilogue or not self.route.in_place:
                self._add_kernel(block, self.tiling)
            self.panels += 1
        if slots.needed:
            self.scratch["states"] = (slots.bytes // 8 + 1, np.dtype("i8"))
            merge = slots.merging(self.task.block(results, self.panel), self.route.work_groups)
            self.steps.append(
                kernel_step(
                    self.site, self.route.work_groups, "merge", *merge, length=self.task.length
                )
            )

    def _add_source(self, block: GemmTask) -> GemmTask:
        """Adds the steps that store a block's values, and returns what is left to do."""
        route, site = self.route, self.site
        if route.vendor:
            product = block.out if route.in_place else self._store("panel", block)
            self.steps.append(vendor_step(block, product))
            return block.reading(product, 1)
        if route.tiling and route.copies > 1:
            copies = self._store("copies", block, route.copies)
            self._add_kernel(block.bare(copies), route.tiling)
            block = block.reading(copies, route.copies)
            # The options were about the product.
            options = site.options._replace(strategy=None, finish=None, barrier=None)
            site = site._replace(options=options)
        if route.combines_first:
            combined = block.out if route.in_place else self._store("panel", block)
            step, plan = reduction_step(site, block.combiner, block.sizes, block.a, combined)
            self.steps.append(step)
            self.reduction, self.kernel = self.reduction or plan, self.kernel or plan.kernel
            block = block.reading(combined, 1)
        return block

    def _store(self, name: str, block: GemmTask, copies: int = 1) -> Operand:
        """Scratch for a panel, in the order that the epilogue reads best."""
        dtype = self.task.stored_type
        self.scratch[name] = (copies * math.prod(self.panel), dtype)
        *batches, rows, columns, _ = block.sizes
        # A CPU's library is up to a fifth slower on the transposed product, which costs more.
        by_rows = self.route.work_groups or bool(self.route.vendor and block.a.buffer == "a")
        matrix = (rows, columns) if by_rows else (columns, rows)
        copy, *others, far, near = contiguous_strides((copies, *batches, *matrix), dtype.itemsize)
        strides = (*others, *((far, near) if by_rows else (near, far)), copy * (copies > 1))
        return Operand(name, dtype, strides)

    def _add_kernel(self, block: GemmTask, tiling: Tiling, writes: Writes = Writes.RESULTS) -> None:
        kind = f"teams{tiling.teams}" if block.b else "epilogue"
        barrier = self.route.barrier if block.b else "none"
        self.kernel = self.kernel or kernel_for(self.site, self.route.work_groups, block, kind)
        self.steps.append(
            kernel_step(
                self.site,
                self.route.work_groups,
                kind,
                block,
                tiling,
                length=self.task.length,
                writes=writes,
                barrier=barrier,
            )
        )
