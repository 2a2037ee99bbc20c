"""A GPU's product whose epilogue keeps the best values of each row: see gemm/least_keys.hpp."""

from collections.abc import Mapping
from dataclasses import replace

from dpreduce._core.devices import Device
from dpreduce._core.dtypes import BYTE, dtype_of
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._core.plan import ceil_div
from dpreduce._kernels import expression as ex
from dpreduce._kernels import structs
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.loader import Source
from dpreduce._plans.gemm import generated
from dpreduce._plans.gemm.checks import INDEX, Arguments, check
from dpreduce._plans.gemm.generated import Least, Way
from dpreduce._plans.gemm.planner.route import takes_work_groups
from dpreduce._plans.gemm.planner.task import DEPTH, ROWS, GemmTask, Operand
from dpreduce._plans.gemm.planner.tiles import (
    LARGEST_JOB,
    group_tile,
    resident_groups,
    tiles_per_job,
)
from dpreduce._plans.gemm.planner.vendor import Vendor
from dpreduce._plans.gemm.prepare import GemmRequest
from dpreduce._plans.shared import framed, keys, top_plan
from dpreduce._plans.shared.top_plan import TopTask
from dpreduce._runtime.program import OUT, Buffer, Program, Site

LISTS, INDICES = "lists", "indices"
ALPHA, BETA = range(2)  # of the call's scalars
MOST_LIST_BYTES = 16 << 20
# By the size of an element: the depth from which the vendor may make up for a search of its panels.
VENDOR_DEPTHS = {2: 128, 4: 1024, 8: 128}


def program_of(
    site: Site, request: GemmRequest, inputs: Mapping[str, Description], axis: int, wanted: TopTask
) -> Program | None:
    """It writes OUT and INDICES, with a row for each slice. None if the product needs panels."""
    device, arguments = site.device(), request.arguments
    if not takes_work_groups(site.backend, device, site.options, arguments.split_k):
        return None
    if request.distrusts_matrix_unit:
        device = device._replace(matrix_unit=None)
    task = check(arguments._replace(reducer="argmax", axis=axis), inputs, False).task
    is_deep = task.sizes[DEPTH] >= VENDOR_DEPTHS[task.a.dtype.itemsize]
    way = _way(site, device, task, arguments, request.vendor if is_deep else None, wanted.k)
    if not way:
        return None
    pieces = way.tiling.jobs(task.sizes)[1]
    merging = top_plan.plan_top(wanted, device, True, pieces=pieces)
    top = structs.TOP_WORK.pack(**merging.fields, finishes=pieces == 1)
    source, names = _source(task, wanted)
    plan, launch = generated.launch_of(
        site,
        device,
        _with_places(task, pieces),
        way,
        source,
        [(name, 0) for name in names],
        Least(wanted.k, top, INDICES if pieces == 1 else LISTS),
    )
    launches, scratch = [launch._replace(scalars=(ALPHA, BETA))], []
    if pieces > 1:
        scratch.append(Buffer(LISTS, (merging.scratch_bytes,), BYTE))
        # A merge reads no elements, but its kernel has a loader.
        nothing = Description(dtype_of(task.value), (1,), (0,), 0)
        unread = framed.source_of([nothing], [0], (wanted.key,))
        merges = merging._replace(stages=merging.stages[1:])
        buffers = framed.Buffers(OUT, None, LISTS, INDICES)
        launches.append(framed.framed_launch(site, merges, unread, [LISTS], buffers))
    plan = replace(
        plan,
        finish="two_pass" if scratch else "none",
        scratch_bytes=sum(x.nbytes for x in scratch),
        why=f"dpreduce's own kernel keeps each row's best {wanted.k} as the tiles pass",
    )
    return Program(plan, tuple(launches), (), tuple(scratch))


def _way(
    site: Site, device: Device, task: GemmTask, arguments: Arguments, vendor: Vendor | None, k: int
) -> Way | None:
    options, split_k = site.options, arguments.split_k
    way = generated.way_on_gpu(site, device, task, split_k, vendor)
    if way and way.tiling.teams > 1 and not (split_k or options.strategy or options.barrier):
        one_team = site._replace(options=options._replace(strategy="work_group"))
        way = generated.way_on_gpu(one_team, device, task, None, None)
    if not way or way.tiling.teams > 1 or len(task.sizes) > 5:
        return None
    if k > min(structs.MOST_KEPT, structs.MOST_SLOTS * way.seating(device).sharers):
        return None
    tiling, (rows, columns, _) = way.tiling, task.sizes[ROWS:]
    side = tiling.matrix.columns if tiling.matrix else group_tile(device, task.value, 1)[1]
    across, strips = ceil_div(columns, side), task.batches * ceil_div(rows, tiling.rows)
    # Each job starts with empty lists, and most keys enter during its first tiles.
    run = tiles_per_job(strips, across, resident_groups(device, tiling.matrix), start=k / 2)
    most_pieces = max(MOST_LIST_BYTES // (task.results * (k + 1) * structs.ENTRY_BYTES), 1)
    run = min(max(run, ceil_div(across, most_pieces)), LARGEST_JOB // side)
    return way._replace(tiling=tiling._replace(columns=run * side))


def _with_places(task: GemmTask, pieces: int) -> GemmTask:
    """With the strides that GeneratedWork asks for."""
    *slices, _, _ = (stride // INDEX.itemsize for stride in task.out.strides)
    lists = (*(pieces * x for x in slices), 1, 0)
    positions = (*contiguous_strides(task.sizes[:DEPTH], 1), 0)
    out, columns, numbering = (
        Operand(OUT, task.out.dtype, x) for x in (lists, (0, 0, 0, 1, 0), positions)
    )
    return task._replace(out=out, c=columns, bias=None, numbering=numbering)


def _source(task: GemmTask, wanted: TopTask) -> tuple[Source, list[str]]:
    """The epilogue, which gives keys, and the names of its arrays."""
    shape, code, terms = task.sizes[:DEPTH], task.value, [x for x in (task.c, task.bias) if x]
    arrays = [Description(dtype_of(code), shape, (0,) * len(shape), 0)]
    arrays += (Description(x.dtype, shape, x.strides[:DEPTH], x.misalignment % 16) for x in terms)
    product, *others = (x.re for x in framed.elements_of(arrays))
    alpha, beta = ex.scalar(ALPHA, code), ex.scalar(BETA, code)
    value: Expression = product * alpha if task.scaled else product
    if task.bias:
        value = ex.fma(product, alpha, others[-1]) if task.scaled else product + others[-1]
    if task.c:
        value = ex.fma(others[0], beta, value)
    # The kernel keeps the last key for what does not exist.
    key = wanted.key_of(value, None if wanted.largest else keys.last_key(keys.key_code(code)) - 1)
    source = framed.source_of(arrays, range(len(shape)), (key,))
    return source._replace(scalars=2), [OUT, *(x.buffer for x in terms)]
