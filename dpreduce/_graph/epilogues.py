"""On a CPU, the one kernel that reads a product becomes that product's epilogue. It then gets each
tile as it is multiplied, and the product is never stored."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import code_of
from dpreduce._core.layout import contiguous_strides
from dpreduce._graph import products, stages, values
from dpreduce._graph.kernels import Feeding, Loop, Schedule, fits, planes_of
from dpreduce._graph.node import Shape
from dpreduce._graph.panels.grouping import matching_axes
from dpreduce._graph.sequence import buffers_read
from dpreduce._graph.values import TILE, Read, contents
from dpreduce._kernels.casts import computed_as, converted
from dpreduce._kernels.structs import FRAME_BUFFERS, MAP_UNIT, TILE_PITCH_BYTES
from dpreduce._plans.gemm import generated
from dpreduce._plans.gemm.planner.task import GemmTask, Operand
from dpreduce._plans.gemm.planner.tiles import tile_for_cpu
from dpreduce._plans.reduce.staged import Staged
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import OUT, Program, Site

LANES = 16  # of a generated loop, at most
# Beside a longer sum the epilogue hardly counts, and the vendor's product may be quicker.
LONGEST_SUM = 512
# A large array is gathered if it lies across the lanes, which pays only while its rows are short.
GATHERED_ROW_BYTES = 256
Stretch = list[int]  # axes that follow each other, and so are as good as one


def feeding_of(product: Loop, kernels: Sequence[Loop], fp64: bool) -> tuple[Loop, Feeding] | None:
    """The product's only reader, and how the product can feed it. None if it cannot."""
    assert product.product
    contraction, name, depth = product.product.contraction, product.written()[0], product.shape[-1]
    reader, *others = (x for x in kernels if name in buffers_read(x))
    if others or reader.is_closed or contraction.split_k or depth > LONGEST_SUM:
        return None
    found = contents(reader.numbers())
    own, *again = (x for x in found.reads if x.buffer == name)
    matches = matching_axes(own, reader, product)
    axes = {d: axis for axis, d in matches.items() if reader.shape[d] > 1}
    is_one_to_one = len(axes) == len(product.order) == len(reader.order)
    if again or not is_one_to_one or found.seam_positions or not fits(found, FRAME_BUFFERS + 2):
        return None
    factors = [_along(axes, len(reader.shape), x) for x in products.factors_of(product)]
    arrays = [*(x for x in found.reads if x != own), *(x for x, _ in reader.stores)]
    stretches = _stretches(reader, factors, arrays)
    if not (sides := _sides(reader, factors, stretches)):
        return None
    (across, lanes_factor), (down, other_factor) = sides
    batches = [x for x in stretches if x not in (across, down)]
    if len(batches) > 2 or any(_is_slow_to_gather(x, across, down) for x in arrays):
        return None
    groups = (*[[]] * (2 - len(batches)), *batches, across, down)
    sizes = (*(_size(x, reader.shape) for x in groups), depth)
    tiling = tile_for_cpu(sizes, computed_as(own.code), 1)
    parts = tiling.jobs(sizes)[1] if reader.reduction else sizes[-2]
    results = [1 if d in down else n for d, n in enumerate(reader.shape)]
    results[down[-1]] = parts
    feeding = Feeding(
        contraction,
        (lanes_factor, other_factor),
        groups,
        sizes,
        tiling,
        tuple(results),
        f"{name} = {product.product.text}",
    )
    if _needs_a_merge(reader, feeding) and not stages.can_keep(reader, math.prod(results), fp64):
        return None
    return reader, feeding


def _along(axes: Mapping[int, int], rank: int, factor: Read) -> Read:
    """The factor with a stride for each axis of the reader, and a last one for the sum. `axes`
    gives the product's axis for each of the reader's."""
    strides = (factor.strides[axes[d]] if d in axes else 0 for d in range(rank))
    return factor._replace(strides=(*strides, factor.strides[-1]))


def _size(stretch: Stretch, shape: Shape) -> int:
    return math.prod(shape[d] for d in stretch)


def _stretches(reader: Loop, factors: Sequence[Read], arrays: Sequence[Read]) -> list[Stretch]:
    found: list[Stretch] = []
    for axis in sorted(reader.order):
        pair = [found[-1][-1], axis] if found else []
        is_alike = len({d in reader.reduced_axes for d in pair}) == 1
        if is_alike and products.follow_each_other(pair, reader.shape, [*factors, *arrays]):
            found[-1].append(axis)
        else:
            found.append([axis])
    return found


