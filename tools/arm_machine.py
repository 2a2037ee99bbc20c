"""Fetches a stand-in for an Arm machine: a cross compiler, qemu and Debian's Python for aarch64.

They come from this machine's own release of Debian, so the compiler runs on the system's libraries.
"""

import os
import platform
import shlex
from pathlib import Path
from typing import NamedTuple

import debian_packages

NATIVE_PACKAGES = ("g++-aarch64-linux-gnu", "qemu-user")
ARM_PACKAGES = ("python3", "libpython3-dev", "libstdc++6")
# Neoverse N1 is in Graviton 2 and Ampere Altra. qemu's default has SVE, which it emulates slowly.
PROCESSOR = "neoverse-n1"
# The kernel cannot start an Arm program, but it can start this script. With -0 the script becomes
# sys.executable, so that the tests' child processes are emulated too.
LAUNCHER = """\
#!/bin/sh
export PYTHONHOME={arm}/usr
exec qemu-aarch64 -cpu {processor} -L {arm} -0 "$0" {arm}/usr/bin/python3 "$@"
"""


class ArmMachine(NamedTuple):
    root: Path

    @property
    def arm(self) -> Path:
        """The Arm machine's files. They lie apart, so that none of its programs is on the PATH."""
        return self.root / "arm"

    def variables(self) -> dict[str, str]:
        """The environment in which the compiler and qemu are found, and find their libraries."""
        libraries = (self.root / top / "x86_64-linux-gnu" for top in ("usr/lib", "lib"))
        return os.environ | {
            "PATH": f"{self.root / 'usr/bin'}{os.pathsep}{os.environ['PATH']}",
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        }

    def write_python(self, path: Path) -> None:
        path.write_text(LAUNCHER.format(arm=shlex.quote(str(self.arm)), processor=PROCESSOR))
        path.chmod(0o755)


def fetched() -> ArmMachine:
    return ArmMachine(debian_packages.cached("aarch64", "g++, qemu and Python for Arm", _fetch))


def _fetch(root: Path) -> None:
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "unstable")
    debian_packages.unpack(ARM_PACKAGES, ArmMachine(root).arm, release, "arm64")
    debian_packages.unpack(NATIVE_PACKAGES, root, release, "amd64", lacking=True)
