"""A reduction as its public function describes it, and the ways to run one: whole or in stages."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays import GLANCES
from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.fork import imported
from dpreduce._core.layout import as_axis
from dpreduce._core.options import Options, current
from dpreduce._kernels.catalogue import Kernel
from dpreduce._plans.reduce.prepare import COLLECT, FINISH, Initial, Joined, ReduceRequest
from dpreduce._plans.reduce.rules import VISIBLE, Rule
from dpreduce._plans.reduce.states import States, merged
from dpreduce._runtime import engine, repeat
from dpreduce._runtime.arguments import mask_view, view_of
from dpreduce._runtime.program import Site


class Extras(NamedTuple):
    others: tuple[View, ...] = ()  # further arrays of the first one's shape, for the rule's term
    casting: str = "unsafe"
    # Sees the results before `out` does, and may raise. This and `present` must hold no array.
    check: Callable[[list[View]], None] | None = None
    # Makes the return value from the results, unless there is an `out`.
    present: Callable[[list[View]], Any] | None = None
    # Further passes over the same arrays, each with its parameter. Their results come after.
    passes: tuple[tuple[Rule, float], ...] = ()
    # True where an element is left out. A count of the others then comes before the results.
    hidden: tuple[View, ...] = ()


class Call(NamedTuple):
    """Arrays may be views already, and a mask that is one has been checked."""

    rule: Rule
    array: Any
    axis: Any
    dtype: Any
    out: Any
    keepdims: Any
    where: Any = True
    initial: Any = None
    parameter: float = 0.0
    extras: Extras | None = None


_NO_EXTRAS = Extras()
GLANCES[Rule] = None  # a rule may be an argument of a repeated call
_Pass = tuple[ReduceRequest, dict[str, View]]


def run(call: Call) -> Any:
    """What the public function returns."""
    source, extras = view_of(call.array), call.extras or _NO_EXTRAS
    target = None if call.out is None else source.kind.view_out(call.out, source)
    passes, direct = bound(call, source, None), extras.check is None
    ending = _ending(extras, has_out=target is not None)
    if extras.passes and not source.kind.records:  # a graph mixes its reductions by itself
        counts = len(extras.hidden[:1])
        passes[counts:] = mixed(passes[counts:])
    if len(passes) == 1:
        return engine.call(*passes[0], target, call.out, ending=ending, direct=direct)
    options, results = current.get(), list[View]()
    for request, inputs in passes:
        plan, found = engine.run(request, options, inputs, target, direct=direct)
        results += found or ()
    return plan if options.explain else engine.returned(results, {}, target, call.out, ending)


def mixed(passes: Sequence[_Pass], *, running: bool = False) -> list[_Pass]:
    """As few passes as can give the results of these, which have the same arrays. The results of a
    `running` one are those of a scan or a window."""
    mixing, inputs = imported("dpreduce._plans.reduce.mixing"), passes[0][1]
    members = [Joined(request, tuple((x, x) for x in inputs)) for request, _ in passes]
    arrays, fp64 = {name: x.described() for name, x in inputs.items()}, _has_fp64(inputs["a"])
    return [
        (mixing.joined(own) if len(own) > 1 else own[0].request, inputs)
        for own in mixing.in_passes(members, arrays, fp64, running=running)
    ]


def summary(rule: Rule, view: View, mask: View | None = None) -> Any:
    """All of a view reduced to a Python number. With a mask, it starts from zero. It waits for the
    device."""
    engine.note_look_at_data()
    if view.shape or mask:
        request = ReduceRequest(rule, None, initial=Initial.of(0) if mask else None)
        inputs = {"a": view, "mask": mask} if mask else {"a": view}
        _, results = engine.run(request, current.get().unforced(), inputs)
        assert results
        view = results[0]
    return view.kind.item(view)


def collect(call: Call, example: Callable[[], Call]) -> tuple[States, ...] | None:
    """The call's states. None if its device, lacking float64, would not make those of the example,
    which is the same call on the host."""
    rule, array, axis, dtype, _, _, where, initial, parameter, extras = call
    source, options = view_of(array), current.get()
    is_plain = dtype is None and initial is None and extras is None
    if source.kind is NUMPY and is_plain and (where is True or type(where) is np.ndarray):
        data = repeat.run(_plain_states, (rule, source.array, axis, where, parameter), {})
        return (States(*_usual_names(rule, parameter, source.dtype, where is True), data),)
    if source.backend == "sycl" and not _has_fp64(source):
        own, wanted = _state_names(call, options), _state_names(example(), options.unforced())
        if [names[::2] for names in own] != [names[::2] for names in wanted]:
            return None
    found = []
    for request, inputs in bound(call, source, COLLECT):
        plan, results = engine.run(request, options, inputs)
        assert results
        found.append(States(*_names_in(plan.kernel), source.kind.to_host(results[0])))
    return tuple(found)


def _has_fp64(source: View) -> bool:
    if source.kind.records:
        return bool(source.array._form.home.fp64)
    return Site(source.backend, source.place, current.get()).device().fp64


def _plain_states(rule: Rule, array: np.ndarray, axis: Any, where: Any, parameter: float) -> Any:
    call = Call(rule, array, axis, None, None, False, where, None, parameter)
    return engine.call(*bound(call, view_of(array), COLLECT)[0])


def merge(
    early: Sequence[States], late: Sequence[States], offset: int, formula: Any = None
) -> tuple[States, ...]:
    """The formula is that of the user's operator."""
    rule = formula and imported("dpreduce._functions.formula").rule_of(formula)
    return tuple([merged(*pair, offset, rule) for pair in zip(early, late, strict=True)])


