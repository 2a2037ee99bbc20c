"""Test data, and answers from exact or higher-precision arithmetic."""

import warnings

import numpy as np

import dpreduce as dr
from dpreduce import _native
from dpreduce._options import FINISHES, STRATEGIES
from dpreduce._planner.devices import Device
from dpreduce._registry import ELEMENTS

FUNCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "mean", "var", "std")
WITHOUT_ATOMICS = ("prod", "argmax", "argmin", "var", "std")
DTYPES = ELEMENTS

INTEL_GPUS = {
    "max_1100": Device("Data Center GPU Max 1100", "intel", 448, True, 1024, named_barriers=True),
    "arc_a770": Device("Arc A770", "intel", 512, False, 1024),
    "arc_b580": Device("Arc B580", "intel", 160, True, 1024, named_barriers=True),
}
GPUS = {**INTEL_GPUS, "h100": Device("H100", "nvidia", 132)}
CPU = Device("CPU", "cpu", 16)


def sample(name, dtype, shape, seed=0):
    """Data on which every element matters to the function."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if name in ("any", "all") or dtype.kind == "b":
        # About one in each row or column, so that both answers occur.
        rare = rng.random(shape) < 0.7 / max(*shape, 2)
        if name in ("sum", "mean", "var", "std"):
            rare = rng.random(shape) < 0.5
        return np.array(rare ^ (name in ("all", "min", "argmin", "prod")), dtype)
    if dtype.kind == "f":
        values = rng.standard_normal(shape)
        if name == "prod":
            values = np.exp(values / 64) * np.sign(values)
        return np.array(values, dtype)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.array(values | 1 if name == "prod" else values)


def check(got, name, data, axis=None, *, result=None, note="", **keywords):
    """Asserts the shape, type and values of a result."""
    function = getattr(np, name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        want = np.asarray(function(data, axis=axis, **keywords))
        note = f"{name} of {data.dtype}{data.shape}, strides {data.strides}, axis={axis} {note}"
        assert got.shape == want.shape, note
        assert got.dtype == np.dtype(result or want.dtype).newbyteorder("="), note
        if got.dtype.kind != "f" or name in ("max", "min"):
            np.testing.assert_array_equal(got, want, note)
            return
        keywords.pop("dtype", None)
        exact = data.astype(np.longdouble)
        if name in ("var", "std") and exact.size:
            exact = exact - exact.min(
                axis=axis, keepdims=True
            )  # 64-bit integers leave no spare digits
        want = function(exact, axis=axis, **keywords)
        scale = (
            function(abs(exact), axis=axis, **keywords) if name in ("sum", "mean") else abs(want)
        )
        bound = 2e-6 * np.finfo("f8" if got.itemsize == 8 else "f4").eps / np.finfo("f4").eps
        if name == "prod":
            bound *= max(data.size / max(got.size, 1), 1) ** 0.5
        limits = np.finfo(got.dtype)
        tolerance = bound * scale + limits.eps * abs(want) + limits.smallest_subnormal
        rounded = np.asarray(want).astype(got.dtype)
        same = (got == rounded) | (np.isnan(got) & np.isnan(want))
        good = same | (np.isfinite(want) & (abs(got - want) <= tolerance))
    assert good.all(), f"{note}: got {got[~good][:3]}, want {np.asarray(want)[~good][:3]}"


def check_call(lib, name, data, axis=None, *, array=None, note="", result=None, **keywords):
    array = lib.put(data) if array is None else array
    got = lib.get(getattr(dr, name)(array, axis=axis, **keywords))
    check(got, name, data, axis, note=str(note), result=result, **keywords)


def every_setting(lib, name, lines="perpendicular"):
    """Options that together reach each path of a back end."""
    if lib.backend == "host":
        return [
            {"instruction_set": isa, "finish": finish}
            for isa in _native.instruction_sets()
            for finish in (None, "two_pass")
        ]
    finishes = [f for f in (None, *FINISHES) if f != "atomic" or name not in WITHOUT_ATOMICS]
    strategies = [s for s in (None, *STRATEGIES) if s != "cooperative" or lines == "perpendicular"]
    return [{"strategy": s, "finish": f} for s in strategies for f in finishes]


def unaligned(data):
    moved = np.zeros(data.nbytes + 1, np.uint8)[1:].view(data.dtype).reshape(data.shape)
    moved[...] = data
    return moved


def swapped(data):
    return data.astype(data.dtype.newbyteorder())
