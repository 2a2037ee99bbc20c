"""softmax, log_softmax, layer_norm and rms_norm."""

import numpy as np
import pytest
from calls import GPUS, swapped, unaligned
from guards import GuardedOut, guarded_scratch
from numpy.exceptions import AxisError
from oracle import check_rows as check
from row_calls import NAMES, normal, run, terms_for

import dpreduce as dr
from dpreduce import _native
from dpreduce._core.options import override

INF, NAN = np.inf, np.nan


def settings_of(lib):
    if lib.backend == "host":
        sets = _native.instruction_sets()
        return [{"instruction_set": isa, "finish": f} for isa in sets for f in (None, "two_pass")]
    finishes = [None, "two_pass"] + ["cluster"] * lib.has_clusters
    strategies = None, "item", "sub_group", "work_group"
    return [{"strategy": s, "finish": f} for s in strategies for f in finishes]


@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "f4", "f8"])
@pytest.mark.parametrize("name", NAMES)
def test_every_kernel_strategy_and_finish(lib, name, dtype):
    for shape, axis in (
        ((5, 9216), 1),
        ((37, 131), 1),
        ((40, 16), 1),
        ((40, 7), 1),
        ((301, 37), 0),
        ((3, 40, 200), 1),
    ):
        data, terms = normal(shape, dtype), terms_for(name, shape[axis], dtype)
        for setting in settings_of(lib):
            with override(**setting), guarded_scratch(lib):
                run(lib, name, data, axis, setting, **terms)


@pytest.mark.parametrize("name", NAMES)
def test_every_length(lib, name):
    lengths = [*range(1, 41), 63, 64, 65, 127, 128, 1000, 4095, 4096, 4097, 8200, 33_000]
    for strategy in [None, "work_group"] if lib.backend == "sycl" else [None]:
        with dr.options(strategy=strategy):
            for length in lengths:
                terms = terms_for(name, length)
                run(lib, name, normal((9, length)), **terms)
                run(lib, name, normal((length, 19)), 0, **terms)


@pytest.mark.parametrize("name", NAMES)
def test_rows_of_millions(lib, name):
    rising = np.linspace(-30, 30, 3_000_001, dtype="f4")  # the peak moves all the way
    run(lib, name, rising)
    run(lib, name, normal((17, 270_000)))
    if lib.has_clusters:
        run(lib, name, normal((40, 131_072)), **terms_for(name, 131_072))


@pytest.mark.parametrize("name", NAMES)
def test_views_other_types_and_several_axes(lib, name):
    data = normal((6, 20, 48))
    views = [data.transpose(2, 0, 1), data[:, ::3, 1:], data[::-1, :, ::-1], data[..., 4:36]]
    views += [np.broadcast_to(data[:1, :, :1], data.shape), swapped(data), unaligned(data)]
    for view in (*views, data.astype("i2"), data > 0):
        for axis in (0, 1, -1, (1, 2), None) if lib.can_hold(view) else ():
            row = view.shape if axis is None else tuple(np.take(view.shape, np.atleast_1d(axis)))
            run(lib, name, view, axis, **terms_for(name, row))


@pytest.mark.parametrize("name", NAMES)
def test_out_in_place_strided_and_overlapping(lib, name):
    function = getattr(dr, name)
    for shape, axis in ((7, 8200), 1), ((100, 9), 0), ((50, 3), 1):
        data = normal(shape)
        for setting in settings_of(lib)[-3:]:
            with override(**setting):
                array = lib.put(data)
                assert function(array, axis=axis, out=array) is array
                check(lib.get(array), name, data, axis, setting)
        for steps in (1, 1), (2, 3), (1, -1 if lib.module != "torch" else 1):
            out = GuardedOut(lib, shape, data.dtype, steps)
            function(lib.put(data), axis=axis, out=out.array)
            check(out.result(), name, data, axis)
        array = lib.put(data)
        function(array[:-1], axis=axis, out=array[1:])
        check(lib.get(array)[1:], name, data[:-1], axis)
    narrow = function(lib.put(data), out=lib.put(np.zeros(shape, "f2")))
    np.testing.assert_array_equal(lib.get(narrow), lib.get(function(lib.put(data))).astype("f2"))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_masked_entries(lib, name):
    for length in 3, 63, 64, 5003, 70_000:
        data = np.full((6, length), -INF, "f4")
        data[0, -2:], data[1, 0], data[2, 1], data[3, 1] = 500, -3e38, INF, NAN
        data[4] = np.where(np.arange(length) < length - 2, np.finfo("f4").min, 7)
        for setting in settings_of(lib)[::3]:
            with override(**setting):
                run(lib, name, data, note=setting)
                run(lib, name, np.tile(data.T, 2), 0, note=setting)


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e7), ("f4", -3e38), ("f8", 1e15)])
def test_a_mean_that_dwarfs_the_spread(lib, dtype, offset):
    for length in 2, 100, 4096, 50_001:
        data = np.full((3, length), offset, dtype)
        if abs(offset) < 1e30:
            data[0] += np.arange(length) % 4
            data[1, -1] = np.nextafter(data[1, -1], INF)
        for setting in settings_of(lib)[::3]:
            with override(**setting):
                run(lib, "layer_norm", data, note=setting, eps=1e-12)
                run(lib, "layer_norm", np.tile(data.T, 3), 0, note=setting)


