"""Deferral beside threads, signals, finalisers, forks, a lack of memory and the process's end."""

import gc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deferring import X, pending
from subprocesses import PEAK_MEGABYTES, run_python

import dpreduce as dr

pytestmark = pytest.mark.backend("sycl")
START = "import numpy as np, dpreduce as dr, dpnp; dr.patch_dpnp()"


def test_threads_take_turns_with_shared_arrays(patched):
    x, turn = patched.zeros(40, dtype="f4"), threading.Lock()

    def work(_):
        seen = []
        for _ in range(50):
            with turn:
                before = x * 2
                x[...] += 1
                seen.append((before, x * 2))
        return seen

    with ThreadPoolExecutor(4) as pool:
        pairs = [pair for seen in pool.map(work, range(4)) for pair in seen]
    assert x.asnumpy().tolist() == [200] * 40
    assert sorted((float(a[0]), float(b[0])) for a, b in pairs) == [
        (2 * k, 2 * k + 2) for k in range(200)
    ]


def test_a_thread_that_shares_no_arrays_does_not_cut_anothers_work(patched, launches):
    def meanwhile():
        y = pending(patched, "write")
        y.get_array()
        y += 1
        y.sycl_queue.wait()

    kept = pending(patched, "write"), pending(patched, "value")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(meanwhile).result()
    for own in kept:
        count = len(launches)
        np.testing.assert_array_equal(own.asnumpy(), X * 2)
        assert len(launches) == count + 1


def test_a_wait_covers_the_work_of_a_thread_that_has_shared_arrays(patched, launches):
    (x := patched.asarray(X))[0]
    with ThreadPoolExecutor(1) as pool:
        doubled = pool.submit(lambda: x * 2).result()
        x.sycl_queue.wait()
        assert len(launches) == 1
    np.testing.assert_array_equal(doubled.asnumpy(), X * 2)


def test_a_thread_may_end_while_its_selection_lives(patched):
    x = patched.asarray(X)
    with ThreadPoolExecutor(1) as pool:
        chosen = pool.submit(lambda: x[x > 0]).result()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (x * 2).asnumpy().tolist()).result() == (X * 2).tolist()
    assert chosen.asnumpy().tolist() == X[X > 0].tolist()


def test_another_thread_may_end_the_patch(lib):
    dr.patch_dpnp()
    kept = pending(lib.xp, "value"), pending(lib.xp, "write")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(dr.unpatch_dpnp).result()
    for own in kept:
        assert type(own._array_obj) is type(lib.xp.empty(0).get_array())
        np.testing.assert_array_equal((own * 1).asnumpy(), X * 2)


def during_launches(monkeypatch, action):
    from dpreduce._backends import sycl

    submit = sycl.Batch._submit
    monkeypatch.setattr(sycl.Batch, "_submit", lambda *x: (submit(*x), action()))


def test_a_signal_handler_sees_no_half_run_work(patched, monkeypatch):
    def handler(*_):
        monkeypatch.undo()
        seen.append(x.asnumpy())

    seen, x = [], pending(patched, "write")
    before = signal.signal(signal.SIGUSR1, handler)  # after the patch began
    try:
        assert signal.getsignal(signal.SIGUSR1) is handler
        during_launches(monkeypatch, lambda: signal.raise_signal(signal.SIGUSR1))
        seen.append(x.asnumpy())
    finally:
        signal.signal(signal.SIGUSR1, before)
    np.testing.assert_array_equal(seen, [X * 2] * 2)


def test_a_finaliser_sees_no_half_run_work(patched, monkeypatch):
    class Cycle:
        def __del__(self):
            seen.append(x.asnumpy())

    def make_garbage():
        monkeypatch.undo()
        cycle = Cycle()
        cycle.own = cycle
        del cycle
        return [[] for _ in range(50_000)]  # enough for a collection

    seen, x = [], pending(patched, "write")
    during_launches(monkeypatch, make_garbage)
    seen.append(x.asnumpy())
    gc.collect()
    np.testing.assert_array_equal(seen, [X * 2] * 2)


