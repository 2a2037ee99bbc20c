"""Shortens a SYCL CPU device's building of kernels, which takes most of the suite's time."""

import functools
import inspect
import os

import pytest

# Test files that have few kernels in common with the rest, so that any worker may have them.
SEPARATE = ("gemm", "normalisations", "cooperative", "stats", "selftest", "cli", "stress", "sycl")
# Ready-made products would lose more in running than they gain, and the others keep the
# optimiser under test.
ALWAYS_OPTIMISED = (
    *("gemm_f", "gemm_h", "gemm_mixed", "gemm_loaded_f4_teams1"),
    *("sum_f4_f4", "average_loaded_f4"),
)

_first_loaders = {}


def allow_unoptimised_builds():
    """The driver reads this as it starts. Without it, such builds ignore the sub-group size."""
    os.environ["CL_CONFIG_CPU_O0_VECTORIZATION"] = "1"


def skip_the_optimiser(monkeypatch):
    """For the kernels written for GPUs. Each of the CPU's own loops is built as a user's is, but
    only with its first loader."""
    from dpreduce._backends import sycl_builds

    build = sycl_builds._built

    @functools.wraps(build)
    def unoptimised(place, target, name, loader, constants, flags):
        skips = _first_loaders.setdefault((target, name), loader) != loader
        skips |= target == "spirv" and not name.startswith(ALWAYS_OPTIMISED)
        if skips and place.queue.sycl_device.is_cpu:
            flags += " -cl-opt-disable"
        return build(place, target, name, loader, constants, flags)

    monkeypatch.setattr(sycl_builds, "_built", unoptimised)


def uncached_build():
    from dpreduce._backends import sycl_builds

    return inspect.unwrap(sycl_builds._built)


def keep_to_half_the_workers(items):
    """Workers that run like tests at once would each build the same kernels. In a fixed order, the
    same loaders also come first in every run, so their builds are found on disk. The other half of
    the workers have the host's tests."""
    if groups := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "0")) // 2:
        sharing = [item for item in items if item.path.stem.split("_")[1] not in SEPARATE]
        for position, item in enumerate(sharing):
            item.add_marker(pytest.mark.xdist_group(f"sycl{position * groups // len(sharing)}"))
