"""Test data, devices and settings, and calls that are judged by the oracle."""

import intel_gpus
import numpy as np
from oracle import BFLOAT16, PAIRS, POWERS, check

import dpreduce as dr
from dpreduce import _native
from dpreduce._backends import load_backend
from dpreduce._core.codes import COMPLEX, FLOATS, INTEGERS
from dpreduce._core.devices import Device
from dpreduce._core.options import FINISHES, STRATEGIES, Options
from dpreduce._runtime.arguments import view_of

FUNCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "mean", "var", "std")
WITHOUT_ATOMICS = ("prod", "argmax", "argmin", "var", "std")
# Functions of plain real arrays, and operators.
WITH_ATOMICS = (
    "sum",
    "mean",
    "max",
    "min",
    "nanmax",
    "nanmin",
    "any",
    "all",
    "count",
    "count_nonzero",
)
DTYPES = ("b1", *INTEGERS, *FLOATS)
ALL_DTYPES = (*DTYPES, "bfloat16", *COMPLEX)
# The kind of type that a reduction is not defined for.
REFUSED = {"ptp": "b"} | dict.fromkeys(("logsumexp", "reduce_hypot", *POWERS, *PAIRS), "c")
OF_TWO = ("vecdot", *PAIRS)  # the reductions of two arrays

INTEL_GPUS = {gpu.card.lower().replace(" ", "_"): gpu.device for gpu in intel_gpus.GPUS}
GPUS = {**INTEL_GPUS, "h100": Device("H100", "nvidia", 132, matrix_unit="wgmma")}
CPU = Device("CPU", "cpu", 16)


def device_of(lib):
    place = view_of(lib.put(np.zeros(1, "f4"))).place
    return load_backend(lib.backend).describe(place, Options())


def refuses(name, dtype):
    return np.dtype(dtype).kind == REFUSED.get(name)


def sample(name, dtype, shape, seed=0):
    """Data on which every element matters to the function."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if name.startswith("nan") and (dtype.kind in "fc" or dtype == BFLOAT16):
        values = sample(name[3:], dtype, shape, seed)
        # The diagonals keep a number in every row and column.
        spared = np.indices(shape).sum(axis=0) % max(min((7, *shape)), 1) == 0
        values[(rng.random(shape) < 0.3) & ~spared] = np.nan
        return values
    if dtype.kind == "c":
        re, im = (sample(name, "f8", shape, seed + part) for part in (0, 1))
        if name == "prod":
            return np.array(re * np.exp(1j * rng.random(shape)), dtype)
        # Equal real parts leave the order to the imaginary ones.
        return np.array(
            (re * im if name == "all" else re.round()) + 1j * im * (name != "all"), dtype
        )
    if name == "count_nonzero":
        zeros = np.zeros(shape, dtype)
        return np.where(rng.random(shape) < 0.5, sample("sum", dtype, shape, seed), zeros)
    if name in ("any", "all") or dtype.kind == "b":
        # About one in each row or column, so that both answers occur.
        rare = rng.random(shape) < 0.7 / max((*shape, 2))
        if name in ("sum", "mean", "var", "std"):
            rare = rng.random(shape) < 0.5
        return np.array(rare ^ (name in ("all", "min", "argmin", "prod")), dtype)
    if dtype.kind == "f" or dtype == BFLOAT16:
        values = rng.standard_normal(shape)
        if name == "prod":
            values = np.exp(values / 64) * np.sign(values)
        return np.array(values, dtype)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.array(values | 1 if name == "prod" else values)


def planning_for(lib, card):
    """The option that runs an Intel GPU's plans on this library's device."""
    device = INTEL_GPUS[card]
    return {"device": device._replace(fp64=device.fp64 and lib.fp64)}


def function_named(name):
    return getattr(dr.linalg if name == "vector_norm" else dr, name)


def on_library(lib, name, array, keywords):
    """A call's positional and keyword arguments. `other` is the second array of a pair."""
    moved = {k: lib.put(v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}
    return (array, moved.pop("other")) if name in OF_TWO else (array,), moved


def check_call(lib, name, data, axis=None, *, array=None, note="", result=None, **keywords):
    arrays, moved = on_library(lib, name, lib.put(data) if array is None else array, keywords)
    got = lib.get(function_named(name)(*arrays, axis=axis, **moved))
    check(got, name, data, axis, note=str(note), result=result, fp64=lib.fp64, **keywords)


def every_setting(lib, name, lines="perpendicular"):
    """Options that together reach each path of a back end."""
    if lib.backend == "host":
        return [
            {"instruction_set": isa, "finish": finish}
            for isa in _native.instruction_sets()
            for finish in (None, "two_pass")
        ]
    lacking = {"atomic": name not in WITH_ATOMICS, "cluster": not lib.has_clusters}
    finishes = [f for f in (None, *FINISHES) if not lacking.get(f)]
    strategies = [s for s in (None, *STRATEGIES) if s != "cooperative" or lines == "perpendicular"]
    pairs = [(s, f) for s in strategies for f in finishes if (s, f) != ("cooperative", "cluster")]
    return [{"strategy": strategy, "finish": finish} for strategy, finish in pairs]


def unaligned(data):
    moved = np.zeros(data.nbytes + 1, np.uint8)[1:].view(data.dtype).reshape(data.shape)
    moved[...] = data
    return moved


def swapped(data):
    return data.astype(data.dtype.newbyteorder())
