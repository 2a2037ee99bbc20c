"""Runs Python beside an Intel GPU that does not exist: `no_card.py GPU [python's arguments]`.

Intel's real driver, in its capture mode, builds kernels and takes their arguments. It runs none, so
every result is garbage.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from debian_packages import NotInstallable, run
from intel_gpus import GPUS, Gpu
from intel_packages import Unpacked, unpacked

CAPTURE = {
    "NEOReadDebugKeys": "1",
    "SetCommandStreamReceiver": "1",  # Debian's build lacks the library that would write a file
    "UseAubStream": "0",
    "UseExternalAllocatorForSshAndDsh": "0",
    "NEO_CACHE_PERSISTENT": "0",
    "ZE_ENABLE_LOADER_DRIVER_DDI_PATH": "0",  # or the loader passes no_card.cpp by
}
VALIDATION = {"ZE_ENABLE_VALIDATION_LAYER": "1", "ZE_ENABLE_PARAMETER_VALIDATION": "1"}
# A user of an older GPU sets these for a buffer over 4 GB.
LARGE_BUFFERS = {"AllowUnrestrictedSize": "1", "UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS": "1"}


class Driver(NamedTuple):
    packages: Unpacked
    folder: Path

    def python(self) -> list[str]:
        """This interpreter, on the driver's C library. SYCL's runtime lies in its prefix."""
        loader = self.packages.loader(Path(sys.prefix, "lib"))
        return [*loader, "--argv0", sys.executable, sys.executable]

    def environment(self, gpu: Gpu, interface: str = "level_zero") -> Mapping[str, str]:
        inherited = {name: x for name, x in os.environ.items() if name != "OCL_ICD_FILENAMES"}
        own = {
            "ProductFamilyOverride": gpu.name,
            "HardwareInfoOverride": "x".join(map(str, gpu.engines)),
            "ZE_ENABLE_ALT_DRIVERS": str(self.folder / "no_card.so"),
            "OCL_ICD_VENDORS": str(self.folder),
            "ONEAPI_DEVICE_SELECTOR": f"{interface}:gpu",
        }
        return inherited | CAPTURE | VALIDATION | LARGE_BUFFERS | own


@contextmanager
def driver() -> Iterator[Driver]:
    packages = unpacked()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The packages' other headers are of their own C library.
        (folder / "level_zero").symlink_to(packages.root / "usr/include/level_zero")
        (folder / "intel.icd").write_text(f"{packages.libraries}/intel-opencl/libigdrcl.so\n")
        source, real = (
            Path(__file__).with_suffix(".cpp"),
            packages.libraries / "libze_intel_gpu.so.1",
        )
        flags = ["-shared", "-fPIC", f"-I{folder}", "-Wl,--no-as-needed"]
        run("g++", *flags, source, real, "-o", folder / "no_card.so")
        yield Driver(packages, folder)


def main() -> int:
    gpu = next((gpu for gpu in GPUS if [gpu.name] == sys.argv[1:2]), None)
    if gpu is None:
        sys.exit(f"{__doc__}\nGPU is one of {', '.join(gpu.name for gpu in GPUS)}.")
    try:
        with driver() as found:
            return subprocess.call([*found.python(), *sys.argv[2:]], env=found.environment(gpu))
    except NotInstallable as error:
        sys.exit(f"cannot install the driver: {error}")


if __name__ == "__main__":
    sys.exit(main())
