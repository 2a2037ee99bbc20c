"""Writes the kernels' source files, NAME_FAMILY.cpp, and prints their names.

NAME is an operators' header, or "gemm". Each kernel is one line that calls a macro of the family's
entry header, so the same templates become GPU kernels, CPU-device kernels and host loops.
"""

import argparse
import runpy
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase
from typing import Any

CPP_TYPES = {
    "b1": "Bool",
    "f2": "Half",
    "h2": "BFloat",
    "f4": "float",
    "f8": "double",
    "mixed": "Mixed",
}
# For each family, the entry headers of the reductions and of gemm.
ENTRIES = {
    "spirv": (("group.hpp", "cooperative.hpp"), "gemm_group.hpp"),
    "ptx": (("group.hpp", "cooperative.hpp"), "gemm_group.hpp"),
    "xe": (("cooperative.hpp",), "gemm_group.hpp"),
    "simd": (("simd.hpp",), "gemm_simd.hpp"),
    "host": (("loops.hpp",), "gemm_loops.hpp"),
}


def cpp_type(code: str) -> str:
    return CPP_TYPES.get(code) or f"{code[0]}{8 * int(code[1:])}"


def reduction_lines(header: str, family: str, registry: dict[str, Any]) -> Iterator[str]:
    yield from (f'#include "{entry}"' for entry in ENTRIES[family][0])
    if family in registry["CPU_FAMILIES"]:
        yield "#include <dpreduce/reduce/simd.hpp>"
    yield f"#include <dpreduce/ops/{header}>"
    yield "using namespace dpreduce;"
    for name, operator in registry["OPERATORS"].items():
        if operator.header == header:
            yield from operator_lines(name, family, registry)


def normaliser_lines(family: str, registry: dict[str, Any]) -> Iterator[str]:
    on_cpu = family in registry["CPU_FAMILIES"]
    yield f'#include "{ENTRIES[family][0][0] if on_cpu else "group_rows.hpp"}"'
    if on_cpu:
        yield "#include <dpreduce/normalise/simd_rows.hpp>"
    yield "using namespace dpreduce;"
    for name, operator in registry["NORMALISERS"].items():
        for types in operator.kernels:
            op = f"{operator.template}<{cpp_type(types.value)}>"
            yield f"static_assert(sizeof(StateOf<{op}>) <= {operator.state_bytes});"
            for kind in registry["normaliser_kinds"](family):
                kernel = registry["kernel_name"](name, types, kind)
                arguments = f"{op}, {cpp_type(types.element)}"
                if on_cpu:
                    jobs = f"simd::Normalisation<{arguments}, Lines::k{kind.title()}>"
                    yield f"DPREDUCE_CPU_KERNEL({kernel}, {jobs})"
                else:
                    dense, held = kind.startswith("dense"), kind.lstrip(ascii_lowercase)
                    yield f"DPREDUCE_ROWS_KERNEL({kernel}, {arguments}, {dense:d}, {held})"


def operator_lines(name: str, family: str, registry: dict[str, Any]) -> Iterator[str]:
    operator = registry["OPERATORS"][name]
    for types in operator.kernels:
        op = f"{operator.template}<{cpp_type(types.value)}>"
        yield (
            f"static_assert(sizeof(StateOf<{op}>) <= {operator.state_bytes}"
            f" && kIndexed<{op}> == {operator.indexed:d}"
            f" && kHasAtomic<{op}> == {operator.atomic:d},"
            f' "the registry row of {name} disagrees with its header");'
        )
        if family in registry["CPU_FAMILIES"]:
            lane = f"simd::Reader<{op}, {cpp_type(types.element)}>::Value"
            yield (
                f"static_assert(sizeof({lane}) == {registry['lane_bytes'](name, types)},"
                f' "the registry row of {name} disagrees with its header about digests");'
            )
        else:
            most = registry["most_columns"](name, types.value, 32 if family == "ptx" else 16)
            columns = min(most, registry["widest_line"](types.element))
            budget = f"read_budget<{op}, {cpp_type(types.element)}>()"
            yield (
                f"static_assert({budget}.columns == {columns},"
                f' "most_columns disagrees with read_budget.hpp about {name}");'
            )
        for kind in registry["reduction_kinds"](family, types):
            kernel = registry["kernel_name"](name, types, kind)
            arguments = f"{kernel}, {op}, {cpp_type(types.element)}"
            if family in registry["CPU_FAMILIES"]:
                jobs = f"simd::Reduction<{op}, {cpp_type(types.element)}, Lines::k{kind.title()}>"
                yield f"DPREDUCE_CPU_KERNEL({kernel}, {jobs})"
            elif kind in registry["LINES"]:
                yield f"DPREDUCE_KERNEL({arguments}, Lines::k{kind.title()})"
            elif kind == registry["GENERAL"]:
                yield f"DPREDUCE_KERNEL({arguments}, Lines::kPerpendicular)"
            else:
                yield f"DPREDUCE_{kind.upper()}_KERNEL({arguments})"


def gemm_lines(family: str, registry: dict[str, Any]) -> Iterator[str]:
    yield f'#include "{ENTRIES[family][1]}"'
    yield "using namespace dpreduce;"
    for types, kind in registry["gemm_kernels"](family):
        kernel = registry["kernel_name"]("gemm", types, kind)
        element, value = map(cpp_type, types)
        if family in registry["CPU_FAMILIES"]:
            role = {"epilogue": "StoredTiles", "merge": "Merge"}.get(kind, "Product")
            template = f"Simd{role}<{value}>"
        elif kind == "epilogue":
            template = f"GroupStoredTiles<{element}, {value}>"
        elif kind == "merge":
            template = f"GroupMerge<{value}>"
        else:
            template = f"GroupProduct<{element}, {value}, {kind.removeprefix('teams')}>"
        yield f"DPREDUCE_GEMM_KERNEL({kernel}, gemm::{template})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    registry = runpy.run_path(arguments.registry)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    names = [
        "gemm",
        "normalisers",
        *dict.fromkeys(Path(row.header).stem for row in registry["OPERATORS"].values()),
    ]
    for family in ENTRIES:
        for name in names:
            if name == "gemm":
                lines = gemm_lines(family, registry)
            elif name == "normalisers":
                lines = normaliser_lines(family, registry)
            else:
                lines = reduction_lines(f"{name}.hpp", family, registry)
            path, text = arguments.folder / f"{name}_{family}.cpp", "\n".join(lines) + "\n"
            # An untouched file keeps its time stamp, and is not compiled again.
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
    print(";".join(names), end="")


if __name__ == "__main__":
    main()
