"""Plans one kernel of a schedule, and gives its launches."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dpreduce._core.devices import Device
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._graph import epilogues, products
from dpreduce._graph.kernels import Loop
from dpreduce._graph.passes import described
from dpreduce._graph.products import Describe
from dpreduce._graph.values import POSITIONS, TILE, Read, contents, extent, read_as_number
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import encoded
from dpreduce._kernels.dispatch import pack_words
from dpreduce._kernels.expression import Number
from dpreduce._plans.shared import computed as loaded
from dpreduce._plans.shared.computed import Computed, Seam
from dpreduce._plans.shared.framed import Buffers
from dpreduce._plans.shared.map_plan import plan_map
from dpreduce._runtime import side_by_side
from dpreduce._runtime.program import OUT, SCRATCH, Buffer, Launch, Operand, Program, Site, bound

Places = dict[str, Operand]  # where each buffer lies that is not a whole array of its own name


class Bound(NamedTuple):
    plan: Plan | None = None
    launches: Sequence[Launch] = ()
    scratch: Sequence[Buffer] = ()


class Binder:
    def __init__(self, site: Site, device: Device, inputs: Mapping[str, Description]) -> None:
        self.site, self.device, self.inputs = site, device, inputs

    def bound(self, kernel: Loop, places: Places) -> Bound:
        """The launches have the schedule's names for their buffers. `places` only gives their
        alignment. Apart from a product's, their kernels are left to `side_by_side.bound`."""
        if not kernel.reduction and 0 in kernel.output_shape:
            return Bound()
        describe = functools.partial(self._described, places)
        if not kernel.product:
            return side_by_side.unbound(self._with_loader, kernel, describe)
        reads = *products.factors_of(kernel), kernel.product.target
        roles = {x: (y.buffer, y.offset) for x, y in zip(("a", "b", OUT), reads, strict=True)}
        return _with_operands(products.program_of(kernel, self.site, self.device, describe), roles)

    def _with_loader(self, kernel: Loop, describe: Describe) -> Bound:
        reduction, scan, operands = kernel.reduction, kernel.scan, described(kernel.operands)
        target = {OUT: (kernel.written()[0], 0)}
        if reduction and not (kernel.stores or kernel.feeding) and len(operands) == 1:
            read = reduction.operands["a"].plain_read
            if read and read.elements(kernel.shape) == math.prod(kernel.shape):
                # A reduction of a plain array may have a ready-made kernel.
                source = {"a": describe(read, kernel.shape)}
                program = reduction.request.prepare(self.site, source, None, False)
                return _with_operands(program, target | {"a": (read.buffer, read.offset)})
        computed, words, leaves = self._computed(replace(kernel, feeding=None), describe)
        if kernel.feeding:
            program = epilogues.program_of(kernel, self.site, self.device, computed, describe)
        elif reduction:
            program = reduction.request.prepare(self.site, operands, None, False, computed)
        elif scan:
            result = describe(scan.target, kernel.shape)
            plan, launch, _ = scan.request.bound(
                self.site, operands, computed, result, result, Buffers(OUT)
            )
            scratch = (Buffer(SCRATCH, (plan.scratch_bytes,), BYTE),) * bool(plan.scratch_bytes)
            program = Program(plan, (launch,) if launch else (), (), scratch)
        else:
            phases = (
                x._replace(sample=ex.substituted([x.sample], leaves)[0]) for x in kernel.phases
            )
            plan, dispatch = plan_map(self.site, self.device, computed, tuple(phases))
            program = Program(plan, (bound(self.site, dispatch, (*computed.names, OUT)),))
        found = _with_operands(program, target)
        return found._replace(launches=[x._replace(scalars=words) for x in found.launches])

    def _computed(
        self, kernel: Loop, describe: Describe
    ) -> tuple[Computed, tuple[int | bytes, ...], dict[ex.Expression, ex.Expression]]:
        """What the kernel's loader does, the scalars that it takes, and its own
        names for the leaves of the schedule's expressions."""
        found = contents(kernel.numbers())
        # The first array decides how a GPU reads, so it is a large one that moves along a line.
        reads = sorted(
            found.reads,
            key=lambda x: (
                x.buffer != TILE,
                x.buffer == POSITIONS,
                not any(x.strides[d] for d in kernel.order[-1:]),
                -extent(x, kernel.shape),
            ),
        )
        if not kernel.stores and all(x.buffer == POSITIONS for x in reads):
            reads.insert(0, Read(kernel.written()[0], "u1", 0, (0,) * len(kernel.shape)))
        leaves = {x: ex.scalar(number, x.code) for number, x in enumerate(found.scalars)}
        for number, read in enumerate(reads):
            parts = read_as_number(read).parts, ex.element(number, read.code).parts
            leaves |= zip(*parts, strict=True)
        words: list[int | bytes] = [x.detail for x in found.scalars]
        thresholds = {x: len(words) + k for k, x in enumerate(found.seam_positions)}
        words += [pack_words([-x.offset]) for x in thresholds]
        counters, seams = list(dict.fromkeys(x._replace(offset=0) for x in thresholds)), []
        for number, read in enumerate(reads):
            for positions, jump in read.seams:
                counter = len(reads) + counters.index(positions._replace(offset=0))
                seams.append(Seam(number, counter, thresholds[positions], len(words)))
                words.append(pack_words([jump]))
        reads += *counters, *(read for read, _ in kernel.stores)
        computed = Computed(
            tuple(describe(read, kernel.shape) for read in reads),
            tuple(read.offset for read in reads),
            kernel.order,
            tuple(
                Number(*ex.substituted(x.number.parts, leaves)) for x in kernel.operands.values()
            ),
            tuple(ex.substituted(encoded(x.number, x.code), leaves) for _, x in kernel.stores),
            len(words),
            kernel.in_place,
            tuple(seams),
            # A launch's array is not read for these, so any memory will do.
            tuple(OUT if x.buffer in (POSITIONS, TILE) else x.buffer for x in reads),
        )
        return computed, tuple(words), leaves

    def _described(self, places: Places, read: Read, shape: tuple[int, ...]) -> Description:
        if read.buffer == POSITIONS:
            return Description(loaded.POSITIONS, shape, read.strides, 0)
        home, shift = places.get(read.buffer, (read.buffer, 0))
        given, dtype = self.inputs.get(home), dtype_of(read.code)
        if given and given.dtype.itemsize == dtype.itemsize:
            dtype = given.dtype  # it may be swapped
        start = shift + read.offset + (given.misalignment if given else 0)
        return Description(dtype, shape, read.strides, start % 16)


def _with_operands(program: Program, operands: Places) -> Bound:
    return Bound(program.plan, [x.moved(operands) for x in program.launches], program.scratch)
