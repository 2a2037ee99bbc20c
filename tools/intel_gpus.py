"""The Intel GPUs that the checks and the planners' tests cover.

check_intel_driver.py fails unless Intel's driver describes each as it stands here.
"""

from typing import NamedTuple

from dpreduce._core.devices import DPAS, Device


class Gpu(NamedTuple):
    name: str  # as the driver and ocloc know it
    card: str
    engines: tuple[int, int, int]  # slices, cores in each, and vector engines in each of those
    slm_bytes: int  # for one work-group
    fp64: bool = True
    # Xe-HPC and later: named barriers, DPAS for sub-groups of 16, twice the registers, and
    # instructions for exact division.
    wide: bool = False
    max_group_size: int = 1024
    threads_per_unit: int = 8

    @property
    def device(self) -> Device:
        slices, cores, engines = self.engines
        return Device(
            self.card,
            "intel",
            slices * cores * engines,
            self.fp64,
            self.max_group_size,
            named_barriers=self.wide,
            threads_per_unit=self.threads_per_unit,
            matrix_unit=DPAS if self.wide else None,
        )


GPUS = (
    Gpu("pvc", "Max 1100", (7, 8, 8), 128 << 10, wide=True),
    Gpu("acm-g10", "Arc A770", (8, 4, 16), 64 << 10, fp64=False),
    Gpu("mtl-h", "Core Ultra", (2, 4, 16), 64 << 10),
    Gpu("bmg-g21", "Arc B580", (5, 4, 8), 128 << 10, wide=True),
    Gpu("ptl-h", "Arc B390", (2, 6, 8), 128 << 10, wide=True, threads_per_unit=10),
    Gpu("tgllp", "Iris Xe", (1, 6, 16), 64 << 10, False, max_group_size=512, threads_per_unit=7),
)


def gpu_named(name: str) -> Gpu:
    return {gpu.name: gpu for gpu in GPUS}[name]
