"""reduce="top_k". Unless a GPU's epilogue can keep the best values, the product is made in panels
that stay in the cache, and each row keeps a list of them from one panel to the next."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import BYTE, code_of, dtype_of
from dpreduce._core.layout import Description, broadcast_strides, contiguous_strides, listed_axes
from dpreduce._core.plan import GemmPlan, ceil_div
from dpreduce._kernels.structs import MOST_KEPT
from dpreduce._plans.gemm import kept_best
from dpreduce._plans.gemm.checks import INDEX, Arguments, check
from dpreduce._plans.gemm.kept_best import INDICES, LISTS, MOST_LIST_BYTES
from dpreduce._plans.gemm.planner.task import ALIGNMENT, Sizes
from dpreduce._plans.gemm.prepare import GemmRequest
from dpreduce._plans.gemm.sequence import LISTED_PANELS
from dpreduce._plans.shared import framed, top_plan
from dpreduce._plans.shared.framed import Buffers, aligned
from dpreduce._plans.shared.top_plan import TopTask
from dpreduce._runtime.program import OUT, Buffer, Launch, Program, Request, Site, repeated

MOST_K = MOST_KEPT
# A panel's bytes, and the rows that it should have before it gets more columns.
CPU_PANEL, GPU_PANEL = (8 << 20, 512), (24 << 20, 4096)
WHOLE_TILES = 256  # of rows or columns, in a panel that is not the last
PANEL = "distances"


class ProductRequest(Request, Protocol):
    @property
    def arguments(self) -> Arguments: ...


class TopKRequest(NamedTuple):
    product: ProductRequest  # without a reduction
    axis: int
    k: int
    largest: bool
    roots: bool = False  # as in TopTask

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        task, full, *_ = check(self.product.arguments, inputs, False)
        (axis,), rank = listed_axes(self.axis, len(full)), len(full)
        if axis < rank - 2:
            raise ValueError(f"axis={self.axis} is not possible in {full}; choose -1 or -2")
        top_plan.require_enough(self.k, full[axis])
        order = [*range(rank - 2), 2 * rank - 3 - axis, axis]
        sizes, written = tuple(full[d] for d in order), code_of(inputs["a"].dtype, "")
        wanted = TopTask(
            *(task.value, written, math.prod(sizes[:-1]), sizes[-1], max(self.k, 1), self.largest),
            squares=task.differences,
            roots=self.roots,
        )
        shown = {d: self.k if d == axis else full[d] for d in order}
        types = {OUT: dtype_of(written), INDICES: INDEX}
        results = tuple(framed.laid_out(name, dtype, shown) for name, dtype in types.items())
        if self.k and isinstance(self.product, GemmRequest):
            kept = kept_best.program_of(site, self.product, inputs, axis, wanted)
            if kept:
                return kept._replace(results=results)
        panels = _Panels(self, site, inputs, sizes, axis < rank - 1, wanted)
        launches: tuple[Launch, ...] = ()
        if math.prod(shown.values()):
            names = *inputs, *types, *panels.scratch
            launches = (
                tuple(panels) if panels.count <= LISTED_PANELS else (repeated(names, panels),)
            )
        return Program(panels.plan, launches, results, tuple(panels.scratch.values()))


class _Operand(NamedTuple):
    name: str  # of the call's array, which is the other factor if the product is transposed
    whole: Description  # with the product's rank
    follows: tuple[bool, ...]  # whether each of its axes is the product's


class _Placed(NamedTuple):
    shifts: dict[str, int]  # by role
    first_row: int
    product: Program
    search: Launch


class _Panels:
    """Its sizes end with the rows, which are kept, and the columns, which are searched."""

    def __init__(
        self,
        request: TopKRequest,
        site: Site,
        inputs: Mapping[str, Description],
        sizes: Sizes,
        transposed: bool,
        wanted: TopTask,
    ) -> None:
        self.request, self.site, self.wanted, self.device = request, site, wanted, site.device()
        self.sizes = tuple(max(size, 1) for size in sizes)
        self.value, self.written, self.k = wanted.element, wanted.written, wanted.k
        self.operands = _operands(inputs, self.sizes, transposed)
        self.on_gpu = self.device.architecture != "cpu"
        self.panel = self._panel()
        self.scratch: dict[str, Buffer] = {}
        self._product = functools.cache(self._new_product)
        self._search = functools.cache(self._new_search)
        # Panels differ in their sizes and alignment, which repeat.
        first, *_ = self._placed(ALIGNMENT)
        plan = first.product.plan
        assert isinstance(plan, GemmPlan)
        self.count = math.prod(map(ceil_div, sizes, self.panel))
        self.plan = replace(
            plan,
            results=math.prod(sizes[:-1]),
            length=sizes[-1],
            panels=plan.panels * self.count,
            scratch_bytes=sum(x.nbytes for x in self.scratch.values()),
            why=f"{plan.why}, and each row's best {self.k} are picked from panels in the cache",
        )

    def __iter__(self) -> Iterator[Launch]:
        sizes = {OUT: size_of(self.written), INDICES: INDEX.itemsize}
        for shifts, first_row, product, search in self._placed():
            places = {role: (self.operands[role].name, at) for role, at in shifts.items()}
            yield from (x.moved(places | {OUT: (PANEL, 0)}) for x in product.launches)
            yield search.moved({x: (x, first_row * self.k * size) for x, size in sizes.items()})

    def _panel(self) -> Sizes:
        size, wanted_rows = GPU_PANEL if self.on_gpu else CPU_PANEL
        room, (*outer, columns) = size // size_of(self.value), self.sizes
        columns = _even_share(columns, room // min(outer[-1], wanted_rows))
        room = min(room // columns, MOST_LIST_BYTES // (64 * (self.k + 16)))
        panel = [columns]
        for size in reversed(outer):
            panel.insert(0, _even_share(size, max(room, 1)))
            room = room // size if panel[0] == size else 1
        return tuple(panel)

    def _placed(self, ends: int | None = None) -> Iterator[_Placed]:
        """With `ends`, only the first so many panels along each axis, and the last."""
        starts = [range(0, size, step) for size, step in zip(self.sizes, self.panel, strict=True)]
        pitches = contiguous_strides(self.sizes[:-1], 1)
        for corner in itertools.product(*([*x[:ends], x[-1]] if ends else x for x in starts)):
            sizes = tuple(map(min, map(operator.sub, self.sizes, corner), self.panel))
            shifts = {
                role: sum(itertools.compress(map(operator.mul, corner, x.whole.strides), x.follows))
                for role, x in self.operands.items()
            }
            last = corner[-1] + sizes[-1] == self.sizes[-1]
            yield _Placed(
                shifts,
                sum(map(operator.mul, corner, pitches)),
                self._product(sizes, *(shift % ALIGNMENT for shift in shifts.values())),
                self._search(math.prod(sizes[:-1]), sizes[-1], not corner[-1], last),
            )

    def _need(self, name: str, count: int, dtype: np.dtype) -> None:
        if name not in self.scratch or self.scratch[name].shape < (count,):
            self.scratch[name] = Buffer(name, (count,), dtype)

    def _new_product(self, sizes: Sizes, *shifts: int) -> Program:
        inputs = {}
        for (role, (_, whole, follows)), shift in zip(self.operands.items(), shifts, strict=True):
            shape = tuple(
                a if x else b for a, b, x in zip(sizes, whole.shape, follows, strict=True)
            )
            moved = (whole.misalignment + shift) % ALIGNMENT
            inputs[role] = whole._replace(shape=shape, misalignment=moved)
        dtype = dtype_of(self.value)
        panel = Description(dtype, sizes, contiguous_strides(sizes, dtype.itemsize), 0)
        program = self.request.product.prepare(self.site, inputs, panel, False)
        for x in (*program.scratch, Buffer(PANEL, sizes, dtype)):
            self._need(x.name, math.prod(x.shape), x.dtype)
        return program

    def _new_search(self, rows: int, columns: int, first: bool, last: bool) -> Launch:
        value, widest = self.value, self.panel[-1]
        task = self.wanted._replace(slices=rows, length=widest, in_parts=widest < self.sizes[-1])
        chosen = top_plan.plan_top(task, self.device, self.on_gpu)
        self._need(LISTS, max(chosen.scratch_bytes, 1), BYTE)
        panel = Description(dtype_of(value), (rows * columns,), (size_of(value),), 0)
        return framed.framed_launch(
            self.site,
            top_plan.for_part(chosen, columns, first=first, last=last),
            framed.source_of([panel], [0], (task.key,)),
            [PANEL],
            Buffers(OUT, None, LISTS, INDICES),
        )


def _even_share(size: int, most: int) -> int:
    if size <= most:
        return size
    unit = WHOLE_TILES if most >= WHOLE_TILES else 1
    return aligned(ceil_div(size, ceil_div(size, most // unit * unit)), unit)


def _operands(
    inputs: Mapping[str, Description], sizes: Sizes, transposed: bool
) -> dict[str, _Operand]:
    """By their roles."""
    operands, rank = {}, len(sizes)
    for role in inputs:
        name = {"a": "b", "b": "a"}.get(role, role) if transposed else role
        x = inputs[name]
        shape, strides = (
            (1,) * (rank - len(x.shape)) + x.shape,
            broadcast_strides(x.shape, x.strides, rank),
        )
        if transposed:
            shape, strides = ((*own[:-2], own[-1], own[-2]) for own in (shape, strides))
        follows = (*[True] * (rank - 2), role != "b", role != "a")
        operands[role] = _Operand(name, x._replace(shape=shape, strides=strides), follows)
    return operands
