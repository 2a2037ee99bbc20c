"""Submits SPIR-V kernels through dpctl, on the array's queue and in order with dpnp's work."""

import functools
import operator
import threading
from collections.abc import Sequence
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program
import dpctl.utils

from dpreduce._arrays.base import View
from dpreduce._arrays.dpnp_arrays import allocating, zeroed_memory
from dpreduce._backends import (
    GEMM_OFFSETS,
    GemmKernel,
    GemmLaunch,
    KernelUnavailable,
    Launch,
    in_flight,
    kernel_image,
)
from dpreduce._backends.processor import processor_kind
from dpreduce._core.devices import MAX_GROUP_SIZE, Device
from dpreduce._core.options import Options
from dpreduce._core.plan import (
    POOLED_PARTIAL_BYTES,
    POOLED_QUEUES,
    POOLED_ZEROED_BYTES,
    ReductionPlan,
    SimdSchedule,
)
from dpreduce._kernels.problem import SHIFTS, Packed

# Before Xe-HPC, an Intel GPU addresses a buffer with 32 bits unless it is told otherwise.
LARGE_BUFFER_BYTES = 1 << 32
LARGE_BUFFER_FLAGS = {
    "level_zero": "-ze-opt-greater-than-4GB-buffer-required",
    "opencl": "-cl-intel-greater-than-4GB-buffer-required",
}

# A larger share of the device's memory is given back before a wait on the queue returns.
LINGERING_SHARE = 64

# A launch's own arguments, and its global and local range.
_Pass = tuple[list[Any], list[int], list[int]]
_size_of = operator.attrgetter("nbytes")


def has_named_barriers(device: Any) -> bool:
    """Xe-HPC, Xe2 and Xe3 do, and are the Intel GPUs without sub-groups of 8. Trying is no test: a
    device without them can build the kernel and then compute wrong results."""
    return device.is_gpu and "Intel" in device.vendor and set(device.sub_group_sizes) == {16, 32}


def describe(place: Any, options: Options) -> Device:
    device = place.sycl_device
    return Device(
        name=device.name.strip(),
        family="cpu" if device.is_cpu else "intel",
        compute_units=device.max_compute_units,
        fp64=device.has_aspect_fp64,
        max_group_size=device.max_work_group_size,
        named_barriers=has_named_barriers(device),
        processor=processor_kind(),
    )


class Scratch:
    """Device memory for partial states. Queues are out of order, so its users form a chain."""

    def __init__(self, queue: Any, partial_bytes: int, zeroed_bytes: int) -> None:
        self.partials = allocating(dpctl.memory.MemoryUSMDevice, max(partial_bytes, 1), queue=queue)
        self.zeroed = zeroed_memory(max(zeroed_bytes, 1), queue)
        self.last_use: list[Any] = dpctl.utils.SequentialOrderManager[queue].submitted_events
        self.lock = threading.Lock()


@functools.lru_cache(maxsize=POOLED_QUEUES)
def _pooled_scratch(queue: Any) -> Scratch:
    return Scratch(queue, POOLED_PARTIAL_BYTES, POOLED_ZEROED_BYTES)


_kernels: dict[tuple[Any, ...], Any] = {}


def _kernel(queue: Any, family: str, name: str, flags: str) -> Any:
    key = (queue.sycl_context, queue.sycl_device, family, name, flags)
    if key not in _kernels:
        _kernels[key] = _build(queue, kernel_image(family, name), name, flags)
    if _kernels[key] is None:
        raise KernelUnavailable(f"its driver could not build the kernel {name}")
    return _kernels[key]


def _build(queue: Any, image: bytes, name: str, flags: str) -> Any:
    """None if the driver refuses; dpctl does not pass on its log."""
    try:
        program = dpctl.program.create_program_from_spirv(queue, image, flags)
    except dpctl.program.SyclProgramCompilationError:
        return None
    return program.get_sycl_kernel(f"__sycl_kernel_{name}")


