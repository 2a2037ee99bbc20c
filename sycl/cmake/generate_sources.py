"""Writes the kernels' source files, TARGET/NAME.cpp, from the package's catalogue.

Each kernel is one line that calls a macro of the target's entry header, so the same templates
become GPU kernels, CPU-device kernels and host loops. Assertions beside them check the catalogue's
claims.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from string import ascii_lowercase
from types import ModuleType

if __name__ == "__main__":
    # The package's own __init__ needs the extension that is yet to be built.
    sys.modules["dpreduce"] = ModuleType("dpreduce")
    sys.modules["dpreduce"].__path__ = [str(Path(__file__).parents[2] / "dpreduce")]

from dpreduce._core.codes import Types
from dpreduce._kernels import catalogue, framed_catalogue, matrix_shapes, structs
from dpreduce._kernels.catalogue import DEVICE_TARGETS, LINES, Kernel, is_cpu
from dpreduce._kernels.operators import NORMALISERS, OPERATORS

CPP_TYPES = {
    "b1": "Bool",
    "f2": "Half",
    "h2": "BFloat",
    "f4": "float",
    "f8": "double",
    "mixed": "Mixed",
    "loaded": "Loaded",
}
# Every file pays for parsing the headers, and a long one for being cut into its kernels.
KERNELS_PER_FILE = 70
STRUCT_HEADERS = (
    "gemm/generated_work",
    "generated/simd_reduce",
    "groups/bins",
    "groups/sort_work",
    "groups/work",
    "map/work",
    "normalise/group_rows",
    "order/radix",
    "order/top_work",
    "reduce/job",
    "reduce/short_rows",
    "reduce/states",
    "scan/work",
    "simd/schedule",
)


def cpp_type(code: str) -> str:
    return CPP_TYPES.get(code) or f"{code[0]}{8 * int(code[1:])}"


def cpu_entry(target: str) -> str:
    return "simd.hpp" if target == "simd" else "loops.hpp"


def way_of(target: str) -> str:
    return "group" if not is_cpu(target) else "simd" if target == "simd" else "loops"


def reduction_lines(kernels: Sequence[Kernel], target: str) -> Iterator[str]:
    if target == "simd" and kernels[0].is_linked:
        yield "#define DPREDUCE_LINKED"
    yield f'#include "{cpu_entry(target) if is_cpu(target) else "group.hpp"}"'
    if is_cpu(target):
        yield "#include <dpreduce/reduce/simd.hpp>"
    headers = dict.fromkeys(OPERATORS[kernel.operator].header for kernel in kernels)
    yield from (f"#include <dpreduce/ops/{header}>" for header in headers)
    yield "using namespace dpreduce;"
    for kernel in kernels:
        name, (element, value), kind = kernel
        op = f"{OPERATORS[name].template}<{cpp_type(value)}>"
        read = cpp_type(value if kernel.is_linked and is_cpu(target) else element)
        lines = f"Lines::k{kind.title()}"
        if kind == LINES[0]:
            yield from claims(kernel, op, read, target)
        if kind in (catalogue.MERGE, catalogue.FINISH):
            yield f"DPREDUCE_{kind.upper()}_KERNEL({kernel.name}, {op})"
        elif is_cpu(target):
            yield f"DPREDUCE_CPU_KERNEL({kernel.name}, simd::Reduction<{op}, {read}, {lines}>)"
        elif kind in LINES:
            linked = "_LINKED" * kernel.is_linked
            yield f"DPREDUCE{linked}_KERNEL({kernel.name}, {op}, {read}, {lines})"
        else:
            yield f"DPREDUCE_{kind.upper()}_KERNEL({kernel.name}, {op}, {read})"


def claims(kernel: Kernel, op: str, element: str, target: str) -> Iterator[str]:
    name, types, _ = kernel
    row = OPERATORS[name]
    facts = {
        "state_bytes": f"sizeof(StateOf<{op}>) <= {row.state_bytes}",
        "indexed": f"kIndexed<{op}> == {row.indexed:d}",
        "atomic": f"kHasAtomic<{op}> == {row.atomic:d}",
        "weighted": f"PartsOf<SampleOf<{op}>>::kWeighted == {row.weighted:d}",
    }
    if is_cpu(target):
        lane = f"simd::Reader<{op}, {element}>::Value"
        facts["digests"] = f"sizeof({lane}) == {catalogue.lane_bytes(name, types)}"
    else:
        columns = catalogue.most_columns(name, types, catalogue.SUB_GROUP_SIZES[target])
        facts["most_columns"] = f"read_budget<{op}, {element}>().columns == {columns}"
    for subject, fact in facts.items():
        yield f'static_assert({fact}, "the catalogue is wrong about {subject} of {name}");'


def generated_lines(kernels: Sequence[Kernel], target: str) -> Iterator[str]:
    if not is_cpu(target):
        yield '#include "group.hpp"\n#include <dpreduce/generated/operator.hpp>'
    else:
        yield "#define DPREDUCE_LINKED" * (target == "simd")
        yield f'#include "{"simd" if target == "simd" else "state_loops"}.hpp"'
        yield "#include <dpreduce/generated/simd_reduce.hpp>"
    yield "using namespace dpreduce;"
    for kernel in kernels:
        name, lines = built_name(kernel, target), f"Lines::k{kernel.kind.title()}"
        if kernel.kind in (catalogue.MERGE, catalogue.FINISH):
            yield f"DPREDUCE_STATES_KERNEL({name}, {kernel.kind == catalogue.MERGE:d})"
        elif is_cpu(target):
            word = cpp_type(kernel.types.value)
            yield f"DPREDUCE_CPU_KERNEL({name}, generated::Reduction<{word}, {lines}>)"
        else:
            op = f"Generated<{(words := catalogue.words_of(kernel))}>"
            columns = catalogue.generated_columns(words, catalogue.SUB_GROUP_SIZES[target])
            yield f"static_assert(kMostColumns<{op}> == {columns});"
            is_linear = kernel.kind in LINES
            macro, last = ("LINKED", f", {lines}") if is_linear else ("COOPERATIVE", "")
            yield f"DPREDUCE_{macro}_KERNEL({name}, {op}, Loaded{last})"


def built_name(kernel: Kernel, target: str) -> str:
    """A host's loop that takes a loader is named after the type that it computes in."""
    value = kernel.types.value
    return (kernel if target in DEVICE_TARGETS else kernel._replace(types=Types(value, value))).name


