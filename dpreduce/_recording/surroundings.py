"""What a function reads besides its arguments' arrays: globals, closures, and objects' attributes.

A recording holds only while those are the same. If that cannot be checked, nothing is recorded.
"""

import enum
import functools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from dpreduce._recording import errors
from dpreduce._recording.bytecode import uses_of
from dpreduce._recording.scalars import Scalar
from dpreduce._recording.traced import Traced

MOST_OBJECTS = 512
# Their functions' results depend on their arguments alone, except those with "random" in the name.
_LIBRARIES = "dpreduce numpy dpnp dpctl cupy cupyx scipy ml_dtypes"
_STANDARD = (
    "builtins math cmath operator functools itertools collections dataclasses typing numbers"
)
_TRUSTED = frozenset(f"{_LIBRARIES} {_STANDARD} copy _operator _functools".split())
# Python calls these methods without naming them.
_IMPLICIT = "call init post_init getitem getattr iter len bool float index add sub mul truediv pow"
_SPECIAL = frozenset(f"__{side}{name}__" for name in _IMPLICIT.split() for side in ("", "r"))
IMMUTABLE = (
    *(type(None), type(...), bool, int, float, complex, str, bytes, range, frozenset),
    *(np.generic, np.dtype, enum.Enum),
)
_MISSING = object()


class Guard(NamedTuple):
    name: str
    look_up: Callable[[], Any]
    expected: Any
    restore: Callable[[Any], None] | None = None  # None for a container, whose items are compared

    def holds(self) -> bool:
        now = self.look_up()
        if self.restore:
            return now is self.expected
        return len(now) == len(self.expected) and all(map(operator.is_, now, self.expected))


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def is_trusted(value: Any) -> bool:
    """Of a module, a class or a function."""
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    home = home if isinstance(home, str) else type(value).__module__
    return home.partition(".")[0] in _TRUSTED and "random" not in home


class Surroundings:
    def __init__(self, roots: Iterable[Any]) -> None:
        self.guards: list[Guard] = []
        self.is_checkable = True
        self._names: set[str] = set()
        self._loads, self._flowing = Counter[str](), set[str]()
        self._seen: dict[int, Any] = {}
        self._unvisited: list[tuple[Any, set[str]]] = []  # namespaces, with names not yet followed
        self._pending = [("", root) for root in roots]
        while self._pending and self.is_checkable:
            name, value = self._pending.pop()
            if id(value) not in self._seen and not isinstance(value, IMMUTABLE):
                self._seen[id(value)] = value
                self._visit(name, value)
            if not self._pending:
                self._follow_attributes()
            self.is_checkable &= len(self._seen) + len(self.guards) <= MOST_OBJECTS
        self.is_checkable &= "random" not in self._names

    def settle(self) -> None:
        """After the trace. What it only counted or appended to is not watched. What else it has
        changed is state, which the function has to update in every call."""
        changed = [guard for guard in self.guards if not guard.holds()]
        self.guards = [guard for guard in self.guards if guard.holds()]
        escaped = [x for x in changed if x.restore and type(x.look_up()) in (Traced, Scalar)]
        for _, _, expected, restore in escaped:
            restore(expected)  # type: ignore[misc]
        if escaped:
            raise errors.stored_outside(escaped[0].name)
        for name, look_up, expected, restore in changed:
            shrank = not restore and len(look_up()) < len(expected)
            if shrank or self._loads[name] > 1 or name in self._flowing or not name:
                self.is_checkable = False

    def _watch(self, space: Mapping[str, Any], name: str) -> None:
        restore = functools.partial(_restore, space, name)
        look_up = functools.partial(space.get, name, _MISSING)
        self.guards.append(Guard(name, look_up, value := look_up(), restore))
        if value is not _MISSING:
            self._pending.append((name, value))

    def _follow_attributes(self) -> None:
        for space, left in self._unvisited:
            for name in [x for x in left if x in self._names]:
                left.remove(name)
                self._watch(space, name)

    def _namespace(self, space: Mapping[str, Any]) -> None:
        self._unvisited.append((space, set(space)))

    def _visit(self, name: str, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType and hasattr(value, "_fused"):
            self._pending.append((name, value.__wrapped__))
        elif issubclass(kind, tuple):
            self._pending += [(name, item) for item in value]
            self._pending += [(name, kind)]
        elif kind in (list, dict):
            items = functools.partial(_items, value)
            self.guards.append(Guard(name, items, items()))
            self._pending += [(name, item) for item in items()[: MOST_OBJECTS + 1]]
            self.is_checkable &= len(value) <= MOST_OBJECTS
        elif kind is slice:
            self._pending += [(name, x) for x in (value.start, value.stop, value.step)]
        elif kind is functools.partial:
            self._pending += [(name, x) for x in (value.func, value.args, value.keywords)]
        elif kind in (MethodType, staticmethod, classmethod):
            self._pending += [(name, value.__func__), (name, getattr(value, "__self__", None))]
        elif kind is property:
            self._pending.append((name, value.fget))
        elif kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
            self._pending.append((name, value.__self__))
            self.is_checkable &= is_trusted(type(value.__self__))
        elif (callable(value) or kind is ModuleType) and is_trusted(value):
            pass
        elif kind is FunctionType:
            self._function(value)
        elif isinstance(value, type):
            for base in (base for base in value.__mro__ if not is_trusted(base)):
                self._namespace(vars(base))
                self._names.update(x for x in vars(base) if x in _SPECIAL)
        elif isinstance(value, ModuleType) or (hasattr(value, "__dict__") and not is_trusted(kind)):
            self._namespace(vars(value))
            self._pending.append((name, kind))
        else:
            self.is_checkable = False

    def _function(self, function: FunctionType) -> None:
        uses = uses_of(function.__code__)
        self._names |= uses.attributes
        self._loads += uses.loads
        self._flowing |= uses.flowing
        for name in uses.globals:
            if name in function.__globals__:
                self._watch(function.__globals__, name)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            restore = functools.partial(setattr, cell, "cell_contents")
            self.guards.append(
                Guard(name, functools.partial(_content, cell), _content(cell), restore)
            )
            self._pending += [(name, _content(cell))] * (_content(cell) is not _MISSING)
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._pending += [("", default) for default in defaults]


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)


def _restore(space: Any, name: str, value: Any) -> None:
    if type(space) is dict:
        space[name] = value
