"""Submits SPIR-V kernels through dpctl, on the array's queue and in order with dpnp's work."""

import functools
import operator
import struct
import threading
from collections.abc import Sequence
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program
import dpctl.utils

from dpreduce._arrays.base import View
from dpreduce._arrays.dpnp_arrays import allocating, zeroed_memory
from dpreduce._backends import Launch, in_flight
from dpreduce._backends.processor import processor_kind
from dpreduce._core.devices import Device
from dpreduce._core.options import Options
from dpreduce._core.plan import POOLED_PARTIAL_BYTES, POOLED_QUEUES, POOLED_ZEROED_BYTES
from dpreduce._kernels.dispatch import Dispatch
from dpreduce._kernels.images import KEPT_KERNELS, KernelUnavailable, kernel_image
from dpreduce._kernels.loader import Loader

# Before Xe-HPC, an Intel GPU addresses a buffer with 32 bits unless it is told otherwise.
LARGE_BUFFER_BYTES = 1 << 32
LARGE_BUFFER_FLAGS = {
    "level_zero": "-ze-opt-greater-than-4GB-buffer-required",
    "opencl": "-cl-intel-greater-than-4GB-buffer-required",
}

# A larger share of the device's memory is given back before a wait on the queue returns.
LINGERING_SHARE = 64

_size_of = operator.attrgetter("nbytes")


def has_named_barriers(device: Any) -> bool:
    """Xe-HPC, Xe2 and Xe3 do, and are the Intel GPUs without sub-groups of 8. Trying is no test: a
    device without them can build the kernel and then compute wrong results."""
    return device.is_gpu and "Intel" in device.vendor and set(device.sub_group_sizes) == {16, 32}


def describe(place: Any, options: Options) -> Device:
    device = place.sycl_device
    return Device(
        name=device.name.strip(),
        architecture="cpu" if device.is_cpu else "intel",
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


def targets(work_groups: bool, options: Options) -> tuple[str, ...]:
    return ("spirv" if work_groups else "simd",)


def bind(dispatch: Dispatch, place: Any, options: Options) -> Launch:
    return _Launch(dispatch, place, options)


class _OnDevice:
    """A queue that equals all others that can run its kernels."""

    def __init__(self, queue: Any) -> None:
        self.queue, self.identity = queue, (queue.sycl_context, queue.sycl_device)

    def __hash__(self) -> int:
        return hash(self.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _OnDevice) and self.identity == other.identity


def _kernel(queue: Any, target: str, name: str, loader: Loader | None, flags: str) -> Any:
    kernel = _built(_OnDevice(queue), target, name, loader, flags)
    if kernel is None:
        raise KernelUnavailable(f"its driver could not build the kernel {name}")
    return kernel


@functools.lru_cache(maxsize=4 * KEPT_KERNELS)
def _built(place: _OnDevice, target: str, name: str, loader: Loader | None, flags: str) -> Any:
    """None if the driver refuses; dpctl does not pass on its log."""
    image = kernel_image(target, name, loader)
    try:
        program = dpctl.program.create_program_from_spirv(place.queue, image, flags)
    except dpctl.program.SyclProgramCompilationError:
        return None
    return program.get_sycl_kernel(f"__sycl_kernel_{name}")


class _Launch:
    def __init__(self, dispatch: Dispatch, queue: Any, options: Options) -> None:
        self.queue, self.workspace, self.shifts = queue, dispatch.workspace, dispatch.shifts
        self.pack_shifts = struct.Struct(f"={len(self.shifts)}q").pack
        size = dispatch.group_size
        target = "xe" if dispatch.named_barriers else "spirv" if size else "simd"
        self.find = functools.partial(_kernel, queue, target, dispatch.kernel, dispatch.loader)
        self.usual = self.find("")
        device = queue.sycl_device
        self.large_flags = LARGE_BUFFER_FLAGS.get(device.backend.name) if device.is_gpu else None
        self.may_linger = device.global_mem_size // LINGERING_SHARE

        words = [dpctl.RawKernelArg(dispatch.device_words)] if dispatch.loader else []
        # Each with its last arguments, and its global and local range.
        self.passes = [
            (
                [dpctl.RawKernelArg(work), *words],
                [groups * size if size else min(groups, options.threads or groups)],
                [size or 1],
            )
            for work, groups, _ in dispatch.passes
        ]
        self.table = None
        if table := dispatch.device_table:
            # Shared memory can be filled without waiting for the queue.
            self.table = allocating(dpctl.memory.MemoryUSMShared, len(table), queue=queue)
            memoryview(self.table)[:] = table

    def __call__(self, views: Sequence[View], scalars: bytes) -> None:
        # dpctl can pass only whole allocations.
        memories = [view.array.usm_data for view in views]
        shifts = [
            view.address - memory._pointer + shift
            for view, memory, shift in zip(views, memories, self.shifts, strict=True)
        ]
        call, workspace = dpctl.RawKernelArg(self.pack_shifts(*shifts) + scalars), self.workspace
        if workspace is None:
            return self.submit(memories, call, None)
        # Nor can it pass a null pointer, so other memory stands in for an unused buffer.
        spare = memories[-1]
        table = spare if self.table is None else self.table
        if not any(workspace):
            return self.submit([*memories, spare, spare, table], call, None)
        pooled = workspace.fits_pool
        scratch = _pooled_scratch(self.queue) if pooled else Scratch(self.queue, *workspace)
        with scratch.lock:
            self.submit([*memories, scratch.partials, scratch.zeroed, table], call, scratch)

    def submit(self, memories: list[Any], call: Any, scratch: Scratch | None) -> None:
        queue, kernel = self.queue, self.usual
        largest = max(map(_size_of, memories))
        if self.large_flags and largest >= LARGE_BUFFER_BYTES:
            kernel = self.find(self.large_flags)
        # The manager must be looked up each time: it can differ from thread to thread.
        order = dpctl.utils.SequentialOrderManager[queue]
        after = order.submitted_events + (scratch.last_use if scratch else [])
        submitted = False
        try:
            for structs, *ranges in self.passes:
                after = [queue.submit_async(kernel, [*memories, call, *structs], *ranges, after)]
                submitted = True
        finally:
            # Even if only the first pass got in, its memory must outlive it.
            if submitted:
                if scratch:
                    scratch.last_use = after
                done, used = after[0], [*memories, kernel]
                held = largest <= self.may_linger and in_flight.hold(done, used)
                released = done if held else queue._submit_keep_args_alive(used, after)
                order.add_event_pair(released, done)