def normaliser_lines(kernels: Sequence[Kernel], target: str) -> Iterator[str]:
    yield f'#include "{cpu_entry(target) if is_cpu(target) else "group_rows.hpp"}"'
    if is_cpu(target):
        yield "#include <dpreduce/normalise/simd_rows.hpp>"
    yield "using namespace dpreduce;"
    for kernel in kernels:
        row, (element, value), kind = NORMALISERS[kernel.operator], kernel.types, kernel.kind
        op = f"{row.template}<{cpp_type(value)}>"
        yield f"static_assert(sizeof(StateOf<{op}>) <= {row.state_bytes});"
        arguments = f"{op}, {cpp_type(element)}"
        if is_cpu(target):
            jobs = f"simd::Normalisation<{arguments}, Lines::k{kind.title()}>"
            yield f"DPREDUCE_CPU_ROWS_KERNEL({kernel.name}, {jobs})"
        else:
            dense, held = kind.startswith("dense"), kind.lstrip(ascii_lowercase)
            yield f"DPREDUCE_ROWS_KERNEL({kernel.name}, {arguments}, {dense:d}, {held})"


def gemm_lines(kernels: Sequence[Kernel], target: str) -> Iterator[str]:
    yield f'#include "gemm_{way_of(target)}.hpp"'
    yield "using namespace dpreduce;"
    for kernel in kernels:
        (element, value), kind = map(cpp_type, kernel.types), kernel.kind
        if is_cpu(target):
            roles = {"epilogue": "StoredTiles", "merge": "Merge", catalogue.NEAREST: "Nearest"}
            template = f"Simd{roles.get(kind, 'Product')}<{value}>"
        elif kind == catalogue.DIFFERENCES:
            template = f"GroupProduct<{element}, {value}, 1, true>"
        elif kind == "epilogue":
            template = f"GroupStoredTiles<{element}, {value}>"
        elif kind == "merge":
            template = f"GroupMerge<{value}>"
        else:
            template = f"GroupProduct<{element}, {value}, {kind.removeprefix('teams')}>"
        yield f"DPREDUCE_GEMM_KERNEL({kernel.name}, gemm::{template})"


def matrix_tiles(kind: str, element: str, target: str) -> str:
    (shape,) = (x for x in matrix_shapes.BY_TARGET[target] if x.kind == kind)
    sizes = f"{shape.columns}, {shape.teams}, {shape.stages}"
    return f"gemm::MatrixTiles<{cpp_type(element)}, matrix::{shape.unit}, {sizes}>"


