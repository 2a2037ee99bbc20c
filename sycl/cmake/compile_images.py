"""Compiles one source file for a device, into a zip file with one module for each kernel.

A ready-made kernel becomes SPIR-V or PTX. The body of one that is linked at first use stays
bitcode.

Nothing is compiled for the host: dpnp 0.19 needs libsycl.so.8 and dpnp 0.20 needs .so.9, so the
extension may link neither. With a module for each kernel, a device builds only those that a program
uses, and a float64 kernel cannot spoil the others on a device without fp64.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from mend_spirv import mended

KERNEL_PREFIX = "__sycl_kernel_"
PTX_ARCH, PTX_VERSION = "sm_70", "+ptx70"
# Strength reduction gives each unrolled load an address of its own, and doubles the registers.
LLC_FLAGS = ["-O2", f"-mcpu={PTX_ARCH}", f"-mattr={PTX_VERSION}", "-disable-lsr"]
COMMON_FLAGS = [
    "-std=c++17",
    "-O2",
    "-fsycl",
    "-fsycl-device-only",
    "-fno-sycl-dead-args-optimization",  # the launcher passes every argument
    "-fp-model=precise",  # the default is fast-math, which drops NaN checks and compensation
    "-DDPREDUCE_OWN_BUILD",
    "-Wall",
    "-Wno-psabi",
]
# Vectors of narrow integers gain a GPU nothing, and not every back end can emit them.
LINKED_FLAGS = ["-fno-slp-vectorize"]
SPIRV_FLAGS = ["-fno-sycl-instrument-device-code"]
PTX_FLAGS = [
    "-fsycl-targets=nvptx64-nvidia-cuda",
    *("-Xsycl-target-backend", f"--cuda-gpu-arch={PTX_ARCH}"),
    *("-Xclang", "-target-feature", "-Xclang", PTX_VERSION),
    "-fno-sycl-libspirv",
    "-nocudalib",
    *("-fno-vectorize", "-fno-slp-vectorize"),  # they take long, and PTX is scalar
]
TARGET_FLAGS = {
    "spirv": SPIRV_FLAGS,
    "xe": [*SPIRV_FLAGS, "-DDPREDUCE_XE_NAMED_BARRIERS"],
    "simd": SPIRV_FLAGS,
    "ptx": PTX_FLAGS,
}


def run(*command: str | Path, quiet: bool = False) -> None:
    done = subprocess.run(command, check=False, capture_output=quiet, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr or ''}the kernel build failed at: {' '.join(map(str, command))}")


def translate(tools: Path, module: Path, target: str) -> bytes:
    image = module.with_suffix(".image")
    if target != "ptx":
        extensions = "--spirv-ext=-all,+SPV_INTEL_subgroups"
        if target == "xe":
            extensions += ",+SPV_INTEL_inline_assembly"
        flags = ["--spirv-max-version=1.4", extensions]
        if target == "simd":
            flags.append("--spirv-allow-unknown-intrinsics=llvm.prefetch")
        run(tools / "llvm-spirv", *flags, module, "-o", image)
        return mended(image.read_bytes())
    run(tools / "llc", *LLC_FLAGS, module, "-o", image)
    text = image.read_bytes()
    if undefined := re.search(rb"\.extern[^;]*;", text):
        sys.exit(f"the PTX target layer lacks a built-in: {undefined[0].decode()}")
    return text


def compile_source(arguments: argparse.Namespace, linked: bool) -> dict[str, bytes]:
    tools, target = arguments.icpx.resolve().parent / "compiler", arguments.target
    with tempfile.TemporaryDirectory() as name:
        whole, table = Path(name, "all.bc"), Path(name, "kernel.table")
        flags = [*COMMON_FLAGS, *TARGET_FLAGS[target], *LINKED_FLAGS * linked, *arguments.flags]
        run(arguments.icpx, *flags, arguments.source, "-o", whole)
        split = ["-split=kernel", "-symbols"] + ["-emit-only-kernels-as-entry-points"] * (
            not linked
        )
        # It warns of each function that a loader is yet to define.
        run(tools / "sycl-post-link", *split, "-o", table, whole, quiet=linked)
        images = {}
        for symbols in Path(name).glob("kernel_*.sym"):
            if not (kernel := symbols.read_text().strip().removeprefix(KERNEL_PREFIX)):
                continue  # the source holds only assertions
            module = symbols.with_suffix(".bc")
            images[kernel] = module.read_bytes() if linked else translate(tools, module, target)
    return images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("icpx", type=Path)
    parser.add_argument("target", choices=TARGET_FLAGS)
    parser.add_argument("source", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("flags", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()

    expected = set(re.findall(r"_KERNEL\((\w+),", arguments.source.read_text()))
    images = compile_source(arguments, linked=any("_loaded_" in name for name in expected))
    if set(images) != expected:
        sys.exit(f"{arguments.source} did not yield one module for each kernel")
    with zipfile.ZipFile(arguments.archive, "w") as archive:
        for kernel, image in sorted(images.items()):
            archive.writestr(f"{arguments.target}/{kernel}", image)


if __name__ == "__main__":
    main()
