"""A fused function's Python runs on every call, as its author wrote it."""

import collections
import dataclasses
import functools
import gc
import math
import pickle
import types
import weakref

import numpy as np
import pytest
from fusing import assert_same, check_fused, library_calls, namespace, uniform
from oracle import PAIRS

import dpreduce as dr
from dpreduce._functions import public
from dpreduce._functions.call import Call
from dpreduce._kernels.expression import Number, cast, less
from dpreduce._plans.reduce.rules import Rule, Typed
from dpreduce._plans.reduce.terms import Sample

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


def test_a_function_may_come_from_a_dict(lib):
    hidden = {"f": namespace(lib).negative}
    fused = dr.fuse(lambda x: hidden["f"](x + 1) * x)
    for data in X, X * 2:
        assert_same(lib.get(fused(lib.put(data))), -(data + 1) * data)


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
                getattr(dr, name)(gaps + 1, *[x] * (name in PAIRS), axis=1)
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
    value = dr.fuse(lambda x: Box(x + 1))(X).value
    assert type(value) is np.ndarray
    assert_same(value, X + 1)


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
def test_asking_for_a_result_type_computes_nothing():
    def function(x):
        doubled = x * 2
        return doubled.astype(np.result_type(doubled, np.complex64, 1)).real.max(0)

    assert_same(dr.fuse(function)(X), function(X))
    assert len(dr.explain(dr.fuse(function), X).steps) == 1


@host_only
def test_bad_input():
    with pytest.raises(TypeError, match="takes a function"):
        dr.fuse(X)
    with pytest.raises(TypeError, match=r"not a numpy\.ma"):
        decorated(np.ma.masked_less(X, 0.5))
    with pytest.raises(ValueError, match="broadcast"):
        dr.fuse(residual)(X, X.T)
    with pytest.raises(np.exceptions.AxisError):
        dr.fuse(lambda x: x.sum(2))(X)
    with pytest.raises(IndexError):
        dr.fuse(lambda x: x[6])(X)
    with pytest.raises(TypeError, match="Cannot cast ufunc 'add' output"):
        dr.fuse(lambda x: x.astype("i4").__iadd__(x))(X)
    assert type(np) is types.ModuleType


@host_only
def test_an_array_of_a_type_that_no_kernel_has_is_passed_on():
    names = np.array(list("abcdef"))
    assert dr.fuse(lambda names, x: names[x.sum(1).argmax()])(names, X) == names[X.sum(1).argmax()]


@host_only
def test_side_effects_happen_once_in_every_call():
    seen = []

    @dr.fuse
    def scaled(x, factor, axis=0):
        seen.append(x.dtype)
        return (x * (1 - factor / 2)).sum(axis)

    calls = [(X, 1.5), (X + 1, 2.5), (X.astype("f8"), 1.5), (X[0], 1.5), (X, 1.5, 1), (X, 3)] * 2
    for call in calls:
        x, factor, *axis = call
        assert_same(scaled(*call), (x * (1 - factor / 2)).sum(*axis or [0]), 1e-6)
    assert seen == [call[0].dtype for call in calls]


@pytest.mark.parametrize(
    "look",
    [
        lambda x: 1 if x.max() > 0 else -1,
        lambda x: float(x.max()),
        lambda x: x[0, 0].item(),
        lambda x: float(max(x[0, 0], x[0, 1])),
        lambda x: len(x[0, : int(x[0].argmax())]),
        lambda x: math.exp(x.max()),
    ],
)
def test_recording_goes_on_after_a_look_at_a_value(lib, look):
    plan = check_fused(lib, lambda xp, x: xp.abs(x - float(look(x * 2))).max(), X)
    assert "max(absolute(x - " in plan.steps[-1].text


def test_what_no_kernel_does_runs_in_the_library(lib):
    def mixed(xp, x, w):
        z = xp.sort(x * 2, axis=1)[:, 1:] @ w[1:]
        return xp.concatenate([z, z + 1]).sum(), z

    (call,) = library_calls(check_fused(lib, mixed, X, X[0]))
    assert " = sort(" in call


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda x: x + x.T, ValueError),
        (lambda x: x[6], IndexError),
        (lambda x: x.reshape(7, -1), ValueError),
        (lambda x: x[x > 9].max(), ValueError),
        (lambda x: ~x, (TypeError, ValueError)),
    ],
)
def test_an_error_is_raised_at_its_line(lib, fault, error):
    @dr.fuse
    def survives(x):
        with pytest.raises(error):
            fault(x * 2)
        return x * 2

    namespace(lib)
    assert_same(lib.get(survives(lib.put(X))), X * 2)


@host_only
def test_numpy_does_the_work_under_an_errstate_that_raises():
    def divides(x):
        return (x / (x - x)).max()

    def guards_itself(x):
        quiet = divides(x)
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            divides(x)
        return quiet

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        dr.fuse(divides)(X)
    assert dr.fuse(guards_itself)(X) == np.inf


@pytest.mark.backend("host", "cuda")
def test_it_warns_once_if_the_arrays_are_not_arguments(lib):
    class Model:
        @dr.fuse
        def total(self):
            return (self.weights * 2).max()

    namespace(lib)
    model = Model()
    model.weights = lib.put(X)
    with pytest.warns(RuntimeWarning, match="fused nothing in .*total.*Pass weights") as caught:
        assert [float(model.total()) for _ in range(3)] == [X.max() * 2] * 3
    assert [x.filename for x in caught] == [__file__]


def test_a_new_reduction_fuses_without_a_second_definition(lib, monkeypatch):
    def is_negative(elements, operator, code):
        return Sample(Number(cast(less(elements[0].re, 0), code)))

    def typed(operator, given):
        return Typed(operator, value="u8", result="i8", written="i8", term=is_negative)

    rule = Rule("count_negative", typed, "sum")
    monkeypatch.setattr(public, "REDUCTIONS", dict(public.REDUCTIONS))

    @public.reduction
    def count_negative(a, axis=None, *, keepdims=False):
        return Call(rule, a, axis, None, None, keepdims)

    plan = check_fused(lib, lambda xp, x: count_negative(x - 0.5, 1), X)
    assert len(plan.steps) == len(plan.kernels) == 1
    assert_same(count_negative(X - 0.5, 1), (X < 0.5).sum(1))
