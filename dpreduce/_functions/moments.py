"""skew, kurtosis, covariance and correlation, with their forms that skip NaN."""

from typing import Any, Literal

from dpreduce._core.help import ARRAY, REDUCED, array_function
from dpreduce._core.layout import Axis
from dpreduce._functions.call import Call, Extras, summary
from dpreduce._functions.operands import views_of
from dpreduce._functions.public import reduction
from dpreduce._plans.reduce import rules
from dpreduce._plans.reduce.moment_rules import pair_rule, power_rule
from dpreduce._runtime.arguments import degrees, mask_view, view_of

NanPolicy = Literal["propagate", "omit", "raise"]
_TEXTS = {
    "y": ARRAY + " It broadcasts with `x`.",
    "bias": "bool: If False, the result is corrected for the size of the sample, unless that is "
    "too small for the correction.",
    "fisher": "bool: Whether to subtract 3, so that a normal distribution gives 0.",
    "nan_policy": 'str: With "propagate" a NaN gives NaN, with "omit" it is left out, and with '
    '"raise" it raises ValueError.',
}


def _of_powers(
    a: Any, axis: Axis, keepdims: bool, where: Any, nan_policy: str, *how: Any, fourth: bool
) -> Call:
    """`how` is `bias`, and for the kurtosis `fisher`."""
    if nan_policy not in ("propagate", "omit", "raise"):
        raise ValueError(f"nan_policy must be 'propagate', 'omit' or 'raise', not {nan_policy!r}")
    if nan_policy == "raise" and 0 not in (a := view_of(a)).shape:
        largest = summary(rules.MAX, a, None if where is True else mask_view(where, a))
        if largest != largest:
            raise ValueError("the input contains NaN, and nan_policy is 'raise'")
    rule = power_rule(fourth, nan_policy == "omit", *map(bool, how))
    return Call(rule, a, axis, None, None, keepdims, where)


@array_function(REDUCED, _TEXTS)
@reduction
def skew(
    a: Any,
    axis: Axis = 0,
    bias: bool = True,
    nan_policy: NanPolicy = "propagate",
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Call:
    """The skewness, as `scipy.stats.skew` gives it. It is NaN if all elements are equal.

    Examples
    --------
    >>> dr.skew([[1, 1], [2, 1], [3, 7]]).round(3)
    array([0.   , 0.707])
    """
    return _of_powers(a, axis, keepdims, where, nan_policy, bias, fourth=False)


@array_function(REDUCED, _TEXTS)
@reduction
def nanskew(
    a: Any, axis: Axis = 0, bias: bool = True, *, keepdims: bool = False, where: Any = True
) -> Call:
    """The skewness of the elements that are not NaN.

    Examples
    --------
    >>> round(float(dr.nanskew([1, np.nan, 1, 7])), 3)
    0.707
    """
    return _of_powers(a, axis, keepdims, where, "omit", bias, fourth=False)


@array_function(REDUCED, _TEXTS)
@reduction
def kurtosis(
    a: Any,
    axis: Axis = 0,
    fisher: bool = True,
    bias: bool = True,
    nan_policy: NanPolicy = "propagate",
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Call:
    """The kurtosis, as `scipy.stats.kurtosis` gives it. It is NaN if all elements are equal.

    Examples
    --------
    >>> float(dr.kurtosis([1, 1, 3, 3]))
    -2.0
    """
    return _of_powers(a, axis, keepdims, where, nan_policy, bias, fisher, fourth=True)


@array_function(REDUCED, _TEXTS)
@reduction
def nankurtosis(
    a: Any,
    axis: Axis = 0,
    fisher: bool = True,
    bias: bool = True,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Call:
    """The kurtosis of the elements that are not NaN.

    Examples
    --------
    >>> float(dr.nankurtosis([1, 1, np.nan, 3, 3], fisher=False))
    1.0
    """
    return _of_powers(a, axis, keepdims, where, "omit", bias, fisher, fourth=True)


def _of_pairs(
    rule: rules.Rule, x: Any, y: Any, axis: Axis, keepdims: bool, where: Any, ddof: float = 0
) -> Call:
    first, second = views_of((x, y))
    extras = Extras((second,))
    return Call(rule, first, axis, None, None, keepdims, where, None, degrees(ddof, None), extras)


@array_function(REDUCED, _TEXTS)
@reduction
def covariance(
    x: Any, y: Any, axis: Axis = None, *, ddof: float = 1, keepdims: bool = False, where: Any = True
) -> Call:
    """The covariance of the pairs of elements along the given axes.

    By default it divides by one less than their count, as `cov` and pandas do.

    Examples
    --------
    >>> dr.covariance([[1, 2, 3], [3, 2, 1]], [2, 4, 6], axis=1)
    array([ 2., -2.])
    """
    return _of_pairs(pair_rule(False, False), x, y, axis, keepdims, where, ddof)


@array_function(REDUCED, _TEXTS)
@reduction
def nancovariance(
    x: Any, y: Any, axis: Axis = None, *, ddof: float = 1, keepdims: bool = False, where: Any = True
) -> Call:
    """The covariance of the pairs in which neither element is NaN.

    Examples
    --------
    >>> float(dr.nancovariance([1, 2, np.nan, 3], [2, 4, 0, 6]))
    2.0
    """
    return _of_pairs(pair_rule(False, True), x, y, axis, keepdims, where, ddof)


@array_function(REDUCED, _TEXTS)
@reduction
def correlation(
    x: Any, y: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = True
) -> Call:
    """Pearson's correlation of the pairs of elements along the given axes.

    It lies between -1 and 1, and is NaN if either side is constant.

    Examples
    --------
    >>> dr.correlation([[1, 2, 3], [1, 3, 2]], [2, 4, 6], axis=1).round(3)
    array([1. , 0.5])
    """
    return _of_pairs(pair_rule(True, False), x, y, axis, keepdims, where)


@array_function(REDUCED, _TEXTS)
@reduction
def nancorrelation(
    x: Any, y: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = True
) -> Call:
    """Pearson's correlation of the pairs in which neither element is NaN.

    Examples
    --------
    >>> round(float(dr.nancorrelation([1, 3, 2, 9], [2, 4, 6, np.nan])), 3)
    0.5
    """
    return _of_pairs(pair_rule(True, True), x, y, axis, keepdims, where)


OF_PAIRS = covariance, nancovariance, correlation, nancorrelation
