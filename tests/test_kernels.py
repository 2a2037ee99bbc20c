"""Every compiled kernel, under every strategy, finish and instruction set."""

import numpy as np
import pytest
from reference import DTYPES, INTEL_GPUS, check_call, every_setting, sample, swapped, unaligned

import dpreduce as dr
from dpreduce._options import override
from dpreduce._registry import LINES, OPERATORS, kernel_name

NAMES = ("sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "mean", "var")


def cases():
    for name in NAMES:
        for dtype in DTYPES:
            yield name, dtype, None, False
        for dtype in ("i2", "i8", "u8", "f4", "f8"):
            yield name, dtype, None, True
    yield "sum", "f4", "f8", False
    yield "var", "f4", "f8", False


def views(name, dtype, lines):
    """One with whole aligned lines, and one with a ragged head and tail."""
    if lines == "parallel":
        return [(sample(name, dtype, (3, 9216)), 1), (sample(name, dtype, (7, 334))[:, 1:], 1)]
    return [(sample(name, dtype, (300, 72)), 0), (sample(name, dtype, (77, 70))[:, 1:], 0)]


@pytest.mark.parametrize("lines", LINES)
@pytest.mark.parametrize(("name", "dtype", "wider", "irregular"), list(cases()))
def test_every_strategy_and_finish(lib, name, dtype, wider, irregular, lines):
    keywords = {"dtype": wider} if wider else {}
    for data, axis in views(name, dtype, lines):
        if irregular:
            data = swapped(data) if lib.backend == "host" else unaligned(data)
        array = lib.put(data)
        for setting in every_setting(lib, name, lines):
            with override(lines=lines, **setting):
                plan = dr.explain(getattr(dr, name), array, axis=axis, **keywords)
                check_call(lib, name, data, axis, array=array, note=setting, **keywords)
            assert (plan.backend, plan.lines) == (lib.backend, lines)
            assert setting.get("strategy") in (None, plan.strategy)
            assert setting["finish"] is None or (plan.finish, plan.splits > 1) == (
                setting["finish"],
                True,
            )


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize(("name", "dtype", "wider"), [c[:3] for c in cases() if not c[3]])
def test_short_rows(lib, name, dtype, wider):
    keywords = {"dtype": wider} if wider else {}
    with override(device=INTEL_GPUS["arc_b580"] if lib.backend == "sycl" else None):
        for shape in (9001, 2), (2051, 4), (1203, 7), (37, 17), (601, 32):
            data = sample(name, dtype, shape)
            array = lib.put(data)
            assert "short_rows" in dr.explain(getattr(dr, name), array, 1, **keywords).kernel
            check_call(lib, name, data, 1, array=array, **keywords)


def test_the_cases_reach_every_compiled_kernel():
    reached = set()
    for name, dtype, wider, irregular in cases():
        data, keywords = np.ones(4, dtype), {"dtype": wider} if wider else {}
        with override(lines="parallel"):
            plan = dr.explain(getattr(dr, name), swapped(data) if irregular else data, **keywords)
        reached.add(plan.kernel)
    assert reached == {
        kernel_name(name, types, "parallel")
        for name, operator in OPERATORS.items()
        for types in operator.kernels
    }


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
@pytest.mark.parametrize("name", ["sum", "argmax"])
def test_unaligned_input(lib, name, dtype):
    data = unaligned(sample(name, dtype, (130, 70)))
    for axis in (None, 0, 1):
        check_call(lib, name, data, axis)


@pytest.mark.parametrize("name", ["sum", "argmin", "var"])
def test_every_short_length(lib, name):
    """Heads, bodies and tails of each size, at each offset from an aligned address."""
    data = sample(name, "f4", (9, 150))
    array = lib.put(data)
    for strategy in [None] if lib.backend == "host" else [None, "sub_group"]:
        with dr.options(strategy=strategy):
            for length in [*range(1, 40), 63, 64, 65, 127, 128, 129, 146]:
                part = np.s_[:, length % 4 : length % 4 + length]
                for axis in (0, 1):
                    check_call(lib, name, data[part], axis, array=array[part], note=strategy)
