"""Plans for devices that need not be present."""

import itertools

import pytest
from calls import CPU, GPUS

from dpreduce._bench.rows import ROWS
from dpreduce._core.codes import Types
from dpreduce._core.layout import (
    Dim,
    as_one_array,
    contiguous_strides,
    in_memory_order,
    reduced_axes,
)
from dpreduce._core.options import Options
from dpreduce._core.plan import POOLED_PARTIAL_BYTES, POOLED_ZEROED_BYTES, Task
from dpreduce._kernels.catalogue import LOADED
from dpreduce._kernels.problem import dispatch_of
from dpreduce._plans.reduce.planner.choose import choose_plan
from dpreduce._plans.reduce.planner.cpu import MAX_PIECE, TILE_BYTES

EXTREME_SHAPES = [
    ((2**a + odd, 2**b), axis)
    for a, b, odd in itertools.product(range(0, 35, 2), range(0, 35, 3), (0, 1))
    if a + b <= 36
    for axis in (0, 1)
]


def layout_of(shape, axis, strides=None, indexed=False):
    axes = reduced_axes(axis, len(shape))
    kept = [size for d, size in enumerate(shape) if d not in axes]
    strides = strides or contiguous_strides(shape, 4)
    return in_memory_order(
        shape, [strides], axes, contiguous_strides(kept, 4), item_size=4, indexed=indexed
    )


def plan_of(device, shape, axis, operator="sum", misalignment=0, **options):
    task = Task(operator, Types("f4", "f4"), layout_of(shape, axis), 4, misalignment)
    return choose_plan(task, "sycl", device, Options(**options))


def test_neighbouring_dimensions_merge():
    layout = layout_of((64, 128, 8, 8), (0, 2, 3))
    assert layout.kept == (Dim(128, 256, 4),)
    assert layout.reduced == (Dim(64, 4, 0), Dim(64, 32768, 0))


def test_a_transposed_reversed_view_is_read_in_memory_order():
    layout = layout_of((5, 7), None, strides=(-4, 20))
    assert (layout.reduced, layout.shifts.inputs) == ((Dim(35, 4, 0),), (-16,))


def test_an_indexed_operator_keeps_its_logical_steps():
    assert layout_of((5, 7), None, (-4, 20), indexed=True).reduced == (Dim(5, -4, 7), Dim(7, 20, 1))


@pytest.mark.parametrize("card", GPUS)
def test_large_calls_fill_a_gpu(card):
    device = GPUS[card]
    for row in ROWS:
        plan = plan_of(device, row.shape, row.axis)
        resident = device.compute_units * device.kernels.items_per_unit
        assert plan.groups * plan.group_size > resident / 2, row
        assert plan.finish in ("none", "last_group"), row


@pytest.mark.parametrize("card", GPUS)
def test_the_strategy_follows_the_shape(card):
    def choice(shape, axis):
        plan = plan_of(GPUS[card], shape, axis)
        return plan.strategy, plan.lines, plan.splits > 1

    assert choice((2**24, 4), 1) == ("item", "parallel", False)
    assert choice((2**20, 256), 1) == ("sub_group", "parallel", False)
    assert choice((2**14, 2**16), 1) == ("work_group", "parallel", False)
    assert choice((4, 2**24), 1) == ("work_group", "parallel", True)
    assert choice((2**24, 4), 0) == ("work_group", "perpendicular", True)
    assert choice((4, 2**24), 0) == ("item", "perpendicular", False)


def test_a_loader_stands_for_a_contiguous_array_in_the_inputs_order():
    layout = in_memory_order(
        (5, 6, 7), [(4, 400, 20), (0, 7, 1)], frozenset({2}), (24, 4), item_size=4, indexed=False
    )
    packed, real = as_one_array(layout, 8)
    assert (packed.kept, packed.reduced) == ((Dim(5, 8, 24), Dim(6, 280, 4)), (Dim(7, 40, 0),))
    assert real == (Dim(5, 4, 0, (0,)), Dim(7, 20, 0, (1,)), Dim(6, 400, 0, (7,)))


@pytest.mark.parametrize("width", [32, 1024, 4096, 1 << 20])
def test_a_linked_kernel_keeps_a_gpu_full(width):
    layout, device = layout_of(((1 << 28) // width, width), 0), GPUS["h100"]
    plan = choose_plan(
        Task("sum", Types(LOADED, "f4"), layout, 4, 0, True), "cuda", device, Options()
    )
    resident = device.compute_units * device.kernels.items_per_unit
    assert plan.groups * plan.group_size > 0.9 * resident


def test_vector_loads_across_columns_need_aligned_rows():
    device = GPUS["arc_b580"]
    assert plan_of(device, (100, 64), 0)._geometry.dense
    assert not plan_of(device, (100, 66), 0)._geometry.dense
    assert not plan_of(device, (100, 64), 0, misalignment=8)._geometry.dense


@pytest.mark.parametrize("card", GPUS)
def test_gpu_plans_stay_inside_their_limits(card):
    device = GPUS[card]
    for shape, axis in EXTREME_SHAPES:
        plan = plan_of(device, shape, axis, "variance")
        passes = dispatch_of(plan, (0, 0), {}).passes
        assert sum(groups for _, groups, _ in passes) == plan.groups
        assert all(0 < groups * plan.group_size < 2**31 for _, groups, _ in passes)
        assert plan._geometry.partial_bytes <= POOLED_PARTIAL_BYTES
        assert plan._geometry.zeroed_bytes <= POOLED_ZEROED_BYTES


def test_clusters_divide_the_splits():
    device = GPUS["h100"]._replace(cluster_size=8)
    for shape, axis in EXTREME_SHAPES:
        plan = plan_of(device, shape, axis, finish="cluster")
        assert 2 <= plan._geometry.cluster <= 8
        assert plan.splits % plan._geometry.cluster == 0


def test_a_cooperative_plan_says_which_team_finishes_each_column():
    intel, nvidia = (
        plan_of(GPUS[card], (4096, 512), 0, strategy="cooperative") for card in ("arc_b580", "h100")
    )
    assert (intel.teams, intel.slices) == (8, (0, 2, 4, 6) * 32)
    assert (nvidia.teams, nvidia.slices) == (4, (0, 1, 2, 3) * 64)


def test_a_small_work_group_limit_is_respected():
    assert plan_of(GPUS["arc_a770"]._replace(max_group_size=96), (9999,), None).group_size == 64


def test_cpu_plans_stay_inside_their_limits_whatever_the_threads():
    for shape, axis in EXTREME_SHAPES:
        plan = plan_of(CPU, shape, axis, "variance")
        schedule = plan._geometry.schedule
        assert schedule.inner_chunk * schedule.outer_chunk <= MAX_PIECE
        assert plan.lines == "parallel" or schedule.columns * schedule.fold * 4 <= TILE_BYTES
        assert plan.scratch_bytes <= POOLED_PARTIAL_BYTES
        alone = plan_of(CPU._replace(compute_units=1), shape, axis, "variance", threads=1)
        assert alone._geometry == plan._geometry


@pytest.mark.parametrize(("card", "threads"), [("iris_xe", 7), ("arc_a770", 8), ("arc_b390", 10)])
def test_a_full_sum_takes_as_many_threads_as_the_gpu_has(card, threads):
    device = GPUS[card]
    plan = plan_of(device, (1 << 28,), None)
    running = plan.groups * plan.group_size / 16 / device.compute_units
    assert running == pytest.approx(threads, rel=0.05)
