"""A fused function writes where and when the plain function does."""

import ctypes
import signal
import types

import numpy as np
import pytest
from fusing import allocated, assert_same, check_fused, check_writes, namespace, uniform

import dpreduce as dr

host_only = pytest.mark.backend("host")
(X,) = uniform((6, 40))


def assigns(xp, x):
    x[0] = 1


def adds(xp, x):
    x += 1


def adds_to_a_view(xp, x):
    row = x.reshape(-1)[3:]
    row *= 2


WRITES = [
    assigns,
    adds,
    adds_to_a_view,
    lambda xp, x: xp.exp(x, out=x),
    lambda xp, x: xp.add(x, 1, x),
    lambda xp, x: x.sort(),
    lambda xp, x: x.T.fill(0),
    lambda xp, x: xp.copyto(x, 0),
    lambda xp, x: xp.cumsum(x, 0, None, x),
    lambda xp, x: (x + 1).sum(0, out=x[0]),
    lambda xp, x: xp.nan_to_num(x, copy=False),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_an_argument_is_seen_only_by_what_follows_it(lib, write):
    def writes(xp, x):
        before = x * 2
        write(xp, x)
        return before, x * 2

    check_writes(lib, writes, X)


def test_writes_to_the_functions_own_arrays(lib):
    def updates(xp, x):
        y = x.copy()
        before, row = y * 1, y[0]
        y += 1
        y[1:-1, 1:] = x[2:, :-1] * 2
        y[:2] *= 3
        y[y > 3] = 0
        z = xp.zeros_like(x)
        xp.multiply(y, 2, out=z)
        z = z.reshape(-1)
        z -= 1
        total = x.sum()
        earlier = total * 1
        total += 1
        return before, row * 1, y, z, earlier, total

    check_fused(lib, updates, X)


def test_arrays_that_the_function_creates(lib):
    def creates(xp, x):
        out, ramp = xp.zeros(x.shape, dtype="f4"), xp.arange(40, dtype="f4")
        early = x * ramp
        ramp[:5] = 0
        out[1:] = x[1:] + 1
        out += x
        return out, early, ramp * x

    check_fused(lib, creates, X)


@pytest.mark.parametrize(
    ("target", "source"),
    [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:], np.s_[2]),
        (np.s_[::2], np.s_[1::2]),
    ],
)
def test_a_source_that_overlaps_its_target_is_read_first(lib, target, source):
    def updates(xp, x):
        x[target] += x[source] * 2

    check_writes(lib, updates, X)


def test_a_write_shows_in_exactly_the_arrays_that_share_its_memory(lib):
    def writes(xp, x):
        copied, split = x * 2, x * 2
        copied.T.reshape(-1)[0] = 1
        xp.split(split, 2)[0][0] = 1
        return copied, split

    check_fused(lib, writes, X)


def test_returned_views_share_their_memory(lib):
    x = allocated(lib, X)
    row, own, column = dr.fuse(lambda x: (x[1], y := x * 2, y.T[3]))(x)
    row[...], column[...] = -1, -2
    assert (lib.get(x)[1] == -1).all() and (lib.get(own)[:, 3] == -2).all()


@pytest.mark.parametrize("other", [lambda x: x, lambda x: x[:], lambda x: x[::-1]])
def test_arguments_that_share_memory(lib, other):
    def writes(a, b):
        before = b * 2
        a[1:] += b[:-1] * 2
        return before, b * 2

    x, plain = allocated(lib, X), X.copy()
    wanted = writes(plain, other(plain))
    for got, want in zip([*dr.fuse(writes)(x, other(x)), x], [*wanted, plain], strict=True):
        assert_same(lib.get(got), want)


def test_a_variable_outside_the_function_sees_a_write_to_an_argument_at_once(lib):
    outside = allocated(lib, X)

    @dr.fuse
    def doubles(x):
        x *= 2
        return float(outside[1, 1]), x + outside

    element, total = doubles(outside[:])
    assert element == X[1, 1] * 2
    assert_same(lib.get(total), X * 4)


def test_an_array_that_is_no_argument_stands_on_the_left_of_an_operator(lib):
    outside = allocated(lib, np.float32([1, 2, 3]))

    def operators(x):
        changed = outside.copy()
        changed -= x
        return outside < x, outside == x, outside >= x + 1, outside @ x, outside * x, changed

    x = lib.put(np.float32([2, 2, 2]))
    for got, want in zip(dr.fuse(operators)(x), operators(x), strict=True):
        assert_same(lib.get(got), lib.get(want))


@pytest.mark.parametrize("rows", [6, 600], ids=["small", "large"])
def test_an_operand_that_is_no_argument_is_read_before_it_changes(lib, rows):
    (data,) = uniform((rows, 40))
    outside = allocated(lib, data)

    @dr.fuse
    def adds_and_clears(x):
        total = x + outside
        outside[...] = 0
        return total

    assert_same(lib.get(adds_and_clears(allocated(lib, data))), data * 2)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_the_writes_are_made_however_the_call_ends(lib, error):
    @dr.fuse
    def fails(x, state):
        x *= 2
        state["later"] = x * 2
        if error is KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)
        raise error

    xp, x, state = namespace(lib), allocated(lib, X), {}
    with pytest.raises(error):
        fails(x, state)
    assert type(state["later"]) is xp.ndarray
    assert_same(lib.get(x), X * 2)
    assert_same(lib.get(state["later"]), X * 4)


@host_only
def test_a_read_only_argument_refuses_a_write():
    (x := X.copy()).flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        dr.fuse(adds)(np, x)
    assert_same(x, X)


@host_only
@pytest.mark.parametrize("of_argument", [True, False])
@pytest.mark.parametrize(
    "export",
    [
        np.asarray,
        np.from_dlpack,
        lambda x: x.flat,
        lambda x: np.frombuffer(x.data, "f4"),
        lambda x: np.lib.stride_tricks.as_strided(x),
        lambda x: np.ctypeslib.as_array((ctypes.c_float * 9).from_address(x.ctypes.data)),
    ],
)
def test_memory_that_numpy_hands_out_is_read_and_written_at_once(lib, export, of_argument):
    def shares(xp, x):
        y = x if of_argument else x * 2
        other = export(y)
        before = y * 2
        other[1] = 7
        y += 1
        return before, y * 2, np.array(other[1])

    check_writes(lib, shares, X)


@pytest.mark.backend("host", "cuda")
def test_a_stand_in_that_outlives_the_call_forwards_to_its_array(lib):
    xp, x, kept = namespace(lib), allocated(lib, X), []
    dr.fuse(lambda x: kept.extend([x, x + 1, x[x > 0.5]]))(x)
    same, raised, chosen = kept
    x *= 2
    assert type(raised * 2) is xp.ndarray
    assert_same(lib.get(raised * 2), (X + 1) * 2)
    assert_same(lib.get(chosen * 1), X[X > 0.5])
    same[0] = 0
    assert not lib.get(x)[0].any()
    assert_same(lib.get(dr.fuse(lambda x: x + raised)(same))[1:], (X * 2 + (X + 1))[1:])


def test_a_running_total_is_kept_outside_the_function(lib):
    state = types.SimpleNamespace(total=0)

    @dr.fuse
    def stores(x):
        state.total = state.total + x.max()

    for _ in range(2):
        stores(allocated(lib, X))
    assert float(state.total) == X.max() * 2
