"""The benchmark's products, and the separate passes in which other libraries do them."""

from typing import Any, NamedTuple

import numpy as np

from dpreduce._bench.gemm_reference import GemmReference
from dpreduce._core.dtypes import to_bfloat16

CHECKED_ROWS, CHECKED_VALUES = 1024, 1 << 24


class Job(NamedTuple):
    """A product. A reduction runs along its rows."""

    name: str
    rows: int
    columns: int
    depth: int
    alpha: float = 1
    has_bias: bool = False
    activation: str | None = None
    reduce: str | None = None
    dtype: str = "float32"

    @property
    def label(self) -> str:
        family = "gemm" if self.dtype == "float32" else self.dtype
        return f"{family} {self.name} {self.rows}x{self.columns}x{self.depth}"

    def scaled(self, factor: float) -> "Job":
        """Stretches the rows, or the depth where that is the long dimension."""
        if self.depth > max(self.rows, self.columns):
            return self._replace(depth=int(self.depth * factor))
        return self._replace(rows=int(self.rows * factor))

    def data(self) -> list[np.ndarray]:
        """a, b and the bias."""
        rng = np.random.default_rng(0)
        shapes = (self.rows, self.depth), (self.depth, self.columns), (self.columns,)
        a, b, bias = (rng.standard_normal(shape, dtype=np.float32) for shape in shapes)
        if self.dtype == "float32":
            return [a, b, bias]
        scale = np.float32(self.depth**-0.25)  # keeps the results inside float16's range
        scaled = a * scale, b * scale, bias
        return [to_bfloat16(x) if self.dtype == "bfloat16" else x.astype("f2") for x in scaled]

    def keywords(self, bias: Any) -> dict[str, Any]:
        keywords = {"alpha": self.alpha, "activation": self.activation, "reduce": self.reduce}
        return (
            keywords
            | ({"bias": bias} if self.has_bias else {})
            | ({"axis": 1} if self.reduce else {})
        )

    def unfused(self, library: Any, a: Any, b: Any, bias: Any) -> Any:
        """As a careful user of NumPy, dpnp, CuPy or PyTorch would write it, in place."""
        x = a @ b
        if self.alpha != 1:
            x *= self.alpha
        if self.has_bias:
            x += bias
        if self.activation == "relu":
            x = x.relu_() if hasattr(x, "relu_") else library.maximum(0, x, out=x)
        if self.reduce != "logsumexp":
            return getattr(x, self.reduce)(axis=1) if self.reduce else x
        if hasattr(library, "logsumexp"):
            return library.logsumexp(x, axis=1)
        peak = x.max(axis=1)
        x -= peak[:, None]
        return library.log(library.exp(x, out=x).sum(axis=1)) + peak


JOBS = (
    Job("k-means", 262144, 256, 32, alpha=-2, has_bias=True, reduce="argmin"),
    Job("logits", 2048, 16384, 128, reduce="logsumexp"),
    Job("split-K", 64, 64, 262144),
    Job("square", 2048, 2048, 2048, has_bias=True, activation="relu", reduce="sum"),
)
# For matrix units, and so for GPUs alone.
HALF_JOBS = tuple(
    job._replace(dtype=dtype)
    for dtype in ("float16", "bfloat16")
    for job in (
        Job("k-means", 262144, 1024, 128, alpha=-2, has_bias=True, reduce="argmin"),
        Job("attention", 4096, 32768, 64, reduce="logsumexp"),
        Job("vocabulary", 1024, 131072, 1024, reduce="logsumexp"),
        Job("split-K", 64, 64, 524288),
        Job("square", 1024, 8192, 8192, has_bias=True, activation="relu", reduce="sum"),
    )
)


class JobReference:
    """Checks rows from all over the result: a float64 product of them all would take gigabytes."""

    def __init__(self, job: Job, a: np.ndarray, b: np.ndarray, bias: np.ndarray) -> None:
        self.count, self.keywords = job.rows, job.keywords(bias)
        checked = min(job.rows, CHECKED_ROWS, CHECKED_VALUES // job.columns)
        self.rows = np.linspace(0, job.rows - 1, checked, dtype=int)
        self.reference = GemmReference.of_product(a[self.rows], b)

    def accepts(self, result: np.ndarray) -> bool:
        return len(result) == self.count and self.reference.accepts(
            result[self.rows], **self.keywords
        )
