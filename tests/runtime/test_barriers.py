"""Which barrier a call gets, and where barrier= is refused."""

from types import SimpleNamespace

import numpy as np
import pytest
from calls import INTEL_GPUS, check_call
from products import check_gemm, normal

import dpreduce as dr
from dpreduce._core.options import override

DATA = normal((600, 200))


@pytest.mark.backend("host", "sycl")
def test_named_barriers_are_refused_on_a_cpu(lib):
    x = lib.put(DATA)
    with dr.options(barrier="named"):
        for call in (
            lambda: dr.sum(x, 0),
            lambda: dr.gemm(x, x.T),
            lambda: dr.cooperative_reduce(x[None]),
        ):
            with pytest.raises(ValueError, match="needs hardware named barriers"):
                call()


@pytest.mark.backend("cuda")
def test_nvidia_uses_named_barriers_unless_told_otherwise(lib):
    for barrier in None, "named", "work_group":
        with dr.options(strategy="cooperative", barrier=barrier):
            check_call(lib, "var", DATA, 0)
            plans = [dr.explain(dr.var, lib.put(DATA), 0)]
            plans += [check_gemm(lib, DATA.T, DATA, split_k=split_k) for split_k in (None, 2, 4)]
        assert {plan.barrier for plan in plans} == {barrier or "named"}


@pytest.fixture
def built(monkeypatch):
    """The modules that calls ask for. None is built: the CPU device would misread the Xe ones."""
    from dpreduce._backends import sycl

    asked = []
    monkeypatch.setattr(
        sycl,
        "find_kernel",
        lambda _, target, name, *rest, large_buffers: asked.append(f"{target}/{name}"),
    )
    return asked


@pytest.mark.backend("sycl")
@pytest.mark.parametrize(
    ("barrier", "target"), [(None, "spirv"), ("work_group", "spirv"), ("named", "xe")]
)
def test_intel_gpus_get_named_barriers_only_when_asked(lib, built, barrier, target):
    x = lib.put(DATA)
    # The name keeps these unbuilt calls apart from those of other tests.
    card = INTEL_GPUS["max_1100"]._replace(name="never run")
    with override(device=card, strategy="cooperative", barrier=barrier):
        plans = [dr.explain(dr.sum, x, 0), dr.explain(dr.gemm, x.T, x, split_k=4)]
    assert built == [f"{target}/sum_loaded_f4_cooperative", f"{target}/gemm_f4_f4_teams4"]
    assert built[1] in dr._native.image_names()
    assert {plan.barrier for plan in plans} == {barrier or "work_group"}


@pytest.mark.backend("sycl")
def test_named_barriers_choose_the_cooperative_strategy(lib, built):
    x = lib.put(DATA)
    with override(device=INTEL_GPUS["arc_b580"]._replace(name="never run"), barrier="named"):
        assert dr.explain(dr.max, x, 0).strategy == "cooperative"
        assert dr.explain(dr.gemm, x, x.T).strategy == "cooperative"
        with pytest.raises(ValueError, match="several teams"):
            dr.explain(dr.gemm, x, x.T, split_k=3)
        with dr.options(strategy="tree"), pytest.raises(ValueError, match="whole work-group meets"):
            dr.explain(dr.max, x, 0)
    with (
        override(device=INTEL_GPUS["arc_a770"], barrier="named"),
        pytest.raises(ValueError, match="A770 lacks"),
    ):
        dr.explain(dr.max, x, 0)


@pytest.mark.backend("sycl")
@pytest.mark.parametrize(
    ("is_gpu", "vendor", "sizes", "expected"),
    [
        (True, "Intel(R) Corporation", [16, 32], True),
        (True, "Intel(R) Corporation", [8, 16, 32], False),
        (False, "Intel(R) Corporation", [16, 32], False),
        (True, "Another", [16, 32], False),
    ],
)
def test_which_sycl_devices_have_named_barriers(is_gpu, vendor, sizes, expected):
    from dpreduce._backends.sycl import has_named_barriers

    device = SimpleNamespace(is_gpu=is_gpu, vendor=vendor, sub_group_sizes=sizes)
    assert has_named_barriers(device) == expected


@pytest.mark.backend("sycl", "cuda")
@pytest.mark.parametrize("name", ["sum", "argmax"])
def test_the_cooperative_strategy_serves_any_shape(lib, name):
    data = np.random.default_rng(0).standard_normal((3, 700, 150)).astype("f4")
    with dr.options(strategy="cooperative"):
        for view in data, data[0, :, :1], data[0, :, :5], data[0, :2], data[:, :, :36].T:
            for axis in None, *range(view.ndim):
                check_call(lib, name, view, axis)
