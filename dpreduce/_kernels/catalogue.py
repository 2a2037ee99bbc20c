"""Which kernels each target has. The build makes its sources from this.

  spirv      Intel GPUs, and SYCL CPU devices when a call asks for work-groups
  xe         Intel GPUs from Xe-HPC on: its own products, and the cooperative bitcode of spirv
  ptx        NVIDIA GPUs
  simd       SYCL CPU devices
  the host   baseline and avx2 have every operator and compute type, and avx512 the common ones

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
MAP = "map"  # in place of an operator: the kernel only runs a loader that stores

# "xe" is "spirv" with named barriers and DPAS. "simd" is a SYCL CPU device.
DEVICE_TARGETS = ("spirv", "xe", "ptx", "simd")
# The host's. "portable" is the baseline of a processor that has no other instruction set.
HOST_TARGETS = ("baseline", "portable", "avx2", "avx512")
SUB_GROUP_SIZES = {"spirv": 16, "ptx": 32}
# How much of a row a GPU item can hold, in each target's kernels for normalisations.
HELD_BYTES = {"ptx": (64, 128), "spirv": (32,), "xe": ()}
# Among how many teams a work-group can split a product's K.
GEMM_TEAMS = (1, 2, 4)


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
    def is_linked(self) -> bool:
        return self.types.element == LOADED


def kernel_name(operator: str, types: Types, kind: str) -> str:
    return f"{operator}_{types.element}_{types.value}_{kind}"


def is_cpu(target: str) -> bool:
    return target not in HELD_BYTES


def _can_meet(target: str, operator: str, types: Types) -> bool:
    if operator == "intcensus32":  # for SYCL devices without float64, and their fallback
        return target in ("spirv", "simd", "baseline", "portable")
    if (operator, target) == ("nanvar", "spirv"):  # before Xe-HPC it spills, unless it is linked
        return types.element == LOADED
    return types.element != BFLOAT or target not in ("spirv", "simd")  # a loader serves XPU tensors


def ready_types(operator: str, target: str) -> tuple[Types, ...]:
    """Those that need no loader. On the host each of these loops can also take one, and a narrower
    instruction set stands in for what a wider one lacks."""
    row = OPERATORS[operator]
    listed = {"spirv": row.ready, "xe": ()}.get(target, row.ready + row.linked_on_intel)
    if target in ("baseline", "portable", "avx2") and not row.needs_digest:
        as_is = tuple(Types(value, value) for value in row.values)
        listed = as_is if target == "baseline" else tuple(dict.fromkeys(listed + as_is))
    elif target == "avx512":
        listed += tuple(Types(value, value) for value in row.wide_vectors)
    return tuple(types for types in listed if _can_meet(target, operator, types))


def reduction_kernels(operator: str, target: str) -> Iterator[Kernel]:
    row = OPERATORS[operator]
    kinds = LINES if is_cpu(target) else (*LINES, SHORT_ROWS)
    yield from (Kernel(operator, x, kind) for x in ready_types(operator, target) for kind in kinds)
    for value in row.values:
        loaded = Types(LOADED, value)
        if not _can_meet(target, operator, loaded):
            continue
        if target in ("spirv", "ptx"):
            # With one column, reading across results is reading along each with no vectors.
            directions = LINES[: most_columns(operator, loaded, SUB_GROUP_SIZES[target])]
            yield from (Kernel(operator, loaded, kind) for kind in (*directions, COOPERATIVE))
        elif target == "simd" and not row.needs_digest:
            yield from (Kernel(operator, loaded, kind) for kind in LINES)
        elif target in ("baseline", "portable"):
            yield from (Kernel(operator, Types(value, value), kind) for kind in (MERGE, FINISH))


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
    # Roughly. A count is as wide for every type.
    state_bytes = row.state_bytes * (8 if operator == "count" else size_of(value)) // 8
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
