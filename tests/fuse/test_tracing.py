"""The function's body stays as its author wrote it."""

import collections
import dataclasses
import functools
import gc
import math
import pickle
import threading
import types
import weakref

import numpy as np
import pytest
from fusing import assert_same, check_fused, library_calls, namespace, uniform

import dpreduce as dr
from dpreduce._recording.function import KEPT_RECORDINGS

host_only = pytest.mark.backend("host")
(X,) = uniform((6, 40))
FACTOR = 2.0


def residual(u, v):
    return np.abs(u - v).max()


def times_factor(x):
    return x * FACTOR


@dr.fuse
def decorated(x):
    """Twice."""
    return x * 2


def test_every_way_to_name_a_function(lib):
    xp = namespace(lib)
    helpers = types.SimpleNamespace(size=lambda x: xp.abs(x))
    absolute, total, linalg = xp.abs, xp.sum, xp.linalg

    def imports_it(x):
        return __import__(xp.__name__).abs(x).sum()

    ways = [
        lambda x: xp.sum(xp.abs(x)),
        lambda x: total(absolute(x)),
        lambda x, f=absolute: f(x).sum(),
        lambda x: helpers.size(x).sum(),
        lambda x: np.sum(np.abs(x)),
        lambda x: dr.sum(abs(xp.asarray(x))),
        lambda x: dr.linalg.vector_norm(x, ord=1),
        lambda x: linalg.norm(x.ravel(), 1),
        lambda x: dr.fuse(absolute)(x).sum(),
        lambda x: abs(x).sum() if isinstance(x, xp.ndarray) else None,
        functools.partial(lambda f, x: xp.abs(x).sum() * f if f != 1 else xp.abs(x).sum(), 1),
        imports_it,
    ]
    x = lib.put(X)
    for way in ways:
        plan = dr.explain(fused := dr.fuse(way), x)
        assert (len(plan.steps), len(plan.kernels)) == (1, 1), ways.index(way)
        assert_same(lib.get(fused(x)), X.sum(), 1e-6)


def test_a_function_that_the_trace_cannot_see_gets_real_arrays(lib):
    hidden = {"f": namespace(lib).negative}
    fused = dr.fuse(lambda x: hidden["f"](x + 1) * x)
    for data in X, X * 2:
        assert_same(lib.get(fused(lib.put(data))), -(data + 1) * data)


def test_patched_dpnp(lib):
    if lib.module != "dpnp":
        pytest.skip("only dpnp is patched")
    with dr.patch_dpnp():
        assert len(check_fused(lib, lambda xp, x: xp.sum(xp.abs(x)), X).steps) == 1


def test_other_threads_are_not_disturbed(lib):
    xp, x, seen = namespace(lib), lib.put(X), []
    names = "abs", "sum", "asarray"
    originals = [getattr(xp, name) for name in names]

    def meanwhile():
        seen.extend(getattr(xp, name) for name in names)
        seen.append(type(xp.abs(x)))
        seen.append(float(dr.fuse(lambda x: xp.abs(x).sum())(x)))

    @dr.fuse
    def waits(x):
        y = xp.abs(x)
        (thread := threading.Thread(target=meanwhile)).start()
        thread.join()
        return xp.sum(y)

    assert float(waits(x)) == seen.pop()
    assert all(a is b for a, b in zip(seen, [*originals, type(x)], strict=True))
    assert type(xp) is type(np) is types.ModuleType


@host_only
def test_threads_share_a_fused_function():
    fused, faults = dr.fuse(residual), []

    def work(seed):
        for size in range(20, 20 + KEPT_RECORDINGS):
            u, v = uniform((size + seed,), (size + seed,), seed=seed)
            faults.extend([size] * bool(fused(u, v) != residual(u, v)))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not faults
    assert len(fused._fused) == KEPT_RECORDINGS


def test_other_functions_run_in_the_library(lib):
    def mixed(xp, x, w):
        z = xp.sort(x * 2, axis=1)[:, 1:] @ w[1:]
        return xp.concatenate([z, z + 1]).sum(), z

    plan = check_fused(lib, mixed, X, X[0])
    assert [text.split(" = ")[1].partition("(")[0] for text in library_calls(plan)] == [
        "sort",
        "matmul",
        "concatenate",
    ]


