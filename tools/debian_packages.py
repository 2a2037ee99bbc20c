"""Unpacks Debian's packages into the user's cache. It needs no root, and changes no system file."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SYSTEMS_PACKAGES = Path("/var/lib/dpkg/status")
TIME_LIMIT_SECONDS = 600
# The hooks would touch the system.
APT_SETTINGS = """\
Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "-";
Dir::State "{folder}";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}";
APT::Architecture "{architecture}";
#clear APT::Architectures;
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


def cached(name: str, what: str, fetch: Callable[[Path], None]) -> Path:
    """The cache's folder of that name. It appears in one step, once `fetch` has filled it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    prefix = cache / "dpreduce" / name
    if not prefix.exists():
        try:
            _install(prefix, what, fetch)
        except (CommandFailed, OSError) as error:
            raise NotInstallable(str(error)) from error
    return prefix


def unpack(
    packages: Sequence[str], root: Path, release: str, architecture: str, *, lacking: bool = False
) -> None:
    """Unpacks them with all that they need, or with `lacking` only what the system has not got."""
    source = f"deb [arch={architecture} signed-by={KEYRING}] {_mirror()} {release} main\n"
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        folder = Path(name)
        for store in ("lists", "archives"):
            (folder / store / "partial").mkdir(parents=True)
        (folder / "status").write_bytes(SYSTEMS_PACKAGES.read_bytes() if lacking else b"")
        (folder / "sources.list").write_text(source)
        settings = APT_SETTINGS.format(folder=folder, architecture=architecture)
        (folder / "apt.conf").write_text(settings)
        apt: list[str | Path] = ["apt-get", "-qq", "--config-file", folder / "apt.conf"]
        run(*apt, "update")
        run(*apt, "install", "--download-only", *packages)
        for package in sorted((folder / "archives").glob("*.deb")):
            run("dpkg-deb", "--extract", package, root)


def _install(prefix: Path, what: str, fetch: Callable[[Path], None]) -> None:
    staging = prefix.with_suffix(".partial")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prefix.exists():
            return
        print(f"dpreduce: fetching {what} into {prefix}", file=sys.stderr)
        shutil.rmtree(staging, ignore_errors=True)  # what a killed fetch left
        try:
            (staging / "root").mkdir(parents=True)
            fetch(staging / "root")
            (staging / "root").rename(prefix)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _mirror() -> str:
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
