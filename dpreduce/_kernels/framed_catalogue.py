"""The framed kernels (frame.hpp): those of groups, quantiles, top-k, scans and windows."""

from collections.abc import Iterator

from dpreduce._core.codes import Types, size_of
from dpreduce._kernels import structs
from dpreduce._kernels.catalogue import LOADED, Kernel, is_cpu
from dpreduce._kernels.operators import FLOATS, INTEGERS, OPERATORS, WIDE_SUMS

GROUPS, LABELS, RANKS, LISTS = "groups", "labels", "ranks", "lists"
SCANS, WINDOWS = "scans", "windows"
IN_VECTORS = "vector_"  # before either of those, on a CPU
RUNNING = (SCANS, WINDOWS, IN_VECTORS + SCANS, IN_VECTORS + WINDOWS)
KINDS = (GROUPS, LABELS, RANKS, LISTS, *RUNNING)
# On a CPU these have vectors across columns, and loops of their own for one column.
COMMON = ("sum", "average", "maskedvar", "max", "min", "nanmax", "nanmin", *WIDE_SUMS)
_RARE = (
    "prod argmax argmin nanargmax nanargmin range any all logsumexp hypot pnorm "
    "csum caverage cmaskedvar cprod cextreme cposition crange"
)
GROUPED = {name: (OPERATORS | WIDE_SUMS)[name] for name in (*COMMON, *_RARE.split())}
# Absorbing one combination of samples is absorbing them all. See ops/fold.hpp.
FOLDING = ("sum", "average", "max", "min", "nanmax", "nanmin")
_RUNNING_IN_VECTORS = {
    SCANS: (*FOLDING, "maskedvar", "prod", "logsumexp"),
    WINDOWS: (*FOLDING, "maskedvar"),
}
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


def running(operator: str, value: str, kind: str) -> Kernel:
    return _linked(operator, value, kind)


def span_of(kernel: Kernel, sub_group_size: int) -> int:
    """The most elements that a GPU's item takes at a time, in a scan or a window."""
    row, words = OPERATORS[kernel.operator], size_of(kernel.types.value) // 4
    held, folds = max(row.parts * words, 2 * row.indexed), kernel.operator in FOLDING
    if kernel.kind == WINDOWS:
        held += (held if folds else max(held, row.state_bytes * words // 8)) + 2 * words
    # An item of a narrower sub-group has too few registers for more than a few elements.
    room = TILE_WORDS[kernel.kind] // (1 if sub_group_size == 32 or not folds else 4)
    return min(1 << max(room // held, 2).bit_length() - 1, MOST_SPAN)


def sample_code(kernel: Kernel) -> str:
    """The type of each part of its samples."""
    return f"i{int(kernel.operator[-2:]) // 8}" if kernel.kind == RANKS else kernel.types.value


def group_kernels(target: str) -> Iterator[Kernel]:
    if target in ("xe", "avx512"):
        return
    for name, row in GROUPED.items():
        if (name in WIDE_SUMS and not is_cpu(target)) or (target == "avx2" and name not in COMMON):
            continue
        values = ("u8",) if name in ("any", "all") else (*FLOATS, *INTEGERS)
        yield from (grouping(name, value) for value in row.values if value in values)


def running_kernels(target: str, kind: str) -> Iterator[Kernel]:
    """A window's result is a float, so it takes integers only where that would lose digits."""
    for operator, (_, value), _ in group_kernels("portable"):
        exact = operator in ("argmax", "argmin", "maskedvar", "sum", "any", "all")
        if operator in WIDE_SUMS or (kind == WINDOWS and value not in FLOATS and not exact):
            continue
        if target not in ("xe", "avx2", "avx512"):
            yield running(operator, value, kind)
        has_vectors = target in ("simd", "avx2", "portable")
        if (
            has_vectors
            and operator in _RUNNING_IN_VECTORS[kind]
            and (value in FLOATS or (kind == SCANS and operator in FOLDING))
        ):
            yield running(operator, value, IN_VECTORS + kind)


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
    if kernel.kind in RUNNING:
        return structs.SCAN_WORK, "scan::Variant", "scan::Stage"
    return {
        GROUPS: (structs.GROUP_WORK, "groups::Variant", "groups::Stage"),
        LABELS: (structs.BIN_WORK, None, None),
        RANKS: (structs.SELECT_WORK, "order::Selection", "order::SelectStage"),
        LISTS: (structs.TOP_WORK, "order::TopVariant", "order::TopStage"),
    }[kernel.kind]
