"""What a `merge` may be made of, and what it is refused for."""

import math
import pickle

import numpy as np
import pytest
from written import SUM, Known, assert_same, compose, fused, maps, put

import dpreduce as dr

on_the_host = pytest.mark.backend("host")
X = np.array([3, 1, 4, 1, 5], "f4")
N = X.astype("i4")


@on_the_host
@pytest.mark.parametrize("code", ["?", "i1", "u2", "u4", "i8", "u8", "f2", "f8", "c8", "c16"])
def test_a_state_keeps_its_type(lib, code):
    x = np.random.default_rng(0).integers(0, 2**63, (3, 200))
    x = (x % 7 if code[0] in "fc" else x % 400 == 0 if code == "?" else x).astype(code)
    x = x + 1j * x[::-1] if code[0] == "c" else x
    assert_same(lib, dr.reduce(lib.put(x), SUM.operator, 1), x.sum(1, code))


def test_fields_of_different_types(lib, plans):
    def merge(p, q):
        latest = np.where(q[2] != 0, q[2], p[2])
        return p[0] ^ q[0], p[1] * q[1], latest, p[3] + q[3], p[4] + q[4]

    known, (odd, n) = Known(merge, (False, 1, 0, 0, 0)), maps((3001,))
    x = n > 0, odd.astype("i1"), (n % 3).astype("f2"), n.astype("i8") << 20, n % 5 + 1j * (n % 3)
    x = *x[:4], x[4].astype("c8")
    assert_same(lib, dr.scan(put(lib, x), known.operator), known.scan(x))
    if lib.backend != "sycl":
        assert_same(lib, dr.moving(put(lib, x), 6, known.operator), known.moving(x, 6))


def test_arrays_and_numbers_broadcast_together(lib):
    """The identity beside itself divides by zero, as it would in every idle lane."""
    mean = dr.Operator(
        lambda p, q: (p[0] + q[0], (p[0] * p[1] + q[0] * q[1]) / (p[0] + q[0])),
        (0, 0),
        commutative=True,
    )
    count, found = dr.reduce((1, lib.put(X)), mean)
    assert_same(lib, count, np.float32(5))
    assert lib.get(found) == pytest.approx(2.8)


def test_the_functions_of_the_array_library(lib):
    xp = np if lib.module == "torch" else lib.xp
    own = lib.put(X)
    for merge in xp.maximum, lambda p, q: xp.where(p > q, p, q):
        assert_same(lib, dr.reduce(own, dr.Operator(merge, -math.inf)), np.float32(5))
    total = dr.reduce(own, dr.Operator(lambda p, q: xp.logaddexp(p, q), -math.inf))
    assert lib.get(total) == pytest.approx(np.logaddexp.reduce(X))


def compensated(p, q):
    high = p[0] + q[0]
    part = high - p[0]
    low = (p[0] - (high - part)) + (q[0] - part) + p[1] + q[1]
    return high + low, low - ((high + low) - high)


def in_place(p, q):
    p += q
    return p


def soft_maximum(p, q):
    top = np.maximum(p[0], q[0])
    return top, p[1] * np.exp(p[0] - top) + q[1] * np.exp(q[0] - top)


def by_segments(p, q):
    return p[0] | q[0], np.where(q[0], q[1], p[1] + q[1])


def two_largest(p, q):
    return np.maximum(p[0], q[0]), np.maximum(np.minimum(p[0], q[0]), np.maximum(p[1], q[1]))


# Several are defined only for some states, which the check of the identity has to allow for.
VALID = {
    "in place": (in_place, 0, X, 14),
    "magnitudes": (np.hypot, 0, X, math.sqrt(52)),
    "probabilities": (lambda p, q: np.minimum(p + q, 1), 0, X / 20, 0.7),
    "resistors": (lambda p, q: 1 / (1 / p + 1 / q), math.inf, X, 1 / (1 / X).sum()),
    "parity": (lambda p, q: (p + q) % 2, 0, N % 2, 0),
    "last index": (lambda p, q: np.where(q < 0, p, q), -1, np.array([2, 7, -1]), 7),
    "the end of the range": (np.minimum, math.inf, N[:0], 2**31 - 1),
    "all bits": (lambda p, q: p & q, 2**64 - 1, np.array([2**64 - 2], "u8"), 2**64 - 2),
    "a tuple of one": (lambda p, q: (p[0] + q[0],), (0,), (X,), (14,)),
    "segments": (by_segments, (False, 0), (X == 4, X), (True, 10)),
    "two largest": (two_largest, (-math.inf,) * 2, (X, -math.inf), (5, 4)),
    "soft maximum": (soft_maximum, (-math.inf, 0), (X, 1), (5, np.exp(X - 5).sum())),
    "compensated": (compensated, (0, 0), (np.array([1e8, 1, -1e8], "f4"), 0), (1, 0)),
}


@on_the_host
@pytest.mark.parametrize("name", VALID)
def test_a_valid_operator_is_accepted(name):
    merge, identity, x, wanted = VALID[name]
    assert dr.reduce(x, dr.Operator(merge, identity)) == pytest.approx(wanted)


def swallowing(p, q):
    try:
        return p if p > q else q
    except Exception:
        return p


