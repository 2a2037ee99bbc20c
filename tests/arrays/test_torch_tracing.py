"""Tracing, compiling and exporting, and gradients that would be lost."""

import io

import pytest
from calls import OF_TWO

import dpreduce as dr
from dpreduce._functions.public import REDUCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
torch = pytest.importorskip("torch")


@pytest.fixture
def normal(lib):
    if lib.module != "torch":
        pytest.skip("for tensors")
    return lambda *shape: torch.randn(*shape, device=lib.device)


def program(x, w):
    low, place = dr.stats(x, ["min", "argmax"], axis=1)
    out = torch.zeros(x.shape[1], dtype=torch.float64, device=x.device)
    dr.sum(x, 0, out=out, where=x > 0)
    return (
        dr.softmax(x) + dr.layer_norm(x, w, eps=0.1),
        low + place,
        out,
        dr.stats(x, ["mean", "std"], ddof=1).std,
        dr.var(x, (0, 1), "f8", keepdims=True, mean=0.5),
        *dr.average(x, 1, w.abs(), returned=True),
        dr.linalg.vecdot(x, w) + dr.linalg.vector_norm(x, axis=-1, ord=3),
        dr.gemm(x, x.T, alpha=2, bias=1.5, activation="relu", reduce="max", axis=1),
        dr.gemm(x, x.T, reduce=["min", "argmin"], axis=0).argmin,
    )


class Module(torch.nn.Module):
    forward = staticmethod(program)


def traced_by(way, inputs):
    from torch.fx.experimental.proxy_tensor import make_fx

    if way == "jit":
        stored = io.BytesIO()
        torch.jit.save(torch.jit.trace(program, inputs, check_trace=False), stored)
        return torch.jit.load(io.BytesIO(stored.getvalue()))
    if way == "compile":
        return torch.compile(program, fullgraph=True, dynamic=True, backend="aot_eager")
    if way.endswith("export"):
        return torch.export.export(Module(), inputs, strict=way != "export").module()
    early = way == "pre_dispatch"
    return make_fx(program, tracing_mode="real" if early else way, pre_dispatch=early)(*inputs)


@pytest.mark.backend("host", "cuda")
@pytest.mark.parametrize(
    "way", ["jit", "real", "symbolic", "pre_dispatch", "compile", "export", "strict export"]
)
def test_a_traced_program_computes_from_its_new_input(normal, way):
    traced = traced_by(way, (normal(3, 8), normal(8)))
    for rows in (3, 5) if way in ("symbolic", "compile") else (3,):
        inputs = normal(rows, 8), normal(8)
        torch.testing.assert_close(tuple(traced(*inputs)), program(*inputs))


@pytest.mark.backend("host", "cuda")
def test_every_operator_passes_opcheck(normal):
    import dpreduce.torch_ops  # noqa: F401

    x = normal(3, 8)
    calls = {
        name.rpartition(".")[2]: ((x,) * (1 + (name in OF_TWO)), {"axis": [1]})
        for name in REDUCTIONS
        if name[:2] != "am"
    }
    calls |= {name: ((x.T,), {}) for name in ("softmax", "log_softmax", "layer_norm", "rms_norm")}
    calls |= {
        "vecdot": ((normal(8, 2, 3).permute(2, 1, 0),) * 2, {}),
        "stats": ((x, "min var"), {"axis": [0]}),
        "gemm": ((x, x.T), {"reduce": "argmin", "axis": [0], "keepdims": True}),
        "cooperative_reduce": ((x[None],), {}),
        "cooperative_reduce_listed": ((x[None],), {"reduce": "sum argmax", "axis": [1]}),
    }
    for name, (args, kwargs) in calls.items():
        outcome = torch.library.opcheck(getattr(torch.ops.dpreduce, name), args, kwargs)
        assert set(outcome.values()) == {"SUCCESS"}


@pytest.mark.backend("host", "cuda")
def test_whatever_would_lose_a_gradient_raises(normal):
    from torch.autograd import forward_ad

    x, learned = normal(3, 8), normal(8).requires_grad_()
    traced = torch.jit.trace(lambda t: dr.sum(t), x[0], check_trace=False)
    for call in (
        dr.sum,
        traced,
        lambda w: dr.rms_norm(x, w),
        lambda w: dr.Accumulator("sum").update(w),
    ):
        with pytest.raises(RuntimeError, match=r"torch\.no_grad\(\)") as caught:
            call(learned)
        assert "detach" not in str(caught.value)
        with torch.no_grad():
            call(learned)
        with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode"):
            call(forward_ad.make_dual(x[0], x[1]))
    with pytest.raises(RuntimeError, match="no gradients"):
        torch.func.jvp(dr.sum, (x,), (x,))
    with pytest.raises(RuntimeError, match="no gradients"):
        torch.func.grad(dr.sum)(x)


