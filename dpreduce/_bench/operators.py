"""The benchmark's written operators, recurrences and higher moments."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

import dpreduce
from dpreduce._bench.contests import (
    MATRIX,
    SOME_COLUMNS,
    SOME_ROWS,
    VECTOR,
    Contest,
    Prepared,
    alike,
)
from dpreduce._bench.targets import Call

ALPHA, WINDOW = 0.1, 40
SETTLED = 200  # steps after which the weights of a moving mean sum to 1 in float32
CHECKED_ELEMENTS = 1 << 20  # of a vector's correlations
Shape = tuple[int, ...]


def _smaller(p: Any, q: Any) -> Any:
    keeps = (p[0] < q[0]) | ((p[0] == q[0]) & (p[1] < q[1]))
    return np.where(keeps, p[0], q[0]), np.where(keeps, p[1], q[1])


PLUS = dpreduce.Operator(lambda p, q: p + q, 0, commutative=True)
LEAST = dpreduce.Operator(_smaller, (math.inf, math.inf), commutative=True)


def _second_array(rng: np.random.Generator, shape: Shape) -> list[np.ndarray]:
    return [rng.random(shape, np.float32)]


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return *[slice(None)] * axis, part


def _beside(vector: Any, x: Any, axis: int) -> Any:
    """So that it broadcasts along this axis of x."""
    return vector.reshape(-1, *[1] * (x.ndim - 1 - axis))


def _sum(shape: Shape, axis: int, checked: Any) -> Contest:
    return Contest(
        f"sum as an Operator, axis {axis}",
        shape,
        lambda x: dpreduce.reduce(x, PLUS, axis),
        lambda x: x.sum(axis),
        {"one sum": lambda _, x: dpreduce.sum(x, axis)},
        checked=checked,
        tolerance=1e-4,  # it is not compensated
    )


@dpreduce.fuse
def _index_of_least(xp: Any, x: Any) -> Any:
    """Of a vector, whose indices would be larger than itself if they were stored."""
    place = {"device": x.device} if xp.__name__ == "dpnp" else {}
    return dpreduce.reduce((x, xp.arange(len(x), **place)), LEAST)[1]


def _argmin(shape: Shape, axis: int, checked: Any) -> Contest:
    def indices(_: np.random.Generator, shape: Shape) -> list[np.ndarray]:
        along = np.arange(shape[axis] if len(shape) > 1 else 0, dtype="i4")
        return [along.reshape(-1, *[1] * (len(shape) - 1 - axis))]

    def ours(x: Any, index: Any) -> Any:
        if x.ndim == 1:
            return _index_of_least(_library_of(x), x)
        return dpreduce.reduce((x, index), LEAST, axis)[1]

    return Contest(
        f"argmin as an Operator, axis {axis}",
        shape,
        ours,
        lambda x, _: x.argmin(axis),
        {"our argmin": lambda _, x, __: dpreduce.argmin(x, axis)},
        indices,
        checked,
        tolerance=0,
        takes_tensors=False,
    )


def _library_of(x: Any) -> Any:
    return sys.modules[type(x).__module__.partition(".")[0]]


def _by_doubling(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    """Solves the recurrence. Each round looks twice as far back, until the past has faded."""
    a, y, reach = a.astype("f8"), b.astype("f8"), 1
    while reach < y.shape[axis]:
        late, early = _along(axis, slice(reach, None)), _along(axis, slice(-reach))
        if a[late].max() < 1e-17:
            break
        y[late] += a[late] * y[early]
        a[late] *= a[early]
        reach *= 2
    return y


def _recurrence(shape: Shape, axis: int, checked: Any) -> Contest:
    return Contest(
        f"recurrence, axis {axis}",
        shape,
        lambda a, b: dpreduce.recurrence(a, b, axis=axis),
        lambda a, b: _by_doubling(a, b[checked], axis),
        {"our cumsum": lambda _, a, b: dpreduce.cumsum(b, axis)},
        _second_array,
        checked,
    )


@dataclass
class _Columns:
    """A result of pandas, which is converted only when it is checked."""

    table: Any
    axis: int

    def asnumpy(self) -> Any:
        return np.moveaxis(self.table.to_numpy(), 0, self.axis)


def in_pandas(method: Callable[..., Any], axis: int) -> Prepared:
    """It gets a Series, or a frame with each slice in a contiguous column."""

    def prepare(pandas: Any, *arrays: np.ndarray) -> Call:
        kind = pandas.Series if arrays[0].ndim == 1 else pandas.DataFrame
        tables = [kind(np.asfortranarray(np.moveaxis(x, axis, 0)), copy=False) for x in arrays]
        return lambda: _Columns(method(*tables), axis)

    return Prepared(prepare)


def _total_weights(steps: int) -> np.ndarray:
    return 1 - (1 - ALPHA) ** np.arange(1, steps + 1)


def _filtered(package: str, axis: int) -> Prepared:
    """The filter runs in float32. Only its first results need dividing by their weights."""

    def prepare(_: Any, x: Any) -> Call:
        lfilter, xp = import_module(f"{package}.signal").lfilter, _library_of(x)
        above, below = (xp.asarray(own, "f4") for own in ([ALPHA], [1, ALPHA - 1]))
        weights = _beside(xp.asarray(_total_weights(min(SETTLED, x.shape[axis])), "f4"), x, axis)

        def call() -> Any:
            y = lfilter(above, below, x, axis)
            y[_along(axis, slice(SETTLED))] /= weights
            return y

        return call

    return Prepared(prepare)


def _ewm(shape: Shape, axis: int, checked: Any) -> Contest:
    def plainly(x: np.ndarray) -> np.ndarray:
        sums = _by_doubling(np.broadcast_to(1 - ALPHA, x.shape), ALPHA * x, axis)
        sums /= _beside(_total_weights(x.shape[axis]), x, axis)
        return sums

    return Contest(
        f"ewm mean, axis {axis}",
        shape,
        lambda x: dpreduce.ewm(x, "mean", alpha=ALPHA, axis=axis),
        plainly,
        {
            "pandas": in_pandas(lambda x: x.ewm(alpha=ALPHA).mean(), axis),
            "numbagg": lambda xp, x: xp.move_exp_nanmean(x, alpha=np.float32(ALPHA), axis=axis),
            "SciPy": _filtered("scipy", axis),
            "CuPy": _filtered("cupyx.scipy", axis),
        },
        checked=checked,
    )


def _window(x: Any, axis: int) -> int:
    """numbagg refuses one that is longer than the axis, as that of a quick run can be."""
    return int(min(WINDOW, x.shape[axis]))


def _by_running_sums(xp: Any, x: Any, y: Any, axis: int) -> Any:
    """Correlations. In float32, differences of such sums would have no digit left."""
    window, result = _window(x, axis), xp.full_like(x, np.nan)
    if not hasattr(x, "sycl_device") or x.sycl_device.has_aspect_fp64:
        x, y = x.astype("f8", copy=False), y.astype("f8", copy=False)

    def total(terms: Any) -> Any:
        sums = xp.cumsum(terms, axis)
        found = sums[_along(axis, slice(window - 1, None))].copy()
        found[_along(axis, slice(1, None))] -= sums[_along(axis, slice(-window))]
        return found

    p, q = total(x), total(y)
    spread = xp.sqrt((window * total(x * x) - p * p) * (window * total(y * y) - q * q))
    result[_along(axis, slice(window - 1, None))] = (window * total(x * y) - p * q) / spread
    return result


def _correlation(shape: Shape, axis: int, checked: Any) -> Contest:
    checked = np.s_[:CHECKED_ELEMENTS] if len(shape) == 1 else checked
    return Contest(
        f"moving correlation of {WINDOW}, axis {axis}",
        shape,
        lambda x, y: dpreduce.moving((x, y), _window(x, axis), "correlation", axis=axis),
        lambda x, y: _by_running_sums(np, x, y[checked], axis),
        {
            "pandas": in_pandas(lambda x, y: x.rolling(_window(x, 0)).corr(y), axis),
            "numbagg": lambda xp, x, y: xp.move_corr(x, y, window=_window(x, axis), axis=axis),
            **alike(lambda xp, x, y: _by_running_sums(xp, x, y, axis), "dpnp CuPy"),
        },
        _second_array,
        checked,
    )


def _by_moments(xp: Any, x: Any, axis: int) -> Any:
    deviations = x - x.mean(axis, keepdims=True)
    squares = deviations * deviations
    return (squares * deviations).mean(axis) / squares.mean(axis) ** 1.5


def _skew(shape: Shape, axis: int, checked: Any) -> Contest:
    return Contest(
        f"skew, axis {axis}",
        shape,
        lambda x: dpreduce.skew(x, axis),
        lambda x: _by_moments(np, x, axis),
        {
            "SciPy": lambda _, x: import_module("scipy.stats").skew(x, axis),
            **alike(lambda xp, x: _by_moments(xp, x, axis), "dpnp CuPy"),
        },
        checked=checked,
        least_result=1,  # that of uniform data is what is left when its terms have cancelled
    )


OPERATORS = tuple(
    job(*layout)
    for job in (_sum, _argmin, _recurrence, _ewm, _correlation, _skew)
    for layout in ((VECTOR, 0, ...), (MATRIX, 1, SOME_ROWS), (MATRIX, 0, SOME_COLUMNS))
)
