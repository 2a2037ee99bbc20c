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
from dpreduce._functions.public import REDUCTIONS
from dpreduce._kernels import catalogue, operators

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


@pytest.mark.backend("host")
@pytest.mark.skipif(sys.platform != "linux", reason="links against the extension")
def test_a_new_operator(tmp_path, monkeypatch):
    """It builds the operator's baseline loops alone, as the package's build would."""
    header, row, source = blocks_under("Adding an operator")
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

    names = {}
    exec(source, names)
    with override(instruction_set="baseline"):
        check_count_negative(load_library("numpy"), names["count_negative"], DTYPES)
