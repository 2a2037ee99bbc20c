"""Records an Operator's `merge`. It is called on stand-ins for NumPy's scalars, which hold no
value, so whatever would need one is an error."""

import functools
import sys
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, NoReturn

import numpy as np

from dpreduce._core.dtypes import dtype_of, name_of
from dpreduce._core.fork import imported
from dpreduce._core.options import Options
from dpreduce._functions.formula import NUMBER, Step
from dpreduce._graph import node as nodes
from dpreduce._graph.node import Node, dense_form, step_of
from dpreduce._kernels.expression import in_order
from dpreduce._recording import call  # noqa: F401  It fills the table of handlers.
from dpreduce._recording.exchange import HOST
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Declined, Recorder, here

FIELD, MOST_STEPS = "field", 1000
_NOT_ELEMENTWISE = (
    nodes.INPUT,
    nodes.POSITION,
    nodes.VIEW,
    nodes.ROLL,
    nodes.JOIN,
    nodes.REDUCE,
    nodes.SCAN,
)
# NumPy lacks these, and they have the types of its tanh. Each object is a key of the recipes.
_LIKE_TANH = {name: functools.partial(np.tanh) for name in ("erf", "erfc")}
_OPTIONS = Options()
Recording = tuple[tuple[Step, ...], tuple[int, ...], tuple[int, ...]]  # steps, outputs and words


class _MergeRecorder(Recorder):
    def run(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _Refusal(
            "merge must not look at a value, as `if`, `and`, `max` and the math module do. It is "
            "recorded once for all elements, so choose with np.where, np.maximum or `&`"
        )

    def catch_up(self) -> None:
        """Nothing ever runs."""

    def operand(self, value: Any, *, is_target: bool = False) -> Any:
        if type(value) is np.ndarray and not value.shape:
            return value[()]
        if getattr(value, "shape", ()) or (type(value) is Recorded and value._recorder is not self):
            raise _Refusal("merge may use its two states and numbers, but no other array")
        return super().operand(value, is_target=is_target)

    def attempt(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        context: Any = None,
    ) -> Any:
        if name == "rsqrt":
            return 1 / np.sqrt(*args, **kwargs)
        name = "where" if name == "kernel cupy_where" else name
        found = super().attempt(name, _LIKE_TANH.get(name, function), args, kwargs, context)
        if type(found) is Declined:
            types = ", ".join(name_of(x._form.dtype) for x in args if type(x) is Recorded)
            shown = name.rpartition(" ")[2].lstrip(".")
            raise _Refusal(
                f"merge uses {shown} of {types or 'its state'}, but {found.reason}. "
                "It may use the elementwise functions that dpreduce.fuse knows"
            )
        return found

    def call_library(self, name: str, *args: Any) -> NoReturn:
        raise _Refusal(f"merge uses {name}, which is not an elementwise function")


class _Refusal(BaseException):
    """The recorder takes a TypeError to mean that the library should make the call."""


def recording(
    merge: Callable[[Any, Any], Any], codes: tuple[str, ...], is_tuple: bool, *, with_dpnp: bool
) -> Recording:
    """dpnp's functions reach a recorder only through hooks, which take time to put in place."""
    recorder, outer = _MergeRecorder(_OPTIONS), here.recorder
    fields = [Node(step, ()) for step in _field_steps(codes)]
    arrays = tuple(map(recorder.new, fields))
    states = (arrays[: len(codes)], arrays[len(codes) :]) if is_tuple else arrays
    try:
        here.recorder, recorder.thread = recorder, get_ident()
        merged = _hooked(recorder, merge, states) if with_dpnp else merge(*states)
        outputs = [recorder.read(x) for x in _checked(merged, recorder, codes, is_tuple)]
    except _Refusal as refusal:
        raise TypeError(str(refusal)).with_traceback(refusal.__traceback__) from None
    finally:
        here.recorder, recorder.thread, recorder.is_closed = outer, None, True
    return _described(fields, outputs)


def _hooked(recorder: Recorder, merge: Callable[[Any, Any], Any], states: Sequence[Any]) -> Any:
    """It holds the lock of dpnp's recorders, so no other thread meets this one's nodes."""
    module = imported("dpreduce._recording.dpnp_arrays")
    with module.lock:
        hooks = module.DpnpArrays(recorder)
        try:
            return merge(*states)
        finally:
            recorder.is_closed = True
            hooks.close()


def may_need_dpnp() -> bool:
    return "dpnp" in sys.modules


@functools.lru_cache(maxsize=256)
def _field_steps(codes: tuple[str, ...]) -> list[nodes.Step]:
    return [step_of(FIELD, dense_form(HOST, code, (), None, True), None) for code in codes * 2]


def _checked(
    merged: Any, recorder: Recorder, codes: tuple[str, ...], is_tuple: bool
) -> Sequence[Any]:
    fields = merged if type(merged) in (tuple, list) else (merged,)
    if len(fields) != len(codes) or (fields is merged) != is_tuple:
        got = f"a tuple of {len(fields)}" if fields is merged else "one value"
        wanted = f"a tuple of {len(codes)}" if is_tuple else "one number"
        raise TypeError(f"merge must return a state, which is {wanted}, and it returns {got}")
    for k, (x, code) in enumerate(zip(fields, codes, strict=True)):
        is_own = type(x) is Recorded and x._recorder is recorder and not x.shape
        if not is_own or x._form.code != code:
            got = (
                name_of(x._form.dtype)
                if is_own
                else f"a {type(x).__name__} that is not made of the states"
            )
            field = f"field {k}" if is_tuple else "the state"
            raise TypeError(
                f"merge must keep the state's types, but {field} is {name_of(dtype_of(code))} and "
                f"comes back as {got}. Convert the input, or use astype in merge"
            )
    return fields


def _described(fields: Sequence[Node], outputs: Sequence[Node]) -> Recording:
    places, steps, words = {x: k for k, x in enumerate(fields)}, list[Step](), list[int]()
    for node in in_order(outputs):
        if node in places:
            continue
        operation, form, detail = node.step.operation, node.step.form, node.step.detail
        if operation == FIELD or operation in _NOT_ELEMENTWISE or form.shape:
            raise TypeError("merge may use only elementwise functions of its two states")
        if operation == nodes.NUMBER:
            operation, detail = NUMBER, len(words)
            words += memoryview(node.data).cast("Q")
        steps.append((operation, form.code, detail, tuple([places[x] for x in node.operands])))
        places[node] = len(places)
    if len(steps) > MOST_STEPS:
        raise ValueError(f"merge may have at most {MOST_STEPS:,} operations, not {len(steps):,}")
    return tuple(steps), tuple([places[x] for x in outputs]), tuple(words)
