"""The three kinds of step that a call is made of. Each finds its arrays by name when it runs."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from dpreduce._algorithms.gemm import vendor
from dpreduce._algorithms.gemm.planner.task import COLUMNS, DEPTH, ROWS, GemmTask, Operand, Sizes
from dpreduce._algorithms.gemm.planner.tiles import Tiling
from dpreduce._algorithms.gemm.problem import Writes, pack, pack_scalars
from dpreduce._algorithms.reduce import rules
from dpreduce._algorithms.reduce.prepare import Description, Request, prepare
from dpreduce._arrays.base import View
from dpreduce._backends import GemmKernel, load_backend
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._kernels.catalogue import MIXED, Types, kernel_name

# Takes the call's arrays, and its packed alpha and beta.
Step = Callable[[Mapping[str, View], bytes], None]
_RULES = {"sum": rules.SUM, "prod": rules.PROD, "max": rules.MAX, "min": rules.MIN}


@dataclass(frozen=True)
class Site:
    """Where a call runs."""

    backend: str
    place: Hashable
    options: Options
    work_groups: bool


def kernel_for(site: Site, block: GemmTask, kind: str) -> str:
    element = f"f{block.a.dtype.itemsize}"
    if kind == "merge":
        element = block.value
    elif not site.work_groups or not block.plain(site.backend):
        element = MIXED
    return kernel_name("gemm", Types(element, block.value), kind)


def kernel_step(
    site: Site,
    kind: str,
    block: GemmTask,
    tiling: Tiling,
    *,
    length: int = 1,
    writes: Writes = Writes.RESULTS,
    barrier: str = "none",
) -> Step:
    named, one_pass = barrier == "named", not site.work_groups
    kernel = GemmKernel(
        kernel_for(site, block, kind),
        site.work_groups,
        barrier,
        pack(block, tiling, length=length, writes=writes, named=named, one_pass=one_pass),
        multiplies=block.b is not None,
    )
    launch = load_backend(site.backend).prepare_gemm(kernel, site.place, site.options)
    # A kernel's every pointer must be valid, so the output stands in for an absent operand.
    operands = [x or block.out for x in (block.a, block.b, block.c, block.bias, block.out)]
    unscaled = None if block.scaled or block.c else pack_scalars(block.value, 1, 0)

    def step(arrays: Mapping[str, View], scalars: bytes) -> None:
        views = [arrays[x.buffer] for x in operands]
        addresses = [view.address + x.offset for view, x in zip(views, operands, strict=True)]
        launch(views, addresses, unscaled or scalars)

    return step


def reduction_step(
    site: Site, combiner: str, sizes: Sizes, source: Operand, target: Operand
) -> tuple[Step, Plan]:
    """Combines along the depth, with the kernels of dpreduce.sum and its kin."""

    def described(x: Operand, rank: int) -> Description:
        return Description(
            x.dtype, sizes[:rank], x.strides[:rank], (x.misalignment + x.offset) % 16
        )

    request = Request(_RULES[combiner], DEPTH, None, False, 0.0, site.options)
    into = described(target, len(sizes) - 1)
    prepared = prepare(
        request, site.backend, site.place, described(source, len(sizes)), into, False
    )
    launch = prepared.launch
    assert prepared.writes_out

    def step(arrays: Mapping[str, View], scalars: bytes) -> None:
        if launch:
            launch(
                arrays[source.buffer].part(source.offset, sizes, source.strides),
                arrays[target.buffer].part(target.offset, into.shape, into.strides),
                None,
                None,
            )

    return step, prepared.plan


def vendor_step(block: GemmTask, target: Operand) -> Step:
    assert block.b is not None
    matrices = [
        (x, _matrix(x, block.sizes, down, across))
        for x, down, across in (
            (block.a, ROWS, DEPTH),
            (block.b, DEPTH, COLUMNS),
            (target, ROWS, COLUMNS),
        )
    ]

    def step(arrays: Mapping[str, View], scalars: bytes) -> None:
        vendor.multiply(*[arrays[x.buffer].part(x.offset, *layout) for x, layout in matrices])

    return step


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
