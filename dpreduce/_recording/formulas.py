"""Records a function of single numbers, such as an Operator's `merge`. It is called on stand-ins
for NumPy's scalars, which hold no value, so whatever would need one is an error."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dpreduce._core.dtypes import name_of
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
    nodes.EINSUM,
)
# NumPy lacks these, and they have the types of its tanh. Each object is a key of the recipes.
_LIKE_TANH = {name: functools.partial(np.tanh) for name in ("erf", "erfc")}
_OPTIONS = Options()
Structure = tuple[tuple[Step, ...], tuple[int, ...], tuple[str, ...]]  # as in a Recording
_known: dict[tuple[int, bytes], tuple[Structure, list[nodes.Step]]] = {}
Function = Callable[[tuple[Recorded, ...]], Sequence[Any]]


class Subject(NamedTuple):
    """What an error calls the function and its arguments."""

    name: str
    arguments: str


class Recording(NamedTuple):
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    codes: tuple[str, ...]  # of the outputs
    words: tuple[int, ...]
    uses_dpnp: bool


class _FormulaRecorder(Recorder):
    subject: Subject

    def run(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _Refusal(
            f"{self.subject.name} must not look at a value, as `if`, `and`, `max` and the math "
            "module do. It is recorded once for all elements, so choose with np.where, np.maximum "
            "or `&`"
        )

    def catch_up(self) -> None:
        """Nothing ever runs."""

    def operand(self, value: Any, *, is_target: bool = False) -> Any:
        if type(value) is np.ndarray and not value.shape:
            return value[()]
        if getattr(value, "shape", ()) or (type(value) is Recorded and value._recorder is not self):
            name, arguments = self.subject
            raise _Refusal(f"{name} may use {arguments} and numbers, but no other array")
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
                f"{self.subject.name} uses {shown} of {types or self.subject.arguments}, but "
                f"{found.reason}. It may use the elementwise functions that dpreduce.fuse knows"
            )
        return found

    def call_library(self, name: str, *args: Any) -> NoReturn:
        raise _Refusal(f"{self.subject.name} uses {name}, which is not an elementwise function")


class _Refusal(BaseException):
    """The recorder takes a TypeError to mean that the library should make the call."""


def recording(
    subject: Subject, function: Function, codes: tuple[str, ...], *, uses_dpnp: bool = False
) -> Recording:
    """The function takes a stand-in of each type. dpnp's functions reach a recorder only through
    hooks, which take time to put in place, so `uses_dpnp` says that they were needed before."""
    try:
        return _recording(subject, function, codes, uses_dpnp)
    except Exception:
        # dpnp's functions refuse the stand-ins, in many ways, until they have hooks.
        if uses_dpnp or "dpnp" not in sys.modules:
            raise
    return _recording(subject, function, codes, True)


def _recording(
    subject: Subject, function: Function, codes: tuple[str, ...], uses_dpnp: bool
) -> Recording:
    recorder, outer = _FormulaRecorder(_OPTIONS), here.recorder
    fields = [Node(step, ()) for step in _field_steps(codes)]
    recorder.subject, arrays = subject, tuple(map(recorder.new, fields))
    try:
        here.recorder, recorder.thread = recorder, get_ident()
        results = _hooked(recorder, function, arrays) if uses_dpnp else function(arrays)
        outputs = _nodes_of(results, recorder)
    except _Refusal as refusal:
        raise TypeError(str(refusal)).with_traceback(refusal.__traceback__) from None
    finally:
        here.recorder, recorder.thread, recorder.is_closed = outer, None, True
    key, met, _, _, _, words, _ = walker.describe([*fields, *outputs], [], {}, 1)
    if (known := _known.get((len(codes), key))) is None:
        if len(_known) >= KEPT_FORMULAS:
            _known.clear()
        # The key has the addresses of the nodes' steps, so those have to stay alive.
        structure = _described(subject, fields, outputs, met)
        known = _known[len(codes), key] = structure, [x.step for x in met]
    return Recording(*known[0], tuple(memoryview(words).cast("Q")) if words else (), uses_dpnp)


def _hooked(recorder: Recorder, function: Function, arrays: tuple[Recorded, ...]) -> Sequence[Any]:
    """It holds the lock of dpnp's recorders, so no other thread meets this one's nodes."""
    module = imported("dpreduce._recording.dpnp_arrays")
    with module.lock:
        hooks = module.DpnpArrays(recorder)
        try:
            return function(arrays)
        finally:
            recorder.is_closed = True
            hooks.close()


@functools.lru_cache(maxsize=256)
def _field_steps(codes: tuple[str, ...]) -> list[nodes.Step]:
    return [step_of(FIELD, dense_form(HOST, code, (), None, True), None) for code in codes]


def _nodes_of(results: Sequence[Any], recorder: _FormulaRecorder) -> list[Node]:
    for x in results:
        if type(x) is not Recorded or x._recorder is not recorder:
            name, arguments = recorder.subject
            raise TypeError(f"{name} returns a {type(x).__name__} that is not made of {arguments}")
    return list(map(recorder.read, results))


def _described(
    subject: Subject, fields: Sequence[Node], outputs: Sequence[Node], met: Sequence[Node]
) -> Structure:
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
            raise TypeError(
                f"{subject.name} may use only elementwise functions of {subject.arguments}"
            )
        if node in first_words:
            operation, detail = NUMBER, first_words[node]
        steps.append((operation, form.code, detail, tuple([places[x] for x in node.operands])))
        places[node] = len(places)
    if len(steps) > MOST_STEPS:
        raise ValueError(
            f"{subject.name} may have at most {MOST_STEPS:,} operations, not {len(steps):,}"
        )
    codes = tuple([x.step.form.code for x in outputs])
    return tuple(steps), tuple([places[x] for x in outputs]), codes
