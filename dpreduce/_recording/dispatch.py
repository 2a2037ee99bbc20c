"""Finds what traces a function, by its name. An array's method has a dot before that."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._recording import (
    composites,
    elementwise,
    interception,
    library_calls,
    reductions,
    scans,
    trees,
    views,
    writes,
)
from dpreduce._recording.errors import Unfused
from dpreduce._recording.library import ArrayLike
from dpreduce._recording.scalars import pinned
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced

_HANDLERS = elementwise.HANDLERS | views.HANDLERS | reductions.HANDLERS | composites.HANDLERS
_HANDLERS |= scans.HANDLERS
_OTHER_NAMES = {
    **{f"a{x}": f"arc{x}" for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{f"bitwise_{x}": x for x in ("invert", "left_shift", "right_shift")},
    "bitwise_not": "invert",
    "abs": "absolute",
    "conj": "conjugate",
    "pow": "power",
    "mod": "remainder",
    "true_divide": "divide",
    "radians": "deg2rad",
    "degrees": "rad2deg",
    "around": "round",
    "asanyarray": "asarray",
    "permute_dims": "transpose",
    "mT": "matrix_transpose",
    "linalg.matrix_transpose": "matrix_transpose",
    "trapz": "trapezoid",
}
# They ask only about types.
_ON_EXAMPLES = (
    "result_type can_cast iscomplexobj isrealobj isscalar issubdtype finfo iinfo common_type "
    "get_array_module is_supported_array_type check_supported_arrays_type"
)
_signature = functools.cache(inspect.signature)


def dispatch(
    trace: Trace,
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    with interception.suspended():
        try:
            return _traced(trace, name, function, args, dict(kwargs))
        except Unfused:
            pass
        if function is getattr(np, name, None):  # NumPy's own would refuse a device's array
            function = getattr(trace.library.module, name, function)
        return library_calls.call(trace, name, function, args, kwargs)


def _traced(
    trace: Trace,
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if name == "update":
        return _written(trace, *args)
    if name == "setitem":
        return _set_item(trace, *args)
    if name in _ON_EXAMPLES.split():
        args, kwargs = trees.mapped(functools.partial(_example, trace), (args, kwargs))
        return function(*args, **kwargs)
    if name not in _HANDLERS:
        name = _OTHER_NAMES.get(name.lstrip("."), name.lstrip("."))
    if name in ("array", "asarray") and not interception.is_from(function, trace.library.module):
        raise Unfused  # it moves the data
    out = kwargs.pop("out", None)
    handler: Callable[..., Any]
    if arity := elementwise.ARITIES.get(name):
        args, outputs = (
            args[:arity],
            [x for x in trees.leaves((out, args[arity:])) if x is not None],
        )
        if kwargs or len(args) < arity or len(outputs) > 1:
            raise Unfused
        out, handler = next(iter(outputs), None), functools.partial(_ufunc, name, function)
    elif name in _HANDLERS:
        handler = _HANDLERS[name]
        try:
            _signature(handler).bind(trace, *args, **kwargs)
        except TypeError:
            raise Unfused from None
    else:
        raise Unfused
    if out is None:
        return handler(trace, *args, **kwargs)
    if type(out) is not Traced or not arity:
        raise Unfused
    return _written(trace, out, handler(trace, *args))


def _ufunc(name: str, function: Callable[..., Any], trace: Trace, *args: Any) -> Traced:
    return elementwise.ufunc(trace, name, function, *args)


def _example(trace: Trace, value: Any) -> Any:
    if type(value) is Traced:
        return trace.library.example(ArrayLike(value._code, not value.shape))
    return pinned(value)


def _written(trace: Trace, target: Traced, result: Any) -> Traced:
    if type(result) is Traced:
        writes.require_fit(target, result)
    target[...] = result
    return target


def _set_item(trace: Trace, target: Traced, key: Any, value: Any) -> None:
    is_own_view = type(value) is Traced and value._storage is target._storage
    if is_own_view and views.getitem(trace, target, key)._node is value._node:
        return  # in `x[key] += y`, the view has been written to already
    keys = key if type(key) is tuple else (key,)
    if all(x is ... or (type(x) is slice and x == slice(None)) for x in keys):
        views.getitem(trace, target, key)  # it raises for too many
        return writes.assign(trace, target, value)
    if type(key) is Traced and key._code == "b1" and key.shape == target.shape:
        is_one_value = (
            not getattr(value, "shape", ()) if type(value) is Traced else np.isscalar(value)
        )
        if is_one_value:
            filled = elementwise.full_like(trace, target, value)
            return writes.assign(trace, target, elementwise.where(trace, key, filled, target))
    raise Unfused
