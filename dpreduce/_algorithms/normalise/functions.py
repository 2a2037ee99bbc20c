"""The public normalisations. docs/fused.md says what their results mean."""

import math
import numbers
from typing import Any

from dpreduce._algorithms.normalise.engine import normalise
from dpreduce._core.layout import Axis


def softmax(x: Any, axis: Axis = -1, *, out: Any = None) -> Any:
    """exp(x) / sum(exp(x)) along the axis. -inf gets 0, and a row of -inf alone is NaN."""
    return normalise("softmax", x, axis, out)


def log_softmax(x: Any, axis: Axis = -1, *, out: Any = None) -> Any:
    """x - logsumexp(x) along the axis."""
    return normalise("log_softmax", x, axis, out)


def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    out: Any = None,
) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias along the axis.

    `weight` and `bias` have one value for each position along it.
    """
    return normalise("layer_norm", x, axis, out, _checked(eps), weight=weight, bias=bias)


def rms_norm(
    x: Any, weight: Any = None, *, axis: Axis = -1, eps: float = 1e-5, out: Any = None
) -> Any:
    """x / sqrt(mean(x**2) + eps) * weight along the axis."""
    return normalise("rms_norm", x, axis, out, _checked(eps), weight=weight)


NORMALISATIONS = (softmax, log_softmax, layer_norm, rms_norm)


def _checked(eps: object) -> float:
    if not isinstance(eps, numbers.Real):
        raise TypeError(f"eps must be a real number, not {type(eps).__name__}")
    if not 0 <= float(eps) < math.inf:
        raise ValueError(f"eps must be finite and not negative, got {eps}")
    return float(eps)
