"""Records elementwise functions, casts and copies."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dpreduce._core.codes import COMPLEX
from dpreduce._core.dtypes import can_cast
from dpreduce._graph.node import (
    NUMBER,
    VIEW,
    Form,
    Home,
    Node,
    cast,
    dense_form,
    is_contiguous,
    number_in,
)
from dpreduce._graph.operations import WHERE
from dpreduce._kernels.casts import HALVES
from dpreduce._kernels.expression import BOOL
from dpreduce._recording import selections, views
from dpreduce._recording.libraries import (
    FROM_THE_HOST,
    Unfused,
    backwards_axes,
    code_for,
    order_of_result,
    require_beside,
    result_code,
)
from dpreduce._recording.recorded import Recorded, quick
from dpreduce._recording.recorder import Recorder
from dpreduce._recording.table import HANDLERS, records, remembered
from dpreduce._recording.ufuncs import ARITIES, COMPARISONS, ONE_OPERAND, exponent_for, recipe

Function = Callable[..., Any]


def combined(recorder: Recorder, name: str, function: Function | None, args: Sequence[Any]) -> Node:
    known: Node | None = quick.node(function or name, tuple(args))
    if known:
        return known
    operands = list(map(recorder.operand, args))
    likenesses = [x._form if type(x) is Recorded else type(x) for x in operands]
    if name in ("power", "float_power") and type(operands[1]) is not Recorded:
        likenesses[1] = exponent_for(operands[1])
    step, numbers = recipe(name, function, *likenesses)
    assert numbers
    used = operands[:1] if step.operation in ONE_OPERAND else operands
    return Node(
        step, tuple([recorder.read(x) if type(x) is Recorded else numbers.node(x) for x in used])
    )


def applied(recorder: Recorder, name: str, function: Function | None, *args: Any) -> Recorded:
    known: Recorded | None = quick.record(function or name, args)
    if known is not None:
        return known
    if any(map(selections.is_selection, args)) and (found := selections.unpacked(recorder, args)):
        mask, whole = found
        return selections.selection(recorder, applied(recorder, name, function, *whole), mask)
    return views.laid_out_after(
        recorder.new(combined(recorder, name, function, args)), _forms(args)
    )


def _forms(operands: Sequence[Any]) -> list[Form | None]:
    return [x._form if type(x) is Recorded else None for x in operands]


@records(*ARITIES)
def ufunc(recorder: Recorder, name: str, function: Function, /, *args: Any, out: Any = None) -> Any:
    arity = ARITIES[name]
    if len(args) == arity and out is None:
        return applied(recorder, name, function, *args)
    outputs = *args[arity:], *(out if type(out) is tuple else [out])
    (target,) = [x for x in outputs if x is not None]
    if len(args) < arity:
        raise Unfused
    _write_result(recorder, target, name, function, args[:arity])
    return target


@records("update")
def update(recorder: Recorder, how: tuple[str, Function, bool], target: Any, other: Any) -> Any:
    """An operator in place, such as `+=`. `how` ends with whether `other` is a temporary."""
    name, function, is_spent = how
    if name not in ARITIES:
        raise Unfused
    _write_result(recorder, target, name, function, (target, other), other if is_spent else None)
    return target


def _write_result(
    recorder: Recorder,
    out: Any,
    name: str,
    function: Function,
    args: Sequence[Any],
    spent: Any = None,
) -> None:
    if selections.is_selection(out) and (found := selections.unpacked(recorder, (out, *args))):
        # In `x[mask] += y`, the selection gets other values, and is then written back.
        mask, (whole, *operands) = found
        _write_result(recorder, changed := recorder.copy(whole), name, function, operands)
        out._selection = changed, mask
        return
    target = recorder.array(out, is_target=True)
    recorder.before_writing(target)
    node = combined(recorder, name, function, [target if x is out else x for x in args])
    own, form = node.step.form, target._form
    if own.code != form.code and not can_cast(own.code, form.code, "same_kind"):
        raise Unfused
    if form.home.is_dpnp and (own.code, own.shape) != (form.code, form.shape):
        # In place, dpnp first converts the other operand. For any other `out` it raises.
        other = recorder.operand(args[-1])
        kind = other.dtype if type(other) is Recorded else np.dtype(type(other))
        if len(args) != 2 or args[0] is not out or not np.can_cast(kind, form.dtype, "same_kind"):
            raise Unfused
        other = (
            recorder.copy(other, form.code)
            if type(other) is Recorded
            else np.array(other).astype(form.dtype)[()]
        )
        node = combined(recorder, name, function, [target, other])
        if (own := node.step.form).code != form.code:
            raise Unfused
    require_beside(own, form)
    if type(spent) is Recorded and spent._recorder is recorder:
        spent._spend()
    recorder.write(target, node)


@records("where")
def where(recorder: Recorder, condition: Any, x: Any, y: Any, /) -> Recorded:
    if type(condition) is not Recorded:
        condition = recorder.array(condition)
    return applied(recorder, WHERE, None, condition, x, y)


@records("clip", ".clip")
def clip(
    recorder: Recorder,
    a: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Any:
    x, given = recorder.array(a), ((a_min if min is None else min), (a_max if max is None else max))
    bounds = [None if bound is None else recorder.operand(bound) for bound in given]
    likenesses: Any = (
        b._form if type(b) is Recorded else None if b is None else type(b) for b in bounds
    )
    code = _clipped_code(x._form.home, x._form, *likenesses)
    steps = [
        pair for pair in zip(("maximum", "minimum"), bounds, strict=True) if pair[1] is not None
    ]
    if code in COMPLEX or not steps:
        raise Unfused
    operands = _forms([x, *(bound for _, bound in steps)])
    x = x if code == x._form.code else recorder.copy(x, code)
    for name, bound in steps:
        x = applied(recorder, name, None, x, bound)
    x = x if code == x._form.code else recorder.copy(x, code)
    if out is not None:
        return ufunc(recorder, "positive", np.positive, x, out=out)
    return _copy_after(recorder, x, operands) if x._home.is_dpnp else x


def _copy_after(recorder: Recorder, x: Recorded, operands: Sequence[Form | None]) -> Recorded:
    """A copy with the layout that the library gives an elementwise result of these operands."""
    order = order_of_result(x._home, x.shape, operands)
    form = dense_form(x._home, x._form.code, x.shape, order)
    return views.laid_out_after(recorder.new(cast(recorder.read(x), form)), operands)


@functools.lru_cache(maxsize=256)
def _clipped_code(home: Home, *likenesses: Any) -> str:
    return result_code(
        home, home.module.clip, *(x(1) if isinstance(x, type) else x for x in likenesses)
    )


@records("round", "around", ".round")
def round_(recorder: Recorder, a: Any, /, decimals: Any = 0, out: None = None) -> Recorded:
    if type(a) is not Recorded or a.dtype.kind not in "fc":
        raise Unfused
    if type(decimals) is not int or decimals or out is not None:
        raise Unfused
    return applied(recorder, "round", None, a)


def _copy_of_part(name: str, recorder: Recorder, a: Any, /, out: None = None) -> Recorded:
    """dpnp's functions `real` and `imag` give new arrays, unlike the attributes."""
    if out is not None:
        raise Unfused
    part = HANDLERS[name](recorder, x := recorder.array(a))
    return _copy_after(recorder, part, [x._form])


