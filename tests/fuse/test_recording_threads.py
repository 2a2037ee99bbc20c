"""Threads that record, and threads that do not, leave each other alone."""

import threading
import types

import numpy as np
import pytest
from fusing import allocated, assert_same, namespace, uniform

import dpreduce as dr

host_only = pytest.mark.backend("host")
(X,) = uniform((6, 40))


def residual(u, v):
    return np.abs(u - v).max()


def test_other_threads_are_not_disturbed(lib):
    xp, x, seen = namespace(lib), allocated(lib, X), []
    names = "abs", "sum", "asarray"
    originals = [getattr(xp, name) for name in names]

    def meanwhile():
        seen.extend(getattr(xp, name) for name in names)
        seen.append(type(xp.abs(x)))
        seen.append(float(dr.fuse(lambda x: xp.abs(x).sum())(x)))

    @dr.fuse
    def waits(x):
        y = xp.abs(x)
        (thread := threading.Thread(target=meanwhile)).start()
        thread.join()
        return xp.sum(y)

    assert float(waits(x)) == seen.pop()
    assert all(a is b for a, b in zip(seen, [*originals, type(x)], strict=True))
    assert type(xp) is type(np) is types.ModuleType


@host_only
def test_threads_share_a_fused_function():
    fused, faults = dr.fuse(residual), []

    def work(seed):
        for size in range(20, 84):
            u, v = uniform((size + seed,), (size + seed,), seed=seed)
            faults.extend([size] * bool(fused(u, v) != residual(u, v)))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not faults


def test_another_thread_sees_pending_work_and_its_write_comes_after_it(lib):
    seen = []

    def meanwhile(x, doubled):
        seen.append(doubled * 2)
        x[...] = 0

    @dr.fuse
    def waits(x):
        doubled, tripled = x * 2, x * 3
        (thread := threading.Thread(target=meanwhile, args=(x, doubled))).start()
        thread.join()
        return tripled, x * 2

    for got, want in zip([*waits(allocated(lib, X)), *seen], [X * 3, X * 0, X * 4], strict=True):
        assert_same(lib.get(got), want)
