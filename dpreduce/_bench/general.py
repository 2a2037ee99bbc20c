"""The benchmark's jobs that need a loader, and how other libraries do them."""

from typing import Any, NamedTuple

import numpy as np

from dpreduce._bench.rows import Row

CHECKED_RESULTS = 64


class General(NamedTuple):
    row: Row

    @property
    def label(self) -> str:
        return f"general {self.row.label}"

    def scaled(self, factor: float) -> "General":
        return General(self.row.scaled(factor))

    def data(self) -> list[np.ndarray]:
        rng, (function, dtype, shape, _) = np.random.default_rng(0), self.row
        real: Any = np.finfo(dtype).dtype
        x = rng.random((*shape, np.dtype(dtype).itemsize // real.itemsize), real).view(dtype)[
            ..., 0
        ]
        if function == "where":
            return [x, rng.random(shape, np.float32) < 0.5]
        return [x, rng.random(shape, real)] if function == "vecdot" else [x]

    def in_library(self, library: Any, x: Any, *others: Any) -> Any:
        """dpreduce, NumPy and dpnp spell it alike. CuPy lacks vecdot, and like dpnp where=."""
        function, axis, is_cupy = self.row.function, self.row.axis, library.__name__ == "cupy"
        if function == "where" and library.__name__ in ("cupy", "dpnp"):
            return (x * others[0]).sum(axis)
        if function == "where":
            return library.sum(x, axis, where=others[0])
        if function == "vecdot":
            return (x * others[0]).sum(axis) if is_cupy else library.vecdot(x, *others, axis=axis)
        if function == "1-norm":
            norm = library.linalg.norm if is_cupy else library.linalg.vector_norm
            return norm(x, ord=1, axis=axis)
        return library.var(x, axis)

    def in_torch(self, torch: Any, x: Any, *others: Any) -> Any:
        function, axis = self.row.function, self.row.axis
        if function == "where":
            return torch.where(others[0], x, 0).sum(axis)
        if function == "vecdot":
            return torch.linalg.vecdot(x, *others, dim=axis)
        if function == "1-norm":
            return torch.linalg.vector_norm(x, 1, axis)
        return torch.var(x, axis, correction=0)


GENERAL = (
    General(Row("where", "float32", (8192, 4096), 1)),
    General(Row("vecdot", "float64", (4096, 4096), 1)),
    General(Row("1-norm", "float32", (8192, 4096), 0)),
    General(Row("var", "complex64", (8192, 2048), 1)),
)


class GeneralReference:
    """Checks results from all over against 64-bit arithmetic. No job's terms cancel."""

    def __init__(self, job: General, *arrays: np.ndarray) -> None:
        kept = 1 if job.row.axis == 0 else 0
        self.count = arrays[0].shape[kept]
        self.picks = np.linspace(0, self.count - 1, CHECKED_RESULTS, dtype=int)
        x, *others = (array.take(self.picks, axis=kept) for array in arrays)
        self.value = job.in_library(np, x.astype(np.result_type(x, np.float64)), *others)
        self.tolerance = 1e-14 if x.dtype == np.float64 else 2e-6

    def accepts(self, result: np.ndarray) -> bool:
        return result.shape == (self.count,) and np.allclose(
            result[self.picks], self.value, self.tolerance, 0
        )
