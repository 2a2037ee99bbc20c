"""The framed kernels (frame.hpp): those of groups, quantiles, top-k, scans and windows, and
the products with a generated epilogue."""

from collections.abc import Iterator
from typing import NamedTuple

from dpreduce._core.codes import BFLOAT, Types, size_of
from dpreduce._kernels import matrix_shapes, structs
from dpreduce._kernels.catalogue import (
    GEMM_TEAMS,
    GENERATED_WORDS,
    LOADED,
    SUB_GROUP_SIZES,
    Kernel,
    generated_kernel,
    is_cpu,
    words_of,
)
from dpreduce._kernels.operators import FLOATS, INTEGERS, OPERATORS, WIDE_SUMS

GROUPS, LABELS, RANKS, LISTS = "groups", "labels", "ranks", "lists"
TILES = "tiles"  # a CPU's product with a generated epilogue
RUNNING = SCANS, WINDOWS = "scans", "windows"
_KINDS = (GROUPS, LABELS, RANKS, LISTS, *RUNNING)
GROUPED = OPERATORS | WIDE_SUMS
# The operators that are compiled, with their values. All others are generated. In the first ones,
# absorbing one combination of samples is absorbing them all; see ops/fold.hpp.
Values = dict[str, tuple[str, ...]]
_FOLDING: Values = dict.fromkeys(("sum", "max", "min", "nanmax", "nanmin"), FLOATS)
_SCANNED: Values = _FOLDING | {"sum": (*FLOATS, "u8")}
_GROUPED: Values = _SCANNED | dict.fromkeys(("average", "maskedvar"), FLOATS)
# Only these can go to their groups through atomics.
_GROUPED_ON_GPU: Values = _GROUPED | dict.fromkeys(("max", "min"), FLOATS + INTEGERS)
_GROUPED_ON_GPU |= dict.fromkeys(("any", "all"), ("u8",))
_GROUPED_ON_CPU = _GROUPED | dict.fromkeys(WIDE_SUMS, ("f8",))
MOST_SPAN, TILE_WORDS = 16, {SCANS: 32, WINDOWS: 64}  # for each of a GPU's items


def _linked(operator: str, value: str, kind: str) -> Kernel:
    return Kernel(operator, Types(LOADED, value), kind)


SORT = _linked("sort", "i8", LABELS)


def grouping(operator: str, value: str) -> Kernel:
    return _linked(operator, value, GROUPS)


def binning(value: str) -> Kernel:
    return _linked("bins", value, LABELS)


def selecting(key: str, real: str) -> Kernel:
    return _linked(f"select{8 * int(key[1:])}", real, RANKS)


def topping(key: str) -> Kernel:
    return _linked("top", key, LISTS)


def multiplying(element: str, kind: str = TILES) -> Kernel:
    """A GPU's kinds are those of its ready-made products. A CPU's element is the type that it
    computes in."""
    return _linked("gemm", element, kind)


def is_product(kernel: Kernel) -> bool:
    return kernel.operator == "gemm" and kernel.is_linked


def is_framed(kernel: Kernel) -> bool:
    return kernel.kind in _KINDS or is_product(kernel)


def product_kernels(target: str) -> Iterator[Kernel]:
    if is_cpu(target):
        yield from map(multiplying, FLOATS)
    elif target != "xe":
        yield from (multiplying(x, f"teams{n}") for x in ("f2", *FLOATS) for n in GEMM_TEAMS)
    for shape in matrix_shapes.BY_TARGET.get(target, ()):
        yield from (multiplying(x, shape.kind) for x in ("f2", BFLOAT))


class Seating(NamedTuple):
    """How the items of a GPU's product hold a row of its tile. The build checks it."""

    width: int  # the neighbours that one item has
    sharers: int


def seating_of(kind: str, sub_group_size: int) -> Seating:
    if kind not in matrix_shapes.KINDS:
        return Seating(4, 16 if kind == "teams1" else 8)
    return Seating(2, 4) if sub_group_size > 16 else Seating(4, 1)


def running(operator: str, value: str, kind: str) -> Kernel:
    return _linked(operator, value, kind)


def span_of(kernel: Kernel, sub_group_size: int) -> int:
    """The most elements that a GPU's item takes at a time, in a scan or a window."""
    is_wide = sub_group_size > 16
    if kernel.is_generated:
        words = words_of(kernel)
        if not is_wide:
            return 4 if kernel.kind == SCANS and words <= 2 else 2
        return (MOST_SPAN if words <= 8 else 8 if words <= 16 else 4) // (
            1 + (kernel.kind == WINDOWS)
        )
    held = size_of(kernel.types.value) // 4 * (4 if kernel.kind == WINDOWS else 1)
    # An item of a narrower sub-group has too few registers for more than a few elements.
    return min(max(TILE_WORDS[kernel.kind] // (1 if is_wide else 4) // held, 2), MOST_SPAN)


def sample_code(kernel: Kernel) -> str:
    """The type of each part of its samples."""
    return f"i{int(kernel.operator[-2:]) // 8}" if kernel.kind == RANKS else kernel.types.value


def compiled_values(kind: str, operator: str, target: str) -> tuple[str, ...]:
    """Those in which groups, scans or windows have this operator in C++."""
    if target in ("xe", "avx512", "baseline"):
        return ()
    grouped = _GROUPED_ON_CPU if is_cpu(target) else _GROUPED_ON_GPU
    return {GROUPS: grouped, SCANS: _SCANNED, WINDOWS: _FOLDING}[kind].get(operator, ())


def operator_kernels(kind: str, target: str) -> Iterator[Kernel]:
    """Of groups, scans or windows."""
    for name in GROUPED:
        yield from (_linked(name, x, kind) for x in compiled_values(kind, name, target))
    if target in SUB_GROUP_SIZES:
        yield from (generated_kernel(kind, words=words) for words in GENERATED_WORDS)
    elif target not in ("xe", "avx512"):
        yield from (generated_kernel(kind, word) for word in ("u4", "u8"))


def other_kernels(target: str) -> Iterator[Kernel]:
    if target in ("xe", "avx512"):
        return
    if not is_cpu(target):
        yield SORT
    if target != "avx2":
        yield from map(binning, (*FLOATS, *INTEGERS))
    for key in "i4", "i8":
        yield from (selecting(key, real) for real in FLOATS)
        yield topping(key)


def work_of(kernel: Kernel) -> tuple[structs.Struct, str | None, str | None]:
    """Its Work, and the enums of its variants and its stages."""
    if kernel == SORT:
        return structs.SORT_WORK, None, "groups::SortStage"
    if is_product(kernel):
        return structs.GENERATED_GEMM_WORK, "gemm::Ending", None
    if kernel.kind in RUNNING:
        return structs.SCAN_WORK, "scan::Variant", "scan::Stage"
    return {
        GROUPS: (structs.GROUP_WORK, "groups::Variant", "groups::Stage"),
        LABELS: (structs.BIN_WORK, None, None),
        RANKS: (structs.SELECT_WORK, "order::Selection", "order::SelectStage"),
        LISTS: (structs.TOP_WORK, "order::TopVariant", "order::TopStage"),
    }[kernel.kind]
