"""What check_intel_driver.py submits: each function, type, strategy, finish and barrier."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from intel_gpus import Gpu

import dpreduce as dr
from dpreduce._core import dpctl_api
from dpreduce._core.options import BARRIERS, FINISHES, STRATEGIES
from dpreduce._functions.call import Call as ReduceCall
from dpreduce._functions.grouping import Grouping, reduced
from dpreduce._functions.named import Calls
from dpreduce._kernels.build_flags import LARGE_BUFFER_BYTES
from dpreduce._nearest.tiled import tiled
from dpreduce._plans.reduce import rules
from dpreduce._runtime.arguments import view_of

Empty = Callable[..., Any]  # of a shape and a type, on the GPU
SHAPE = (1500, 328)
TYPES = ("?", "i1", "u2", "i4", "i8", "f2", "f4", "c8", "f8", "c16")
NORMALISATIONS = ("softmax", "log_softmax", "layer_norm", "rms_norm")
# These read a result back, and may then raise over its garbage.
JUDGE_THEIR_DATA = ("nanargmax", "nanargmin", "average")


class Call(NamedTuple):
    label: str
    run: Callable[[], Any]
    on_every_gpu: bool = False


def calls(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    """The same labels for every GPU, so that they can take turns. Each adapts to what it has."""
    plain = _functions, _types, _settings, _loaders, _normalisations
    for family in *plain, _products, _fused, _groups, _order, _scans, _operators:
        yield from family(gpu, empty)
    huge = empty((LARGE_BUFFER_BYTES // 4096 + 1, 1024), "f4")
    yield _call("a buffer over 4 GB", dr.sum, huge, 0)._replace(on_every_gpu=True)
    yield _call("a linked kernel over 4 GB", dr.vecdot, huge, huge)
    yield _call("a normalisation over 4 GB", dr.softmax, huge[-8:])
    yield _call("a product over 4 GB", dr.gemm, huge[-64:], huge[:64].T, reduce="max")
    yield _call(
        "borrowed memory, which may lie beyond 4 GB", dr.vecdot, huge[:8], _borrowed(huge[-8:])
    )


def _call(
    label: str,
    function: Callable[..., Any],
    *arguments: Any,
    forced: dict[str, Any] | None = None,
    **keywords: Any,
) -> Call:
    judges = getattr(function, "__name__", "") in JUDGE_THEIR_DATA

    def run() -> None:
        with dr.options(**forced or {}), suppress(*[ValueError, ZeroDivisionError] * judges):
            function(*arguments, **keywords)

    return Call(" ".join([label, *(f"{k}={v}" for k, v in (forced or {}).items())]), run)


def _functions(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    x = empty(SHAPE, "f4")
    public = {name: getattr(dr, name) for name in dr.__all__}
    for name, function in (public | {"vector_norm": dr.linalg.vector_norm}).items():
        known = inspect.signature(function).parameters if inspect.isfunction(function) else ()
        if "axis" in known and not {"activation", "reduction", "operator"}.intersection(known):
            more = {"vecdot": [x], "stats": [["min", "max", "mean", "var"]], "top_k": [5]}.get(
                name, []
            )
            more = [0.25] if "q" in known else [x] if {"y", "b"}.intersection(known) else more
            for axis in 0, 1:
                yield _call(f"{name} axis={axis}", function, x, *more, axis=axis)
    yield _call("Accumulator", lambda: dr.Accumulator("var", axis=0).update(x))


def _types(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    for code in TYPES:
        x = empty(SHAPE, code if gpu.fp64 else {"f8": "f4", "c16": "c8"}.get(code, code))
        for function, axis in (dr.sum, 0), (dr.argmax, 1), (dr.var, None):
            yield _call(f"{function.__name__} of {code}", function, x, axis)
    for shape, axis in ((5000, 4), 1), ((4, 5000), 0), ((1 << 22,), 0), ((0, 7), 0):
        yield _call(f"sum of {shape}", dr.sum, empty(shape, "f4"), axis)


def _cooperative(gpu: Gpu) -> Iterator[dict[str, Any]]:
    for barrier in BARRIERS:
        yield {"strategy": "cooperative", "barrier": barrier if gpu.wide else "work_group"}


def _settings(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    x = empty(SHAPE, "f4")
    others = [{"strategy": name} for name in STRATEGIES if name != "cooperative"]
    for strategy in (*others, *_cooperative(gpu)):
        for finish in (None, *(name for name in FINISHES if name != "cluster")):
            for axis in 0, 1:
                forced = strategy | {"finish": finish}
                yield _call(f"sum axis={axis}", dr.sum, x, axis, forced=forced)._replace(
                    on_every_gpu=True  # they share four kernels
                )
    for forced in _cooperative(gpu):
        yield _call("var", dr.var, x, 0, forced=forced)


def _loaders(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    x, mask = empty(SHAPE, "f4"), empty(SHAPE, "?")
    corner = empty((4,) * 10, "f4")[(slice(0, 3),) * 10]
    yield _call("where=", dr.sum, x, 1, where=mask)
    yield _call("where= and mean=", dr.var, x[::-1, ::2], 0, where=mask[:, ::2], mean=x[0, ::2])
    yield _call("weights", dr.average, x, 0, empty(SHAPE[:1], "i4"))
    yield _call("dtype= and out=", dr.mean, x, 0, "i4", empty(SHAPE[1:], "i8"))
    yield _call("a norm of order 3", dr.linalg.vector_norm, x, ord=3)
    yield _call("a table of dimensions", dr.sum, corner)
    yield _call("a linked table of dimensions", dr.vecdot, corner, corner)


def _normalisations(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    for name in NORMALISATIONS:
        for length, code in (16, "f2"), (4096, "f4"), (1 << 17, "f4"):
            x, row = empty((8, length), code), empty((length,), code)
            terms = {"layer_norm": [row, row], "rms_norm": [row]}.get(name, [])
            yield _call(f"{name} of rows of {length}", getattr(dr, name), x, *terms)


def _softmax(x: Any) -> Any:
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def _update(x: Any) -> None:
    x[1:-1, ::2] += 0.5 * x[1:-1, 1::2]
    x[x < 0] = 0


def crowded_scan(x: Any) -> Any:
    """A scan of as many arrays and numbers as one kernel takes, which fills its arguments."""
    rows = [x[k : k + 64, k : k + 99] * (k + 2.5) for k in range(28)]
    rows[:20] = [row + (k + 0.25) for k, row in enumerate(rows[:20])]
    return dr.cumsum(functools.reduce(operator.add, rows), axis=1)


def _stencil(x: Any) -> Any:
    long_rows = x.reshape(8, -1)
    steps = long_rows[1:, 1:] - long_rows[:-1, :-1]
    return steps, steps.max()


def _fused(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    x = empty(SHAPE, "f4")
    functions: dict[str, Callable[[Any], Any]] = {
        "a map with phases": _softmax,
        "a map with rare paths": lambda x: (np.sin(x[1:] % x[0]), x[1:].astype("f2") > 1),
        "sums that share a pass": lambda x: [(x * x[k]).sum(0) for k in range(3)],
        "a reduction that stores": lambda x: (y := x**0.3, y.max(1)),
        "a broadcast": lambda x: abs(x[:, None, :3] - x[:, :3]).sum(2).argmin(1),
        "pairs in blocks of rows": lambda x: abs(x[:, None, :3] - x[:, :3]).sum(2).min(1),
        "a stencil that stores": _stencil,
        "writes in place": _update,
        "rolls": lambda x: np.roll(x, 1, 0) + np.roll(x, (-1, 2), (0, 1)) - 2 * x,
        "a scan with the most arguments": crowded_scan,
    }
    for label, function in functions.items():
        yield _call(f"fuse: {label}", dr.fuse(function), x)
    yield _call("cov", dr.cov, x, rowvar=False)
    yield _call("trace", dr.trace, x)


def _groups(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    """Without the checks of labels and offsets, which would read garbage back."""
    x, long, labels = empty(SHAPE, "f4"), empty((1 << 16,), "f4"), empty((1 << 16,), "i4")
    ways = {
        "in local tables": (long, labels, 8, False),
        "through atomics": (long, labels, 300, False),
        "by sorted labels": (x, labels[: SHAPE[0]], 300, False),
        "in segments": (long, labels[:101], 100, True),
    }
    for label, (array, indices, groups, by_segments) in ways.items():
        grouping = Grouping(view_of(indices), (0,), groups, by_segments)
        for rule in rules.MEAN, rules.MAX, rules.ARGMIN:
            call = ReduceCall(rule, view_of(array), None, None, None, False)
            yield _call(f"{rule.name} of groups {label}", reduced, Calls([call]), grouping)
    yield _call("histogram", dr.histogram, x, 20, (0, 1))


def _order(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    for code in "f4", "i8":
        x = empty((3, 1 << 16), code)
        yield _call(f"median of long rows of {code}", dr.median, x, 1)
        for k in 10, 300:
            yield _call(f"the top {k} of {code}", dr.top_k, x, k)
    a = empty(SHAPE, "f4")
    yield _call("gemm reduce=top_k", dr.gemm, a, a.T, reduce="top_k", k=10, split_k=1)


def _scans(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    x, long = empty(SHAPE, "f4"), empty((1 << 18,), "f4")
    for name in "sum", "var", "argmax":
        yield _call(f"a running {name}", dr.scan, long, name, reverse=True)
        for window, axis in (3, 1), (500, 0):
            yield _call(f"a moving {name} of {window}", dr.moving, x, window, name, axis=axis)
    for code in "f4", "i8":
        for window in 5, 500:
            own = empty(SHAPE, code)
            yield _call(f"a moving median of {window} {code}", dr.moving, own, window, "median")


def _operators(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    x, long = empty(SHAPE, "f4"), empty((1 << 18,), "f4")
    capped = dr.Operator(lambda p, q: np.minimum(p + q, 99), 0, commutative=True)
    affine = dr.Operator(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (1, 0))
    for forced in {}, {"finish": "atomic"}, *_cooperative(gpu):
        yield _call("an Operator", dr.reduce, x, capped, 0, forced=forced)
    for array, axis in (x, 0), (long, 0):
        yield _call(f"an Operator in order, {array.ndim}", dr.reduce, (array, array), affine, axis)
    yield _call("a running Operator", dr.scan, (long, long), affine)
    yield _call("a moving correlation", dr.moving, (x, x), 40, "correlation")
    yield _call("ewm", dr.ewm, x, "std", alpha=0.1, axis=0)
    yield _call("a mix", dr.stats, x, ["kurtosis", "argmax", "sum"], 1)


def _borrowed(matrix: Any, shift: int = 0) -> Any:
    """As a part of an allocation, like another library's array. It starts `shift` bytes later."""
    array = matrix.get_array()
    memory = dpctl_api.memory_at(array._pointer + shift, matrix.nbytes, array.sycl_queue, array)
    return type(array)(matrix.shape, matrix.dtype, None, memory)


