"""Operators in fused code and in a patched dpnp."""

import numpy as np
import pytest
from written import AFFINE, LOWEST, assert_same, fused, maps, put

import dpreduce as dr

OPERATOR = AFFINE.operator


def test_expressions_go_in_and_results_are_used(lib, plans):
    def f(a, b, by=dr.reduce, along=dr.scan):
        gain, level = by((a * a, b + 1), OPERATOR, 1)
        return gain + level, along((a, b - level[:, None]), OPERATOR, reverse=True)[1]

    x = maps((3, 5000))
    wanted = f(*x, lambda x, _, axis: AFFINE.reduce(x, axis), lambda x, _, **k: AFFINE.scan(x, **k))
    assert_same(lib, fused(lib, f)(*put(lib, x)), wanted)


def test_a_window_reads_an_expression_without_storing_it(lib):
    x, f = maps((5000,)), fused(lib, lambda a, b: dr.moving((a, b * 3), 9, OPERATOR))
    assert_same(lib, f(*put(lib, x)), AFFINE.moving((x[0], x[1] * 3), 9))
    assert "moving" in dr.explain(f, *put(lib, x)).steps[0].text


def test_a_minimum_and_its_index_need_no_array_of_indices(lib, plans):
    def f(x):
        return dr.reduce((abs(x), lib.xp.arange(x.shape[1], dtype="i4")), LOWEST.operator, 1)

    x = np.random.default_rng(0).integers(-300, 300, (3, 9001)).astype("f4")
    f, own = fused(lib, f), lib.put(x)
    assert_same(lib, f(own), (abs(x).min(1), abs(x).argmin(1).astype("i4")))
    plan = dr.explain(f, own)
    assert all(step.plan for step in plan.steps)
    assert all(9001 not in stored.shape for stored in plan.temporaries)


def test_each_call_in_one_function_is_recorded_when_it_is_made(lib):
    modulus = [0]
    operator = dr.Operator(lambda p, q: (p + q) % modulus[0], 0)

    def f(x):
        found = []
        for modulus[0] in 7, 6:
            found += [dr.reduce(x, operator), dr.scan(x, operator)[-1]]
        return found

    for _ in range(3):
        assert list(map(int, fused(lib, f)(lib.put(np.arange(5, dtype="i4"))))) == [3, 3, 4, 4]


def test_a_bad_merge_leaves_the_recording_intact(lib):
    def f(x):
        y = x + 1
        with pytest.raises(TypeError, match="must not look at a value"):
            dr.reduce(y, dr.Operator(max, 0))
        return y

    x = np.arange(5, dtype="f4")
    assert_same(lib, fused(lib, f)(lib.put(x)), x + 1)


@pytest.mark.backend("sycl")
def test_a_deferred_script_sees_the_writes_before_it_and_not_those_after(lib, patched):
    x = maps((3, 5000))
    a, b = map(patched.asarray, x)
    b += 1
    before = dr.reduce((a * a, b), OPERATOR, 1)
    largest = dr.reduce(b, dr.Operator(lambda p, q: patched.maximum(p, q), -np.inf), 1)
    b[...] = 0
    assert_same(lib, before, AFFINE.reduce((x[0] * x[0], x[1] + 1), 1))
    assert_same(lib, largest, (x[1] + 1).max(1))
