"""The tables of `dpreduce bench` for functions with `fuse` added, against the same ones without."""

import functools
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

import dpreduce
from dpreduce._bench.measure import (
    OURS,
    Record,
    compare,
    print_leads,
    print_times,
    print_title,
    timings_record,
)
from dpreduce._bench.programs import Workload
from dpreduce._bench.targets import Call, Target, jax_device, to_numpy, torch_call

TOLERANCE = 2e-5  # of a result's largest element


def table(target: Target, programs: Sequence[Workload], *, quick: bool) -> list[Record]:
    print_title(target, "milliseconds, median, and each peer over ours")
    records, own, library = [], next(iter(target.peers)), fusing_library(target)
    for program in programs if library else ():
        arrays = [target.put(x) for x in program.data()]
        calls: dict[str, Call] = {
            OURS: functools.partial(dpreduce.fuse(program.function), library, *arrays),
            own: functools.partial(program.function, library, *arrays),
        }
        calls |= {} if quick else _compilers(program, arrays, target)
        accepts = functools.partial(agree, reference(program, library, arrays))
        timings = compare(calls, accepts, target, quick=quick, fetch=parts)
        records.append(timings_record(program.label, timings))
        print_times(program.label, timings)
    print_leads(records)
    return records


def fusing_library(target: Target) -> Any:
    """The module of the target's arrays, or None if `fuse` does not take them."""
    if (own := next(iter(target.peers))) == "PyTorch":
        print("fuse takes no tensors, so this needs CuPy")
        return None
    return import_module(own.lower())


def parts(result: Any) -> list[np.ndarray]:
    return list(map(to_numpy, result if isinstance(result, tuple) else [result]))


def reference(program: Workload, library: Any, arrays: Sequence[Any]) -> list[np.ndarray]:
    """Unfused, in float64. CuPy has the memory and the speed for a GPU's sizes."""
    if library.__name__ != "cupy":
        library, arrays = np, list(map(to_numpy, arrays))
    found = parts(program.function(library, *(x.astype("f8") for x in arrays)))
    if library is not np:
        library.get_default_memory_pool().free_all_blocks()
    return found


def agree(wanted: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> bool:
    return all(
        got.shape == want.shape and abs(got - want).max() <= TOLERANCE * abs(want).max()
        for got, want in zip(results, wanted, strict=True)
    )


def _compilers(program: Workload, arrays: Sequence[Any], target: Target) -> dict[str, Call]:
    peers = {}
    if "PyTorch" in target.peers:
        peers["torch.compile"] = torch_call(program.function, arrays, compiled=True)
    if device := jax_device(target.backend):
        import jax

        function = jax.jit(functools.partial(program.function, jax.numpy))
        copies = [jax.device_put(to_numpy(x), device) for x in arrays]
        call = functools.partial(function, *copies)
        # On a GPU the target's own wait covers every stream, and so several calls can share it.
        peers["jax.jit"] = call if target.is_gpu else lambda: jax.block_until_ready(call())
    return peers
