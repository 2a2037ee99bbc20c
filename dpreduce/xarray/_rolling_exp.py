"""rolling_exp, on `dpreduce.ewm` and `dpreduce.recurrence`."""

import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.computation.rolling_exp import RollingExp as XarraysRollingExp

import dpreduce
from dpreduce._core.help import documented
from dpreduce.xarray._labels import is_numeric, keeps_attrs, listed, mapped, variable_of
from dpreduce.xarray._lacking import Counterpart
from dpreduce.xarray._places import held_type, together
from dpreduce.xarray._reductions import PARAMETERS, RESULT

# For each way to give a window: what it must be, the test of that, and the alpha that it means.
_WINDOWS: dict[str, tuple[str, Callable[[float], bool], Callable[[float], float]]] = {
    "span": ("at least 1", lambda x: x >= 1, lambda x: 2 / (x + 1)),
    "com": ("at least 0", lambda x: x >= 0, lambda x: 1 / (x + 1)),
    "halflife": ("above 0", lambda x: x > 0, lambda x: -math.expm1(-math.log(2) / x)),
    "alpha": ("above 0 and at most 1", lambda x: 0 < x <= 1, lambda x: x),
}
# With a smaller alpha, the rounding of 1 - alpha to float32 would show in a sum.
LEAST_ALPHA_IN_FLOAT32 = 1 / 32

described = documented(
    RESULT,
    PARAMETERS | {"other": "DataArray or Dataset: The second series, with the same coordinates."},
)