def check(call: Call, states: Sequence[States]) -> None:
    """Raises unless they are this call's, in operator, type and number."""
    options = current.get().unforced()._replace(explain=True)
    for (request, inputs), own in zip(_finishing(call, states), states, strict=True):
        data, plan = own.data, engine.run(request, options, inputs)[0]
        is_bytes = type(data) is np.ndarray and data.dtype == "u1" and data.flags.c_contiguous
        if not is_bytes or _names_in(plan.kernel)[::2] != (own.operator, own.value):
            raise ValueError(f"these are not the states of {call.rule.name}")


def finish(call: Call, states: Sequence[States]) -> Any:
    """What `run` would give. The call's arrays are the host's, and are not read."""
    results: list[View] = []
    for request, inputs in _finishing(call, states):
        results += engine.run(request, current.get().unforced(), inputs)[1] or ()
    return engine.returned(results, {}, None, None, _ending(call.extras or _NO_EXTRAS))


def _finishing(call: Call, states: Sequence[States]) -> list[_Pass]:
    passes = zip(bound(call, view_of(call.array), FINISH), states, strict=True)
    return [(request, inputs | {"states": NUMPY.view(x.data)}) for (request, inputs), x in passes]


def bound(call: Call, source: View, stage: str | None) -> list[_Pass]:
    """Each pass over the input, with its arrays."""
    rule, _, axis, dtype, _, keepdims, where, initial, parameter, extras = call
    extras = extras or _NO_EXTRAS
    request = ReduceRequest(
        rule,
        axis if axis is None or type(axis) is int else as_axis(axis),
        bool(keepdims),
        parameter,
        None if dtype is None else source.kind.as_dtype(dtype),
        None if initial is None else Initial.of(initial),
        extras.casting,
        stage,
    )
    arrays = {"a": source}
    for number, other in enumerate(extras.others):
        arrays[f"other{number or ''}"] = other
    masks = {f"mask{number}": view for number, view in enumerate(extras.hidden)}
    if where is not True and (mask := where if type(where) is View else mask_view(where, source)):
        masks["mask"] = mask
    passes = [(request, arrays | masks)]
    for rule, parameter in extras.passes:
        passes.append((request._replace(rule=rule, parameter=parameter), passes[0][1]))
    if extras.hidden:
        counting = request._replace(rule=VISIBLE, dtype=None, initial=None)
        passes.insert(0, (counting, {"a": extras.hidden[0], **masks}))
    return passes


def _ending(extras: Extras, *, has_out: bool = False) -> engine.Ending | None:
    check, present = extras.check, None if has_out else extras.present

    def ending(results: list[View], inputs: object) -> Any:
        if check:
            check(results)
        return present(results) if present else None

    return ending if check or present else None


def _state_names(call: Call, options: Options) -> list[tuple[str, str, str]]:
    passes = bound(call, view_of(call.array), COLLECT)
    plans = (engine.run(x, options._replace(explain=True), inputs)[0] for x, inputs in passes)
    return [_names_in(plan.kernel) for plan in plans]


@functools.lru_cache(maxsize=256)
def _usual_names(
    rule: Rule, parameter: float, dtype: np.dtype, unmasked: bool
) -> tuple[str, str, str]:
    """The operator and its type do not depend on the layout."""
    x, where = np.ones(2, dtype), unmasked or np.ones(2, bool)
    call = Call(rule, x, None, None, None, False, where, None, parameter)
    return _state_names(call, Options())[0]


@functools.cache
def _names_in(kernel: str) -> tuple[str, str, str]:
    """The operator, the element and the value."""
    operator, (element, value), _ = Kernel.named(kernel)
    return operator, element, value
