"""Many calls, huge arrays, failed allocations, fork and exit."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from subprocesses import run_python

import dpreduce as dr

THREADS, CALLS = 8, 10_000
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_with(request, program):
    """In a fresh interpreter, where `lib` is this test's library."""
    start = f"""
        import os, sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        import numpy as np, dpreduce as dr, libraries
        lib = libraries.load_library({request.node.callspec.params["lib"]!r})
    """
    return run_python(start + program)


@contextlib.contextmanager
def own_queue(lib):
    """Yields a function that puts arrays on a new queue or stream."""
    if lib.backend == "sycl":
        import dpctl

        queue = dpctl.SyclQueue(lib.xp.empty(1).sycl_device)
        yield lambda data: lib.xp.asarray(data, sycl_queue=queue)
    else:
        stream = lib.xp.cuda.Stream()
        with lib.xp.cuda.stream(stream) if lib.module == "torch" else stream:
            yield lib.put


@pytest.mark.parametrize("queues", ["one", "several"])
def test_ten_thousand_calls_from_eight_threads(lib, queues):
    if queues == "several" and lib.backend == "host":
        pytest.skip("the host has no queues")
    size = 3000
    lib.get(
        dr.sum(lib.put(np.ones(1)))
    )  # dpnp itself can deadlock if threads race to its first call

    # Intel's CPU runtime can hang when several threads wait in it, so they take turns to read.
    turn, phase = threading.Lock(), threading.Barrier(THREADS, timeout=120)

    def work(number):
        place = own_queue(lib) if queues == "several" else contextlib.nullcontext(lib.put)
        data = np.roll(np.arange(size, dtype="f4"), number)
        # A forced finish makes every call use the queue's scratch.
        with place as put, dr.options(finish="two_pass" if number % 2 else lib.grid_finish):
            with turn:
                x, mask = put(data), put(data < number)
            calls = [
                (lambda: dr.sum(x, initial=number), size * (size - 1) // 2 + number),
                (lambda: dr.argmin(x), number),
                (lambda: dr.sum(x, where=mask), number * (number - 1) // 2),
            ] * 9
            wrong = 0
            for _ in range(CALLS // THREADS // len(calls) + 1):
                phase.wait()
                results = [(call(), want) for call, want in calls]
                phase.wait()
                with turn:
                    wrong += sum(lib.get(got) != want for got, want in results)
            return wrong

    with ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(work, range(THREADS))) == [0] * THREADS


def test_threads_may_race_to_the_first_call(request, lib):
    program = """
        from concurrent.futures import ThreadPoolExecutor
        x = lib.put(np.ones(1 << 20, "f4"))
        with ThreadPoolExecutor(8) as pool:
            print({float(total) for total in pool.map(dr.sum, [x] * 8)})
    """
    assert run_with(request, program) == str({2.0**20})


@pytest.mark.backend("sycl", "cuda")
def test_every_input_may_be_deleted_at_once(lib):
    ones = lib.put(np.ones(1 << 21, "f4"))
    results = []
    for n in range(12):
        results.append(dr.vecdot(ones * n, ones * 2))
        results.append(dr.sum(ones * 2, where=ones < n))
    want = [count << 22 for n in range(12) for count in (n, int(n > 1))]
    assert [int(lib.get(result)) for result in results] == want


@on_linux
def test_a_hundred_thousand_calls_leave_memory_flat(request, lib):
    program = """
        def used():
            lib.get(x)
            return int(open("/proc/self/statm").read().split()[1]) * 4096 + lib.device_bytes()

        def work(rounds):
            for n in range(rounds):
                for _ in range(33):
                    dr.sum(x), dr.nanmean(x, axis=0), dr.sum(x, where=mask)
                # Each of these is a new entry for the cache of prepared calls.
                lib.get(dr.max(x, initial=float(next(numbers))))

        numbers = iter(range(10**9))
        x, mask = lib.put(np.ones((8, 9), "f4")), lib.put(np.ones(9, bool))
        for _ in range(1100):
            lib.get(dr.max(x, initial=float(next(numbers))))
        work(50)
        before = used()
        work(1000)
        print(used() - before)
    """
    assert int(run_with(request, program)) < 3 << 20  # 32 bytes for each call would show


@pytest.mark.backend("host")
@pytest.mark.parametrize(
    "call",
    ["sum(x[0])", "sum(x)", "sum(x[0], initial=1)", "var(x[0], ddof=-next(n))", "gemm(x[:9], x)"],
)
def test_exit_while_daemon_threads_call_is_clean(call):
    program = f"""
        import itertools, threading, numpy as np, dpreduce as dr
        x, n, called = np.ones((1000, 1000), "f4"), itertools.count(), threading.Semaphore(0)

        def keep_calling():
            while True:
                dr.{call}
                called.release()

        for _ in range(3):
            threading.Thread(target=keep_calling, daemon=True).start()
        print(all(called.acquire(timeout=60) for _ in range(100)))
    """
    assert run_python(program) == "True"


@pytest.mark.backend("sycl", "cuda")
def test_exit_with_work_queued_is_clean(request, lib):
    program = """
        x = lib.put(np.ones((4000, 4000), "f4"))
        results = [dr.nanstd(x * 2, axis=n % 2) for n in range(12)] + [dr.sum(x) for _ in range(50)]
        os.dup2(1, 2)  # any complaint at exit is then output
    """
    assert run_with(request, program) == ""


def test_a_failed_allocation_raises_memory_error(lib):
    huge = lib.put(np.broadcast_to(np.ones(2, "f4"), (1 << 24, 1 << 24, 2)))
    with pytest.raises(MemoryError):
        dr.sum(huge, axis=2)
    assert lib.get(dr.sum(huge[0, 0])) == 2


def test_failed_scratch_leaves_out_alone(lib):
    """The out= overlaps itself, and the scratch of a forced finish grows with the results."""
    shape = (1 << 20, 1 << 20)
    memory = np.full(1 << 21, 7, "f4")
    out = lib.put(as_strided(memory, shape, (4, 4)))
    ones = lib.put(np.broadcast_to(np.ones(2, "f4"), (*shape, 2)))
    with pytest.raises(MemoryError), dr.options(finish="two_pass"):
        dr.sum(ones, axis=2, out=out)
    assert (lib.get(out[0]) == 7).all()
    with dr.options(finish="two_pass"):
        assert lib.get(dr.sum(ones[0, 0])) == 2


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("parent", ["dr.sum(x)", "x.sum()"])
def test_after_fork_the_host_works_and_a_device_raises(request, lib, parent):
    program = f"""
        import signal
        x = lib.put(np.ones(1 << 20, "f4"))
        lib.get({parent}), dr.sum(np.ones(1 << 20))
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                dr.sum(x)
            except RuntimeError as error:
                print(dr.nansum(np.ones(1 << 20)), "fork" in str(error), flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert run_with(request, program).split() == [f"{2.0**20}", "True", "0"]


def test_more_than_2_to_the_32_elements(lib):
    """Rows that overlap, so that the buffer's last byte is in the last row alone."""
    side = (1 << 16) + 64
    memory = np.ones(2 * side - 1, "i1")
    memory[-1] = 5
    array = lib.put(as_strided(memory, (side, side), (1, 1)))
    assert lib.get(dr.argmax(array)) == side**2 - 1
    assert lib.get(dr.count_nonzero(array)) == side**2
    assert lib.get(dr.sum(array)) == side**2 + 4


def test_a_count_of_numbers_beyond_2_to_the_32(lib):
    row = np.ones(1 << 16, "f4")
    row[0], row[1] = np.nan, 0
    array = lib.put(np.broadcast_to(row, (66_000, 1 << 16)))
    assert lib.get(dr.count_nonzero(array)) == 66_000 * 65_535
    assert lib.get(dr.nanmean(array)) == pytest.approx(65_534 / 65_535, rel=2e-7)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("function", [dr.sum, dr.nanstd, dr.logsumexp, dr.argmax])
def test_at_ten_times_the_size_the_work_is_linear_and_the_scratch_bounded(lib, function, axis):
    """`dpreduce bench --scale 10` shows the time."""
    row = np.ones(4096, "f4")
    small, large = (
        dr.explain(function, lib.put(np.broadcast_to(row, (rows, 4096))), axis=axis)
        for rows in (8192, 81920)
    )
    assert large.groups <= 11 * small.groups
    assert large.scratch_bytes <= 4.25 * 2**20
