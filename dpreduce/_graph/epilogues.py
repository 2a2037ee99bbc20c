"""The one kernel that reads a product becomes that product's epilogue. It then gets each tile as it
is multiplied, and the product is never stored.

The product's kernel reduces along what it calls columns. A CPU's lanes run across its rows, and a
GPU's lines along the columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dpreduce._core.codes import size_of
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._graph import products, stages, values
from dpreduce._graph.kernels import Feeding, Loop, Schedule, fits, planes_of
from dpreduce._graph.node import Contraction, Shape
from dpreduce._graph.panels.grouping import matching_axes
from dpreduce._graph.sequence import buffers_read
from dpreduce._graph.values import TILE, Read, contents
from dpreduce._kernels.casts import computed_as, converted
from dpreduce._kernels.structs import EPILOGUE_WORDS, FRAME_BUFFERS, MAP_UNIT, TILE_PITCH_BYTES
from dpreduce._plans.gemm import generated
from dpreduce._plans.gemm.generated import Way
from dpreduce._plans.gemm.planner.route import takes_work_groups
from dpreduce._plans.gemm.planner.task import ALIGNMENT, COLUMNS, GemmTask, Operand
from dpreduce._plans.reduce.staged import Staged
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import OUT, Program, Site

LANES = 16  # of a CPU's generated loop, at most
# A large array is gathered if it lies across those, which pays only while its rows are short.
GATHERED_ROW_BYTES = 256
Stretch = list[int]  # axes that follow each other, and so are as good as one
Side = tuple[Stretch, Read]  # with the factor that moves along it


class Feeder:
    def __init__(self, site: Site, device: Device, inputs: Mapping[str, Description]) -> None:
        self.site, self.device = site, device
        # A GPU's kernel reads its factors as they lie, and a panel's do not say whose they are.
        self.are_plain = all(x.aligned and x.dtype.isnative for x in inputs.values())

    def feeding_of(self, product: Loop, kernels: Sequence[Loop]) -> tuple[Loop, Feeding] | None:
        """The product's only reader, and how the product can feed it. None if it cannot."""
        assert product.product
        contraction, name = product.product.contraction, product.written()[0]
        reader, *others = (x for x in kernels if name in buffers_read(x))
        if others or reader.is_closed or reader.phases:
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
        on_gpu = self._takes_work_groups(contraction)
        sides = _sides(reader, factors, stretches)
        if not sides or not (turned := (_for_gpu if on_gpu else _for_cpu)(reader, sides, arrays)):
            return None
        (rows, first), (columns, second) = turned
        batches = [x for x in stretches if x not in (rows, columns)]
        groups = (*[[]] * (2 - len(batches)), *batches, rows, columns)
        sizes = (*(_size(x, reader.shape) for x in groups), product.shape[-1])
        task = _task_of(sizes, groups, (first, second), contraction)
        if len(batches) > 2 or not (way := self._way(task, reader, contraction, on_gpu)):
            return None
        results = [1 if d in columns else n for d, n in enumerate(reader.shape)]
        results[columns[-1]] = way.tiling.jobs(sizes)[1] if reader.reduction else sizes[COLUMNS]
        text = f"{name} = {product.product.text}"
        feeding = Feeding(contraction, (first, second), groups, sizes, way, tuple(results), text)
        has_room = not _needs_a_merge(reader, feeding) or stages.can_keep(
            reader, math.prod(results), self.device.fp64
        )
        return (reader, feeding) if has_room else None

    def _takes_work_groups(self, contraction: Contraction) -> bool:
        backend, _, options = self.site
        return takes_work_groups(backend, self.device, options, contraction.split_k)

    def _way(
        self, task: GemmTask, reader: Loop, contraction: Contraction, on_gpu: bool
    ) -> Way | None:
        device, options = self.device, self.site.options
        if not on_gpu:
            is_forced = options.finish or options.matrix_unit
            return None if is_forced else generated.way_on_cpu(task, contraction.split_k)
        if reader.reduction:
            staged, request = stages.staged(reader, device.fp64)
            built = request.built({role: x.number for role, x in staged.operands.items()})
            is_too_large = built.words(with_results=False) > EPILOGUE_WORDS
            # An item's columns lie apart, so it cannot keep the elements in their order.
            if is_too_large or not built.operator.monoid.is_commutative:
                return None
        if contraction.distrusts_matrix_unit:
            device = device._replace(matrix_unit=None)
        way = generated.way_on_gpu(self.site, device, task, contraction.split_k, contraction.vendor)
        return way if self.are_plain else None


def _task_of(
    sizes: Shape, groups: Sequence[Sequence[int]], factors: Sequence[Read], contraction: Contraction
) -> GemmTask:
    """The bare product, with stand-ins for its output and its numbering."""
    a, b = (
        Operand(x.buffer, dtype_of(x.code), _by_group(groups, x.strides, x.strides[-1]), x.offset)
        for x in factors
    )
    value = computed_as(factors[0].code)
    nowhere = Operand(OUT, dtype_of(value), (0,) * len(sizes))
    return GemmTask(
        sizes, a, b, None, None, nowhere, nowhere, value, differences=contraction.differences
    )


def _by_group(groups: Sequence[Sequence[int]], strides: Sequence[int], depth: int = 0) -> Shape:
    return *(strides[x[-1]] if x else 0 for x in groups), depth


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


