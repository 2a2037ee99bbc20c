"""Follows the recipes of docs/contributing/extending.md, with the code that stands there."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from calls import DTYPES, swapped
from libraries import load_library

import dpreduce as dr
from dpreduce._core.options import override
from dpreduce._functions import named
from dpreduce._functions.public import REDUCTIONS
from dpreduce._kernels import catalogue, operators
from dpreduce._monoids.named import DEFINITIONS
from dpreduce._runtime.repeat import forget_plans

CHECKOUT = Path(__file__).parents[2]
DATA = np.random.default_rng(0).integers(-9, 9, (300, 70))


def blocks_under(heading):
    page = (CHECKOUT / "docs/contributing/extending.md").read_text()
    section = page.partition(f"## {heading}\n")[2]
    return re.findall(r"^```\w+\n(.*?)^```", section.partition("\n## ")[0], re.S | re.M)


@pytest.fixture(autouse=True)
def leaves_no_trace():
    yield
    REDUCTIONS.pop("count_negative", None)
    operators.OPERATORS.pop("negatives", None)
    DEFINITIONS.pop("negatives", None)
    named._known.cache_clear()
    forget_plans()


def check_count_negative(lib, function, dtypes):
    for dtype in dtypes:
        data = DATA.astype(dtype)
        for view in (x for x in (data, data[::2, ::-1], swapped(data)) if lib.can_hold(x)):
            for axis in None, 0, 1:
                got = lib.get(function(lib.put(view), axis))
                np.testing.assert_array_equal(got, (view < 0).sum(axis), strict=True)
    total = dr.Accumulator("count_negative", 0).update(DATA[:99]).update(DATA[99:])
    np.testing.assert_array_equal(total.result(), (DATA < 0).sum(0))
    with pytest.raises(TypeError, match="not defined for complex numbers"):
        function(lib.put(np.array([1, 2, 3, 9, 4], "c8")))


def test_a_new_reduction(lib):
    (source,), names = blocks_under("Adding a reduction"), {}
    exec(source, names)
    check_count_negative(lib, names["count_negative"], DTYPES if lib.backend == "host" else ["f4"])


def with_a_new_operator():
    monoid, row, source = blocks_under("Adding an operator")
    exec(monoid, {"DEFINITIONS": DEFINITIONS})
    exec(row, vars(operators))
    exec(source, names := {})
    named._known.cache_clear()
    return names["count_negative"]


def test_a_new_operator(lib):
    function = with_a_new_operator()
    check_count_negative(lib, function, DTYPES if lib.backend == "host" else ["f4"])
    x, signs = lib.put(DATA.astype("f4")), DATA < 0
    np.testing.assert_array_equal(lib.get(dr.scan(x, function)), signs.cumsum(1))
    windows = lib.get(dr.moving(x, 2, function))
    np.testing.assert_array_equal(windows[:, 1:], 1 * signs[:, 1:] + signs[:, :-1])
    groups = lib.get(dr.group_reduce(x, np.arange(300) // 100, function))
    np.testing.assert_array_equal(groups, signs.reshape(3, 100, -1).sum(1))


@pytest.mark.backend("host")
@pytest.mark.skipif(sys.platform != "linux", reason="links against the extension")
def test_a_compiled_operator(tmp_path, monkeypatch):
    """It builds the operator's loops alone, as the package's build would for a processor that has
    only its baseline."""
    function, (header, row) = with_a_new_operator(), blocks_under("Compiling an operator")
    monkeypatch.setattr(dr._native, "baseline_target", "portable")
    (tmp_path / "dpreduce/ops").mkdir(parents=True)
    (tmp_path / "dpreduce/ops/negatives.hpp").write_text(header)
    exec(row, vars(operators))
    monkeypatch.syspath_prepend(CHECKOUT / "sycl/cmake")
    from generate_sources import reduction_lines

    kernels = list(catalogue.reduction_kernels("negatives", dr._native.baseline_target))
    (tmp_path / "loops.cpp").write_text("\n".join(reduction_lines(kernels, "baseline")))
    host = CHECKOUT / "sycl/host"
    command = [
        "c++",
        "-std=c++17",
        "-O1",
        "-shared",
        "-fPIC",
        "-Wno-psabi",
        '-DDPREDUCE_ISA="baseline"',
    ]
    command += ["-DDPREDUCE_FLATTENED", f"-I{tmp_path}", f"-I{dr.get_include()}", f"-I{host}"]
    command += ["loops.cpp", host / "staging.cpp", dr._native.__file__, "-o", "loops.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    ctypes.CDLL(tmp_path / "loops.so")

    monkeypatch.setattr("dpreduce._introspection._has_plans", lambda function: True)  # as if public
    with override(instruction_set="baseline"):
        assert dr.explain(function, DATA.astype("f4")).kernel == "negatives_f4_f4_parallel"
        check_count_negative(load_library("numpy"), function, DTYPES)
