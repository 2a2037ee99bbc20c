"""Links and emits all the installed bitcode for each of its targets, and checks what comes out.

An error inside LLVM would send a user's call to the host. All SPIR-V, linked or ready-made, must
also pass spirv-val.
"""

import argparse
import functools
import re
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata

from debian_packages import CommandFailed, NotInstallable, announce_skip, run
from example_loaders import bypass_disk_cache, example_image, module_names
from intel_packages import unpacked

from dpreduce import _native
from dpreduce._kernels.catalogue import Kernel
from dpreduce._kernels.images import KernelUnavailable
from dpreduce._kernels.operators import uses_fp64

OP_TYPE_FLOAT, OP_TYPE_POINTER, OP_VARIABLE, OP_DECORATE, OP_ASM = 22, 32, 59, 71, 5610
FUNCTION_STORAGE, LINKAGE, IMPORT = 7, 41, 1
IMPORTS = {"simd": ["llvm.prefetch"], "xe": ["_Z38intel_sub_group_f16", "_Z40intel_sub_group_bf16"]}


def instructions(spirv: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    words, at = struct.unpack(f"<{len(spirv) // 4}I", spirv), 5  # after the header
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        yield opcode, words[at + 1 : at + length]
        at += max(length, 1)


def declares_fp64(spirv: bytes) -> bool:
    return any(opcode == OP_TYPE_FLOAT and own[1] == 64 for opcode, own in instructions(spirv))


def spirv_faults(target: str, kernel: Kernel, spirv: bytes) -> Iterator[str]:
    listed = list(instructions(spirv))
    if declares_fp64(spirv) != uses_fp64(kernel.operator, kernel.types.value):
        yield "is wrong about float64"
    has_teams = not kernel.kind.startswith("matrix1")
    if any(opcode == OP_ASM for opcode, _ in listed) != (target == "xe" and has_teams):
        yield "is wrong about the code of named barriers"
    # No kernel keeps a lone pointer in memory. The back end has mistaken a struct for one.
    pointees = {own[0]: own[2] for opcode, own in listed if opcode == OP_TYPE_POINTER}
    variables = (
        own[0] for opcode, own in listed if opcode == OP_VARIABLE and own[2] == FUNCTION_STORAGE
    )
    if any(pointees[variable] in pointees for variable in variables):
        yield "has a variable that has shrunk to a pointer"
    for opcode, own in listed:
        if opcode == OP_DECORATE and own[1] == LINKAGE and own[-1] == IMPORT:
            name = struct.pack(f"<{len(own) - 3}I", *own[2:-1]).rstrip(b"\0").decode()
            if not name.startswith(("__spirv_BuiltIn", *IMPORTS.get(target, ()))):
                yield f"imports {name}"


def ptx_faults(ptx: bytes) -> Iterator[str]:
    if undefined := re.search(rb"\.extern[^;]*;", ptx):
        yield f"lacks {undefined[0].decode()}"
    if ptx.count(b".entry ") != 1:
        yield "has not one entry point"
    # ptxas 13.0 gets that wrong if the register holds a double.
    if re.search(rb"\sst\.\S*(8|16|32)\s[^;]*\],[^;]*%rd", ptx):
        yield "has a store that narrows a 64-bit register"
    # It may also drop that sign. See without_compared_negations in _kernels/ptx.py.
    compared = b" ".join(re.findall(rb"\b(?:max|min)\.s32\s+[^,]+,([^;]+);", ptx))
    if set(re.findall(rb"\bneg\.s32\s+(%\w+)", ptx)) & set(re.findall(rb"%\w+", compared)):
        yield "takes the maximum or minimum of a negated integer"


def validity_faults(validator: tuple[str, ...], spirv: bytes) -> Iterator[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(spirv)
        file.flush()
        try:
            run(*validator, file.name)
        except CommandFailed as error:
            yield f"is not valid SPIR-V: {str(error)[:300]}"


def faults_of(name: str, awkward: bool, validator: tuple[str, ...]) -> list[str]:
    target, kernel = name.split("/")
    try:
        image = example_image(target, kernel, awkward=awkward)
    except KernelUnavailable as error:
        return [f"{name}: {error}"]
    found = [*validity_faults(validator, image)] if validator and target != "ptx" else []
    if (own := Kernel.named(kernel)).is_linked:
        found += ptx_faults(image) if target == "ptx" else spirv_faults(target, own, image)
    return [f"{name} {fault}" for fault in found]


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="names that hold this text")
    parser.add_argument("--awkward", action="store_true", help="strided and unaligned arrays")
    arguments = parser.parse_args(words)
    names = [name for name in module_names(_native.image_names()) if arguments.only in name]
    if not names:
        print(f"FAILED: the installed dpreduce has no module whose name holds {arguments.only!r}")
        return 1
    try:
        validator = unpacked().command("spirv-val")
    except NotInstallable as error:
        announce_skip("no module went through spirv-val", error)
        validator = ()
    start = time.monotonic()
    with ProcessPoolExecutor(_native.available_threads()) as pool:
        examine = functools.partial(faults_of, awkward=arguments.awkward, validator=validator)
        found = pool.map(examine, names)
        faults = [fault for own in found for fault in own]
    for fault in faults:
        print(f"FAILED: {fault}")
    seconds, version = time.monotonic() - start, metadata.version("llvmlite")
    print(f"llvmlite {version}: {len(names)} modules, {len(faults)} faults in {seconds:.0f} s")
    return 1 if faults else 0


if __name__ == "__main__":
    bypass_disk_cache()
    sys.exit(main())
