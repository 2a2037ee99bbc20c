"""The child process of `dpreduce selftest`: it describes a device, or runs one group of checks.

It prints a line before each check and after it, so that the parent can say where it died.
"""

import functools
import itertools
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import dpreduce
from dpreduce import _native
from dpreduce._arrays import kind_of
from dpreduce._backends import load_backend
from dpreduce._bench import programs_table
from dpreduce._bench.fused import FUSED, FusedReference
from dpreduce._bench.gemm_reference import GemmReference
from dpreduce._bench.general import GENERAL, General, GeneralReference
from dpreduce._bench.jobs import Job
from dpreduce._bench.products import PRODUCTS
from dpreduce._bench.programs import FUSED_JOBS, PROGRAMS
from dpreduce._bench.rows import Reference, Row
from dpreduce._bench.targets import (
    XPU,
    Target,
    Unavailable,
    find_target,
    holds_bfloat16,
    put_any_type,
    to_numpy,
)
from dpreduce._cli import selftest_framed
from dpreduce._core.devices import Device
from dpreduce._core.options import FINISHES, STRATEGIES, Options, override
from dpreduce._kernels.catalogue import COOPERATIVE

Checks = Iterator[tuple[str, Callable[[], bool]]]
Suite = Callable[[Target, list[str], dict[str, Any]], Checks]
# A fault in a barrier or a finish is a race, which one run may miss.
REPEATS = 3
REDUCTIONS = (
    "sum float32",
    "sum float16",
    "sum float64",
    "sum int32",
    "max float32",
    "argmax float32",
    "var float32",
)
SPLITS: dict[str | None, list[int | None]] = {
    None: [None],
    "work_group": [1, 3],
    COOPERATIVE: [2, 4, 72],
}
EPILOGUES: tuple[dict[str, Any], ...] = (
    {},
    {"alpha": 0.1, "reduce": "sum", "axis": 0},
    {"alpha": -2, "reduce": "argmin", "axis": 1},
    {"reduce": "logsumexp"},
)
# Each builds a kernel, so only products that end inside a tile get them.
GENERATED_EPILOGUES: tuple[dict[str, Any], ...] = (
    {"activation": "relu"},
    {"alpha": 0.1, "activation": "gelu", "reduce": "sum", "axis": 0},
)


def _groups(backend: str, device: Device) -> dict[str, tuple[Suite, dict[str, Any]]]:
    """By name, the checks and the options that they run under."""
    settings: dict[Suite, list[dict[str, Any]]]
    if backend == "host":
        each_set = [{"instruction_set": name} for name in _native.instruction_sets()]
        settings = {_reductions: each_set, _gemm: each_set, _tiles: each_set, _fused: each_set}
        settings[_loaders] = settings[_operators] = settings[_groups_order_and_scans] = each_set
    else:
        barriers = ["work_group", "named"] if device.named_barriers else ["work_group"]
        cooperative = [{"strategy": COOPERATIVE, "barrier": barrier} for barrier in barriers]
        others = [{"strategy": name} for name in STRATEGIES if name != COOPERATIVE]
        settings = {
            _reductions: [{}, *others, *cooperative],
            _gemm: [{}, {"strategy": "work_group"}, *cooperative],
            _loaders: [{}, {"strategy": "work_group"}, *cooperative],
            _operators: [{}, {"strategy": "work_group"}, *cooperative],
            _tiles: [{}, *cooperative],
            _fused: [{}, {"strategy": "work_group"}],
            _groups_order_and_scans: [{}],
            _division: [{"strategy": "work_group"}],
        }
        if device.matrix_unit:
            halves = [{"strategy": "work_group"}, *cooperative]
            settings[_matrix_unit] = [{"matrix_unit": True, **options} for options in halves]
            settings[_gemm].append({"matrix_unit": False})
    if backend == XPU:
        settings[_tensors] = [{}]
    elif backend != "cuda" or find_spec("cupy"):  # fuse takes no tensors
        settings[_programs] = settings[_fused]
    groups: dict[str, tuple[Suite, dict[str, Any]]] = {}
    for checks, listed in settings.items():
        for options in listed:
            forced = " ".join(f"{name}={value}" for name, value in options.items())
            groups[f"{checks.__name__.lstrip('_')} {forced or 'as planned'}"] = checks, options
    return groups


