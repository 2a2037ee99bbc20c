"""The adapter for PyTorch's XPU tensors, on stand-ins."""

import numpy as np
import pytest
from calls import sample
from oracle import BFLOAT16, check, check_rows
from subprocesses import run_python

import dpreduce as dr
from dpreduce._bench.targets import Target
from dpreduce._cli import selftest_checks

pytestmark = pytest.mark.backend("sycl")
torch = pytest.importorskip("torch")
DATA = sample("sum", "f4", (300, 700))


@pytest.fixture
def xpu():
    import xpu_stand_in

    with xpu_stand_in.as_if_present():
        yield xpu_stand_in


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_view_is_reduced_in_place_on_the_current_stream(xpu, axis):
    tensor = xpu.put(DATA)[3:, 1::2]
    view = dr._arrays.kind_of(tensor).view(tensor)
    assert (view.backend, view.address, view.place) == ("sycl", tensor.data_ptr(), xpu.QUEUE)
    result = dr.var(tensor, axis)
    assert type(result) is xpu.XpuTensor
    check(result.cpu().numpy(), "var", DATA[3:, 1::2], axis)


def test_bfloat16(xpu):
    def fetched(tensor):
        return tensor.cpu().view(torch.int16).numpy().view(BFLOAT16)

    tensor, data = xpu.put(torch.tensor(DATA).bfloat16()), DATA.astype(BFLOAT16)
    check(fetched(dr.sum(tensor, 0)), "sum", data, 0)
    check(fetched(dr.max(tensor, 1)), "max", data, 1)
    check_rows(fetched(dr.softmax(tensor)), "softmax", data)


def test_other_arguments_and_several_results(xpu):
    tensor, out = xpu.put(DATA), xpu.put(np.zeros(300, "f4"))
    assert dr.sum(tensor, 1, out=out, where=DATA > 0) is out
    check(out.cpu().numpy(), "sum", DATA, 1, where=DATA > 0)
    low, high = dr.stats(tensor, ["min", "max"])
    assert (float(low), float(high)) == (DATA.min(), DATA.max())
    product = dr.gemm(tensor, tensor.T, reduce="argmax", axis=1)
    assert product.cpu().tolist() == list(range(300))
    assert float(dr.sum(tensor[:0])) == 0


def test_a_cpu_tensor_is_not_mixed_in(xpu):
    with pytest.raises((RuntimeError, ValueError), match="different devices"):
        dr.vecdot(xpu.put(DATA), torch.tensor(DATA))


def test_two_sycl_runtimes_are_refused_before_the_queue_is_touched(xpu, monkeypatch):
    from dpreduce._arrays import xpu_arrays

    tensor = xpu.put(DATA)
    monkeypatch.setattr(xpu_arrays, "mapped_files", lambda: "/a/libsycl.so.8\n/b/libsycl.so.9.0\n")
    monkeypatch.delattr(torch.xpu, "current_stream")
    xpu_arrays._require_one_libsycl.cache_clear()
    with pytest.raises(RuntimeError, match=r"different SYCL runtimes.*Install the dpctl"):
        dr.sum(tensor)


def test_selftests_checks_of_tensors(xpu):
    target = Target("sycl", "stand-in", True, xpu.put, xpu.QUEUE.wait, {}, {})
    assert [run() for _, run in selftest_checks._tensors(target, [], {})] == [True] * 3


def test_dpnp_is_not_needed(request):
    program = """
        import sys
        sys.modules["dpnp"] = None
        import dpreduce, xpu_stand_in as xpu
        with xpu.as_if_present():
            print(float(dpreduce.sum(xpu.put([1.0] * 2_000_000))))
    """
    assert run_python(program, PYTHONPATH=str(request.path.parent)) == "2000000.0"


def test_on_a_gpu_even_a_small_tensor_is_addressed_with_64_bits(xpu, monkeypatch):
    """A tensor may lie beyond 4 GB in a segment of PyTorch's allocator. dpnp's memory cannot."""
    import dpnp

    from dpreduce._backends import sycl

    asked, find, set_up = [], sycl.find_kernel, sycl.Batch.__init__

    def noted(*arguments, large_buffers):
        asked.append(large_buffers)
        return find(*arguments, large_buffers=large_buffers)

    def as_on_a_gpu(batch, *arguments):
        set_up(batch, *arguments)
        batch.on_gpu = True

    monkeypatch.setattr(sycl, "find_kernel", noted)
    monkeypatch.setattr(sycl.Batch, "__init__", as_on_a_gpu)
    ones = np.ones(77, "f4")
    assert ([float(dr.sum(dpnp.asarray(ones))) for _ in range(4)], asked) == ([77] * 4, [False])
    assert (float(dr.sum(xpu.put(ones))), asked[-1]) == (77, True)