class _Kernel:
    """One kernel for one queue."""

    def __init__(self, queue: Any, name: str, work_groups: bool, barrier: str) -> None:
        self.queue = queue
        family = "xe" if barrier == "named" else "spirv" if work_groups else "simd"
        self.find = functools.partial(_kernel, queue, family, name)
        self.usual = self.find("")
        device = queue.sycl_device
        self.large_flags = LARGE_BUFFER_FLAGS.get(device.backend.name) if device.is_gpu else None
        self.may_linger = device.global_mem_size // LINGERING_SHARE

    def submit(
        self, memories: list[Any], value: Any, passes: list[_Pass], scratch: Scratch | None
    ) -> None:
        queue, kernel = self.queue, self.usual
        largest = max(map(_size_of, memories))
        if self.large_flags and largest >= LARGE_BUFFER_BYTES:
            kernel = self.find(self.large_flags)
        # The manager must be looked up each time: it can differ from thread to thread.
        order = dpctl.utils.SequentialOrderManager[queue]
        after = order.submitted_events + (scratch.last_use if scratch else [])
        submitted = False
        try:
            for structs, *ranges in passes:
                after = [queue.submit_async(kernel, [*memories, value, *structs], *ranges, after)]
                submitted = True
        finally:
            # Even if only the first pass got in, its memory must outlive it.
            if submitted:
                if scratch:
                    scratch.last_use = after
                done = after[0]
                held = largest <= self.may_linger and in_flight.hold(done, memories)
                released = done if held else queue._submit_keep_args_alive(memories, after)
                order.add_event_pair(released, done)


def prepare_gemm(kernel: GemmKernel, place: Any, options: Options) -> GemmLaunch:
    submit = _Kernel(place, kernel.name, kernel.work_groups, kernel.barrier).submit
    passes = []
    for problem, groups in kernel.passes:
        size = MAX_GROUP_SIZE if kernel.work_groups else 1
        groups = min(groups, options.threads or groups) if size == 1 else groups
        passes.append(([dpctl.RawKernelArg(problem)], [groups * size], [size]))

    def launch(views: Sequence[View], addresses: Sequence[int], scalars: bytes) -> None:
        memories = [view.array.usm_data for view in views]
        offsets = [at - memory._pointer for at, memory in zip(addresses, memories, strict=True)]
        submit(memories, dpctl.RawKernelArg(GEMM_OFFSETS.pack(*offsets) + scalars), passes, None)

    return launch


def prepare(plan: ReductionPlan, packed: Packed, place: Any, options: Options) -> Launch:
    return _Launch(plan, packed, place)


class _Launch:
    def __init__(self, plan: ReductionPlan, packed: Packed, queue: Any) -> None:
        self.queue, self.geometry = queue, plan._geometry
        work_groups = not isinstance(self.geometry.schedule, SimdSchedule)
        self.kernel = _Kernel(queue, plan.kernel, work_groups, plan.barrier)
        self.shifts = self.geometry.layout.shifts
        self.needs_scratch = bool(self.geometry.partial_bytes or self.geometry.zeroed_bytes)

        schedule = dpctl.RawKernelArg(packed.schedule)
        self.passes = [
            ([dpctl.RawKernelArg(problem), schedule], [groups * plan.group_size], [plan.group_size])
            for problem, groups in packed.passes
        ]
        self.table = None
        if packed.table:
            # Shared memory can be filled without waiting for the queue.
            self.table = allocating(dpctl.memory.MemoryUSMShared, len(packed.table), queue=queue)
            memoryview(self.table)[:] = packed.table

    def __call__(self, source: View, target: View, other: View | None, mask: View | None) -> None:
        # dpctl cannot pass a null pointer, so other memory stands in for an unused buffer.
        first, last = _located(source), _located(target)
        second, third = _located(other) if other else first, _located(mask) if mask else first
        buffers, offsets = zip(first, second, third, last, strict=True)
        shifts = dpctl.RawKernelArg(SHIFTS.pack(*map(operator.add, offsets, self.shifts)))
        spare, geometry = last[0], self.geometry
        table = spare if self.table is None else self.table
        if not self.needs_scratch:
            return self.kernel.submit([*buffers, spare, spare, table], shifts, self.passes, None)
        if geometry.fits_pool:
            scratch = _pooled_scratch(self.queue)
        else:
            scratch = Scratch(self.queue, geometry.partial_bytes, geometry.zeroed_bytes)
        with scratch.lock:
            memories = [*buffers, scratch.partials, scratch.zeroed, table]
            self.kernel.submit(memories, shifts, self.passes, scratch)


def _located(view: View) -> tuple[Any, int]:
    """The allocation, which is all that dpctl can pass, and the view's offset in it."""
    memory = view.array.usm_data
    return memory, view.address - memory._pointer