@host_only
def test_shapes_that_depend_on_the_data():
    @dr.fuse
    def above(x, level):
        chosen = x[x > level]
        return chosen.sum() / len(chosen), np.unique(np.rint(x * level * 9))

    for level in 0.5, 0.5, 0.8, 0.1:
        for got, want in zip(above(X, level), above.__wrapped__(X, level), strict=True):
            assert_same(got, want, 1e-6)


@host_only
def test_our_other_functions_and_every_reduction(lib):
    gaps = np.where(X > 0.9, np.nan, X)

    def ours(xp, x, gaps):
        mask = x > 0.3
        return (
            dr.softmax(x * 2).max(1),
            dr.gemm(x + 1, x.T, reduce="max", axis=0),
            dr.stats(gaps * 2, ["nanmean", "count", "nanargmax", "nanstd"], 1, ddof=1),
            [
                getattr(dr, name)(gaps + 1, axis=1)
                for name in dr._patch.REDUCTIONS
                if name[:3] == "nan"
            ],
            dr.logsumexp(x * 2, axis=0) + dr.reduce_hypot(x * 2, axis=0),
            dr.average(x * 2, 1, x[0], True),
            dr.nanaverage(gaps, (1, 0), x.T, True),
            dr.vecdot(x + 1, x[0]),
            np.var(x * 2, 0, where=mask | (x[:, :1] > -1), mean=x[:1]),
            np.max(x * 2, 1, where=mask, initial=0.1),
            np.mean(x * 2, where=mask, dtype="f8"),
            np.add.reduce(x * 2),
            np.linalg.norm(x * 2, np.inf) + np.linalg.norm(x, 3, 1) + np.linalg.norm(x, 0, 1),
            np.trapezoid(np.diff(x), dx=0.5) + np.trace(x, 1) + np.outer(x[0], x[1]).sum(),
        )

    assert dr.patch_dpnp
    assert len(library_calls(check_fused(lib, ours, X, gaps, tolerance=1e-5))) == 2


@host_only
def test_errors_that_depend_on_the_data_are_raised_in_every_call():
    position, mean = (
        dr.fuse(lambda x: np.nanargmax(x + 1)),
        dr.fuse(lambda x: np.average(x, None, x)),
    )
    for _ in range(2):
        assert position(np.ones(3)) == 0 and mean(np.ones(3)) == 1
        with pytest.raises(ValueError, match="All-NaN"):
            position(np.full(3, np.nan))
        with pytest.raises(ZeroDivisionError):
            mean(np.zeros(3))


def assigns(x):
    x[0] = 1


def adds(x):
    x += 1


def adds_to_a_view(x):
    row = x.reshape(-1)[3:]
    row *= 2


WRITES = [
    assigns,
    adds,
    adds_to_a_view,
    lambda x: np.exp(x, out=x),
    lambda x: np.add(x, 1, x),
    lambda x: x.sort(),
    lambda x: x.T.fill(0),
    lambda x: np.copyto(x, 0),
    lambda x: np.cumsum(x, 0, None, x),
    lambda x: (x + 1).sum(0, out=x[0]),
    lambda x: np.nan_to_num(x, copy=False),
]


@pytest.mark.parametrize("write", WRITES)
def test_writing_to_an_argument_names_the_line_and_the_cure(lib, write):
    namespace(lib)
    x = lib.put(X)
    with pytest.raises(TypeError, match=r"test_tracing.py, line \d+: .* argument 'x'.*x\.copy"):
        dr.fuse(write)(x)
    assert_same(lib.get(x), X)


@pytest.mark.parametrize(
    "branch",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: float(x.max()),
        lambda x: x[0, 0].item(),
        lambda x: max(x[0, 0], x[0, 1]),
        lambda x: x[: x.argmax()],
        lambda x: math.exp(x.sum()),
    ],
)
def test_branching_on_a_value_names_the_line_and_the_cure(lib, branch):
    namespace(lib)
    with pytest.raises(TypeError, match=r"(?s)test_tracing.py, line \d+: .*where\(.*lambda x"):
        dr.fuse(branch)(lib.put(X))


