"""Records the activation of a product's epilogue."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._functions.formula import Activated
from dpreduce._recording import formulas
from dpreduce._recording.recorded import Recorded

SUBJECT = formulas.Subject("the activation", "its argument")
FAR_BELOW = -1000  # where each has reached its limit. At minus infinity a product would be NaN


def _sigmoid(x: Any) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (small + 1)


def _gelu(x: Any) -> Any:
    erfc = x._recorder.dispatch("erfc", np.tanh, (x * -math.sqrt(0.5),), {})
    return np.maximum(x, FAR_BELOW) * (erfc * 0.5)


NAMED: dict[str | None, Callable[[Any], Any]] = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "silu": lambda x: np.maximum(x, FAR_BELOW) * _sigmoid(x),
}


def recorded(activation: str | Callable[[Any], Any] | None, code: str) -> Activated:
    """For values of this type."""
    return _recorded(activation, code) if callable(activation) else _named(activation, code)


@functools.cache
def _named(name: str | None, code: str) -> Activated:
    return _recorded(NAMED[name], code)


def _recorded(function: Callable[[Any], Any], code: str) -> Activated:
    is_tuple = False

    def applied(arrays: tuple[Recorded, ...]) -> tuple[Any, ...]:
        nonlocal is_tuple
        result = function(*arrays)
        is_tuple = type(result) in (tuple, list)
        return tuple(result) if is_tuple else (result,)

    found = formulas.recording(SUBJECT, applied, (code,))
    return Activated(*found[:4], is_tuple)
