"""Any view, over any axes, under the device's own plans and those for Intel GPUs."""

import itertools

import numpy as np
import pytest
from calls import FUNCTIONS, INTEL_GPUS, check_call, every_setting, planning_for, sample

import dpreduce as dr
from dpreduce._core.options import override

SIZES = (1, 2, 3, 4, 5, 8, 13, 32, 33, 100, 257, 1030, 5000)


def random_view(rng, name, dtype):
    while np.prod(shape := rng.choice(SIZES, rng.integers(1, 6)), dtype=float) > 300_000:
        pass
    view = sample(name, dtype, tuple(shape), seed=rng.integers(1 << 30))
    steps = rng.choice([1, 1, 1, 1, -1, 2, -3], view.ndim)
    view = view[
        tuple(
            slice(1 if size > 2 and step > 0 and rng.random() < 0.2 else None, None, step)
            for size, step in zip(shape, steps, strict=True)
        )
    ]
    if rng.random() < 0.2:
        view = np.broadcast_to(view, (rng.choice([2, 9]), *view.shape))
    return view.transpose(rng.permutation(view.ndim)) if rng.random() < 0.5 else view


def random_axis(rng, name, rank):
    if rng.random() < 0.2:
        return None
    if name.startswith("arg") or rng.random() < 0.4:
        return int(rng.integers(-rank, rank))
    return tuple(int(d) for d in rng.permutation(rank)[: rng.integers(0, rank + 1)])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
@pytest.mark.parametrize("name", ["sum", "min", "argmax", "var"])
def test_random_views(request, lib, name, dtype):
    rng = np.random.default_rng(list((name + dtype).encode()))
    settings = every_setting(lib, name)
    if lib.backend == "sycl":
        settings += [planning_for(lib, card) for card in ("max_1100", "arc_b580")] * 4
    # Nearly every view has a loader of its own, and a CPU device is slow to build work-groups.
    on_cpu_device = lib.backend == "sycl" and lib.xp.empty(1).sycl_device.is_cpu
    forced_views = 15 if on_cpu_device and not request.config.getoption("--every-kernel") else 60
    for number in range(60):
        data = random_view(rng, name, dtype)
        if not lib.can_hold(data):
            continue
        array, axis = lib.put(data), random_axis(rng, name, data.ndim)
        for setting in ({}, settings[rng.integers(len(settings))]):
            keepdims = bool(rng.integers(2))
            if not setting or number < forced_views:
                with override(**setting):
                    check_call(lib, name, data, axis, array=array, note=setting, keepdims=keepdims)


SHAPES = [
    ((200_003,), None),
    ((50_001, 4), 0),
    ((50_001, 4), 1),
    ((50_001, 3), 0),
    ((50_001, 3), 1),
    ((4, 70_001), 0),
    ((4, 70_001), 1),
    ((4099, 32), 1),
    ((1500, 1100), 0),
    ((6, 1200, 7), 1),
    ((8, 16, 24, 24), (0, 2, 3)),
]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_typical_shapes(lib, name):
    for shape, axis in SHAPES:
        if not (name.startswith("arg") and isinstance(axis, tuple)):
            check_call(lib, name, sample(name, "f4", shape), axis)