@pytest.mark.backend("host", "cuda")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_an_accumulator_cannot_be_traced(normal):
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(lambda t: dr.Accumulator("sum").update(t).result(), normal(4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: dr.median(x + 1, 1) * 2,
        lambda x: dr.gemm(x + 1, x.T, reduce="top_k", k=2).values * 2,
        lambda x: dr.cov(x + 1) * 2,
        lambda x: dr.nearest(x + 1, x).distances * 2,
    ],
)
def test_a_function_without_an_operator_runs_between_graphs_or_is_refused(function):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager")
    for x in torch.rand(2, 3, 5):
        torch.testing.assert_close(compiled(x), function(x))
    with pytest.raises(RuntimeError, match="no PyTorch operator"):
        torch.fx.experimental.proxy_tensor.make_fx(function)(x)


def written_to_a_view(x):
    out = torch.zeros_like(x)
    dr.cumsum(x, 0, None, out[:])
    return out


CONSTANT = {
    "sum": lambda x: dr.sum(x, 0, initial=x[0, 0]),
    "median": lambda x: dr.median(x, 1),
    "top_k": lambda x: dr.top_k(x, 2).values,
    "softmax": dr.softmax,
    "out": written_to_a_view,
}
INDICES = {
    "argmax": dr.argmax,
    "stats": lambda x: dr.stats(x, ["argmin", "argmax"], axis=1).argmax,
    "gemm": lambda x: dr.gemm(x.detach(), x.T, reduce="argmin", axis=1),
    "scan": lambda x: dr.scan(x, "argmax", axis=0),
    "count": dr.count_nonzero,
}


@pytest.mark.backend("host", "cuda")
@pytest.mark.parametrize("call", CONSTANT.values(), ids=CONSTANT)
def test_torch_func_refuses_only_a_tensor_with_a_gradient(normal, call):
    x, one = normal(5, 13), normal(1)[0]

    def after_a_write(x):
        view = (y := x.clone())[:]
        y += 1
        return call(view)

    slope = torch.func.grad(lambda t: t * (call(x) + call(x + 1)).sum())(one)
    torch.testing.assert_close(slope, (call(x) + call(x + 1)).sum())
    torch.testing.assert_close(torch.func.functionalize(after_a_write)(x), call(x + 1))
    with pytest.raises(RuntimeError, match="no gradients"):
        torch.func.grad(lambda t: torch.func.grad(lambda s: s * call(t).sum())(one))(x)


@pytest.mark.backend("host", "cuda")
@pytest.mark.parametrize("call", INDICES.values(), ids=INDICES)
def test_indices_and_counts_take_a_tensor_with_a_gradient(normal, call):
    from torch.fx.experimental.proxy_tensor import make_fx

    x = normal(5, 13)
    want, learned = call(x), x.clone().requires_grad_()
    torch.testing.assert_close(call(learned), want)
    assert torch.func.grad(lambda t: t[0, 0] * call(t).sum())(x)[0, 0] == want.sum()
    if call is not INDICES["scan"]:
        torch.testing.assert_close(make_fx(lambda t: call(t))(learned + 1)(learned), want)
    assert dr.Accumulator("argmax").update(learned).result() == x.argmax()


@pytest.mark.backend("host", "cuda")
def test_a_call_that_would_lose_a_gradient_leaves_out_as_it_was(normal):
    out = normal(3).zero_()
    with pytest.raises(RuntimeError, match="no gradients"):
        dr.cumsum(normal(3).requires_grad_(), 0, None, out)
    assert not out.any()


@pytest.mark.backend("host")
def test_without_pytorchs_private_functions_a_call_is_right_or_refused(monkeypatch):
    from torch.fx.experimental.proxy_tensor import make_fx

    from dpreduce._arrays import torch_arrays
    from dpreduce._runtime import tracing

    class Lacking:
        """torch._C, as dpreduce would find it. PyTorch's own Python still needs the real one."""

    with monkeypatch.context() as patch:
        patch.setattr(torch, "_C", Lacking)
        public_probes = tracing._other_tracers.__wrapped__()
    monkeypatch.setattr(tracing, "_other_tracers", lambda: public_probes)
    monkeypatch.setattr(torch_arrays, "_FORWARD", {})
    x = torch.rand(3, 5)
    torch.testing.assert_close(dr.sum(x, 0), x.sum(0))
    torch.testing.assert_close(torch.func.grad(lambda t: t * dr.max(x))(x[0, 0]), x.max())
    for early in False, True:
        traced = make_fx(lambda t: dr.sum(t, 0), pre_dispatch=early)(x)
        torch.testing.assert_close(traced(x + 1), (x + 1).sum(0))
    with pytest.raises(RuntimeError, match="forward-mode"):
        torch.func.jvp(dr.sum, (x,), (x,))
    monkeypatch.delattr(torch._C, "_AutoDispatchBelowAutograd")
    with pytest.raises(RuntimeError, match=r"lacks torch\._C\._AutoDispatchBelowAutograd"):
        torch.ops.dpreduce.sum(x)
