"""Prints the path of the pinned DPC++ compiler, fetching it into the user's cache once."""

import asyncio
import fcntl
import os
import shutil
import sys
import tempfile
from pathlib import Path

VERSION = "2025.3.2"
PACKAGE = "dpcpp_impl_linux-64"
NOTICE = """\
dpreduce: fetching Intel's oneAPI DPC++ compiler {version} (conda-forge's {package} and
its dependencies: about 640 MB, 3 GB unpacked) into {prefix}.
It comes under Intel's End User License Agreement for Developer Tools, and is used only to build.
Set DPREDUCE_ICPX to use another icpx, or DPREDUCE_HOST_ONLY=1 to build without kernels."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dpreduce"


def announce(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
    # pip hides a build's output, and a download under a licence should not go unseen.
    if not sys.stderr.isatty():
        try:
            with open("/dev/tty", "w") as terminal:
                print(f"\n{text}", file=terminal)
        except OSError:
            pass


async def install(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"{PACKAGE}=={VERSION}"],
        platforms=["linux-64", "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        await rattler.install(records, prefix, cache_dir=Path(downloads), show_progress=False)


def main() -> None:
    prefix = cache_folder() / f"dpcpp-{VERSION}"
    complete = prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / "fetch.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            announce(NOTICE.format(version=VERSION, package=PACKAGE, prefix=prefix))
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted fetch left
            asyncio.run(install(prefix))
            complete.touch()
    print(prefix / "bin" / "icpx", end="", flush=True)
    # rattler's worker threads can crash an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
