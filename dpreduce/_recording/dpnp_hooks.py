"""Lets a recorder see dpnp's calls. The hooks are in place only while some thread records.

For a thread that does not record, a hook is the function itself.
"""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import dpnp
import numpy as np

from dpreduce._recording.bodies import Function, Swap, swap_for
from dpreduce._recording.creation import FROM_NOTHING
from dpreduce._recording.methods import OPERATORS, numpy_name, numpy_ufunc
from dpreduce._recording.recorder import here
from dpreduce._recording.table import HANDLERS
from dpreduce._recording.ufuncs import ARITIES

Array = dpnp.ndarray
# Their functions only hand a user's call on to another of dpnp's.
_FORWARDERS = (
    "dpnp.dpnp_array",
    "dpnp.dpnp_algo.dpnp_elementwise_common",
    "dpnp.scipy.special._erf",
)
_NOT_RECORDED = ("dpnp.", "dpreduce._recording")


def _arrays_for(caller: FrameType | None) -> Any:
    """The thread's DpnpArrays, if it records this caller. dpnp's own code holds on to memory
    between its calls, and so is never recorded."""
    recorder = here.recorder
    if not (recorder and recorder.thread and recorder.dpnp):
        return None
    while caller and (module := caller.f_globals.get("__name__") or "") in _FORWARDERS:
        caller = caller.f_back
    return None if caller and module.startswith(_NOT_RECORDED) else recorder.dpnp


def _hook(name: str, original: Function, context: Any = None) -> Function:
    def hook(*args: Any, **kwargs: Any) -> Any:
        if arrays := _arrays_for(sys._getframe(1).f_back):
            return arrays.dispatch(name, original, args, kwargs, context)
        return original(*args, **kwargs)

    return hook


def _operator_hook(
    name: str, function: Function, is_reflected: bool, original: Function
) -> Function:
    def hook(*args: Any) -> Any:
        if len(args) < 3 and (arrays := _arrays_for(sys._getframe(1).f_back)):
            return arrays.operate(name, function, args[::-1] if is_reflected else args)
        return original(*args)

    return hook


def _ufunc_hook(names: dict[Any, str], original: Function) -> Function:
    bound = {ufunc: (name, functools.partial(original, ufunc)) for ufunc, name in names.items()}

    def hook(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        if ufunc in bound and (arrays := _arrays_for(sys._getframe(1).f_back)):
            return arrays.dispatch(*bound[ufunc], args, kwargs)
        return original(ufunc, *args, **kwargs)

    return hook


def _from_numpy(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """NumPy's functions stand for dpnp's of the same names."""
    try:
        function = operator.attrgetter(name.removeprefix("ufunc "))(dpnp)
    except AttributeError:
        return NotImplemented
    # NumPy makes an array of its own scalar before it hands a comparison over.
    args = [x[()] if type(x) is np.ndarray and not x.shape else x for x in args]
    arrays = _arrays_for(None)
    context = function if name in FROM_NOTHING else None
    return (
        arrays.dispatch(name, function, args, kwargs, context)
        if arrays
        else function(*args, **kwargs)
    )


PROTOCOLS: dict[str, Function] = {
    "__array_ufunc__": lambda array, ufunc, method, *args, **kwargs: _from_numpy(
        numpy_ufunc(ufunc, method)[0], args, kwargs
    ),
    "__array_function__": lambda array, function, types, args, kwargs: _from_numpy(
        numpy_name(function), args, kwargs
    ),
}


def _wanted() -> dict[Any, Callable[[Function], Function]]:
    """For each of dpnp's functions that may be recorded, what makes its hook."""
    found: dict[Any, Callable[[Function], Function]] = {}
    special = getattr(getattr(dpnp, "scipy", dpnp), "special", None)
    ufuncs = {
        x: name
        for name in ARITIES
        if (x := vars(special if name[:3] == "erf" and special else dpnp).get(name))
    }
    for kind in {base for x in ufuncs for base in type(x).__mro__}:
        if kind.__name__ in ("DPNPUnaryFunc", "DPNPBinaryFunc"):
            found[kind.__call__] = functools.partial(_ufunc_hook, ufuncs)
    for name in HANDLERS:
        module, _, own = name.rpartition(".")
        function = vars(dpnp.linalg if module == "linalg" else dpnp).get(own)
        if module in ("", "linalg") and name[0] != "." and name not in ARITIES and function:
            function = (
                inspect.unwrap(function) if hasattr(function, "dpreduce_function") else function
            )
            found[function] = functools.partial(_function_hook, name)
    for method, name in OPERATORS.items():
        function = divmod if method == "divmod" else getattr(operator, f"__{method}__")
        for side in "", "r":
            own_method = vars(Array).get(f"__{side}{method}__")
            found[own_method] = functools.partial(_operator_hook, name, function, bool(side))
    for name in "transpose", "fill", "real", "imag", "mT":
        found[getattr(vars(Array)[name], "fget", vars(Array)[name])] = functools.partial(
            _hook, f".{name}"
        )
    found[Array.__getitem__] = functools.partial(_hook, "getitem")
    found[Array.__setitem__] = functools.partial(_hook, "setitem", context=(False, False))
    found[Array.__bool__] = functools.partial(_hook, "truth")
    return found


def _function_hook(name: str, original: Function) -> Function:
    return _hook(name, original, original if name in FROM_NOTHING else None)


@functools.cache
def _swaps() -> list[Swap]:
    return [swap for wanted in _wanted().items() if (swap := swap_for(*wanted))]


def add() -> None:
    for function, _, hooked in _swaps():
        function.__code__ = hooked


def remove() -> None:
    for function, own, _ in _swaps():
        function.__code__ = own
