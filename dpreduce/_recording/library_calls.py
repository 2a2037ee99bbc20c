"""Calls that no kernel does. They run in the array library, on real arrays."""

import numbers
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

import numpy as np

from dpreduce._graph.overlap import overlap
from dpreduce._recording import trees
from dpreduce._recording.methods import OPERATORS
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder
from dpreduce._recording.table import records
from dpreduce._recording.ufuncs import ARITIES

# These write nothing unless they get `out=`, or more positional arguments than so many. Any other
# call may write, so all that depends on its arrays is computed before it.
_READERS = {
    **dict.fromkeys(OPERATORS.values(), 2),
    **ARITIES,
    **dict.fromkeys(("getitem", "dot", ".dot", "inner", "vdot", "outer", "take", "median"), 2),
    **dict.fromkeys(("sort", "argsort", "unique", "nonzero", "where", "tensordot", "einsum"), 8),
    **dict.fromkeys(("concatenate", "stack", "linalg.solve", "linalg.inv", "linalg.norm"), 2),
    **dict.fromkeys(
        (f"dpreduce.{x}" for x in ("softmax", "log_softmax", "gemm", "group_reduce")), 3
    ),
}
# These give Python's own objects, which lead to no memory.
_VALUES = (".item", ".tolist", ".tobytes", ".strides", ".flags")
_NEW_LAYOUTS = ("set attribute", ".resize", ".setflags")
_HARMLESS: tuple[type, ...] = (*trees.PLAIN, numbers.Number, np.generic, np.dtype, type)


@records("library call")
def call(
    recorder: Recorder,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    given = list(trees.leaves((args, kwargs)))
    arrays = [x for x in given if type(x) is Recorded]
    own = [x for x in arrays if x._recorder is recorder and recorder.thread == get_ident()]
    only_reads = name in _VALUES or (
        len(args) <= _READERS.get(name, 0)
        and kwargs.get("out") is None
        and not kwargs.get("overwrite_input")
    )
    recorder.settle(own, may_write=not only_reads)
    others = [x for x in given if not (type(x) is Recorded or isinstance(x, _HARMLESS))]
    # A callback may keep what it is shown.
    is_watched = {id(x) for x in own if not any(map(callable, others))}
    reals = {
        id(x): x._recorder.presented(x) if id(x) in is_watched else x._recorder.released(x)
        for x in arrays
    }
    if not arrays and type(function) is type(np.sum):
        function = function.__wrapped__  # type: ignore[attr-defined]  # NumPy found them elsewhere
    args, kwargs = trees.mapped(lambda x: reals.get(id(x), x), (tuple(args), kwargs))
    with recorder.paused(only_reads=only_reads):
        result = function(*args, **kwargs)
    if name in _NEW_LAYOUTS:
        array, new = arrays[0], recorder.adopt(reals[id(arrays[0])])
        array._form = new._form
        if name == ".resize":
            new._buffer.memory.is_exposed = True
            array._buffer, array._offset = new._buffer, 0
    if name in _VALUES:
        recorder.has_shown_flags |= name == ".flags"
        return result
    made: list[Recorded] = []

    def held(real: Any) -> Any:
        for x in arrays:
            if real is reals[id(x)] and not x._form.is_scalar:
                return x
        if not own or isinstance(real, _HARMLESS):
            return real
        if (found := _beside(recorder, real, own, others)) is None:
            return real
        made.append(found)
        return found

    result = trees.mapped(held, result)
    if recorder.notes and own:
        recorder.notes.add_call(name, map(recorder.name_of, own), list(map(recorder.name_of, made)))
    recorder.free_dead_memory()
    return result


def _beside(
    recorder: Recorder, real: Any, own: Sequence[Recorded], others: Sequence[Any]
) -> Recorded | None:
    """A recorded array for one of a call's results. Where there can be none, the result may lead to
    the memory of the call's arrays."""
    try:
        found = recorder.adopt(real) if type(real) is own[0]._form.home.module.ndarray else None
    except TypeError:
        found = None  # kernels lack its type
    if found is None:
        owns_memory = getattr(real, "base", real) is None
        for x in () if owns_memory else own:
            recorder.released(x)
        return None
    new = found._buffer.memory
    for x in own:
        old = x._buffer.memory
        if overlap(old.form, old.address, new.form, new.address):
            return Recorded(recorder, x._buffer, new.form, new.address - old.address, new.array)
    if others and (getattr(real, "base", None) is not None or any(real is x for x in others)):
        return None  # it may be a view of something that is not recorded
    recorder.note_new(new, found._buffer)
    return found
