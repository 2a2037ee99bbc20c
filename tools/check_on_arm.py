"""Cross-compiles the host for aarch64, and runs its core tests under qemu.

Arguments that it does not know go to pytest, in place of the core tests. The emulator checks
results. It says nothing of speed, nor of Arm's weaker order of memory between threads.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import arm_machine
import tomllib
from arm_machine import ArmMachine

CHECKOUT = Path(__file__).resolve().parents[1]
WORK = CHECKOUT / "build" / "aarch64"
PYTHON, BUILD_TOOLS, SITE = WORK / "python", WORK / "build-tools", WORK / "site-packages"
# pip takes only the tags that it is given. These are the ones of the glibc in Debian 12.
WHEEL_TAGS = ("manylinux2014_aarch64", *(f"manylinux_2_{n}_aarch64" for n in range(17, 37)))
CORE_TESTS = (
    *("tests/reduce/test_kernels.py", "tests/reduce/test_numerics.py"),
    *("tests/gemm/test_gemm_numerics.py", "tests/order/test_top_k.py"),
    "tests/runtime/test_host.py",
    # qemu 7.2 aborts when any program with threads forks, and the child starts a thread.
    "--deselect=tests/runtime/test_host.py::test_a_forked_child_starts_its_own_workers",
    # These run code that llvmlite generates.
    *("tests/kernels/test_loaders.py", "tests/operators/test_operator_fusion.py"),
    "tests/fuse/test_writes.py",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: every core")
    arguments, for_pytest = parser.parse_known_args(argv)
    machine = arm_machine.fetched()
    WORK.mkdir(parents=True, exist_ok=True)
    machine.write_python(PYTHON)
    variables = machine.variables() | {"PYTHONPATH": str(SITE)}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # the emulator takes seconds to compile a module
    install_wheels(variables)
    build(machine, variables, arguments.jobs)
    workers = f"--numprocesses={arguments.jobs if arguments.jobs > 1 else 0}"
    # With -P the checkout's own dpreduce/ stays off the path.
    pytest = [str(PYTHON), "-P", "-m", "pytest", "--backend=host", workers]
    cache = f"--override-ini=cache_dir={WORK / 'pytest-cache'}"
    command = [*pytest, cache, *(for_pytest or CORE_TESTS)]
    return subprocess.run(command, cwd=CHECKOUT, env=variables).returncode


def install_wheels(variables: dict[str, str]) -> None:
    """Installs them again only if the requirements have changed."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    tests = [name for name in project["optional-dependencies"]["test"] if "dpreduce" not in name]
    ask = [str(PYTHON), "-c", "import sysconfig; print(sysconfig.get_python_version())"]
    version = subprocess.check_output(ask, env=variables, text=True).strip()
    for_arm = [f"--python-version={version}", *(f"--platform={tag}" for tag in WHEEL_TAGS)]
    for folder, wanted in (
        (BUILD_TOOLS, ["cmake", "ninja", "nanobind"]),
        (SITE, [*for_arm, *project["dependencies"], *tests]),
    ):
        record = folder / "installed.txt"
        if not record.exists() or record.read_text().splitlines() != wanted:
            shutil.rmtree(folder, ignore_errors=True)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
            subprocess.run([*pip, "--target", str(folder), *wanted], check=True)
            record.write_text("\n".join(wanted))


def build(machine: ArmMachine, variables: dict[str, str], jobs: int) -> None:
    """Builds with the project's own CMake files, and installs the package beside the wheels."""
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++",
        # Debian's pyconfig.h includes the one of its architecture from the second folder.
        "CMAKE_CXX_FLAGS": f"--sysroot='{machine.root}' -idirafter '{machine.arm}/usr/include'",
        # CMake asks the interpreter about itself only if there is an emulator. Ours has its own.
        "CMAKE_CROSSCOMPILING_EMULATOR": "env",
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "CMAKE_MAKE_PROGRAM": BUILD_TOOLS / "bin/ninja",
        "Python_EXECUTABLE": PYTHON,
        "Python_INCLUDE_DIR": next(machine.arm.glob("usr/include/python3.*")),
        "Python_NumPy_INCLUDE_DIR": SITE / "numpy/_core/include",
        "nanobind_DIR": BUILD_TOOLS / "nanobind/cmake",
    }
    cmake, objects = str(BUILD_TOOLS / "cmake/data/bin/cmake"), str(WORK / "objects")
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    shutil.rmtree(SITE / "dpreduce", ignore_errors=True)
    # A checkout may hold an extension for this machine, or links into its own folders.
    ignored = shutil.ignore_patterns("*.so", "include")
    shutil.copytree(CHECKOUT / "dpreduce", SITE / "dpreduce", ignore=ignored)
    for step in (
        ["-G", "Ninja", "-S", str(CHECKOUT), "-B", objects, *defines],
        ["--build", objects, "--parallel", str(jobs)],
        ["--install", objects, "--prefix", str(SITE)],
    ):
        subprocess.run([cmake, *step], env=variables, check=True)


if __name__ == "__main__":
    sys.exit(main())
