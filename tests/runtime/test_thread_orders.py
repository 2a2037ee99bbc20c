"""dpctl's development version keeps an order manager for each thread. These tests put that in."""

import threading
import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from sycl_queues import held_back

import dpreduce as dr

pytestmark = pytest.mark.backend("sycl")


@pytest.fixture
def order_of(lib, monkeypatch):
    from dpctl.utils import SequentialOrderManager as orders

    queue, own = lib.xp.empty(1).sycl_queue, threading.local()
    manager = type(orders[queue])

    def for_this_thread(self, queue):
        return vars(own).setdefault("orders", defaultdict(manager))[queue]

    queue.wait()
    monkeypatch.setattr(type(orders), "__getitem__", for_this_thread)
    yield orders.__getitem__
    queue.wait()


def in_a_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@pytest.mark.parametrize(
    "call",
    [dr.cumsum, dr.sum, dr.median, lambda x: dr.histogram(x, 4, (0, 4))[0]],
    ids=["cumsum", "sum", "median", "histogram"],
)
def test_dask_hands_over_only_finished_work(lib, order_of, call):
    da = pytest.importorskip("dask.array")
    data = np.random.default_rng(0).integers(0, 2, 1 << 21).astype("f4")
    want, parts = call(data * 2), 1 if call is dr.median else 4
    x = da.from_array(lib.put(data), data.size // parts, asarray=False, name=False)
    lazy = call(x.map_blocks(lambda chunk: chunk * 2, meta=x._meta))
    lib.xp.empty(1).sycl_queue.wait()
    for _ in range(3):
        chunks = da.compute(*np.ravel(lazy.to_delayed()), scheduler="threads", num_workers=4)
        np.testing.assert_array_equal(np.hstack([lib.get(chunk) for chunk in chunks]), want)


def test_a_block_that_one_thread_still_uses_is_not_lent_to_another(lib, order_of):
    x, flag = lib.put(np.ones(1000, "f4")), lib.xp.zeros(1, dtype="i4")

    def addresses():
        return {dr.cumsum(x).get_array()._pointer for _ in range(4)}

    with held_back(x.sycl_queue, flag):
        assert addresses().isdisjoint(in_a_thread(addresses))


def test_a_thread_that_runs_anothers_recorded_work_waits_for_what_came_before(lib, order_of):
    seen = []

    @dr.fuse
    def hands_over(flag, gate):
        pending = flag + 1
        (thread := threading.Thread(target=lambda: seen.append(int(pending[0])))).start()
        thread.join(0.5)  # without the wait, it is done by then
        gate.close()
        thread.join()

    flag, gate = lib.xp.zeros(1, dtype="i4"), ExitStack()
    hands_over(flag, gate)
    gate.enter_context(held_back(flag.sycl_queue, flag))
    hands_over(flag, gate)
    assert seen == [1, 43]


def test_the_pool_lets_a_threads_order_die_with_it(lib, order_of):
    """dpctl waits for the thread's work as that order is freed."""
    x = lib.put(np.ones(1000, "f4"))

    def work():
        assert [float(dr.max(dr.cumsum(x))) for _ in range(3)] == [1000] * 3
        return weakref.ref(order_of(x.sycl_queue))

    assert in_a_thread(work)() is None
