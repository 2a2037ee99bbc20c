"""The notebooks' cell that installs dpreduce, with the real pip and a stand-in for the wheel."""

import importlib.metadata
import json
import subprocess
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.backend("host")

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("docs/notebooks/*.ipynb"))


def install_cell(path=NOTEBOOKS[0]):
    cells = json.loads(path.read_text())["cells"]
    return next("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """An empty folder, in a Python without dpreduce."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: iter(()))


@pytest.fixture
def commands(monkeypatch):
    found = []
    monkeypatch.setattr(subprocess, "run", lambda command, check: found.append(command))
    return found


def test_every_notebook_starts_with_the_same_cell():
    assert len(set(map(install_cell, NOTEBOOKS))) == 1


def test_it_does_nothing_where_dpreduce_is_installed(commands):
    exec(install_cell(), {})
    assert commands == []


def test_it_installs_a_wheel_that_lies_beside_the_notebook(fresh, monkeypatch, tmp_path):
    with zipfile.ZipFile("dpreduce-0-py3-none-any.whl", "w") as wheel:
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: dpreduce\nVersion: 0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"dpreduce-0.dist-info/{name}", text)
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "site"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    exec(install_cell(), {})
    assert (tmp_path / "site/dpreduce-0.dist-info/METADATA").exists()


def test_it_takes_the_clone_that_it_lies_in(fresh, commands, monkeypatch, tmp_path):
    for folder in "dpreduce/_core", "docs/notebooks":
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir("docs/notebooks")
    exec(install_cell(), {})
    assert commands[0][-1] == f"dpreduce[sycl,notebooks] @ {tmp_path.as_uri()}"


def test_it_passes_on_a_url(fresh, commands):
    url = "git+file://localhost/path/to/dpreduce"
    exec(install_cell().replace('SOURCE = ""', f"SOURCE = {url!r}"), {})
    assert commands[0][-1] == f"dpreduce[sycl,notebooks] @ {url}"


def test_without_a_source_it_asks_no_index_for_the_name(fresh, commands):
    with pytest.raises(FileNotFoundError, match="set SOURCE"):
        exec(install_cell(), {})
    assert commands == []
