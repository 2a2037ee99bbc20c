"""What gemm and cooperative_reduce refuse. A refused call leaves `out` alone."""

import numpy as np
import pytest
from products import on_device

import dpreduce as dr


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"b": ones(5, 5)}, ValueError, "a's 4 columns do not match b's 5 rows"),
        ({"b": ones(4)}, ValueError, "both must be matrices"),
        ({"a": ones(2, 3, 4), "b": ones(3, 4, 5)}, ValueError, "batch dimensions do not broadcast"),
        ({"b": ones(4, 5, dtype="f8")}, TypeError, "a is float32 and b is float64"),
        ({"a": ones(3, 4, dtype="i4")}, TypeError, "float16, float32 or float64, not int32"),
        ({"bias": ones(5, dtype="f2")}, TypeError, "bias is float16"),
        ({"bias": ones(3)}, ValueError, r"each row has shape \(3, 1\)"),
        ({"c": ones(2, 3, 5), "beta": 1}, ValueError, "c has shape"),
        ({"beta": 1}, ValueError, "no c was given"),
        ({"alpha": 1j}, TypeError, "alpha must be a real number"),
        ({"alpha": 1e300}, ValueError, "fit float32"),
        ({"activation": "swish"}, ValueError, "relu, gelu, sigmoid, tanh, silu"),
        ({"activation": 3}, ValueError, "unknown activation"),
        ({"reduce": "var"}, ValueError, "unknown reduce"),
        ({"axis": 1}, ValueError, "no reduce="),
        ({"reduce": "sum", "axis": 2}, np.exceptions.AxisError, "out of bounds"),
        ({"a": ones(2, 3, 4), "reduce": "sum", "axis": 0}, ValueError, "choose -1, -2"),
        ({"reduce": "argmax", "axis": (0, 1)}, TypeError, "one integer axis"),
        ({"reduce": "argmax", "axis": 1}, TypeError, "out= must be int64"),
        ({"reduce": "sum", "axis": 1}, ValueError, "out= has shape"),
        ({"split_k": 0}, ValueError, "from 1 to 4"),
        ({"split_k": 5}, ValueError, "from 1 to 4"),
        ({"split_k": 2.0}, TypeError, "split_k must be an integer"),
    ],
)
def test_gemm_refuses(lib, keywords, error, cause):
    out = lib.put(np.full((3, 5), 7, "f4"))
    with pytest.raises(error, match=cause):
        dr.gemm(**on_device(lib, {"a": ones(3, 4), "b": ones(4, 5), **keywords}), out=out)
    assert (lib.get(out) == 7).all()


@pytest.mark.parametrize(
    ("tiles", "op", "error", "cause"),
    [
        (ones(3, 5), "sum", ValueError, r"shape \(L, M, N\)"),
        (ones(2, 3, 5), "mean", ValueError, "sum, prod, max, min"),
        (ones(2, 3, 5, dtype="i4"), "sum", TypeError, "not int32"),
    ],
)
def test_cooperative_reduce_refuses(lib, tiles, op, error, cause):
    with pytest.raises(error, match=cause):
        dr.cooperative_reduce(lib.put(tiles), op)


@pytest.mark.parametrize(
    ("options", "split_k"),
    [
        ({"strategy": "tree"}, None),
        ({"finish": "atomic"}, None),
        ({"finish": "two_pass"}, 1),
        ({"strategy": "cooperative"}, 3),
    ],
)
def test_options_that_cannot_serve_a_product(lib, options, split_k):
    x = lib.put(ones(8, 8))
    ((name, value),) = options.items()
    with dr.options(**options), pytest.raises(ValueError, match=f"{name}='{value}'"):
        dr.gemm(x, x, split_k=split_k)


def test_operands_of_two_libraries(lib):
    if lib.module == "numpy":
        pytest.skip("NumPy is the other library")
    x = ones(2, 2)
    for a, b in (lib.put(x), x), (x, lib.put(x)):
        with pytest.raises(TypeError, match=r"b must be a \w+ array, like a"):
            dr.gemm(a, b)


@pytest.mark.backend("sycl")
def test_operands_on_two_queues(lib):
    import dpctl

    a = lib.put(ones(2, 2))
    b = lib.xp.ones((2, 2), dtype="f4", sycl_queue=dpctl.SyclQueue(a.sycl_device))
    with pytest.raises(Exception, match="a and bias were allocated on different queues"):
        dr.gemm(a, a, bias=b)
