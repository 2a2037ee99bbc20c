"""The benchmark's calls, their data, and what counts as a right answer."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dpreduce._bench import composed


class Row(NamedTuple):
    function: str
    dtype: str
    shape: tuple[int, ...]
    axis: int | tuple[int, ...] | None

    @property
    def label(self) -> str:
        axis = "all" if self.axis is None else str(self.axis).strip("()").replace(" ", "")
        return f"{self.function} {self.dtype} {spelled(self.shape)} axis={axis}"

    @property
    def traffic(self) -> int:
        """The fewest bytes that the call moves: its input once, and a softmax's result."""
        size = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        return size * (2 if self.function == "softmax" else 1)

    def scaled(self, factor: float) -> "Row":
        """Stretches axis 0, or the long axis of an array with a few rows."""
        axis = 1 if self.shape[0] <= 4 and self.shape[1:] else 0
        shape = list(self.shape)
        shape[axis] = max(int(shape[axis] * factor), 1)
        return self._replace(shape=tuple(shape))

    def data(self) -> np.ndarray:
        x = _values(self.dtype, math.prod(self.shape)).reshape(self.shape)
        return with_gaps(x) if self.function.startswith("nan") else x


ROWS = (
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
    Row("nanmean", "float32", (128, 512, 512), 0),
    Row("logsumexp", "float32", (1024, 32768), 1),
    Row("softmax", "float32", (8192, 4096), 1),
    Row("softmax", "float32", (256, 131072), 1),
)


def spelled(shape: tuple[int, ...]) -> str:
    return "x".join(
        f"2^{size.bit_length() - 1}" if size >= 1 << 17 and size.bit_count() == 1 else str(size)
        for size in shape
    )


def with_gaps(x: np.ndarray) -> np.ndarray:
    """A tenth of standard normal values become NaN, but no slice along axis 0 is all gaps."""
    x = np.where(x > 1.28, x.dtype.type(math.nan), x)
    x[0] = 0
    return x


@functools.lru_cache(maxsize=1)
def _values(dtype: str, count: int) -> np.ndarray:
    # Centred on zero, so that the float16 sum is finite.
    values = np.random.default_rng(0).standard_normal(count, dtype=np.float32)
    return (values * 1000 if dtype == "int32" else values).astype(dtype, copy=False)


class Reference:
    """The answer from 64-bit arithmetic, and how far a result may be from it."""

    def __init__(self, row: Row, data: np.ndarray) -> None:
        function = composed.function_of(np, row.function)
        self.tolerance: Any = 0
        if row.function in ("softmax", "logsumexp"):
            self.value = function(data.astype(np.float64), axis=row.axis)
            self.tolerance = 4e-6 * np.abs(self.value)
            return
        if data.dtype.kind != "f" or row.function not in ("sum", "mean", "nanmean", "var"):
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
