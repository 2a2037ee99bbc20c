"""dr.options and dr.explain."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calls import WITHOUT_ATOMICS

import dpreduce as dr

SMALL = np.ones(100, "f4")


def finish():
    return dr.explain(dr.sum, SMALL).finish


def test_options_nest_and_end_with_their_block():
    with pytest.raises(KeyError), dr.options(finish="two_pass"):
        with dr.options(threads=1):
            assert finish() == "two_pass"
        raise KeyError
    assert finish() == "none"


def test_options_belong_to_one_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(finish).result()
        with dr.options(finish="two_pass"):
            assert pool.submit(finish).result() == "none"


def test_options_belong_to_one_task():
    async def forced():
        with dr.options(finish="two_pass"):
            await asyncio.sleep(0)
            return finish()

    async def free():
        return finish()

    async def both():
        return await asyncio.gather(forced(), free())

    assert asyncio.run(both()) == ["two_pass", "none"]


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"strategy": "warp"}, ValueError, "item, sub_group, work_group, tree"),
        ({"finish": "spin"}, ValueError, "two_pass, last_group, atomic"),
        ({"barrier": "split"}, ValueError, "named, work_group"),
        ({"threads": 0}, ValueError, "at least 1"),
        ({"threads": 1.5}, TypeError, "integer"),
    ],
)
def test_bad_options(keywords, error, cause):
    with pytest.raises(error, match=cause):
        dr.options(**keywords)


@pytest.mark.parametrize(
    "keywords", [{"strategy": "tree"}, {"finish": "last_group"}, {"barrier": "work_group"}]
)
def test_the_host_refuses_work_group_options(keywords):
    with dr.options(**keywords), pytest.raises(ValueError, match="runs on the host"):
        dr.sum(SMALL)


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("name", WITHOUT_ATOMICS)
def test_atomic_is_refused_where_the_operator_has_none(lib, name):
    with dr.options(finish="atomic"), pytest.raises(ValueError, match="no atomic operation"):
        getattr(dr, name)(lib.put(SMALL))


def test_clusters_are_refused_where_they_cannot_serve(lib):
    strategy = "cooperative" if lib.has_clusters else None
    with (
        dr.options(strategy=strategy, finish="cluster"),
        pytest.raises(ValueError, match="cluster"),
    ):
        dr.sum(lib.put(SMALL))


def test_explain_describes_a_call_without_running_it(lib):
    out = lib.put(np.full(40, 7, "f4"))
    plan = dr.explain(dr.sum, lib.put(np.ones((300, 40), "f4")), 0, out=out)
    assert isinstance(plan, dr.Plan)
    assert (plan.backend, plan.results, plan.length) == (lib.backend, 40, 300)
    assert plan.lines == "perpendicular"
    for fact in (plan.backend, plan.device, plan.strategy, plan.finish, plan.why):
        assert fact in str(plan)
    assert (lib.get(out) == 7).all()


def test_explain_refuses_other_functions():
    for wrong in (np.sum, SMALL):
        with pytest.raises(TypeError, match="a dpreduce function"):
            dr.explain(wrong, SMALL)
