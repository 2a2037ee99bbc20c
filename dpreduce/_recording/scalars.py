"""A float argument while it is traced. What Python computes from it is done again in each call."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreduce._recording import trees


class Entry(NamedTuple):
    """The number at this position among a call's floats and what follows from them."""

    position: int


class Tape:
    def __init__(self, floats: Sequence[Any]) -> None:
        self.values = list(floats)
        self.steps: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self.pinned = False  # Python has seen a value, so the trace holds only for these


def replayed(
    steps: Sequence[tuple[Callable[..., Any], tuple[Any, ...]]], values: list[Any]
) -> None:
    for function, operands in steps:
        values.append(function(*[values[x.position] if type(x) is Entry else x for x in operands]))


class Scalar:
    """It is no float, or Python would read its value unnoticed. To `isinstance` it is one."""

    __slots__ = ("_entry", "_tape")

    def __init__(self, tape: Tape, position: int) -> None:
        self._tape, self._entry = tape, Entry(position)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._tape.values[self._entry.position])

    def _pinned(self) -> Any:
        self._tape.pinned = True
        return self._tape.values[self._entry.position]

    def __getattr__(self, name: str) -> Any:
        getattr(self.__class__, name)  # a name that it lacks pins nothing
        return getattr(self._pinned(), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._pinned(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(hasattr(type(x), "_storage") for x in trees.leaves((args, kwargs))):
            return NotImplemented  # a traced array's turn comes
        args, kwargs = trees.mapped(pinned, (args, kwargs))
        return function(*args, **kwargs)


def pinned(value: Any) -> Any:
    return value._pinned() if type(value) is Scalar else value


def _recorded(function: Callable[..., Any], *operands: Any) -> Any:
    if any(hasattr(type(x), "_storage") for x in operands):
        return NotImplemented
    tape = next(x._tape for x in operands if type(x) is Scalar)
    known = (x._tape is tape if type(x) is Scalar else isinstance(x, int | float) for x in operands)
    # A fractional power can be complex.
    if not all(known) or (function is operator.pow and type(operands[1]) is not int):
        return function(*map(pinned, operands))
    step = function, tuple(x._entry if type(x) is Scalar else x for x in operands)
    replayed([step], tape.values)
    tape.steps.append(step)
    return Scalar(tape, len(tape.values) - 1)


def _on_value(function: Callable[..., Any], *operands: Any) -> Any:
    if any(hasattr(type(x), "_storage") for x in operands):
        return NotImplemented
    return function(*map(pinned, operands))


def _add_method(name: str, how: Callable[..., Any], function: Callable[..., Any]) -> None:
    setattr(Scalar, f"__{name}__", lambda *operands: how(function, *operands))
    if hasattr(float, f"__r{name}__"):
        setattr(Scalar, f"__r{name}__", lambda own, other: how(function, other, own))


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs":
    _add_method(_name, _recorded, getattr(operator, _name))
for _name in "lt", "le", "gt", "ge", "eq", "ne":
    _add_method(_name, _on_value, getattr(operator, _name))
for _function in bool, int, float, complex, str, repr, format, hash, round, divmod:
    _add_method(_function.__name__, _on_value, _function)
_add_method("trunc", _on_value, int)
