"""Which kernels each target has. The build makes its sources from this.

  spirv      Intel GPUs, and SYCL CPU devices when a call asks for work-groups
  xe         Intel GPUs from Xe-HPC on: its own products, and the cooperative bitcode of spirv
  ptx        NVIDIA GPUs
  simd       SYCL CPU devices
  the host   avx2, avx512 and portable have the common operators. The baseline of x86, which few
             processors need, generates nearly all of its own

Strategy, finish and the result's width are run-time parameters, which keeps the kernels few. Only
the cooperative strategy has its own, always linked, as it needs more local memory. A mean is a sum,
and a standard deviation a variance, with a Scaling that divides or takes the root.
"""

from collections.abc import Iterator
from typing import NamedTuple

from dpreduce._core.codes import BFLOAT, NARROW, Types, size_of
from dpreduce._kernels import matrix_shapes
from dpreduce._kernels.operators import NORMALISERS, OPERATORS

# In place of an element: a kernel that gets its values from a loader, and is linked at first use.
LOADED = "loaded"
# Likewise for a product that converts its operands as it packs them.
MIXED = "mixed"

LINES = ("parallel", "perpendicular")
SHORT_ROWS, COOPERATIVE = "short_rows", "cooperative"
MERGE, FINISH = "merge", "finish"
# In place of an operator: one that is generated. On a GPU the words of its state follow.
GENERATED, GENERATED_WORDS = "generated", (1, 2, 3, 4, 6, 8, 12, 16, 24, 34)
MAP = "map"  # in place of an operator: the kernel only runs a loader that stores

# "xe" is "spirv" with named barriers and DPAS. "simd" is a SYCL CPU device.
DEVICE_TARGETS = ("spirv", "xe", "ptx", "simd")
# The host's. "portable" is the baseline of a processor that has no other instruction set.
HOST_TARGETS = ("baseline", "portable", "avx2", "avx512")
# The host reads each of these with the loops of the other, as Twin in simd/source.hpp says.
TWINS = {Types(BFLOAT, "f4"): Types("f2", "f4"), Types("u4", "f8"): Types("i4", "f8")}
SUB_GROUP_SIZES = {"spirv": 16, "ptx": 32}
# How much of a row a GPU item can hold, in each target's kernels for normalisations.
HELD_BYTES = {"ptx": (64, 128), "spirv": (32,), "xe": ()}
# Among how many teams a work-group can split a product's K.
GEMM_TEAMS = (1, 2, 4)
# Kinds of product. A GPU's for squared distances, and a CPU's that keeps the least of each row.
DIFFERENCES, NEAREST = "differences", "nearest"


class Kernel(NamedTuple):
    operator: str
    types: Types
    kind: str

    @classmethod
    def named(cls, name: str) -> "Kernel":
        operator, element, value, kind = name.split("_", 3)
        return cls(operator, Types(element, value), kind)

    @property
    def name(self) -> str:
        return kernel_name(*self)

    @property
    def is_generated(self) -> bool:
        return self.operator.startswith(GENERATED)

    @property
    def is_linked(self) -> bool:
        return self.types.element == LOADED


def kernel_name(operator: str, types: Types, kind: str) -> str:
    return f"{operator}_{types.element}_{types.value}_{kind}"


def is_cpu(target: str) -> bool:
    return target not in HELD_BYTES


def _can_meet(target: str, operator: str, types: Types) -> bool:
    if (operator, target) == ("nanvar", "spirv"):  # before Xe-HPC it spills
        return False
    # A loader serves XPU tensors, and a twin the host's arrays.
    return types.element != BFLOAT or target == "ptx"


def ready_types(operator: str, target: str) -> tuple[Types, ...]:
    """Those that need no loader. On the host each loop that reads its own type can also take one,
    and a narrower instruction set stands in for what a wider one lacks."""
    row = OPERATORS[operator]
    listed = {"spirv": row.ready, "xe": ()}.get(target, row.ready + row.linked_on_intel)
    if target in ("simd", "avx2", "portable"):
        listed += tuple(Types(value, value) for value in row.on_cpus)
    if target in HOST_TARGETS and not row.needs_digest:
        as_is = tuple(Types(value, value) for value in row.linked)
        listed = () if target == "baseline" else tuple(dict.fromkeys(listed + as_is))
    return tuple(types for types in listed if _can_meet(target, operator, types))


def takes_loader(operator: str, value: str, target: str, *, cooperative: bool = False) -> bool:
    """Whether a reduction's kernel with a loader is compiled. Otherwise it is generated."""
    row = OPERATORS[operator]
    if target in HOST_TARGETS:
        return row.needs_digest or Types(value, value) in ready_types(operator, target)
    return value in row.linked and (row.cooperates or not cooperative)


def has_state_loops(operator: str, value: str) -> bool:
    """Whether the host's loops that merge and finish its states are compiled."""
    row = OPERATORS[operator]
    return value in (*row.linked, *(x.value for x in row.ready + row.linked_on_intel))