def test_writes_to_the_functions_own_arrays(lib):
    def updates(xp, x):
        y = x.copy()
        before, row = y * 1, y[0]
        y += 1
        y[1:-1, 1:] = x[2:, :-1] * 2
        y[:2] *= 3
        y[y > 3] = 0
        z = xp.zeros_like(x)
        xp.multiply(y, 2, out=z)
        z = z.reshape(-1)
        z -= 1
        total = x.sum()
        earlier = total * 1
        total += 1
        return before, row * 1, y, z, earlier, total

    check_fused(lib, updates, X)


def test_arrays_that_the_function_creates(lib):
    def creates(xp, x):
        out, ramp = xp.zeros(x.shape, dtype="f4"), xp.arange(40, dtype="f4")
        early = x * ramp
        ramp[:5] = 0
        out[1:] = x[1:] + 1
        out += x
        return out, early, ramp * x

    check_fused(lib, creates, X)


@host_only
def test_a_write_that_could_show_in_another_array_is_refused():
    def through_a_reshape(x):
        y = x * 2
        y.T.reshape(-1)[0] = 1
        return y

    def through_the_library(x):
        y = x * 2
        np.split(y, 2)[0][0] = 1
        return y

    for function in through_a_reshape, through_the_library:
        with pytest.raises(TypeError, match="may share its memory"):
            dr.fuse(function)(X)


@host_only
def test_results_are_arrays_of_their_own():
    @dr.fuse
    def copies(x):
        return x * 2, x * 2, x.copy(), x, x[1:].T

    for _ in range(2):
        *own, same, view = copies(X)
        assert not any(np.shares_memory(a, b) for a in own for b in (*own, X) if a is not b)
        assert own[0] is not own[1] and same is X and np.shares_memory(view, X)


@host_only
def test_containers_in_and_out():
    Pair = collections.namedtuple("Pair", "low high")

    @dr.fuse
    def nested(arrays, *, named):
        return {"pair": Pair(arrays[0].min(), named["y"].max()), "rest": [len(arrays), None]}

    for k in range(2):
        want = {"pair": Pair((X + k).min(), (X * k).max()), "rest": [2, None]}
        assert nested([X + k, 3], named={"y": X * k}) == want

    Box = dataclasses.make_dataclass("Box", ["value"])
    with pytest.raises(TypeError, match="not in a Box"):
        dr.fuse(lambda x: Box(x + 1))(X)


@host_only
def test_it_retraces_only_for_what_changes_the_trace():
    traces, count = [], 0

    @dr.fuse
    def scaled(x, factor, axis=0):
        nonlocal count
        count += 1
        traces.append(x.dtype)
        return (x * (1 - factor / 2)).sum(axis)

    calls = [(X, 1.5), (X + 1, 2.5), (X.astype("f8"), 1.5), (X[0], 1.5), (X, 1.5, 1), (X, 3)]
    for call in calls * 2:
        x, factor, *axis = call
        assert_same(scaled(*call), (x * (1 - factor / 2)).sum(*axis or [0]), 1e-6)
    assert count == len(traces) == 5


@host_only
@pytest.mark.parametrize(
    "use",
    [
        lambda x, t: x * math.sqrt(abs(t)),
        lambda x, t: x + 1 if t > 0 else x - 1,
        lambda x, t: x * np.exp(t),
        lambda x, t: x[: int(t)] * t**2,
        lambda x, t: x * t**0.5,
        lambda x, t: np.ones(40, "f4") * t + x,
        lambda x, t: np.clip(x, -t, t) * isinstance(t, float),
        lambda x, t: np.copysign(x, t),
        lambda x, t: np.quantile(x, abs(t) / 9),
        lambda x, t: x.var(ddof=abs(t)) + x.max(initial=t),
        lambda x, t: x * len(f"{t}"),
        lambda x, t: np.float32(t) * x + t,
    ],
)
def test_what_python_does_with_a_float(use):
    fused = dr.fuse(use)
    for value in 2.0, 3.5, -1.25, 0.0, -0.0, 2.0, np.float32(3), np.float64(3):
        with np.errstate(all="ignore"):
            assert_same(fused(X, value), use(X, value), 1e-6, value)


