"""Compiles one source file for a device, into a zip file with one module for each kernel."""

import argparse
import array
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

KERNEL_PREFIX = "__sycl_kernel_"
PTX_ARCH, PTX_VERSION = "sm_70", "+ptx70"
# Strength reduction gives each unrolled load an address of its own, and doubles the registers.
LLC_FLAGS = ["-O2", f"-mcpu={PTX_ARCH}", f"-mattr={PTX_VERSION}", "-disable-lsr"]
# When a store takes the low bits of a register that holds a double, ptxas 13.0 converts the value
# to an integer instead. Narrowing it in an instruction of its own is compiled rightly.
NARROWING_STORE = re.compile(rb"\b(st\.[\w.]*[bu](?:8|16|32)\s+\[[^]]*\],) (%rd\d+);")
SPIRV_HEADER_WORDS, OP_EXECUTION_MODE = 5, 16
FLOAT4_HINT = (30, 4 << 16 | 5)  # the mode VecTypeHint, and its operand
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
SPIRV_FLAGS = ["-fno-sycl-instrument-device-code"]
PTX_FLAGS = [
    "-fsycl-targets=nvptx64-nvidia-cuda",
    *("-Xsycl-target-backend", f"--cuda-gpu-arch={PTX_ARCH}"),
    *("-Xclang", "-target-feature", "-Xclang", PTX_VERSION),
    "-fno-sycl-libspirv",
    "-nocudalib",
]
FAMILY_FLAGS = {
    "spirv": SPIRV_FLAGS,
    "xe": [*SPIRV_FLAGS, "-DDPREDUCE_XE_NAMED_BARRIERS"],
    "simd": SPIRV_FLAGS,
    "ptx": PTX_FLAGS,
}


def run(*command: str | Path) -> None:
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"the kernel build failed at: {' '.join(map(str, command))}")


def with_vector_hint(module: bytes) -> bytes:
    """Tells the CPU device that a kernel is already vectorised. Its driver would spend up to half
    of the build on a variant across work-items, which groups of one never run."""
    words, at = array.array("I", module), SPIRV_HEADER_WORDS
    while words[at] & 0xFFFF != OP_EXECUTION_MODE:
        at += words[at] >> 16
    words[at:at] = array.array("I", [4 << 16 | OP_EXECUTION_MODE, words[at + 1], *FLOAT4_HINT])
    return words.tobytes()


def translate(tools: Path, module: Path, family: str) -> bytes:
    image = module.with_suffix(".image")
    if family != "ptx":
        extensions = "--spirv-ext=-all,+SPV_INTEL_subgroups"
        if family == "xe":
            extensions += ",+SPV_INTEL_inline_assembly"
        flags = ["--spirv-max-version=1.4", extensions]
        if family == "simd":
            flags.append("--spirv-allow-unknown-intrinsics=llvm.prefetch")
        run(tools / "llvm-spirv", *flags, module, "-o", image)
        return with_vector_hint(image.read_bytes()) if family == "simd" else image.read_bytes()
    run(tools / "llc", *LLC_FLAGS, module, "-o", image)
    text = image.read_bytes()
    if undefined := re.search(rb"\.extern[^;]*;", text):
        sys.exit(f"the PTX target layer lacks a built-in: {undefined[0].decode()}")
    return NARROWING_STORE.sub(rb"{ .reg .b32 low; cvt.u32.u64 low, \2; \1 low; }", text)


def compile_source(arguments: argparse.Namespace) -> dict[str, bytes]:
    tools, family = arguments.icpx.resolve().parent / "compiler", arguments.family
    with tempfile.TemporaryDirectory() as name:
        whole, table = Path(name, "all.bc"), Path(name, "kernel.table")
        flags = [*COMMON_FLAGS, *FAMILY_FLAGS[family], *arguments.flags]
        run(arguments.icpx, *flags, arguments.source, "-o", whole)
        split = ["-split=kernel", "-symbols", "-emit-only-kernels-as-entry-points"]
        run(tools / "sycl-post-link", *split, "-o", table, whole)
        images = {}
        for symbols in Path(name).glob("kernel_*.sym"):
            kernel = symbols.read_text().strip().removeprefix(KERNEL_PREFIX)
            images[kernel] = translate(tools, symbols.with_suffix(".bc"), family)
    return images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("icpx", type=Path)
    parser.add_argument("family", choices=FAMILY_FLAGS)
    parser.add_argument("source", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("flags", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()

    expected = set(re.findall(r"_KERNEL\((\w+),", arguments.source.read_text()))
    images = compile_source(arguments) if expected else {}
    if set(images) != expected:
        sys.exit(f"{arguments.source} did not yield one module for each kernel")
    with zipfile.ZipFile(arguments.archive, "w") as archive:
        for kernel, image in sorted(images.items()):
            archive.writestr(f"{arguments.family}/{kernel}", image)


if __name__ == "__main__":
    main()
