"""Chooses who computes a product: dpreduce's kernel, with which split, or the vendor's library."""

from typing import NamedTuple

from dpreduce._core.devices import MAX_GROUP_SIZE, Device
from dpreduce._core.forced import cooperative_barrier, uses_work_groups
from dpreduce._core.options import Options
from dpreduce._core.plan import ceil_div
from dpreduce._kernels.catalogue import COOPERATIVE, GEMM_TEAMS
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._plans.gemm.planner.matrix import (
    MATRIX_TEAMS,
    matrix_kernels,
    tile_matrix_product,
)
from dpreduce._plans.gemm.planner.panels import (
    can_store_in_result,
    fused_panel,
    stored_panel,
    whole_panel,
    with_room_for_states,
)
from dpreduce._plans.gemm.planner.task import COLUMNS, DEPTH, ROWS, GemmTask, Operand, Sizes
from dpreduce._plans.gemm.planner.tiles import (
    LONGEST_CPU_SQUARES,
    LONGEST_GROUP_SQUARES,
    STORED_TILE,
    Tiling,
    busy_jobs,
    cpu_work,
    tile_for_cpu,
    tile_group_product,
)
from dpreduce._plans.gemm.planner.vendor import (
    Vendor,
    plain_nanoseconds,
    vendor_can_serve,
    vendor_is_faster,
)

# An epilogue adds up to this many stored copies itself. More need a compensated sum.
COPIES_IN_EPILOGUE = 16


class Route(NamedTuple):
    task: GemmTask  # perhaps transposed
    work_groups: bool
    why: str
    panel: Sizes
    tiling: Tiling | None = None  # of dpreduce's own product
    barrier: str = "none"
    vendor: str | None = None
    combines_first: bool = False  # a reduction kernel combines the copies before the epilogue
    in_place: bool = False  # that kernel or the vendor writes where the result will be
    stores: bool = False  # dpreduce's product leaves the epilogue to another kernel
    unit: str | None = None

    @property
    def copies(self) -> int:
        return self.tiling.depth_jobs if self.tiling else 1


class OwnProduct(NamedTuple):
    nanoseconds: float
    tiling: Tiling
    unit: str | None = None


def choose_route(
    task: GemmTask,
    backend: str,
    device: Device,
    options: Options,
    split_k: int | None,
    vendor: Vendor | None,
    *,
    is_generated: bool = False,
) -> Route:
    """`is_generated` speaks of the epilogue."""
    work_groups = takes_work_groups(backend, device, options, split_k, is_product=bool(task.b))
    if work_groups and device.group_size < MAX_GROUP_SIZE:
        raise ValueError(f"gemm needs work-groups of {MAX_GROUP_SIZE}, which {device.name} lacks")
    task = _oriented(task, work_groups)
    forced = bool(split_k or options.strategy or options.finish or options.barrier)
    if task.b is None:
        route = _route_for_tiles(task, work_groups, forced)
    else:
        _require_servable(options, work_groups, device)
        own = _own_product(task, backend, device, options, split_k, work_groups, is_generated)
        # A CPU's BLAS has threads of its own, and does not share a long K among them.
        on_cpu = device.architecture == "cpu" and (options.threads or own.tiling.depth_jobs > 1)
        stays = forced or on_cpu or task.differences or options.matrix_unit is not None
        route = _route_for_product(
            task, device, options, own, None if stays else vendor, work_groups, forced
        )
    column_jobs = route.tiling.jobs(task.sizes)[1] if route.tiling and not route.stores else 1
    return route._replace(panel=with_room_for_states(task, route.panel, column_jobs))


def takes_work_groups(
    backend: str, device: Device, options: Options, split_k: int | None, *, is_product: bool = True
) -> bool:
    """A SYCL CPU device does if it is asked for a split or for its stand-in of a matrix unit."""
    demand = f"split_k={split_k}" if split_k else ""
    demand = "matrix_unit=True" if options.matrix_unit and is_product else demand
    stays = backend == "host" or options.strategy == "item"
    return uses_work_groups(backend, device, options, "" if stays else demand)


def _own_product(
    task: GemmTask,
    backend: str,
    device: Device,
    options: Options,
    split_k: int | None,
    work_groups: bool,
    is_generated: bool,
) -> OwnProduct:
    split = _forced_split(options, split_k)
    if task.differences:
        if work_groups and (task.a.dtype.itemsize == 2 or not task.plain(backend)):
            raise KernelUnavailable("its kernels for distances take aligned float32 and float64")
        depth = task.sizes[DEPTH]
        longest = LONGEST_GROUP_SQUARES if work_groups else LONGEST_CPU_SQUARES
        if depth > longest and not split_k:
            split = busy_jobs(depth, ceil_div(depth, longest))

    def depth_jobs(teams: int) -> int | None:
        return split_k // teams if split_k else split

    if kernels := matrix_kernels(task, backend, device, options, split):
        choices = _team_choices(task, backend, options, split_k, MATRIX_TEAMS)
        products = [
            OwnProduct(*tile_matrix_product(task, device, x, depth_jobs(x.shape.teams)), x.unit)
            for x in kernels
            if x.shape.teams in choices
        ]
        return min(products)
    if work_groups:
        # The ready-made kernel for distances has one team, whatever is forced.
        has_one = task.differences and not is_generated
        work, tiling = min(
            tile_group_product(task.sizes, device, task.value, teams, depth_jobs(teams))
            for teams in (
                [1] if has_one else _team_choices(task, backend, options, split_k, GEMM_TEAMS)
            )
        )
    else:
        work, tiling = cpu_work(task.sizes, task.value), tile_for_cpu(task.sizes, task.value, split)
    return OwnProduct(plain_nanoseconds(task, device, work), tiling)


