"""Compiles a loader for this processor, with llvmlite.

Numba shares LLVM's global state, so each loader has a context of its own, and no option is set.
"""

import functools
from contextlib import suppress
from traceback import walk_tb
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from dpreduce._core import fork
from dpreduce._kernels import cpu_loader, disk_cache, fingerprints, ir
from dpreduce._kernels.generated import cpu
from dpreduce._kernels.inputs import Inputs
from dpreduce._kernels.loader import Loader

# The same as the loops' own, so that a stored vector is loaded whole.
_AVX2 = "+avx2,+fma,+f16c"
X86_FEATURES = {"avx2": _AVX2, "avx512": f"{_AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"}

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
# Any thread holds it while it frees a loader's code, or while Numba compiles.
_LOCK = ffi.lib._lock._lock
fork.foreign_locks.append(_LOCK)


_TRIPLE, _EMPTY_MODULES = llvm.get_process_triple(), llvm.create_context()
_ENGINE_BYTES = 48 << 10  # measured: what an engine takes beside its code
_abandoned: list[Any] = []


class MachineCode(NamedTuple):
    address: int  # of the loader, or zero if there are only steps
    steps: int  # of a generated operator's table, or zero
    owner: Any  # the code is freed with it
    nbytes: int


def compile_for_host(loader: Loader, instruction_set: str) -> MachineCode:
    try:
        return _loaded(_object_code(loader, X86_FEATURES.get(instruction_set, "")), loader)
    except BaseException as error:
        # After an interrupt, two of llvmlite's objects may own the same memory, and the cycle
        # collector finalises them in any order. So those that were in use are never freed.
        found = (x for frame, _ in walk_tb(error.__traceback__) for x in frame.f_locals.values())
        _abandoned.extend(x for x in found if isinstance(x, ffi.ObjectRef | ffi.OutputString))
        with suppress(RuntimeError):  # the interrupt may have left it held
            _LOCK.release()
        raise


def _new_machine(features: str) -> Any:
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(features=features, jit=True)


_shared_machine = functools.cache(_new_machine)


def _object_code(loader: Loader, features: str) -> bytes:
    """The code depends on the processor only through the triple and these features."""
    is_x86 = _TRIPLE.startswith("x86_64")
    code = ir.Module(ir.HOST._replace(converts_halves=bool(features) or not is_x86))
    if loader.has_body:
        cpu_loader.write_loader(code, loader, "host")
    if loader.operator:
        cpu.write_operator(Inputs(code, loader, "host"), loader.operator)
    assembly, tools = str(code), (fingerprints.of_own_build(), fingerprints.of_llvm())
    key = disk_cache.key_of("host", assembly, _TRIPLE, features, *tools)
    return disk_cache.kept(key, lambda: _compiled(assembly, features))


def _compiled(assembly: str, features: str) -> bytes:
    module, machine = (
        llvm.parse_assembly(assembly, llvm.create_context()),
        _shared_machine(features),
    )
    module.verify()
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    return bytes(machine.emit_object(module))


def _loaded(object_code: bytes, loader: Loader) -> MachineCode:
    """An engine that compiles for itself keeps 800 KB of LLVM's tables, so this one only loads."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", _EMPTY_MODULES), _new_machine(""))
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    address = engine.get_function_address(cpu_loader.NAME) if loader.has_body else 0
    steps = engine.get_global_value_address(cpu.TABLE) if loader.operator else 0
    return MachineCode(address, steps, engine, _ENGINE_BYTES + 2 * len(object_code))
