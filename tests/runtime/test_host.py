"""The host's threads."""

import sys
import threading

import numpy as np
import pytest
from calls import sample
from subprocesses import run_python

import dpreduce as dr
from dpreduce import _native
from dpreduce._backends import host
from dpreduce._core.options import override

pytestmark = pytest.mark.backend("host")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and CPU affinity")

WATCH_THREADS = """
import os, numpy as np, dpreduce as dr
x = np.ones(1 << 23, "f4")
before = set(os.listdir("/proc/self/task"))
workers = lambda: set(os.listdir("/proc/self/task")) - before
"""


@pytest.mark.parametrize("name", ["sum", "var", "prod"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3_000_001,), None), ((3000, 1001), 0), ((3000, 1001), 1), ((700_001, 4), 0)],
)
def test_threads_do_not_change_the_bits(name, shape, axis, monkeypatch):
    monkeypatch.setattr(host, "default_threads", lambda: 16)
    data, results = sample(name, "f4", shape), set()
    assert dr.explain(getattr(dr, name), data, axis=axis).groups > 3
    for threads in (None, 1, 2, 3, 7):
        with dr.options(threads=threads):
            results.add(getattr(dr, name)(data, axis=axis).tobytes())
    assert len(results) == 1


@linux_only
def test_threads_and_the_processors_limit_the_workers():
    program = """
dr._backends.load_backend("host").default_threads = lambda: 4
for threads in 1, 3, 100:
    with dr.options(threads=threads):
        dr.sum(x)
    print(len(workers()))
"""
    assert run_python(WATCH_THREADS + program).split() == ["0", "2", "3"]


@linux_only
def test_one_allowed_processor_means_no_workers():
    program = """
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
print(dr.sum(x), len(workers()))
"""
    assert run_python(WATCH_THREADS + program).split() == [str(np.float32(1 << 23)), "0"]


@linux_only
def test_workers_follow_a_change_of_affinity():
    program = """
dr._backends.load_backend("host").default_threads = lambda: 2
with dr.options(threads=2):
    dr.sum(x)
    (worker,) = workers()
    allowed = {max(os.sched_getaffinity(0))}
    os.sched_setaffinity(0, allowed)
    print(any(dr.sum(x) and os.sched_getaffinity(int(worker)) == allowed for _ in range(2000)))
"""
    assert run_python(WATCH_THREADS + program) == "True"


@pytest.mark.parametrize(("limits", "quota"), [("150000 100000", 2), ("max 100000", None)])
def test_a_containers_quota_is_read(limits, quota, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(limits)
    monkeypatch.setattr(host, "CGROUP_QUOTA", tmp_path / "cpu.max")
    assert host._quota.__wrapped__() == quota


@linux_only
def test_a_forked_child_starts_its_own_workers():
    program = """
dr._backends.load_backend("host").default_threads = lambda: 3
with dr.options(threads=3):
    dr.sum(x)
    if (child := os.fork()) == 0:
        os._exit(0 if dr.sum(x) == x.size and len(workers()) == 3 else 1)
    print(os.waitpid(child, 0)[1], dr.sum(x) == x.size)
"""
    assert run_python(WATCH_THREADS + program) == "0 True"


def test_the_gil_is_released():
    """With thread switching all but off, the other thread can only run while a call lets go."""
    data, go, ran = np.ones(1 << 22, "f4"), threading.Event(), []
    dr.sum(data)
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        ran_meanwhile = any(dr.sum(data) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


def test_the_best_instruction_set_is_the_default():
    data = np.ones(3)
    assert _native.instruction_sets()[0] in dr.explain(dr.sum, data).device
    with override(instruction_set="neon9"), pytest.raises(ValueError, match="cannot run neon9"):
        dr.sum(data)
