"""Compiles a loader for this processor, with llvmlite.

Numba shares LLVM's global state, so each loader has a context of its own, and no option is set.
"""

from typing import Any, NamedTuple

import llvmlite.binding as llvm

from dpreduce._core import fork
from dpreduce._kernels import cpu_loader, ir
from dpreduce._kernels.loader import Loader

# The same as the loops' own, so that a stored vector is loaded whole.
_AVX2 = "+avx2,+fma,+f16c"
X86_FEATURES = {"avx2": _AVX2, "avx512": f"{_AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"}

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
# Any thread holds it while it frees a loader's code, or while Numba compiles.
fork.foreign_locks.append(llvm.ffi.lib._lock._lock)


class MachineCode(NamedTuple):
    address: int
    owner: Any  # the code is freed with it


def compile_for_host(loader: Loader, instruction_set: str) -> MachineCode:
    triple = llvm.get_process_triple()
    is_x86, features = triple.startswith("x86_64"), X86_FEATURES.get(instruction_set, "")
    code = ir.Module(ir.HOST._replace(converts_halves=bool(features) or not is_x86))
    cpu_loader.write_loader(code, loader, "host")
    machine = llvm.Target.from_triple(triple).create_target_machine(features=features, jit=True)
    module = llvm.parse_assembly(str(code), llvm.create_context())
    module.verify()
    module.triple, module.data_layout = triple, str(machine.target_data)
    engine = llvm.create_mcjit_compiler(module, machine)
    return MachineCode(engine.get_function_address(cpu_loader.NAME), engine)
