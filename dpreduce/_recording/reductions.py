"""Records reductions and scans through their one definition. The public function is called as
usual, on arrays of the recording kind."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._arrays.base import Kind, Operand
from dpreduce._core.codes import COMPLEX, is_float
from dpreduce._core.options import current
from dpreduce._functions import basic, cumulative, group_quantiles, scans, written
from dpreduce._functions.call import run
from dpreduce._functions.masked import signature_of
from dpreduce._functions.moving import moving
from dpreduce._functions.public import REDUCTIONS
from dpreduce._recording import selections
from dpreduce._recording.callers import DPNP, FORWARDER, OURS, PATCH, first_beyond, side_of
from dpreduce._recording.exchange import is_plain_array
from dpreduce._recording.libraries import Unfused
from dpreduce._recording.recorded import Recorded, quick
from dpreduce._recording.recorder import Recorder, active_recorder
from dpreduce._recording.recording_kind import AS_OURS, AS_THE_LIBRARY
from dpreduce._recording.table import learnt, records, remembered
from dpreduce._runtime import tracing

Function = Callable[..., Any]
_DEFAULTS = {"keepdims": False, "where": True}  # the others are None
_NUMPYS_DEFAULT = vars(np)["_NoValue"]


def through(function: Function, recorder: Recorder, /, *args: Any, **kwargs: Any) -> Any:
    """Records the library's reduction or scan, which dpreduce has as this function."""
    return _handler(function, AS_THE_LIBRARY)(recorder, *args, **kwargs)


def _recorded(how: tuple[Function, Kind], recorder: Recorder, /, *args: Any, **kwargs: Any) -> Any:
    known = _of_selection(how[0], recorder, args, kwargs)
    return _called(*how, recorder, args, kwargs) if known is None else known


@functools.lru_cache(maxsize=256)
def _handler(function: Any, kind: Kind) -> Function:
    return remembered(functools.partial(_recorded, (function, kind)))


@records("dpreduce's own")
def _own(recorder: Recorder, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return _handler(function, AS_OURS)(recorder, *args, **kwargs)


def _called(
    function: Function, kind: Kind, recorder: Recorder, args: Any, kwargs: dict[str, Any]
) -> Any:
    """Calls the public function itself, with operands of the recording kind."""

    def operand(name: str, value: Any) -> Any:
        if type(value) is dict:  # the keywords of a scan's reduction
            return {key: operand(key, x) for key, x in value.items()}
        if type(value) is tuple and name == "x" and function in _TAKING_TUPLES:
            return tuple(operand("", x) for x in value)
        is_array = type(value) is Recorded or is_plain_array(value)
        return Operand(kind, recorder.array(value, is_target=name == "out")) if is_array else value

    bound = signature_of(function).bind(*args, **kwargs)
    given = {name: x for name, x in bound.arguments.items() if x is not _NUMPYS_DEFAULT}
    if group_quantiles.name_in(given.get("reduction")):
        raise Unfused  # a moving quantile reads its array from memory
    if type(given.get("out")) is tuple:
        (given["out"],) = given["out"]
    bound.arguments.clear()
    bound.arguments.update((name, operand(name, x)) for name, x in given.items())
    first = next(iter(bound.arguments.values()))
    if Operand not in map(type, first if type(first) is tuple else [first]):
        raise Unfused
    result = function(*bound.args, **bound.kwargs)
    return given["out"] if type(result) is Operand else result


def _of_selection(function: Any, recorder: Recorder, args: Any, kwargs: dict[str, Any]) -> Any:
    """The reduction with a selection's mask as `where`. None if that would not be the same."""
    x: Any = args[0] if args and function in _TAKING_MASKS else None
    if not selections.is_selection(x) or x._recorder is not recorder:
        return None
    keywords = (
        dict(zip(list(signature_of(function).parameters)[1:], args[1:], strict=False)) | kwargs
    )
    keywords = {name: value for name, value in keywords.items() if value is not _DEFAULTS.get(name)}
    if keywords.keys() - {"ddof", "dtype"}:
        return None
    operation = function, "where", *keywords.items()
    if (known := quick.record(operation, x._selection)) is not None:
        return known
    whole, mask = (Operand(AS_OURS, part) for part in x._selection)
    call = function._stages.describe(whole, **keywords)._replace(where=mask)
    if not call.rule.needs_elements:
        return learnt(recorder, operation, x._selection, functools.partial(run, call))
    code = whole.array._form.code
    if code in COMPLEX or code == "b1":
        return None
    limits = (-math.inf, math.inf) if is_float(code) else (np.iinfo(code).min, np.iinfo(code).max)
    extreme = run(call._replace(initial=limits[call.rule.operator == "min"]))
    is_any = through(basic.any, recorder, mask.array)
    recorder.run([extreme._buffer, is_any._buffer])
    return extreme if is_any else None  # the library raises for an empty selection


def _of_ufunc(
    function: Function, recorder: Recorder, array: Any, /, axis: Any = 0, **keywords: Any
) -> Any:
    return through(function, recorder, array, axis, **keywords)


_PLAIN = ("sum", "prod", "mean", "var", "std")
_TAKING_MASKS = {
    REDUCTIONS[name]
    for name in (
        *_PLAIN,
        *(f"nan{x}" for x in _PLAIN),
        "any",
        "all",
        "max",
        "min",
        "amax",
        "amin",
        "count_nonzero",
    )
}
_UFUNCS = {
    **{"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"},
    **{"logical_and": "all", "logical_or": "any"},
}
_TAKING_TUPLES = written.reduce, scans.scan, moving
_SCANS = *cumulative.CUMULATIVE, scans.scan, moving
_function: Any
for _function in cumulative.CUMULATIVE:
    records(_function.__name__, f".{_function.__name__}")(_handler(_function, AS_THE_LIBRARY))
for _ufunc, _name in _UFUNCS.items():
    records(f"{_ufunc}.reduce")(functools.partial(_of_ufunc, REDUCTIONS[_name]))
for _path, _function in REDUCTIONS.items():
    records(_path, f".{_path}")(_handler(_function, AS_THE_LIBRARY))


def divert(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Records a call of any of dpreduce's functions. It is NotImplemented for other arrays."""
    kinds = set(map(type, given := (*args, *kwargs.values())))
    if tuple in kinds:
        kinds.update(type(x) for items in given if type(items) is tuple for x in items)
    has_dpnps = getattr(sys.modules.get("dpnp"), "ndarray", None) in kinds
    if not (has_dpnps or Recorded in kinds) or not (recorder := active_recorder()):
        return NotImplemented
    arrays = recorder.dpnp if has_dpnps else None
    if not arrays and (Recorded not in kinds or recorder.lasts):
        return NotImplemented
    name = "linalg.norm" if function.__name__ == "norm" else f"dpreduce.{function.__name__}"
    context = None
    if current.get() != recorder.options:
        name += " with other options"
    elif arrays and side_of(first_beyond(sys._getframe(), OURS, PATCH, FORWARDER)) is DPNP:
        name += " inside dpnp"  # which holds on to memory between its calls
    elif hasattr(function, "_stages") or function in _SCANS:
        name, context = "dpreduce's own", function
    if not arrays:
        return recorder.dispatch(name, function, args, kwargs, context)
    with recorder.lock:
        if recorder.is_closed:  # by another thread, just now
            return NotImplemented
        return arrays.attempt(name, function, args, kwargs, context, must_be_made=True)


tracing.divert = divert
