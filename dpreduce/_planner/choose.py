"""Picks the family of kernels, and refuses forced options that cannot serve the call."""

from dpreduce._options import Options
from dpreduce._planner.cpu import plan_for_cpu
from dpreduce._planner.devices import Device
from dpreduce._planner.gpu import plan_for_gpu
from dpreduce._planner.plan import Plan, Task
from dpreduce._planner.short_rows import plan_short_rows
from dpreduce._registry import OPERATORS


def choose_plan(task: Task, backend: str, device: Device, options: Options) -> Plan:
    needs_groups = [
        f"{name}={value!r}"
        for name, value in (("strategy", options.strategy), ("finish", options.finish))
        if value not in (None, "item", "two_pass")
    ]
    if backend == "host" and needs_groups:
        raise ValueError(
            f"{needs_groups[0]} needs work-groups, and this call runs on the host, which has only "
            "strategy='item' and finish='two_pass'"
        )
    if options.finish == "atomic" and not OPERATORS[task.operator].atomic:
        raise ValueError(
            f"finish='atomic' cannot serve {task.operator}: no atomic operation merges its state. "
            "Use 'last_group' or 'two_pass'"
        )
    if device.family == "cpu" and not needs_groups:
        return plan_for_cpu(task, backend, device, options)
    if device.family == "cpu" and (options.threads or device.compute_units) < device.compute_units:
        raise ValueError(
            f"threads={options.threads} cannot be kept with {needs_groups[0]}: the driver of "
            f"{device.name} spreads work-groups over all its {device.compute_units} threads"
        )
    unforced = options.strategy in (None, "item") and not options.finish and not options.lines
    short_rows = plan_short_rows(task, backend, device) if unforced else None
    return short_rows or plan_for_gpu(task, backend, device, options)
