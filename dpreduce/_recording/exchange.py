"""Takes in the library's arrays, and gives them back up to date."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dpreduce import _native
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.options import Options
from dpreduce._graph.node import form_of
from dpreduce._graph.work import Memory
from dpreduce._recording.libraries import Unfused, home_of
from dpreduce._recording.pending import Pending
from dpreduce._recording.recorded import Buffer, Recorded
from dpreduce._recording.ufuncs import NUMBER_TYPES

COPIED_BYTES = 1 << 16  # to copy a smaller array is quicker than to run what reads it at once


class Exchange(Pending):
    def adopt(self, real: Any, view: View | None = None) -> Recorded:
        """A recorded array for one of the library's. It raises TypeError for an unknown type."""
        if type(real) is np.ndarray and real.dtype.kind != "V" and not self.options.device:
            layout = real.dtype, real.shape, real.strides, real.flags.writeable
            memory = Memory(real, _native.address(real), form_of(HOST, *layout, False))
        else:
            view = view or kind_of(real).view(real)
            flags = getattr(view.array, "flags", None)
            writable = getattr(flags, "writeable", True) and getattr(flags, "writable", True)
            layout = view.dtype, view.shape, view.strides, bool(writable)
            form = form_of(home_of(view, self.options), *layout, False)
            memory = Memory(view.array, view.address, form)
        memory.is_seen = True
        own = real if type(real) is np.memmap else memory.array
        return Recorded(self, Buffer(memory.form, None, memory), memory.form, 0, own)

    def operand(self, value: Any, *, is_target: bool = False) -> Any:
        """A number, or an array of this recorder whose shape is known."""
        kind = type(value)
        if kind is Recorded and value._recorder is self:
            value._form = value._known  # a selection is picked now
            return value
        if kind is Recorded:
            return self.operand(value._recorder.released(value), is_target=is_target)
        if kind in NUMBER_TYPES:
            return value
        if not is_plain_array(value):
            raise Unfused
        if value.nbytes <= COPIED_BYTES and not is_target:
            return self.adopt(value.copy("K"))
        borrowed, self.borrows, self.is_careful = self.adopt(value), True, True
        borrowed._buffer.memory.is_exposed = borrowed._buffer.memory.is_borrowed = True
        return borrowed

    def array(self, value: Any, *, is_target: bool = False) -> Recorded:
        if type(found := self.operand(value, is_target=is_target)) is not Recorded:
            raise Unfused
        return found

    def real(self, array: Recorded) -> Any:
        """The library's array, without any wrapper. The caller has settled it."""
        if array._real is None:
            memory, form = array._buffer.memory, array._form
            real = memory.array
            if memory.is_seen or form is not memory.form or array._offset:
                real = memory.strided(memory.address + array._offset, form)
            memory.is_seen = True
            array._real = real[()] if form.is_scalar and type(real) is np.ndarray else real
        return array._real

    def presented(self, array: Recorded) -> Any:
        """The array as the user's code would have it. The caller has settled it."""
        return array._form.home.like.kind.wrapped(self.real(array))

    def settle(self, arrays: Iterable[Recorded], *, may_write: bool) -> None:
        """Brings the arrays' memory up to date, for the library."""
        arrays = [x for x in arrays if x._known]
        with self.lock:
            if pending := [x._buffer for x in arrays if x._buffer.node]:
                self.run(pending)
                self.start_afresh()
            places = [(x._form, x._buffer.memory.address + x._offset) for x in arrays]
            for array, (form, address) in zip(arrays, places, strict=True):
                self.run_stores_to(form, address)
                if may_write and self.notes:
                    self.notes.before_writing(array._buffer.memory, address, form)
            for peer in (self.peers or (self,)) if may_write else ():
                peer.make_way(places)

    def looked_at(self, array: Recorded) -> Any:
        """The real array, for code that only reads it and keeps no view of it."""
        self.settle([array], may_write=False)
        return self.presented(array)

    def released(self, array: Recorded) -> Any:
        """The real array, for code that may keep it. From now on its memory is used at once."""
        if array._known.is_scalar:
            return self.looked_at(array)
        with self.lock:
            # Any view leads to the whole allocation.
            self.settle([array, Recorded(self, array._buffer, array._buffer.form)], may_write=True)
            memory = array._buffer.memory
            if self.dpnp and memory.form.home.like.backend == "sycl":
                self.dpnp.export(memory.array)
            else:
                self.export(memory.address + memory.form.low, memory.address + memory.form.high)
            return self.presented(array)

    def name_of(self, array: Recorded) -> str:
        """What `explain` calls an array that has memory."""
        assert self.notes
        memory = array._buffer.memory
        return self.notes.name_of(memory, memory.address + array._offset, array._form)


def is_plain_array(value: Any) -> bool:
    """Whether it is an array of NumPy or CuPy, and of no subclass with meanings of its own."""
    kind = type(value)
    is_cupys = kind.__name__ == "ndarray" and kind.__module__ == "cupy"
    return kind is np.ndarray or is_cupys or kind is np.memmap


HOST = home_of(NUMPY.view(np.empty(1)), Options())