def _products(gpu: Gpu, empty: Empty) -> Iterator[Call]:
    a, tiles = empty((256, 512), "f4"), empty((8, 100, 132), "f4")
    product = functools.partial(dr.gemm, a, a.T, bias=a[0, :256])
    for reduce in None, "sum", "argmin", "logsumexp":
        yield _call(
            f"gemm reduce={reduce}", product, reduce=reduce, forced={"strategy": "work_group"}
        )
    activated = functools.partial(product, activation="gelu", split_k=1)
    yield _call("gemm with an activation", activated)
    yield _call("gemm with an activation and a sum", activated, reduce="sum", axis=0)
    yield _call("gemm of an unaligned operand", dr.gemm, a, _borrowed(a[:-1], 1).T, split_k=3)
    yield _call("cooperative_reduce", dr.cooperative_reduce, tiles, "max")
    yield _call("gemm with a list", product, reduce=["min", "argmin", "sum"], axis=1, split_k=1)
    # nearest itself would go on to judge the garbage that these leave.
    for dtype, k in ("f4", 1), ("f4", 10), *[("f8", 1)] * gpu.device.fp64:
        points = view_of(empty((256, 40), dtype))
        yield _call(f"nearest k={k} of {dtype}", tiled, points, points, k)
    halves = empty((256, 512), "f2")
    on_unit = {"matrix_unit": gpu.wide}
    yield _call("gemm of halves", dr.gemm, halves, halves.T, split_k=1, forced=on_unit)._replace(
        on_every_gpu=True
    )
    for ending in {"reduce": "top_k", "k": 10}, {"activation": "relu", "reduce": "max", "axis": 1}:
        yield _call(
            f"gemm of halves with {ending}",
            dr.gemm,
            halves,
            halves.T,
            split_k=1,
            forced=on_unit,
            **ending,
        )
    for forced in _cooperative(gpu):
        yield _call("gemm with an activation in teams", activated, split_k=2, forced=forced)
        yield _call("gemm of halves in teams", dr.gemm, halves, halves.T, forced=forced | on_unit)
        for split_k in 2, 72:
            yield _call(f"gemm split_k={split_k}", product, split_k=split_k, forced=forced)
        yield _call("cooperative_reduce", dr.cooperative_reduce, tiles, "sum", forced=forced)
