"""Turns a route into launches: for each panel its source and its epilogue, and a merge after the
last panel of each result.

Panels can be countless. Those that differ only in where they lie share their kernels, which are
given shifted arrays.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dpreduce._core.devices import Device
from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import contiguous_strides
from dpreduce._core.plan import Plan, ceil_div
from dpreduce._kernels.catalogue import DIFFERENCES
from dpreduce._plans.gemm.gathering import Gather
from dpreduce._plans.gemm.launches import (
    kernel_for,
    kernel_launch,
    reduction_launches,
    vendor_launch,
)
from dpreduce._plans.gemm.planner.route import Route
from dpreduce._plans.gemm.planner.task import ALIGNMENT, DEPTH, GemmTask, Operand, Sizes
from dpreduce._plans.gemm.planner.tiles import Tiling, tile_for_cpu, tile_group_stored
from dpreduce._plans.gemm.problem import Writes
from dpreduce._plans.gemm.slots import Slots
from dpreduce._runtime.program import Buffer, Launch, Site, repeated

LISTED_PANELS = 256  # more are worked out as the call runs
_OPERANDS = ("a", "b", "c", "bias", "out")
FIRST, LATER, MERGE = range(3)


class Form(NamedTuple):
    """What a panel's launches depend on."""

    role: int  # among the panels of its results
    sizes: Sizes
    first_index: int
    offsets: Sizes  # of the operands, less their shifts


