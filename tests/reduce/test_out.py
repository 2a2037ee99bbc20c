"""out=: strided, of another type, or overlapping the input."""

import numpy as np
import pytest
from calls import FUNCTIONS, every_setting, sample
from oracle import check

import dpreduce as dr
from dpreduce._core.options import override


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("step", [1, 3, -2])
def test_strided_out_is_filled_and_nothing_else(lib, name, step):
    if step < 0 and lib.module == "torch":
        pytest.skip("PyTorch has no negative strides")
    data = sample(name, "f4", (37, 37))
    array, dtype = lib.put(data), getattr(np, name)(data).dtype
    inside = np.s_[100 : 100 + 37 * step : step]
    poison = np.full(250 * dtype.itemsize, 0xA5, "u1").view(dtype)
    for setting in every_setting(lib, name)[::3]:
        for axis in (0, 1):
            memory = lib.put(poison)
            out = memory[inside]
            with override(**setting):
                assert getattr(dr, name)(array, axis=axis, out=out) is out
            got = lib.get(memory).copy()
            check(got[inside], name, data, axis, note=str(setting))
            got[inside] = poison[inside]
            assert got.tobytes() == poison.tobytes()


def test_transposed_out_with_keepdims(lib):
    data = sample("sum", "f4", (5, 40, 33))
    out = lib.put(np.zeros((33, 1, 5), "f4").T)
    dr.sum(lib.put(data), axis=1, out=out, keepdims=True)
    check(lib.get(out), "sum", data, 1, keepdims=True)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("part", [np.s_[3], np.s_[:, 600]])
def test_out_may_overlap_the_input(lib, axis, part):
    data = sample("sum", "i8", (700, 700))
    array = lib.put(data)
    dr.sum(array, axis=axis, out=array[part])
    data[part] = data.sum(axis=axis)
    np.testing.assert_array_equal(lib.get(array), data)


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("sum", "f8", "f4"),
        ("sum", "f4", "i4"),
        ("sum", "i4", "i2"),
        ("sum", "i4", "f4"),
        ("max", "i1", "f8"),
        ("argmax", "f4", "i4"),
        ("any", "f4", "f4"),
        ("mean", "i4", "f2"),
        ("std", "f4", "f8"),
    ],
)
def test_out_of_another_type_gets_the_cast_result(lib, name, source, target):
    data = np.array([[1, 5, 0], [3, 1, 0]], source)
    out = lib.put(np.full(3, 9, target))
    getattr(dr, name)(lib.put(data), axis=0, out=out)
    np.testing.assert_array_equal(lib.get(out), getattr(np, name)(data, axis=0).astype(target))


def test_byte_swapped_and_unaligned_out():
    data = np.arange(12, dtype="f4").reshape(3, 4)
    for out in np.zeros(4, ">f4"), np.zeros(17, "u1")[1:].view("f4"):
        assert dr.sum(data, axis=0, out=out).tolist() == [12, 15, 18, 21]


def test_a_cast_into_out_never_raises():
    with np.errstate(all="raise"):
        assert dr.sum(np.full(4, 1e5), out=np.zeros((), "f2")) == np.inf


def test_autograd_hears_of_a_write_to_out_and_of_nothing_else():
    torch = pytest.importorskip("torch")
    array, out = torch.ones(2, 3), torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * out).sum()
    dr.explain(dr.sum, array, axis=0, out=out)
    with pytest.raises(ValueError, match="shape"):
        dr.sum(array, axis=1, out=out)
    loss.backward(retain_graph=True)
    dr.sum(array, axis=0, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("source", ["f4", "f8", "c8"])
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_a_float_fills_the_upper_half_of_an_unsigned_type(lib, source, bits):
    value, dtype = 7 << bits - 3, f"u{bits // 8}"
    x, out = lib.put(np.full((2, 3), value, source)), lib.put(np.zeros(3, dtype))
    if lib.module == "cupy" and source == "c8":
        pytest.skip("CuPy warns of the imaginary parts")
    for result in dr.max(x, 0, out=out), dr.mean(x, 0, dtype), dr.sum(x[:1], 0, dtype):
        assert lib.get(result).tolist() == [value] * 3
