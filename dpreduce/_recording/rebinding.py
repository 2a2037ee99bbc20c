"""After `from dpnp import exp`, a call does not go through the module. So the trace runs a copy of
the function that has the intercepted one under that name."""

from types import CellType, FunctionType
from typing import Any

from dpreduce._recording.bytecode import uses_of
from dpreduce._recording.interception import intercepted
from dpreduce._recording.surroundings import is_trusted

MOST_FUNCTIONS = 64


def rebound(value: Any, done: dict[int, Any]) -> Any:
    """The value itself, unless it is such a function or calls one."""
    if type(value) is not FunctionType or (is_trusted(value) and not hasattr(value, "_fused")):
        return intercepted(value) if callable(value) else value
    if id(value) in done or len(done) > MOST_FUNCTIONS or hasattr(value, "_fused"):
        return done.get(id(value), value)
    done[id(value)], uses = value, uses_of(value.__code__)
    known = {name: value.__globals__[name] for name in uses.globals if name in value.__globals__}
    changed = {name: new for name, old in known.items() if (new := rebound(old, done)) is not old}
    cells = tuple(_cell(cell, done) for cell in value.__closure__ or ())
    defaults = tuple(rebound(default, done) for default in value.__defaults__ or ())
    old = (*(value.__closure__ or ()), *(value.__defaults__ or ()))
    same = all(a is b for a, b in zip((*cells, *defaults), old, strict=True))
    if uses.sets_globals or (same and not changed):  # a copy would set its own globals
        return value
    copy = FunctionType(
        value.__code__, value.__globals__ | changed, value.__name__, defaults, cells
    )
    copy.__kwdefaults__, done[id(value)] = value.__kwdefaults__, copy
    return copy


def _cell(cell: CellType, done: dict[int, Any]) -> CellType:
    try:
        old = cell.cell_contents
    except ValueError:  # it is still empty
        return cell
    return cell if (new := rebound(old, done)) is old else CellType(new)
