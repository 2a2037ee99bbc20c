"""`dpreduce compile`: builds a SYCL program that uses the public headers."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from dpreduce._bench.targets import Unavailable
from dpreduce._core.files import cache_home
from dpreduce._introspection import get_include

CHOICE = "DPREDUCE_ICPX"
# With these, icpx would warn of unused flags for the linker.
WITHOUT_LINKING = frozenset({"-c", "-E", "-S", "-fsyntax-only", "-fsycl-device-only"})


def run(arguments: Sequence[str]) -> int:
    icpx = find_compiler()
    # The default is fast-math, which drops the operators' NaN checks and compensation.
    flags = ["-fsycl", "-fp-model=precise", f"-I{get_include()}"]
    if WITHOUT_LINKING.isdisjoint(arguments):
        # The compiler's own linker needs no PATH. The run path lets the program find the
        # compiler's SYCL runtime, which then finds the drivers by itself.
        libraries = icpx.resolve().parent.parent / "lib"
        flags += ["-fuse-ld=lld", "-Xlinker", f"-rpath={libraries}"]
    try:
        return subprocess.run([icpx, *flags, *arguments], check=False).returncode
    except OSError as error:
        raise Unavailable(f"cannot run {icpx}: {error.strerror}") from error


def find_compiler() -> Path:
    """The user's choice, or else the one that a build downloaded, or else the one on PATH."""
    if chosen := os.environ.get(CHOICE):
        if found := shutil.which(chosen):
            return Path(found)
        raise Unavailable(f"{CHOICE} is '{chosen}', which is not a program")
    # sycl/cmake/fetch_dpcpp.py leaves this mark once a download is whole.
    if downloads := [mark.parent for mark in Path(cache_home()).glob("dpcpp-*/.complete")]:
        return max(downloads, key=_version) / "bin" / "icpx"
    if found := shutil.which("icpx"):
        return Path(found)
    raise Unavailable(
        f"there is no DPC++ compiler in {cache_home()} or on PATH. A wheel brings none. Install "
        f"dpreduce from source, which downloads one, or set {CHOICE} to the icpx of Intel's oneAPI."
    )


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", folder.name)]
