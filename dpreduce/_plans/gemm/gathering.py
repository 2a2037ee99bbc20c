"""Copies small operands so that their batch dimensions merge.

One launch covers two batch dimensions. With many short ones that do not merge, as when `a` and `b`
broadcast in turns, the launches would take far longer than the products.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._kernels import expression
from dpreduce._plans.gemm.planner.task import ROWS, GemmTask, Operand, Sizes
from dpreduce._plans.shared import framed
from dpreduce._runtime.program import Buffer, Launch, Site

INPUTS = ("a", "b", "tiles", "c", "bias")
FEW_LAUNCHES = 8
# So many elements are copied in the time of one launch. The GPU's number is unmeasured.
ELEMENTS_PER_LAUNCH = {"cpu": 1 << 13, "gpu": 1 << 19}
GATHERED_BYTES = 8 << 20


class Gather(NamedTuple):
    """The copy of one operand's trailing batch dimensions, made for each index of the others."""

    source: str
    steps: Sizes  # in the source, along the leading batch dimensions
    block: Description  # as bits
    target: Buffer

    def launch(self, site: Site) -> Launch:
        bits = expression.element(0, f"u{self.block.dtype.itemsize}").re
        return framed.mapping(site, [(self.source, self.block)], self.target.name, bits)[1]


def is_worth_gathering(task: GemmTask, architecture: str) -> bool:
    launches = math.prod(task.sizes[: ROWS - 2])
    if launches <= FEW_LAUNCHES or not task.results:
        return False
    each = sum(math.prod(_matrix(x, task.sizes)) for x in (task.a, task.b, task.c, task.bias) if x)
    most = ELEMENTS_PER_LAUNCH["cpu" if architecture == "cpu" else "gpu"]
    most = min(most, GATHERED_BYTES // task.a.dtype.itemsize // 4)
    return each * task.batches // launches <= most


def gathered(
    sizes: Sizes, operands: Mapping[str, Operand]
) -> tuple[Sizes, dict[str, Operand], tuple[Gather, ...]]:
    """As many trailing batch dimensions as fit become one. The outputs must be in C order."""
    inputs = [x for name, x in operands.items() if name in INPUTS]
    each = sum(math.prod(_matrix(x, sizes)) * x.dtype.itemsize for x in inputs)
    batches = sizes[:ROWS]
    first = next(d for d in range(len(sizes)) if math.prod(batches[d:]) * each <= GATHERED_BYTES)
    trailing, found, gathers = batches[first:], {}, []
    pitches = contiguous_strides(trailing, 1)
    for name, x in operands.items():
        steps, own, last = x.strides[:first], x.strides[first:ROWS], x.strides[ROWS:]
        matrix, size = _matrix(x, sizes), x.dtype.itemsize
        moving = [(s, pitch) for n, s, pitch in zip(trailing, own, pitches, strict=True) if n > 1]
        step = moving[-1][0] if moving else 0
        if 0 not in matrix and any(stride != step * pitch for stride, pitch in moving):
            # The loader may count on no more alignment than every block has.
            misalignment, bits = math.gcd(x.misalignment, *steps, 16) % 16, dtype_of(f"u{size}")
            block = Description(bits, (*trailing, *matrix), (*own, *last), misalignment)
            gathers.append(
                Gather(name, steps, block, Buffer(f"gathered_{name}", block.shape, bits))
            )
            step, *packed = contiguous_strides((1, *matrix), size)
            last = tuple(stride * (n > 1) for n, stride in zip(matrix, packed, strict=True))
            x, steps = Operand(f"gathered_{name}", x.dtype, ()), (0,) * first
        found[name] = x._replace(strides=(*steps, 0, step, *last))
    return (*batches[:first], 1, math.prod(trailing), *sizes[ROWS:]), found, tuple(gathers)


def _matrix(x: Operand, sizes: Sizes) -> Sizes:
    """The rows, columns and depth that the operand has elements for."""
    return tuple(n if step else 1 for n, step in zip(sizes[ROWS:], x.strides[ROWS:], strict=True))
