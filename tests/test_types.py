"""Signatures, result types and kinds of array."""

import inspect

import numpy as np
import pytest
from reference import DTYPES, FUNCTIONS, INTEL_GPUS, check_call, sample

import dpreduce as dr
from dpreduce._options import override


@pytest.mark.backend("sycl")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_signatures_and_result_types_are_dpnps(name):
    import dpnp

    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in listed]

    ours, theirs = getattr(dr, name), getattr(dpnp, name)
    assert parameters(ours) == parameters(theirs)
    for dtype in DTYPES:
        array = dpnp.asarray(np.ones((2, 3), dtype))
        assert ours(array, axis=0).dtype == theirs(array, axis=0).dtype


def test_the_result_is_the_same_kind_of_array(lib):
    array = lib.put(np.ones((2, 3), "f4"))
    assert type(dr.sum(array, axis=0)) is type(array)
    assert type(dr.sum(array)) is (np.float32 if isinstance(array, np.ndarray) else type(array))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sum", "prod"])
def test_dtype_of_sum_and_prod(lib, name, dtype):
    values = np.array([[1, 2.5, 0.5, 3], [2, 1, 1.5, 1], [3, 0, 2, 2]])
    for source in DTYPES:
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
    for source in ("u1", "f2", "f4", "f8"):
        check_call(lib, name, sample(name, source, (3, 7)) // 4, 1, dtype=dtype)


def test_mean_with_an_integer_dtype_truncates_the_result(lib):
    got = lib.get(dr.mean(lib.put(np.array([100, 101, 127], "i1")), dtype="i1"))
    assert (got, got.dtype) == (109, "i1")


def test_dtype_or_a_wider_out_sets_the_accumulator(lib):
    array = lib.put(np.array([2**40, 1, 1, 1, -(2**40)] * 40, "f4"))
    assert lib.get(dr.sum(array, dtype="f8")) == 120
    assert lib.get(dr.sum(array, out=lib.put(np.zeros(())))) == 120
    assert lib.get(dr.mean(array, out=lib.put(np.zeros(())))) == 0.6
    large = lib.put(np.full(4, 2**62, "i8"))
    assert lib.get(dr.sum(large, out=lib.put(np.zeros(())))) == 2.0**64


@pytest.mark.backend("sycl")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_device_without_fp64_gets_no_fp64_kernel(lib, name):
    with override(device=INTEL_GPUS["arc_a770"]):
        for dtype in set(DTYPES) - {"f8"}:
            assert "f8" not in dr.explain(getattr(dr, name), lib.put(np.ones(9, dtype))).kernel


def test_array_likes_and_numpy_integers():
    assert dr.sum([[1, 2], [3, 4]], axis=np.int64(0)).tolist() == [4, 6]
    assert dr.sum(((1, 2), (3, 4)), axis=[0, np.uint8(1)]) == 10
    assert dr.argmax(range(5), axis=np.int8(-1)) == 4
    assert dr.mean(2) == 2.0
    assert dr.max(np.broadcast_to(np.float32(3), (4, 4))) == 3
