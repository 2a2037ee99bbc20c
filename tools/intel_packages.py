"""Fetches Intel's GPU driver and compiler, and spirv-val, for the checks of the Intel GPU code.

conda-forge lacks the compiler and Debian 12's crashes on DPC++'s SPIR-V. So Debian unstable's
packages are unpacked into the user's cache, with the C library that they need. The system is left
alone.
"""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PACKAGES = (
    *("intel-ocloc", "libigc2", "libigdfcl2", "libigc2-tools"),  # the last is the disassembler
    *("libze-intel-gpu1", "libze1", "libze-dev", "intel-opencl-icd"),
    "spirv-tools",
)
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
TIME_LIMIT_SECONDS = 600
# With an empty status file apt downloads every dependency. The hooks would touch the system.
APT_SETTINGS = """\
Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "-";
Dir::State "{folder}";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}";
APT::Install-Recommends "false";
APT::Update::Error-Mode "any";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


class CommandFailed(Exception):
    """The message holds what the command printed."""


class NotInstallable(Exception):
    """This machine cannot get the packages. The message is the cause."""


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
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    prefix = cache / "dpreduce" / "intel-gpu"
    if not prefix.exists():
        try:
            _install(prefix)
        except (CommandFailed, OSError) as error:
            raise NotInstallable(str(error)) from error
    return Unpacked(prefix)


def announce_skip(what: str, cause: NotInstallable) -> None:
    rule = "!" * 79
    print(f"{rule}\nSKIPPED: {what}.\nIts packages cannot be installed: {cause}\n{rule}")


def run(*command: str | Path, cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command, cwd=cwd, capture_output=True, text=True, timeout=TIME_LIMIT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandFailed(str(error)) from error
    if done.returncode:
        raise CommandFailed(f"{(done.stdout + done.stderr).strip()} (status {done.returncode})")
    return done.stdout


def _install(prefix: Path) -> None:
    """`prefix` appears in one step, and only once the compiler in it has run."""
    mirror = _debian_mirror()
    staging = prefix.with_suffix(".partial")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prefix.exists():
            return
        print(
            f"dpreduce: fetching Debian unstable's Intel GPU driver into {prefix}", file=sys.stderr
        )
        shutil.rmtree(staging, ignore_errors=True)  # what a killed fetch left
        try:
            for package in _download(mirror, staging):
                run("dpkg-deb", "--extract", package, staging / "root")
            run(*Unpacked(staging / "root").command("ocloc"), "--version")
            (staging / "root").rename(prefix)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _debian_mirror() -> str:
    """Where this machine gets its own release from. That needs no earlier `apt-get update`."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise NotInstallable("it is fetched only on x86-64 Linux")
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian":
        raise NotInstallable(f"it is fetched only on Debian, and this is {system['PRETTY_NAME']}")
    query = ["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    sources = [line.split() for line in run("apt-get", *query, "Component: main").splitlines()]
    releases = (system.get("VERSION_CODENAME"), "stable", "testing", "unstable", "sid")
    # Other vendors also name their archives after Debian's releases.
    mirrors = [uri for release, uri in sources if release in releases]
    if not mirrors:
        raise NotInstallable("apt's sources name no Debian mirror")
    return max(mirrors, key=lambda uri: ("debian.org/" in uri, uri.endswith("/debian/")))


def _download(mirror: str, folder: Path) -> list[Path]:
    for store in ("lists", "archives"):
        (folder / store / "partial").mkdir(parents=True)
    (folder / "status").touch()
    source = f"deb [arch=amd64 signed-by={KEYRING}] {mirror} unstable main\n"
    (folder / "sources.list").write_text(source)
    (folder / "apt.conf").write_text(APT_SETTINGS.format(folder=folder))
    apt: list[str | Path] = ["apt-get", "-qq", "--config-file", folder / "apt.conf"]
    run(*apt, "update")
    run(*apt, "install", "--download-only", *PACKAGES)
    return sorted((folder / "archives").glob("*.deb"))
