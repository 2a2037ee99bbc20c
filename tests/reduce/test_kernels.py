"""Every compiled kernel, under every strategy, finish and instruction set."""

import numpy as np
import pytest
from calls import INTEL_GPUS, check_call, every_setting, sample, unaligned
from kernel_cases import cases_by_kernel
from libraries import load_library

import dpreduce as dr
from dpreduce import _native
from dpreduce._core.codes import Types
from dpreduce._core.options import override
from dpreduce._kernels.catalogue import COOPERATIVE, LINES, LOADED, SHORT_ROWS, ready_types
from dpreduce._kernels.operators import MIXED_OPERATOR, OPERATORS, WRITTEN, uses_fp64

CASES = cases_by_kernel(load_library("numpy"))
# One view with whole aligned lines, and one with a ragged head and tail.
VIEWS = {
    "parallel": [((3, 9216), (), 1), ((7, 334), np.s_[:, 1:], 1)],
    "perpendicular": [((300, 72), (), 0), ((77, 70), np.s_[:, 1:], 0)],
}


def is_ready(kernel, target):
    return Types(*kernel[1:]) in ready_types(kernel[0], target)


def is_due(request, lib, kernel, kind, view=0):
    """A CPU device takes seconds to build a work-group kernel. So by default it runs each kind in
    float32, and one kind, in turn, for every third of an operator's other types. Each view has
    a loader of its own, so linked kernels take the views in turn, except the sum's."""
    if lib.backend != "sycl" or request.config.getoption("--every-kernel"):
        return True
    operator, element, value = kernel
    if element != LOADED and (kind == COOPERATIVE or not is_ready(kernel, "spirv")):
        return False  # the same linked kernel has a case of its own
    if element == LOADED and operator != "sum" and view != list(CASES).index(kernel) % 2:
        return False
    if element in ("f4", LOADED) and value == "f4":
        return True
    position = [other for other in CASES if other[0] == operator].index(kernel)
    kinds = (*LINES, COOPERATIVE if element == LOADED else SHORT_ROWS)
    return not position % 3 and kind == kinds[list(CASES).index(kernel) % len(kinds)]


@pytest.mark.parametrize("kernel", CASES, ids="_".join)
def test_every_strategy_and_finish(request, lib, kernel):
    case, (operator, element, value) = CASES[kernel], kernel
    if uses_fp64(operator, value):
        lib.need_fp64()
    # A dpnp array is never swapped, and a CPU reads it at any address.
    forced = case.twist == "loaded" or (case.twist == "irregular" and lib.backend == "sycl")
    for lines, views in VIEWS.items():
        for view, (shape, part, axis) in enumerate(views):
            data = case.data(lib, shape, part)
            array, keywords = lib.put(data), case.keywords(data)
            for setting in every_setting(lib, operator, lines):
                strategy, finish = setting.get("strategy"), setting["finish"]
                on_cpu_loops = strategy in (None, "item") and finish in (None, "two_pass")
                kind = COOPERATIVE if strategy == COOPERATIVE else lines
                if not on_cpu_loops and not is_due(request, lib, kernel, kind, view):
                    continue
                with override(lines=lines, loaded=forced, **setting):
                    plan = case.plan(lib, data, axis)
                    check_call(lib, case.name, data, axis, array=array, note=setting, **keywords)
                assert (plan.backend, plan.lines) == (lib.backend, lines)
                if lib.backend == "host":
                    target = setting["instruction_set"].replace("baseline", _native.baseline_target)
                else:
                    target = "ptx" if lib.backend == "cuda" else "simd" if on_cpu_loops else "spirv"
                ready = is_ready(kernel, target) and kind != COOPERATIVE
                reads = [element] if ready else [element, LOADED]
                assert plan.kernel.rsplit("_", 1)[0] in [f"{operator}_{x}_{value}" for x in reads]
                assert strategy in (None, plan.strategy)
                assert finish is None or (plan.finish, plan.splits > 1) == (finish, True)


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("kernel", [k for k in CASES if is_ready(k, "ptx")], ids="_".join)
def test_short_rows(request, lib, kernel):
    if lib.backend == "sycl" and not is_ready(kernel, "spirv"):
        pytest.skip("it is linked there")
    if not is_due(request, lib, kernel, SHORT_ROWS):
        pytest.skip("needs --every-kernel")
    case = CASES[kernel]
    with override(device=INTEL_GPUS["arc_b580"] if lib.backend == "sycl" else None):
        for shape in (9001, 2), (2051, 4), (1203, 7), (37, 17), (601, 32):
            data = case.data(lib, shape)
            assert case.plan(lib, data, 1).kernel == "_".join([*kernel, SHORT_ROWS])
            check_call(lib, case.name, data, 1, **case.keywords(data))


@pytest.mark.skipif(
    _native.instruction_sets() == ["baseline"] and _native.baseline_target == "baseline",
    reason="needs AVX2",
)
def test_the_cases_reach_every_compiled_kernel():
    # test_stats.py runs the operators of `stats`, and the tests of scans and operators the rest.
    others = ("summary", "census", "census32", "powers", "pairs", "affine", "fading", "maskedrange")
    others += WRITTEN, MIXED_OPERATOR, "exponentials"  # the last is in fuse/test_epilogues.py
    rows = {name: row for name, row in OPERATORS.items() if not name.endswith(others)}
    compiled = {(name, *types) for name in rows for types in ready_types(name, "portable")}
    # Samples of several parts come only from a loader, and a digest's loader has its element.
    compiled = {kernel for kernel in compiled if rows[kernel[0]].parts == 1}
    compiled |= {
        (name, LOADED, x) for name, row in rows.items() if not row.needs_digest for x in row.values
    }
    assert set(CASES) == compiled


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
