"""The three kinds of launch that a product is made of."""

from dpreduce._core.codes import Types
from dpreduce._core.devices import ARCHITECTURES, MAX_GROUP_SIZE
from dpreduce._core.layout import Description
from dpreduce._core.plan import Plan
from dpreduce._kernels import matrix_shapes
from dpreduce._kernels.catalogue import MIXED, kernel_name
from dpreduce._kernels.dispatch import Dispatch
from dpreduce._plans.gemm import vendor
from dpreduce._plans.gemm.planner.task import COLUMNS, DEPTH, ROWS, GemmTask, Operand, Sizes
from dpreduce._plans.gemm.planner.tiles import Tiling
from dpreduce._plans.gemm.problem import Writes, pack, pack_scalars
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.shared.reducing import Part, reducing
from dpreduce._runtime.program import Launch, LibraryKernel, Site, bound

_RULES = {"sum": rules.SUM, "prod": rules.PROD, "max": rules.MAX, "min": rules.MIN}


def element_of(block: GemmTask, kind: str) -> str:
    """Apart from those for matrix units, a kernel for float16 serves bfloat16 too."""
    return block.a.code if kind in matrix_shapes.KINDS else f"f{block.a.dtype.itemsize}"


def items_per_unit(tiling: Tiling) -> int:
    """That a product's registers must leave room for, on an NVIDIA GPU."""
    if tiling.matrix:
        return tiling.matrix.groups_per_unit * MAX_GROUP_SIZE
    return ARCHITECTURES["nvidia"].heavy_items_per_unit


def kernel_for(site: Site, work_groups: bool, block: GemmTask, kind: str) -> str:
    element = element_of(block, kind)
    if kind == "merge":
        element = block.value
    elif not work_groups or not block.plain(site.backend):
        element = MIXED
    return kernel_name("gemm", Types(element, block.value), kind)


def kernel_launch(
    site: Site,
    work_groups: bool,
    kind: str,
    block: GemmTask,
    tiling: Tiling,
    *,
    length: int = 1,
    writes: Writes = Writes.RESULTS,
    barrier: str = "none",
    unit: str | None = None,
) -> Launch:
    named = barrier == "named"
    # A kernel's every pointer must be valid, so the output stands in for an absent operand.
    operands = [x or block.out for x in (block.a, block.b, block.c, block.bias, block.out)]
    dispatch = Dispatch(
        kernel_for(site, work_groups, block, kind),
        tuple(x.offset for x in operands),
        pack(block, tiling, length=length, writes=writes, named=named, work_groups=work_groups),
        MAX_GROUP_SIZE if work_groups else None,
        named_barriers=named,
        items_per_unit=items_per_unit(tiling) if block.b else None,
        matrix_unit=unit,
    )
    unscaled = None if block.scaled or block.c else pack_scalars(block.value, 1, 0)
    return bound(site, dispatch, tuple(x.buffer for x in operands), unscaled)


def reduction_launches(
    site: Site, combiner: str, sizes: Sizes, source: Operand, target: Operand
) -> tuple[list[Launch], Plan]:
    """Combines along the depth, with the kernels of dpreduce.sum and its kin."""

    def part(x: Operand, rank: int) -> Part:
        misalignment = (x.misalignment + x.offset) % 16
        return (
            x.buffer,
            x.offset,
            Description(x.dtype, sizes[:rank], x.strides[:rank], misalignment),
        )

    request = ReduceRequest(_RULES[combiner], DEPTH)
    return reducing(site, request, part(source, len(sizes)), part(target, len(sizes) - 1))


def vendor_launch(block: GemmTask, target: Operand) -> Launch:
    assert block.b is not None
    matrices = (block.a, ROWS, DEPTH), (block.b, DEPTH, COLUMNS), (target, ROWS, COLUMNS)
    layouts = tuple(
        (x.dtype, *_matrix(x, block.sizes, down, across)) for x, down, across in matrices
    )
    operands = tuple((x.buffer, x.offset) for x, _, _ in matrices)
    return Launch(LibraryKernel(vendor.multiply, layouts), operands)


def _matrix(x: Operand, sizes: Sizes, down: int, across: int) -> tuple[Sizes, Sizes]:
    """Its shape and strides, with those of a single row or column made acceptable to BLAS."""
    shape, size = (sizes[down], sizes[across]), x.dtype.itemsize
    first, second = x.strides[down], x.strides[across]
    if shape == (1, 1):
        return shape, (size, size)
    if shape[0] == 1:
        first = shape[1] * size if second == size else size
    elif shape[1] == 1:
        second = shape[0] * size if first == size else size
    return shape, (first, second)