def _sides(
    reader: Loop, factors: Sequence[Read], stretches: Sequence[Stretch]
) -> Sequence[tuple[Stretch, Read]] | None:
    """The axes that the lanes run across, and those that each lane goes down. With each comes the
    factor that moves along it."""
    sides: list[tuple[Stretch, Read]] = []
    for moving, still in factors, factors[::-1]:
        own = (x for x in stretches if moving.strides[x[-1]] and not still.strides[x[-1]])
        if not (longest := max(own, key=lambda x: _size(x, reader.shape), default=None)):
            return None
        sides.append((longest, moving))
    reduced = [d for d in sorted(reader.order) if d in reader.reduced_axes]

    def can_serve(across: Stretch, down: Stretch) -> bool:
        if _size(across, reader.shape) < LANES:
            return False
        if not reader.reduction:
            target = reader.stores[0][0]
            return target.strides[across[-1]] == size_of(target.code)
        return down[-1] in (reduced[-1:] if reader.reduction.request.rule.keeps_order else reduced)

    return next((x for x in (sides, sides[::-1]) if can_serve(x[0][0], x[1][0])), None)


def _is_slow_to_gather(read: Read, across: Stretch, down: Stretch) -> bool:
    step = abs(read.strides[across[-1]])
    is_large = read.is_strided and read.strides[down[-1]] != 0
    return is_large and step > GATHERED_ROW_BYTES


def _needs_a_merge(reader: Loop, feeding: Feeding) -> bool:
    return bool(reader.reduction) and feeding.results != reader.output_shape


def attach(
    schedule: Schedule, product: Loop, reader: Loop, feeding: Feeding, fp64: bool
) -> list[Loop]:
    """The kernels that replace these two."""
    *batches, across, down = feeding.groups
    order = tuple(d for stretch in (*batches, down, across) for d in stretch)
    fed, merges = replace(reader, order=order, feeding=feeding), []
    if _needs_a_merge(reader, feeding):
        fed.reduction, _, merge = stages.in_two_stages(schedule, reader, feeding.results, fp64)
        merges.append(merge)
    elif reader.reduction:
        fed.reduction = stages.staged(reader, fp64)[0]
    (own,) = (x for x in contents(reader.numbers()).reads if x.buffer in product.written())
    value, strides = computed_as(own.code), [0] * len(reader.shape)
    for stretch, step in (across, size_of(value)), (down, TILE_PITCH_BYTES):
        steps = contiguous_strides([reader.shape[d] for d in stretch], step)
        for d, stride in zip(stretch, steps, strict=True):
            strides[d] = stride
    tile = values.read_as_number(Read(TILE, value, 0, tuple(strides)))
    fed.replace_reads({own: tile if value == own.code else converted(tile, own.code)})
    return [fed, *merges]


def program_of(
    kernel: Loop, site: Site, device: Device, computed: Computed, describe: products.Describe
) -> Program:
    """`computed` is the epilogue, whose first array is the tile. A reduction writes OUT."""
    assert kernel.feeding
    feeding, reduction = kernel.feeding, kernel.reduction
    _, source = computed.walked(frozenset(range(len(kernel.shape))), (), 1, indexed=False)
    unit, places = MAP_UNIT, (0,) * len(kernel.shape)
    if reduction:
        assert isinstance(reduction.request, Staged)
        built = reduction.request.built(
            dict(zip(reduction.operands, computed.operands, strict=True))
        )
        built = built.in_planes(reduction.typed, math.prod(feeding.results))
        unit = built.unit(with_results=False)
        source = built.on_cpu(source, unit, "clear absorb stream write")
        first = planes_of(OUT, reduction.typed, feeding.results)[0][0]
        scale = size_of(first.code) if reduction.typed.fields else 1
        places = tuple(stride // scale for stride in first.strides)

    def operand(strides: Sequence[int], depth: int = 0) -> Operand:
        own = (strides[x[-1]] if x else 0 for x in feeding.groups)
        return Operand(OUT, tile.dtype, (*own, depth))

    tile = computed.arrays[0]
    a, b = (
        operand(x.strides, x.strides[-1])._replace(
            buffer=x.buffer, offset=x.offset, dtype=describe(x, (*kernel.shape, 1)).dtype
        )
        for x in feeding.factors
    )
    positions = operand(values.laid_out(kernel.shape, kernel.order, unit))
    task = GemmTask(
        *(feeding.sizes, a, b, operand(tile.strides), None, operand(places), positions),
        value=code_of(tile.dtype, ""),
        reducer="sum" if reduction else None,
        differences=feeding.contraction.differences,
    )
    arrays = list(zip(computed.names, computed.shifts, strict=True))
    plan, launch = generated.launch_of(site, device, task, feeding.tiling, source, arrays)
    return Program(plan, (launch,))
