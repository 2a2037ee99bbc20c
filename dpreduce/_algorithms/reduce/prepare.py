"""Everything about a call that does not depend on the data: checks, types, plan and kernel."""

import functools
import math
from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dpreduce._algorithms.reduce import settings as _recipe
from dpreduce._algorithms.reduce.planner.choose import choose_plan
from dpreduce._algorithms.reduce.planner.cpu import plan_for_states
from dpreduce._algorithms.reduce.rules import Given, Rule, Term, Typed
from dpreduce._algorithms.reduce.settings import Operand
from dpreduce._backends import Launch, host, load_backend
from dpreduce._core.dtypes import BYTE, code_of, dtype_of, is_swapped, on_device, rounded
from dpreduce._core.layout import contiguous_strides, normalise, reduced_axes
from dpreduce._core.options import COLLECT, FINISH, Options
from dpreduce._core.plan import Plan, Task
from dpreduce._core.tuning import with_saved_table
from dpreduce._kernels.catalogue import (
    COMPLEX,
    OPERATORS,
    Types,
    choose_types,
    is_inexact,
    size_of,
)
from dpreduce._kernels.problem import pack


class Description(NamedTuple):
    """An array, less its data."""

    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    misalignment: int  # its address modulo 16, or a multiple of that

    @property
    def aligned(self) -> bool:
        used = (stride for size, stride in zip(self.shape, self.strides, strict=True) if size > 1)
        unit = self.dtype.itemsize // (2 if self.dtype.kind == "c" else 1)
        return all(offset % unit == 0 for offset in (self.misalignment, *used))


class Initial(NamedTuple):
    number: complex
    spelling: str  # 0.0, -0.0 and False are equal, and must not share a cached call


class Request(NamedTuple):
    rule: Rule
    axis: int | tuple[int, ...] | None
    dtype: np.dtype | None
    keepdims: bool
    parameter: float  # ddof, or a norm's order
    options: Options
    initial: Initial | None = None
    casting: str = "unsafe"


class Prepared(NamedTuple):
    task: Task
    plan: Plan
    launch: Launch | None  # None when there are no results
    shape: tuple[int, ...]
    written: np.dtype
    cast: np.dtype | None  # the result's type, if the kernel cannot write it
    writes_out: bool
    planes: tuple[tuple[int, np.dtype], ...]  # where each of several results starts, and its type
    bytes_of_planes: int


@functools.lru_cache(maxsize=1024)
def prepare(
    request: Request,
    backend_name: str,
    place: Hashable,
    source: Description,
    out: Description | None,
    out_overlaps: bool,
    other: Description | None = None,
    mask: Description | None = None,
) -> Prepared:
    """`other` and `mask` have the source's shape."""
    rule, options = request.rule, request.options
    backend = load_backend(backend_name)
    device = options.device or with_saved_table(backend_name, backend.describe(place, options))
    first = _operand(source, rule, backend_name)
    second = _operand(other, rule, backend_name) if other else None
    dtype = request.dtype
    given = Given(
        first.code,
        None if dtype is None else on_device(code_of(dtype, "unsupported dtype="), device.fp64),
        code_of(out.dtype, "unsupported out= of type") if out else None,
        device.fp64,
        second.code if second else None,
        masked=mask is not None,
        skips_nan=rule.skips_nan and is_inexact(first.code),
        parameter=request.parameter,
        casting=request.casting,
        has_initial=request.initial is not None,
    )
    typed = rule.types(rule.operator, given)
    initial = _initial(request, typed)
    axes = _checked_axes(request, source.shape, given.masked)
    length = math.prod(source.shape[d] for d in axes)
    shown = [d for d in range(len(source.shape)) if request.keepdims or d not in axes]
    shape = tuple(1 if d in axes else source.shape[d] for d in shown)
    if out:
        require_out_shape(out, shape)

    written, result = dtype_of(typed.written), dtype_of(typed.result)
    strides, writes_out = contiguous_strides(shape, written.itemsize), False
    if out and out.dtype == written == result and out.aligned and not out_overlaps:
        strides, writes_out = out.strides, True
    if typed.fields:
        strides = contiguous_strides(shape, 1)
    steps = [stride for d, stride in zip(shown, strides, strict=True) if d not in axes]
    if typed.read_as:
        first = first._replace(code=typed.read_as)
        source, axes, steps = _in_parts(typed, source, axes, steps)
    typed, types = _kernel(typed, first, given.masked, initial is not None)
    collects = options.states == COLLECT
    if collects:
        sizes = [size for d, size in enumerate(source.shape) if d not in axes]
        state_bytes = host.state_bytes(typed.operator, types)
        steps, typed = (
            list(contiguous_strides(sizes, state_bytes)),
            typed._replace(planes=(), fields=0),
        )
        shape, written, result = (math.prod(sizes) * state_bytes,), BYTE, BYTE
    layout = normalise(
        source.shape,
        source.strides,
        axes,
        steps,
        item_size=size_of(first.code),
        indexed=OPERATORS[typed.operator].indexed,
        other_strides=other.strides if other else None,
        mask_strides=mask.strides if mask else None,
    )
    origin = layout.shifts.output if typed.fields else 0
    layout = layout._replace(shifts=layout.shifts._replace(output=layout.shifts.output - origin))
    misalignment = (source.misalignment + layout.shifts.input) % 16
    task = Task(typed.operator, types, layout, size_of(first.code), misalignment)
    if options.states == FINISH:
        plan = plan_for_states(task, device, options, copies=1)
    else:
        plan = choose_plan(task, backend_name, device, options)

    # Whole multiples of 16 keep every plane aligned.
    plane_length = (layout.results + 16) & -16 if typed.planes else 0
    *starts, end = accumulate((plane_length * size_of(code) for code in typed.planes), initial=0)
    launch = None
    if layout.results:
        settings = (
            _recipe.pack_scaling(rule, typed, length, request.parameter)
            + _recipe.pack_recipe(rule, typed, first, second, given.masked)
            + _recipe.pack_output(typed, initial, plane_length, origin, collects)
        )
        launch = backend.prepare(plan, pack(plan, settings), place, options)
    cast = None if written == result else result
    planes = tuple(zip(starts, map(dtype_of, typed.planes), strict=True))
    return Prepared(task, plan, launch, shape, written, cast, writes_out, planes, end)


