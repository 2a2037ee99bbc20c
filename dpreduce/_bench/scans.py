"""The benchmark's scans and moving windows."""

from typing import Any

import numpy as np

import dpreduce
from dpreduce._bench.contests import FIELD, MATRIX, SOME_COLUMNS, SOME_ROWS, VECTOR, Contest, alike
from dpreduce._bench.operators import in_pandas

WINDOW = 30
CHECKED_ELEMENTS = 1 << 14  # of a vector's windows


def _copy(_: None, x: Any) -> Any:
    if not hasattr(x, "get"):
        return x.copy() if hasattr(x, "copy") else x.clone()
    np.copyto(copy := np.empty_like(x), x)  # CuPy's own copy() takes nearly twice as long
    return copy


COPY = {"a copy": _copy}


def _cumsum(shape: tuple[int, ...], axis: int, checked: Any) -> Contest:
    return Contest(
        f"cumsum, axis {axis}",
        shape,
        lambda x: dpreduce.cumsum(x, axis),
        lambda x: x.cumsum(axis),
        alike(lambda xp, x: xp.cumsum(x, axis), "NumPy dpnp CuPy PyTorch torch.compile") | COPY,
        checked=checked,
    )


def _plainly(x: np.ndarray, window: int, name: str, axis: int) -> np.ndarray:
    """One slice at a time, as a view of all the windows would be copied."""
    x = np.moveaxis(x, axis, 0)
    found = [getattr(np, name)(x[max(i + 1 - window, 0) : i + 1], 0) for i in range(len(x))]
    return np.moveaxis(np.array(found), 0, axis)


def _moving(
    name: Any, shape: tuple[int, ...], window: int, axis: int, checked: Any, **others: Any
) -> Contest:
    return Contest(
        f"moving {name} of {window}, axis {axis}",
        shape,
        lambda x: dpreduce.moving(x, window, name, axis=axis, min_count=1),
        lambda x: _plainly(x, window, name, axis),
        others.pop("peers", {}) | COPY,
        checked=checked,
        **others,
    )


def _of_the_field(name: str, peers: str) -> Contest:
    def in_peer(xp: Any, x: Any) -> Any:
        return getattr(xp, f"move_{name}")(x, window=min(WINDOW, len(x)), min_count=1, axis=0)

    return _moving(
        f"nan{name}", FIELD, WINDOW, 0, np.s_[:, ::61, ::61], peers=alike(in_peer, peers)
    )


def _moving_median(shape: tuple[int, ...], window: int, checked: Any) -> Contest:
    """numbagg has none, and NumPy would copy every window."""
    peers = {
        "bottleneck": lambda xp, x: xp.move_median(x, min(window, len(x)), min_count=1, axis=0),
        "pandas": in_pandas(lambda x: x.rolling(window, min_periods=1).median(), 0),
    }
    return _moving("median", shape, window, 0, checked, peers=peers)


SCANS = (
    _cumsum(VECTOR, 0, ...),
    _cumsum(MATRIX, 1, SOME_ROWS),
    _cumsum(MATRIX, 0, SOME_COLUMNS),
    _of_the_field("mean", "numbagg bottleneck"),
    _of_the_field("max", "bottleneck"),
    _moving_median((1 << 22,), WINDOW, np.s_[:4000]),
    _moving_median((1 << 22,), 3000, np.s_[:4000]),
    _moving_median((4096, 1024), WINDOW, SOME_COLUMNS),
)
# Against a copy alone.
WINDOWS = tuple(
    _moving(name, shape, window, 0, checked, counts=False)
    for shape, checked in ((VECTOR, np.s_[:CHECKED_ELEMENTS]), (MATRIX, np.s_[:4000, ::1021]))
    for name in ("mean", "max")
    for window in (3, WINDOW, 3000)
)
