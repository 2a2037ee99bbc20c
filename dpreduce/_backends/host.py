"""Runs plans in the extension's own SIMD loops and threads."""

import functools
import math
from collections.abc import Sequence

from dpreduce import _native
from dpreduce._arrays.base import View
from dpreduce._backends import GEMM_OFFSETS, GemmKernel, GemmLaunch, Launch
from dpreduce._backends.processor import processor_kind
from dpreduce._core.devices import Device
from dpreduce._core.dtypes import BYTE
from dpreduce._core.options import Options
from dpreduce._core.plan import ReductionPlan
from dpreduce._kernels.catalogue import Types, kernel_name
from dpreduce._kernels.problem import SHIFTS, Packed

CGROUP_QUOTA = "/sys/fs/cgroup/cpu.max"


def instruction_set(options: Options) -> str:
    available = _native.instruction_sets()
    if options.instruction_set not in (None, *available):
        raise ValueError(f"this processor cannot run {options.instruction_set}")
    return options.instruction_set or available[0]


@functools.cache
def _quota() -> int | None:
    """A container may see every processor of its machine, yet be paid for only a few."""
    try:
        with open(CGROUP_QUOTA) as limits:
            quota, period = limits.read().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):
        return None


def default_threads() -> int:
    allowed = _native.available_threads()
    return min(allowed, _quota() or allowed)


def _at_most(threads: int) -> int:
    """Affinity can change between calls."""
    return 1 if threads == 1 else min(threads, default_threads())


def state_bytes(operator: str, types: Types) -> int:
    return _native.state_bytes(f"baseline/{kernel_name(operator, types, 'parallel')}")


def describe(place: None, options: Options) -> Device:
    name = f"the CPU ({instruction_set(options)})"
    return Device(name, "cpu", default_threads(), processor=processor_kind())


def prepare(plan: ReductionPlan, packed: Packed, place: None, options: Options) -> Launch:
    return HostLaunch(plan, packed, options)


class HostLaunch:
    def __init__(self, plan: ReductionPlan, packed: Packed, options: Options) -> None:
        geometry = plan._geometry
        self.call = _native.HostCall(
            f"{instruction_set(options)}/{plan.kernel}",
            packed.passes[0].problem,
            packed.schedule,
            packed.table,
            SHIFTS.pack(*geometry.layout.shifts),
            geometry.normalises,
        )
        self.partial_bytes = geometry.partial_bytes
        self.threads = min(options.threads or plan.groups, plan.groups)

    def __call__(self, source: View, target: View, other: View | None, mask: View | None) -> None:
        size = self.partial_bytes
        # Given states are where a first pass would have left them. Other plans never look.
        scratch = source.kind.scratch((size,), BYTE, source) if size else source
        inputs = source.address, (other or source).address, (mask or source).address
        self.call.run(*inputs, target.address, scratch.address, self.thread_count())

    def thread_count(self) -> int:
        return _at_most(self.threads)


def prepare_gemm(kernel: GemmKernel, place: None, options: Options) -> GemmLaunch:
    ((problem, jobs),) = kernel.passes
    run = _native.HostGemm(f"{instruction_set(options)}/{kernel.name}", problem).run
    threads = min(options.threads or jobs, jobs)

    def launch(views: Sequence[View], addresses: Sequence[int], scalars: bytes) -> None:
        first = addresses[0]
        offsets = GEMM_OFFSETS.pack(*[address - first for address in addresses])
        run(first, offsets + scalars, _at_most(threads))

    return launch
