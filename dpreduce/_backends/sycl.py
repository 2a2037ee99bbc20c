"""Submits SPIR-V kernels through dpctl, on the array's queue and in its library's order."""

import functools
import operator
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any, cast

from dpreduce._arrays.base import View
from dpreduce._arrays.usm import SyclKind
from dpreduce._arrays.usm_pool import allocating
from dpreduce._backends import BoundKernel, Places, Scalars, Step, in_flight, largest_workspace
from dpreduce._backends.processor import processor_kind
from dpreduce._backends.sycl_builds import find_kernel
from dpreduce._core import dpctl_api
from dpreduce._core.devices import DPAS, EMULATED_DPAS, Device
from dpreduce._core.options import Options
from dpreduce._core.plan import POOLED_PARTIAL_BYTES, POOLED_QUEUES, POOLED_ZEROED_BYTES
from dpreduce._kernels.build_flags import LARGE_BUFFER_BYTES
from dpreduce._kernels.dispatch import Dispatch
from dpreduce._kernels.specialisation import constants_on_cpu

# A larger share of the device's memory is given back before a wait on the queue returns.
LINGERING_SHARE = 64

_size_of, _pointer_of = operator.attrgetter("nbytes"), operator.attrgetter("_pointer")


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
        allocate, _ = kind.scratch_allocator(max(partial_bytes, 1), like)
        self.partials = allocate()  # held, so that the pool does not lend it again
        zeroed = kind.zeroed_memory(max(zeroed_bytes, 1), like)
        self.memories = [*kind.memories([self.partials], like), zeroed]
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


def targets(work_groups: bool, options: Options) -> tuple[str, ...]:
    return ("spirv" if work_groups else "simd",)


def bind(dispatch: Dispatch, place: Any, options: Options) -> BoundKernel:
    return SyclKernel(dispatch, place, options)


def steps(launches: Sequence[tuple["SyclKernel", Places, Scalars]], like: View) -> list[Step]:
    if not (launches := [x for x in launches if x[0].passes]):
        return []
    batch = Batch(launches, like)
    needs = any(kernel.has_workspace for kernel, _, _ in launches)
    return [Step([(place, 0) for place in batch.places], None, batch.submit, has_workspace=needs)]


def workspace(kernels: Sequence[BoundKernel], like: View) -> tuple[Callable[[], Any], None]:
    if (size := largest_workspace(kernels)).fits_pool:
        return functools.partial(_pooled_scratch, like), None
    return functools.partial(Scratch, like, *size), None


class SyclKernel(BoundKernel):
    def __init__(self, dispatch: Dispatch, queue: Any, options: Options) -> None:
        super().__init__(dispatch)
        self.takes_workspace, self.shifts = dispatch.workspace is not None, dispatch.shifts
        size = dispatch.group_size
        needs_xe = dispatch.named_barriers or dispatch.matrix_unit == DPAS
        target = "xe" if needs_xe else "spirv" if size else "simd"
        self.find = functools.partial(
            find_kernel,
            queue,
            target,
            dispatch.kernel,
            dispatch.loader,
            constants_on_cpu(dispatch),
            size or 1,
        )
        self.usual = self.find(large_buffers=False)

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

    @functools.cached_property
    def for_large_buffers(self) -> Any:
        return self.find(large_buffers=True)


def _may_be_large(memories: Sequence[Any]) -> bool:
    """The driver's 32-bit offsets count from the start of an allocation. Memory that dpctl borrows,
    such as a tensor in a segment of PyTorch's allocator, may lie anywhere in one of any size."""
    return any(x.nbytes >= LARGE_BUFFER_BYTES or x.reference_obj is not None for x in memories)


