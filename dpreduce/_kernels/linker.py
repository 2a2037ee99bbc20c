"""Compiles loaders with llvmlite: alone for the host, and into a kernel's bitcode for a device.

An error inside LLVM ends the process, so the tests link every shipped module. Numba shares LLVM's
global state: each job here has a context of its own, and leaves the options as it found them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from dpreduce._kernels import cpu_loader, gpu_loader, ir, structs
from dpreduce._kernels.inputs import write_entry
from dpreduce._kernels.loader import Loader

# The same as the loops' own, so that a stored vector is loaded whole.
_AVX2 = "+avx2,+fma,+f16c"
X86_FEATURES = {"avx2": _AVX2, "avx512": f"{_AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"}

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.set_option("", "--spirv-ext=+SPV_INTEL_subgroups,+SPV_INTEL_inline_assembly")


class MachineCode(NamedTuple):
    address: int
    owner: Any  # the code is freed with it


def compile_for_host(loader: Loader, instruction_set: str) -> MachineCode:
    triple = llvm.get_process_triple()
    is_x86, features = triple.startswith("x86_64"), X86_FEATURES.get(instruction_set, "")
    code = ir.Module(ir.HOST._replace(converts_halves=bool(features) or not is_x86))
    cpu_loader.write_loader(code, loader, "host")
    machine = llvm.Target.from_triple(triple).create_target_machine(features=features, jit=True)
    module = _parsed(code, llvm.create_context())
    module.triple, module.data_layout = triple, str(machine.target_data)
    engine = llvm.create_mcjit_compiler(module, machine)
    return MachineCode(engine.get_function_address(cpu_loader.NAME), engine)


def link(target: str, name: str, bitcode: bytes, loader: Loader) -> bytes:
    """PTX or SPIR-V, for a kernel of this name."""
    with llvm.create_context() as context, llvm.parse_bitcode(bitcode, context) as module:
        code = ir.Module(ir.PTX if target == "ptx" else ir.SPIRV)
        if target == "simd":
            cpu_loader.write_loader(code, loader, target)
        else:
            gpu_loader.write_loader(code, loader, target, [x.name for x in module.functions])
        schedule = structs.SIMD_SCHEDULE if target == "simd" else structs.GROUP_SCHEDULE
        write_entry(code, loader, target, name, structs.PROBLEM.size + schedule.size)
        generated = _parsed(code, context)
        generated.triple, generated.data_layout = module.triple, module.data_layout
        module.link_in(generated)
        for function in module.functions:
            if not function.is_declaration and not function.name.startswith("__sycl_kernel_"):
                function.linkage = "internal"
        return _as_ptx(module) if target == "ptx" else _as_spirv(module)


def _parsed(code: ir.Module, context: Any) -> Any:
    module = llvm.parse_assembly(str(code), context)
    module.verify()
    return module


def _as_ptx(module: Any) -> bytes:
    target = llvm.Target.from_triple(module.triple)
    with target.create_target_machine("sm_70", "+ptx70", codemodel="default") as machine:
        module.data_layout = str(machine.target_data)
        _inline(module, machine, combine=True)
        # Strength reduction gives each unrolled load an address of its own, and doubles the registers.
        with _option("disable-lsr"):
            return str(machine.emit_assembly(module)).encode()


def _as_spirv(module: Any) -> bytes:
    """The driver optimises it. Some of what LLVM would make, its own back end cannot emit."""
    module.triple = "spirv64v1.4-unknown-unknown"
    with llvm.Target.from_triple(module.triple).create_target_machine(
        opt=0, codemodel="default"
    ) as machine:
        _inline(module, machine, combine=False)
        image = bytes(machine.emit_object(module))
    return image.replace(cpu_loader.PREFETCH_STAND_IN.encode(), cpu_loader.PREFETCH.encode())


def _inline(module: Any, machine: Any, *, combine: bool) -> None:
    with (
        llvm.create_new_module_pass_manager() as passes,
        llvm.create_pipeline_tuning_options(2) as tuning,
        llvm.create_pass_builder(machine, tuning) as builder,
    ):
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_sccp_pass()
        if combine:
            passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_aggressive_dce_pass()
        passes.add_strip_dead_prototype_pass()
        passes.run(module, builder)


@contextmanager
def _option(name: str) -> Iterator[None]:
    llvm.set_option("", f"--{name}=true")
    try:
        yield
    finally:
        llvm.set_option("", f"--{name}=false")
