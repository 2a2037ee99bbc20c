"""The paths for short reductions, small matrices and narrow integers, at each of their edges."""

import ctypes
import mmap
from fractions import Fraction

import numpy as np
import pytest
from calls import INTEL_GPUS, check_call, device_of, every_setting, planning_for, sample

import dpreduce as dr
from dpreduce._core.devices import CHOICES
from dpreduce._core.options import override

NARROW = ("b1", "i1", "u1", "i2", "u2")
LENGTHS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 127, 129, 255)
MATRICES = ((2, 2), (3, 3), (3, 4), (16, 2), (5, 7), (9, 17), (3, 128), (70, 5), (2, 40), (257, 2))


def settings_of(lib):
    """The device's own plans, on each instruction set; on SYCL also a GPU's."""
    if lib.backend == "host":
        return [setting for setting in every_setting(lib, "sum") if not setting["finish"]]
    return [{}, planning_for(lib, "arc_b580")] if lib.backend == "sycl" else [{}]


def check_views(lib, name, data, axis, parts):
    array = lib.put(data)
    for part in parts:
        if lib.can_hold(data[part]):
            for setting in settings_of(lib):
                with override(**setting):
                    note = data.shape, part, setting
                    check_call(lib, name, data[part], axis, array=array[part], note=note)


