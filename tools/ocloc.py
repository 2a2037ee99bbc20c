"""Finds or fetches ocloc, Intel's offline GPU compiler, and runs it: `ocloc.py ARGUMENTS`.

conda-forge does not have it and Debian 12's crashes on DPC++'s SPIR-V, so Debian unstable's is
unpacked into the user's cache, with the C library that it needs. DPREDUCE_OCLOC names another.
"""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

# The compiler's driver, its back end, its front end and the disassembler.
PACKAGES = ("intel-ocloc", "libigc2", "libigdfcl2", "libigc2-tools")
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
    """This machine cannot get the compiler. The message is the cause."""


class Compiled(NamedTuple):
    metadata: str  # the binary's .ze_info section, which is YAML
    assembly: str


class Ocloc(NamedTuple):
    command: tuple[str, ...]

    def version(self) -> str:
        return _run(*self.command, "--version").strip()

    def compile(self, module: bytes, device: str) -> Compiled:
        with tempfile.TemporaryDirectory() as name:
            folder, ocloc = Path(name), self.command
            (folder / "module.spv").write_bytes(module)
            build = ["-spirv_input", "-file", "module.spv", "-output", "out", "-output_no_suffix"]
            _run(*ocloc, "compile", "-q", "-device", device, *build, cwd=folder)
            _run(*ocloc, "disasm", "-device", device, "-file", "out.bin", "-dump", ".", cwd=folder)
            listings = [path.read_text() for path in sorted(folder.glob(".text*.asm"))]
            if not listings:
                raise CommandFailed("ocloc wrote no assembly: is its disassembler, libiga, there?")
            return Compiled((folder / ".ze_info").read_text(), "".join(listings))


def find_ocloc() -> Ocloc:
    if chosen := os.environ.get("DPREDUCE_OCLOC"):
        return Ocloc((os.path.abspath(shutil.which(chosen) or chosen),))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    prefix = cache / "dpreduce" / "ocloc"
    if not prefix.exists():
        try:
            _install(prefix)
        except (CommandFailed, OSError) as error:
            raise NotInstallable(str(error)) from error
    return _unpacked_in(prefix)


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command, cwd=cwd, capture_output=True, text=True, timeout=TIME_LIMIT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandFailed(str(error)) from error
    if done.returncode:
        raise CommandFailed(f"{(done.stdout + done.stderr).strip()} (status {done.returncode})")
    return done.stdout


def _unpacked_in(prefix: Path) -> Ocloc:
    libraries = prefix / "usr/lib/x86_64-linux-gnu"
    # The program's name ends in its version.
    program = max((prefix / "usr/bin").glob("ocloc*"), default=prefix / "usr/bin/ocloc")
    loader = libraries / "ld-linux-x86-64.so.2"
    return Ocloc((str(loader), "--library-path", str(libraries), str(program)))


def _install(prefix: Path) -> None:
    """`prefix` appears in one step, and only once the compiler in it has run."""
    mirror = _debian_mirror()
    staging = prefix.with_suffix(".partial")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prefix.exists():
            return
        print(f"dpreduce: fetching Debian unstable's ocloc into {prefix}", file=sys.stderr)
        shutil.rmtree(staging, ignore_errors=True)  # what a killed fetch left
        try:
            for package in _download(mirror, staging):
                _run("dpkg-deb", "--extract", package, staging / "root")
            _unpacked_in(staging / "root").version()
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
    sources = [line.split() for line in _run("apt-get", *query, "Component: main").splitlines()]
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
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", *PACKAGES)
    return sorted((folder / "archives").glob("*.deb"))


def main() -> None:
    try:
        command = find_ocloc().command
        os.execv(command[0], [*command, *sys.argv[1:]])
    except (NotInstallable, OSError) as error:
        sys.exit(f"cannot run ocloc: {error}")


if __name__ == "__main__":
    main()
