"""Submits SPIR-V kernels through dpctl, on the array's queue and in its library's order."""

import functools
import operator
import threading
from collections.abc import Sequence
from typing import Any, cast

from dpreduce._arrays.base import View
from dpreduce._arrays.usm import SyclKind, allocating
from dpreduce._backends import Launch, in_flight
from dpreduce._backends.processor import processor_kind
from dpreduce._backends.sycl_builds import find_kernel
from dpreduce._core import dpctl_api
from dpreduce._core.devices import DPAS, EMULATED_DPAS, Device
from dpreduce._core.options import Options
from dpreduce._core.plan import POOLED_PARTIAL_BYTES, POOLED_QUEUES, POOLED_ZEROED_BYTES
from dpreduce._kernels.build_flags import LARGE_BUFFER_BYTES
from dpreduce._kernels.dispatch import Dispatch, pack_words

# A larger share of the device's memory is given back before a wait on the queue returns.
LINGERING_SHARE = 64

_size_of = operator.attrgetter("nbytes")


def has_named_barriers(device: Any) -> bool:
    """Xe-HPC, Xe2 and Xe3 do, and are the Intel GPUs without sub-groups of 8. Trying is no test: a
    device without them can build the kernel and then compute wrong results."""
    return device.is_gpu and "Intel" in device.vendor and set(device.sub_group_sizes) == {16, 32}


def describe(place: Any, options: Options) -> Device:
    device = place.sycl_device
    # Arc A-series has DPAS only for sub-groups of 8, and the kernels are built for 16.
    dpas = DPAS if has_named_barriers(device) else None
    return Device(
        name=device.name.strip(),
        architecture="cpu" if device.is_cpu else "intel",
        compute_units=device.max_compute_units,
        fp64=device.has_aspect_fp64,
        max_group_size=device.max_work_group_size,
        named_barriers=has_named_barriers(device),
        processor=processor_kind(),
        threads_per_unit=dpctl_api.threads_per_unit(device) if device.is_gpu else None,
        matrix_unit=EMULATED_DPAS if device.is_cpu else dpas,
    )


class Scratch:
    """Device memory for partial states. Queues are out of order, so its users form a chain."""

    def __init__(self, like: View, partial_bytes: int, zeroed_bytes: int) -> None:
        kind = cast(SyclKind, like.kind)
        self.partials = kind.device_memory(max(partial_bytes, 1), like, zeroed=False)
        self.zeroed = kind.device_memory(max(zeroed_bytes, 1), like, zeroed=True)
        self.last_use = dpctl_api.pending_events(like.place)
        self.lock = threading.Lock()


@functools.lru_cache(maxsize=POOLED_QUEUES)
def _pool_of(queue: Any) -> list[Scratch]:
    """Its first use fills it."""
    return []


def _pooled_scratch(like: View) -> Scratch:
    pool = _pool_of(like.place)
    if not pool:
        pool.append(Scratch(like, POOLED_PARTIAL_BYTES, POOLED_ZEROED_BYTES))
    return pool[0]


@functools.lru_cache(maxsize=256)
def _call_argument(offsets: tuple[int, ...], shifts: tuple[int, ...], scalars: bytes) -> Any:
    """Where each array starts in its allocation, and then the scalars."""
    starts = (offset + shift for offset, shift in zip(offsets, shifts, strict=True))
    return dpctl_api.Struct(pack_words(starts) + scalars)


def targets(work_groups: bool, options: Options) -> tuple[str, ...]:
    return ("spirv" if work_groups else "simd",)


def bind(dispatch: Dispatch, place: Any, options: Options) -> Launch:
    return SyclLaunch(dispatch, place, options)


class SyclLaunch:
    def __init__(self, dispatch: Dispatch, queue: Any, options: Options) -> None:
        self.queue, self.workspace, self.shifts = queue, dispatch.workspace, dispatch.shifts
        size = dispatch.group_size
        needs_xe = dispatch.named_barriers or dispatch.matrix_unit == DPAS
        target = "xe" if needs_xe else "spirv" if size else "simd"
        self.find = functools.partial(
            find_kernel, queue, target, dispatch.kernel, dispatch.loader, size or 1
        )
        self.usual = self.find(large_buffers=False)
        self.may_linger = queue.sycl_device.global_mem_size // LINGERING_SHARE

        words = [dpctl_api.Struct(dispatch.device_words)] if dispatch.loader else []
        # Each with its last arguments, and its global and local range.
        self.passes = [
            (
                [dpctl_api.Struct(work), *words],
                [groups * size if size else min(groups, options.threads or groups)],
                [size or 1],
            )
            for work, groups, _ in dispatch.passes
        ]
        self.table = None
        if table := dispatch.device_table:
            # Shared memory can be filled without waiting for the queue.
            self.table = allocating(dpctl_api.SharedMemory, len(table), queue=queue)
            memoryview(self.table)[:] = table

    def __call__(self, views: Sequence[View], scalars: bytes) -> None:
        kind: SyclKind = views[0].kind  # type: ignore[assignment]
        # dpctl can pass only whole allocations.
        memories = [kind.memory(view) for view in views]
        offsets = [x.address - memory._pointer for x, memory in zip(views, memories, strict=True)]
        self.on_allocations(views[-1], memories, tuple(offsets), scalars)

    def on_allocations(
        self, like: View, memories: Sequence[Any], offsets: tuple[int, ...], scalars: bytes
    ) -> None:
        kind: SyclKind = like.kind  # type: ignore[assignment]
        call, workspace = _call_argument(offsets, self.shifts, scalars), self.workspace
        if workspace is None:
            return self.submit(kind, memories, call, None)
        # Nor can it pass a null pointer, so other memory stands in for an unused buffer.
        spare = memories[-1]
        table = spare if self.table is None else self.table
        if not any(workspace):
            return self.submit(kind, [*memories, spare, spare, table], call, None)
        scratch = _pooled_scratch(like) if workspace.fits_pool else Scratch(like, *workspace)
        with scratch.lock:
            self.submit(kind, [*memories, scratch.partials, scratch.zeroed, table], call, scratch)

    def submit(
        self, kind: SyclKind, memories: Sequence[Any], call: Any, scratch: Scratch | None
    ) -> None:
        if not self.passes:
            return
        queue, largest = self.queue, max(map(_size_of, memories))
        kernel = self.find(large_buffers=True) if largest >= LARGE_BUFFER_BYTES else self.usual
        after = dpctl_api.pending_events(queue) + (scratch.last_use if scratch else [])
        try:
            for structs, *ranges in self.passes:
                after = [queue.submit_async(kernel, [*memories, call, *structs], *ranges, after)]
            if scratch:
                scratch.last_use = after
            done, used = after[0], [*memories, kernel]
            if kind.frees_in_order:
                self.keep_table(done)
            else:
                held = largest <= self.may_linger and in_flight.hold(done, used)
                dpctl_api.publish(queue, done, () if held else used)
        except BaseException:
            # A kernel may have got in that nothing waits for, and whose memory nothing holds.
            queue.wait()
            raise

    def keep_table(self, done: Any) -> None:
        """Not by a host task: that needs the GIL, which another library may hold as it waits."""
        if self.table is not None and not in_flight.hold(done, [self.table]):
            done.wait()
