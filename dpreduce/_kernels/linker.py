"""Links a loader into a device kernel's bitcode, in a helper process.

LLVM's SPIR-V back end keeps the numbers of one module's blocks for the next, which then comes out
damaged. So the helper forks for each module. An error inside LLVM then ends only that fork, and its
options are not Numba's.

The helper is started with sys.executable, and ends with its caller.
"""

import atexit
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from dpreduce._kernels import cpu_loader, gpu_loader, gpu_map_loader, gpu_tile_loader, ir
from dpreduce._kernels.fingerprints import llvmlite_folder
from dpreduce._kernels.generated import cpu, gpu
from dpreduce._kernels.inputs import Inputs, write_entry
from dpreduce._kernels.loader import Loader
from dpreduce._kernels.specialisation import Constants

PROGRAM = os.path.join(os.path.dirname(__file__), "link_program.py")


class LinkFailed(Exception):
    """The message is the cause."""


def assembly_for(
    target: str, name: str, bitcode: Callable[[], bytes], loader: Loader, constants: Constants = ()
) -> bytes:
    """The loader and the entry point of a kernel of this name. A GPU's reduction or product
    unpacks its bitcode here, to see which loads it makes."""
    code = ir.Module(ir.PTX if target == "ptx" else ir.SPIRV)
    if target == "simd":
        cpu_loader.write_loader(code, loader, target)
    elif loader.tile:
        gpu_tile_loader.write_loader(code, loader, target, _counts(b"take", bitcode(), loader))
    elif not loader.parts:
        gpu_map_loader.write_loader(code, loader, target)
    else:
        gpu_loader.write_loader(code, loader, target, _counts(b"load", bitcode(), loader))
    if loader.operator and target == "simd":
        cpu.write_operator(Inputs(code, loader, target), loader.operator)
    elif loader.operator:
        counts = _counts(b"absorb", bitcode(), loader)
        gpu.write_operator(Inputs(code, loader, target), loader.operator, counts)
    if loader.frame:
        gpu_loader.write_constant(code, "dpreduce_variant", loader.frame.variant)
    write_entry(code, loader, target, name, constants)
    return str(code).encode()


def _counts(verb: bytes, bitcode: bytes, loader: Loader) -> list[int]:
    """The numbers of samples that the kernel loads or absorbs at once. A generated operator's
    reduction has loops for several, and the link drops those beyond its batch."""
    counts = set(map(int, re.findall(rb"dpreduce_%b_(\d+)" % verb, bitcode)))
    batch = loader.operator and loader.operator.batch
    if batch and verb == b"load":
        batch *= loader.columns or 1
    return sorted(x for x in counts if not batch or x <= 4 or x == min(batch, max(counts)))


def link(target: str, assembly: bytes, bitcode: bytes) -> bytes:
    """PTX or SPIR-V."""
    image = _helper.ask(target, assembly, bitcode)
    return image.replace(cpu_loader.PREFETCH_STAND_IN.encode(), cpu_loader.PREFETCH.encode())


class _Helper:
    """It runs link_program.py from the first link until this process ends."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, target: str, assembly: bytes, bitcode: bytes) -> bytes:
        request = f"{target} {len(assembly)} {len(bitcode)}\n".encode() + assembly + bitcode
        with self.lock:
            try:
                status, reply = self._exchange(request)
            except BaseException as error:
                self.stop()  # or its next reply could be to this request
                if isinstance(error, OSError | EOFError):
                    raise LinkFailed(f"its helper process failed: {error}") from error
                raise
        if status:
            lines = reply.decode(errors="replace").strip().splitlines()
            raise LinkFailed(lines[0] if lines else f"LLVM ended with the status {status}")
        return reply

    def stop(self) -> None:
        process, self.process = self.process, None
        if process:
            process.kill()
            with suppress(BrokenPipeError), process:
                pass  # it closes the pipes, and waits

    def _exchange(self, request: bytes) -> tuple[int, bytes]:
        if not self.process or self.process.poll() is not None:
            self.stop()
            self.process = _started()
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(request)
        self.process.stdin.flush()
        if head := self.process.stdout.readline():
            status, length = map(int, head.split())
            if len(reply := self.process.stdout.read(length)) == length:
                return status, reply
        raise EOFError("it gave no reply")


def _started() -> "subprocess.Popen[bytes]":
    # It sees that llvmlite and the standard library, and skips the rest of Python's start.
    folder = os.path.dirname(llvmlite_folder())
    start = f"import sys; sys.path.append({folder!a}); exec(open({PROGRAM!a}, 'rb').read())"
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", start],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is the caller's to handle
    )


_helper = _Helper()
atexit.register(_helper.stop)
os.register_at_fork(after_in_child=_helper.__init__)  # type: ignore[misc]
