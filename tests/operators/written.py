"""Operators with exact results, and what NumPy makes of the same `merge` over whole arrays."""

import math

import numpy as np
import pytest
from fusing import skip_tensors
from numpy.lib.array_utils import normalize_axis_tuple

import dpreduce as dr


def put(lib, x):
    return tuple(map(lib.put, x)) if isinstance(x, tuple) else lib.put(x)


def fused(lib, function):
    skip_tensors(lib)
    return dr.fuse(function)


def in_chunks(x, chunks):
    da = pytest.importorskip("dask.array")
    return each(lambda y: da.from_array(y, chunks), x)


def fetched(lib, x):
    if isinstance(x, np.ndarray):
        return x
    return np.asarray(x.compute() if hasattr(x, "compute") else lib.get(x))


def assert_same(lib, got, wanted):
    assert isinstance(got, tuple) == isinstance(wanted, tuple)
    for own, other in zip(got, wanted, strict=True) if isinstance(got, tuple) else [(got, wanted)]:
        np.testing.assert_array_equal(fetched(lib, own), other, strict=True)


def each(function, x):
    return tuple(map(function, x)) if isinstance(x, tuple) else function(x)


class Known:
    """An operator with its references. They take what dpreduce takes: an array or a tuple."""

    def __init__(self, merge, identity, *, commutative=False):
        self.operator = dr.Operator(merge, identity, commutative=commutative)
        self.is_tuple = isinstance(identity, tuple)
        self.merge = merge if self.is_tuple else lambda p, q: (merge(*p, *q),)
        self.identity = identity if self.is_tuple else (identity,)

    def reduce(self, x, axis=None, keepdims=False, where=True):
        fields = self._fields(x, where)
        shape = fields[0].shape
        axes = range(len(shape)) if axis is None else sorted(normalize_axis_tuple(axis, len(shape)))
        kept = [n for d, n in enumerate(shape) if d not in axes]
        length = math.prod(shape[d] for d in axes)
        fields = [np.moveaxis(y, axes, range(len(axes))).reshape(length, *kept) for y in fields]
        while len(fields[0]) != 1:
            fields = self._padded(fields, 0, len(fields[0]) % 2 if len(fields[0]) else 2)
            fields = self._merged([y[::2] for y in fields], [y[1::2] for y in fields])
        return self._result(np.expand_dims(y[0], tuple(axes) * keepdims) for y in fields)

    def scan(self, x, axis=-1, reverse=False, where=True):
        fields = self._fields(x, where)
        fields = [y.ravel() if axis is None else np.moveaxis(y, axis, 0) for y in fields]
        fields, step = [y.copy() for y in fields], 1
        while step < len(fields[0]):
            merged = self._merged([y[:-step] for y in fields], [y[step:] for y in fields])
            for y, own in zip(fields, merged, strict=True):
                y[slice(-step) if reverse else slice(step, None)] = own
            step *= 2
        return self._result(np.moveaxis(y, 0, axis or 0) for y in fields)

    def moving(self, x, window, axis=-1, min_count=None, center=False, where=True):
        fields = [np.moveaxis(y, axis, 0) for y in self._fields(x, where)]
        length, after = len(fields[0]), (window - 1) // 2 * center
        before, after = min(window - 1 - after, length), min(after, length)
        runs, size, start = self._padded(fields, before, after), before + 1 + after, 0
        found = self._padded([y[:0] for y in fields], 0, length)
        for step in (1 << k for k in range(size.bit_length())):
            if size & step:
                found = self._merged(found, [y[start : start + length] for y in runs])
                start += step
            runs = self._merged([y[:-step] for y in runs], [y[step:] for y in runs])
        present = np.broadcast_to(where, np.moveaxis(fields[0], 0, axis).shape)
        totals, at = np.insert(np.moveaxis(present, axis, 0).cumsum(0), 0, 0, 0), np.arange(length)
        counts = totals[np.minimum(at + after + 1, length)] - totals[np.maximum(at - before, 0)]
        for y, none in zip(found, self.identity, strict=True):
            y[counts < (min_count or window)] = {"f": np.nan, "c": np.nan}.get(y.dtype.kind, none)
        return self._result(np.moveaxis(y, 0, axis) for y in found)

    def groups(self, x, labels, size, axis=0, where=True):
        fields = self._fields(x, where)
        chosen = ([y.compress(labels == k, axis) for y in fields] for k in range(size))
        parts = [self._fields(self.reduce(self._result(own), axis)) for own in chosen]
        return self._result(np.stack(own, axis) for own in zip(*parts, strict=True))

    def segments(self, x, offsets, axis=0, where=True):
        at = np.arange(self._fields(x)[0].shape[axis])
        labels = np.searchsorted(offsets, at, "right") - 1
        return self.groups(x, labels, len(offsets) - 1, axis, where)

    def _fields(self, x, where=True):
        pairs = zip(np.broadcast_arrays(*x if self.is_tuple else [x]), self.identity, strict=True)
        return [np.where(where, y, np.array(none, y.dtype)) for y, none in pairs]

    def _padded(self, fields, before, after):
        def nothing(count, y, none):
            return np.full((count, *y.shape[1:]), none, y.dtype)

        pairs = zip(fields, self.identity, strict=True)
        return [np.concatenate([nothing(before, *x), x[0], nothing(after, *x)]) for x in pairs]

    def _merged(self, early, late):
        return [np.array(y) for y in self.merge(tuple(early), tuple(late))]

    def _result(self, fields):
        return tuple(fields) if self.is_tuple else next(iter(fields))


def compose(p, q):
    return p[0] * q[0], p[1] * q[0] + q[1]


def add(p, q):
    return p + q


def lower(p, q):
    """Of two equal values, the one with the lower index."""
    is_later = (q[0] < p[0]) | ((q[0] == p[0]) & (q[1] < p[1]))
    return np.where(is_later, q[0], p[0]), np.where(is_later, q[1], p[1])


def matrix_product(n):
    def merge(p, q):
        cells = ((i, j) for i in range(n) for j in range(n))
        return tuple(sum(p[n * i + k] * q[n * k + j] for k in range(n)) for i, j in cells)

    return Known(merge, tuple(np.eye(n, dtype=int).ravel().tolist()))


AFFINE = Known(compose, (1, 0))
SUM = Known(add, 0, commutative=True)
LOWEST = Known(lower, (math.inf, 2**31 - 1), commutative=True)


def maps(shape, seed=0, code="i4"):
    """Affine maps of integers that wrap around. Odd factors lose nothing, so every element and its
    place show in the result."""
    a, b = np.random.default_rng(seed).integers(0, 2**32, (2, *shape), "u8").astype(code)
    return np.array(a | 1), np.array(b)


def matrices(n, shape, seed=0):
    """They are invertible modulo 2^32, for the same reason."""
    rng = np.random.default_rng(seed)
    entries = rng.integers(-(2**31), 2**31, (n * n, *shape), "i4")
    return tuple(x | 1 if k // n == k % n else x << (k // n > k % n) for k, x in enumerate(entries))