CASES = [("sum", "i1"), ("sum", "f4"), ("argmin", "u2"), ("argmax", "f4"), ("var", "f8")]


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_short_rows_of_every_length(lib, name, dtype):
    for length in LENGTHS:
        data = sample(name, dtype, (20000 // length + 37, length))
        check_views(lib, name, data, 1, [np.s_[:], np.s_[1:], np.s_[::-1], np.s_[:, ::-1]])


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_columns_of_a_few_rows(lib, name, dtype):
    for length in (1, 2, 3, 4, 5, 7, 8, 13, 16):
        data = sample(name, dtype, (2, length, 18001))
        check_views(lib, name, data, -2, [np.s_[0], np.s_[:, ::-1, 3:], np.s_[1, :, :8192]])


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_columns_of_many_small_matrices(lib, name, dtype):
    for rows, columns in MATRICES:
        data = sample(name, dtype, (30000 // (rows * columns), rows, columns))
        check_views(lib, name, data, 1, [np.s_[:], np.s_[1:], np.s_[::2, ::-1], np.s_[..., 1:]])


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_columns_of_tall_narrow_matrices(lib, name, dtype):
    """A CPU moves a row of 2, 4 or 8 bytes as one word, and other rows in overlapping pieces. Some
    of these widths also leave lanes of a vector unused."""
    for columns in 2, 3, 4, 6, 8, 15:
        for size in 2100, 6000, 8190:
            data = sample(name, dtype, (41, size // np.dtype(dtype).itemsize // columns, columns))
            check_views(lib, name, data, 1, [np.s_[:], np.s_[::-2, ::-1]])
            with override(loaded=True):
                check_views(lib, name, data, 1, [np.s_[:]])


@pytest.mark.backend("host")
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "bfloat16") for name in ("sum", "min", "max", "argmin", "argmax", "var")]
    + [("mean", "u4"), ("var", "u4")],
)
def test_types_that_share_the_loops_of_another(lib, name, dtype):
    """As float16 or int32, these bits would be other numbers."""
    for shape in (1201, 3), (403, 24), (37, 1031), (41, 70, 2):
        data = sample(name, dtype, shape)
        for axis in None, 0, 1:
            check_views(lib, name, data, axis, [np.s_[:], np.s_[::-1, 1:]])
            with override(finish="two_pass"):
                check_call(lib, name, data, axis)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_narrow_rows_that_do_not_follow_each_other(lib, name, dtype):
    data = sample(name, dtype, (9001, 7))
    check_views(lib, name, data, 0, [np.s_[::-1], np.s_[:, :3], np.s_[::-2, 1:3], np.s_[:, ::-1]])


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", ["sum", "mean", "argmax", "argmin", "var"])
def test_narrow_integers_at_their_limits(lib, name, dtype):
    """Constant extremes fill a digest's lanes to the brim, and tie everywhere."""
    low, high = (False, True) if dtype == "b1" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for usual, odd in (low, high), (high, low):
        data = np.full((700, 2100), usual, dtype)
        data[[127, 128, 699], [5, 2099, 2048]] = odd
        array = lib.put(data)
        for setting in settings_of(lib)[: 1 if lib.backend == "sycl" and name != "var" else None]:
            with override(**setting):
                for axis in None, 0, 1:
                    check_call(lib, name, data, axis, array=array, note=setting)


@pytest.mark.backend("host")
def test_integer_variance_whose_squared_deviations_exceed_64_bits():
    row = np.tile(np.array([0, 65535], "u2"), 1 << 14)
    rows = (1 << 19) + (1 << 16)
    count = rows * row.size
    want = Fraction(65535**2, 4) * count / (count - 1)
    got = dr.var(np.broadcast_to(row, (rows, row.size)), ddof=1)
    assert abs(Fraction(float(got)) / want - 1) < 1e-15


@pytest.mark.backend("host")
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c8"])
def test_staging_reads_nothing_beyond_the_array(dtype):
    """A stray read would land on a protected page, and end the process."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 6 * page), "u1")
    protect = ctypes.CDLL(None).mprotect
    for guard in 0, 5 * page:
        assert protect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    room = memory[page:-page].view(dtype)
    room[:] = sample("argmax", dtype, room.shape)
    for sides in [(length,) for length in LENGTHS] + list(MATRICES):
        count = room.size // np.prod(sides) * np.prod(sides)
        for block in room[:count], room[room.size - count :]:
            data = block.reshape(-1, *sides)
            for view in data, data[::-1], data[:, ::-1]:
                for axis in 0, 1:
                    assert np.array_equal(dr.argmax(view, axis), view.argmax(axis))


@pytest.mark.parametrize("name", ["sum", "argmax"])
def test_every_threshold_that_a_table_may_hold(lib, name):
    shapes = [((300_001,), None), ((1100, 200), 1), ((1100, 200), 0), ((30_001, 6), 0)]
    shapes += [((9001, 30), 1), ((13, 9001), 0), ((200, 90, 5), 1)]
    arrays = [sample(name, "f4", shape) for shape, _ in shapes]
    moved = [lib.put(data) for data in arrays]
    for device in [device_of(lib)] + ([INTEL_GPUS["arc_b580"]] if lib.backend == "sycl" else []):
        for field in device.thresholds._fields:
            for value in CHOICES[field]:
                tuned = device._replace(tuned=device.thresholds._replace(**{field: value}))
                with override(device=tuned):
                    for data, array, (_, axis) in zip(arrays, moved, shapes, strict=True):
                        check_call(lib, name, data, axis, array=array, note=(field, value))


@pytest.mark.parametrize("streams", CHOICES["streams"])
@pytest.mark.parametrize(
    ("name", "dtype"), [("argmax", "f4"), ("var", "f8"), ("sum", "i1"), ("var", "c8")]
)
@pytest.mark.backend("host", "sycl")
def test_arrays_beyond_the_cache_in_one_stream_or_four(lib, name, dtype, streams):
    data = sample(name, dtype, (9, 35, 9011 // np.dtype(dtype).itemsize))
    device = device_of(lib)
    cases = [(np.s_[:], None), (np.s_[:], 2), (np.s_[:], 1), (np.s_[..., 3:-400], 2)]
    cases += [(np.s_[:, ::-1], None), (np.s_[::-1, 1:], 0), (np.s_[..., :24], (0, 1))]
    array = lib.put(data)
    with override(device=device._replace(tuned=device.cpu._replace(streams=streams))):
        for part, axis in [*cases, (np.s_[:], (0, 2))]:
            if lib.can_hold(data[part]) and not (name == "argmax" and isinstance(axis, tuple)):
                check_call(lib, name, data[part], axis, array=array[part], note=part)


@pytest.mark.parametrize("dtype", ["b1", "i1", "u1", "i2", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("name", ["sum", "max", "argmax", "var"])
def test_the_widest_tiles(lib, name, dtype):
    """Narrow types get the most columns, in vectors that may be narrower than the operator's."""
    data = sample(name, dtype, (19, 4200))
    for view in data, data[:, ::-1]:
        check_call(lib, name, view, 0)