def _in_parts(
    typed: Typed, source: Description, axes: frozenset[int], steps: list[int]
) -> tuple[Description, frozenset[int], list[int]]:
    """The parts of a complex element become one more axis."""
    assert typed.read_as
    size = size_of(typed.read_as)
    if size == source.dtype.itemsize:
        return source, axes, steps
    parted = source._replace(shape=(*source.shape, 2), strides=(*source.strides, size))
    if typed.parts_apart:
        return parted, axes, [*steps, size_of(typed.written) // 2]
    return parted, axes | {len(source.shape)}, steps


def require_one_axis(name: str, axis: int | tuple[int, ...] | None) -> None:
    if isinstance(axis, tuple):
        raise TypeError(f"{name} takes one integer axis or None, not {axis}")


def require_out_shape(out: Description, shape: tuple[int, ...]) -> None:
    if out.shape != shape:
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {shape}")


def _operand(array: Description, rule: Rule, backend_name: str) -> Operand:
    code = code_of(array.dtype, f"{rule.name} does not support arrays of type")
    swapped = is_swapped(array.dtype)
    # Only the host's loads take any address.
    return Operand(code, swapped, not swapped and (backend_name == "host" or array.aligned))


def _checked_axes(request: Request, shape: tuple[int, ...], masked: bool) -> frozenset[int]:
    rule = request.rule
    if rule.one_axis:
        require_one_axis(rule.name, request.axis)
    axes = reduced_axes(request.axis, len(shape))
    if rule.needs_elements and request.initial is None:
        if masked and rule.mask_needs_initial:
            raise ValueError(f"{rule.name} has no identity, so where= needs initial= too")
        if any(shape[d] == 0 for d in axes):
            raise ValueError(
                f"{rule.name} of no elements has no value: a reduced axis of the zero-size array "
                f"of shape {shape} is empty"
            )
    return axes


def _initial(request: Request, typed: Typed) -> np.ndarray | None:
    if request.initial is None:
        return None
    number, result = request.initial.number, typed.result
    if isinstance(number, complex) and result not in (*COMPLEX, "b1"):
        raise TypeError(f"initial={number} is complex, and the result is not")
    if result[0] in "iu":
        number, limits = int(number.real), np.iinfo(result)
        if not limits.min <= number <= limits.max:
            raise OverflowError(f"initial={number} does not fit the result's {limits.dtype}")
    if request.rule.skips_nan and request.rule.needs_elements and number != number:
        return None
    return rounded(number, result)


def _kernel(typed: Typed, first: Operand, masked: bool, has_initial: bool) -> tuple[Typed, Types]:
    """What runs: a general kernel, unless an operator can take the elements as they are."""
    plain = first.plain and not masked and typed.term == Term.VALUE
    for shortcut in typed.shortcuts if plain and not has_initial else ():
        for types in OPERATORS[shortcut].kernels:
            # Exact integers serve any precision.
            if types.element == first.code and types.value in (typed.value, "u8"):
                return typed._replace(
                    operator=shortcut, value=types.value, takes_parameter=True
                ), types
    types = choose_types(
        typed.operator, first.code, typed.value, plain=plain and not typed.skips_nan
    )
    return typed._replace(value=types.value), types
