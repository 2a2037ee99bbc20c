"""Records an Operator's `merge`. It is called on stand-ins for NumPy's scalars, which hold no
value, so whatever would need one is an error."""

import functools
import itertools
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
from dpreduce._graph.work import walker
from dpreduce._kernels.expression import in_order
from dpreduce._recording import call  # noqa: F401  It fills the table of handlers.
from dpreduce._recording.exchange import HOST
from dpreduce._recording.recorded import Recorded
from dpreduce._recording.recorder import Declined, Recorder, here

FIELD, MOST_STEPS, KEPT_FORMULAS = "field", 1000, 256
_NOT_ELEMENTWISE = (
    nodes.INPUT,
    nodes.POSITION,
    nodes.VIEW,
    nodes.ROLL,
    nodes.JOIN,
    nodes.REDUCE,
    nodes.SCAN,
    nodes.PRODUCT,
)
# NumPy lacks these, and they have the types of its tanh. Each object is a key of the recipes.
_LIKE_TANH = {name: functools.partial(np.tanh) for name in ("erf", "erfc")}
_OPTIONS = Options()
Structure = tuple[tuple[Step, ...], tuple[int, ...]]  # a formula's steps and outputs
_known: dict[bytes, tuple[Structure, list[nodes.Step]]] = {}
Recording = tuple[tuple[Step, ...], tuple[int, ...], tuple[int, ...]]  # and its words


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
        outputs = _nodes_of(merged, recorder, len(codes), is_tuple)
    except _Refusal as refusal:
        raise TypeError(str(refusal)).with_traceback(refusal.__traceback__) from None
    finally:
        here.recorder, recorder.thread, recorder.is_closed = outer, None, True
    key, met, _, _, _, words, _ = walker.describe([*fields, *outputs], [], {}, 1)
    if (known := _known.get(key)) is None:
        _check_types(outputs, codes, is_tuple)
        if len(_known) >= KEPT_FORMULAS:
            _known.clear()
        # The key has the addresses of the nodes' steps, so those have to stay alive.
        known = _known[key] = _described(fields, outputs, met), [x.step for x in met]
    return *known[0], tuple(memoryview(words).cast("Q")) if words else ()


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


def _nodes_of(merged: Any, recorder: Recorder, count: int, is_tuple: bool) -> list[Node]:
    fields = merged if type(merged) in (tuple, list) else (merged,)
    if len(fields) != count or (fields is merged) != is_tuple:
        got = f"a tuple of {len(fields)}" if fields is merged else "one value"
        wanted = f"a tuple of {count}" if is_tuple else "one number"
        raise TypeError(f"merge must return a state, which is {wanted}, and it returns {got}")
    for x in fields:
        if type(x) is not Recorded or x._recorder is not recorder:
            raise TypeError(
                f"merge must keep the state's types, but it returns a {type(x).__name__} that is "
                "not made of the states"
            )
    return list(map(recorder.read, fields))


def _check_types(outputs: Sequence[Node], codes: tuple[str, ...], is_tuple: bool) -> None:
    for k, (node, code) in enumerate(zip(outputs, codes, strict=True)):
        if node.step.form.code != code:
            field = f"field {k}" if is_tuple else "the state"
            raise TypeError(
                f"merge must keep the state's types, but {field} is {name_of(dtype_of(code))} and "
                f"comes back as {name_of(node.step.form.dtype)}. Convert the input, or use astype "
                "in merge"
            )


def _described(fields: Sequence[Node], outputs: Sequence[Node], met: Sequence[Node]) -> Structure:
    """The numbers' words lie in the order in which the walker met their nodes."""
    places, steps = {x: k for k, x in enumerate(fields)}, list[Step]()
    numbers = [x for x in met if x.step.operation == nodes.NUMBER]
    starts = itertools.accumulate((len(x.data) // 8 for x in numbers), initial=0)
    first_words = dict(zip(numbers, starts, strict=False))
    for node in in_order(outputs):
        if node in places:
            continue
        operation, form, detail = node.step.operation, node.step.form, node.step.detail
        if operation == FIELD or operation in _NOT_ELEMENTWISE or form.shape:
            raise TypeError("merge may use only elementwise functions of its two states")
        if node in first_words:
            operation, detail = NUMBER, first_words[node]
        steps.append((operation, form.code, detail, tuple([places[x] for x in node.operands])))
        places[node] = len(places)
    if len(steps) > MOST_STEPS:
        raise ValueError(f"merge may have at most {MOST_STEPS:,} operations, not {len(steps):,}")
    return tuple(steps), tuple([places[x] for x in outputs])
