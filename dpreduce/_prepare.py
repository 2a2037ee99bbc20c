"""Everything about a call that does not depend on the data: checks, types, plan and kernel."""

import functools
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from dpreduce._backends import Launch, load_backend
from dpreduce._layout import contiguous_strides, normalise, reduced_axes
from dpreduce._options import Options
from dpreduce._planner.choose import choose_plan
from dpreduce._planner.plan import Plan, Task
from dpreduce._problem import Scaling, pack
from dpreduce._registry import ELEMENTS, OPERATORS, choose_types
from dpreduce._rules import Given, Rule


class Description(NamedTuple):
    """An array, less its data."""

    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    misalignment: int  # its address modulo 16, or a multiple of that

    @property
    def aligned(self) -> bool:
        used = (stride for size, stride in zip(self.shape, self.strides, strict=True) if size > 1)
        return all(offset % self.dtype.itemsize == 0 for offset in (self.misalignment, *used))


class Request(NamedTuple):
    rule: Rule
    axis: int | tuple[int, ...] | None
    dtype: np.dtype | None
    keepdims: bool
    ddof: float
    options: Options


class Prepared(NamedTuple):
    plan: Plan
    launch: Launch | None  # None when there are no results
    shape: tuple[int, ...]
    written: np.dtype
    cast: np.dtype | None  # the result's type, if the kernel cannot write it
    writes_out: bool


@functools.lru_cache(maxsize=1024)
def prepare(
    request: Request,
    backend_name: str,
    place: Hashable,
    source: Description,
    out: Description | None,
    out_overlaps: bool,
) -> Prepared:
    rule, options = request.rule, request.options
    backend = load_backend(backend_name)
    device = options.device or backend.describe(place, options)
    element = _code(source.dtype, f"{rule.name} does not support arrays of type")
    dtype = None if request.dtype is None else _code(request.dtype, "unsupported dtype=")
    # dpnp narrows a float64 request on a device that lacks it.
    if dtype == "f8" and not device.fp64:
        dtype = "f4"
    out_code = None if out is None else _code(out.dtype, "unsupported out= of type")
    typed = rule.types(rule.operator, Given(element, dtype, out_code, device.fp64))
    indexed = OPERATORS[typed.operator].indexed

    if indexed and isinstance(request.axis, tuple):
        raise TypeError(f"{rule.name} takes one integer axis or None, not {request.axis}")
    axes = reduced_axes(request.axis, len(source.shape))
    length = math.prod(source.shape[d] for d in axes)
    if rule.needs_elements and length == 0:
        raise ValueError(
            f"{rule.name} of no elements has no value: a reduced axis of the zero-size array of "
            f"shape {source.shape} is empty"
        )
    shown = [d for d in range(len(source.shape)) if request.keepdims or d not in axes]
    shape = tuple(1 if d in axes else source.shape[d] for d in shown)
    if out and out.shape != shape:
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {shape}")

    written, result = np.dtype(typed.written), np.dtype(typed.result)
    cast = None if written == result else result
    strides, writes_out = contiguous_strides(shape, written.itemsize), False
    if out and out.dtype == written == result and out.aligned and not out_overlaps:
        strides, writes_out = out.strides, True
    layout = normalise(
        source.shape,
        source.strides,
        axes,
        [stride for d, stride in zip(shown, strides, strict=True) if d not in axes],
        item_size=source.dtype.itemsize,
        indexed=indexed,
    )
    # Only the host's loads take any address.
    plain = source.dtype.isnative and (backend_name == "host" or source.aligned)
    types = choose_types(typed.operator, element, typed.value, plain=plain)
    misalignment = (source.misalignment + layout.input_shift) % 16
    task = Task(typed.operator, types, layout, source.dtype.itemsize, misalignment)
    plan = choose_plan(task, backend_name, device, options)

    launch = None
    if layout.results:
        scaling = _scaling(rule, length and length - request.ddof, types.value)
        packed = pack(plan, source.dtype, written.itemsize, scaling)
        launch = backend.prepare(plan, packed, place, options)
    return Prepared(plan, launch, shape, written, cast, writes_out)


def _code(dtype: np.dtype, complaint: str) -> str:
    code = f"{dtype.kind}{dtype.itemsize}"
    # Add-on types such as ml_dtypes' can share a kind and size with NumPy's own.
    if code not in ELEMENTS or dtype.isbuiltin == 2:
        raise TypeError(
            f"{complaint} {dtype}; dpreduce takes bool, integers, float16, float32 and float64"
        )
    return code


def _scaling(rule: Rule, divisor: float, value: str) -> Scaling:
    if not rule.divides:
        return Scaling()
    real = np.float32 if value == "f4" else np.float64
    return Scaling(real(divisor if divisor > 0 else math.nan), rule.takes_root)
