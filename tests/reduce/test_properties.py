"""Random calls against the oracle: shapes, strides, axes, types, masks and special values."""

import os
from typing import NamedTuple

import numpy as np
import pytest
from calls import (
    ALL_DTYPES,
    OF_TWO,
    function_named,
    on_library,
    refuses,
    sample,
    swapped,
    unaligned,
)
from guards import GuardedOut, guarded_scratch
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from oracle import BFLOAT16, check

import dpreduce as dr
from dpreduce._functions.public import REDUCTIONS

NAMES = [path.removeprefix("linalg.") for path in REDUCTIONS if path[:2] != "am"]
NAMES.remove("vecdot")  # it is listed twice
EXAMPLES = int(os.environ.get("DPREDUCE_EXAMPLES", "40"))
SIZES = st.one_of(st.integers(0, 9), st.sampled_from([16, 31, 33, 64, 130, 1025, 4099]))
MOST_ELEMENTS = 40_000


class Call(NamedTuple):
    data: np.ndarray
    axis: object
    keywords: dict
    options: dict
    out_steps: list


def parameters_of(name):
    code = function_named(name).__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


@st.composite
def laid_out(draw, lib, values):
    """The same values, in memory of another shape."""
    order = draw(st.permutations(range(values.ndim)))
    choices = [1, 1, 1, 2, 3] + [-1, -2] * (lib.module != "torch")
    steps = [draw(st.sampled_from(choices)) for _ in order]
    start = draw(st.integers(0, 3))
    sizes = [values.shape[d] * abs(step) + start for d, step in zip(order, steps, strict=True)]
    # A read that strays lands on a value that spoils the result.
    junk = np.array(np.nan if values.dtype.kind in "fc" else 127).astype(values.dtype)
    owner = np.full(sizes, junk)
    twist = draw(st.sampled_from([None] * 6 + [swapped, unaligned]))
    if twist and values.dtype != BFLOAT16 and owner.ndim and lib.can_hold(twist(owner)):
        owner = twist(owner)
    view = owner[(*[slice(start, None)] * owner.ndim, ...)]
    view = view[(*[slice(None, None, step) for step in steps], ...)].transpose(np.argsort(order))
    view[...] = values
    return view


@st.composite
def partners(draw, lib, shape, make):
    """An array that broadcasts to the shape."""
    own = tuple(size if draw(st.integers(0, 3)) else 1 for size in shape)
    return draw(laid_out(lib, make(own)))


def with_special_values(draw, data, rng):
    if data.dtype.kind not in "fc" or not data.size:
        return
    tiny = np.finfo(data.dtype).smallest_subnormal
    specials = st.sampled_from([np.nan, np.inf, -np.inf, 0.0, -0.0, tiny])
    for value in draw(st.lists(specials, max_size=2)):
        part = data.imag if data.dtype.kind == "c" and draw(st.booleans()) else data.real
        part[rng.random(data.shape) < draw(st.sampled_from([1 / data.size, 0.2, 1]))] = value


