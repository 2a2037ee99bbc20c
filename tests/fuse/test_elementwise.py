"""Types, wrapping, division by zero and special values are the array library's."""

import itertools
import operator

import numpy as np
import pytest
from fusing import assert_same, check_fused, library_calls, namespace
from oracle import BFLOAT16

import dpreduce as dr
from dpreduce._recording.ufuncs import ARITIES

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
FLOATS = [0.0, -0.0, 1, -1, 0.1, 0.5, -2.5, 3, 7, 1e4, -6e4, 1e-7, np.inf, -np.inf, np.nan]
# The libraries themselves differ from one processor to the next in these.
EITHER_ZERO = ("maximum", "minimum", "fmax", "fmin")
# CuPy flushes subnormals, takes fmod through float64, shifts by a count's low bits, and fails to
# compile the last.
UNLIKE_CUPY = {
    "nextafter": ("i2", "u2", "f4"),
    "fmod": ("i8", "u8"),
    **dict.fromkeys(("left_shift", "right_shift"), ("i8",)),
    "hypot": ("c8", "c16"),
}


def awkward(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = [x for x in (0, 1, -1, 2, -3, 7, 8, 31, 33, 64, 100) if x >= limits.min]
        return np.array([*small, limits.min, limits.max], dtype)
    if dtype.kind == "c":
        return np.array([0, 1, -1j, 0.1 + 3j, -2.5 - 0.5j, 1e4 + 1e-7j], dtype)
    return np.array(FLOATS[: 3 if dtype.kind == "b" else None]).astype(dtype)


def pairs(first, second):
    return [x.ravel() for x in np.meshgrid(awkward(first), awkward(second))]


def compare_with_library(lib, names, arrays):
    """All in one fused function, so that they share kernels."""
    xp, given, wanted = namespace(lib), [lib.put(x) for x in arrays], {}
    for name in names:
        try:
            with np.errstate(all="ignore"):
                wanted[name] = lib.get(getattr(xp, name)(*given[: ARITIES[name]]))
        except (TypeError, ValueError, AttributeError):
            continue
    fused = dr.fuse(lambda *x: [getattr(xp, name)(*x[: ARITIES[name]]) for name in wanted])
    with np.errstate(all="ignore"):
        results = fused(*given)
    faults = []
    for (name, want), got in zip(wanted.items(), map(lib.get, results), strict=True):
        try:
            assert got.dtype == want.dtype
            if want.dtype.kind not in "fc":
                assert_same(got, want)
                continue
            limits = np.finfo(want.dtype)
            np.testing.assert_allclose(got, want, 6 * limits.eps, 4 * limits.smallest_subnormal)
            if want.dtype.kind == "f" and name not in EITHER_ZERO:
                assert_same(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
        except AssertionError:
            with np.errstate(all="ignore"):
                differ = ~np.isclose(got, want, 1e-5, 0, True) | (
                    np.signbit(got.real) != np.signbit(want.real)
                ) & (want == 0)
            faults.append((name, [x[differ][:4] for x in (*arrays, got, want)]))
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_function(request, lib, dtype):
    names = list(ARITIES)
    # Each of the library's own kernels takes a device's compiler as long as all of ours.
    if lib.backend != "host" and not request.config.getoption("--every-kernel"):
        if dtype not in ("i4", "f4"):
            pytest.skip("needs --every-kernel")
        names = ["floor_divide", "remainder", "fmod", "sign", "left_shift", "right_shift"]
    if lib.module == "cupy":
        names = [name for name in names if dtype not in UNLIKE_CUPY.get(name, ())]
    compare_with_library(lib, names, pairs(dtype, dtype))


@pytest.mark.backend("host")
@pytest.mark.parametrize("first", DTYPES)
def test_mixed_types(lib, first):
    for second in DTYPES:
        compare_with_library(lib, ["add", "divide", "less", "equal"], pairs(first, second))


@pytest.mark.parametrize("number", [True, 2, -1, 300, 2**40, 0.1, 1j, np.float32(2), np.int8(2)])
def test_promotion_with_numbers(lib, number):
    """Only types are compared on a device, which takes no kernel."""
    xp = namespace(lib)
    for dtype, function in itertools.product(DTYPES, (operator.mul, operator.pow, operator.lt)):
        data = awkward(dtype)[: 3 if lib.backend == "host" else 0]
        if not lib.can_hold(data):
            continue
        x, fused = lib.put(data), dr.fuse(lambda x, y, function=function: function(x, y))
        with np.errstate(all="ignore"):
            try:
                want = lib.get(function(x, number))
            except (TypeError, ValueError, OverflowError) as error:
                with pytest.raises(type(error)):
                    fused(x, number)
                continue
            assert_same(lib.get(fused(x, number)), want, 1e-3, (dtype, function, xp.__name__))


@pytest.mark.parametrize("source", DTYPES)
def test_casts(lib, source):
    if lib.backend == "sycl" and source not in ("i8", "f4", "f2"):
        pytest.skip("the same code, and more kernels to build")
    data = awkward(source)
    if data.dtype.kind in "fc":  # what an integer cannot hold is undefined
        data = np.array([0, -0.0, 0.9, 1, 2.5, 100.75, 127], source)
    targets = [x for x in DTYPES if lib.can_hold(np.zeros(1, x))]
    targets = [x for x in targets if x[0] in "c?" or source[0] != "c"]
    check_fused(lib, lambda xp, x: [x.astype(code) for code in targets], data, tolerance=0)


def test_large_floats_become_unsigned(lib):
    data = np.array([2.0**31, 2.0**32 - 256, 2.0**63, 2.0**64 - 2.0**40], "f4")
    check_fused(lib, lambda xp, x: (x[:2].astype("u4"), x.astype("u8")), data)


@pytest.mark.backend("host")
def test_a_double_is_rounded_to_float16_once(lib):
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
    middles = (halves[1:] + halves[:-1]) / 2
    data = np.concatenate([middles, middles * (1 + 1e-12), middles * (1 - 1e-12), [65520, 1e300]])
    check_fused(lib, lambda xp, x: x.astype("f2"), data, tolerance=0)


def test_arithmetic_has_the_librarys_bits(lib):
    """No multiplication is contracted with an addition, and float16 is rounded after each step."""
    x, y = np.random.default_rng(0).standard_normal((2, 5000)).astype("f4")

    def steps(xp, x, y, a, b):
        return x * y + x, xp.sqrt(abs(x)) / y - 0.1, a * b + a / 3

    check_fused(lib, steps, x, y, x.astype("f2"), y.astype("f2"), tolerance=0)


@pytest.mark.backend("host")
def test_bfloat16_and_swapped_bytes(lib):
    x, y = np.random.default_rng(0).standard_normal((2, 500))
    check_fused(
        lib, lambda xp, x, y: (x * y + x).astype("f4"), x.astype(BFLOAT16), y.astype(BFLOAT16)
    )
    check_fused(lib, lambda xp, x, y: (x * y, y.sum(), +x), x.astype(">f4"), y.astype(">i2"))


def test_where_clip_and_their_relatives(lib):
    def choices(xp, x, n):
        return (
            xp.where(x > 0, x, 0),
            xp.where(n, 1, n),
            xp.clip(x, -1, 0.5),
            n.clip(None, 5),
            xp.clip(x, x[::-1], None),
            xp.nan_to_num(x, nan=7),
            x.round(),
            xp.isclose(x, x[::-1], equal_nan=True),
            xp.ones_like(n) + xp.full_like(n, 3),
        )

    plan = check_fused(lib, choices, awkward("f4"), np.arange(15, dtype="i2"), tolerance=0)
    assert not library_calls(plan)


def test_the_array_apis_names(lib):
    def renamed(xp, x, n):
        x_ = x.__array_namespace__()
        return x_.acos(x) + x_.atan2(x, x) + x_.pow(x, 2), x_.bitwise_invert(n) >> 1, x.mT

    if not hasattr(lib.xp.empty(1), "__array_namespace__") or not hasattr(lib.xp, "acos"):
        pytest.skip("this library's version has no array API")
    x = np.linspace(0.1, 1, 12, dtype="f4").reshape(3, 4)
    assert not library_calls(check_fused(lib, renamed, x, np.arange(5, dtype="i4")))


def test_complex_numbers(lib):
    def spectrum(xp, signal, k):
        waves = signal * xp.exp(-0.3j * k[:, None] * k)
        return abs(waves.sum(1)) ** 2, (signal.conj() / (signal + 1j)).imag, waves.mean(0)

    k = np.arange(50, dtype="f4")
    plan = check_fused(lib, spectrum, (np.sin(k) + 1j * k / 50).astype("c8"), k, tolerance=1e-5)
    assert not library_calls(plan)


def test_extremes_of_negated_integers(lib):
    """NVIDIA's compiler drops one sign in four, unless it is kept from seeing them."""

    def extremes(xp, x):
        return (-x).max(axis=1), (-x).min(axis=1)

    x = np.concatenate([np.eye(64, dtype="i4"), -np.eye(64, dtype="i4")]) * 7
    check_fused(lib, extremes, x)


def test_an_integer_that_is_narrowed_and_then_widened(lib):
    def low_bits(xp, x):
        return x.astype("u1").astype("u2"), x.astype("u2").astype("u4"), x.astype("u1").astype("i4")

    check_fused(lib, low_bits, np.arange(-(10**12), 10**12, 10**10 + 7))
