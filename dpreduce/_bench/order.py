"""The benchmark's medians, and searches for nearest neighbours."""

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


def _weighted(shape: tuple[int, ...], axis: int, **others: Any) -> Contest:
    def median(xp: Any, x: Any, weights: Any) -> Any:
        return xp.quantile(x, 0.5, axis, method="inverted_cdf", weights=weights)

    return Contest(
        f"weighted median, axis {axis}",
        shape,
        lambda x, weights: median(dpreduce, x, weights),
        lambda x, weights: median(np, x, weights),
        alike(median, "NumPy"),
        lambda rng, shape: [rng.random(shape[axis], np.float32)],
        **others,
    )


def _points(rng: np.random.Generator, shape: tuple[int, ...]) -> list[np.ndarray]:
    points = rng.random((POINTS, shape[1]), np.float32)
    return [points.T, (points**2).sum(1)]


def _expanded(queries: Any, points: Any, norms: Any, **keywords: Any) -> Any:
    return dpreduce.gemm(queries, points, alpha=-2, bias=norms, axis=1, **keywords)


def _argmin(_: Any, *arrays: Any) -> Any:
    return _expanded(*arrays, reduce="argmin")


def _nearest(k: int, dimensions: int, yardstick: dict[str, Any]) -> Contest:
    def direct(queries: np.ndarray, points: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.array([np.sort(np.linalg.norm(x - points.T, axis=1))[:k] for x in queries])

    return Contest(
        f"nearest, k={k}, of {POINTS} points",
        (4096, dimensions),
        lambda queries, points, _: dpreduce.nearest(queries, points.T, k).distances,
        direct,
        yardstick,
        _points,
        SOME_ROWS,
        counts=False,
    )


_ARGMIN = {"our argmin": _argmin}
_ONE = {"the nearest alone": lambda _, queries, points, __: dpreduce.nearest(queries, points.T)[0]}

ORDER = (
    _median("median", (1 << 22,), None, gpu_factor=8),
    _median("median", (1024, 4096), 1, checked=SOME_ROWS, gpu_factor=8),
    _median("nanmedian", (128, 64, 512), 0, checked=SOME_COLUMNS),
    _weighted((1 << 22,), 0),
    _weighted((1024, 4096), 1, checked=SOME_ROWS),
    Contest(
        f"{NEIGHBOURS} nearest of {POINTS} points",
        (4096, 64),
        lambda *x: _expanded(*x, reduce="top_k", k=NEIGHBOURS, mode="smallest").values,
        lambda queries, points, norms: np.sort(norms - 2 * queries @ points)[:, :NEIGHBOURS],
        {"the nearest alone": _argmin},
        _points,
        SOME_ROWS,
        counts=False,
    ),
    _nearest(1, 64, _ARGMIN),
    _nearest(NEIGHBOURS, 64, _ONE),
    _nearest(1, 3, _ARGMIN),
    _nearest(NEIGHBOURS, 3, _ONE),
)