def _sides(reader: Loop, factors: Sequence[Read], stretches: Sequence[Stretch]) -> list[Side]:
    """One for each factor, or none at all."""
    sides: list[Side] = []
    for moving, still in factors, factors[::-1]:
        own = (x for x in stretches if moving.strides[x[-1]] and not still.strides[x[-1]])
        if not (longest := max(own, key=lambda x: _size(x, reader.shape), default=None)):
            return []
        sides.append((longest, moving))
    return sides


def _for_cpu(reader: Loop, sides: list[Side], arrays: Sequence[Read]) -> list[Side] | None:
    """The sides as rows and columns."""
    reduced = [d for d in sorted(reader.order) if d in reader.reduced_axes]

    def can_serve(rows: Stretch, columns: Stretch) -> bool:
        if _size(rows, reader.shape) < LANES:
            return False
        if not reader.reduction:
            target = reader.stores[0][0]
            return target.strides[rows[-1]] == size_of(target.code)
        return columns[-1] in (
            reduced[-1:] if reader.reduction.request.rule.keeps_order else reduced
        )

    found = next((x for x in (sides, sides[::-1]) if can_serve(x[0][0], x[1][0])), None)
    is_slow = found and any(_is_slow_to_gather(x, found[0][0], found[1][0]) for x in arrays)
    return None if is_slow else found


def _is_slow_to_gather(read: Read, rows: Stretch, columns: Stretch) -> bool:
    step = abs(read.strides[rows[-1]])
    is_large = read.is_strided and read.strides[columns[-1]] != 0
    return is_large and step > GATHERED_ROW_BYTES


def _for_gpu(reader: Loop, sides: list[Side], arrays: Sequence[Read]) -> list[Side] | None:
    """The sides as rows and columns. Large arrays should lie along the columns. Otherwise the
    longer side goes there, which leaves fewer states to merge."""

    def merit(turned: list[Side]) -> tuple[int, int]:
        (rows, _), (columns, _) = turned
        along = sum(0 < abs(x.strides[columns[-1]]) < abs(x.strides[rows[-1]]) for x in arrays)
        return along, _size(columns, reader.shape)

    reducible = reader.reduced_axes or reader.order
    return max(
        (x for x in (sides, sides[::-1]) if x[1][0][-1] in reducible), key=merit, default=None
    )


def _needs_a_merge(reader: Loop, feeding: Feeding) -> bool:
    return bool(reader.reduction) and feeding.results != reader.output_shape


def attach(
    schedule: Schedule, product: Loop, reader: Loop, feeding: Feeding, fp64: bool
) -> list[Loop]:
    """The kernels that replace these two."""
    *batches, rows, columns = feeding.groups
    inner = (rows, columns) if feeding.way.work_groups else (columns, rows)
    order = tuple(d for stretch in (*batches, *inner) for d in stretch)
    fed, merges = replace(reader, order=order, feeding=feeding), []
    if _needs_a_merge(reader, feeding):
        fed.reduction, _, merge = stages.in_two_stages(schedule, reader, feeding.results, fp64)
        merges.append(merge)
    elif reader.reduction:
        fed.reduction = stages.staged(reader, fp64)[0]
    (own,) = (x for x in contents(reader.numbers()).reads if x.buffer in product.written())
    # The strides are those of a CPU's tile. A GPU's lies in registers.
    value, strides = computed_as(own.code), [0] * len(reader.shape)
    for stretch, step in (rows, size_of(value)), (columns, TILE_PITCH_BYTES):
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
    on_gpu = feeding.way.work_groups  # whose positions count samples, and not bytes
    unit, places = 1 if on_gpu else MAP_UNIT, (0,) * len(kernel.shape)
    if reduction:
        assert isinstance(reduction.request, Staged)
        built = reduction.request.built(
            dict(zip(reduction.operands, computed.operands, strict=True))
        )
        built = built.in_planes(reduction.typed, math.prod(feeding.results))
        if on_gpu:
            source = built.on_gpu(source, EPILOGUE_WORDS)
        else:
            unit = built.unit(with_results=False)
            source = built.on_cpu(source, unit, "clear absorb stream write")
        first = planes_of(OUT, reduction.typed, feeding.results)[0][0]
        scale = size_of(first.code) if reduction.typed.fields else 1
        places = tuple(stride // scale for stride in first.strides)

    def as_it_lies(factor: Operand, read: Read) -> Operand:
        found = describe(read, (*kernel.shape, 1))
        # A product can use an alignment of 32 bytes, but the graph knows of only 16.
        start = (found.misalignment or 16) - read.offset
        return factor._replace(dtype=found.dtype, misalignment=start % ALIGNMENT)

    def placed(strides: Sequence[int]) -> Operand:
        return task.out._replace(strides=_by_group(feeding.groups, strides))

    task = _task_of(feeding.sizes, feeding.groups, feeding.factors, feeding.contraction)
    assert task.b
    task = task._replace(
        a=as_it_lies(task.a, feeding.factors[0]),
        b=as_it_lies(task.b, feeding.factors[1]),
        c=placed(computed.arrays[0].strides),
        out=placed(places),
        numbering=placed(values.laid_out(kernel.shape, kernel.order, unit)),
        reducer="sum" if reduction else None,
    )
    arrays = list(zip(computed.names, computed.shifts, strict=True))
    plan, launch = generated.launch_of(site, device, task, feeding.way, source, arrays)
    return Program(plan, (launch,))