class Batch:
    """Consecutive launches. They wait for the queue's order, and join it, once for all.

    A run has a list of memories and a list of words, and each launch picks its arguments from them.
    The memories are the arrays', the tables and the workspace's. The words are a zero, the arrays'
    offsets in their memories, and the call's scalars.
    """

    def __init__(self, launches: Sequence[tuple[SyclKernel, Places, Scalars]], like: View) -> None:
        self.like, self.kind, self.queue = like, cast(SyclKind, like.kind), like.place
        device = self.queue.sycl_device
        self.may_linger, self.on_gpu = device.global_mem_size // LINGERING_SHARE, device.is_gpu
        used = dict.fromkeys(place for _, operands, _ in launches for place, _ in operands)
        self.places = {place: number for number, place in enumerate(used)}
        self.tables: list[Any] = []
        self.reads_words = any(isinstance(scalars, tuple) for _, _, scalars in launches)
        self.kernels = [kernel for kernel, _, _ in launches]
        self.usual = [kernel.usual for kernel in self.kernels]
        self.launches = [self._laid_out(*launch) for launch in launches]

    def _laid_out(self, kernel: SyclKernel, operands: Places, scalars: Scalars) -> tuple[Any, ...]:
        memories = [self.places[place] for place, _ in operands]
        # dpctl can pass only whole allocations, so a struct says where each array starts.
        words = [1 + number for number in memories]
        added = [offset + shift for (_, offset), shift in zip(operands, kernel.shifts, strict=True)]
        if isinstance(scalars, tuple):
            words += [1 + len(self.places) + x if isinstance(x, int) else 0 for x in scalars]
            added += [0 if isinstance(x, int) else struct.unpack("=q", x)[0] for x in scalars]
            scalars = b""
        if kernel.takes_workspace:
            # Nor can it pass a null pointer, so other memory stands in for an unused buffer.
            spare = table = memories[-1]
            if kernel.table is not None:
                table = len(self.places) + len(self.tables)
                self.tables.append(kernel.table)
            memories += [-2, -1, table] if kernel.has_workspace else [spare, spare, table]
        pick, pack = operator.itemgetter, struct.Struct(f"={len(words)}q").pack
        return pick(*memories), pick(*words), added, pack, scalars, kernel.passes

    def submit(
        self, arrays: list[Any], addresses: list[int], scalars: bytes, scratch: Scratch | None
    ) -> None:
        memories = self.kind.memories(arrays, self.like)
        words = [0, *map(operator.sub, addresses, map(_pointer_of, memories))]
        if self.reads_words:
            words += memoryview(scalars).cast("q")
        memories += self.tables
        if scratch is None:
            self._submit(memories, words, scalars, None)
        else:
            with scratch.lock:
                self._submit(memories + scratch.memories, words, scalars, scratch)

    def _submit(
        self, memories: list[Any], words: list[int], scalars: bytes, scratch: Scratch | None
    ) -> None:
        queue, largest, builds = self.queue, max(map(_size_of, memories)), self.usual
        if largest >= LARGE_BUFFER_BYTES or (self.on_gpu and _may_be_large(memories)):
            builds = [
                x.for_large_buffers if _may_be_large(own(memories)) else x.usual
                for x, (own, *_) in zip(self.kernels, self.launches, strict=True)
            ]
        after = dpctl_api.pending_events(queue) + (scratch.last_use if scratch else [])
        submit, add, as_struct = queue.submit_async, operator.add, dpctl_api.Struct
        try:
            for number, launch in enumerate(self.launches):
                own_memories, own_words, added, pack, tail, passes = launch
                starts = pack(*map(add, own_words(words), added))
                first = (
                    *own_memories(memories),
                    as_struct(starts + (scalars if tail is None else tail)),
                )
                for structs, items, group in passes:
                    after = [submit(builds[number], [*first, *structs], items, group, after)]
            if scratch:
                scratch.last_use = after
            # Threads share the scratch, so the pool must not lend it to one while another uses it.
            done, used = after[0], [*memories, builds, scratch]
            if not self.kind.frees_in_order:
                held = largest <= self.may_linger and in_flight.hold(done, used)
                dpctl_api.publish(queue, done, () if held else used)
            # Not by a host task: that needs the GIL, which another library may hold as it waits.
            elif self.tables and not in_flight.hold(done, self.tables):
                done.wait()
        except BaseException:
            # A kernel may have got in that nothing waits for, and whose memory nothing holds.
            queue.wait()
            raise
