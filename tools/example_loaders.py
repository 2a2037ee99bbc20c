"""Loaders to try the shipped bitcode with, as no call is at hand."""

from dpreduce._algorithms.reduce import terms
from dpreduce._core.codes import size_of
from dpreduce._core.layout import Dim, as_one_array, in_memory_order
from dpreduce._kernels import expression, loader
from dpreduce._kernels.catalogue import MAP, SUB_GROUP_SIZES, Kernel, most_columns
from dpreduce._kernels.images import kernel_image
from dpreduce._kernels.loader import Input, Loader, Phase, Source
from dpreduce._kernels.maths.exponential import exp
from dpreduce._kernels.maths.trigonometry import sin
from dpreduce._kernels.operators import OPERATORS


def example_loader(target: str, kernel: Kernel, *, awkward: bool = False) -> Loader:
    """Of a masked matrix. An awkward one is strided and unaligned, and its mask is one row."""
    row, value = OPERATORS[kernel.operator], kernel.types.value
    code = f"c{2 * size_of(value)}" if row.complex else value
    size, along = size_of(code), kernel.kind == "parallel"
    strides = [(999 * size, 3 * size), (0, 1)] if awkward else [(64 * size, size), (64, 1)]
    layout = in_memory_order(
        (32, 64), strides, frozenset({int(along)}), [8], item_size=size, indexed=row.indexed
    )
    packed, dims = as_one_array(layout, size_of(value))
    elements, mask = [expression.element(0, code)], expression.element(1, "b1").re
    parts = terms.parts_of(terms.value, elements, mask, row, value, skips_nan=False)
    source = Source(parts, (0,), (Input(code, False, awkward), Input("b1", False, 0)), dims)
    if target == "simd":
        return loader.for_cpu(source)[0]
    columns = most_columns(*kernel[:2], SUB_GROUP_SIZES["spirv" if target == "xe" else target])
    across = None if along else packed.kept[0]
    return loader.for_gpu(source, packed.reduced[0], across, 1 if awkward else columns)[0]


def example_map(target: str, kernel: Kernel, *, awkward: bool = False) -> Loader:
    """On a GPU it is a softmax. An awkward one adds a sine, which calls a function of its own."""
    code, size = kernel.types.value, size_of(kernel.types.value)
    x = expression.element(0, code).re * expression.scalar(0, code)
    phases: tuple[Phase, ...] = ()
    if target != "simd":
        shifted = exp(x - expression.row_total(0, code))
        phases, x = (Phase(False, x), Phase(True, shifted)), shifted / expression.row_total(1, code)
    dims = [Dim(64, size * (1 + 2 * awkward), 0, (size,)), Dim(32, 1000 * size, 0, (64 * size,))]
    inputs = Input(code, False, awkward), Input(code, False, 0)
    source = Source((), (), inputs, tuple(dims), ((sin(x) if awkward else x,),), 1)
    if target == "simd":
        return loader.for_cpu(source)[0]
    return loader.for_gpu_map(source, 64)[0]._replace(phases=phases)


def example_image(target: str, name: str, *, awkward: bool = False) -> bytes:
    kernel = Kernel.named(name)
    make = example_map if kernel.operator == MAP else example_loader
    own = make(target, kernel, awkward=awkward) if kernel.is_linked else None
    return kernel_image(target, name, own)


def module_names(shipped: list[str]) -> list[str]:
    """As TARGET/KERNEL. The bitcode of a cooperative kernel serves "xe" as well."""
    named = [
        x.replace("spirv/", "xe/")
        for x in shipped
        if x.startswith("spirv/") and x.endswith("_cooperative")
    ]
    return sorted({*shipped, *named})