@pytest.mark.parametrize("eps", [0, 1e-5])
def test_rms_norm_of_huge_and_tiny_rows(lib, eps):
    scales = np.array([[1e36], [1e-25], [1e-41], [0]], "f4")
    run(lib, "rms_norm", normal((4, 5000)) * scales, eps=eps)
    run(lib, "rms_norm", np.array([[1, INF, 2], [1, NAN, 2]], "f4"), eps=eps)


def test_a_wider_out_sets_the_precision(lib):
    data = np.array([0, -20, -3], "f2")
    got = dr.softmax(lib.put(data), out=lib.put(np.zeros(3, "f4")))
    check(lib.get(got), "softmax", data.astype("f4"))


def test_a_variance_that_overflows_does_no_harm(lib):
    got = lib.get(dr.layer_norm(lib.put(np.array([1e30, -1e30], "f4"))))
    np.testing.assert_allclose(got, [1, -1], rtol=1e-6)


def test_terms_of_other_forms(lib):
    data, weight = normal((5, 8, 64), "f2"), normal(64, "f4", 1)
    run(lib, "layer_norm", data, weight=weight, bias=normal(128, "f2")[::2])
    run(lib, "layer_norm", data, weight=2, bias=weight.tolist(), eps=0.5)
    run(lib, "layer_norm", data, 1, bias=normal((1, 8, 1), "f8"))
    array = lib.put(normal((3, 64)))
    dr.rms_norm(array, array[0], out=array)
    check(lib.get(array), "rms_norm", normal((3, 64)), weight=normal((3, 64))[0])


@pytest.mark.parametrize("name", NAMES)
def test_empty_arrays_and_scalars(lib, name):
    for shape in (0, 4), (4, 0):
        assert lib.get(getattr(dr, name)(lib.put(np.ones(shape, "f4")))).shape == shape
    check(lib.get(getattr(dr, name)(lib.put(np.array(3, "f4"))))[None], name, np.array([3], "f4"))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x, out: dr.softmax(x, 3, out=out), AxisError, "out of bounds"),
        (lambda x, out: dr.softmax(x, (0, 2), out=out), ValueError, "neighbours"),
        (lambda x, out: dr.softmax(x * 1j, out=out), TypeError, "takes real numbers"),
        (lambda x, out: dr.softmax(x[0], out=out), ValueError, "out= has shape"),
        (lambda x, out: dr.softmax(x, out=x > 0), TypeError, "floating-point out="),
        (lambda x, out: dr.layer_norm(x, x[0, :, 0], out=out), ValueError, "weight has shape"),
        (lambda x, out: dr.layer_norm(x, bias=x, out=out), ValueError, "bias has shape"),
        (lambda x, out: dr.rms_norm(x, eps=-1, out=out), ValueError, "not negative"),
        (lambda x, out: dr.rms_norm(x, eps=None, out=out), TypeError, "real number"),
    ],
)
def test_bad_input(lib, call, error, cause):
    out = lib.put(np.full((2, 3, 4), 7, "f4"))
    with pytest.raises(error, match=cause):
        call(lib.put(normal((2, 3, 4))), out)
    assert (lib.get(out) == 7).all()


@pytest.mark.parametrize("setting", [{"strategy": "tree"}, {"finish": "atomic"}])
def test_options_that_cannot_serve(lib, setting):
    with dr.options(**setting), pytest.raises(ValueError, match=r"cannot serve|needs work-groups"):
        dr.softmax(lib.put(normal(9)))


@pytest.mark.backend("sycl")
def test_plans_for_absent_cards(lib):
    def plan(card, shape):
        with override(device=GPUS[card]):
            array = lib.put(np.broadcast_to(np.ones(shape[1], "f4"), shape))
            made = dr.explain(dr.softmax, array)
            run(lib, "softmax", normal((3, min(shape[1], 20_000))))
        return made.strategy, made.finish, "twice" in made.why

    assert plan("arc_b580", (99_999, 128)) == ("sub_group", "none", False)
    assert plan("arc_b580", (9999, 2048)) == ("work_group", "none", False)
    assert plan("arc_a770", (999, 131_072)) == ("work_group", "none", True)
    assert plan("max_1100", (1, 1 << 22)) == ("work_group", "two_pass", True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [16, 1000, 70_000])
def test_layer_norm_of_every_finite_row(lib, dtype, length):
    limits, base = np.finfo(dtype), np.tanh(normal((length,), "f8"))
    rising = np.logspace(-0.9 * np.log10(limits.max), 0, length, dtype="f8")
    sizes = limits.max, 4 * np.sqrt(limits.max), np.sqrt(limits.tiny) / 1e4, 1e3 * limits.tiny
    rows = [base * size for size in sizes] + [
        base * rising * limits.max,
        (1 - base / 1e3) * (limits.max / 2),
    ]
    data = np.array(rows, dtype)
    for finish in None, "two_pass":
        with dr.options(finish=finish):
            for eps in 0, 1e-5:
                run(lib, "layer_norm", data, eps=eps)
                run(lib, "layer_norm", np.tile(data, (2, 1)).T.copy(), 0, eps=eps)
            assert not lib.get(dr.layer_norm(lib.put(np.full(length, limits.max)))).any()


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_a_shape_is_no_weight(lib, name):
    x, function = lib.put(normal((5, 3, 2))), getattr(dr, name)
    for shape, axis in ((2,), -1), ([2], -1), ((3, 2), -1), ((3, 2), (1, 2)), ((3,), 1):
        with pytest.raises(TypeError, match="the row's shape"):
            function(x, shape, axis=axis)
    np.testing.assert_array_equal(lib.get(function(x, (1, 2))), lib.get(function(x, [1.0, 2.0])))
