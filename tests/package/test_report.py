"""dpreduce report, run as a user would. A sitecustomize plants faults in its steps."""

import os
import platform
import re
import subprocess
import sys

import pytest

import dpreduce as dr
from dpreduce._cli import report, selftest
from dpreduce._cli.anonymous import anonymous
from dpreduce._cli.main import main

pytestmark = pytest.mark.backend("host")

# Without these libraries the host is all that there is, and each process starts quickly.
ONLY_THE_HOST = """
import sys
sys.modules.update(dict.fromkeys(["dpnp", "dpctl", "torch", "jax", "cuda", "matplotlib"]))
"""
FAULTS = """
import ctypes, os, platform, dpreduce
def raises(*args, **keywords):
    raise RuntimeError(f"{os.environ['USER']} on {platform.node()} lost {os.environ['HOME']}/data")
dpreduce.cooperative_reduce = raises
dpreduce.gemm = lambda *args, **keywords: ctypes.string_at(0)
dpreduce.sum = lambda *args, **keywords: sys.exit(3)
"""
INTERRUPT = """
import os, signal, time
if "selftest" in sys.orig_argv:
    print("so far so good")
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(60)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
"""
GROUP = "tiles instruction_set=baseline"


@pytest.fixture
def run_report(tmp_path):
    """Gives the exit status, and the text of the only file that the command left."""
    home, folder = tmp_path / "home" / "ada", tmp_path / "work"
    home.mkdir(parents=True, mode=0o700), folder.mkdir()

    def run(planted, *words, name="dpreduce-report.md"):
        (tmp_path / "sitecustomize.py").write_text(ONLY_THE_HOST + planted)
        path = os.pathsep.join([str(tmp_path), *sys.path])
        own = {"PYTHONPATH": path, "HOME": str(home), "USER": "ada", "XDG_CACHE_HOME": ""}
        command = [sys.executable, "-m", "dpreduce", "report", "--quick", "--only", GROUP, *words]
        done = subprocess.run(command, cwd=folder, env=os.environ | own, timeout=300)
        assert os.listdir(folder) == [name]
        text = (folder / name).read_text()
        assert str(home) not in text
        return done.returncode, text

    return run


def test_it_holds_the_versions_the_devices_the_checks_and_the_figures(run_report):
    status, text = run_report("")
    assert status == 0 and "Every step passed." in text
    assert f"dpreduce {dr.__version__}, Python {platform.python_version()}" in text
    assert re.search(r"host +ok", text) and "~/.cache/dpreduce" in text
    assert re.search(rf"ok +{GROUP} +(\d+) of \1 checks", text)
    assert re.search(r"sum float32 \S+ axis=all +\d+\.\d", text)
    assert re.search(r"k-means .* \d+\.\d+x", text)


def test_it_outlives_its_steps_and_names_nobody(run_report):
    status, text = run_report(FAULTS, "--backend", "host", "--output", "r.md", name="r.md")
    assert status == 1 and "Some steps failed" in text
    assert "| Devices | FAILED: exit status 3 |" in text
    assert "| Speed on host: gemm | FAILED: Segmentation fault |" in text
    assert "in string_at" in text
    checks = int(re.search(rf"FAILED {GROUP} +0 of (\d+) checks", text)[1])
    assert text.count("RuntimeError: <user> on <machine> lost ~/data") == checks
    assert checks > selftest.SHOWN_LINES


def test_an_interrupted_run_keeps_what_it_has(run_report):
    status, text = run_report(INTERRUPT, "--backend", "host")
    assert status == 1 and "| Devices | ok |" in text
    assert "| Self-test on host | INTERRUPTED |" in text and "so far so good" in text


CPU, GPU, MISSING, DEAD = [{"is_gpu": False}], [{"is_gpu": True}], [{"missing": "no"}], []


@pytest.mark.parametrize(
    ("sycl", "cuda", "chosen"),
    [
        (CPU, MISSING, ["sycl", "host"]),
        (CPU, GPU, ["cuda"]),
        (GPU, GPU, ["sycl", "cuda"]),
        (DEAD, GPU, ["sycl", "cuda"]),
        (DEAD, MISSING, ["sycl", "host"]),
    ],
)
def test_it_takes_the_gpus_if_there_are_any(monkeypatch, sycl, cuda, chosen):
    answers = {"sycl": sycl, "cuda": cuda, "host": CPU, "xpu": MISSING}
    monkeypatch.setattr(
        selftest, "find_device", lambda name, _: selftest.Outcome(answers[name], "", [])
    )
    assert report._usual_backends(1) == chosen


def test_a_name_goes_from_a_path_but_not_from_within_a_word(monkeypatch):
    monkeypatch.setenv("USER", "ada")
    monkeypatch.setenv("HOME", "/")
    monkeypatch.setattr(platform, "node", lambda: "lab7.example.org")
    text = "/scratch/ada_env/adapter on lab7, or lab7.example.org, at 3 GB/s"
    assert anonymous(text) == "/scratch/<user>_env/adapter on <machine>, or <machine>, at 3 GB/s"


@pytest.mark.parametrize("name", ["absent/report.md", "."])
def test_a_bad_output_is_refused_before_the_work(tmp_path, capsys, name):
    with pytest.raises(SystemExit, match="2"):
        main(["report", "--output", str(tmp_path / name)])
    assert "--output needs" in capsys.readouterr().err
