"""Lets dpnp's own arrays hold pending work.

A dpnp array has one slot, and no other way leads to its memory. A pending array holds a Recorded
there. While any thread records, a property takes the slot's place, and brings the memory up to date
for whoever asks for it.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import dpnp
import numpy as np

from dpreduce._arrays.dpnp_arrays import DPNP
from dpreduce._recording import dpnp_hooks, trees
from dpreduce._recording.dpnp_hooks import Array
from dpreduce._recording.recorded import Recorded, quick
from dpreduce._recording.recorder import Recorder, here

MOST_KNOWN = 256
_SLOT = "_array_obj"
_read_slot, _write_slot = vars(Array)[_SLOT].__get__, vars(Array)[_SLOT].__set__
# A Recorded can answer these itself.
_DESCRIBERS = (
    "shape dtype ndim size itemsize nbytes device sycl_queue sycl_device sycl_context usm_type"
)
_DESCRIBING = {
    *(vars(Array)[name].fget.__code__ for name in _DESCRIBERS.split()),
    *(
        x.__code__
        for x in (Array.__len__, Array.__array_namespace__, Array._create_from_usm_ndarray)
    ),
}
# dpnp's functions that write nothing, and those that hand out memory. The rest give dpnp's arrays.
_READERS = (
    "asnumpy item tolist strides flags __float__ __int__ __complex__ __index__ __repr__ __str__ "
    "__format__"
)
_EXPORTERS = (
    "get_array data get_usm_ndarray get_usm_ndarray_or_scalar as_usm_ndarray __dlpack__ "
    "__usm_ndarray__ __sycl_usm_array_interface__"
)
_ROLES = dict.fromkeys(_READERS.split(), "reads") | dict.fromkeys(_EXPORTERS.split(), "exports")

# Threads share arrays, so the recorders of dpnp's arrays share a lock and know of each other.
_lock = threading.RLock()
_open: list[Recorder] = []
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class DpnpArrays:
    """The dpnp arrays that one recorder has met or made."""

    def __init__(self, recorder: Recorder, arguments: Sequence[Any]) -> None:
        self.recorder, self.sweep_at = recorder, MOST_KNOWN
        self.known: dict[int, tuple[Any, Recorded]] = {}
        self.arguments = {id(x) for x in arguments}
        recorder.dpnp, recorder.lock, recorder.peers, recorder.is_careful = self, _lock, _open, True
        recorder.owner = threading.get_ident()
        with _lock:
            _open.append(recorder)
            if len(_open) == 1:
                _add_hooks()
        for x in arguments:
            if type(x) is not Array:
                _export(_door(x) if isinstance(x, Array) else x)

    def recorded(self, value: Any) -> Any:
        if (kind := type(value)) is not Array:
            return kind(map(self.recorded, value)) if kind is tuple or kind is list else value
        if entry := self.known.get(id(value)):
            return entry[1]
        real = _read_slot(value)
        if type(real) is Recorded:  # another thread's
            real = _brought_up_to_date(value, real, may_write=False)
        found = self.recorder.adopt(real, DPNP.view(real))
        memory = found._buffer.memory
        if notes := self.recorder.notes:
            memory.name = notes.argument_names.get(id(value)) or notes.name_for_result()
        if id(value) not in self.arguments:
            self.recorder.note_held(memory, found._buffer)
        if real.usm_type != "device" or not DPNP.is_private(real):
            memory.is_exposed, memory.is_borrowed = True, id(value) not in self.arguments
        self.known[id(value)] = value, found
        return found

    def shown(self, result: Any) -> Any:
        if (
            type(result) is not Recorded
            or (result._form or result._selection[0]._form).home.module is not dpnp
        ):
            return result
        array = Array.__new__(Array)
        _write_slot(array, result)
        self.known[id(array)] = array, result
        if len(self.known) > self.sweep_at:
            self.forget_dead()
        return array

    def operate(self, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        own = tuple(map(self.recorded, operands))
        if (found := quick.record(function, own)) is None:
            found = self.recorder.dispatch(name, function, own, {})
        return self.shown(found)

    def dispatch(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        context: Any = None,
    ) -> Any:
        own = list(map(self.recorded, args))
        keywords = {key: self.recorded(x) for key, x in kwargs.items()} if kwargs else kwargs
        if context is None and np.ndarray in map(type, (*args, *kwargs.values())):
            name += " of NumPy's array"  # dpnp converts or refuses that
        result = self.recorder.dispatch(name, function, own, keywords, context)
        if type(result) is not Recorded:
            return trees.mapped(self.shown, result) if isinstance(result, tuple | list) else result
        for given, recorded in zip(
            (*args, *kwargs.values()), (*own, *keywords.values()), strict=True
        ):
            if recorded is result:
                return given
        return self.shown(result)

    def forget_dead(self) -> None:
        """dpnp's arrays take no weak references, so their counts of references tell."""
        with _lock:
            known = self.known
            for key, entry in list(known.items()):
                if sys.getrefcount(entry[0]) == _ONLY_KNOWN:
                    del known[key]
            if len(known) > MOST_KNOWN:
                self._let_go()
            self.sweep_at = len(known) + MOST_KNOWN

    def _let_go(self) -> None:
        """Gives each array that has memory its real contents."""
        for key, (array, recorded) in list(self.known.items()):
            if recorded._form and not recorded._buffer.node:
                if _read_slot(array) is recorded:
                    _write_slot(array, _named(self.recorder.real(recorded)))
                del self.known[key]

    def close(self) -> None:
        """Removes the hooks once no recorder needs them. Arrays that an error has left pending keep
        them until they die."""
        with _lock:
            for recorder in [x for x in _open if x.is_closed]:
                recorder.dpnp.forget_dead()
                recorder.dpnp._let_go()
                if not recorder.dpnp.known and not recorder.stores:
                    _open.remove(recorder)
                    recorder.peers = ()
            if not _open:
                _remove_hooks()
            if self.recorder not in _open:
                self.recorder.dpnp, self.recorder.peers = None, ()


