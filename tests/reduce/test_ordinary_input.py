"""What people pass without thinking about it, to every function."""

import sys

import numpy as np
import pytest
from calls import OF_TWO, check_call, function_named, sample, swapped, unaligned
from oracle import check
from subprocesses import run_python
from test_properties import NAMES

import dpreduce as dr


def extras(name, data):
    if name in OF_TWO:
        return {"other": data}
    return {"weights": abs(data) + 1} if name == "average" else {}


def read_only(data):
    data = data.copy()
    data.flags.writeable = False
    return data


@pytest.mark.backend("host")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.asfortranarray, read_only, unaligned, swapped, memoryview]
)
def test_host_forms(name, form):
    data = sample(name, "f8", (6, 35))
    keywords = extras(name, data)
    formed = {key: form(value) for key, value in keywords.items()}
    arrays = [form(data), formed.pop("other")] if name in OF_TWO else [form(data)]
    got = function_named(name)(*arrays, axis=np.int16(1), **formed)
    check(got, name, data, 1, **keywords)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in OF_TWO])
def test_scalars(lib, name):
    data = np.array(-2.5, "f4")
    check_call(lib, name, data)
    for scalar in -2.5, 3, data[()]:
        got = function_named(name)(scalar, axis=None)
        assert isinstance(got, np.generic)
        check(np.asarray(got), name, np.asarray(scalar))


@pytest.mark.parametrize("name", NAMES)
def test_as_many_dimensions_as_numpy_allows(lib, name):
    rank = 64 if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else 32
    small = sample("prod", "f4", (3,) * 7)[(slice(2),) * 7]
    data = small[(None,) * (rank - 7)]
    keywords = extras(name, data)
    arrays = [lib.put(data)] * (2 if name in OF_TWO else 1)
    moved = {} if name in OF_TWO else {k: lib.put(v) for k, v in keywords.items()}
    got = function_named(name)(*arrays, axis=-3, **moved)
    assert len(got.shape) == rank - 1
    check(lib.get(got).reshape((2,) * 6), name, small, -3, **extras(name, small))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
@pytest.mark.backend("host")
def test_a_memory_map_larger_than_the_memory_allowed(tmp_path):
    program = f"""
        import resource, numpy as np, dpreduce as dr
        path, shape = {str(tmp_path / "field")!r}, (1 << 14, 1 << 14)
        np.memmap(path, ">f4", "w+", shape=shape)[-1, -2:] = np.nan, 8
        field = np.memmap(path, ">f4", "r", shape=shape)
        dr.sum(field[:99])  # threads have stacks
        used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (128 << 20),) * 2)
        print(dr.nanargmax(field), dr.nanmean(field, axis=0)[-1] * shape[0])
    """
    assert run_python(program) == f"{2**28 - 1} 8.0"


@pytest.mark.backend("sycl")
@pytest.mark.parametrize(
    ("first", "second", "want"),
    [("host", "host", "host"), ("host", "shared", "shared"), ("shared", "device", "device")],
)
def test_usm_kinds_combine_as_in_dpnp(lib, first, second, want):
    x, y = (lib.xp.ones(5, dtype="f4", usm_type=kind) for kind in (first, second))
    results = dr.vecdot(x, y), *dr.average(x, weights=y, returned=True), dr.var(x, mean=y)
    assert [(float(r), r.usm_type) for r in results] == [(5, want), (1, want), (5, want), (0, want)]


def test_a_lazily_conjugated_tensor():
    torch = pytest.importorskip("torch")
    numbers = torch.tensor([1 + 2j, 3j])
    assert dr.sum(numbers.conj()) == 1 - 5j
    with pytest.raises(ValueError, match="read-only"):
        dr.sum(numbers, axis=(), out=numbers.clone().conj())


def test_pytorchs_bfloat16_needs_no_ml_dtypes():
    pytest.importorskip("torch")
    program = """
        import sys; sys.modules["ml_dtypes"] = None
        import torch, dpreduce as dr
        x = torch.full((1000,), 3, dtype=torch.bfloat16)
        print(dr.mean(x), dr.max(x, initial=3.01), dr.sum(x, dtype="f4"), dr.var(x, mean=1))
    """
    brain = "tensor({}, dtype=torch.bfloat16)".format
    assert run_python(program) == f"{brain('3.')} {brain('3.0156')} tensor(3000.) {brain('4.')}"
