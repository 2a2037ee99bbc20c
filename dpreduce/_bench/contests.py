"""Jobs that each library spells in its own way."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

FIELD, MATRIX, VECTOR = (128, 512, 512), (8192, 4096), (1 << 25,)
# Kept axes of which a reference computes only a part.
SOME_ROWS, SOME_COLUMNS = np.s_[::61], np.s_[..., ::61]


class Prepared(NamedTuple):
    """A peer that first puts the arrays into its own form, which is not timed."""

    prepare: Callable[..., Callable[[], Any]]


class Contest(NamedTuple):
    name: str
    shape: tuple[int, ...]
    ours: Callable[..., Any]  # of the arrays
    reference: Callable[..., np.ndarray]  # of NumPy arrays, the first of which holds float64
    # Each takes its library's module, and the arrays. See contests_table.py for their names.
    peers: Mapping[str, Callable[..., Any] | Prepared]
    others: Callable[[np.random.Generator, tuple[int, ...]], list[np.ndarray]] | None = None
    checked: Any = ...  # the part of the first array, and of the result, that is compared
    tolerance: float = 2e-6  # of the largest result
    gpu_factor: int = 1  # beyond the usual one
    counts: bool = True  # towards its table's mean
    least_result: float = 0  # the tolerance is of this, if all results are smaller
    takes_tensors: bool = True

    @property
    def label(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.shape))}"

    def scaled(self, factor: float) -> "Contest":
        return self._replace(shape=(math.ceil(self.shape[0] * factor), *self.shape[1:]))

    def data(self) -> list[np.ndarray]:
        """Uniform float32. A tenth of an array of three dimensions is NaN."""
        rng = np.random.default_rng(0)
        x = rng.random(self.shape, np.float32)
        if x.ndim == 3:
            x[rng.integers(0, 10, x.shape, "u1") == 0] = np.nan
        return [x, *(self.others(rng, self.shape) if self.others else ())]


def alike(function: Callable[..., Any], names: str = "NumPy dpnp CuPy") -> dict[str, Any]:
    return dict.fromkeys(names.split(), function)