class RollingExp(Counterpart):
    """The windows of `obj.dr.rolling_exp(...)`. NaN has no weight, but counts as a step."""

    def __init__(self, obj: Any, windows: Mapping[Hashable, float], window_type: str) -> None:
        if len(listed(list(windows), obj.dims)) != 1:
            raise ValueError("rolling_exp takes one dimension with its window, as in time=30")
        if window_type not in _WINDOWS:
            raise ValueError(f"window_type must be one of {list(_WINDOWS)}, not {window_type!r}")
        ((self._dim, window),) = windows.items()
        if not isinstance(window, numbers.Real):
            raise TypeError(f"the {window_type} must be a number, not {type(window).__name__}")
        condition, is_valid, as_alpha = _WINDOWS[window_type]
        if not (is_valid(float(window)) and math.isfinite(window)):
            raise ValueError(f"the {window_type} must be finite and {condition}, not {window}")
        self._obj: Any = obj
        self._alpha: float = as_alpha(float(window))

    def _original(self) -> tuple[type, str]:
        return XarraysRollingExp, ".rolling_exp(...)"

    @described
    def mean(self, keep_attrs: bool | None = None) -> Any:
        """The exponentially weighted mean so far.

        Examples
        --------
        >>> xr.DataArray([0.0, 3.0, np.nan], dims="t").dr.rolling_exp(t=3).mean().values
        array([0., 2., 2.])
        """
        return self._apply(self._mean, keep_attrs)

    @described
    def sum(self, keep_attrs: bool | None = None) -> Any:
        """The exponentially weighted sum so far. It is NaN before the first number.

        Examples
        --------
        >>> xr.DataArray([4.0, 3.0, np.nan], dims="t").dr.rolling_exp(t=3).sum().values
        array([4. , 5. , 2.5])
        """
        return self._apply(self._sum, keep_attrs)

    @described
    def var(self) -> Any:
        """The exponentially weighted variance so far, without bias.

        Examples
        --------
        >>> xr.DataArray([0.0, 2.0], dims="t").dr.rolling_exp(t=3).var().values
        array([nan,  2.])
        """
        return self._apply(lambda x: self._ewm(x, "var"), True)

    @described
    def std(self) -> Any:
        """The square root of `var`.

        Examples
        --------
        >>> xr.DataArray([0.0, 2.0], dims="t").dr.rolling_exp(t=3).std().values.round(3)
        array([  nan, 1.414])
        """
        return self._apply(lambda x: self._ewm(x, "std"), True)

    @described
    def cov(self, other: Any) -> Any:
        """The exponentially weighted covariance so far, without bias.

        Examples
        --------
        >>> x = xr.DataArray([0.0, 2.0], dims="t")
        >>> x.dr.rolling_exp(t=3).cov(-x).values
        array([nan, -2.])
        """
        return self._with(other, correlates=False)

    @described
    def corr(self, other: Any) -> Any:
        """The exponentially weighted correlation so far.

        Examples
        --------
        >>> x = xr.DataArray([0.0, 2.0], dims="t")
        >>> x.dr.rolling_exp(t=3).corr(-x).values
        array([nan, -1.])
        """
        return self._with(other, correlates=True)

    def _apply(self, function: Callable[[Any], Any], keep_attrs: bool | None) -> Any:
        def compute(variable: Any) -> Any:
            return function(_real(variable)) if self._dim in variable.dims else variable

        coords = self._obj.coords.to_dataset()
        coords = coords if keeps_attrs(keep_attrs) else coords.drop_attrs()
        obj, found = self._obj, mapped(self._obj, compute, coords.coords, keep_attrs)
        if isinstance(obj, xr.Dataset):  # the variables that stay also keep their attributes
            found = found.assign({k: x.variable for k, x in obj.items() if self._dim not in x.dims})
        return found.transpose(*obj.dims)

    def _with(self, other: Any, *, correlates: bool) -> Any:
        if not isinstance(other, xr.DataArray | xr.Dataset):
            raise TypeError(f"other must be a DataArray or Dataset, not {type(other).__name__}")
        listed([self._dim], other.dims)

        def compute(x: Any, y: Any) -> Any:
            if self._dim not in x.dims or self._dim not in y.dims:
                return x
            found = self._of_pair(_real(x), _real(y), correlates)
            return xr.Variable(found.dims, found.data, x.attrs)

        obj, other = xr.align(self._obj, other, join="exact", copy=False)
        coords = obj.coords.merge(other.coords).coords
        if isinstance(obj, xr.DataArray) and isinstance(other, xr.DataArray):
            found = xr.DataArray(compute(obj.variable, other.variable), coords).rename(obj.name)
            return found.transpose(*obj.dims, ...)
        names = [list(x.data_vars) for x in (obj, other) if isinstance(x, xr.Dataset)]
        if set(names[0]) != set(names[-1]):
            raise ValueError(f"the Datasets have different variables: {names[0]} and {names[-1]}")
        results = {
            name: compute(variable_of(obj, name), variable_of(other, name)) for name in names[0]
        }
        return xr.Dataset(results, coords, obj.attrs).transpose(*obj.dims, ...)

    def _ewm(self, x: Any, name: Any) -> Any:
        axis = x.get_axis_num(self._dim)
        return xr.Variable(x.dims, dpreduce.ewm(x.data, name, alpha=self._alpha, axis=axis))

    def _faded(self, terms: Any, power: int = 1) -> Any:
        """The running sum, of which each step keeps a share."""
        factor, axis = (1 - self._alpha) ** power, terms.get_axis_num(self._dim)
        return xr.Variable(terms.dims, dpreduce.recurrence(factor, terms.data, axis=axis))

    def _mean(self, x: Any) -> Any:
        found = self._ewm(x, "mean")
        return found.where(x == x) if self._alpha == 1 else found  # the past has no weight

    def _sum(self, x: Any) -> Any:
        dtype, is_number = _result_type(x), x == x
        wide = held_type("f8", x.data) if self._alpha < LEAST_ALPHA_IN_FLOAT32 else dtype
        has_begun = dpreduce.scan(is_number.data, "any", axis=x.get_axis_num(self._dim))
        found = self._faded(_cast(x, wide).where(is_number, 0))
        return _cast(found, dtype).where(xr.Variable(x.dims, has_begun))

    def _of_pair(self, x: Any, y: Any, correlates: bool) -> Any:
        """Each pair adds the product of its deviations from the means before it. No sum of raw
        products is made, which a large offset would ruin."""
        x, y = map(xr.Variable, (x.dims, y.dims), together(x.data, y.data))
        dtype, wide = _result_type(x, y), held_type("f8", x.data)
        x, y, before = _cast(x, wide), _cast(y, wide), {self._dim: 1}
        is_pair = (abs(x) < math.inf) & (abs(y) < math.inf)
        weight = self._faded(_cast(is_pair, wide))
        earlier = weight.shift(before, fill_value=0).where(is_pair, 0) * (1 - self._alpha)
        dx, dy = (own - self._ewm(own.where(is_pair), "mean").shift(before) for own in (x, y))
        share, has_past = earlier / (earlier + 1), earlier > 0

        def products(first: Any, second: Any) -> Any:
            return self._faded((share * first * second).where(has_past, 0))

        if correlates:
            divisor = products(dx, dx) ** 0.5 * products(dy, dy) ** 0.5
            found = (products(dx, dy) / divisor.where(divisor > 0)).clip(-1, 1)
        else:
            # The square of the total weight less the sum of the squares, without subtracting.
            divisor = self._faded(2 * earlier, 2)
            found = products(dx, dy) * weight / divisor.where(divisor > 0)
        return _cast(found, dtype)


def _real(variable: Any) -> Any:
    if not is_numeric(variable) or variable.dtype.kind == "c":
        raise TypeError(f"rolling_exp takes real numbers, and not values of type {variable.dtype}")
    return _cast(variable, "f4") if variable.dtype == "f2" else variable


def _result_type(*variables: Any) -> np.dtype:
    common = np.result_type(*(x.dtype for x in variables))
    return held_type(common if common.kind == "f" else "f8", variables[0].data)


def _cast(variable: Any, dtype: Any) -> Any:
    data = variable.data
    return xr.Variable(variable.dims, data if data.dtype == dtype else data.astype(dtype))
