"""Signatures, result types and kinds of array."""

import inspect
from operator import attrgetter

import numpy as np
import pytest
from calls import ALL_DTYPES, CPU, DTYPES, OF_TWO, check_call, refuses, sample
from oracle import PAIRS, POWERS

import dpreduce as dr
from dpreduce._core.options import override
from dpreduce._functions.public import REDUCTIONS
from dpreduce._kernels.operators import uses_fp64


def arguments(path, array):
    return [array] * (2 if path.endswith(OF_TWO) else 1)


def takes(path, dtype):
    return dtype != "bfloat16" and not refuses(path, dtype)


@pytest.mark.backend("sycl")
@pytest.mark.parametrize(
    "path", [x for x in REDUCTIONS if x not in ("nanaverage", *POWERS, *PAIRS)]
)
def test_signatures_and_result_types_are_dpnps(lib, path):
    import dpnp

    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in listed if p.name != "fill_value"]

    ours, theirs = attrgetter(path)(dr), attrgetter(path)(dpnp)
    assert parameters(ours) == parameters(theirs)
    for dtype in (dtype for dtype in ALL_DTYPES if takes(path, dtype)):
        data = np.ones((2, 3), dtype)
        if not lib.can_hold(data):
            continue
        want = theirs(*arguments(path, dpnp.asarray(data)), axis=0).dtype
        # The rules are the same on the host, which has no kernels to build.
        with override(device=CPU._replace(fp64=lib.fp64)):
            assert ours(*arguments(path, data), axis=0).dtype == want


def test_the_result_is_the_same_kind_of_array(lib):
    array = lib.put(np.ones((2, 3), "f4"))
    assert type(dr.sum(array, axis=0)) is type(array)
    assert type(dr.sum(array)) is (np.float32 if isinstance(array, np.ndarray) else type(array))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sum", "prod"])
def test_dtype_of_sum_and_prod(lib, name, dtype):
    values = np.array([[1, 2.5, 0.5, 3], [2, 1, 1.5, 1], [3, 0, 2, 2]])
    for source in (x for x in DTYPES if lib.fp64 or x != "f8"):
        check_call(lib, name, values.astype(source), 1, dtype=dtype)


@pytest.mark.parametrize("source", ["f2", "f4", "f8"])
def test_an_integer_dtype_truncates_each_float(lib, source):
    values = np.array([-2.75, -0.5, 1e-7, 0.99, 1000.5, -4096, 60000], source)
    if source != "f2":
        values[-1] = 2.0**62
    check_call(lib, "sum", values, (), dtype="i8")


def test_a_narrow_integer_dtype_wraps(lib):
    check_call(lib, "sum", np.full(1000, 77, "i4"), dtype="i1")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("name", ["mean", "var", "std"])
def test_dtype_of_moments(lib, name, dtype):
    for source in ("u1", "f2", "f4", *["f8"] * lib.fp64):
        check_call(lib, name, sample(name, source, (3, 7)) // 4, 1, dtype=dtype)


def test_mean_with_an_integer_dtype_truncates_the_result(lib):
    got = lib.get(dr.mean(lib.put(np.array([100, 101, 127], "i1")), dtype="i1"))
    assert (got, got.dtype) == (109, "i1")


def test_dtype_or_a_wider_out_sets_the_accumulator(lib):
    lib.need_fp64()
    array = lib.put(np.array([2**40, 1, 1, 1, -(2**40)] * 40, "f4"))
    assert lib.get(dr.sum(array, dtype="f8")) == 120
    assert lib.get(dr.sum(array, out=lib.put(np.zeros(())))) == 120
    assert lib.get(dr.mean(array, out=lib.put(np.zeros(())))) == 0.6
    large = lib.put(np.full(4, 2**62, "i8"))
    assert lib.get(dr.sum(large, out=lib.put(np.zeros(())))) == 2.0**64


@pytest.mark.parametrize("path", REDUCTIONS)
def test_a_device_without_fp64_gets_no_fp64_kernel_or_result(path):
    """The host plans and runs as such a device's fallback would."""
    function = REDUCTIONS[path]
    optional = {"where": [True] * 9, "weights": np.ones(9, "i8"), "mean": np.ones(9, "i4")}
    optional |= {"dtype": "f8", "ord": 3}
    named = inspect.signature(function).parameters
    variants = [{}, *({key: value} for key, value in optional.items() if key in named)]
    for dtype in (d for d in ALL_DTYPES if takes(path, d) and d not in ("f8", "c16")):
        arrays = arguments(path, np.ones(9, dtype))
        for keywords in variants:
            keywords = keywords | ({"initial": 0} if "initial" in named else {})
            if dtype == "c8" and "dtype" in keywords:
                keywords["dtype"] = "c16"
            wide = function(*arrays, **keywords)
            with override(device=CPU._replace(fp64=False)):
                kernel = dr.explain(function, *arrays, **keywords).kernel
                narrow = function(*arrays, **keywords)
            operator, _, value, _ = kernel.split("_")
            assert not uses_fp64(operator, value)
            assert narrow.dtype == {"d": "f4", "D": "c8"}.get(wide.dtype.char, wide.dtype)
            assert narrow == pytest.approx(wide, rel=1e-6, nan_ok=True)


def test_array_likes_and_numpy_integers():
    assert dr.sum([[1, 2], [3, 4]], axis=np.int64(0)).tolist() == [4, 6]
    assert dr.sum(((1, 2), (3, 4)), axis=[0, np.uint8(1)]) == 10
    assert dr.argmax(range(5), axis=np.int8(-1)) == 4
    assert dr.mean(2) == 2.0
    assert dr.max(np.broadcast_to(np.float32(3), (4, 4))) == 3
