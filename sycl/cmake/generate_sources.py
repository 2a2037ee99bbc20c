"""Writes one source file for each operator of the registry, and prints the operators' names.

Each kernel is a line that calls DPREDUCE_KERNEL. The header named by DPREDUCE_ENTRY_HEADER defines
that macro, so the same files become GPU kernels, CPU-device kernels and host loops.
"""

import argparse
import runpy
from pathlib import Path
from typing import Any

CPP_TYPES = {"b1": "Bool", "f2": "Half", "f4": "float", "f8": "double", "mixed": "Mixed"}


def cpp_type(code: str) -> str:
    return CPP_TYPES.get(code) or f"{code[0]}{8 * int(code[1:])}"


def source(name: str, registry: dict[str, Any]) -> str:
    operator = registry["OPERATORS"][name]
    lines = [
        "#include DPREDUCE_ENTRY_HEADER",
        f"#include <dpreduce/ops/{operator.header}>",
        "using namespace dpreduce;",
    ]
    for types in operator.kernels:
        op = f"{operator.template}<{cpp_type(types.value)}>"
        lines.append(
            f"static_assert(sizeof(StateOf<{op}>) <= {operator.state_bytes}"
            f" && kIndexed<{op}> == {operator.indexed:d}"
            f" && kHasAtomic<{op}> == {operator.atomic:d},"
            f' "the registry row of {name} disagrees with its header");'
        )
        element = cpp_type(types.element)
        for direction in registry["LINES"]:
            kernel = registry["kernel_name"](name, types, direction)
            lines.append(f"DPREDUCE_KERNEL({kernel}, {op}, {element}, Lines::k{direction.title()})")
        if types.element != registry["MIXED"]:
            kernel = registry["kernel_name"](name, types, registry["SHORT_ROWS"])
            call = f"DPREDUCE_SHORT_ROWS_KERNEL({kernel}, {op}, {element})"
            lines += ["#ifdef DPREDUCE_SHORT_ROWS_KERNEL", call, "#endif"]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    registry = runpy.run_path(arguments.registry)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in registry["OPERATORS"]:
        path, text = arguments.folder / f"{name}.cpp", source(name, registry)
        # An untouched file keeps its time stamp, and is not compiled again.
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    print(";".join(registry["OPERATORS"]), end="")


if __name__ == "__main__":
    main()
