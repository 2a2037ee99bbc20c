"""Finds a kernel's code, whether the build made it or it has to be linked now.

The host keeps its KEPT_KERNELS most recent loaders, and each device back end four times as many
kernels. When a CUDA kernel drops out, the next call waits for the GPU and unloads it.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dpreduce import _native
from dpreduce._core import fork
from dpreduce._kernels import disk_cache, fingerprints
from dpreduce._kernels.loader import Loader

if TYPE_CHECKING:
    from dpreduce._kernels.host_compiler import MachineCode
    from dpreduce._kernels.specialisation import Constants

KEPT_KERNELS = 256  # in each cache of compiled code
MOST_HOST_CODE_BYTES = 100 << 20

_compiling = threading.RLock()
# The owner of each host loader that is alive, by the address and the size of its code.
_host_code: "weakref.WeakValueDictionary[tuple[int, int], Any]" = weakref.WeakValueDictionary()
# A cached program keeps any number of loaders alive. These empty the caches that hold programs.
on_too_much_code: list[Callable[[], None]] = []


class KernelUnavailable(Exception):
    """A device cannot run a kernel, so the host has to. The message is the cause."""


def kernel_image(
    target: str, name: str, loader: Loader | None = None, constants: "Constants" = ()
) -> bytes:
    """PTX or SPIR-V, ready for a driver. A GPU's kernel takes constants only with a loader."""
    # Bitcode with named barriers serves both targets, and only that for DPAS is Xe's own.
    home = "spirv" if target == "xe" and loader and not _native.image(f"xe/{name}") else target
    module, assembly = functools.cache(functools.partial(shipped, home, name)), b""
    tools = [fingerprints.of_own_build()]
    if loader:
        from dpreduce._kernels.linker import assembly_for

        assembly = assembly_for(target, name, module, loader, constants)
        tools.append(fingerprints.of_llvm())
    key = disk_cache.key_of(
        "image", target, name, _packed(home, name)[0], assembly, str(constants), *tools
    )
    return disk_cache.kept(key, lambda: _new_image(target, name, module(), assembly, constants))


def _new_image(
    target: str, name: str, image: bytes, assembly: bytes, constants: "Constants"
) -> bytes:
    if assembly:
        from dpreduce._kernels.linker import LinkFailed, link

        try:
            image = link(target, assembly, image)
        except LinkFailed as error:
            raise KernelUnavailable(f"the kernel {name} could not be linked ({error})") from error
    if target == "ptx":
        from dpreduce._kernels.ptx import without_compared_negations, without_narrowing_stores

        return without_narrowing_stores(without_compared_negations(image))
    if target == "simd":
        from dpreduce._kernels.spirv import for_cpu

        return for_cpu(image, () if assembly else constants)  # a link has already used them
    return image


@functools.lru_cache(maxsize=KEPT_KERNELS)
def host_loader(loader: Loader, instruction_set: str) -> "MachineCode":
    with fork.guard(), _compiling:  # llvmlite has a lock of its own
        from dpreduce._kernels.host_compiler import compile_for_host

        if sum(nbytes for _, nbytes in _host_code) > MOST_HOST_CODE_BYTES:
            for forget in on_too_much_code:
                forget()
        code = compile_for_host(loader, instruction_set)
        _host_code[code.address or code.steps, code.nbytes] = code.owner
        return code


def _packed(target: str, name: str) -> tuple[bytes, int, int]:
    """The compressed block that holds a module, and the module's start and size in it."""
    found = _native.image(f"{target}/{name}")
    if found is None:
        raise KernelUnavailable("this dpreduce was built host-only, without kernels")
    return found


def shipped(target: str, name: str) -> bytes:
    import lzma

    block, start, size = _packed(target, name)
    return lzma.LZMADecompressor().decompress(block, start + size)[start:]
