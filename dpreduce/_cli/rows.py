"""The benchmark's calls, their data, and what counts as a right answer."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np


class Row(NamedTuple):
    function: str
    dtype: str
    shape: tuple[int, ...]
    axis: int | tuple[int, ...] | None

    @property
    def label(self) -> str:
        shape = "x".join(
            f"2^{size.bit_length() - 1}" if size >= 1 << 17 and size.bit_count() == 1 else str(size)
            for size in self.shape
        )
        axis = "all" if self.axis is None else str(self.axis).strip("()").replace(" ", "")
        return f"{self.function} {self.dtype} {shape} axis={axis}"

    def scaled(self, factor: float) -> "Row":
        """Stretches axis 0, or the long axis of an array with a few rows."""
        axis = 1 if self.shape[0] <= 4 else 0
        shape = list(self.shape)
        shape[axis] = int(shape[axis] * factor)
        return self._replace(shape=tuple(shape))

    def data(self) -> np.ndarray:
        return _values(self.dtype, math.prod(self.shape)).reshape(self.shape)


CORE_ROWS = (
    Row("sum", "float32", (1 << 25,), None),
    Row("sum", "float64", (1 << 25,), None),
    Row("sum", "float16", (1 << 25,), None),
    Row("sum", "int32", (1 << 25,), None),
    Row("max", "float32", (1 << 25,), None),
    Row("argmax", "float32", (1 << 25,), None),
    Row("var", "float32", (1 << 25,), None),
    Row("sum", "float32", (8192, 4096), 1),
    Row("sum", "float32", (8192, 4096), 0),
    Row("sum", "float32", (1 << 23, 4), 1),
    Row("sum", "float32", (1 << 23, 4), 0),
    Row("sum", "float32", (4, 1 << 23), 1),
    Row("argmin", "float32", (1 << 20, 32), 1),
    Row("argmax", "float32", (8192, 4096), 0),
    Row("var", "float32", (8192, 4096), 1),
    Row("mean", "float32", (64, 128, 64, 64), (0, 2, 3)),
)


@functools.lru_cache(maxsize=1)
def _values(dtype: str, count: int) -> np.ndarray:
    # Centred on zero, so that the float16 sum is finite.
    values = np.random.default_rng(0).standard_normal(count, dtype=np.float32)
    return (values * 1000 if dtype == "int32" else values).astype(dtype, copy=False)


class Reference:
    """The answer from 64-bit arithmetic, and how far a result may be from it."""

    def __init__(self, row: Row, data: np.ndarray) -> None:
        function = getattr(np, row.function)
        self.tolerance: Any = 0
        if data.dtype.kind != "f" or row.function not in ("sum", "mean", "var"):
            self.value = function(data, axis=row.axis)
            return
        self.value = function(data, axis=row.axis, dtype=np.float64)
        scale = self.value
        if row.function != "var":
            scale = function(np.abs(data), axis=row.axis, dtype=np.float64)
        # The result is rounded to its own type; NumPy's float64 sum has some error too.
        rounding = np.finfo(data.dtype).eps * np.abs(self.value)
        self.tolerance = rounding + (1e-14 if data.itemsize == 8 else 2e-6) * scale

    def accepts(self, result: np.ndarray) -> bool:
        if result.shape != np.shape(self.value):
            return False
        return bool(np.all(np.abs(result - self.value) <= self.tolerance))
