"""vecdot: dot products along one axis of two arrays that broadcast."""

import math
from typing import Any, SupportsIndex, get_args

from numpy.exceptions import AxisError

from dpreduce._arrays.base import View
from dpreduce._core.help import REDUCED, array_function
from dpreduce._core.layout import contiguous_strides
from dpreduce._core.names import (
    Casting,
)
from dpreduce._functions.call import Call, Extras
from dpreduce._functions.public import reduction
from dpreduce._plans.reduce import rules
from dpreduce._runtime.arguments import beside, broadcast, companion, core_axes, view_of

_CASTINGS = get_args(Casting)
VECTORS = {
    "x1": "array_like: The first vectors, which are conjugated. The work is done where they lie.",
    "x2": "array_like: The second vectors, beside the first.",
    "axis": "int: The axis that the vectors lie along, which is the last by default.",
}
_TEXTS = VECTORS | {
    "casting": "str: Which casts to `dtype` and `out` are allowed, as in NumPy.",
    "order": 'str: How the result lies in memory: "C", "F", "A" or "K", as in NumPy.',
    "subok": "bool: Only the default is supported, as in dpnp.",
    "signature": "None: Only the default is supported, as in dpnp.",
    "axes": "list of int, optional: An axis of `x1` and one of `x2`, in place of `axis`.",
}


@array_function(REDUCED, _TEXTS)
@reduction
def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    casting: Casting = "same_kind",
    order: str = "K",
    dtype: Any = None,
    subok: bool = True,
    signature: Any = None,
    axes: Any = None,
    axis: SupportsIndex | None = None,
) -> Call:
    """The dot products `sum(conj(x1) * x2)` along one axis. The other axes broadcast.

    Examples
    --------
    >>> dr.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    if subok is not True or signature is not None:
        raise NotImplementedError("subok= and signature= are only supported with their defaults")
    if casting not in _CASTINGS:
        raise ValueError(f"casting must be one of {', '.join(_CASTINGS)}, not {casting!r}")
    if str(order or "K").upper() not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of C, F, A and K, not {order!r}")
    first = view_of(x1)
    kind = first.kind
    if isinstance(x2, list | tuple):
        second = companion("x2", x2, first)
    else:
        second = beside("x2", x2, "x1", first)
    target = None if out is None else kind.view_out(out, first)
    order = str(order or "K").upper()
    fortran = order == "F" or (order != "C" and _is_fortran(first) and _is_fortran(second))

    first, second = _aligned(first, second, core_axes(axes, axis), target)
    # Reversing the other axes, and then the result's, leaves it in Fortran's order.
    reverses = fortran and target is None and len(first.shape) > 2
    if reverses:
        permutation = [*reversed(range(len(first.shape) - 1)), -1]
        first, second = first.permuted(permutation), second.permuted(permutation)
    # The plan follows the first array's memory, so that should be the larger.
    rule = rules.VECDOT
    if _distinct_bytes(second) > _distinct_bytes(first):
        rule, first, second = rules.VECDOT_SWAPPED, second, first
    extras = Extras((second,), casting, present=_in_fortran_order if reverses else None)
    return Call(rule, first, -1, dtype, out, False, extras=extras)


def _in_fortran_order(results: list[View]) -> Any:
    kind, rank = results[0].kind, len(results[0].shape)
    return kind.present(kind.transposed(results[0], tuple(reversed(range(rank)))))


def _aligned(
    first: View, second: View, axes: tuple[int, int], target: View | None
) -> tuple[View, View]:
    """Both with one shape, which ends with the core axis."""
    shapes = f"x1 has shape {first.shape} and x2 has shape {second.shape}"
    if not first.shape or not second.shape:
        raise ValueError(f"{shapes}, but each needs at least one dimension")
    first, second = _core_last(first, axes[0]), _core_last(second, axes[1])
    if first.shape[-1] != second.shape[-1]:
        raise ValueError(f"{shapes}: vectors of {first.shape[-1]} and {second.shape[-1]} elements")
    rank = max(len(first.shape), len(second.shape))
    padded = [(1,) * (rank - len(x.shape)) + x.shape for x in (first, second)]
    if any(1 not in pair and pair[0] != pair[1] for pair in zip(*padded, strict=True)):
        raise ValueError(f"{shapes}, whose other dimensions do not broadcast")
    shape = tuple(m if n == 1 else n for n, m in zip(*padded, strict=True))
    if target and rank == 1:
        shape = (*target.shape, *shape)  # as in dpnp, one product fills any out=
    return broadcast("x1", first, shape), broadcast("x2", second, shape)


def _core_last(view: View, axis: int) -> View:
    rank = len(view.shape)
    if not -rank <= axis < rank:
        raise AxisError(axis, rank)
    return view.permuted([*(d for d in range(rank) if d != axis % rank), axis])


def _is_fortran(view: View) -> bool:
    """Contiguous in Fortran's order, and not in C's."""
    used = [
        (size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if size != 1
    ]
    sizes, strides = [size for size, _ in used[::-1]], tuple(stride for _, stride in used[::-1])
    return (
        len(used) > 1
        and 0 not in sizes
        and strides == contiguous_strides(sizes, view.dtype.itemsize)
    )


def _distinct_bytes(view: View) -> int:
    sizes = (size for size, stride in zip(view.shape, view.strides, strict=True) if stride)
    return math.prod(sizes) * view.dtype.itemsize