@host_only
def test_globals_closures_and_attributes_are_looked_up_again(monkeypatch):
    class Model:
        def __init__(self):
            self.rate, self.weights, self.steps = 1.0, [1.0, 2.0], 0

        def shifted(self, x):
            return x + self.rate

        @dr.fuse
        def apply(self, x):
            return times_factor(self.shifted(x)) * self.weights[1] + offset

        @dr.fuse
        def step(self, x):
            self.steps += 1
            return x / self.steps

    model, offset = Model(), 0.5

    def check():
        for _ in range(2):
            assert_same(model.apply(X), Model.apply.__wrapped__(model, X))

    check()
    model.rate = 3.0
    check()
    model.weights[1] = 5.0
    check()
    offset = 7.0
    check()
    monkeypatch.setitem(globals(), "FACTOR", 4.0)
    check()
    offset = np.ones(40, "f4")
    check()
    offset *= 2
    check()
    assert [model.step(np.ones(1))[0] for _ in range(3)] == [1, 1 / 2, 1 / 3]


@host_only
def test_random_numbers_are_drawn_in_every_call():
    rng = np.random.default_rng(0)
    for noisy in lambda x: x + np.random.rand(), lambda x: x + rng.random(40):
        fused = dr.fuse(noisy)
        assert len({fused(X)[0, 0] for _ in range(3)}) == 3


@host_only
def test_a_traced_array_cannot_outlive_its_trace():
    state, leaked = types.SimpleNamespace(total=0), []

    class Holder:
        def __init__(self):
            self.total = 0

    def stores(x):
        state.total = state.total + x.sum()

    state = Holder()
    with pytest.raises(TypeError, match="stored a traced value in 'total'"):
        dr.fuse(stores)(X)
    assert state.total == 0
    dr.fuse(lambda x: leaked.append(x + 1))(X)
    with pytest.raises(TypeError, match="no values outside"):
        leaked[0] + 1


@host_only
def test_no_array_is_kept():
    fused = dr.fuse(lambda x: np.sort(x * 2).sum(0))
    gc.collect()
    gc.disable()
    try:
        x = X.copy()
        held = [weakref.ref(x), weakref.ref(fused(x))]
        del x
        assert [ref() for ref in held] == [None, None]
    finally:
        gc.enable()


@host_only
def test_it_is_an_ordinary_function():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Twice.")
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert decorated(3) == 6
    assert_same(decorated(x=X), X * 2)


@host_only
def test_bad_input():
    with pytest.raises(TypeError, match="takes a function"):
        dr.fuse(X)
    with pytest.raises(TypeError, match=r"not a numpy\.ma"):
        decorated(np.ma.masked_less(X, 0.5))
    with pytest.raises(TypeError, match="does not support arrays of type <U1"):
        decorated(np.array(["a"]))
    with pytest.raises(ValueError, match="broadcast"):
        dr.fuse(residual)(X, X.T)
    with pytest.raises(np.exceptions.AxisError):
        dr.fuse(lambda x: x.sum(2))(X)
    with pytest.raises(IndexError):
        dr.fuse(lambda x: x[6])(X)
    with pytest.raises(TypeError, match="cannot cast float64 to int32"):
        dr.fuse(lambda x: x.astype("i4").__iadd__(x))(X)
    assert type(np) is types.ModuleType


@pytest.mark.backend("sycl")
def test_queues_and_kinds_of_memory(lib):
    import dpctl

    xp, fused = namespace(lib), dr.fuse(lambda u, v: u + v)
    shared, on_host = (xp.asarray(X, usm_type=kind) for kind in ("shared", "host"))
    for u, v in (on_host, shared), (on_host, on_host.copy()), (shared, on_host):
        assert fused(u, v).usm_type == (u + v).usm_type
    with pytest.raises(ValueError, match="different queues"):
        fused(shared, xp.asarray(X, sycl_queue=dpctl.SyclQueue(shared.sycl_device)))
    with pytest.raises(TypeError):
        fused(shared, X)