def reduction_kernels(operator: str, target: str) -> Iterator[Kernel]:
    row = OPERATORS[operator]
    kinds: tuple[str, ...] = LINES if is_cpu(target) else (*LINES, SHORT_ROWS)
    yield from (Kernel(operator, x, kind) for x in ready_types(operator, target) for kind in kinds)
    for loaded in (Types(LOADED, value) for value in row.linked):
        if target in SUB_GROUP_SIZES:
            # With one column, reading across results is reading along each with no vectors.
            directions = LINES[: most_columns(operator, loaded, SUB_GROUP_SIZES[target])]
            kinds = (*directions, *[COOPERATIVE] * row.cooperates)
            yield from (Kernel(operator, loaded, kind) for kind in kinds)
        elif target == "simd" and not row.needs_digest:
            yield from (Kernel(operator, loaded, kind) for kind in LINES)
    for value in row.values if target in ("baseline", "portable") else ():
        if has_state_loops(operator, value):
            yield from (Kernel(operator, Types(value, value), kind) for kind in (MERGE, FINISH))


def generated_kernel(kind: str, word: str = "u4", words: int = 0) -> Kernel:
    """A CPU's differ in the type of their words, and a GPU's in how many a state has."""
    return Kernel(f"{GENERATED}{words or ''}", Types(LOADED, word), kind)


def words_of(kernel: Kernel) -> int:
    """Of a generated kernel's state, or zero if it is a CPU's."""
    return int(kernel.operator.removeprefix(GENERATED) or 0) if kernel.is_generated else 0


def generated_columns(words: int, sub_group_size: int) -> int:
    """The states that a GPU's item holds. The build checks it against generated/operator.hpp."""
    if sub_group_size > 16:
        return 4 if words <= 4 else 2 if words <= 8 else 1
    return 4 // words if words <= 2 else 1


def generated_reductions(target: str) -> Iterator[Kernel]:
    if target in SUB_GROUP_SIZES:
        for words in GENERATED_WORDS:
            directions = LINES[: generated_columns(words, SUB_GROUP_SIZES[target])]
            yield from (generated_kernel(x, words=words) for x in (*directions, COOPERATIVE))
    elif target != "xe":
        # All that AVX-512 speeds up in these kernels is the transposing of short rows.
        kinds = LINES[1:] if target == "avx512" else LINES
        yield from (generated_kernel(kind, word) for word in ("u4", "u8") for kind in kinds)
    if target in ("baseline", "portable"):
        yield from map(generated_kernel, (MERGE, FINISH))


def normaliser_kernels(target: str) -> Iterator[Kernel]:
    kinds: tuple[str, ...] = LINES
    if not is_cpu(target):
        kinds = tuple(f"{way}{size}" for size in HELD_BYTES[target] for way in ("dense", "strided"))
    for name, row in NORMALISERS.items():
        yield from (Kernel(name, types, kind) for types in row.ready for kind in kinds)


def gemm_kernels(target: str) -> Iterator[Kernel]:
    # A CPU converts elements as it packs them, so one kernel serves them all.
    mixed = [Types(MIXED, "f4"), Types(MIXED, "f8")]
    plain = [] if is_cpu(target) else [Types("f2", "f4"), Types("f4", "f4"), Types("f8", "f8")]
    yield from (Kernel("gemm", x, f"teams{teams}") for x in plain for teams in GEMM_TEAMS[1:])
    if target != "xe":
        yield from (
            Kernel("gemm", x, kind) for x in plain + mixed for kind in ("teams1", "epilogue")
        )
        yield from (Kernel("gemm", Types(x, x), MERGE) for x in ("f4", "f8"))
        if is_cpu(target):
            yield from (Kernel("gemm", x, NEAREST) for x in mixed)
        else:
            yield from (Kernel("gemm", Types(x, x), DIFFERENCES) for x in ("f4", "f8"))


def matrix_kernels(target: str) -> Iterator[Kernel]:
    for shape in matrix_shapes.BY_TARGET.get(target, ()):
        yield from (Kernel("gemm", Types(x, "f4"), shape.kind) for x in ("f2", BFLOAT))


def map_kernel(value: str = "f4") -> Kernel:
    """The type is that of a row's sums and maxima, which only a GPU's map can make."""
    return Kernel(MAP, Types(LOADED, value), LINES[0])


def map_kernels(target: str) -> Iterator[Kernel]:
    if target in SUB_GROUP_SIZES:
        yield from map(map_kernel, ("f4", "f8"))
    elif target == "simd":
        yield map_kernel()
    elif target in ("baseline", "portable"):
        yield map_kernel()._replace(types=Types("f4", "f4"))


def item_bytes(operator: str, types: Types) -> int:
    """Of what a GPU's item holds for each position that it reads."""
    if types.element == LOADED:
        return OPERATORS[operator].parts * size_of(types.value)
    return size_of(types.element)


def widest_line(operator: str, types: Types) -> int:
    """The results that one load across them can serve."""
    return max(min(16 // item_bytes(operator, types), 4), 1)


def most_columns(operator: str, types: Types, sub_group_size: int) -> int:
    """The states that a GPU's item holds. The build checks it against read_budget.hpp."""
    row, value = OPERATORS[operator], types.value
    state_bytes = row.state_bytes * size_of(value) // 8  # roughly
    if sub_group_size > 16:
        fitting = min(row.columns, 2 if state_bytes > 32 else 4)
    elif state_bytes > (8 if value == "f8" else 16):
        fitting = 1
    elif types.element == LOADED and state_bytes >= 8:
        fitting = 2 if row.atomic else 1
    else:
        fitting = 4 if row.atomic else 2
    return min(fitting, widest_line(operator, types))


def lane_bytes(operator: str, types: Types) -> int:
    """Of the lanes that a CPU reads the elements into."""
    digested = OPERATORS[operator].digests and types.element in NARROW
    return 2 * size_of(types.element) if digested else size_of(types.value)