def _reductions(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    finishes = FINISHES if "strategy" in options else ("two_pass",)
    for function, dtype in (case.split() for case in REDUCTIONS if case.split()[1] in types):
        for shape, axis in ((1500, 328), 0), ((777, 131), 0), ((37, 9001), 1), ((5000, 8), 1):
            row = Row(function, dtype, shape, axis)
            reference, array = Reference(row, row.data()), target.put(row.data())
            call = functools.partial(getattr(dpreduce, function), array, axis)
            for finish in (None, *finishes):
                if _serves(finish, function, options, target):
                    check = functools.partial(_holds, call, reference.accepts, finish)
                    yield f"{row.label} finish={finish}", check


def _serves(finish: str | None, function: str, options: dict[str, Any], target: Target) -> bool:
    if finish == "cluster":
        return options["strategy"] != COOPERATIVE and bool(_device_of(target)[1].cluster_size)
    return finish != "atomic" or function in ("sum", "max")


def _loaders(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    for job in GENERAL:
        for shape in (
            ((96, 1024), (131, 203)) if np.finfo(job.row.dtype).dtype.name in types else ()
        ):
            small = General(job.row._replace(shape=shape))
            data = small.data()
            call = functools.partial(small.in_library, dpreduce, *map(target.put, data))
            accepts = GeneralReference(small, *data).accepts
            for finish in None, "two_pass":
                yield (
                    f"{small.label} finish={finish}",
                    functools.partial(_holds, call, accepts, finish),
                )


def _operators(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    """A written operator with a number of its own, whose state fits an atomic."""
    mask = 0xFFFFF
    wrapped = dpreduce.Operator(lambda p, q: (p + q) & mask, 0, commutative=True)
    for shape, axis in ((1500, 328), 0), ((777, 131), 0), ((37, 9001), 1):
        data = np.random.default_rng(0).integers(0, mask, shape, "i4")
        call = functools.partial(dpreduce.reduce, target.put(data), wrapped, axis)
        accepts = functools.partial(np.array_equal, data.sum(axis) & mask)
        for finish in None, *(FINISHES if "strategy" in options else ("two_pass",)):
            if _serves(finish, "sum", options, target):
                check = functools.partial(_holds, call, accepts, finish)
                yield f"{shape} axis={axis} finish={finish}", check


def _groups_order_and_scans(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    framed = selftest_framed
    for cases in framed.groups, framed.order, framed.scans, framed.operators:
        for label, call, wanted in cases(target):
            yield (
                label,
                functools.partial(
                    _holds, call, functools.partial(np.array_equal, wanted, equal_nan=True)
                ),
            )


def _division(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    """These come out exact only if division and roots round correctly."""
    for count in 41, 47, 55, 61, 82:
        twos, signs = np.full(count, 2, "float32"), np.tile(np.array([-7, 7], "float32"), count)
        for function, data, exact in (dpreduce.mean, twos, 2), (dpreduce.std, signs, 7):
            call = functools.partial(function, target.put(data))
            accepts = functools.partial(np.array_equal, exact)
            yield f"{function.__name__} of {data.size}", functools.partial(_holds, call, accepts)


def _tensors(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    """What only PyTorch has: bfloat16, streams, and an allocator that reuses memory at once."""
    import torch

    data = np.arange(1 << 20, dtype="float32").reshape(-1, 4) % 2
    tensor = target.put(data)

    def in_bfloat16() -> Any:
        return dpreduce.mean(tensor.bfloat16()[1:], 0).float()

    def amid_other_work() -> Any:
        total = dpreduce.mean(tensor + 1, 0)
        tensor.new_zeros(tensor.shape)  # it takes the place of the temporary
        return total - 1

    def on_another_stream() -> Any:
        target.wait()
        with torch.xpu.stream(torch.xpu.Stream()):
            return amid_other_work().cpu()

    accepts = functools.partial(np.array_equal, data[0])
    for call in in_bfloat16, amid_other_work, on_another_stream:
        yield call.__name__.replace("_", " "), functools.partial(_holds, call, accepts)


def _fused(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    for job in (job.scaled(1 / 128) for job in FUSED if job.row.shape[0] > 128):
        data = job.data()
        call = functools.partial(job.ours, *map(target.put, data))
        accepts = FusedReference(job, *data).accepts
        for finish in None, "two_pass":
            yield f"{job.label} finish={finish}", functools.partial(_holds, call, accepts, finish)


def _programs(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    library = import_module(next(iter(target.peers)).lower())
    # A product has to outgrow the cache before it gets panels or an epilogue.
    products = [program.scaled(1 / 4 if target.is_gpu else 1 / 16) for program in PRODUCTS]
    for program in *(program.scaled(1 / 256) for program in FUSED_JOBS + PROGRAMS), *products:
        data, fused = program.data(), dpreduce.fuse(program.function)
        wanted = programs_table.reference(program, np, data)
        call = functools.partial(fused, library, *map(target.put, data))
        yield program.label, functools.partial(_agrees, call, wanted)


def _agrees(call: Callable[[], Any], wanted: list[np.ndarray]) -> bool:
    return all(programs_table.agree(wanted, programs_table.parts(call())) for _ in range(REPEATS))


def _gemm(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    for dtype in (name for name in types if name.startswith("float")):
        for rows, columns, depth in (256, 128, 512), (131, 203, 999):
            a, b, bias = _normal(dtype, (rows, depth), (depth, columns), (columns,))
            reference, operands = GemmReference.of_product(a, b), (target.put(a), target.put(b))
            for split_k in SPLITS[options.get("strategy")]:
                call = functools.partial(dpreduce.gemm, *operands, split_k=split_k)
                label = f"{dtype} {rows}x{columns}x{depth} split_k={split_k}"
                yield from _epilogues(label, call, reference, bias, target)
    if options.get("strategy") != COOPERATIVE:  # distances have one team
        yield from _nearest(target, [name for name in types if name in ("float32", "float64")])


def _nearest(target: Target, types: list[str]) -> Checks:
    """Small whole numbers have exact squares, so the indices are known, also those of ties."""
    rng = np.random.default_rng(0)
    for dtype, dimensions in itertools.product(types, (3, 150)):
        points, others = (rng.integers(-8, 9, (n, dimensions)).astype(dtype) for n in (131, 203))
        distances = np.sqrt(((points[:, None] - others) ** 2).sum(2))
        order = np.argsort(distances, axis=1, kind="stable")
        for k in 1, 10:
            wanted = [np.take_along_axis(distances, order[:, :k], 1), order[:, :k]]
            call = functools.partial(dpreduce.nearest, target.put(points), target.put(others), k)
            label = f"{dtype} nearest {k} in {dimensions} dimensions"
            yield label, functools.partial(_agrees, call, wanted)


def _matrix_unit(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    for dtype in ("float16", "bfloat16") if holds_bfloat16(target) else ("float16",):
        for rows, columns, depth in (256, 256, 512), (131, 203, 199):
            job = Job("", rows, columns, depth, dtype=dtype)
            a, b, bias = job.data()
            # Each operand's lines may run along the depth or across it.
            for order, ordered in ("C", np.ascontiguousarray), ("F", np.asfortranarray):
                operands = [put_any_type(target, ordered(x)) for x in (a, b)]
                call = functools.partial(dpreduce.gemm, *operands)
                label = f"{dtype} {rows}x{columns}x{depth} in order {order}"
                yield from _epilogues(label, call, GemmReference.of_product(a, b), bias, target)
    yield "the best 10 of each row", _best_of_halves(target)


def _best_of_halves(target: Target) -> Callable[[], bool]:
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype("f2") for shape in ((131, 40), (40, 203)))
    product = a.astype("f8") @ b.astype("f8")
    order = np.argsort(-product, axis=1, kind="stable")[:, :10]
    call = functools.partial(dpreduce.gemm, target.put(a), target.put(b), reduce="top_k", k=10)
    return functools.partial(_agrees, call, [np.take_along_axis(product, order, 1), order])


def _tiles(target: Target, types: list[str], options: dict[str, Any]) -> Checks:
    for count, op in (4, "sum"), (37, "sum"), (5, "prod"), (8, "max"), (8, "min"):
        tiles, bias = _normal("float32", (count, 100, 132), (132,))
        call = functools.partial(dpreduce.cooperative_reduce, target.put(tiles), op)
        yield from _epilogues(
            f"{op} of {count}", call, GemmReference.of_tiles(tiles, op), bias, target
        )


def _epilogues(
    label: str,
    function: Callable[..., Any],
    reference: GemmReference,
    bias: np.ndarray,
    target: Target,
) -> Checks:
    is_ragged = reference.values.shape[-1] % 2
    for epilogue in EPILOGUES + GENERATED_EPILOGUES * is_ragged:
        call = functools.partial(function, bias=put_any_type(target, bias), **epilogue)
        accepts = functools.partial(reference.accepts, bias=bias, **epilogue)
        shown = " ".join(f"{name}={epilogue.get(name)}" for name in ("activation", "reduce"))
        yield f"{label} {shown}", functools.partial(_holds, call, accepts)


def _normal(dtype: str, *shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def _holds(
    call: Callable[[], Any], accepts: Callable[[np.ndarray], bool], finish: Any = None
) -> bool:
    with dpreduce.options(finish=finish):
        return all(accepts(to_numpy(call())) for _ in range(REPEATS))


def _device_of(target: Target) -> tuple[Any, Device]:
    array = target.put(np.zeros(1, "float32"))
    place = kind_of(array).view(array).place
    return place, load_backend(target.backend).describe(place, Options())


def _facts(place: Any, device: Device) -> str:
    facts = [f"{device.compute_units} compute units", "float64" if device.fp64 else "no float64"]
    facts.append("named barriers" if device.named_barriers else "no named barriers")
    if hardware := getattr(place, "sycl_device", None):
        facts += [hardware.filter_string, f"driver {hardware.driver_version}"]
        facts.append(f"sub-groups of {hardware.sub_group_sizes}")
    return f"{device.name}: {', '.join(facts)}"


def _say(**message: Any) -> None:
    # A driver may have left a line unfinished.
    print("\n" + json.dumps(message), flush=True)


def main(backend: str, group: str | None = None) -> None:
    warnings.filterwarnings("error", "dpreduce", RuntimeWarning)
    try:
        target = find_target(backend)
    except Unavailable as reason:
        return _say(missing=str(reason))
    place, device = _device_of(target)
    groups = _groups(backend, device)
    if group is None:
        return _say(device=_facts(place, device), is_gpu=target.is_gpu, groups=list(groups))

    checks, options = groups[group]
    types = ["float16", "float32", "int32"] + ["float64"] * device.fp64
    for label, check in checks(target, types, options):
        _say(started=label)
        try:
            with override(**options):
                fault = None if check() else "wrong answer"
        except Exception as error:
            fault = f"{type(error).__name__}: {error}"
        _say(finished=label, fault=fault)


if __name__ == "__main__":
    main(*sys.argv[1:])
