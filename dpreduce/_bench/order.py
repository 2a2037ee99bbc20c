"""The benchmark's medians, and a search for nearest neighbours."""

from typing import Any

import numpy as np

import dpreduce
from dpreduce._bench.contests import SOME_COLUMNS, SOME_ROWS, Contest, alike

POINTS, NEIGHBOURS = 16384, 10


def _median(name: str, shape: tuple[int, ...], axis: int | None, **others: Any) -> Contest:
    def in_torch(torch: Any, x: Any) -> Any:
        """It gives the lower of the two middle elements, which is less work."""
        return getattr(torch, name)(x) if axis is None else getattr(torch, name)(x, axis).values

    return Contest(
        name if axis is None else f"{name}, axis {axis}",
        shape,
        lambda x: getattr(dpreduce, name)(x, axis),
        lambda x: getattr(np, name)(x, axis),
        alike(lambda xp, x: getattr(xp, name)(x, axis), "NumPy dpnp CuPy bottleneck")
        | {"PyTorch": in_torch},
        **others,
    )


def _points(rng: np.random.Generator, shape: tuple[int, ...]) -> list[np.ndarray]:
    points = rng.random((POINTS, shape[1]), np.float32)
    return [points.T, (points**2).sum(1)]


def _nearest(queries: Any, points: Any, norms: Any, **keywords: Any) -> Any:
    return dpreduce.gemm(queries, points, alpha=-2, bias=norms, axis=1, **keywords)


ORDER = (
    _median("median", (1 << 22,), None, gpu_factor=8),
    _median("median", (1024, 4096), 1, checked=SOME_ROWS, gpu_factor=8),
    _median("nanmedian", (128, 64, 512), 0, checked=SOME_COLUMNS),
    Contest(
        f"{NEIGHBOURS} nearest of {POINTS} points",
        (4096, 64),
        lambda *x: _nearest(*x, reduce="top_k", k=NEIGHBOURS, mode="smallest").values,
        lambda queries, points, norms: np.sort(norms - 2 * queries @ points)[:, :NEIGHBOURS],
        {"the nearest alone": lambda _, *x: _nearest(*x, reduce="argmin")},
        _points,
        SOME_ROWS,
        counts=False,
    ),
)
