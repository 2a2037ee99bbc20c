"""Loaders to try the shipped bitcode with, as no call is at hand."""

import math
import os
import re

from dpreduce._core.codes import size_of
from dpreduce._core.layout import Dim, as_one_array, in_memory_order
from dpreduce._core.plan import ceil_div
from dpreduce._kernels import expression, framed_catalogue, loader
from dpreduce._kernels.casts import computed_as
from dpreduce._kernels.catalogue import (
    MAP,
    SUB_GROUP_SIZES,
    Kernel,
    generated_columns,
    most_columns,
    words_of,
)
from dpreduce._kernels.disk_cache import OFF_SWITCH
from dpreduce._kernels.expression import Number
from dpreduce._kernels.framed_catalogue import GROUPED
from dpreduce._kernels.generated.monoid import EARLY, LATE, leaves
from dpreduce._kernels.held_rows import held_samples
from dpreduce._kernels.images import kernel_image
from dpreduce._kernels.loader import POSITION, Frame, Input, Loader, Phase, Seam, Source, Tile
from dpreduce._kernels.maths.error_function import erf, erfc
from dpreduce._kernels.maths.exponential import exp
from dpreduce._kernels.maths.trigonometry import sin
from dpreduce._kernels.operators import OPERATORS, Traits
from dpreduce._kernels.structs import EPILOGUE_WORDS, STEPS, TEAM_DEPTH, member
from dpreduce._monoids.combined import Written
from dpreduce._plans.reduce import generating, terms
from dpreduce._plans.reduce.generated_kernel import gpu_batch
from dpreduce._plans.shared.top_plan import TopTask

KEPT = 10  # of each row of a product


def rolled(source: Source) -> Source:
    """Gives a source's first array a seam across its lines. Its second becomes their positions."""
    mask, positions = expression.element(1, "b1").re, expression.element(1, "i8").re
    return source._replace(
        parts=expression.substituted(source.parts, {mask: expression.cast(positions, "i4") > 9}),
        inputs=(source.inputs[0], Input(POSITION, False, 0), *source.inputs[2:]),
        scalars=2,
        seams=(Seam(0, 1, 0, 1),),
    )


def masked(source: Source, row: Traits, code: str) -> Source:
    """With the samples of a compiled operator. The source's second array is the mask."""
    elements, mask = [expression.element(0, code)], expression.element(1, "b1").re
    weight = expression.constant(1, code)
    parts = terms.parts_of(terms.value, elements, mask, row, code, weight, skips_nan=False)
    return source._replace(parts=parts)


def example_operator(kernel: Kernel, code: str) -> generating.Built:
    """Affine maps with one gain and one number of the caller's. They fill a GPU's state."""
    codes, numbers = [code] * (words_of(kernel) or 3), generating.Numbers()
    (gain, *early), (factor, *late) = leaves(EARLY, codes), leaves(LATE, codes)
    levels = (x * factor + y for x, y in zip(early, late, strict=True))
    merge = expression.at_most(gain * factor, numbers(99, code)), *levels
    start = tuple(expression.constant(k == 0, code) for k in range(len(codes)))
    x, mask = expression.element(0, code).re, expression.element(1, "b1").re
    parts = tuple(expression.select(mask, x + k, none) for k, none in enumerate(start))
    whole = generating.Lowered(
        Written(start, merge, commutes=False),
        parts,
        start,
        tuple,
        lambda state: [(code, Number(field)) for field in state],
    )
    min_count = 1 if kernel.kind == framed_catalogue.WINDOWS else None
    shared = generating.Pass({}, expression.constant(0, "i8"), math.inf, numbers, min_count)
    return generating.built(whole, shared).placed([1 << 20 << k for k in range(len(codes))])


def generated(source: Source, kernel: Kernel, built: generating.Built, batch: int = 0) -> Source:
    if words := words_of(kernel):
        return built.on_gpu(source, words, batch)
    lacking = ["blank"] * (not built.operator.neutral)
    steps = (x for x in STEPS if x not in lacking)
    return built.on_cpu(source, size_of(kernel.types.value), " ".join(steps))


def _element_of(kernel: Kernel) -> str:
    """A kernel of wide words must not need float64."""
    code = framed_catalogue.sample_code(kernel)
    if framed_catalogue.is_product(kernel):
        return computed_as(code)
    return {"u4": "f4", "u8": "i8"}[code] if kernel.is_generated else code


