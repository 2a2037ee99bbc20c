"""The benchmark's grouped reductions, and k-means."""

from typing import Any

import numpy as np

import dpreduce
from dpreduce._bench.contests import FIELD, SOME_COLUMNS, VECTOR, Contest, alike

MONTHS, SEGMENT_LENGTH = 12, 32
CENTRES, ITERATIONS = 64, 10


def _sum_by(groups: int) -> Contest:
    def in_torch(torch: Any, x: Any, labels: Any) -> Any:
        return x.new_zeros(groups).index_add_(0, labels, x)

    return Contest(
        f"sum by {groups:,} labels",
        VECTOR,
        lambda x, labels: dpreduce.group_reduce(x, labels, "sum", size=groups),
        lambda x, labels: np.bincount(labels, x, groups),
        alike(lambda xp, x, labels: xp.bincount(labels, x, groups))
        | {
            "PyTorch": in_torch,
            "numbagg": lambda xp, x, labels: xp.group_nansum(x, labels, num_labels=groups),
        },
        lambda rng, shape: [rng.integers(0, groups, shape, "i4")],
    )


def _monthly(xp: Any, x: Any, labels: Any) -> Any:
    """The peers are told that the labels are cyclic."""
    return xp.stack([xp.nanmean(x[month::MONTHS], 0) for month in range(min(MONTHS, len(x)))])


def _offsets(rng: np.random.Generator, shape: tuple[int, ...]) -> list[np.ndarray]:
    ends = rng.geometric(1 / SEGMENT_LENGTH, shape[0] // SEGMENT_LENGTH).cumsum()
    return [np.concatenate([[0], ends[ends < shape[0]], shape])]


def _by_running_sums(xp: Any, x: Any, offsets: Any) -> Any:
    wide = x.dtype if not x.sycl_device.has_aspect_fp64 else "f8"
    return xp.diff(xp.cumulative_sum(x, dtype=wide, include_initial=True)[offsets])


def _k_means(points: Any) -> Any:
    centres = points[:CENTRES]
    for _ in range(ITERATIONS):
        labels = dpreduce.nearest(points, centres).indices[:, 0]
        centres = dpreduce.group_reduce(points, labels, "mean", size=CENTRES)
    return centres


def _plain_k_means(points: np.ndarray) -> np.ndarray:
    centres = points[:CENTRES]
    for _ in range(ITERATIONS):
        labels = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
        centres = np.stack([points[labels == k].mean(0) for k in range(CENTRES)])
    return centres


def _in_scikit_learn(cluster: Any, points: np.ndarray) -> Any:
    model = cluster.KMeans(CENTRES, init=points[:CENTRES], max_iter=ITERATIONS, tol=0)
    return model.fit(points).cluster_centers_


GROUPS = (
    _sum_by(16),
    _sum_by(100_000),
    Contest(
        f"nanmean by {MONTHS} labels, axis 0",
        FIELD,
        lambda x, labels: dpreduce.group_reduce(x, labels, "nanmean", size=min(MONTHS, len(x))),
        lambda x, labels: _monthly(np, x, labels),
        alike(_monthly, "NumPy dpnp CuPy PyTorch"),
        lambda rng, shape: [np.arange(shape[0]) % MONTHS],
        SOME_COLUMNS,
    ),
    Contest(
        f"sum of segments of {SEGMENT_LENGTH}",
        VECTOR,
        lambda x, offsets: dpreduce.segment_reduce(x, offsets, "sum"),
        lambda x, offsets: np.add.reduceat(x, offsets[:-1]),
        alike(lambda xp, x, offsets: xp.add.reduceat(x, offsets[:-1]), "NumPy CuPy")
        | {
            "dpnp": _by_running_sums,
            "PyTorch": lambda xp, x, offsets: xp.segment_reduce(x, "sum", offsets=offsets),
        },
        _offsets,
    ),
    Contest(
        f"{ITERATIONS} steps of k-means",
        (200_000, 32),
        _k_means,
        _plain_k_means,
        {"scikit-learn": _in_scikit_learn},
        tolerance=0.05,  # a point near a boundary may go either way, and move later centres
        counts=False,
    ),
)
