"""`fuse` itself: it records for the length of one call."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from dpreduce._arrays.base import View
from dpreduce._core.help import documented
from dpreduce._core.options import current, override
from dpreduce._core.warnings import warn
from dpreduce._recording import trees
from dpreduce._recording.call import Call, Fused
from dpreduce._recording.exchange import is_plain_array
from dpreduce._recording.labelled import data_variables, is_labelled
from dpreduce._recording.notes import Notes
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Recorder, here

P = ParamSpec("P")
R = TypeVar("R")


@documented(
    "function: It takes the same arguments, and does the same.",
    {"function": "function: It works on arrays, with their operators, methods and library."},
)
def fuse(function: Callable[P, R]) -> Callable[P, R]:
    """Runs a function of NumPy, dpnp or CuPy arrays in as few kernels as pay.

    The function runs on every call, and may loop, branch on values and write to its arguments. Its
    array operations are recorded, and run together when a value is needed, so neither temporaries
    nor broadcasts are stored. What no kernel does runs in the array library, between the kernels.

    NumPy and CuPy arrays have to be arguments, also inside tuples, lists and dicts. dpnp arrays may
    come from anywhere. xarray's DataArrays and Datasets of such arrays keep their labels.
    `explain(fused, ...)` shows the kernels.

    Examples
    --------
    >>> @dr.fuse
    ... def relax(u):
    ...     u[1:-1] = 0.5 * (u[:-2] + u[2:])
    ...     return np.abs(u - 1).max()
    >>> float(relax(np.array([1.0, 9.0, 2.0])))
    1.0
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function, not {type(function).__name__}")
    state = Fused(function)

    @functools.wraps(function)
    def fused(*args: P.args, **kwargs: P.kwargs) -> Any:
        return call(state, args, kwargs)

    fused._fused = True  # type: ignore[attr-defined]
    return fused


def call(fused: Fused, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outer, options = here.recorder, current.get()
    if options.explain:
        return _explained(fused, args, kwargs)
    if outer and outer.thread and not outer.lasts and _belongs_to(outer, (args, kwargs)):
        return fused.function(*args, **kwargs)
    result = (recorder := Call(options)).make(fused, args, kwargs)
    if not (recorder.runs or recorder.home or fused.has_warned):
        _warn_of_unseen_arrays(fused, (*args, *kwargs.values()))
    return result


def _belongs_to(outer: Recorder, arguments: Any) -> bool:
    """Whether a call inside another fused function becomes a part of that."""
    given: list[Any] = []
    trees.Replacement(lambda x: given.append(x) or x).of(arguments)  # type: ignore[func-returns-value]
    given += [x._data for obj in given if is_labelled(obj) for x in data_variables(obj)]
    if any(type(x) is Recorded and x._recorder is outer for x in given):
        return True
    return bool(outer.dpnp) and not any(type(x) is View or is_plain_array(x) for x in given)


def _explained(fused: Fused, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Makes the call, and then undoes its writes to arrays and to its arguments' containers."""
    (walk := trees.Replacement(lambda x: x)).of((*args, *kwargs.values()))
    contents = [(x, dict(x) if isinstance(x, dict) else list(x)) for x in walk.visited.values()]
    with override(explain=False):
        recorder = Call(current.get())
        recorder.notes = notes = Notes()
        try:
            recorder.make(fused, args, kwargs)
        finally:
            notes.undo_writes()
            for container, items in contents:
                container.clear()
                (container.update if isinstance(items, dict) else container.extend)(items)
    return notes.plan()


def _warn_of_unseen_arrays(fused: Fused, arguments: tuple[Any, ...]) -> None:
    """Names the NumPy and CuPy arrays that the function can have reached in other ways."""
    code = getattr(fused.inner, "__code__", None)
    used = (*code.co_names, *code.co_freevars) if code else ()
    places = [(name, x) for name, x in trees.surroundings(fused.inner) if name in used]
    for owner in *arguments, getattr(fused.inner, "__self__", None), *(x for _, x in places):
        places += trees.attributes(owner)
    if names := [name for name, value in places if is_plain_array(value)]:
        fused.has_warned = True
        warn(
            f"dpreduce.fuse fused nothing in {getattr(fused.inner, '__qualname__', fused.inner)}, "
            "since it records only the NumPy and CuPy arrays that are arguments, also inside "
            f"tuples, lists and dicts. Pass {', '.join(dict.fromkeys(names))} in that way"
        )