@on_the_host
@pytest.mark.parametrize(
    ("merge", "identity", "x", "message"),
    [
        (lambda p, q: p if p > q else q, 0, X, "must not look at a value"),
        (max, 0, X, "must not look at a value"),
        (math.hypot, 0, X, "must not look at a value"),
        (lambda p, q: p and q, True, X > 1, "must not look at a value"),
        (swallowing, 0, X, "must not look at a value"),
        (lambda p, q: (p, q), 0, X, "is one number, and it returns a tuple of 2"),
        (lambda p, q: p[0] + q[0], (0, 0), (X, X), "a tuple of 2, and it returns one value"),
        (lambda p, q: p + q, (0, 0), (X, X), "a tuple of 2, and it returns a tuple of 4"),
        (lambda p, q: p / q, 1, N, "the state is int32 and comes back as float64"),
        (compose, (1, 0), (X, N), "field 1 is int32 and comes back as float64"),
        (lambda p, q: None, 0, X, "returns a NoneType"),
        (lambda p, q: p + q + X, 0, X, "no other array"),
        (np.gcd, 0, N, "merge uses gcd"),
        (np.add, 1j, X, "complex number 1j for a field of float32"),
        (compose, (1, 0), X, "takes a tuple of 2 arrays, and not one ndarray"),
        (compose, (1, 0), (X, X, X), "takes a tuple of 2 arrays, and not a tuple of 3"),
        (np.add, 0, N.astype("m8[s]"), "does not support arrays of type timedelta64"),
    ],
)
def test_a_bad_merge_or_input_is_refused(merge, identity, x, message):
    with pytest.raises(TypeError, match=message):
        dr.reduce(x, dr.Operator(merge, identity))


@on_the_host
@pytest.mark.parametrize(
    ("merge", "identity", "x"),
    [
        (np.add, 1, X),
        (np.multiply, 0, X),
        (np.maximum, 0, X),
        (np.subtract, 0, X),
        (np.bitwise_or, 1, N),
        (np.logical_and, False, X > 1),
        (compose, (0, 1), (X, X)),
        (by_segments, (True, 0), (X > 1, X)),
        (lambda p, q: (p[0] & q[0], p[1] + q[1]), (False, 0), (X > 1, X)),
    ],
)
def test_a_wrong_identity_is_refused(merge, identity, x):
    with pytest.raises(ValueError, match="must leave a state as it is"):
        dr.reduce(x, dr.Operator(merge, identity))


@on_the_host
def test_an_identity_that_only_some_states_survive_is_never_merged():
    def drawdown(p, q):
        fall = np.maximum(np.maximum(p[2], q[2]), 1 - q[1] / p[0])  # at least 1 after -inf
        return np.maximum(p[0], q[0]), np.minimum(p[1], q[1]), fall

    operator = dr.Operator(drawdown, (-math.inf, math.inf, 0.0))
    prices = np.random.default_rng(0).uniform(50, 100, 1000)
    worst = np.maximum.accumulate(1 - prices / np.maximum.accumulate(prices))
    assert dr.reduce((prices, prices, 0.0), operator)[2] == worst[-1]
    np.testing.assert_array_equal(dr.scan((prices, prices, 0.0), operator)[2], worst)


@on_the_host
def test_other_bad_arguments():
    with pytest.raises(TypeError, match="merge must be a function"):
        dr.Operator("sum", 0)
    with pytest.raises(TypeError, match="must hold numbers, not NoneType"):
        dr.Operator(np.add, None)
    for count in 0, 17:
        with pytest.raises(ValueError, match=f"from 1 to 16 numbers, not {count}"):
            dr.Operator(np.add, (0,) * count)
    with pytest.raises(ValueError, match="at most 16 real numbers, and this one 18"):
        dr.reduce((X + 1j,) * 9, dr.Operator(lambda p, q: tuple(map(np.add, p, q)), (0,) * 9))
    for identity in 0.5, 2**31, math.nan:
        with pytest.raises(ValueError, match="int32, which cannot hold that"):
            dr.reduce(N, dr.Operator(np.add, identity))
    with pytest.raises(TypeError, match=r"must be a dpreduce\.Operator, not ufunc"):
        dr.reduce(X, np.add)
    with pytest.raises(ValueError, match="do not broadcast together"):
        dr.reduce((X, X[1:]), dr.Operator(compose, (1, 0)))
    with pytest.raises(TypeError, match="takes where=, and not ddof="):
        dr.scan(X, SUM.operator, ddof=1)


@on_the_host
def test_an_operator_can_be_pickled():
    operator = pickle.loads(pickle.dumps(dr.Operator(np.fmax, math.nan, commutative=True)))
    assert repr(operator) == "Operator(fmax, nan, commutative=True)"
    assert dr.reduce(X, operator) == 5


CALLS = {
    "reduce": lambda x, operator: dr.reduce(x, operator),
    "scan": lambda x, operator: dr.scan(x, operator)[-1],
    "scan by keyword": lambda x, operator: dr.scan(x, reduction=operator)[-1],
    "moving": lambda x, operator: dr.moving(x, 5, operator)[-1],
    "groups": lambda x, operator: dr.group_reduce(x, ONE_GROUP, operator, size=1)[0],
    "segments": lambda x, operator: dr.segment_reduce(x, ONE_SEGMENT, operator)[0],
}
ONE_GROUP, ONE_SEGMENT = np.zeros(5, int), np.array([0, 5])


@pytest.mark.parametrize(
    ("name", "is_fused"), [*((name, False) for name in CALLS), ("reduce", True), ("scan", True)]
)
def test_nothing_that_merge_reads_goes_stale(lib, name, is_fused):
    """A call that has been made twice takes a shorter way."""
    modulus, own = 0, lib.put(N)
    operator = dr.Operator(lambda p, q: (p + q) % modulus, 0)
    call = fused(lib, CALLS[name]) if is_fused else CALLS[name]
    for modulus in 8, 8, 8, 9, 9, 9, 8:
        assert int(call(own, operator)) == 14 % modulus


@on_the_host
def test_a_merge_may_turn_into_another_function():
    chosen = None
    operator = dr.Operator(lambda p, q: chosen(p, q), 0)
    for chosen in np.add, np.add, np.add, np.bitwise_xor:
        assert dr.reduce(N, operator) == chosen.reduce(N)
