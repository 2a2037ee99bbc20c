"""What help() and a type checker say about the public names."""

import doctest
import inspect
import re
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from typing import get_args

import numpy as np
import pytest
from subprocesses import run_python

import dpreduce as dr
from dpreduce._core import names
from dpreduce._core.signatures import ProductKeywords
from dpreduce._functions import named
from dpreduce._plans.order.ranks import METHODS
from dpreduce._plans.reduce.fields import STATISTICS

NAMESPACE = {"np": np, "dr": dr}
PUBLIC = {name: getattr(dr, name) for name in dr.__all__ if name not in ("linalg", "Plan")}
PUBLIC |= {f"linalg.{name}": getattr(dr.linalg, name) for name in dr.linalg.__all__}
classes = [dr.Accumulator]
if find_spec("xarray"):
    import xarray

    import dpreduce.xarray

    NAMESPACE["xr"] = xarray
    classes += [getattr(dpreduce.xarray, name) for name in dpreduce.xarray.__all__]
PUBLIC |= {
    f"{owner.__name__}.{name}": method
    for owner in classes
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
}


@pytest.mark.backend("host")
@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_lists_the_parameters_and_has_an_example_that_runs(name):
    text = inspect.getdoc(PUBLIC[name])
    parameters = [x for x in inspect.signature(PUBLIC[name]).parameters if x != "self"]
    assert re.findall(r"^\**(\w+) : .+\n    \S", text, re.M) == parameters
    assert "\nReturns\n-------\n" in text or name in ("Accumulator", "Operator", "unpatch_dpnp")
    if "import dpnp" in text:
        pytest.importorskip("dpnp")
    example = doctest.DocTestParser().get_doctest(text, NAMESPACE, name, None, 0)
    assert example.examples[-1].want
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_package_loads_without_docstrings():
    program = "from dpreduce import *; print(cumsum([1, 2]), sum.__doc__)"
    assert run_python(program, PYTHONOPTIMIZE="2", PYTHONDONTWRITEBYTECODE="1") == "[1 3] None"


def test_the_literal_types_hold_the_names_that_work():
    assert get_args(names.Statistic) == STATISTICS
    assert get_args(names.QuantileMethod) == METHODS
    keywords = {
        x for f in (dr.gemm, dr.cooperative_reduce) for x in inspect.signature(f).parameters
    }
    assert set(ProductKeywords.__annotations__) == keywords - {"a", "tiles", "reduce"}
    assert set(get_args(names.ReductionName)) == {*named._known(), "count"}


TYPED_PROGRAM = """
    from typing import Any
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import assert_type
    import dpreduce as dr

    class OnDevice:
        def __dlpack_device__(self) -> tuple[int, int]: raise NotImplementedError

    class DataArray:
        def __getattr__(self, name: str) -> Any: ...

    x, y = np.ones((3, 3)), OnDevice()
    assert_type(dr.sum(DataArray()), Any)
    assert_type(dr.top_k(y, 1).indices, OnDevice)
    assert_type(dr.nearest(y, y).distances, OnDevice)
    assert_type(dr.stats(x, ["min", "count"]).count, NDArray[Any])
    assert_type(dr.stats(y, ["min", "max"])._asdict()["min"], OnDevice)
    low, high = dr.stats(y, ["min", "max"])
    assert_type(low, OnDevice)
    assert_type(dr.nanstd(x, 0, ddof=1), NDArray[Any])
    assert_type(dr.sum(y, axis=0), OnDevice)
    assert_type(dr.linalg.norm(y), OnDevice)
    assert_type(dr.gemm(y, y, reduce="argmin", axis=1), OnDevice)
    assert_type(dr.moving(y, 3, "nanmax"), OnDevice)
    assert_type(dr.quantile(y, 0.5, method="lower"), OnDevice)
    assert_type(dr.fuse(lambda: y)(), OnDevice)
    dr.sum([1, 2]), dr.sum(a=x), dr.scan(x, dr.var, ddof=1)
    dr.gemm(y, y, reduce=["min", "argmin"], axis=1).argmin
    dr.gemm(y, y, reduce="top_k", k=2).indices
    dr.group_reduce(y, [0], ["min", "count"]).count
    mean, total = dr.average(y, returned=True)
    dr.gemm(x, x, reduce="agrmin")  # wrong
    dr.gemm(x, x, reduce=["min", "agrmin"])  # wrong
    dr.gemm(x, x, activation="rleu")  # wrong
    dr.gemm(x, x, reduce=["min", "argmin"], activation="rleu")  # wrong
    dr.gemm(x, x, reduce=["min", "argmin"], axsi=1)  # wrong
    dr.gemm(x, x, reduce="top_k", k=1, mode="smalest")  # wrong
    dr.options(strategy="subgroup")  # wrong
    dr.stats(x, ["mena"])  # wrong
    dr.scan(x, "smu")  # wrong
    dr.Accumulator("smu")  # wrong
    dr.quantile(x, 0.5, method="lowest")  # wrong
    dr.top_k(x, 1, mode="biggest")  # wrong
    dr.sum(x, axes=0)  # wrong
"""


@pytest.mark.backend("host")
def test_a_type_checker_knows_the_results_and_finds_misspelt_names(tmp_path):
    pytest.importorskip("mypy")
    program = textwrap.dedent(TYPED_PROGRAM)
    (tmp_path / "program.py").write_text(program)
    # PyTorch's own types would take a minute to read.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-torch.*,dask.*]\nfollow_imports = skip")
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {n for n, line in enumerate(program.splitlines(), 1) if line.endswith("# wrong")}
    found = set(map(int, re.findall(r"^program.py:(\d+): error", printed, re.M)))
    assert found == wrong, printed
