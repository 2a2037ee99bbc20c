"""The benchmark's rows for stats and the normalisations, and how other libraries do them."""

from typing import Any, NamedTuple

import numpy as np

import dpreduce
from dpreduce._bench.composed import softmax
from dpreduce._bench.rows import Row, with_gaps

EPS = 1e-5
CHECKED_ROWS = 64
SUMMARY = ("min", "max", "mean", "var")
NAN_SUMMARY = ("nanmean", "nanstd", "nanmin", "nanmax")


class Fused(NamedTuple):
    """A float32 call. A normalisation has no `fields`, and runs along the last axis."""

    row: Row
    fields: tuple[Any, ...] = ()

    @property
    def label(self) -> str:
        return "fused " + self.row.label.replace(
            " float32", " nan" if self.fields == NAN_SUMMARY else ""
        )

    def scaled(self, factor: float) -> "Fused":
        return self._replace(row=self.row.scaled(factor))

    def data(self) -> list[np.ndarray]:
        """The input, then a normalisation's weight and bias."""
        x = self.row.data()
        if self.fields == NAN_SUMMARY:
            x = with_gaps(x)
        count = {"layer_norm": 2, "rms_norm": 1}.get(self.row.function, 0)
        return [x, *np.random.default_rng(1).standard_normal((count, x.shape[-1]), np.float32)]

    def ours(self, *arrays: Any) -> Any:
        if self.fields:
            return dpreduce.stats(arrays[0], self.fields, self.row.axis)
        return getattr(dpreduce, self.row.function)(*arrays)

    def composed(self, library: Any, x: Any, *terms: Any) -> Any:
        """As a careful user of NumPy, dpnp or CuPy would write it, in place."""
        if self.fields:
            return [getattr(library, name)(x, axis=self.row.axis) for name in self.fields]
        if self.row.function == "softmax":
            return softmax(library, x, -1)
        along = {"axis": -1, "keepdims": True}
        y = x - x.mean(**along) if self.row.function == "layer_norm" else x
        y = y * (1 / library.sqrt((y * y).mean(**along) + EPS))
        y *= terms[0]
        if terms[1:]:
            y += terms[1]
        return y

    def in_torch(self, torch: Any, x: Any, *terms: Any) -> Any:
        if self.row.function == "softmax":
            return torch.softmax(x, -1)
        return getattr(torch.nn.functional, self.row.function)(x, x.shape[-1:], *terms, eps=EPS)


FUSED = (
    Fused(Row("stats", "float32", (1 << 25,), None), SUMMARY),
    Fused(Row("stats", "float32", (8192, 4096), 1), SUMMARY),
    Fused(Row("stats", "float32", (8192, 4096), 0), SUMMARY),
    Fused(Row("stats", "float32", (128, 512, 512), 0), NAN_SUMMARY),
    *(
        Fused(Row(function, "float32", ((1 << 25) // length, length), 1))
        for function in ("softmax", "layer_norm", "rms_norm")
        for length in (128, 4096, 131072)
    ),
)


class FusedReference:
    """Checks slices from all over the result against float64 arithmetic."""

    def __init__(self, job: Fused, x: np.ndarray, *terms: np.ndarray) -> None:
        kept = 1 if job.row.axis == 0 else 0
        self.picks = np.linspace(0, x.shape[kept] - 1, CHECKED_ROWS, dtype=int)
        self.whole, self.several = job.row.axis is None, bool(job.fields)
        part = (x if self.whole else x.take(self.picks, axis=kept)).astype(np.float64)
        self.value = np.asarray(job.composed(np, part, *terms))
        # A softmax is accurate in relation to itself, and the others to the data's scale.
        self.floor = 0 if job.row.function == "softmax" else 1

    def accepts(self, result: np.ndarray) -> bool:
        got = result if self.whole else result.take(self.picks, axis=int(self.several))
        if got.shape != self.value.shape:
            return False
        return bool(np.all(np.abs(got - self.value) <= 4e-6 * (np.abs(self.value) + self.floor)))
