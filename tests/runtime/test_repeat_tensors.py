"""The short way for tensors, which are looked at through DLPack where PyTorch offers that."""

from unittest import mock

import numpy as np
import pytest

import dpreduce as dr
from dpreduce import _native
from dpreduce._arrays import GLANCES, kind_of
from dpreduce._runtime import engine
from dpreduce._runtime.repeat import forget_plans

torch = pytest.importorskip("torch")


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=pytest.mark.backend("host")),
        pytest.param("cuda", marks=pytest.mark.backend("cuda")),
    ]
)
def device(request):
    return request.param


@pytest.fixture(autouse=True, params=["present", "older"])
def release(request, monkeypatch):
    """An older PyTorch has neither DLPack's C functions nor torch.compile's allocators."""
    kind = kind_of(torch.ones(1))
    if request.param == "older":
        monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)
        for name in "_empty_strided_cpu", "_empty_strided_cuda":
            monkeypatch.delattr(torch._C._dynamo.guards, name, raising=False)
    monkeypatch.setitem(GLANCES, torch.Tensor, kind.quickest_glance())
    forget_plans()
    yield
    forget_plans()


def repeated(function, *args, **kwargs):
    function(*args, **kwargs)
    with mock.patch.object(engine, "call", side_effect=AssertionError("it went the usual way")):
        return function(*args, **kwargs)


def test_the_extension_reads_the_layout_wherever_pytorch_offers_that(device):
    offered = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None) is not None
    assert isinstance(GLANCES[torch.Tensor], _native.ExchangedGlance) == offered


def test_similar_tensors_are_told_apart(device):
    memory = torch.arange(1, 257, dtype=torch.int32, device=device)
    views = [
        memory.view(dtype).as_strided(shape, strides, offset)
        for dtype in (torch.int32, torch.int16, torch.uint8)
        for shape in ((2, 3), (3, 2), (2, 2))
        for strides in ((3, 1), (1, 3), (8, 2), (0, 1))
        for offset in (0, 1, 32)
    ]
    for view in [*views, *(x.cpu() for x in views)] * 2:
        torch.testing.assert_close(dr.max(view, axis=0), view.amax(0))


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 3, 1, 2), (4, 40, 50)])
def test_a_result_is_like_the_first(device, shape):
    x = torch.rand(shape, device=device)
    first, again = dr.sum(x, axis=0), repeated(dr.sum, x, axis=0)
    torch.testing.assert_close(again, first, rtol=0, atol=0, check_stride=True)
    assert (type(again), again.requires_grad, again.is_inference()) == (torch.Tensor, False, False)
    with torch.inference_mode():
        assert repeated(dr.sum, x, axis=0).is_inference()
    with torch.device("meta"):
        torch.testing.assert_close(repeated(dr.sum, x, axis=0), first)
    assert again.resize_(10_000).shape == (10_000,)


def test_a_size_may_be_a_numpy_integer(device):
    x = torch.arange(9.0, device=device)
    assert repeated(dr.top_k, x, np.int64(2)).values.tolist() == [8, 7]


def test_flags_are_looked_at_again(device):
    x = torch.tensor([1 + 2j, 3 + 4j], device=device)
    assert [dr.sum(y).item() for y in (x, x, x.conj())] == [4 + 6j, 4 + 6j, 4 - 6j]
    assert [dr.sum(y).item() for y in (x.imag, x.imag, x.conj().imag)] == [6, 6, -6]
    with pytest.raises(RuntimeError, match="no gradients"):
        dr.sum(x.requires_grad_())


def test_what_only_looks_like_an_earlier_tensor_is_refused(device):
    x = torch.ones(4, dtype=torch.uint8, device=device)
    assert repeated(dr.sum, x) == 4
    for other, cause in (
        (x.to_sparse(), "not sparse"),
        (x.to("meta"), "not ones on meta"),
        (x.view(torch.uint4), "does not support"),  # to DLPack this is a byte too
    ):
        with pytest.raises(TypeError, match=cause):
            dr.sum(other)


def test_a_tensor_that_changes_in_place_is_looked_at_again(device):
    x = torch.arange(6.0, device=device).reshape(2, 3)
    assert repeated(dr.sum, x, axis=0).tolist() == [3, 5, 7]
    assert dr.sum(x.t_(), axis=0).tolist() == [3, 12]
    assert dr.sum(x.set_(torch.ones(2, 3, device=device)), axis=0).tolist() == [2, 2, 2]


def test_writing_to_a_lazy_clone_leaves_the_original(device):
    x = torch.ones(4, device=device)
    repeated(dr.cumsum, x, 0, out=torch.empty_like(x))
    original = torch.zeros_like(x)
    assert dr.cumsum(x, 0, out=original._lazy_clone()).tolist() == [1, 2, 3, 4]
    assert original.tolist() == [0] * 4
