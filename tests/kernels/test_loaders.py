"""Loaders of many arrays, of any type and layout."""

import functools
import gc
import weakref

import numpy as np
import pytest
from calls import ALL_DTYPES, check_call, sample, swapped, unaligned
from oracle import check

import dpreduce as dr
from dpreduce._backends import host
from dpreduce._core.options import override
from dpreduce._functions import call
from dpreduce._kernels import expression, images
from dpreduce._kernels.structs import MOST_ARRAYS
from dpreduce._plans.reduce import rules, terms
from dpreduce._runtime.arguments import broadcast, view_of


def _weighted_total(elements, operator, code):
    """Each array has a factor of its own, so that a swap of two would show."""
    parts = (
        expression.multiply(expression.cast(part, code), n)
        for n, x in enumerate(elements, 1)
        for part in x.parts
    )
    return terms.Sample(expression.Number(functools.reduce(expression.add, parts)))


def _widest(operator, given):
    code = "f8" if given.fp64 else "f4"
    return rules.Typed(operator, code, code, code, _weighted_total)


TOTAL = rules.Rule("total", _widest, "sum")


def check_total(lib, arrays, axis, shape):
    first, *others = (broadcast("x", view_of(lib.put(x)), shape) for x in arrays)
    got = call.run(
        call.Call(TOTAL, first, axis, None, None, False, extras=call.Extras(tuple(others)))
    )
    wide = [np.broadcast_to(x, shape).astype("c16") for x in arrays]
    want = sum(n * (x.real + x.imag) for n, x in enumerate(wide, 1)).sum(axis)
    np.testing.assert_array_equal(lib.get(got), want)


def strategies(lib):
    return [None, "work_group"] if lib.backend == "sycl" else [None]


def small_numbers(dtype, shape, seed):
    """Every sum of them is exact."""
    re, im = np.random.default_rng(seed).integers(0, 100, (2, *shape))
    return (re + 1j * im if dtype[0] == "c" else re % 2 if dtype == "b1" else re).astype(dtype)


LAYOUTS = (
    lambda x: x[:, :150].copy(),
    lambda x: x[:, 1:151],
    lambda x: x[:, ::2],
    lambda x: x[::-1, 149::-1],
    lambda x: x[:1, :150],
    lambda x: x[:, :1],
    lambda x: np.asfortranarray(x[:, :150]),
    lambda x: unaligned(x[:, :150]),
    lambda x: swapped(x[:, :150]),
)


@pytest.mark.parametrize("count", [17, MOST_ARRAYS])
def test_many_arrays_of_every_type_and_layout(lib, count):
    dtypes = [x for x in ALL_DTYPES if lib.can_hold(np.zeros(1, x))]
    arrays = []
    for n in range(count):
        data = small_numbers(dtypes[n % len(dtypes)], (37, 300), n)
        view = LAYOUTS[n % len(LAYOUTS)](data)
        arrays.append(view if lib.can_hold(view) else LAYOUTS[0](data))
    for strategy in strategies(lib):
        with dr.options(strategy=strategy):
            check_total(lib, arrays, count % 2, (37, 150))


def test_more_arrays_than_the_limit_are_refused(lib):
    with pytest.raises(ValueError, match=f"at most {MOST_ARRAYS} arrays, not 33"):
        check_total(lib, [np.ones(3, "f4")] * (MOST_ARRAYS + 1), 0, (3,))


def test_so_many_dimensions_that_the_words_overflow_the_arguments(lib):
    shape, rng = (2, 3) * 5, np.random.default_rng(0)
    arrays = [
        small_numbers("f4", [n if rng.random() < 0.6 else 1 for n in shape], k) for k in range(12)
    ]
    for strategy in strategies(lib):
        with dr.options(strategy=strategy):
            check_total(lib, arrays, (0, 2, 3, 5, 7, 9), shape)


@pytest.mark.parametrize("dtypes", ["f4 b1", "i1 i2", "c8 f2"])
def test_lines_at_every_offset_in_each_array(lib, dtypes):
    """A GPU takes one load for a line only where the arrays' alignments agree."""
    first, second = (small_numbers(x, (4, 1100), n) for n, x in enumerate(dtypes.split()))
    with dr.options(strategy=strategies(lib)[-1]):
        for start, other, length in (0, 0, 1024), (1, 1, 1027), (3, 2, 1090), (5, 5, 3), (2, 2, 70):
            arrays = first[:, start : start + length], second[:, other : other + length]
            check_total(lib, arrays, 1, (4, length))
        for start, other in (0, 0), (0, 1), (1, 0):
            check_total(
                lib, (first[:, start : start + 64], second[:, other : other + 64]), 0, (4, 64)
            )