def example_loader(target: str, kernel: Kernel, *, awkward: bool = False) -> Loader:
    """The loader of a masked matrix. An awkward one is strided, unaligned and rolled."""
    row, code = OPERATORS.get(kernel.operator), _element_of(kernel)
    size, along, indexed = size_of(code), kernel.kind == "parallel", bool(row and row.indexed)
    strides = [(999 * size, 3 * size), (0, 1)] if awkward else [(64 * size, size), (64, 1)]
    layout = in_memory_order(
        (32, 64), strides, frozenset({int(along)}), [8], item_size=size, indexed=indexed
    )
    packed, dims = as_one_array(layout, size)
    source = Source((), (0,), (Input(code, False, awkward), Input("b1", False, 0)), dims)
    lanes = SUB_GROUP_SIZES["ptx" if target == "ptx" else "spirv"]
    if row:
        source, columns = masked(source, row, code), most_columns(*kernel[:2], lanes)
    else:
        built = example_operator(kernel, code)
        columns = generated_columns(words_of(kernel) or 1, lanes)
        batch = gpu_batch(built, source, 1 if along else columns, lanes)
        source = generated(source, kernel, built, batch)
    source = rolled(source) if awkward else source
    if target == "simd":
        return loader.for_cpu(source)[0]
    across = None if along else packed.kept[0]
    return loader.for_gpu(source, packed.reduced[0], across, columns, is_dense=not awkward)[0]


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
    own = loader.for_gpu_map(source, 64)[0]._replace(phases=phases)
    lanes = SUB_GROUP_SIZES["ptx" if target == "ptx" else "spirv"]
    return own if awkward else own._replace(held=held_samples(own, lanes))


def example_update(target: str, kernel: Kernel, *, awkward: bool = False) -> Loader:
    """Adds a function of a rolled matrix and of its positions to a strided view, in place. An
    awkward one has short lines."""
    code, size = kernel.types.value, size_of(kernel.types.value)
    x, position, old = (expression.element(k, own).re for k, own in enumerate([code, "i8", code]))
    value = old + (erfc if awkward else erf)(x) * expression.cast(
        expression.cast(position, "i4"), code
    )
    line = Dim(3 if awkward else 64, size, 0, (1, 2 * size, 2 * size))
    dims = line, Dim(32, 1000 * size, 0, (0, 200 * size, 200 * size))
    source = rolled(Source((), (), (Input(code, False, 0),) * 4, dims, ((value,),)))
    if target == "simd":
        return loader.for_cpu(source)[0]._replace(in_place=True)
    return loader.for_gpu_flat_map(source)[0]


def example_frame(target: str, kernel: Kernel, variant: str, *, awkward: bool = False) -> Loader:
    """A matrix's loader, with a mask if it goes to an operator. An awkward one is also rolled."""
    code, row = _element_of(kernel), GROUPED.get(kernel.operator)
    size, parts = size_of(code), expression.element(0, code).parts
    dims = Dim(64, size * (1 + 2 * awkward), 0, (1,)), Dim(32, 1000 * size, 0, (64,))
    source = Source(parts, (0,), (Input(code, False, awkward), Input("b1", False, 0)), dims)
    is_gpus_product = framed_catalogue.is_product(kernel) and target != "simd"
    if is_gpus_product:  # its first array is the product, which no layout can make awkward
        source = source._replace(inputs=(Input(code, False, 0), source.inputs[1]))
    if variant == "keeps_least":
        source = source._replace(parts=(TopTask(code, code, 1, 1, 1, False).key,))
    elif variant == "reduces" and is_gpus_product:
        source = example_operator(kernel, code).on_gpu(source, EPILOGUE_WORDS)
    elif variant == "stores":
        source = source._replace(
            parts=(), stores=(parts,), inputs=(*source.inputs, source.inputs[0])
        )
        source = source._replace(dims=tuple(x._replace(others=(*x.others, x.stride)) for x in dims))
    elif kernel.is_generated or variant == "reduces":
        source = generated(source, kernel, example_operator(kernel, code))
    elif row:
        source, present = masked(source, row, code), expression.element(1, "b1").re
        if kernel.kind == framed_catalogue.WINDOWS:
            source = source._replace(parts=(*source.parts, expression.cast(present, code)))
    work, variants, _ = framed_catalogue.work_of(kernel)
    frame = Frame(member(variants, variant) if variants else 0, work.size)
    if is_gpus_product:
        lanes = SUB_GROUP_SIZES["ptx" if target == "ptx" else "spirv"]
        width, sharers = framed_catalogue.seating_of(kernel.kind, lanes)
        tile = Tile(awkward, TEAM_DEPTH, ceil_div(KEPT, sharers))
        return loader.for_gpu_tiles(source, 64, width, tile)[0]._replace(frame=frame)
    make = loader.for_cpu if target == "simd" else loader.for_gpu_samples
    return make(rolled(source) if awkward else source)[0]._replace(frame=frame)