class LaunchSequence:
    """Iterating works out every launch."""

    def __init__(self, route: Route, site: Site, device: Device, gathers: Sequence[Gather]) -> None:
        self.route, self.site, self.task, self.panel = route, site, route.task, route.panel
        self.scratch = {x.target.name: x.target for x in gathers}
        self._gathers = [(x, x.launch(site)) for x in gathers]
        self.reduction: Plan | None = None  # of the launch that combines copies
        self.kernel = route.vendor or ""  # of the first launch

        # That of the kernel that runs the epilogue.
        if route.tiling and not route.stores:
            self.tiling = route.tiling
        elif route.work_groups:
            self.tiling = tile_group_stored((*self.panel, 1), device)
        else:
            self.tiling = tile_for_cpu((*self.panel, 1), self.task.value, 1)

        self.slots = Slots(self.task, self.panel, self.tiling)
        *others, columns = self.task.sizes[:DEPTH]
        self._counts = list(map(ceil_div, (*others, max(columns, 1)), self.panel))
        self.panels = math.prod(self._counts) if self.task.results else 0
        self._operands = {x: own for x in _OPERANDS if (own := getattr(self.task, x))}
        self._operands |= dict(self.task.listed)
        # By the name of their scratch, the reducers that each kind of state serves.
        shared: Sequence[Sequence[str | None]] = self.task.states or [[self.task.reducer]]
        self._states = {f"states{number}": names for number, names in enumerate(shared)}
        self._indexes = any(names[0] in ("argmax", "argmin") for names in shared)
        self._launches_of = functools.lru_cache(maxsize=LISTED_PANELS)(self._new_launches)
        # The first panel settles the scratch, and says whether the device can build the kernels.
        few = self.panels <= LISTED_PANELS
        self.launches = tuple(itertools.islice(self, None if few else 1 + len(gathers)))
        if self.slots.needed and self.task.results:
            for name in self._states:
                self.scratch[name] = Buffer(name, (self.slots.bytes // 8 + 1,), dtype_of("i8"))
        if not few:
            names = [*(x.buffer for x in self._operands.values()), *self.scratch]
            names += [x.source for x in gathers]
            self.launches = (repeated(names, self),)

    @property
    def scratch_bytes(self) -> int:
        own = sum(x.nbytes for x in self.scratch.values())
        return own + (self.reduction.scratch_bytes if self.reduction else 0)

    def _corners(self, *, reduced: bool) -> Iterator[Sizes]:
        """Where the panels start along the reduced dimensions, or along the others."""
        counts = [
            n if x == reduced else 1 for n, x in zip(self._counts, self.task.reduced, strict=True)
        ]
        dims = list(zip(contiguous_strides(counts, 1), counts, self.panel, strict=True))
        for number in range(math.prod(counts)):
            yield tuple([number // pitch % count * step for pitch, count, step in dims])

    def __iter__(self) -> Iterator[Launch]:
        for results in self._corners(reduced=False) if self.task.results else ():
            for number, within in enumerate(self._corners(reduced=True)):
                yield from self._at(
                    tuple(map(operator.add, results, within)), LATER if number else FIRST
                )
            if self.slots.needed:
                yield from self._at(results, MERGE)

    def _at(self, corner: Sizes, role: int) -> list[Launch]:
        def distance(x: Operand) -> int:
            return sum(map(operator.mul, corner, x.strides))

        task = self.task
        sizes = tuple(map(min, map(operator.sub, task.sizes, corner), self.panel))
        index = distance(task.numbering) if self._indexes else 0
        distances = {name: distance(x) for name, x in self._operands.items()}
        form = Form(role, sizes, index, tuple([n % ALIGNMENT for n in distances.values()]))
        buffers = (x.buffer for x in self._operands.values())
        places = {
            x: (x, n & -ALIGNMENT)
            for x, n in zip(buffers, distances.values(), strict=True)
            if n & -ALIGNMENT
        }
        # Panels that share gathered operands follow one another, and the first one copies them.
        copies = [
            launch.moved({x.source: (x.source, sum(map(operator.mul, corner, x.steps)))})
            for x, launch in self._gathers
            if role != MERGE and not any(corner[len(x.steps) :])
        ]
        return copies + [launch.moved(places) for launch in self._launches_of(form)]

    def _new_launches(self, form: Form) -> list[Launch]:
        task, slots = self.task, self.slots
        pairs = zip(self._operands.items(), form.offsets, strict=True)
        operands = {name: x._replace(offset=offset) for (name, x), offset in pairs}
        block = task._replace(
            sizes=(*form.sizes, task.sizes[DEPTH]),
            numbering=task.numbering._replace(offset=form.first_index),
            **{name: x for name, x in operands.items() if name in _OPERANDS},
        )
        if form.role == MERGE:
            return [
                self._merge(block._replace(reducer=x, out=operands.get(str(x), block.out)), buffer)
                for buffer, reducers in self._states.items()
                for x in reducers
            ]
        launches, block = self._source(block)
        if slots.needed:
            writes = Writes.STATES if form.role == FIRST else Writes.MERGED_STATES
            for buffer, (reducer, *_) in self._states.items():
                leaving = block._replace(reducer=reducer, out=slots.as_output(buffer))
                launches.append(self._kernel(leaving, self.tiling, writes))
        elif block.has_epilogue or not self.route.in_place:
            launches.append(self._kernel(block, self.tiling))
        return launches

    def _merge(self, block: GemmTask, buffer: str) -> Launch:
        work_groups = self.route.work_groups
        merge = self.slots.merging(block, buffer, work_groups)
        return kernel_launch(self.site, work_groups, "merge", *merge, length=self.task.length)

    def _source(self, block: GemmTask) -> tuple[list[Launch], GemmTask]:
        """The launches that store a block's values, and what is left to do."""
        route, site, launches = self.route, self.site, []
        if route.vendor:
            product = block.out if route.in_place else self._store("panel", block)
            return [vendor_launch(block, product)], block.reading(product, 1)
        if route.tiling and route.stores:
            copies = self._store("copies", block, route.copies)
            launches.append(self._kernel(block.bare(copies), route.tiling))
            block = block.reading(copies, route.copies)
            # The options were about the product.
            options = site.options._replace(strategy=None, finish=None, barrier=None)
            site = site._replace(options=options)
        if route.combines_first:
            combined = block.out if route.in_place else self._store("panel", block)
            own, plan = reduction_launches(site, block.combiner, block.sizes, block.a, combined)
            launches += own
            self.reduction, self.kernel = self.reduction or plan, self.kernel or plan.kernel
            block = block.reading(combined, 1)
        return launches, block

    def _store(self, name: str, block: GemmTask, copies: int = 1) -> Operand:
        """Scratch for a panel, in the order that the epilogue reads best."""
        dtype = self.task.stored_type
        self.scratch[name] = Buffer(name, (copies * math.prod(self.panel),), dtype)
        *batches, rows, columns, _ = block.sizes
        # A CPU's library is up to a fifth slower on the transposed product, which costs more.
        by_rows = self.route.work_groups or bool(self.route.vendor and block.a.buffer == "a")
        matrix = (rows, columns) if by_rows else (columns, rows)
        copy, *others, far, near = contiguous_strides((copies, *batches, *matrix), dtype.itemsize)
        strides = (*others, *((far, near) if by_rows else (near, far)), copy * (copies > 1))
        return Operand(name, dtype, strides)

    def _kernel(self, block: GemmTask, tiling: Tiling, writes: Writes = Writes.RESULTS) -> Launch:
        kind = tiling.kind if block.b else "epilogue"
        kind = DIFFERENCES if block.b and block.differences and self.route.work_groups else kind
        barrier = self.route.barrier if block.b else "none"
        self.kernel = self.kernel or kernel_for(self.site, self.route.work_groups, block, kind)
        return kernel_launch(
            self.site,
            self.route.work_groups,
            kind,
            block,
            tiling,
            length=self.task.length,
            writes=writes,
            barrier=barrier,
            unit=self.route.unit if block.b else None,
        )
