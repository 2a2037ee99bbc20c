"""The framed kernels (frame.hpp): those of groups, histograms, quantiles and top-k."""

from collections.abc import Iterator

from dpreduce._core.codes import Types
from dpreduce._kernels import structs
from dpreduce._kernels.catalogue import LOADED, Kernel, is_cpu
from dpreduce._kernels.operators import FLOATS, INTEGERS, OPERATORS, WIDE_SUMS

GROUPS, LABELS, RANKS, LISTS = KINDS = "groups", "labels", "ranks", "lists"
# On a CPU these have vectors across columns, and loops of their own for one column.
COMMON = ("sum", "average", "maskedvar", "max", "min", "nanmax", "nanmin", *WIDE_SUMS)
_RARE = (
    "prod argmax argmin nanargmax nanargmin range any all logsumexp hypot pnorm "
    "csum caverage cmaskedvar cprod cextreme cposition crange"
)
GROUPED = {name: (OPERATORS | WIDE_SUMS)[name] for name in (*COMMON, *_RARE.split())}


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
    return {
        GROUPS: (structs.GROUP_WORK, "groups::Variant", "groups::Stage"),
        LABELS: (structs.BIN_WORK, None, None),
        RANKS: (structs.SELECT_WORK, "order::Selection", "order::SelectStage"),
        LISTS: (structs.TOP_WORK, "order::TopVariant", "order::TopStage"),
    }[kernel.kind]
