"""Calls that no kernel does. They run in the array library, on real arrays."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._core.dtypes import code_of
from dpreduce._recording import trees, writes
from dpreduce._recording.recording import LibraryCall, is_array, layout_of
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced

# These write to their first argument.
_IN_PLACE = (
    "setitem copyto put place putmask fill_diagonal put_along_axis shuffle .sort .fill .partition "
    ".put .resize .byteswap"
)


def call(
    trace: Trace, name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    kwargs = kwargs | ({"overwrite_input": False} if "overwrite_input" in kwargs else {})
    given = list(trees.leaves((args, kwargs)))
    written = [x for x in trees.leaves(_written(name, function, args, kwargs)) if type(x) is Traced]
    arrays = [x for x in given if type(x) is Traced]
    if written:
        writes.detach(trace, written, arrays)
    # A replay would neither look up a real array again, nor know what a callback reads.
    constants = [x for x in given if type(x) is not Traced and not _is_constant(x)]
    trace.is_volatile |= bool(constants)
    template, slots = trace.template((args, kwargs))
    stage = LibraryCall(function, template)
    result = stage.result(slots, trace.tape.values)
    names: list[str] = []

    def held(real: Any) -> Any:
        same = [x for x in arrays if not x._path and x._storage.slot.real is real]  # type: ignore[union-attr]
        view = None if same or any(real is x for x in constants) else _view_beside(trace, real)
        if view is None:
            stage.outputs.append(None)
            trace.is_volatile |= not same and real is not None
            return same[0] if same else real
        if any(view.needs_temporary([kind_of(x).view(x)]) for x in constants if is_array(x)):
            return real  # it would change with them
        slot = trace.slot(real, view, trace.notes.new_name())
        stage.outputs.append((slot.number, layout_of(real, view)))
        names.append(slot.name)
        return _with_aliases_noted(
            trace.holding(slot), view, arrays, [x for _, x in slots.values()]
        )

    found = trees.mapped(held, result)
    trace.stages.append(stage)
    trace.notes.add_call(name, [_name_of(x) for x in arrays], names)
    return found


def _is_constant(value: Any) -> bool:
    return not is_array(value) and type(value) not in (FunctionType, MethodType)


def _name_of(array: Traced) -> str:
    slot = array._storage.slot or array._node.detail
    return str(getattr(slot, "name", "an array"))


def _written(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    named = dict(kwargs)
    if len(args) > 1:
        method = getattr(args[0].__class__, name[1:], None) if name[0] == "." else function
        with suppress(TypeError, ValueError):  # not every function tells its signature
            named |= inspect.signature(method).bind(*args, **kwargs).arguments  # type: ignore[arg-type]
    first = args[0] if args else next(iter(kwargs.values()))
    replaces = name == "nan_to_num" and not named.get("copy", True)
    if name in _IN_PLACE.split() or name.endswith(".at") or replaces:
        return first
    outputs = args[getattr(function, "nin", 2 if name.lstrip(".") == "dot" else len(args)) :]
    return named.get("out"), outputs


def _view_beside(trace: Trace, real: Any) -> View | None:
    """None unless kernels can read it together with the arguments."""
    on_host = type(real) is np.ndarray or isinstance(real, np.generic)
    if type(real) is not trace.array_type and not on_host:
        return None
    view, first = kind_of(real).view(real), trace.first.view
    with suppress(TypeError):
        code_of(view.dtype, "")
        return (
            view if (view.kind.library, view.place) == (first.kind.library, first.place) else None
        )
    return None


def _with_aliases_noted(
    result: Traced, view: View, arrays: Sequence[Traced], given: Sequence[View]
) -> Traced:
    if view.needs_temporary(given):
        for array in result, *arrays:
            array._storage.aliased = True
    return result
