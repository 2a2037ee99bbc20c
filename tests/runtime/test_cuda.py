"""Streams and graphs on an NVIDIA GPU."""

import numpy as np
import pytest

import dpreduce as dr
from dpreduce._backends import load_backend

pytestmark = pytest.mark.backend("cuda")


def entered(lib, stream):
    return lib.xp.cuda.stream(stream) if lib.module == "torch" else stream


def test_each_stream_keeps_its_own_order_and_scratch(lib):
    size = 1 << 24
    arrays = [lib.put(np.full(size, 100 * n, "i4")) for n in range(4)]
    make = lib.xp.cuda.Stream
    streams = [make() if lib.module == "torch" else make(non_blocking=True) for _ in arrays]
    lib.get(dr.sum(arrays[0]))
    results = []
    for step in range(1, 51):
        for n, stream in enumerate(streams):
            with entered(lib, stream):
                arrays[n] += 1
                results.append((dr.sum(arrays[n]), (100 * n + step) * size))
    for stream in streams:
        stream.synchronize()
    assert [int(lib.get(got)) for got, _ in results] == [want for _, want in results]


def test_a_call_returns_before_the_gpu_gets_to_it():
    torch = pytest.importorskip("torch")
    array = torch.ones(1 << 22, device="cuda")
    dr.sum(array)
    torch.cuda._sleep(1 << 30)
    result = dr.sum(array)
    assert not torch.cuda.current_stream().query()
    assert result == 1 << 22


@pytest.mark.parametrize("size", [1000, 1 << 22])
def test_a_call_can_be_captured_in_a_graph(size):
    torch = pytest.importorskip("torch")
    array = torch.ones(size, device="cuda")
    dr.sum(array), dr.sum(array)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = dr.sum(array)
    for value in (2, 3):
        array.fill_(value)
        graph.replay()
        assert result == value * size


def test_out_on_the_host_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(RuntimeError, match="out= on cpu"):
        dr.sum(torch.ones(3, device="cuda"), out=torch.zeros(()))


def test_a_cupy_graph_keeps_its_scratch():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.ones(1 << 22, "f4")
        scratch_bytes = dr.explain(dr.sum, array).scratch_bytes
        stream.begin_capture()
        result = dr.sum(array)
        graph = stream.end_capture()
        later = [cupy.full(scratch_bytes, 7, "u1") for _ in range(50)]
        graph.launch(stream)
        assert result == 1 << 22
        assert all((other == 7).all() for other in later)


def test_a_layout_that_needs_an_upload_refuses_capture():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        view = cupy.ones((4,) * 6, "f4")[(slice(0, 3),) * 6]
        assert dr.sum(view) == 3**6
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="cannot capture"):
            dr.sum(view)
        stream.end_capture()


def test_a_captured_product_keeps_its_scratch(lib):
    if lib.module != "cupy":
        pytest.skip("PyTorch gives a graph a pool of its own")
    cupy = lib.xp
    a, out = cupy.ones((2048, 2048), "f4"), cupy.zeros((), "f4")
    with cupy.cuda.Stream() as stream:
        assert dr.explain(dr.gemm, a, a, reduce="max").vendor
        stream.begin_capture()
        dr.gemm(a, a, reduce="max", out=out)
        graph = stream.end_capture()
        others = [cupy.full(size, 7, "u1") for size in range(512, 16384, 512)]
        graph.launch(stream)
        stream.synchronize()
    assert float(out) == 2048
    assert all(bool((other == 7).all()) for other in others)


LATE_WRITER = r"""
extern "C" __global__ void fill(float* x, float value) {
  asm volatile("griddepcontrol.launch_dependents;");
  for (int i = 0; i < 4; ++i) __nanosleep(500000);
  x[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
"""


def test_a_kernel_that_starts_early_waits_for_its_input(lib):
    """The kernel before it gives leave to start, and writes a millisecond or more later."""
    if lib.module != "cupy" or not lib.has_clusters:
        pytest.skip("needs CuPy, and compute capability 9.0")
    cupy = lib.xp
    fill, x = cupy.RawKernel(LATE_WRITER, "fill"), cupy.zeros((128, 256), "f4")
    calls = [
        (lambda: dr.sum(x), x.size),
        (lambda: dr.sum(x, axis=0), 128),
        (lambda: dr.sum(x.reshape(-1, 4), axis=1), 4),
        (lambda: dr.rms_norm(x.ravel(), eps=2.0**40), 2.0**-20),
    ]
    # Several times, as a first call takes too long to overlap anything.
    for value, (call, factor) in enumerate(calls * 3, 1):
        fill((128,), (256,), (x, np.float32(value)))
        np.testing.assert_allclose(call().get(), value * factor, rtol=1e-5)


@pytest.mark.parametrize("size", [1000, 1 << 22])
def test_a_repeated_cupy_call_takes_the_short_way(size, monkeypatch):
    cupy = pytest.importorskip("cupy")
    assert dr.sum(cupy.ones(size, "f4")) == size
    monkeypatch.delattr("dpreduce._runtime.arguments.kind_of")
    assert dr.sum(cupy.full(size, 2, "f4")) == 2 * size


def test_the_driver_gives_the_size_of_a_cluster():
    """A question that the driver refused would turn clusters off without a word."""
    device = load_backend("cuda").describe(0, None)
    if device.matrix_unit != "wgmma" or "MIG" in device.name:
        pytest.skip("for a whole Hopper GPU")
    assert device.cluster_size == 8
