"""dpnp's scans, with its signatures."""

from typing import Any, SupportsIndex

from dpreduce._arrays import is_lazy
from dpreduce._arrays.conversion import require_one_unit
from dpreduce._core.help import ONE_AXIS, array_function
from dpreduce._core.names import ReductionName
from dpreduce._functions.scans import run
from dpreduce._runtime.arguments import view_of
from dpreduce._runtime.repeat import repeatable
from dpreduce._runtime.tracing import untraceable

OneAxis = SupportsIndex | None
_RESULT = "array: It lies beside the input, and has its shape. With `axis=None` it is a vector."
_TEXTS = ONE_AXIS | {
    "include_initial": "bool: Whether the result starts with the reduction of no elements, and is "
    "one longer."
}


@array_function(_RESULT, _TEXTS)
@untraceable
@repeatable
def cumsum(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sum along an axis. Each result is as accurate as `sum`.

    With `out=a` it works in place.

    Examples
    --------
    >>> dr.cumsum([[1, 2], [3, 4]], axis=1)
    array([[1, 3],
           [3, 7]])
    """
    return _classic(a, "sum", axis, dtype, out)


@array_function(_RESULT, _TEXTS)
@untraceable
@repeatable
def cumprod(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """The running product along an axis.

    Examples
    --------
    >>> dr.cumprod([1, 2, 3, 4])
    array([ 1,  2,  6, 24])
    """
    return _classic(a, "prod", axis, dtype, out)


@array_function(_RESULT, _TEXTS)
@untraceable
@repeatable
def nancumsum(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sum along an axis, with NaN taken for zero.

    Examples
    --------
    >>> dr.nancumsum([1.0, np.nan, 3.0])
    array([1., 1., 4.])
    """
    return _classic(a, "nansum", axis, dtype, out)


@array_function(_RESULT, _TEXTS)
@untraceable
@repeatable
def nancumprod(a: Any, axis: OneAxis = None, dtype: Any = None, out: Any = None) -> Any:
    """The running product along an axis, with NaN taken for one.

    Examples
    --------
    >>> dr.nancumprod([1.0, np.nan, 3.0])
    array([1., 1., 3.])
    """
    return _classic(a, "nanprod", axis, dtype, out)


@array_function(_RESULT, _TEXTS)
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
    """The running sum, with the array API's signature. Only a vector may have `axis=None`.

    Examples
    --------
    >>> dr.cumulative_sum([1, 2, 3], include_initial=True)
    array([0, 1, 3, 6])
    """
    return _standard(x, "sum", axis, dtype, out, include_initial)


@array_function(_RESULT, _TEXTS)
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
    """The running product, with the array API's signature. Only a vector may have `axis=None`.

    Examples
    --------
    >>> dr.cumulative_prod([2, 3, 4], include_initial=True)
    array([ 1,  2,  6, 24])
    """
    return _standard(x, "prod", axis, dtype, out, include_initial)


@array_function(_RESULT, _TEXTS)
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
    """The running `logsumexp` along an axis.

    Examples
    --------
    >>> dr.cumlogsumexp([0.0, 0.0], include_initial=True)
    array([      -inf, 0.        , 0.69314718])
    """
    return run(x, "logsumexp", axis, out, {"dtype": dtype}, leads=bool(include_initial))


CUMULATIVE = (cumlogsumexp, cumprod, cumsum, cumulative_prod, cumulative_sum, nancumprod, nancumsum)


def _classic(a: Any, reduction: ReductionName, axis: Any, dtype: Any, out: Any) -> Any:
    source, axis = _with_an_axis(a, axis, out)
    return run(source, reduction, axis, out, {"dtype": dtype})


def _standard(
    x: Any, reduction: ReductionName, axis: Any, dtype: Any, out: Any, leads: bool
) -> Any:
    source, axis = _with_an_axis(x, axis, out)
    if axis is None and len(source.shape) > 1:
        raise ValueError(f"axis cannot be None for an array of {len(source.shape)} dimensions")
    return run(source, reduction, axis, out, {"dtype": dtype}, leads=bool(leads))


def _with_an_axis(array: Any, axis: Any, out: Any) -> tuple[Any, Any]:
    """As in NumPy, one number counts as a vector."""
    require_one_unit(x=array, out=out)
    source = array if is_lazy(array) else view_of(array)
    is_own = not source.shape and type(axis) is int and axis in (0, -1)
    return source, None if is_own else axis
