"""Math functions are within 4 ulp over their whole range, and have the usual special values."""

import ctypes

import numpy as np
import pytest
from fusing import library_calls, namespace, skip_tensors

import dpreduce as dr
from dpreduce._core.options import override

FAMILIES = {
    "exponential": "exp exp2 expm1 sinh cosh tanh",
    "logarithm": "log log1p log2 log10 arcsinh arccosh arctanh",
    "circular": "sin cos tan arcsin arccos arctan sqrt cbrt",
    "binary": "power arctan2 hypot fmod",
}
SPECIAL = [0, np.inf, np.nan, 1, 0.5, 2, 3, 2.5, 1e-45, 5e-324, 3e38, 1.7e308]
COUNT = 1 << 16


def whole_range(dtype, seed):
    """Every exponent, the usual ones more often, and the neighbours of awkward points."""
    rng, size = np.random.default_rng(seed), np.dtype(dtype).itemsize
    anywhere = rng.integers(0, 256, COUNT * size, "u1").view(dtype)
    usual = rng.standard_normal(COUNT) * 2.0 ** rng.integers(-8, 10, COUNT)
    near_one = 1 + rng.standard_normal(COUNT) * 2.0 ** rng.integers(-6 * size, 0, COUNT)
    turns = np.pi / 2 * np.rint(2.0 ** rng.uniform(0, 40, COUNT // 4))
    special = np.array([*SPECIAL, *np.negative(SPECIAL), -0.0, 6381956970095103 * 2.0**797])
    pairs = np.meshgrid(special, special)[seed % 2].ravel()
    with np.errstate(all="ignore"):
        return np.concatenate([x.astype(dtype) for x in (anywhere, usual, near_one, turns, pairs)])


def ulps(got, exact):
    """NaN, infinities and the sign of zero have to be the same."""
    nearest = exact.astype(got.dtype)
    same = (got == nearest) | (np.isnan(got) & np.isnan(nearest))
    limits = np.finfo(got.dtype)
    spacing = np.spacing(np.minimum(abs(nearest), limits.max / 2)).astype(exact.dtype)
    bounded = [np.clip(x, -limits.max, limits.max).astype(exact.dtype) for x in (got, exact)]
    error = np.where(same, 0, np.nan_to_num(abs(bounded[0] - bounded[1]) / spacing, nan=np.inf))
    return np.where((nearest == 0) & (np.signbit(got) != np.signbit(nearest)), np.inf, error)


def check_accuracy(lib, names, function, *arrays):
    xp, wide = namespace(lib), np.float64 if arrays[0].dtype == "f4" else np.longdouble
    fused, given = dr.fuse(function), [lib.put(x) for x in arrays]
    assert not library_calls(dr.explain(fused, xp, *given))
    with np.errstate(all="ignore"):
        exact = function(np, *(x.astype(wide) for x in arrays))
        for name, got, want in zip(names, fused(xp, *given), exact, strict=True):
            errors = ulps(lib.get(got), want)
            worst = errors.argmax()
            assert errors[worst] <= 4, (name, [x[worst] for x in arrays], lib.get(got)[worst])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_whole_range(lib, family, dtype):
    names = FAMILIES[family].split()
    arrays = [whole_range(dtype, seed) for seed in range(1 + (family == "binary"))]
    check_accuracy(lib, names, lambda xp, *x: [getattr(xp, name)(*x) for name in names], *arrays)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exp_as_it_turns_subnormal_and_then_zero(lib, dtype):
    limits = np.finfo(dtype)
    first, last = np.log([limits.smallest_normal, limits.smallest_subnormal])
    spans = (first - 0.002, first + 0.002), (last - 4, first + 1)
    x = np.concatenate([np.linspace(*span, COUNT, dtype=dtype) for span in spans])
    check_accuracy(lib, ["exp"], lambda xp, x: [xp.exp(x)], x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_powers_whose_results_span_the_range(lib, dtype):
    x, rng = abs(whole_range(dtype, 0)), np.random.default_rng(1)
    with np.errstate(all="ignore"):
        y = (rng.uniform(-1.2, 1.02, x.size) * np.finfo(dtype).maxexp / np.log2(x)).astype(dtype)
    check_accuracy(lib, ["power"], lambda xp, x, y: [x**y], x, y)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exponents_that_are_compiled_in(lib, dtype):
    exponents = (-2, -1.5, -1, -0.5, 0, 1, 1.5, 2, 3, 4)
    check_accuracy(lib, exponents, lambda xp, x: [x**n for n in exponents], whole_range(dtype, 0))


def test_an_inverse_root_does_not_depend_on_its_neighbours(lib):
    """An NVIDIA GPU computes a whole batch again if one of its values is extreme."""
    x = np.random.default_rng(0).random(COUNT, "f4") * 100
    mixed = np.where(np.arange(COUNT) % 2, x, 0)
    xp, fused = namespace(lib), dr.fuse(lambda x: (x**-0.5, x**-1.5))
    for alone, beside in zip(fused(lib.put(x)), fused(lib.put(mixed)), strict=True):
        assert xp.array_equal(alone[1::2], beside[1::2])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_results_that_the_type_can_hold_are_exact(lib, dtype):
    xp, n = namespace(lib), np.arange(11, dtype=dtype)

    @dr.fuse
    def exact(n, tens, twos, cubes):
        return xp.log10(tens), xp.log2(twos), xp.cbrt(cubes), 10**n, xp.exp2(n), 3**n

    given = [n, *(np.array([f(k) for k in range(11)], dtype) for f in POWERS)]
    wanted = [n, n, n, given[1], given[2], [3**k for k in range(11)]]
    for got, want in zip(exact(*map(lib.put, given)), wanted, strict=True):
        np.testing.assert_array_equal(lib.get(got), want)


POWERS = (lambda k: 10**k, lambda k: 2**k, lambda k: k**3)


class LongDouble(ctypes.c_longdouble):
    """ctypes would round the base class to a float."""


def error_functions(x):
    """From the C library, as SciPy's own erfc is off by hundreds of ulps in float64."""
    for function in ctypes.CDLL(None).erfl, ctypes.CDLL(None).erfcl:
        function.argtypes, function.restype = [ctypes.c_longdouble], LongDouble
        yield np.frombuffer(b"".join(map(bytes, map(function, x.tolist()))), np.longdouble)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_error_functions(lib, dtype):
    home = {"numpy": "scipy", "dpnp": "dpnp.scipy", "cupy": "cupyx.scipy"}[namespace(lib).__name__]
    special = pytest.importorskip(f"{home}.special")
    fused = dr.fuse(lambda x: (special.erf(x), special.erfc(x)))
    x = np.concatenate([whole_range(dtype, 0), np.linspace(-7, 28, COUNT, dtype=dtype)])
    assert not library_calls(dr.explain(fused, lib.put(x)))
    with np.errstate(all="ignore"):
        for got, want in zip(fused(lib.put(x)), error_functions(x), strict=True):
            assert ulps(lib.get(got), want).max() <= 4


def complex_range(dtype):
    parts = [whole_range(f"f{np.dtype(dtype).itemsize // 2}", seed) for seed in range(2)]
    return np.stack(parts, -1).view(dtype).ravel()


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_roots_and_magnitudes(lib, dtype):
    def parts(xp, z):
        return xp.sqrt(z).real, abs(xp.sqrt(z).imag), abs(z)

    z, xp = complex_range(dtype), namespace(lib)
    assert not library_calls(dr.explain(dr.fuse(parts), xp, lib.put(z)))
    with np.errstate(all="ignore"):
        exact = parts(np, z.astype(np.clongdouble))
        for got, want in zip(dr.fuse(parts)(xp, lib.put(z)), exact, strict=True):
            assert ulps(lib.get(got), want).max() <= 4
    finite = z[np.isfinite(z)]
    roots = lib.get(dr.fuse(lambda z: xp.sqrt(z))(lib.put(finite)))
    np.testing.assert_array_equal(np.signbit(roots.imag), np.signbit(finite.imag))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_whole_powers_of_complex_numbers(lib, dtype):
    exponents, rng = (-100, -7, -2, -1, 0, 1, 2, 3, 4, 13, 99), np.random.default_rng(0)
    z = rng.uniform(0.8, 1.25, 1000) * np.exp(7j * rng.random(1000))
    z = np.array([*z, 0, 1j, -1, np.nan], dtype)
    xp, fused = namespace(lib), dr.fuse(lambda z: [xp.power(z, n) for n in exponents])
    assert not library_calls(dr.explain(fused, lib.put(z)))
    with np.errstate(all="ignore"):
        for n, got in zip(exponents, fused(lib.put(z)), strict=True):
            tolerance = 2 * (1 + abs(n)) * np.finfo(dtype).eps
            np.testing.assert_allclose(lib.get(got), np.power(z.astype("G"), n), tolerance)


def test_division_is_correctly_rounded(lib):
    x, y = whole_range("f4", 0), whole_range("f4", 1)
    xp = namespace(lib)
    fused = dr.fuse(lambda x, y: (xp.divide(x, y), x / 0.05))
    with np.errstate(all="ignore"):
        for got, want in zip(fused(lib.put(x), lib.put(y)), (x / y, x / 0.05), strict=True):
            assert not ulps(lib.get(got), want).any()


@pytest.mark.backend("cuda")
def test_division_by_what_a_row_or_a_column_shares_is_correctly_rounded(lib):
    skip_tensors(lib)
    x = np.resize(whole_range("f4", 0), (1024, 512))
    divisors = np.random.default_rng(0).choice(whole_range("f4", 1), 1024)
    fused = dr.fuse(lambda x, y: x / y)
    for y in divisors[:, None], divisors[:512], np.full((1, 1), 3, "f4"):
        with np.errstate(all="ignore"):
            assert not ulps(lib.get(fused(lib.put(x), lib.put(y))), x / y).any()


@pytest.mark.backend("cuda")
def test_batches_that_take_the_quick_division_are_correctly_rounded(lib):
    """One extreme value sends its whole batch the sure way, so here there are none."""
    skip_tensors(lib)
    rng = np.random.default_rng(0)

    def within(orders):
        sizes = rng.uniform(1, 2, 1 << 22) * 2.0 ** rng.integers(-orders, orders, 1 << 22)
        return (sizes * rng.choice([-1, 1], sizes.size)).astype("f4")

    x, y, fused = within(84), within(40), dr.fuse(lambda x, y: x / y)
    sparse = x * (rng.random(x.size) < 0.5)
    for dividends, divisors in (x, y), (sparse, abs(y)), (sparse, y), (x * 0, -abs(y)):
        got = lib.get(fused(lib.put(dividends), lib.put(divisors)))
        np.testing.assert_array_equal(got.view("u4"), (dividends / divisors).view("u4"))


@pytest.mark.backend("cuda")
@pytest.mark.parametrize("rare", [0, 1e-42, -1, np.inf])
def test_where_chooses_right_values_beside_failed_ones(lib, rare):
    def chosen(xp, x, mask):
        return xp.where(mask, xp.log(x), 1 / x), xp.where(1e-30 / x > 2, x**-1.5, 7)

    x, mask = np.random.default_rng(0).random(COUNT, "f4") + 1, np.arange(COUNT) % 3 == 0
    x[::101] = rare
    for k in range(2):
        check_accuracy(lib, [k], lambda xp, x, mask, k=k: [chosen(xp, x, mask != 0)[k]], x, mask)


def test_logaddexp(lib):
    x, y = (abs(whole_range("f4", seed)) for seed in range(2))
    check_accuracy(lib, ["logaddexp"], lambda xp, x, y: [xp.logaddexp(x, y)], x, y)


@pytest.mark.backend("host")
@pytest.mark.parametrize("instruction_set", dr._native.instruction_sets())
def test_every_instruction_set(lib, instruction_set):
    def some(xp, x):
        return xp.exp(x), xp.sin(x), xp.floor(x), x.astype("f2").astype(x.dtype)

    with override(instruction_set=instruction_set):
        check_accuracy(lib, range(4), some, whole_range("f4", 0))


@pytest.mark.backend("sycl")
def test_in_the_kernels_for_gpus(lib):
    x = whole_range("f4", 0)
    with dr.options(strategy="work_group"):
        check_accuracy(lib, range(3), lambda xp, x: (xp.exp(x), xp.sin(x), xp.fmod(x, 0.375)), x)
