"""Plans a map: a kernel that only stores what its loader computes."""

import itertools
import math
from typing import TYPE_CHECKING

from dpreduce._core.devices import Device
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.plan import Plan, Workspace, ceil_div, log2, power_above, power_below
from dpreduce._kernels import catalogue, loader, structs
from dpreduce._kernels.dispatch import Dispatch, Pass, in_launches
from dpreduce._kernels.expression import in_order
from dpreduce._kernels.held_rows import held_samples
from dpreduce._kernels.loader import STRIDED, VECTOR_BYTES, Access, Loader, Phase
from dpreduce._kernels.structs import MAP_BATCH, MAP_UNIT
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import Site

if TYPE_CHECKING:
    from dpreduce._kernels.routine import Routine

# A CPU's job is worth a thread's waking if it takes about so many operations on single elements.
CPU_JOB_OPERATIONS = 1 << 19
ARRAY_OPERATIONS, STRIDED_OPERATIONS = 4, 32  # that a load or a store counts as
# More jobs would balance the threads no better, but long ones would delay an interrupt.
JOBS_PER_THREAD, LONG_CPU_PIECE, MOST_CPU_JOBS = 16, 1 << 15, 1 << 16
SHORTEST_GPU_ROW = 1024  # in a shorter one, each line finds its own place
MOST_ROWS_IN_A_GROUP = 8  # measured on an H200
BATCHES_PER_ITEM = 2  # along a row that has phases, or that had to be found


def _cpu_piece(own: Loader, positions: int, threads: int) -> int:
    """The positions of a job. Threads get equal numbers of jobs, which are whole cache lines."""
    cost = len(in_order(itertools.chain(*own.stores)))
    cost += sum(STRIDED_OPERATIONS if x.step == STRIDED else ARRAY_OPERATIONS for x in own.arrays)
    enough = min(max(JOBS_PER_THREAD * threads, positions // LONG_CPU_PIECE), MOST_CPU_JOBS)
    jobs = min(max(positions * cost // CPU_JOB_OPERATIONS, 1), enough)
    jobs -= jobs % threads if jobs > threads else 0
    return ceil_div(positions, jobs * VECTOR_BYTES) * VECTOR_BYTES


def _rows_in_a_group(rows: int) -> int:
    """Neighbouring rows often read the same lines, as in a stencil or a transpose, and a GPU's
    work-group shares a cache. Few rows get smaller groups of them, so that few teams are idle."""
    return min(power_below(rows // MOST_ROWS_IN_A_GROUP), MOST_ROWS_IN_A_GROUP)


def routine_dispatch(
    routine: "Routine",
    arrays: tuple[Access, ...],
    parameters: tuple[int, ...],
    jobs: int,
    group_size: int | None,
) -> Dispatch:
    """Each of a GPU's items takes one job. A CPU has no `group_size`."""
    own, team = Loader((), arrays, 1, len(parameters), routine=routine), group_size or 1
    groups = ceil_div(jobs, team)
    work = structs.MAP_WORK.pack(
        first_job=0, rows=1, length=jobs, piece=team, pieces=groups, team_log2=log2(team)
    )
    # A routine finds its own addresses, so the words of a layout are zeros.
    words = *parameters, *[0] * (own.word_count - len(parameters))
    name, shifts = catalogue.map_kernel().name, (0,) * (len(arrays) + 1)
    return Dispatch(name, shifts, (Pass(work, groups),), group_size, Workspace(), b"", own, words)


def plan_map(
    site: Site, device: Device, computed: Computed, phases: tuple[Phase, ...]
) -> tuple[Plan, Dispatch]:
    shape = computed.shape
    _, source = computed.walked(frozenset(range(len(shape))), (), MAP_UNIT, indexed=False)
    positions, team, group_size = math.prod(shape), 1, None
    why = "it stores each position's value"
    if uses_work_groups(site.backend, device, site.options):
        length = shape[computed.order[-1]] if phases else source.dims[0].size
        flat = not phases and length < SHORTEST_GPU_ROW and len(source.dims) > 1
        own, words = loader.for_gpu_flat_map(source) if flat else loader.for_gpu_map(source, length)
        own, group_size = own._replace(phases=phases), device.group_size
        length = positions if flat else length
        share = MAP_BATCH * (BATCHES_PER_ITEM if length < positions else 1)
        held = held_samples(own, device.kernels.sub_group_size) if phases else 0
        if MAP_BATCH < length <= held * group_size and not length % own.width:
            own, share = own._replace(held=held), held
        team = min(power_above(ceil_div(length, share)), group_size)
        if not phases:
            team = min(team, max(group_size // _rows_in_a_group(positions // length), 1))
        piece = length if phases else team * share
        home = "registers" if own.held else "the cache"
        why += f", and first reduces its row, which stays in {home}" * bool(phases)
    else:
        (own, words), length = loader.for_cpu(source), positions
        piece = _cpu_piece(own, positions, device.compute_units)
    rows, pieces = positions // length, ceil_div(length, piece)

    def work(first_job: int) -> bytes:
        return structs.MAP_WORK.pack(
            first_job=first_job,
            rows=rows,
            length=length,
            piece=piece,
            pieces=pieces,
            team_log2=log2(team),
        )

    groups = ceil_div(rows * team, group_size or 1) * pieces
    passes = tuple(in_launches(work, groups)) if group_size else (Pass(work(0), groups),)
    name = catalogue.map_kernel(*(phase.sample.code for phase in phases[:1])).name
    wide = team > device.kernels.sub_group_size
    strategy = ("work_group" if wide else "sub_group") if phases else "item"
    sizes = (rows, length) if phases else (positions, 1)
    plan = Plan(
        site.backend, device.name, name, strategy, "none", "parallel", *sizes, 1, groups,
        group_size or 1, 0, why,
    )  # fmt: skip
    shifts = (*computed.shifts, 0)
    return plan, Dispatch(
        name, shifts, passes, group_size, Workspace(), b"", own, words, may_start_early=True
    )
