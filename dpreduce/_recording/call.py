"""One call of a fused function: it gives the function stand-ins, and takes them back afterwards."""

import sys
from collections.abc import Callable
from threading import get_ident
from types import ModuleType
from typing import Any

import numpy as np

from dpreduce._arrays import is_lazy
from dpreduce._arrays.base import View, has_usm_interface
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.fork import imported
from dpreduce._recording import composites, joins, library_calls, module_hooks, signals, trees  # noqa: F401
from dpreduce._recording.exchange import is_plain_array
from dpreduce._recording.labelled import Loan, is_labelled, replace_stand_ins
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder, here
from dpreduce._runtime import tracing

_REFUSED = ("torch", "dask", "pandas", "xarray", "numpy.ma")


class Fused:
    """What lasts from one call of a fused function to the next."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.inner = function, trees.innermost(function)
        self.namespace: str = getattr(self.inner, "__globals__", {}).get("__name__") or ""
        self.has_warned = self.knows_imports = False

    def __reduce__(self) -> Any:
        return Fused, (self.function,)


class Call(Recorder):
    has_objects = False  # among its arguments, which may hold dpnp's arrays
    dpnp_arguments: tuple[Any, ...] = ()
    hooks: module_hooks.Hooks | None = None
    containers: trees.Replacement | None = None  # among its arguments, with stand-ins in them
    loans: tuple[Loan, ...] = ()  # of xarray's objects among its arguments

    def make(self, fused: Fused, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outer, references, results = here.recorder, sys.getrefcount(self), []
        self.stand_ins: dict[int, Recorded] = {}
        try:
            try:
                own = [
                    self._stand_in(x) if type(x) is np.ndarray else self._inside(x) for x in args
                ]
                keywords = (
                    {name: self._inside(x) for name, x in kwargs.items()} if kwargs else kwargs
                )
                if self.notes:
                    self.notes.name_arguments(fused.function, own, keywords)
                self._start(fused)
                results.append(fused.function(*own, **keywords))
            finally:
                own = keywords = self.stand_ins = {}  # type: ignore[assignment]
                self.run_all()
                self._end(outer)
        except BaseException:
            # An interrupt may have come at any point of the above, and all of it can be done again.
            try:
                self.run()
            finally:
                self._end(outer)
            raise
        result = self._real(results.pop())
        # Every stand-in refers to its recorder, so the count shows whether any is left.
        if self.loans or sys.getrefcount(self) > references:
            result = trees.Replacement(self._real).of(result)
        if sys.getrefcount(self) > references:
            trees.Replacement(self._real, in_objects=True).of((result, args, kwargs))
        return result

    def _inside(self, value: Any) -> Any:
        if type(value) in trees.PLAIN or type(value) is ModuleType:
            return value
        if not issubclass(type(value), trees.CONTAINERS):
            return self._stand_in(value)
        self.containers = self.containers or trees.Replacement(self._stand_in)
        return self.containers.of(value)

    def _stand_in(self, value: Any) -> Any:
        kind = type(value)
        if kind is not np.ndarray and kind is not View and not is_plain_array(value):
            return self._other(value)
        if (found := self.stand_ins.get(id(value))) is None:
            try:
                found = self.adopt(value.array, value) if kind is View else self.adopt(value)
            except TypeError:  # kernels lack its type
                if kind is View:
                    raise
                return self._other(value)
            self.stand_ins[id(value)], found._buffer.memory.is_exposed = found, True
            if not self.home:
                self.home = found._form.home
                self.minds_errors = kind is not View and self.home.module is np
        return found

    def _other(self, value: Any) -> Any:
        """An argument that gets no stand-in."""
        kind = type(value)
        if kind is Recorded:
            return self._stand_in(value._recorder.released(value))
        if is_labelled(value):
            return self._lent(value)
        if is_lazy(value):
            raise TypeError(
                "dpreduce.fuse takes NumPy, dpnp and CuPy arrays, and not a Dask array. Apply the "
                "function to each chunk with `x.map_blocks(function)`"
            )
        if kind.__module__.startswith(_REFUSED) and hasattr(kind, "__array__"):
            raise TypeError(
                f"dpreduce.fuse takes NumPy, dpnp and CuPy arrays, and not a {kind.__module__}."
                f"{kind.__name__}, whose functions have other meanings. Pass its values as one of "
                "those, as numpy.asarray and from_dlpack give them"
            )
        if issubclass(kind, np.ndarray | memoryview | bytearray):
            self.export(*NUMPY.view(np.asarray(value)).extent())  # it may share others' memory
        elif hasattr(kind, "usm_type") and has_usm_interface(value):
            self.dpnp_arguments += (value,)
        elif not issubclass(kind, np.generic | np.dtype | type | ModuleType):
            self.has_objects = True
        return value

    def _lent(self, obj: Any) -> Any:
        loan = next((x for x in self.loans if x.original is obj), None)
        if not loan:
            self.loans += (loan := Loan(obj, self._stand_in),)
        return loan.copy

    def _start(self, fused: Fused) -> None:
        self.namespace, home = fused.namespace, self.home
        tracing.recordings.add(self)
        if (self.dpnp_arguments or self.has_objects or not home) and "dpnp" in sys.modules:
            imported("dpreduce._recording.dpnp_arrays").DpnpArrays(self, self.dpnp_arguments)
        if home and self.namespace not in _NEED_NO_HOOKS:
            self.hooks = module_hooks.hooks_of(home.module)
            if home.module is not np and not fused.knows_imports:
                self.hooks.look_for(value for _, value in trees.surroundings(fused.inner))
                fused.knows_imports = True
            self.hooks.add(self)
        here.recorder, self.thread = self, get_ident()

    def _end(self, outer: Recorder | None) -> None:
        here.recorder, self.thread, self.is_closed = outer, None, True
        tracing.recordings.discard(self)
        if self.hooks:
            self.hooks.remove(self)
        if self.dpnp:
            self.dpnp.close()
        signals.unwatch(self)
        for loan in self.loans:
            loan.end(self._real, keeps_changes=not self.notes)
        if self.containers:
            self.containers.undo(self._real)
            self.containers = None

    def _real(self, value: Any) -> Any:
        if type(value) is not Recorded:
            return self._real_inside(value) if is_labelled(value) else value
        if value._recorder is not self:
            return value
        if not value._form or value._buffer.node:  # an error has left it pending
            self.settle([value], may_write=False)
        real, like = self.real(value), value._form.home.like
        # Our own functions pass views, also of SYCL's arrays.
        return like.kind.present(like.kind.view(real)) if like.backend == "sycl" else real

    def _real_inside(self, obj: Any) -> Any:
        replace_stand_ins(obj, self._real)
        return next((x.original for x in self.loans if x.copy is obj), obj)


# Our own fused functions, which take any library's arrays, and use NumPy's protocols alone.
_NEED_NO_HOOKS = ("dpreduce._composites", "dpreduce._covariance")
