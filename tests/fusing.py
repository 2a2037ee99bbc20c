"""Compares fused functions with what they give unfused."""

import numpy as np
import pytest

import dpreduce as dr
from dpreduce._recording import trees


def namespace(lib):
    if lib.module == "torch":
        pytest.skip("fuse takes no tensors")
    return lib.xp


def uniform(*shapes, dtype="f4", seed=0):
    rng = np.random.default_rng(seed)
    return [rng.random(shape).astype(dtype) for shape in shapes]


def assert_same(got, want, tolerance=0, note=""):
    """The tolerance is relative to each element, and to the largest finite one."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), note
    if not tolerance or want.dtype.kind in "biu":
        return np.testing.assert_array_equal(got, want, str(note))
    scale = abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, tolerance, tolerance * float(scale), err_msg=str(note))


def check_fused(lib, function, *arguments, tolerance=2e-6, calls=2):
    """function(xp, ...) against NumPy. The second call is a replay. Returns the plan."""
    xp, fused = namespace(lib), dr.fuse(function)
    given = [lib.put(x) if isinstance(x, np.ndarray) else x for x in arguments]
    with np.errstate(all="ignore"):
        wanted = list(trees.leaves(function(np, *arguments)))
    for _ in range(calls):
        for got, want in zip(trees.leaves(fused(xp, *given)), wanted, strict=True):
            if not lib.fp64 and np.asarray(want).dtype.char in "dD":
                want = want.astype(want.dtype.char.replace("d", "f").replace("D", "F"))
            assert_same(lib.get(got), want, tolerance, function.__name__)
    return dr.explain(fused, xp, *given)


def library_calls(plan):
    return [step.text for step in plan.steps if not step.plan]