@pytest.mark.backend("sycl")
@pytest.mark.parametrize("card", INTEL_GPUS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_plans_for_intel_gpus_give_right_answers(lib, name, card):
    device = planning_for(lib, card)["device"]
    narrowed = "f4" if name in ("mean", "var", "std") and not device.fp64 else None
    with override(device=device):
        for shape, axis in SHAPES:
            if not (name.startswith("arg") and isinstance(axis, tuple)):
                check_call(lib, name, sample(name, "f4", shape), axis)
        check_call(lib, name, sample(name, "i2", (300, 70)), 0, result=narrowed)


@pytest.mark.parametrize("name", ["argmax", "var"])
def test_columns_of_matrices_that_would_leave_a_tile_partly_empty(lib, plans, name):
    for shape in (3001, 24), (3001, 100), (3001, 33), (3001, 70), (3, 2100, 17):
        check_call(lib, name, sample(name, "f4", shape), -2)


@pytest.mark.parametrize("name", ["sum", "min", "argmax", "var"])
def test_columns_of_bytes_in_rows_that_are_not_whole_words(lib, plans, name):
    """Each array ends with its allocation, so that memcheck sees a word read past it."""
    rng = np.random.default_rng(0)
    for dtype in ("u1", "i1", "b1") if lib.backend == "cuda" else ("u1",):
        for width, start in itertools.product((2, 3, 6, 8, 9, 67), range(4)):
            rows = int(rng.integers(256, 100_000 // width))
            data = sample(name, dtype, (start + 2 * rows * width,))[start:].reshape(2, rows, width)
            for view in data[1], data[1, :, 1:], data[1, ::-1], data[1, 1::3], data:
                if lib.can_hold(view):
                    check_call(lib, name, view, -2)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_one_extreme_of_a_column_of_bytes_is_found_in_any_row(lib, plans, name):
    """Random bytes have theirs among the first few hundred."""
    for width in 3, 8:
        data = np.full((8, 20_011, width), 100, "u1")
        rows = np.random.default_rng(width).integers(0, 20_011, (8, width))
        rows[0], rows[1] = np.arange(width), 20_010 - np.arange(width)
        np.put_along_axis(data, rows[:, None], 101 if name == "argmax" else 99, axis=1)
        found = getattr(dr, name)(lib.put(data), axis=1)
        np.testing.assert_array_equal(lib.get(found), rows)


@pytest.mark.parametrize("name", ["sum", "var"])
def test_every_set_of_axes(lib, name):
    data = sample(name, "f4", (3, 17, 2, 40))
    array = lib.put(data)
    for count in range(5):
        for axes in itertools.combinations(range(4), count):
            check_call(lib, name, data, axes, array=array)


def test_many_dimensions_that_cannot_be_merged(lib):
    data = sample("sum", "i4", (3,) * 12)[(slice(0, 2),) * 12]
    array = lib.put(data)
    for setting in every_setting(lib, "argmax"):
        with override(**setting):
            check_call(lib, "sum", data, tuple(range(0, 12, 2)), array=array, note=setting)
            check_call(lib, "argmax", data, None, array=array, note=setting)
            check_call(lib, "argmax", data, 5, array=array, note=setting)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_zero_dimensional_input(lib, name):
    check_call(lib, name, np.array(3, "f4"))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_results(lib, name):
    for shape, axis in ((5, 0), 0), ((0, 5), 1), ((3, 0, 4), 2), ((0, 3, 4), 1):
        check_call(lib, name, np.ones(shape, "f4"), axis)


@pytest.mark.parametrize("name", ["sum", "prod", "any", "all", "mean", "var", "std"])
def test_no_elements(lib, name):
    for shape, axis in ((0,), None), ((40, 0), 1), ((0, 40), 0), ((3, 0, 4), (0, 1)):
        for setting in every_setting(lib, name):
            with override(**setting):
                check_call(lib, name, np.ones(shape, "f4"), axis, note=setting)


def test_more_than_2_to_the_32_elements(lib):
    """Overlapping rows make a huge view of little memory, whose last element is its own."""
    rows, columns = 2**12 + 1, 2**20
    memory = np.ones(rows + columns - 1, "u1")
    memory[-1] = 9
    array = lib.put(np.ndarray((rows, columns), "u1", memory, 0, (1, 1)))
    assert lib.get(dr.sum(array)) == rows * columns + 8
    assert lib.get(dr.argmax(array)) == rows * columns - 1
    assert lib.get(dr.mean(array)) == (rows * columns + 8) / (rows * columns)


@pytest.mark.backend("host")
@pytest.mark.parametrize("shape", [(300, 1001), (30_001, 19), (7, 90, 500)])
def test_a_generated_operator_reads_large_arrays_where_they_lie(lib, shape):
    """Beyond the cache's size it skips the staging, wherever the addresses are evenly spaced."""
    data = sample("nansum", "f4", shape)
    mask = np.arange(shape[-1]) % 5 > 0
    for axis in None, 0, -1:
        check_call(lib, "nanargmax", data, axis)
        check_call(lib, "nanargmin", data[..., 3:], axis)
        check_call(lib, "nanskew", data, axis, where=mask)
