"""`explain` shows a fused function's slices and writes, and leaves its arguments as they were."""

import contextlib

import numpy as np
import pytest
from fusing import allocated, assert_same, uniform

import dpreduce as dr

host_only = pytest.mark.backend("host")
(X,) = uniform((6, 40))


def relax(u):
    u[1:-1] = 0.5 * (u[:-2] + u[2:])
    return abs(u[:, ::2].T).max()


def test_slices_and_writes_are_shown(lib):
    text = str(dr.explain(dr.fuse(relax), allocated(lib, X)))
    assert "u[1:-1, :] = " in text and text.count("0.5 * (u[:-2, :] + u[2:, :])") == 1
    assert "max(absolute(u[:, ::2].T)" in text


@pytest.mark.parametrize("fails", [False, True])
def test_the_arguments_stay_as_they_were(lib, fails):
    @dr.fuse
    def changes(x, state):
        x[1:] *= 2
        x[:3] *= 2
        state["u"].sort()
        state["u"] = state["history"].append(x * 2)
        if fails:
            raise ZeroDivisionError

    x, u = allocated(lib, X), allocated(lib, X)
    state = {"u": u, "history": []}
    with pytest.raises(ZeroDivisionError) if fails else contextlib.nullcontext():
        assert dr.explain(changes, x, state).kernels
    assert state["u"] is u and state["history"] == []
    assert_same(lib.get(x), X)
    assert_same(lib.get(u), X)


@host_only
@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.__setitem__((0, 0), 5),
        lambda x: x.flat.__setitem__(3, 5),
        lambda x: np.asarray(x).fill(5),
        lambda x: np.add.at(x, [0, 0], 1),
        lambda x: np.fill_diagonal(x, 5),
        lambda x: np.split(x, 2)[1].fill(5),
    ],
)
def test_the_librarys_writes_are_undone_too(write):
    dr.explain(dr.fuse(write), x := X.copy())
    assert_same(x, X)