for _name in "real", "imag":
    records(f"copy of {_name}")(functools.partial(_copy_of_part, _name))


@records(".conj", ".conjugate")
def _conjugated(recorder: Recorder, a: Any, /) -> Any:
    return applied(recorder, "conjugate", None, a) if a.dtype.kind == "c" else a


@records("astype", ".astype")
@remembered
def astype(
    recorder: Recorder,
    x: Any,
    /,
    dtype: Any,
    order: Any = "K",
    casting: str = "unsafe",
    *,
    copy: Any = True,
    device: None = None,
) -> Recorded:
    is_plain = copy and device is None and order in (None, "K", "C")
    if is_plain and selections.is_selection(x) and (found := selections.unpacked(recorder, [x])):
        return selections.selection(
            recorder, astype(recorder, found[1][0], dtype, "K", casting), found[0]
        )
    array = recorder.array(x)
    form, order = array._form, order or "K"
    code = code_for(form.home, dtype)
    drops_part = form.code in COMPLEX and code not in (*COMPLEX, BOOL)  # the library warns of that
    if device is not None or drops_part or not can_cast(form.code, code, casting):
        raise Unfused
    is_in_order = order == "K" or (order in ("C", "F") and is_contiguous(form, order))
    if code == form.code and form.dtype.isnative and is_in_order and not copy:
        return array
    if code == form.code and not copy and form.home.is_dpnp:
        raise Unfused  # dpnp's `astype` then makes no copy of an array with gaps
    made = recorder.copy(array, code, order)
    return views.laid_out_after(made, [form]) if order == "K" else made


