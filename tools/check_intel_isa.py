"""Compiles the installed package's Intel GPU modules with ocloc, and checks the machine code.

It needs no GPU, and runs no kernel. Bitcode is first linked with the loader of a masked matrix.
"""

import argparse
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from debian_packages import CommandFailed, NotInstallable, announce_skip
from example_loaders import bypass_disk_cache, example_image, module_names
from intel_gpus import GPUS, Gpu
from intel_isa import Module, Report, division_faults, is_main, read_report, violations
from ocloc import Ocloc, find_ocloc

from dpreduce import _native
from dpreduce._kernels.build_flags import gpu_flags
from dpreduce._kernels.catalogue import LOADED

TARGETS = ("spirv", "xe")
DIVIDES = Module.named("spirv/variance_f4_f4_parallel")  # and takes a root, for std


class Outcome(NamedTuple):
    module: Module
    gpu: Gpu
    report: Report | None  # None if the module did not compile
    faults: list[str]


def intel_modules(image_names: list[str]) -> list[Module]:
    names = [name for name in module_names(image_names) if name.split("/")[0] in TARGETS]
    return [module for module in map(Module.named, names) if module.is_for_gpus]


def sample(modules: list[Module]) -> list[Module]:
    """For each target, operator and kind: float32, which every GPU takes, or else any one type.
    Products, and every third of the rest, also get another type."""
    groups = defaultdict(list)
    for module in modules:
        groups[module.target, module.operator, module.kind, module.element == LOADED].append(module)
    chosen = []
    for turn, group in enumerate(groups.values()):
        singles = [module for module in group if module.value == "f4"]
        usual = [module for module in singles if module.element == "f4"] or singles[:1]
        others = [module for module in group if module not in usual]
        chosen += usual
        if others and (not usual or turn % 3 == 0 or group[0].operator == "gemm"):
            chosen.append(others[turn % len(others)])
    return chosen


def examine(ocloc: Ocloc, module: Module, gpu: Gpu) -> Outcome:
    image = example_image(module.target, module.kernel)
    try:
        built = ocloc.compile(image, gpu.name, gpu_flags("level_zero"))
        report = read_report(module, image, built)
        faults = violations(module, gpu, report)
        if module == DIVIDES:
            faults += division_faults(gpu, built, ocloc.compile(image, gpu.name, ""))
    except (CommandFailed, ValueError) as error:
        return Outcome(module, gpu, None, [f"could not be compiled and read: {str(error)[:500]}"])
    return Outcome(module, gpu, report, faults)


def summarise(gpu: Gpu, outcomes: list[Outcome]) -> str:
    reports = {each.module: each.report for each in outcomes if each.gpu == gpu and each.report}
    others = [module for module in reports if not is_main(module, gpu)]
    spills = {module.name: size for module in others if (size := reports[module].scratch_bytes)}
    most_slm = max((report.slm_bytes for report in reports.values()), default=0)
    text = (
        f"{gpu.name}: {len(reports)} compiled, SLM up to {most_slm} B; "
        f"{len(others)} are not main kernels, and {len(spills)} of those spill"
    )
    if spills:
        worst = max(spills, key=spills.__getitem__)
        text += f", up to {spills[worst]} B ({worst})"
    return text


def parse_arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sample", action="store_true", help="a type or two of each kind of kernel"
    )
    parser.add_argument(
        "--in-turns", action="store_true", help="compile each module for only one of the GPUs"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="names that hold this text")
    parser.add_argument("--jobs", type=int, default=_native.available_threads())
    parser.add_argument("--verbose", action="store_true", help="print every kernel's figures")
    arguments = parser.parse_args(words)
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    return arguments


def main(words: list[str] | None = None) -> int:
    arguments = parse_arguments(words)
    try:
        ocloc = find_ocloc()
        version = ocloc.version()
    except NotInstallable as error:
        announce_skip("no module was compiled for Intel GPUs. DPREDUCE_OCLOC can name ocloc", error)
        return 0
    except CommandFailed as error:
        print(f"FAILED: ocloc does not run: {error}")
        return 1

    modules = intel_modules(_native.image_names())
    if missing := set(TARGETS) - {module.target for module in modules}:
        print(f"FAILED: the installed dpreduce has no {' or '.join(sorted(missing))} modules")
        return 1
    modules = [module for module in modules if arguments.only in module.name]
    if not modules:
        print(f"FAILED: no module's name holds {arguments.only!r}")
        return 1
    if arguments.sample:
        modules = sample(modules)

    jobs = []
    for turn, module in enumerate(modules):
        takers = [gpu for gpu in GPUS if module.runs_on(gpu)]
        if arguments.in_turns and module != DIVIDES:
            takers = [takers[turn % len(takers)]]
        jobs += [(module, gpu) for gpu in takers]
    print(f"ocloc {version}: {len(modules)} modules, {len(jobs)} compilations", flush=True)
    start, outcomes = time.monotonic(), []
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for outcome in pool.map(lambda job: examine(ocloc, *job), jobs):
            outcomes.append(outcome)
            where = f"{outcome.module.name} on {outcome.gpu.name}"
            if arguments.verbose:
                print(f"{where}: {outcome.report}", flush=True)
            for fault in outcome.faults:
                print(f"FAILED: {where} {fault}", flush=True)
    for gpu in GPUS:
        print(summarise(gpu, outcomes))
    faults = sum(len(outcome.faults) for outcome in outcomes)
    print(f"{faults} violations in {time.monotonic() - start:.0f} s. Compiled only: nothing ran.")
    return 1 if faults else 0


if __name__ == "__main__":
    bypass_disk_cache()
    sys.exit(main())
