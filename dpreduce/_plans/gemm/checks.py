"""Checks a call's shapes and types, and turns it into a task for the planner."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import FLOATS, size_of
from dpreduce._core.dtypes import BFLOAT16, name_of
from dpreduce._core.layout import (
    Description,
    broadcast_strides,
    broadcasts,
    contiguous_strides,
    reduced_axes,
    require_one_axis,
    require_out_shape,
)
from dpreduce._plans.gemm.gathering import Gather, gathered
from dpreduce._plans.gemm.planner.task import GemmTask, Operand, Sizes

FLOAT_TYPES = (BFLOAT16, *map(np.dtype, FLOATS))
INDEX = np.dtype("i8")
SPLIT_BYTES = 56 << 20  # the parts of even one value have to be stored


class Arguments(NamedTuple):
    """Those of a call that are neither arrays, scalars nor the activation."""

    combiner: str | None = None  # None for a product
    scaled: bool = False
    reads_operands: bool = True
    reads_c: bool = False
    reducer: str | tuple[str, ...] | None = None
    axis: int | tuple[int, ...] | None = None
    keepdims: bool = False
    split_k: int | None = None
    differences: bool = False  # the sums are of (a - b)², and so are squared distances

    @property
    def reducers(self) -> tuple[str, ...]:
        return (self.reducer,) if isinstance(self.reducer, str) else self.reducer or ()


class Checked(NamedTuple):
    task: GemmTask
    shape: Sizes  # of the result
    writes_out: bool
    gathers: tuple[Gather, ...]


def check(
    arguments: Arguments,
    arrays: Mapping[str, Description],
    out_overlaps: bool,
    *,
    gathering: bool = False,
) -> Checked:
    dtype = _common_type({name: x for name, x in arrays.items() if name != "out"})
    full, depth = full_shape(arguments, arrays)
    for name in {"c", "bias"} & arrays.keys():
        _require_broadcast(name, arrays[name].shape, full)
    if arguments.split_k is not None and not 1 <= arguments.split_k <= max(depth, 1):
        raise ValueError(
            f"split_k={arguments.split_k} is impossible: K is {depth}, so it must be from 1 to "
            f"{max(depth, 1)}"
        )
    if arguments.combiner in ("max", "min") and not depth:
        raise ValueError(f"{arguments.combiner} of no tiles has no value")
    if math.prod(max(size, 1) for size in (*full, depth)) >> 63:
        raise ValueError(f"this call is too large: {depth} terms for each of {full} values")
    value = "f8" if dtype.itemsize == 8 else "f4"
    if (arguments.split_k or 0) > (most := SPLIT_BYTES // size_of(value)):
        raise ValueError(f"split_k={arguments.split_k} needs too much memory; the most is {most}")

    axes = _axes(arguments, full)
    kept = [1 if d in axes else size for d, size in enumerate(full)]
    shape = tuple(size for d, size in enumerate(kept) if arguments.keepdims or d not in axes)
    out = arrays.get("out")
    reducer = next(iter(arguments.reducers), None)
    result = _result_type(reducer, dtype, out)
    if out:
        require_out_shape(out, shape)
    target = _fresh(result, kept)
    writes_out = bool(out and out.dtype == result and out.aligned and not out_overlaps)
    if out and gathering:
        writes_out &= out.strides == contiguous_strides(shape, result.itemsize)
    if out and writes_out:
        shown = iter(out.strides)
        strides = [
            next(shown) if arguments.keepdims or d not in axes else 0 for d in range(len(full))
        ]
        target = Description(result, tuple(kept), tuple(strides), out.misalignment)

    listed = arguments.reducer if isinstance(arguments.reducer, tuple) else ()
    targets = {name: _fresh(_result_type(name, dtype, None), kept) for name in listed}
    operands = _operands({**arrays, **(targets or {"out": target})}, len(full))
    counted = [size if d in axes else 1 for d, size in enumerate(full)]
    indices = Description(INDEX, tuple(counted), contiguous_strides(counted, 1), 0)
    operands["index"] = Operand(
        "index", INDEX, (*broadcast_strides(indices.shape, indices.strides, len(full)), 0)
    )
    sizes = (*full, depth * arguments.reads_operands)
    merged = gathered(sizes, operands) if gathering else (*_merge_batches(sizes, operands), ())
    sizes, operands, gathers = merged
    task = GemmTask(
        sizes,
        operands["tiles" if arguments.combiner else "a"],
        operands.get("b"),
        operands.get("c") if arguments.reads_c else None,
        operands.get("bias"),
        operands[listed[0] if listed else "out"],
        operands["index"],
        value=value,
        combiner=arguments.combiner if arguments.combiner and arguments.reads_operands else "sum",
        scaled=arguments.scaled,
        reducer=reducer,
        over_rows=len(axes) > 1,
        over_batches=len(axes) > 2,
        listed=tuple((name, operands[name]) for name in listed),
        differences=arguments.differences,
    )
    task = task.transposed() if axes == {len(full) - 2} else task
    return Checked(task, shape, writes_out, gathers)


def _fresh(dtype: np.dtype, shape: list[int]) -> Description:
    return Description(dtype, tuple(shape), contiguous_strides(shape, dtype.itemsize), 0)


def _common_type(inputs: Mapping[str, Description]) -> np.dtype:
    (first_name, first), *others = inputs.items()
    dtype = first.dtype.newbyteorder("=")
    if dtype not in FLOAT_TYPES:
        raise TypeError(
            f"{first_name} must be bfloat16, float16, float32 or float64, not "
            f"{name_of(first.dtype)}"
        )
    for name, other in others:
        if other.dtype.newbyteorder("=") != dtype:
            raise TypeError(
                f"{first_name} is {name_of(dtype)} and {name} is {name_of(other.dtype)}; they "
                "must have the same type"
            )
    return dtype


def full_shape(arguments: Arguments, arrays: Mapping[str, Description]) -> tuple[Sizes, int]:
    """The shape before any reduction, and the number of terms behind each value."""
    return _tile_shape(arrays["tiles"]) if arguments.combiner else _product_shape(arrays)


def _tile_shape(tiles: Description) -> tuple[Sizes, int]:
    if len(tiles.shape) < 3:
        raise ValueError(f"tiles must have shape (L, M, N) or (L, ..., M, N), not {tiles.shape}")
    return tiles.shape[1:], tiles.shape[0]


def _product_shape(arrays: Mapping[str, Description]) -> tuple[Sizes, int]:
    a, b = arrays["a"].shape, arrays["b"].shape
    shapes = f"a has shape {a} and b has shape {b}"
    if min(len(a), len(b)) < 2:
        raise ValueError(f"{shapes}, but both must be matrices; use v[None, :] or v[:, None]")
    if a[-1] != b[-2]:
        raise ValueError(f"{shapes}: a's {a[-1]} columns do not match b's {b[-2]} rows")
    try:
        batch = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"{shapes}, whose batch dimensions do not broadcast") from None
    return (*batch, a[-2], b[-1]), a[-1]


def _require_broadcast(name: str, shape: Sizes, full: Sizes) -> None:
    if not broadcasts(shape, full):
        hint = f". One value for each row has shape ({full[-2]}, 1)" if shape == full[-2:-1] else ""
        raise ValueError(f"{name} has shape {shape}, which does not broadcast to {full}{hint}")


def _axes(arguments: Arguments, full: Sizes) -> frozenset[int]:
    reducers, rank = arguments.reducers, len(full)
    if not reducers:
        return frozenset()
    for reducer in reducers:
        if reducer.startswith("arg"):
            require_one_axis(reducer, arguments.axis)
    axes = reduced_axes(arguments.axis, rank)
    if not axes or (len(axes) < rank and min(axes) < rank - 2):
        raise ValueError(
            f"axis={arguments.axis} is not possible in {full}; choose -1, -2, (-2, -1) or None"
        )
    for reducer in reducers:
        if reducer.endswith(("max", "min")) and any(full[d] == 0 for d in axes):
            raise ValueError(f"{reducer} of no elements has no value: the shape is {full}")
    return axes


def _result_type(reducer: str | None, dtype: np.dtype, out: Description | None) -> np.dtype:
    allowed = [dtype, np.dtype("f4")] if dtype.itemsize == 2 else [dtype]
    if reducer in ("argmax", "argmin"):
        allowed = [INDEX]
    if out and out.dtype.newbyteorder("=") not in allowed:
        types = " or ".join(map(name_of, allowed))
        raise TypeError(f"out= must be {types}, not {name_of(out.dtype)}")
    return out.dtype.newbyteorder("=") if out else allowed[0]


def _operands(arrays: Mapping[str, Description], rank: int) -> dict[str, Operand]:
    operands = {}
    for name, array in arrays.items():
        if name == "tiles":
            copy, *others = broadcast_strides(array.shape, array.strides, rank + 1)
            strides = (*others, copy)
        else:
            *batch, down, across = broadcast_strides(array.shape, array.strides, rank)
            last = {"a": (down, 0, across), "b": (0, across, down)}.get(name, (down, across, 0))
            strides = (*batch, *last)
        operands[name] = Operand(name, array.dtype, strides, 0, array.misalignment)
    return operands


def _merge_batches(
    sizes: Sizes, operands: Mapping[str, Operand]
) -> tuple[Sizes, dict[str, Operand]]:
    """Leaves at least two batch dimensions, the largest last: one launch covers the last two."""
    dims: list[Sizes] = list(zip(sizes, *(x.strides for x in operands.values()), strict=True))
    batches: list[Sizes] = []
    for size, *strides in (dim for dim in dims[:-3] if dim[0] != 1):
        if batches and list(batches[-1][1:]) == [size * stride for stride in strides]:
            size *= batches.pop()[0]
        batches.append((size, *strides))
    padding = [(1, *[0] * len(operands))] * (2 - len(batches))
    sizes, *columns = zip(*padding, *sorted(batches), *dims[-3:], strict=True)
    pairs = zip(operands.items(), columns, strict=True)
    return sizes, {name: x._replace(strides=strides) for (name, x), strides in pairs}