def matrix_lines(kernels: Sequence[Kernel], target: str) -> Iterator[str]:
    yield '#include "gemm_matrix.hpp"\nusing namespace dpreduce;'
    rows = {shape.kind: shape.rows for shape in matrix_shapes.BY_TARGET[target]}
    for kernel in kernels:
        tiles = matrix_tiles(kernel.kind, kernel.types.element, target)
        yield f"static_assert({tiles}::kRows == {rows[kernel.kind]});"
        yield f"DPREDUCE_GEMM_KERNEL({kernel.name}, gemm::MatrixProduct<{tiles}>)"


def epilogue_lines(target: str) -> Iterator[str]:
    """The products whose epilogue is generated."""
    header = f"epilogue_{way_of(target)}" if target in DEVICE_TARGETS else "gemm_loops"
    yield f'#include "{header}.hpp"\nusing namespace dpreduce;'
    for kernel in framed_catalogue.product_kernels(target):
        element, kind, macro = kernel.types.value, kernel.kind, "GEMM"
        if is_cpu(target):
            product = f"SimdGenerated<{cpp_type(element)}>"
        elif kind in matrix_shapes.KINDS:
            product, macro = f"MatrixGenerated<{matrix_tiles(kind, element, target)}>", "MATRIX"
        else:
            types = f"{cpp_type(element)}, {cpp_type('f8' if element == 'f8' else 'f4')}"
            product = f"GroupGenerated<{types}, {kind.removeprefix('teams')}>"
        if not is_cpu(target):
            lanes = catalogue.SUB_GROUP_SIZES["ptx" if target == "ptx" else "spirv"]
            for name, value in framed_catalogue.seating_of(kind, lanes)._asdict().items():
                yield f"static_assert(gemm::{product}::k{name.title()} == {value});"
        yield f"DPREDUCE_GENERATED_{macro}_KERNEL({built_name(kernel, target)}, gemm::{product})"


def map_lines(kernels: Sequence[Kernel], target: str) -> Iterator[str]:
    yield f'#include "map_{way_of(target)}.hpp"'
    yield from (f"DPREDUCE_MAP_KERNEL({x.name}, {cpp_type(x.types.value)})" for x in kernels)


def framed_class(kernel: Kernel, target: str) -> tuple[str, str]:
    """Its header, and its name."""
    way, value = "simd" if is_cpu(target) else "group", cpp_type(kernel.types.value)
    if kernel == framed_catalogue.SORT:
        return "groups/sort", "groups::Sort"
    if kernel.kind == framed_catalogue.LABELS:
        return f"groups/{way}_bins", f"groups::{way.title()}Bins<{value}>"
    if kernel.kind == framed_catalogue.LISTS:
        return f"order/{way}_top", f"order::{way.title()}Top<{value}>"
    if kernel.kind == framed_catalogue.RANKS:
        key = cpp_type(framed_catalogue.sample_code(kernel))
        return f"order/{way}_select", f"order::{way.title()}Select<{key}, {value}>"
    name = "scan" if kernel.kind == framed_catalogue.SCANS else kernel.kind
    if not kernel.is_generated:
        home = "groups" if name == framed_catalogue.GROUPS else "scan"
        arguments = f"{framed_catalogue.GROUPED[kernel.operator].template}<{value}>"
    elif is_cpu(target):
        home, arguments = "generated", value
    else:
        home = "groups" if name == framed_catalogue.GROUPS else "generated"
        arguments = f"Generated<{catalogue.words_of(kernel)}>"
    if home == "groups":
        return f"groups/{way}", f"groups::{way.title()}<{arguments}>"
    if not is_cpu(target):
        arguments += f", {framed_catalogue.span_of(kernel, catalogue.SUB_GROUP_SIZES[target])}"
    return f"{home}/{way}_{name}", f"{home}::{way.title()}{name.title()}<{arguments}>"


def framed_lines(kernels: Sequence[Kernel], target: str) -> Iterator[str]:
    classes = {kernel: framed_class(kernel, target) for kernel in kernels}
    rows = filter(None, (framed_catalogue.GROUPED.get(kernel.operator) for kernel in kernels))
    headers = [*(f"{x}.hpp" for x, _ in classes.values()), *(f"ops/{row.header}" for row in rows)]
    yield f'#include "framed_{way_of(target)}.hpp"'
    if not is_cpu(target) and any(kernel.is_generated for kernel in kernels):
        headers.append("generated/operator.hpp")
    yield from (f"#include <dpreduce/{header}>" for header in dict.fromkeys(headers))
    yield "using namespace dpreduce;"
    for kernel, (_, name) in classes.items():
        selects = kernel.kind == framed_catalogue.RANKS and not is_cpu(target)
        macro = f"DPREDUCE_{'SELECT' if selects else 'FRAMED'}_KERNEL"
        yield f"{macro}({built_name(kernel, target)}, {name})"


