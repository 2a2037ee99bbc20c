"""The table of the functions that can be recorded. The modules that define them fill it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from dpreduce._recording.recorded import Recorded, quick
from dpreduce._recording.ufuncs import NUMBER_TYPES, Recipe, remember

F = TypeVar("F", bound=Callable[..., Any])
# By the name of a function, or of a method with a dot before it. Each takes the recorder first.
HANDLERS: dict[str, Callable[..., Any]] = {}
_CONSTANTS = {int, bool, str, type, type(None), *(type(np.dtype(x)) for x in NUMBER_TYPES)}


def records(*names: str) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def remembered(handler: F) -> F:
    """For a handler whose arguments after the first are constants. Once such a call has become one
    node over its first argument, the extension records it without the handler."""

    def quickly(recorder: Any, /, *args: Any, **kwargs: Any) -> Any:
        operation: Any = handler
        if len(args) > 1 or kwargs:
            others = *args[1:], *kwargs.values()
            if not _CONSTANTS.issuperset(kinds := tuple(map(_kind_of, others))):
                return handler(recorder, *args, **kwargs)
            operation = handler, *kwargs, *others, *kinds
        if (result := quick.record(operation, args[:1])) is not None:
            return result
        return learnt(recorder, operation, args[:1], lambda: handler(recorder, *args, **kwargs))

    return cast(F, quickly)


def _kind_of(argument: Any) -> type:
    """A tuple of axes is as constant as one axis is."""
    kind = type(argument)
    return int if kind is tuple and set(map(type, argument)) <= {int} else kind


def learnt(recorder: Any, operation: Any, arrays: Sequence[Any], record: Callable[[], Any]) -> Any:
    """What `record` gives. If that is one node over these arrays, the operation gets a recipe."""
    forms = [x._form if type(x) is Recorded else None for x in arrays]
    expected = recorder.runs, recorder.countdown - 1
    result = record()
    if type(result) is Recorded and all(forms) and expected == (recorder.runs, recorder.countdown):
        node = result._buffer and result._buffer.node
        if node and node.step.form is result._form:
            steps = [recorder.read(x).step for x in arrays]
            if steps == [x.step for x in node.operands]:
                remember((operation, *forms), Recipe(node.step, None))
    return result
