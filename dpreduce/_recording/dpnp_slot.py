"""Lets dpnp's own arrays hold pending work.

A dpnp array has one slot, and no other way leads to its memory. A recorded array holds a handle to
its Recorded there. While any thread records, a property takes the slot's place, and brings the
memory up to date for whoever asks for it.
"""

import sys
import threading
from typing import Any

import dpnp

from dpreduce import _native
from dpreduce._arrays.dpnp_arrays import DPNP
from dpreduce._core import dpctl_api
from dpreduce._core.fork import is_lost, require_runtime
from dpreduce._graph.node import Form
from dpreduce._recording import callers, exports, report, signals
from dpreduce._recording.dpnp_uses import EXPORTS, LOOKS, READS, WRITES, use_at
from dpreduce._recording.recorded import Recorded, quick
from dpreduce._recording.recorder import Recorder, here
from dpreduce._runtime.tracing import calls_library

Array, UsmArray = dpnp.ndarray, dpctl_api.tensors()[0].usm_ndarray
NAME = "_array_obj"
slot = _native.ArraySlot(Array, NAME)
# Threads share arrays, so the recorders of dpnp's arrays share a lock and know of each other.
lock = signals.new_section(is_exclusive=True)
recorders: list[Recorder] = []

_OF_THE_FORM = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes")
_OF_THE_PLACE = ("device", "sycl_queue", "sycl_device", "sycl_context", "usm_type")
_DESCRIBERS = (
    *(vars(Array)[name].fget for name in (*_OF_THE_FORM, *_OF_THE_PLACE, "strides")),
    *(Array.__len__, Array.__array_namespace__, Array.__dlpack_device__),
    Array._create_from_usm_ndarray,
)
_DESCRIBING = tuple(x.__code__ for x in _DESCRIBERS)
_DESCRIBING_IDS = set(map(id, _DESCRIBING))
# What a hook gives in place of a result if dpnp has to make the call: whether the call's arrays are
# up to date, so that the slot need not check them.
PREPARED, UNPREPARED = object(), object()
INDEXING = object()  # the operation of `x[key]`


class _Description:
    """Answers in place of a usm_ndarray that does not exist yet."""

    __slots__ = ("recorded",)

    def __init__(self, recorded: Recorded) -> None:
        self.recorded = recorded

    @property
    def shape(self) -> tuple[int, ...]:
        return self.recorded.shape

    @property
    def strides(self) -> tuple[int, ...]:
        form = self.recorded._known
        return tuple(x // form.dtype.itemsize for x in form.strides)

    def __len__(self) -> int:
        return len(self.recorded)

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_FORM:
            return getattr(self.recorded, name)
        return getattr(_named(self.recorded._home.like.array), name)


def _named(real: Any) -> Any:
    real._set_namespace(dpnp)
    return real


def _get(array: Any) -> Any:
    """The getter of the slot. It first runs the pending work that the caller could notice."""
    held, frame = slot.contents(array), sys._getframe(1)
    if type(held) is Recorded and held._real is None and id(frame.f_code) in _DESCRIBING_IDS:
        return _Description(held)
    if type(held) is not Recorded and calls_library.get():
        return held
    (call, role), own = use_at(frame), here.recorder
    with lock:
        runs = _runs()
        only_reads = role in (READS, LOOKS) if role else bool(own and own.only_reads)
        real = up_to_date(array, may_write=not only_reads)
        if role and report.current:
            report.current.add_use(call, role)
        if role is WRITES and call and own and own.notes and type(held) is Recorded:
            own.notes.add_use(call, own.name_of(held))
        # Our kernels start later than dpnp's would have. The script's earlier waits have missed
        # them, and so would a function of dpnp that has asked already which tasks to wait for.
        must_wait = role is EXPORTS and not exports.is_reachable(real) and not is_lost("SYCL")
        if role is EXPORTS:
            export(real)
        if must_wait or (role in (WRITES, EXPORTS) and runs != _runs()):
            DPNP.wait_for_threads(real)
        if role is EXPORTS or frame.f_code.co_name in ("shape", "flags"):  # its form may change
            slot.fill(array, real)
        if frame.f_code.co_name == "flags" and not Recorder.has_shown_dpnps_flags:
            Recorder.has_shown_dpnps_flags = True
    return real


def _runs() -> int:
    return sum([x.runs for x in recorders])


def _is_busy() -> bool:
    return any(x.buffers or x.stores or x.notes for x in recorders)


def up_to_date(array: Any, *, may_write: bool) -> Any:
    """The usm_ndarray of a dpnp array. The caller holds the lock."""
    if type(held := slot.contents(array)) is not Recorded:
        exports.note_age(held, is_young=False)
        _settle(held, may_write=may_write)
        return held
    recorder = held._recorder
    if may_write or held._real is None or any(x.stores for x in recorders):
        if _is_busy():
            require_runtime("SYCL")
        recorder.settle([held], may_write=may_write)
    real = _named(recorder.real(held))
    if recorder.owner != threading.get_ident() and not is_lost("SYCL"):
        recorder.shares_arrays = True
        # After dpctl 0.22, this thread's work is not ordered after the owner's.
        if recorder.runs_waited_for.get(queue := real.sycl_queue, 0) != recorder.runs:
            recorder.runs_waited_for = {**recorder.runs_waited_for, queue: recorder.runs}
            DPNP.wait_for_threads(real)
    exports.note_age(real, is_young=held._buffer.memory.is_new)
    return real


def _settle(real: Any, *, may_write: bool) -> None:
    """For an array that no recorder has adopted, though it may be a view of one that has been."""
    if may_write:
        is_affected = _is_busy()
    else:
        start, size = real.usm_data._pointer, real.usm_data.nbytes
        is_affected = any(x.stores_near(start, start + size) for x in recorders)
    if is_affected and real.size:
        recorder = here.recorder if here.recorder in recorders else recorders[0]
        recorder.settle([recorder.adopt(real, DPNP.view(real))], may_write=may_write)


def export(real: Any) -> None:
    """Takes a usm_ndarray or its memory. Any view leads to the whole allocation. The caller holds
    the lock."""
    memory = getattr(real, "usm_data", real)
    _settle(UsmArray((memory.nbytes,), "u1", buffer=memory), may_write=True)
    exports.add(real)
    # A fused call lets reads of its arguments wait in spite of their marks, but not after this.
    for recorder in (x for x in recorders if not x.lasts):
        recorder.export(memory._pointer, memory._pointer + memory.nbytes)


def _set(array: Any, real: Any) -> None:
    """The setter of the slot. Whoever makes an array from a usm_ndarray may keep that."""
    slot.fill(array, real)
    if calls_library.get():
        return
    call, role = use_at(sys._getframe(1))
    with lock:
        exports.note_age(real, is_young=True)
        if role is EXPORTS:
            export(real)
        if role and report.current:
            report.current.add_use(call, role)


def let_go(array: Any) -> None:
    """Gives an array that has memory its real contents."""
    held = slot.contents(array)
    slot.fill(array, _named(held._recorder.real(held)))


gate = _native.DpnpGate(
    {
        **{"Recorded": Recorded, "Form": Form, "device_memory": dpctl_api.DeviceMemory},
        **{"slot": slot, "quick": quick, "lock": lock, "here": here, "get": _get, "set": _set},
        **{"prepared": PREPARED, "unprepared": UNPREPARED, "indexing": INDEXING},
        **{"user": callers.USER, "dpnp": callers.DPNP, "forwarder": callers.FORWARDER},
        "side_of_module": callers.side_of_module,
        "describing": _DESCRIBING,
    }
)
WHILE_RECORDING = property(gate.get, gate.set)
