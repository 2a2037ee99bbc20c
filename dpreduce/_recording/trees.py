"""Arrays inside tuples, lists, dicts and other objects."""

import functools
import inspect
import operator
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

PLAIN = frozenset[Any]((bool, int, float, complex, str, bytes, type(None), slice, type(...), range))
_SEQUENCES = (tuple, list)
CONTAINERS = (tuple, list, dict, deque)
DEEPEST = 32
_OWN_SLOTS = ("dpreduce", "dpnp")  # what lies in their slots is no business of a user's


def leaves(tree: Any) -> Iterator[Any]:
    if issubclass(type(tree), (*_SEQUENCES, dict)):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """A new tree, with what the function makes of each leaf."""
    if type(tree) is dict:
        return {key: mapped(function, branch) for key, branch in tree.items()}
    if type(tree) in _SEQUENCES or (issubclass(type(tree), tuple) and hasattr(tree, "_make")):
        return getattr(tree, "_make", type(tree))([mapped(function, branch) for branch in tree])
    return function(tree)


class Replacement:
    """Replaces leaves as `mapped` does, but in place wherever a container can be changed."""

    def __init__(self, change: Callable[[Any], Any], *, in_objects: bool = False) -> None:
        self.change, self.in_objects = change, in_objects
        self.visited: dict[int, Any] = {}  # the containers that can be changed, by their ids
        self._tuples: dict[int, tuple[Any, Any]] = {}  # each new one, and the one it stands for
        self._originals: dict[int, tuple[Any, Any]] = {}

    def of(self, tree: Any, depth: int = 0) -> Any:
        kind = type(tree)
        if kind in PLAIN or id(tree) in self.visited or depth == DEEPEST:
            return tree
        if issubclass(kind, tuple):
            return (
                self._originals[id(tree)][1]
                if id(tree) in self._originals
                else self._of_tuple(tree, depth)
            )
        assign: Any
        branches: list[tuple[Any, Any]]
        if not issubclass(kind, CONTAINERS):
            if (changed := self.change(tree)) is not tree or not self.in_objects:
                return changed
            assign, branches = object.__setattr__, attributes(tree)  # for a frozen dataclass too
        elif issubclass(kind, dict):
            assign, branches = dict.__setitem__, list(dict.items(tree))
        else:
            assign, branches = (
                (list if issubclass(kind, list) else deque).__setitem__,
                list(enumerate(tree)),
            )
        self.visited[id(tree)] = tree
        for key, branch in branches:
            if type(branch) not in PLAIN and (changed := self.of(branch, depth + 1)) is not branch:
                assign(tree, key, changed)
        return tree

    def _of_tuple(self, tree: tuple[Any, ...], depth: int) -> Any:
        branches = [self.of(branch, depth + 1) for branch in tree]
        if all(map(operator.is_, branches, tree)):
            return tree
        new = tuple.__new__(type(tree), branches)
        self._tuples[id(new)] = new, tree
        return new

    def undo(self, change: Callable[[Any], Any]) -> None:
        """Applies another change to every container that this one has visited. Tuples that this one
        has made give way to their originals."""
        back = Replacement(change)
        back._originals = self._tuples
        for container in self.visited.values():
            back.of(container)


def attributes(owner: Any) -> list[tuple[str, Any]]:
    """What an instance of a class holds. No property or other code of that class runs."""
    kind, found = type(owner), list[tuple[str, Any]]()
    if issubclass(kind, type | ModuleType | FunctionType):
        return found
    with suppress(AttributeError):
        found += object.__getattribute__(owner, "__dict__").items()
    for base in (
        x
        for x in kind.__mro__
        if "__slots__" in vars(x) and not x.__module__.startswith(_OWN_SLOTS)
    ):
        for name, member in vars(base).items():
            with suppress(AttributeError):
                found += (
                    [(name, member.__get__(owner))] if type(member) is MemberDescriptorType else []
                )
    return found


def innermost(function: Any) -> Any:
    """The function inside any decorators and a `partial`."""
    return inspect.unwrap(function.func if isinstance(function, functools.partial) else function)


def surroundings(function: Any) -> list[tuple[str, Any]]:
    """The globals of a function's module and the variables of its closure, by their names."""
    function = getattr(function, "__func__", function)
    if type(function) is not FunctionType:
        return []
    found = list(function.__globals__.items())
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is still empty
            found.append((name, cell.cell_contents))
    return found
