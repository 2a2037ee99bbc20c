"""Functions that NumPy, dpnp or CuPy lack, as a careful user would write them, in place."""

import functools
from collections.abc import Callable
from typing import Any


def softmax(library: Any, x: Any, axis: int) -> Any:
    y = x - x.max(axis=axis, keepdims=True)
    y /= library.exp(y, out=y).sum(axis=axis, keepdims=True)
    return y


def logsumexp(library: Any, x: Any, axis: int) -> Any:
    peak = x.max(axis=axis, keepdims=True)
    y = x - peak
    return library.log(library.exp(y, out=y).sum(axis=axis)) + peak.squeeze(axis)


def function_of(library: Any, name: str) -> Callable[..., Any]:
    """The library's own, if it has one."""
    own: Callable[..., Any] | None = getattr(library, name, None)
    return own or functools.partial({"softmax": softmax, "logsumexp": logsumexp}[name], library)