def constant_lines(name: str, target: str) -> Iterator[str]:
    for constant, value in () if is_cpu(target) else structs.GPU_CONSTANTS.get(name, {}).items():
        yield f"namespace dpreduce {{ static_assert({constant} == {value}); }}"


def struct_lines(on_device: bool) -> Iterator[str]:
    """The GPU's structs are in headers that only DPC++ can read."""
    gpu_only = () if on_device else ("GroupSchedule", "RowSchedule")
    yield from (
        f"#include <dpreduce/{header}.hpp>"
        for header in STRUCT_HEADERS
        if on_device or not header.endswith(("rows", "job"))
    )
    yield "#include <dpreduce/loader.hpp>\n#include <cstddef>\nusing namespace dpreduce;"
    for struct in (
        struct for struct in structs.STRUCTS if not any(x in struct.name for x in gpu_only)
    ):
        yield f"static_assert(sizeof({struct.name}) == {struct.size});"
        for field, offset in struct.offsets.items():
            yield f"static_assert(offsetof({struct.name}, {field}) == {offset});"
            yield f"static_assert(sizeof({struct.name}::{field}) == {struct.sizes[field]});"
    for enum, members in structs.ENUMS.items():
        for number, member in enumerate(members.split()):
            yield f"static_assert(int({enum}::k{member}) == {number});"
    yield from (f"static_assert({name} == {value});" for name, value in structs.CONSTANTS.items())


def reduction_files(target: str) -> Iterator[list[Kernel]]:
    """An operator's kernels stay together, as they are compressed together."""
    for linked in False, True:
        kernels: list[Kernel] = []
        for name in OPERATORS:
            kernels += (
                x for x in catalogue.reduction_kernels(name, target) if x.is_linked == linked
            )
            if len(kernels) >= KERNELS_PER_FILE:
                yield kernels
                kernels = []
        if kernels:
            yield kernels


def framed_files(target: str) -> dict[str, list[Kernel]]:
    """A CPU's are small enough to share one."""
    files = {"order": list(framed_catalogue.other_kernels(target))}
    for kind in framed_catalogue.GROUPS, *framed_catalogue.RUNNING:
        files[kind] = list(framed_catalogue.operator_kernels(kind, target))
    return {"framed": [x for own in files.values() for x in own]} if is_cpu(target) else files


def sources(target: str) -> Iterator[tuple[str, Iterator[str]]]:
    products = gemm_lines(list(catalogue.gemm_kernels(target)), target)
    if target in catalogue.HOST_TARGETS:  # in one file, they share the product's loops
        products = chain(products, epilogue_lines(target))
    else:
        yield "epilogue", epilogue_lines(target)
    yield "gemm", products
    if kernels := list(catalogue.normaliser_kernels(target)):
        yield "normalise", normaliser_lines(kernels, target)
    if kernels := list(catalogue.matrix_kernels(target)):
        yield "matrix", matrix_lines(kernels, target)
    if kernels := list(catalogue.map_kernels(target)):
        yield "map", map_lines(kernels, target)
    for name, kernels in framed_files(target).items():
        if kernels:
            yield name, framed_lines(kernels, target)
    if kernels := list(catalogue.generated_reductions(target)):
        yield "generated", generated_lines(kernels, target)
    for kernels in reduction_files(target):
        name = f"{'linked' if kernels[0].is_linked else 'reduce'}_from_{kernels[0].operator}"
        yield name, reduction_lines(kernels, target)
    if target in ("baseline", "portable", "spirv"):
        yield "structs", struct_lines(target in DEVICE_TARGETS)


def main() -> None:
    """Prints the paths, as a list of CMake's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=DEVICE_TARGETS + catalogue.HOST_TARGETS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    folder, paths = arguments.folder / arguments.target, []
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in sources(arguments.target):
        path = folder / f"{name}.cpp"
        text = "\n".join([*lines, *constant_lines(name, arguments.target)]) + "\n"
        # An untouched file keeps its time stamp, and is not compiled again.
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        paths.append(str(path))
    print(";".join(paths), end="")


if __name__ == "__main__":
    main()