@pytest.mark.parametrize("name", ["sum", "argmax", "var"])
def test_short_rows_and_small_matrices_through_a_loader(lib, name):
    if lib.backend == "sycl" and name != "argmax":
        pytest.skip("the same walk, and more kernels to build")
    shapes = [(2051, n) for n in (1, 2, 3, 4, 7, 17, 70, 130)] + [(301, 3, 4), (40, 5, 17)]
    with override(loaded=True):
        for shape in shapes:
            data = sample(name, "f4", shape)
            for view in data, data[:, ::-1], data.T:
                for axis in (0, 1) if lib.can_hold(view) else ():
                    check_call(lib, name, view, axis)


@pytest.mark.parametrize("width", [2, 3, 7])
def test_lines_that_are_shorter_than_a_vector(lib, width):
    wide = small_numbers("c8", (1001, 2 * width), 0)
    packed = small_numbers("i2", (1001, width), 1)
    for rows in 1001, 5:
        arrays = [
            packed[:rows],
            wide[:1, :width],
            packed[:rows, :1],
            wide[:rows, ::2],
            wide[:1, :1],
        ]
        check_total(lib, arrays, 1, (rows, width))
        check_total(lib, arrays, None, (rows, width))


def test_every_float16_is_read_exactly(lib):
    data = np.arange(1 << 16, dtype="u2").view("f2")
    sets = dr._native.instruction_sets() if lib.backend == "host" else [None]
    for instruction_set in sets:
        with override(loaded=True, instruction_set=instruction_set):
            got = lib.get(dr.sum(lib.put(data), (), dtype="f4"))
        np.testing.assert_array_equal(got, data.astype("f4"))


def test_a_magnitude_neither_overflows_nor_underflows(lib):
    parts = np.array([0, 1e-45, 3e-39, 1e-20, 1, 4e19, 2e38, np.inf, np.nan], "f4")
    data = np.stack(np.meshgrid(parts, -parts), -1).view("c8").reshape(-1, 1)
    got = lib.get(dr.linalg.vector_norm(lib.put(data), axis=1, ord=1))
    np.testing.assert_allclose(got, abs(data[:, 0]), rtol=3e-7, atol=2e-45)


@pytest.mark.backend("host")
def test_new_sizes_and_parameters_compile_nothing():
    def norm(rows, order):
        data = sample("sum", "f4", (rows, rows + 50))
        check(dr.linalg.vector_norm(data, axis=1, ord=order), "vector_norm", data, 1, ord=order)

    norm(100, 3)
    compiled = images.host_loader.cache_info().misses
    for rows in range(101, 105):
        norm(rows, rows / 20)
    assert images.host_loader.cache_info().misses == compiled


@pytest.mark.backend("host")
def test_a_bound_call_outlives_its_loaders_place_in_the_cache(monkeypatch):
    assert images.host_loader.cache_info().maxsize == images.KEPT_KERNELS
    monkeypatch.setattr(host, "host_loader", images.host_loader.__wrapped__)
    data = np.arange(12345, dtype=">i4")
    for _ in range(2):
        assert dr.sum(data) == data.sum()
        dr._runtime.repeat.forget_plans()
        gc.collect()


@pytest.mark.backend("host")
def test_cached_programs_keep_only_so_much_code_alive(monkeypatch):
    monkeypatch.setattr(host, "host_loader", images.host_loader.__wrapped__)
    monkeypatch.setattr(images, "_host_code", alive := weakref.WeakValueDictionary())
    monkeypatch.setattr(images, "MOST_HOST_CODE_BYTES", 200_000)
    x, power, counts = np.arange(100), dr.fuse(lambda x, k: x**k), []
    for k in range(30, 38):
        assert power(x, k).tolist() == (x**k).tolist()
        assert dr.sum(x[:k].astype(">i4")) == x[:k].sum()
        counts.append(len(alive))
    assert 2 < max(counts) <= 5