def example_image(target: str, name: str, *, awkward: bool = False) -> bytes:
    name, _, variant = name.partition("@")
    kernel, own = Kernel.named(name), None
    if framed_catalogue.is_framed(kernel):
        own = example_frame(target, kernel, variant, awkward=awkward)
    elif variant == "update":
        own = example_update(target, kernel, awkward=awkward)
    elif kernel.is_linked:
        make = example_map if kernel.operator == MAP else example_loader
        own = make(target, kernel, awkward=awkward)._replace(in_blocks=variant == "blocks")
    if own and target == "ptx":
        own = own._replace(has_inverses=True)
    return kernel_image(target, name, own)


def bypass_disk_cache() -> None:
    """The checks are of the link itself, and their modules would fill the user's cache. Call this
    before any thread starts: a program that is launched while the environment changes may fail."""
    os.environ[OFF_SWITCH] = "1"


def variants_of(target: str, kernel: Kernel) -> list[str]:
    """The variants of a linked kernel that differ in their code."""
    on_cpu = target == "simd"
    if kernel.operator == MAP:
        return ["softmax", "update"]
    if framed_catalogue.is_product(kernel):
        has_one_team = not on_cpu and not kernel.kind.endswith(("teams2", "teams4", "matrix2"))
        return ["stores", "reduces", *["keeps_least"] * has_one_team]
    if not on_cpu and kernel.is_linked and kernel.name.endswith("_f4_perpendicular"):
        return ["rows", "blocks"]
    if kernel.kind == framed_catalogue.RANKS:
        return ["held", "radix", *["held_across"] * on_cpu]
    if kernel.kind == framed_catalogue.LISTS:
        return ["along", "across"] if on_cpu else ["short_lists", "long_lists"]
    if kernel.kind in framed_catalogue.RUNNING:
        return _running_variants(kernel, on_cpu)
    if kernel.kind != framed_catalogue.GROUPS:
        return []
    if on_cpu:
        return ["tables", "segments", "column_tables", "column_segments"]
    has_more = kernel.operator in ("sum", "generated2")
    row = GROUPED.get(kernel.operator)
    atomic = (row and row.atomic) or kernel.name == "average_loaded_f4_groups"
    return ["tables", "sorted", *["atomics"] * bool(atomic), *["segments"] * has_more]


def _running_variants(kernel: Kernel, on_cpu: bool) -> list[str]:
    reduces = kernel.is_generated and kernel.kind == framed_catalogue.SCANS
    if on_cpu:
        return ["across", "along", *["by_rows"] * reduces]
    if not kernel.is_generated:
        return ["across", "dense_along", *["plain_across", "along"] * (kernel.operator == "sum")]
    rarer = ["plain_along", *["total_across", "total_along", "total_dense"] * reduces]
    return ["plain_across", "dense_along", *rarer * (words_of(kernel) == 2)]


def module_names(shipped: list[str]) -> list[str]:
    """As TARGET/KERNEL, or TARGET/KERNEL@VARIANT. The bitcode of a kernel with several teams serves
    "xe" as well."""
    named, cooperating = [], ("_cooperative", "_teams2", "_teams4")
    shared = (x for x in shipped if re.match("spirv/.*_loaded_", x) and x.endswith(cooperating))
    for name in *shipped, *(x.replace("spirv/", "xe/") for x in shared):
        target, kernel = name.split("/")
        named += [f"{name}@{x}" for x in variants_of(target, Kernel.named(kernel))] or [name]
    return sorted(set(named))
