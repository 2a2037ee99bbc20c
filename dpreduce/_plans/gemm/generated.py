"""The launch of a CPU's product whose epilogue is generated: see gemm/simd_generated.hpp."""

from collections.abc import Sequence

from dpreduce._core.devices import Device
from dpreduce._core.plan import GemmPlan
from dpreduce._kernels import framed_catalogue
from dpreduce._kernels.loader import Source
from dpreduce._plans.gemm.planner.task import DEPTH, GemmTask
from dpreduce._plans.gemm.planner.tiles import Tiling
from dpreduce._plans.gemm.problem import Writes, pack
from dpreduce._plans.shared import framed
from dpreduce._runtime.program import OUT, Launch, Site


def launch_of(
    site: Site,
    device: Device,
    task: GemmTask,
    tiling: Tiling,
    source: Source,
    arrays: Sequence[tuple[str, int]],
) -> tuple[GemmPlan, Launch]:
    """The task's operands are as GeneratedWork describes them. Each of the source's arrays comes
    with its name and its shift, and a reduction's results go to OUT."""
    assert task.b
    (only,) = pack(task, tiling, length=1, writes=Writes.RESULTS, named=False, work_groups=False)
    chosen = framed.Framed(
        framed_catalogue.multiplying(task.value),
        "reduces" if task.reducer else "stores",
        [framed.Stage("", only.groups)],
        {"problem": only.work, "unit": task.numbering.strides[-3]},
        None,
        why="dpreduce's own kernel hands each tile straight to a generated epilogue",
    )
    names, shifts = zip(*arrays, strict=True)
    factors = {
        "first factor": (task.a.buffer, task.a.offset),
        "second factor": (task.b.buffer, task.b.offset),
    }
    buffers = framed.Buffers(OUT, *factors)
    launch = framed.framed_launch(site, chosen, source, names, buffers, shifts)
    plan = framed.plan_of(site, device, chosen, task.results, task.length)
    shown = GemmPlan(**vars(plan), depth=task.sizes[DEPTH], vendor=None, panels=1)
    return shown, launch.moved(factors)
