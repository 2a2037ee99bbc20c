"""The Python examples and the notebooks, run as a user would."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import check

CHECKOUT = Path(__file__).parents[2]


def printed_by(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.backend("host")
def test_accumulators_merge_across_mpi_ranks():
    pytest.importorskip("mpi4py")
    launcher = Path(sys.executable).with_name("mpiexec")
    lines = printed_by(launcher, "-n", "3", sys.executable, CHECKOUT / "examples/ranks.py")
    results = {name: values for name, *values in map(str.split, lines)}
    chunks = [
        np.random.default_rng([rank, number]).normal(1000 + rank, 1, (50_000, 3))
        for rank in range(3)
        for number in range(4)
    ]
    data = np.concatenate(chunks).astype("f4")
    assert results["rows"] == [str(len(data))]
    for name, dtype in ("mean", "f4"), ("var", "f4"), ("argmax", "i8"):
        check(np.array(results[name], dtype), name, data, 0)


@pytest.mark.backend("host")
def test_a_mapped_file_is_reduced_with_no_temporary_of_a_chunk(tmp_path):
    pytest.importorskip("dask.array")
    path, script = tmp_path / "data.bin", CHECKOUT / "examples/large_file.py"
    ours, _ = printed_by(sys.executable, script, path, "--make", "0.125")
    *_, mebibytes, _, _, mean, variance = ours.split()
    assert float(mebibytes) * 2**20 < runpy.run_path(script)["CHUNK"] * 4 / 2
    data = np.fromfile(path, "f4")
    check(np.float32(mean), "mean", data)
    check(np.float32(variance), "var", data)


@pytest.mark.backend("sycl")
@pytest.mark.parametrize(
    "path", sorted(CHECKOUT.glob("docs/notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    notebook = nbformat.read(path, as_version=4)
    saved = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in saved), "commit its outputs"
    if path.stem.startswith("3"):
        pytest.importorskip("xarray")
    nbclient.execute(notebook, cwd=tmp_path, timeout=400)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    plans = [x for x in outputs if "sycl on" in x.get("data", {}).get("text/html", "")]
    assert plans or "dr.explain" not in path.read_text()


@pytest.mark.backend("host")
def test_the_climate_analysis_agrees_with_xarrays(tmp_path):
    pytest.importorskip("xarray"), pytest.importorskip("netCDF4")
    script, path = CHECKOUT / "examples/climate.py", tmp_path / "field.nc"
    _, *steps, total = printed_by(sys.executable, script, path, "--make", "0.2", "--rounds", "1")
    assert len(steps) == 4 and not any("DIFFERENT" in line for line in steps)
    assert total.startswith("in all")
