"""Compares fused functions with what they give unfused."""

import math

import numpy as np
import pytest

import dpreduce as dr
from dpreduce._recording import trees


def skip_tensors(lib):
    if lib.module == "torch":
        pytest.skip("fuse takes no tensors")


def namespace(lib):
    skip_tensors(lib)
    return lib.xp


def allocated(lib, x):
    """A copy in memory of the library's own. `lib.put` goes through a pointer, so a dpnp array from
    there counts as exported, and is written at once."""
    return namespace(lib).array(x)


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
    """function(xp, ...) against NumPy. The second call finds its plans cached. Returns the plan."""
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


def check_writes(lib, function, *arrays):
    """Like `check_fused`, for a function that writes to its arguments. They are compared too."""
    xp, fused = namespace(lib), dr.fuse(function)
    given, plain = [allocated(lib, x) for x in arrays], [x.copy("K") for x in arrays]
    for _ in range(2):
        found, wanted = (fused(xp, *given), given), (function(np, *plain), plain)
        for got, want in zip(trees.leaves(found), trees.leaves(wanted), strict=True):
            if got is not None or want is not None:
                assert_same(lib.get(got), want, 2e-6, function.__name__)
    return dr.explain(fused, xp, *given)


def stored_sizes(plan):
    return [math.prod(x.shape) for step in plan.steps for x in step.stored]


def library_calls(plan):
    return [step.text for step in plan.steps if not step.plan]
