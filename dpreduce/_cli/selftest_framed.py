"""The checks of `dpreduce selftest` for groups, order statistics, scans and ordered operators.

The data are small whole numbers, so every answer is exact. The sizes reach each kind of kernel.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import dpreduce
from dpreduce._bench.targets import Target

# A label, a call, and what it must give.
Cases = Iterator[tuple[str, Callable[[], Any], np.ndarray]]


def _numbers(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-99, 100, shape).astype("f4")


def groups(target: Target) -> Cases:
    for shape, count in ((70_001,), 5), ((70_001,), 300), ((3001, 37), 300):
        x, labels = _numbers(*shape), np.random.default_rng(1).permutation(shape[0]) % count
        members = [np.flatnonzero(labels == group) for group in range(count)]
        offsets = np.cumsum([0, *map(len, members)])
        array, ordered = target.put(x), target.put(x[np.concatenate(members)])
        for name in "sum", "max":
            wanted = np.stack([getattr(np, name)(x[own], 0) for own in members])
            call = functools.partial(dpreduce.group_reduce, array, labels, name)
            yield f"{name} of {shape} by {count} labels", call, wanted
            call = functools.partial(dpreduce.segment_reduce, ordered, offsets, name)
            yield f"{name} of {shape} in {count} segments", call, wanted
        call = functools.partial(dpreduce.group_reduce, array, labels, "argmin")
        wanted = np.stack([own[x[own].argmin(0)] for own in members])
        yield f"argmin of {shape} by {count} labels", call, wanted
    yield "histogram", lambda: dpreduce.histogram(array, 9)[0], np.histogram(x, 9)[0]


def order(target: Target) -> Cases:
    for shape, axis in ((77, 100), 1), ((100, 77), 0), ((5, 3000), 1), ((2, 300_000), 1):
        x = _numbers(*shape)
        array, ranked = target.put(x), np.argsort(-x, axis, kind="stable")
        call = functools.partial(dpreduce.median, array, axis)
        yield f"median of {shape} axis={axis}", call, np.median(x, axis)
        for k in 10, 100:
            call = functools.partial(_top_indices, array, k, axis)
            yield f"top {k} of {shape} axis={axis}", call, ranked.take(range(k), axis)
    x = _numbers(2003, 3)
    for window in 6, 451:
        whole = np.lib.stride_tricks.sliding_window_view(x, window, 0)
        wanted = np.insert(np.median(whole, -1), [0] * (window - 1), np.nan, 0)
        call = functools.partial(dpreduce.moving, target.put(x), window, "median", axis=0)
        yield f"moving median of {window} in {x.shape} axis=0", call, wanted


def operators(target: Target) -> Cases:
    """Affine maps of integers wrap exactly, and any other order of them gives another result."""
    affine = dpreduce.Operator(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (1, 0))
    for shape, axis in ((100_003,), 0), ((77, 100), 1), ((3001, 37), 0):
        terms = _numbers(*shape).astype("i4")
        signs = np.where(terms % 3, 1, -1).astype("i4")
        gains = signs.cumprod(axis, "i4")
        levels = gains * (gains * terms).cumsum(axis, "i4")
        earlier, gain = (np.roll(x, 30, axis) for x in (levels, gains))
        windows = np.where(np.indices(shape)[axis] < 30, levels, levels - gains * gain * earlier)
        pair, where = (target.put(signs), target.put(terms)), f"of {shape} axis={axis}"
        calls = {
            "reduced": (functools.partial(dpreduce.reduce, pair, affine), levels.take(-1, axis)),
            "running": (functools.partial(dpreduce.scan, pair, affine), levels),
            "moving": (functools.partial(dpreduce.moving, pair, 30, affine, min_count=1), windows),
        }
        for name, (call, wanted) in calls.items():
            yield f"{name} maps {where}", functools.partial(_second, call, axis=axis), wanted


def _second(function: Callable[..., Any], **keywords: Any) -> Any:
    return function(**keywords)[1]


def _top_indices(array: Any, k: int, axis: int) -> Any:
    return dpreduce.top_k(array, k, axis=axis).indices


def scans(target: Target) -> Cases:
    for shape, axis in ((100_003,), 0), ((77, 100), 1), ((3001, 37), 0):
        x = _numbers(*shape)
        array = target.put(x)
        for name, ufunc in ("sum", np.add), ("max", np.maximum):
            call = functools.partial(dpreduce.scan, array, name, axis=axis)
            yield f"running {name} of {shape} axis={axis}", call, ufunc.accumulate(x, axis)
            for window in 3, 30, 99:
                whole = np.lib.stride_tricks.sliding_window_view(x, window, axis)
                wanted = np.insert(ufunc.reduce(whole, -1), [0] * (window - 1), np.nan, axis)
                call = functools.partial(dpreduce.moving, array, window, name, axis=axis)
                yield f"moving {name} of {window} in {shape} axis={axis}", call, wanted