@st.composite
def calls(draw, lib, name):
    # A CPU device builds a kernel for each type.
    dtypes = ("f4", "i2", "c8") if lib.backend == "sycl" else ALL_DTYPES
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    assume(lib.can_hold(np.ones(1, dtype)) and not refuses(name, dtype))
    shape = tuple(draw(st.lists(SIZES, min_size=name == "vecdot", max_size=5)))
    assume(np.prod(np.maximum(shape, 1)) <= MOST_ELEMENTS)
    seed = draw(st.integers(0, 99))
    rng, parameters = np.random.default_rng(seed), parameters_of(name)
    data = sample(name, dtype, shape, seed)
    with_special_values(draw, data, rng)
    data = draw(laid_out(lib, data))
    if shape and shape[0] and not draw(st.integers(0, 5)):
        data = np.broadcast_to(data[:1], shape)

    axis = None
    if shape and (name == "vecdot" or draw(st.integers(0, 4))):
        axis = draw(st.integers(-len(shape), len(shape) - 1))
        if "arg" not in name and name != "vecdot" and draw(st.booleans()):
            axis = tuple(draw(st.sets(st.integers(0, len(shape) - 1))))

    def wanted(keyword):
        return keyword in parameters and draw(st.booleans())

    def like_data(own):
        return sample("sum", dtype, own, seed + 1)

    keywords = {"keepdims": True} if wanted("keepdims") else {}
    if wanted("where"):
        share = draw(st.sampled_from([0.02, 0.5, 0.98]))
        keywords["where"] = draw(
            partners(lib, shape, lambda own: np.array(rng.random(own) < share))
        )
    if wanted("initial") or ("where" in keywords and name.endswith(("max", "min"))):
        keywords["initial"] = draw(st.sampled_from([0, 1, 3]))
    if wanted("ddof"):
        keywords["ddof"] = draw(st.sampled_from([1, 2.5, -1]))
    if wanted("mean") and dtype.itemsize < 8:
        keywords["mean"] = draw(partners(lib, shape, like_data))
    if wanted("weights"):
        positive = lambda own: np.array(rng.integers(1, 9, own), dtype)  # noqa: E731
        keywords["weights"] = draw(partners(lib, shape, positive))
    if wanted("ord"):
        keywords["ord"] = draw(st.sampled_from([0, 1, 3, 0.5, -1, -2.5, np.inf, -np.inf]))
    if name in OF_TWO:
        keywords["other"] = np.broadcast_to(draw(partners(lib, shape, like_data)), shape)

    options = {"finish": draw(st.sampled_from([None, "two_pass"]))}
    if lib.backend == "cuda" or (lib.backend == "sycl" and dtype == "f4"):
        others = ["sub_group", "work_group", "tree"] + ["cooperative"] * (lib.backend == "cuda")
        options["strategy"] = draw(st.sampled_from([None, *others]))
        options["finish"] = draw(st.sampled_from([None, "two_pass", "last_group"]))
    steps = st.sampled_from([1, 2] + [-1] * (lib.module != "torch"))
    return Call(data, axis, keywords, options, draw(st.lists(steps, min_size=5, max_size=5)))


def expected_error(name, call):
    """For the calls that have no answer."""
    data, axis, keywords = call[:3]
    empty = np.any(np.ones(data.shape, bool).sum(axis=axis) == 0) or not data.size
    axes = range(data.ndim) if axis is None else np.atleast_1d(axis).astype(int)
    empty_axis = any(data.shape[d] == 0 for d in axes)
    picks = name.endswith(("max", "min", "ptp")) or keywords.get("ord") == -np.inf
    if picks and empty_axis and "initial" not in keywords:
        return ValueError
    if name.startswith("nanarg") and not empty and (data != data).all(axis=axis).any():
        return ValueError
    if "weights" in keywords and empty_axis and np.sum(data, axis=axis).size:
        return ZeroDivisionError
    return None


@pytest.mark.parametrize("name", NAMES)
@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(source=st.data())
def test_random_calls(lib, name, source):
    call = source.draw(calls(lib, name))
    data, axis, keywords = call[:3]
    function = function_named(name)
    arrays, moved = on_library(lib, name, lib.put(data), keywords)
    with dr.options(**call.options), guarded_scratch(lib):
        if error := expected_error(name, call):
            with pytest.raises(error):
                function(*arrays, axis=axis, **moved)
            return
        got = lib.get(function(*arrays, axis=axis, **moved))
        check(got, name, data, axis, fp64=lib.fp64, **keywords)
        if "out" in parameters_of(name) and got.size:
            out = GuardedOut(lib, got.shape, got.dtype, call.out_steps[: got.ndim])
            assert function(*arrays, axis=axis, out=out.array, **moved) is out.array
            check(out.result(), name, data, axis, fp64=lib.fp64, **keywords)


def test_the_guards_notice_a_stray_write(lib):
    out = GuardedOut(lib, (3,), np.dtype("f4"), [2])
    out.whole[264:265] = 0
    with pytest.raises(AssertionError, match="around out="):
        out.result()
    with pytest.raises(AssertionError, match="around the scratch"):  # noqa: SIM117
        with dr.options(finish="two_pass"), guarded_scratch(lib) as blocks:
            assert lib.get(dr.sum(lib.put(np.ones(999, "f4")))) == 999
            blocks[0][-1:] = 0