def test_interrupts_lose_no_write_and_make_none_twice():
    program = f"""
        {START}
        import signal
        x, made = dpnp.asarray(np.zeros(40, "f4")), 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for turn in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (turn % 50 + 1))
                while True:
                    x += 1
                    made += 1
            except KeyboardInterrupt:
                now = int(x[0])
            assert made <= now <= made + 1, (made, now)
            made = now
        print(made > 0)
    """
    assert run_python(program) == "True"


def test_a_failed_allocation_loses_no_write(patched):
    import dpctl

    x = pending(patched, "write")
    huge = patched.broadcast_to(patched.asarray(X)[0, 0], (1 << 45,)) * 2
    with pytest.raises(dpctl.memory.USMAllocationError):
        huge.asnumpy()
    x.sycl_queue.wait()
    np.testing.assert_array_equal(x.asnumpy(), X * 2)
    del huge


def test_a_long_loop_does_not_store_a_broadcast_that_it_has_no_use_for(patched):
    x = patched.asarray(X)
    huge = patched.broadcast_to(x[0, 0], (1 << 45,)) * 2
    for _ in range(600):
        x = -x
    np.testing.assert_array_equal(x.asnumpy(), X)
    del huge


def test_a_value_that_cannot_be_stored_outlasts_the_patch(lib):
    xp, slot = lib.xp, vars(lib.xp.ndarray)["_array_obj"]
    dr.patch_dpnp()
    huge, x = xp.broadcast_to(xp.asarray(X)[0, 0], (1 << 45,)) * 2, pending(xp, "write")
    with pytest.raises(MemoryError):
        dr.unpatch_dpnp()
    np.testing.assert_array_equal((x * 1).asnumpy(), X * 2)
    del huge
    with dr.patch_dpnp():
        pass
    assert vars(xp.ndarray)["_array_obj"] is slot


LOOPS = {
    "chunks that die": "for _ in range(60): total = total + dpnp.asarray(chunk).sum()",
    "a chain of arrays": "for _ in range(60): total = dpnp.asarray(chunk) + total",
    "writes": "for k in range(60): out[k] = dpnp.asarray(chunk).sum()",
    "views": "kept = [dpnp.split(dpnp.asarray(chunk), [9])[0].sum() for _ in range(60)]",
    "selections": "x = dpnp.asarray(chunk); kept = [x[x == k] for k in range(100)]",
    "a temporary that would not fit": "square = line[:, None] * line; total = square.max()",
}


@pytest.mark.parametrize("name", LOOPS)
def test_memory_stays_bounded(name):
    """Each loop goes through 960 MB or more."""
    program = f"""
        {START}
        peak = lambda: {PEAK_MEGABYTES}
        chunk, line = np.ones(4 << 20, "f4"), dpnp.ones(1 << 15, dtype="f4")
        out = dpnp.zeros(60, dtype="f4")
        total = dpnp.asarray(chunk).sum()
        float(total)
        before = peak()
        {LOOPS[name]}
        float(total.max() + out.max())
        print(peak() - before)
    """
    assert int(run_python(program)) < 300


def test_a_forked_child_sees_the_writes_and_the_parent_goes_on():
    program = f"""
        {START}
        import os
        x = dpnp.asarray(np.ones(40, "f4"), usm_type="shared")
        x *= 2
        doubled = x * 2
        if not (child := os.fork()):
            os._exit(int(np.frombuffer(doubled.data, "f4")[0] + np.frombuffer(x.data, "f4")[0]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), float((doubled * 2)[0]))
    """
    assert run_python(program) == "6 8.0"


def test_the_process_may_end_with_work_pending():
    program = """
        import atexit, threading, numpy as np, dpreduce as dr, dpnp
        atexit.register(lambda: print(float((doubled * 2)[0]), end=" "))
        dr.patch_dpnp()

        class Last:
            def __del__(self):
                print(float(self.array[0]))

        x = dpnp.asarray(np.ones(40, "f4"))
        doubled, last, huge = x * 2, Last(), dpnp.broadcast_to(x[0], (1 << 45,)) * 2
        last.array = x * 3
        x *= 2
    """
    assert run_python(program) == "4.0 3.0"