@records("copy")
@remembered
def copy(recorder: Recorder, a: Any, /, order: Any = "K", **defaults: None) -> Recorded:
    if (
        type(a) is not Recorded
        or any(x is not None for x in defaults.values())
        or not a.dtype.isnative
    ):
        raise Unfused
    return as_array(recorder, a, None, order, copy=True)


@records(".copy")
@remembered
def _copy_method(recorder: Recorder, a: Any, /, order: Any = "C") -> Recorded:
    return astype(recorder, a, a.dtype, order)


@records("asarray", "asanyarray")
def as_array(
    recorder: Recorder,
    a: Any,
    /,
    dtype: Any = None,
    order: Any = None,
    *,
    copy: Any = None,
    device: Any = None,
) -> Recorded:
    if type(a) is not Recorded:
        raise Unfused(FROM_THE_HOST)
    if (device is not None and device != a.device) or copy is False:
        raise Unfused
    found = astype(recorder, a, a.dtype if dtype is None else dtype, order, copy=copy)
    if not found._known.is_scalar:
        return found
    return recorder.new(
        cast(recorder.read(found), dense_form(found._form.home, found._form.code, ()))
    )


records("array")(functools.partial(as_array, copy=True))


@records("nan_to_num")
def nan_to_num(
    recorder: Recorder, x: Any, /, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Recorded:
    array = result = recorder.array(x)
    if array._form.code not in ("f2", "f4", "f8") or not array.shape:
        raise Unfused
    if backwards_axes(array._home, array.shape, [array._form]):
        raise Unfused
    largest = float(np.finfo(array._form.code).max)
    tests = array != array, array == math.inf, array == -math.inf
    for test, given, usual in zip(
        tests, (nan, posinf, neginf), (0, largest, -largest), strict=True
    ):
        if type(given) is Recorded:
            raise Unfused
        result = where(recorder, test, float(usual if given is None else given), result)
    return result


@records("truth")
def truth(recorder: Recorder, array: Recorded) -> Any:
    """On a device, two numbers are compared after they have been read, which saves a kernel."""
    form, buffer = array._known, array._buffer
    node = buffer.node
    if node and node.step.operation in COMPARISONS and form.home.like.backend != "host":
        code, operands = node.step.detail[0], node.operands
        is_simple = not buffer.form.shape and all(x.step.operation is not VIEW for x in operands)
        if is_simple and code not in HALVES:
            with recorder.lock:
                recorder.run(nodes=[x for x in operands if x.operands])
                if buffer.node:
                    numbers = (np.array(_number_of(x)).astype(code) for x in operands)
                    return bool(getattr(np, node.step.operation)(*numbers))
    return bool(recorder.looked_at(array))


def _number_of(node: Node) -> Any:
    form = node.step.form
    if node.step.operation is NUMBER:
        return number_in(node)
    memory, address = node.data
    return np.array(form.home.like.kind.item(memory.view(address, form)), form.code)
