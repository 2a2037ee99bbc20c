"""A few small calls through each way that work-groups share local memory, for racecheck."""

import numpy as np
import pytest
from calls import check_call, sample
from row_calls import NAMES, normal, run, terms_for
from stats_calls import MIXES, check_stats, with_gaps

import dpreduce as dr

pytestmark = pytest.mark.backend("cuda")


@pytest.fixture(params=["two_pass", "cluster"])
def finish(request, lib):
    if request.param == "cluster" and not lib.has_clusters:
        pytest.skip("this GPU has no clusters")
    return request.param


@pytest.mark.parametrize("name", NAMES)
def test_normalisations(lib, finish, name):
    with dr.options(finish=finish):
        for shape, axis in ((2, 70_000), 1), ((3, 2048), 1), ((700, 9), 0):
            run(lib, name, normal(shape), axis, **terms_for(name, shape[axis]))


@pytest.mark.parametrize("strategy", ["item", "work_group", "tree"])
def test_reductions(lib, finish, strategy):
    with dr.options(finish=finish, strategy=strategy):
        for shape, axis in ((2, 140_000), 1), ((600, 12), 0):
            data = sample("sum", "f4", shape)
            check_call(lib, "argmax", data, axis)
            check_call(lib, "var", data, axis, where=data > np.float32(-1))


def test_a_tuple(lib, finish):
    with dr.options(finish=finish):
        for shape, axis in ((3, 9000), 1), ((600, 12), 0):
            check_stats(lib, with_gaps("f4", shape), MIXES["summary"], axis)
