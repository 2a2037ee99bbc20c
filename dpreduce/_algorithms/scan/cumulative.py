"""dpnp's scans, with its signatures."""

from typing import Any, SupportsIndex

from dpreduce._algorithms.scan.functions import run
from dpreduce._arrays import is_lazy
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable

OneAxis = SupportsIndex | None


@untraceable
@repeatable
def cumsum(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sum along an axis, or through all elements in C order. `out` may be `a`."""
    return _classic(a, "sum", axis, dtype, out)


@untraceable
@repeatable
def cumprod(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """The running product along an axis, or through all elements in C order."""
    return _classic(a, "prod", axis, dtype, out)


@untraceable
@repeatable
def nancumsum(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumsum`, with NaN taken for zero."""
    return _classic(a, "nansum", axis, dtype, out)


@untraceable
@repeatable
def nancumprod(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumprod`, with NaN taken for one."""
    return _classic(a, "nanprod", axis, dtype, out)


@untraceable
@repeatable
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: OneAxis = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The array API's `cumsum`. With `include_initial` the result starts with a zero."""
    return _standard(x, "sum", axis, dtype, out, include_initial)


@untraceable
@repeatable
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: OneAxis = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The array API's `cumprod`. With `include_initial` the result starts with a one."""
    return _standard(x, "prod", axis, dtype, out, include_initial)


@untraceable
@repeatable
def cumlogsumexp(
    x: Any,
    /,
    *,
    axis: OneAxis = None,
    dtype: Any = None,
    include_initial: bool = False,
    out: Any = None,
) -> Any:
    """The running `logsumexp`. With `include_initial` the result starts with -inf."""
    return run(x, "logsumexp", axis, out, {"dtype": dtype}, leads=bool(include_initial))


CUMULATIVE = (cumlogsumexp, cumprod, cumsum, cumulative_prod, cumulative_sum, nancumprod, nancumsum)


def _classic(a: Any, reduction: str, axis: Any, dtype: Any, out: Any) -> Any:
    source, axis = _with_an_axis(a, axis)
    return run(source, reduction, axis, out, {"dtype": dtype})


def _standard(x: Any, reduction: str, axis: Any, dtype: Any, out: Any, leads: bool) -> Any:
    source, axis = _with_an_axis(x, axis)
    if axis is None and len(source.shape) > 1:
        raise ValueError(f"axis cannot be None for an array of {len(source.shape)} dimensions")
    return run(source, reduction, axis, out, {"dtype": dtype}, leads=bool(leads))


def _with_an_axis(array: Any, axis: Any) -> tuple[Any, Any]:
    """As in NumPy, one number counts as a vector."""
    source = array if is_lazy(array) else view_of(array)
    is_own = not source.shape and type(axis) is int and axis in (0, -1)
    return source, None if is_own else axis
