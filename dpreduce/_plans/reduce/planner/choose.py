"""Picks the CPU's loops or the GPU's kernels, and refuses forced options that cannot serve."""

from dataclasses import replace

from dpreduce._core.devices import Device
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.options import Options
from dpreduce._core.plan import ReductionPlan, Task
from dpreduce._kernels.catalogue import COOPERATIVE
from dpreduce._plans.reduce.planner import facts
from dpreduce._plans.reduce.planner.cpu import plan_for_cpu
from dpreduce._plans.reduce.planner.gpu import plan_for_gpu
from dpreduce._plans.reduce.planner.short_rows import plan_short_rows


def choose_plan(task: Task, backend: str, device: Device, options: Options) -> ReductionPlan:
    work_groups = uses_work_groups(backend, device, options)
    plan = _plan(task, backend, device, options, work_groups)
    # A CPU device's table is for its SIMD loops.
    if device.tuned_by and work_groups != (device.architecture == "cpu"):
        return replace(plan, tuning=device.tuned_by)
    return plan


def is_cooperative(options: Options) -> bool:
    return options.strategy == COOPERATIVE or (options.barrier == "named" and not options.strategy)


def _plan(
    task: Task, backend: str, device: Device, options: Options, work_groups: bool
) -> ReductionPlan:
    if options.finish == "atomic" and not facts.has_atomics(task):
        raise ValueError(
            f"finish='atomic' cannot serve {task.operator}: no atomic operation merges its state. "
            "Use 'last_group' or 'two_pass'"
        )
    if not work_groups:
        return plan_for_cpu(task, backend, device, options)
    if options.barrier == "named" and options.strategy in ("work_group", "tree"):
        raise ValueError(
            f"barrier='named' cannot serve strategy={options.strategy!r}, in which the whole "
            "work-group meets. Use strategy='cooperative'"
        )
    if is_cooperative(options):
        options = options._replace(strategy=COOPERATIVE)
    if options.finish == "cluster" and options.strategy == COOPERATIVE:
        raise ValueError(
            "finish='cluster' cannot serve the cooperative strategy, whose tiles fill the local "
            "memory. Use 'last_group' or 'two_pass'"
        )
    unforced = options.strategy in (None, "item") and not options.finish and not options.lines
    short_rows = plan_short_rows(task, backend, device) if unforced else None
    return short_rows or plan_for_gpu(task, backend, device, options)
