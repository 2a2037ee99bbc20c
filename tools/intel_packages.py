"""Fetches Intel's GPU driver and compiler, and spirv-val, for the checks of the Intel GPU code.

conda-forge lacks the compiler and Debian 12's crashes on DPC++'s SPIR-V. So Debian unstable's
packages are unpacked into the user's cache, with the C library that they need. The system is left
alone.
"""

import os
from pathlib import Path
from typing import NamedTuple

import debian_packages

PACKAGES = (
    *("intel-ocloc", "libigc2", "libigdfcl2", "libigc2-tools"),  # the last is the disassembler
    *("libze-intel-gpu1", "libze1", "libze-dev", "intel-opencl-icd"),
    "spirv-tools",
)


class Unpacked(NamedTuple):
    root: Path

    @property
    def libraries(self) -> Path:
        return self.root / "usr/lib/x86_64-linux-gnu"

    def loader(self, *first: Path) -> tuple[str, ...]:
        """The start of a command that runs a program on the given folders and these libraries."""
        path = os.pathsep.join(map(str, (*first, self.libraries)))
        return str(self.libraries / "ld-linux-x86-64.so.2"), "--library-path", path

    def command(self, program: str) -> tuple[str, ...]:
        # A program's name may end in its version.
        folder = self.root / "usr/bin"
        return *self.loader(), str(max(folder.glob(f"{program}*"), default=folder / program))


def unpacked() -> Unpacked:
    return Unpacked(
        debian_packages.cached("intel-gpu", "Debian unstable's Intel GPU driver", _fetch)
    )


def _fetch(root: Path) -> None:
    debian_packages.unpack(PACKAGES, root, "unstable", "amd64")
    debian_packages.run(*Unpacked(root).command("ocloc"), "--version")
