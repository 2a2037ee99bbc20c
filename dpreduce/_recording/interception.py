"""Lets a trace see the calls of libraries that, unlike NumPy, have no protocol for that.

While any thread traces, those modules have a class whose attribute lookup wraps their functions,
but only for that thread. Every other thread gets the very functions that it always does.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from dpreduce._recording import trees
from dpreduce._recording.scalars import Scalar, pinned
from dpreduce._recording.traced import Traced

# Each with what goes before the names of its functions.
MODULES = {
    **dict.fromkeys(("numpy", "dpnp", "cupy", "dpreduce"), ""),
    **{f"{x}.linalg": "linalg." for x in ("dpnp", "cupy", "dpreduce")},
    **{f"{x}.fft": "fft." for x in ("dpnp", "cupy")},
    **{f"dpnp.scipy.{x}": f"scipy.{x}." for x in ("special", "linalg")},
}
# Those of NumPy's that its protocols leave out.
_CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "full")


class _Thread(threading.local):
    intercepts = False


_thread, _lock = _Thread(), threading.Lock()
_traces: dict[ModuleType, int] = {}  # that are open, for each module whose class is changed


class Intercepted:
    """A library's function. Without a traced argument it is just that."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.__wrapped__ = name, function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # A function may be an argument too, as the reduction of a scan is.
        args = tuple(x.__wrapped__ if type(x) is Intercepted else x for x in args)
        kwargs = {
            name: x.__wrapped__ if type(x) is Intercepted else x for name, x in kwargs.items()
        }
        given = list(trees.leaves((args, kwargs)))
        for value in given:
            if type(value) is Traced:
                return value._trace.dispatch(self.name, self.__wrapped__, args, kwargs)
        if any(type(value) is Scalar for value in given):
            args, kwargs = trees.mapped(pinned, (args, kwargs))
        with suspended():
            return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        is_method = callable(found) and not name.startswith("_")
        return Intercepted(f"{self.name}.{name}", found) if is_method else found

    def __eq__(self, other: object) -> bool:
        return bool(
            self.__wrapped__ == getattr(other, "__wrapped__", other) or self.__wrapped__ == other
        )

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


def _wrapped(module: str, name: str, value: Any) -> Any:
    if not callable(value) or isinstance(value, type) or name.startswith("_"):
        return value
    if module == "numpy" and name not in _CONVERSIONS:
        return value
    return value if name in ("fuse", "options") else Intercepted(MODULES[module] + name, value)


class _Watched(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = ModuleType.__getattribute__(self, name)
        # A module that is being imported would keep the wrapper.
        if not _thread.intercepts or sys._getframe(1).f_code.co_name == "<module>":
            return value
        return _wrapped(ModuleType.__getattribute__(self, "__name__"), name, value)


def intercepted(value: Any) -> Any:
    """For a function that was imported by its name. Anything else stays as it is."""
    home = getattr(value, "__module__", None) or type(value).__module__
    if callable(value) and isinstance(home, str) and home.partition(".")[0] in MODULES:
        for module in filter(sys.modules.get, MODULES):
            for name, known in list(vars(sys.modules[module]).items()):
                if known is value:
                    return _wrapped(module, name, value)
    return value


def is_from(function: Callable[..., Any], module: ModuleType) -> bool:
    return function is vars(module).get(function.__name__)


@contextmanager
def _intercepting(intercepts: bool) -> Iterator[None]:
    before, _thread.intercepts = _thread.intercepts, intercepts
    try:
        yield
    finally:
        _thread.intercepts = before


def suspended() -> Any:
    return _intercepting(False)


@contextmanager
def active() -> Iterator[None]:
    with _lock:
        found = map(sys.modules.get, MODULES)
        modules = [x for x in found if x and type(x) in (ModuleType, _Watched)]
        for module in modules:
            _traces[module], module.__class__ = _traces.get(module, 0) + 1, _Watched
    try:
        with _intercepting(True):
            yield
    finally:
        with _lock:
            for module in modules:
                _traces[module] -= 1
                if not _traces[module]:
                    module.__class__ = ModuleType


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
