"""The sweep's points: one size of array in many shapes, views and types."""

import functools
import math
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from dpreduce._bench.rows import spelled
from dpreduce._bench.targets import to_numpy as to_host
from dpreduce._core.codes import BFLOAT, ELEMENTS
from dpreduce._core.dtypes import dtype_of, name_of, to_numpy

FUNCTIONS = ("sum", "max", "argmax", "var")
SIZE = 128 << 20  # bytes
CHECKED_RESULTS = 8
_SIDES = (1, 2, 3, 4, 7, 16, 33, 64, 100, 256, 1001, 4096)
LONG = -1  # the side that takes up the rest of the size


class Point(NamedTuple):
    group: str
    code: str
    sides: tuple[int, ...]
    axis: int | None
    view: str = ""

    def shape(self, size: int) -> tuple[int, ...]:
        rest = size // dtype_of(self.code).itemsize // -math.prod(self.sides)
        return tuple(max(rest, 1) if side == LONG else side for side in self.sides)

    def label(self, size: int) -> str:
        axis = "all" if self.axis is None else self.axis
        words = name_of(dtype_of(self.code)), spelled(self.shape(size)), self.view, f"axis={axis}"
        return " ".join(filter(None, words))

    def of(self, flat: Any, size: int) -> Any:
        """The view of an array from `values`, in any library."""
        shape, start = self.shape(size), int(self.view == "unaligned")
        flat = flat[start : start + math.prod(shape)]
        if self.view == "transposed":
            return flat.reshape(shape[::-1]).T
        x = flat.reshape(shape)
        if self.view.endswith("reversed"):
            return x[::-1] if self.view == "rows reversed" else x[::-1, ::-1]
        return x


def _points() -> Iterator[Point]:
    aspects = [(side, LONG) for side in _SIDES] + [(LONG, side) for side in reversed(_SIDES)]
    for axis in 0, 1:
        yield from (Point(f"axis {axis}", "f4", sides, axis) for sides in aspects)
    for middle in 3, 16, 257, 4096:
        yield from (Point("middle axis", "f4", (LONG, middle, n), 1) for n in (2, 4, 17, 128))
    for view in "unaligned", "transposed", "rows reversed", "reversed":
        yield Point("views", "f4", (LONG, 4096), None, view)
        for side in 5, 4096:
            yield from (Point("views", "f4", (LONG, side), axis, view) for axis in (0, 1))
    for code in ELEMENTS:
        yield Point("types", code, (LONG,), None)
        for side in 24, 4096:
            yield from (Point("types", code, (LONG, side), axis) for axis in (0, 1))


POINTS = tuple(_points())


@functools.lru_cache(maxsize=1)
def values(code: str, size: int) -> np.ndarray:
    """Enough for any point. A long odd period is as good as fresh numbers, and quicker to make."""
    if code == BFLOAT:
        import_module("ml_dtypes")  # NumPy has the type only then
    dtype, rng = to_numpy(dtype_of(code)), np.random.default_rng(0)
    period = 1_000_003
    some: np.ndarray
    if code[0] in "biu":
        limit = 2 if code == "b1" else min(np.iinfo(dtype).max, 1 << 40)
        some = rng.integers(-limit if code[0] == "i" else 0, limit, period)
    else:
        some = rng.standard_normal(period)
        some -= some.mean()  # so that a float16 sum is finite
        some = some + 1j * some[::-1] if code[0] == "c" else some
    return np.resize(some.astype(dtype), max(size // dtype.itemsize, 4096 * 128) + 1)


def checkable(x: Any, point: Point, size: int, result: Any) -> tuple[Any, Any]:
    """CuPy's arrays are checked on the GPU, as the host would take minutes."""
    if hasattr(x, "get"):
        return x, result
    return point.of(values(point.code, size), size), to_host(result)


def is_right(function: str, x: Any, axis: int | None, result: Any) -> bool:
    """Checks results from all over against 64-bit arithmetic. Both are NumPy's, or CuPy's."""
    shape = () if axis is None else x.shape[:axis] + x.shape[axis + 1 :]
    if result.shape != shape:
        return False
    count = min(result.size, CHECKED_RESULTS if result.size > 64 else 2)
    for place in np.linspace(0, result.size - 1, count, dtype=int):
        index = tuple(map(int, np.unravel_index(place, shape)))
        line = x if axis is None else x[(*index[:axis], slice(None), *index[axis:])]
        expected, scale = _expected(function, line)
        tolerance = (1e-12 if result.real.itemsize == 8 else 2e-6) * scale
        if scale and result.itemsize == 2:
            tolerance += 2.0**-8 * abs(expected) + 2.0**-24  # rounding to 16 bits
        if not abs(result[index].item() - expected) <= tolerance:
            return False
    return True


def _expected(function: str, line: Any) -> tuple[Any, float]:
    """The answer, and the size that its error is measured against; zero if it must be exact."""
    exact = line.dtype.kind in "biu"
    line = line.astype({"b": "i8", "i": "i8", "u": "u8", "c": "c16"}.get(line.dtype.kind, "f8"))
    if function == "var":
        variance = ((abs(line - line.mean()) ** 2).sum() / line.size).item()
        return variance, variance
    if function == "sum" and not exact:
        return line.sum().item(), abs(line).sum().item()
    return getattr(line, function)().item(), 0
