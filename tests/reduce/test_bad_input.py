"""Bad input raises what NumPy or dpnp raises, names the cause and writes nothing."""

import numpy as np
import pytest
from calls import OF_TWO
from numpy.exceptions import AxisError

import dpreduce as dr
from dpreduce._functions.public import REDUCTIONS


@pytest.mark.parametrize(
    ("name", "keywords", "error", "cause"),
    [
        ("sum", {"axis": 2}, AxisError, "axis 2 is out of bounds"),
        ("argmax", {"axis": -3}, AxisError, "axis -3 is out of bounds"),
        ("sum", {"axis": (0, -2)}, ValueError, "repeated axis"),
        ("sum", {"axis": 1.0}, TypeError, "must be an integer, not float"),
        ("sum", {"axis": True}, TypeError, "must be an integer, not bool"),
        ("sum", {"axis": ((0,),)}, TypeError, "must be an integer, not tuple"),
        ("argmin", {"axis": (0,)}, TypeError, "one integer axis"),
        ("sum", {"axis": 0}, ValueError, r"shape \(3,\), but the result has shape \(4,\)"),
        ("sum", {"axis": 1, "keepdims": True}, ValueError, r"result has shape \(3, 1\)"),
        ("sum", {"axis": 1, "dtype": "U1"}, TypeError, "unsupported dtype= <U1"),
        ("sum", {"axis": 1, "dtype": "nonsense"}, TypeError, "nonsense"),
        ("var", {"axis": 1, "dtype": "i4"}, TypeError, "floating-point dtype="),
        ("std", {"axis": 1}, TypeError, "floating-point out="),
        ("var", {"axis": 1, "ddof": "1"}, TypeError, "ddof must be"),
        ("var", {"axis": 1, "ddof": 1, "correction": 1}, ValueError, "only one"),
    ],
)
def test_bad_arguments(lib, name, keywords, error, cause):
    array, out = lib.put(np.ones((3, 4), "f4")), lib.put(np.full(3, 7, "i8"))
    dr.sum(array, axis=1, out=lib.put(np.zeros(3, "i8")))  # a cached good call must not hide it
    with pytest.raises(error, match=cause):
        getattr(dr, name)(array, out=out, **keywords)
    assert lib.get(out).tolist() == [7, 7, 7]


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_the_extreme_of_nothing(lib, name):
    for shape, axis in ((0,), None), ((5, 0), 1), ((0, 0), 0):
        with pytest.raises(ValueError, match="no elements"):
            getattr(dr, name)(lib.put(np.ones(shape, "f4")), axis=axis)


def test_an_index_needs_an_integer_out(lib):
    with pytest.raises(TypeError, match="casts safely to int64"):
        dr.argmax(lib.put(np.ones(3, "f4")), out=lib.put(np.zeros((), "f4")))


def test_out_from_another_library(lib):
    foreign = [0.0] if lib.module == "numpy" else np.zeros(1, "f4")
    with pytest.raises(TypeError, match="out= must be"):
        dr.sum(lib.put(np.ones((1, 3), "f4")), axis=1, out=foreign)
    assert foreign[0] == 0


def test_read_only_out(lib):
    if lib.module not in ("numpy", "dpnp"):
        pytest.skip("this library has no read-only arrays")
    out = lib.put(np.full(3, 7, "f4"))
    out.flags["W"] = False
    with pytest.raises(ValueError, match="read-only"):
        dr.sum(lib.put(np.ones((3, 4), "f4")), axis=1, out=out)
    assert lib.get(out).tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.array(["a"]), "<U1"),
        (np.array([1, None]), "object"),
        (np.array(["2020-01-01"], "M8[D]"), "datetime64"),
        (np.array([1], "m8[s]"), "timedelta64"),
        (np.zeros(2, [("a", "f4")]), "does not support"),
        ([{"a": 1}], "object"),
    ],
)
def test_input_that_would_be_misread(value, cause):
    for function in REDUCTIONS.values():
        with pytest.raises(TypeError, match=cause):
            function(*[value] * (2 if function.__name__ in OF_TWO else 1))
    with pytest.raises(TypeError, match=cause):
        dr.average(np.ones(np.shape(value)), weights=value)


def test_tensors_that_would_be_misread():
    torch = pytest.importorskip("torch")
    with pytest.raises(RuntimeError, match="no_grad"):
        dr.sum(torch.ones(3, requires_grad=True))
    with pytest.raises(TypeError, match="sparse"):
        dr.sum(torch.ones(3).to_sparse())
    with pytest.raises(TypeError, match="meta"):
        dr.sum(torch.ones(3, device="meta"))
    with pytest.raises(TypeError, match="float8"):
        dr.sum(torch.ones(3).to(torch.float8_e5m2))
    assert dr.sum(torch.tensor([1j, 2j]).conj().imag) == -3
