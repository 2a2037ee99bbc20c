"""The table of one small call from each family, on the array library's arrays and on tensors."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import dpreduce
from dpreduce._bench.measure import OURS, Record, compare, print_title, timings_record
from dpreduce._bench.small_table import PACE, print_microseconds
from dpreduce._bench.targets import Call, Target, as_tensor

Form = Callable[..., Any]  # of a library's module, and the arrays


class Small(NamedTuple):
    label: str
    shapes: tuple[tuple[int, ...], ...]
    ours: Form
    in_numpy: Form
    in_torch: Form


def _alike(label: str, shapes: tuple[tuple[int, ...], ...], form: Form) -> Small:
    return Small(label, shapes, form, form, form)


def _layer_norm(xp: Any, x: Any, weight: Any, bias: Any) -> Any:
    return (x - x.mean()) / xp.sqrt(x.var() + 1e-5) * weight + bias


VECTOR, ROW = ((1000,),), ((1, 768), (768,), (768,))
CALLS = (
    _alike("sum of 1000", VECTOR, lambda xp, x: xp.sum(x)),
    _alike("cumsum of 1000", VECTOR, lambda xp, x: xp.cumsum(x, 0)),
    _alike("median of 1001", ((1001,),), lambda xp, x: xp.median(x)),
    Small(
        "layer_norm of 768",
        ROW,
        lambda xp, *arrays: xp.layer_norm(*arrays),
        _layer_norm,
        lambda xp, x, *terms: xp.layer_norm(x, ROW[1], *terms),
    ),
    Small(
        "top 5 of 1000",
        VECTOR,
        lambda xp, x: xp.top_k(x, 5).values,
        lambda xp, x: xp.sort(x)[:-6:-1],
        lambda xp, x: xp.topk(x, 5).values,
    ),
    Small(
        "row maxima of a 16x16x16 product",
        ((16, 16), (16, 16)),
        lambda xp, a, b: xp.gemm(a, b, reduce="max", axis=1),
        lambda xp, a, b: (a @ b).max(1),
        lambda xp, a, b: (a @ b).amax(1),
    ),
)


def table(target: Target, *, quick: bool) -> list[Record]:
    print_title(target, "microseconds for a call and its wait, median")
    records = []
    for call in CALLS:
        rng = np.random.default_rng(0)
        data = [rng.random(shape, np.float32) for shape in call.shapes]
        wanted = call.in_numpy(np, *(x.astype("f8") for x in data))
        accepts = functools.partial(np.allclose, b=wanted, rtol=1e-5, atol=1e-5)
        for label, calls in _contests(call, target, [target.put(x) for x in data]).items():
            timings = compare(calls, accepts, target, quick=quick, pace=PACE)
            print_microseconds(label, timings)
            records.append(timings_record(label, timings))
    return records


def _contests(call: Small, target: Target, arrays: list[Any]) -> dict[str, dict[str, Call]]:
    contests: dict[str, dict[str, Call]] = {}
    if (own := next(iter(target.peers))) != "PyTorch":
        contests[call.label] = {
            OURS: functools.partial(call.ours, dpreduce, *arrays),
            own: functools.partial(call.in_numpy, import_module(own.lower()), *arrays),
        }
    if "PyTorch" in target.peers:
        tensors = list(map(as_tensor, arrays))
        contests[f"{call.label}, as tensors"] = {
            OURS: functools.partial(call.ours, dpreduce, *tensors),
            "PyTorch": functools.partial(call.in_torch, import_module("torch"), *tensors),
        }
    return contests