def _route_for_product(
    task: GemmTask,
    device: Device,
    options: Options,
    own: OwnProduct,
    vendor: Vendor | None,
    work_groups: bool,
    forced: bool,
) -> Route:
    if vendor:
        in_place = can_store_in_result(task, packed=True)
        if in_place:
            panel = whole_panel(task, one_matrix=True)
        else:
            panel = stored_panel(task, 1, one_matrix=True, widest=vendor.copies_slices)
        faster = vendor_is_faster(task, device, panel, own.nanoseconds)
        if faster and vendor_can_serve(task, vendor, panel):
            why = f"{vendor.name} is faster for a product of this shape"
            if task.has_epilogue:
                why += ", so it feeds the fused epilogue in panels"
            return Route(task, work_groups, why, panel, vendor=vendor.name, in_place=in_place)

    tiling = own.tiling
    barrier = cooperative_barrier(device, options) if tiling.teams > 1 else "none"
    copies = tiling.depth_jobs
    combines = copies > COPIES_IN_EPILOGUE
    # A kernel keeps one kind of state.
    stores = copies > 1 or len(task.states) > 1
    panel = stored_panel(task, copies + combines) if stores else fused_panel(task, tiling.rows)
    in_place = combines and can_store_in_result(task, packed=False)
    why = _why(tiling, forced, stores)
    return Route(
        task, work_groups, why, panel, tiling, barrier, None, combines, in_place, stores, own.unit
    )


def _oriented(task: GemmTask, work_groups: bool) -> GemmTask:
    """A GPU's vectors run along the columns, and a CPU's down the rows."""
    if task.reducer and not task.over_rows:
        return task
    wanted, other = (COLUMNS, ROWS) if work_groups else (ROWS, COLUMNS)
    if not work_groups and min(task.sizes[ROWS:DEPTH]) < 8:
        return task.transposed() if task.sizes[wanted] < task.sizes[other] else task
    guide: Operand | None = (task.a if task.b is None else task.c) if task.reducer else task.out
    return task.transposed() if guide and guide.closer(other, wanted) == other else task


def _route_for_tiles(task: GemmTask, work_groups: bool, forced: bool) -> Route:
    copies = task.sizes[DEPTH]
    if (
        task.has_epilogue
        and task.combiner == "sum"
        and 0 < copies <= COPIES_IN_EPILOGUE
        and len(task.states) <= 1
        and not forced
    ):
        why = "the tiles are few, so the epilogue adds them as it reads"
        return Route(task, work_groups, why, fused_panel(task, STORED_TILE))
    why = "a column reduction combines the tiles"
    if task.has_epilogue:
        why += ", and the epilogue follows panel by panel"
    in_place = can_store_in_result(task, packed=False)
    panel = whole_panel(task) if in_place else stored_panel(task, 1)
    return Route(task, work_groups, why, panel, combines_first=True, in_place=in_place)


def _require_servable(options: Options, work_groups: bool, device: Device) -> None:
    strategies = (COOPERATIVE, "work_group") if work_groups else ("item",)
    if options.strategy not in (None, *strategies):
        raise ValueError(
            f"strategy={options.strategy!r} cannot serve this gemm on {device.name}; it has "
            f"{' and '.join(map(repr, strategies))}"
        )
    if options.finish not in (None, "two_pass"):
        raise ValueError(f"finish={options.finish!r} cannot serve gemm, which has only 'two_pass'")


def _forced_split(options: Options, split_k: int | None) -> int | None:
    if options.finish and split_k == 1:
        raise ValueError("finish='two_pass' splits K over work-groups, which split_k=1 forbids")
    return split_k or (2 if options.finish else None)


def _team_choices(
    task: GemmTask, backend: str, options: Options, split_k: int | None, built: tuple[int, ...]
) -> list[int]:
    possible = list(built) if task.plain(backend) else [1]
    obstacle = "an operand is unaligned"
    if split_k:
        # With a forced finish, at least two work-groups must be left to share the split.
        most = split_k // 2 if options.finish else split_k
        possible = [teams for teams in possible if split_k % teams == 0 and teams <= most]
        obstacle = f"split_k={split_k} leaves no even share" if task.plain(backend) else obstacle
    if options.strategy == "work_group":
        if options.barrier == "named":
            raise ValueError(
                "barrier='named' cannot serve strategy='work_group', which has one team"
            )
        return [1]
    if options.strategy or options.barrier == "named":
        possible.remove(1)
        if not possible:
            option = "strategy='cooperative'" if options.strategy else "barrier='named'"
            raise ValueError(f"{option} needs several teams in a work-group, but {obstacle}")
    return possible[-1:] if split_k else possible


def _why(tiling: Tiling, forced: bool, stores: bool) -> str:
    parts = [f"{tiling.teams} teams in a work-group"] * (tiling.teams > 1)
    parts += [f"{tiling.depth_jobs} jobs"] * (tiling.depth_jobs > 1)
    if not parts and stores:
        return "dpreduce's own kernel fills panels, as these reductions keep different states"
    if not parts:
        return "dpreduce's own kernel hands each tile straight to the epilogue"
    reason = "as K is long" if tiling.depth_jobs > 1 else "as their smaller tile fits better"
    reason = "as forced" if forced else reason
    return f"dpreduce's own kernel splits K over {' and '.join(parts)}, {reason}"
