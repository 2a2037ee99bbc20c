"""Calls that overlap in time share a pool of threads or of scratch memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dpreduce as dr
from dpreduce._kernels import dispatch


def test_calls_from_several_threads(lib):
    size = 400_000
    arrays = [lib.put(np.full(size, value, "i4")) for value in range(6)]
    finishes = ["two_pass"] if lib.backend == "host" else ["two_pass", "last_group", "atomic"]

    def work(value):
        with dr.options(finish=finishes[value % len(finishes)]):
            return [dr.sum(arrays[value]) for _ in range(60)]

    with ThreadPoolExecutor(6) as pool:
        for value, results in enumerate(list(pool.map(work, range(6)))):
            assert {int(lib.get(result)) for result in results} == {value * size}


@pytest.mark.backend("sycl", "cuda")
def test_calls_stay_in_order_with_the_librarys_work(lib):
    array, results = lib.put(np.zeros(1 << 20, "i4")), []
    for _ in range(30):
        array += 1
        results.append(dr.sum(array) + 1)
    assert [int(lib.get(result)) for result in results] == [(n << 20) + 1 for n in range(1, 31)]


@pytest.mark.backend("sycl", "cuda")
def test_the_input_may_be_deleted_at_once(lib):
    array = lib.put(np.zeros(1 << 22, "i4"))
    results = [dr.sum(array + value) for value in range(20)]
    assert [int(lib.get(result)) for result in results] == [value << 22 for value in range(20)]


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("finish", ["two_pass", "last_group", "atomic"])
def test_a_forced_finish_may_outgrow_the_pooled_scratch(lib, finish):
    data = np.arange(600_000, dtype="i4").reshape(2, -1)
    with dr.options(finish=finish):
        assert dr.explain(dr.sum, lib.put(data), axis=0).scratch_bytes > 4 << 20
        np.testing.assert_array_equal(lib.get(dr.sum(lib.put(data), axis=0)), data.sum(axis=0))


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("finish", [None, "two_pass", "last_group"])
def test_many_jobs_go_in_several_launches(lib, finish, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_GROUPS", 3)
    data = np.arange(11 * 5003, dtype="i4").reshape(11, -1)
    with dr.options(strategy="work_group", finish=finish):
        np.testing.assert_array_equal(lib.get(dr.sum(lib.put(data), axis=1)), data.sum(axis=1))
