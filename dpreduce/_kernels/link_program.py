"""A program that links LLVM assembly into a kernel's bitcode, and emits PTX or SPIR-V.

It serves requests until its input ends. Each is a line with the target and two lengths, followed by
the assembly and the bitcode. A reply is a line with a status and a length, followed by the image or
by what LLVM printed.

It imports nothing from dpreduce, so that it starts quickly.
"""

import os
import signal
import sys
from typing import Any

import llvmlite.binding as llvm


def linked(assembly: str, bitcode: bytes) -> Any:
    module, generated = llvm.parse_bitcode(bitcode), llvm.parse_assembly(assembly)
    generated.verify()
    generated.triple, generated.data_layout = module.triple, module.data_layout
    module.link_in(generated)
    for function in module.functions:
        if not function.is_declaration and not function.name.startswith("__sycl_kernel_"):
            function.linkage = "internal"
    return module


def as_ptx(module: Any) -> bytes:
    # Strength reduction gives each unrolled load an address of its own, and doubles the registers.
    llvm.set_option("", "--disable-lsr")
    target = llvm.Target.from_triple(module.triple)
    machine = target.create_target_machine("sm_70", "+ptx70", codemodel="default")
    module.data_layout = str(machine.target_data)
    inline(module, machine, combine=True)
    return str(machine.emit_assembly(module)).encode()


def as_spirv(module: Any) -> bytes:
    """The driver optimises it. Some of what LLVM would make, its own back end cannot emit."""
    llvm.set_option("", "--spirv-ext=+SPV_INTEL_subgroups,+SPV_INTEL_inline_assembly")
    module.triple = "spirv64v1.4-unknown-unknown"
    target = llvm.Target.from_triple(module.triple)
    machine = target.create_target_machine(opt=0, codemodel="default")
    inline(module, machine, combine=False)
    return bytes(machine.emit_object(module))


def inline(module: Any, machine: Any, *, combine: bool) -> None:
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    if combine:
        passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()  # for the variables whose address only a dropped branch took
    passes.add_aggressive_dce_pass()
    passes.add_global_dead_code_eliminate_pass()  # what only another variant used
    passes.add_strip_dead_prototype_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))


def in_fresh_process(target: str, assembly: bytes, bitcode: bytes) -> tuple[int, bytes]:
    with (
        open(os.memfd_create("image"), "w+b", 0) as image,
        open(os.memfd_create("complaints"), "w+b", 0) as complaints,
    ):
        if (child := os.fork()) == 0:
            os.dup2(complaints.fileno(), sys.stderr.fileno())
            try:
                module = linked(assembly.decode(), bitcode)
                image.write(as_ptx(module) if target == "ptx" else as_spirv(module))
                os._exit(0)
            except BaseException as error:
                complaints.write(repr(error).encode())
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        reply = complaints if status else image
        reply.seek(0)
        return status, reply.read()


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # the caller may ignore it, which hides a status
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for line in sys.stdin.buffer:
        target, *lengths = line.decode().split()
        status, reply = in_fresh_process(target, *(sys.stdin.buffer.read(int(n)) for n in lengths))
        sys.stdout.buffer.write(b"%d %d\n" % (status, len(reply)) + reply)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
