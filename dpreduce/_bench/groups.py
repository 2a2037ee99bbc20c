"""The benchmark's grouped reductions, and k-means."""

from typing import Any

import numpy as np

import dpreduce
from dpreduce._bench.contests import FIELD, SOME_COLUMNS, VECTOR, Contest, alike

MONTHS, SEGMENT_LENGTH = 12, 32
CENTRES, ITERATIONS = 64, 10
SHORT_VECTOR = (1 << 22,)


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


def _median_by(groups: int) -> Contest:
    def by_sorting(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
        ordered, sizes = x[np.lexsort((x, labels))], np.bincount(labels, minlength=groups)
        starts = sizes.cumsum() - sizes
        middle = [ordered.take(starts + (sizes - k) // 2, mode="clip") for k in (0, 1)]
        return np.where(sizes, np.mean(middle, 0), np.nan)

    def in_pandas(pandas: Any, x: np.ndarray, labels: np.ndarray) -> Any:
        keys = pandas.Categorical.from_codes(labels, range(groups))
        return pandas.Series(x).groupby(keys, observed=False).median().to_numpy()

    return Contest(
        f"median by {groups:,} labels",
        SHORT_VECTOR,
        lambda x, labels: dpreduce.group_reduce(x, labels, "median", size=groups),
        by_sorting,
        {"pandas": in_pandas},
        lambda rng, shape: [rng.integers(0, groups, shape, "i4")],
    )


def _monthly_medians(xp: Any, x: Any, labels: Any) -> Any:
    return np.stack(
        [xp.nanmedian(x[month::MONTHS], axis=0) for month in range(min(MONTHS, len(x)))]
    )


def _plane(xp: Any, x: Any, y: Any) -> Any:
    return xp.histogram2d(x, y, 100, [(0, 1), (0, 1)])[0]


def _space(xp: Any, points: Any) -> Any:
    return xp.histogramdd(points, 16, [(0, 1)] * 3)[0]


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
    _median_by(16),
    _median_by(100_000),
    Contest(
        f"nanmedian by {MONTHS} labels, axis 0",
        (360, 64, 256),
        lambda x, labels: dpreduce.group_reduce(x, labels, "nanmedian", size=min(MONTHS, len(x))),
        lambda x, labels: _monthly_medians(np, x, labels),
        alike(_monthly_medians, "NumPy bottleneck numbagg"),
        lambda rng, shape: [np.arange(shape[0]) % MONTHS],
        SOME_COLUMNS,
    ),
    Contest(
        "histogram2d",
        SHORT_VECTOR,
        lambda x, y: _plane(dpreduce, x, y),
        lambda x, y: _plane(np, x, y),
        alike(_plane),
        lambda rng, shape: [rng.random(shape, np.float32)],
    ),
    Contest(
        "histogramdd",
        (1 << 21, 3),
        lambda points: _space(dpreduce, points),
        lambda points: _space(np, points),
        alike(_space),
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