def _references_of_one_held_by_a_tuple() -> int:
    entry = (object(),)
    return sys.getrefcount(entry[0])


_ONLY_KNOWN = _references_of_one_held_by_a_tuple()


def _named(real: Any) -> Any:
    real._set_namespace(dpnp)
    return real


def _role(frame: FrameType | None) -> tuple[str, FrameType | None]:
    """What the code that asks for an array's memory does with it, and the user's call of dpnp that
    tells. Whatever is not known to give only dpnp's arrays may keep the memory."""
    call, module, caller = None, "", ""
    while frame and (caller := frame.f_globals.get("__name__") or "").startswith(
        ("dpnp.", "dpctl")
    ):
        call, module, frame = frame, caller, frame.f_back
    function = call.f_code.co_name if call else "_"
    role = _ROLES.get(function, "writes")
    if caller.startswith("dpreduce.") and not caller.startswith("dpreduce._bench"):
        only_reads = role == "reads" or (here.recorder and here.recorder.only_reads)
        return "reads" if only_reads else "writes", None
    is_private = function[0] == "_" and function[:2] != "__"
    return "exports" if is_private or module.startswith(("dpnp.tensor", "dpctl")) else role, call


def _door(array: Any) -> Any:
    """The getter of a dpnp array's slot. It first runs the pending work that the caller can see."""
    held, frame = _read_slot(array), sys._getframe(1)
    if frame.f_code in _DESCRIBING:
        return held
    role, call = _role(frame)
    with _lock:
        real = _brought_up_to_date(array, held, may_write=role != "reads")
        recorder = here.recorder
        known = recorder and recorder.dpnp and recorder.dpnp.known.get(id(array))
        if recorder and recorder.notes and known and call and role == "writes":
            recorder.notes.add_use(call, recorder.name_of(known[1]))
        if role == "exports" or frame.f_code.co_name in ("shape", "flags"):  # its form may change
            for recorder in _open:
                recorder.dpnp.known.pop(id(array), None)
        if role == "exports":
            _export(real)
    return real


def _brought_up_to_date(array: Any, held: Any, *, may_write: bool) -> Any:
    if type(held) is Recorded:
        with _lock:
            held._recorder.settle([held], may_write=may_write)
            _write_slot(array, real := _named(held._recorder.real(held)))
        return real
    if held.size and any(x.buffers or x.stores or x.notes for x in _open):
        recorder = here.recorder if here.recorder in _open else _open[0]
        recorder.settle([recorder.adopt(held, DPNP.view(held))], may_write=may_write)
    return held


def _export(real: Any) -> None:
    """Any view leads to the whole allocation."""
    memory = real.usm_data
    whole = type(real)((memory.nbytes,), "u1", buffer=memory)
    with _lock:
        _brought_up_to_date(None, whole, may_write=True)
        for recorder in _open:
            recorder.export(memory._pointer, memory._pointer + memory.nbytes)


def _replace_contents(array: Any, real: Any) -> None:
    for recorder in _open:
        recorder.dpnp.known.pop(id(array), None)
    _write_slot(array, real)


_WHILE_RECORDING = {_SLOT: property(_door, _replace_contents), **dpnp_hooks.PROTOCOLS}
_USUAL = {name: vars(Array)[name] for name in _WHILE_RECORDING if name in vars(Array)}


def _add_hooks() -> None:
    for name, value in _WHILE_RECORDING.items():
        setattr(Array, name, value)
    dpnp_hooks.add()


def _remove_hooks() -> None:
    dpnp_hooks.remove()
    for name in _WHILE_RECORDING.keys() & vars(Array).keys():
        setattr(Array, name, _USUAL[name]) if name in _USUAL else delattr(Array, name)
