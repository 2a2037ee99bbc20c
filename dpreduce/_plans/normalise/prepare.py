"""Everything about a normalisation that does not depend on the data."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import COMPLEX, Types, is_float
from dpreduce._core.dtypes import code_of, dtype_of, name_of, on_device, promoted, rounded
from dpreduce._core.forced import uses_work_groups
from dpreduce._core.layout import (
    Description,
    Dim,
    contiguous_strides,
    in_memory_order,
    reduced_axes,
    require_out_shape,
)
from dpreduce._core.plan import Task
from dpreduce._kernels.problem import dispatch_of
from dpreduce._kernels.structs import SCALING
from dpreduce._plans.normalise.cpu_plan import plan_rows_for_cpu
from dpreduce._plans.normalise.gpu_plan import plan_rows_for_gpu
from dpreduce._plans.shared.reducing import copying
from dpreduce._runtime.program import OUT, Buffer, Program, Site, bound

_TERM_BITS = {"weight": 1, "bias": 2}  # Terms::Present


class RowRequest(NamedTuple):
    name: str
    axes: range
    eps: float

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        return _prepare(self, site, inputs, out, overlaps)


@functools.lru_cache(maxsize=256)
def row_axes(axis: int | tuple[int, ...] | None, rank: int) -> range:
    if rank == 0 and axis in (0, -1):
        axis = None  # a scalar is a row of one
    axes = reduced_axes(axis, rank)
    row = range(min(axes, default=rank), max(axes, default=rank - 1) + 1)
    if len(row) != len(axes):
        raise ValueError(f"the axes of a row must be neighbours, and axis={axis} are not")
    return row


def _prepare(
    request: RowRequest,
    site: Site,
    inputs: Mapping[str, Description],
    out: Description | None,
    overlaps: bool,
) -> Program:
    source, terms = inputs["x"], {role: array for role, array in inputs.items() if role != "x"}
    axes, (backend, _, options), device = request.axes, site, site.device()
    element, *_ = (_real_code(request.name, role, array) for role, array in inputs.items())
    element = element if is_float(element) else on_device("f8", device.fp64)
    if out:
        require_out_shape(out, source.shape)
        wanted = code_of(out.dtype, "unsupported out= of type")
        if not is_float(wanted):
            raise TypeError(f"{request.name} needs a floating-point out=, not {name_of(out.dtype)}")
        element = promoted(element, wanted)
    types = Types(element, "f8" if element == "f8" else "f4")
    dtype, shape = dtype_of(element), source.shape

    def usable(array: Description) -> bool:
        readable = array.dtype == dtype and (backend == "host" or array.aligned)
        return readable and _row_stride(array, axes) is not None

    result = Description(dtype, shape, contiguous_strides(shape, dtype.itemsize), 0)
    writes_out = bool(out and usable(out) and not overlaps)
    result = out if out and writes_out else result
    # Inputs that the kernel cannot read are copied first: for each, where to and how that lies.
    copies = {} if usable(source) else {"x": (OUT, result)}
    source = result if copies else source

    work_groups = uses_work_groups(backend, device, options)
    wide_terms = not work_groups or not all(_is_dense(term, dtype) for term in terms.values())
    term_type = dtype_of(types.value) if wide_terms else dtype
    for role, term in terms.items():
        if not _is_dense(term, term_type):
            strides = contiguous_strides(term.shape, term_type.itemsize)
            copies[role] = f"dense {role}", Description(term_type, term.shape, strides, 0)

    task = _task(request, types, source, result)
    if work_groups:
        plan = plan_rows_for_gpu(task, backend, device, options, wide_terms)
    else:
        plan = plan_rows_for_cpu(task, backend, device, options)
    results = () if writes_out else (Buffer(OUT, shape, dtype),)
    if 0 in shape:
        return Program(plan, (), results)

    launches = [x for role, to in copies.items() for x in copying(site, role, inputs[role], *to)]
    # A kernel's every pointer must be valid, so the output stands in for an absent term.
    names = dict.fromkeys(_TERM_BITS, OUT) | {role: role for role in inputs}
    names |= {role: name for role, (name, _) in copies.items()}
    shifts = task.layout.shifts
    dispatch = dispatch_of(
        plan, (*shifts.inputs, 0, 0, shifts.output), _settings(request, types, terms)
    )
    launches.append(bound(site, dispatch, (names["x"], names["weight"], names["bias"], OUT)))
    scratch = tuple(Buffer(name, x.shape, x.dtype) for name, x in copies.values() if name != OUT)
    return Program(plan, tuple(launches), results, scratch)


def _real_code(name: str, role: str, array: Description) -> str:
    code = code_of(array.dtype, f"{name} does not support {role} of type")
    if code in COMPLEX:
        raise TypeError(f"{name} takes real numbers, and {role} is {array.dtype}")
    return code


def _row_stride(array: Description, axes: range) -> int | None:
    """None unless the axes can be walked as one."""
    used = [d for d in axes if array.shape[d] > 1]
    stride = array.strides[used[-1]] if used else array.dtype.itemsize
    wanted = contiguous_strides([array.shape[d] for d in used], stride)
    return stride if tuple(array.strides[d] for d in used) == wanted else None


def _is_dense(term: Description, dtype: np.dtype) -> bool:
    contiguous = _row_stride(term, range(len(term.shape))) == dtype.itemsize
    return term.dtype == dtype and contiguous and not term.misalignment


def _task(request: RowRequest, types: Types, source: Description, result: Description) -> Task:
    axes, size = request.axes, source.dtype.itemsize
    kept_steps = [stride for d, stride in enumerate(result.strides) if d not in axes]
    layout = in_memory_order(
        source.shape, [source.strides], frozenset(axes), kept_steps, item_size=size, indexed=True
    )
    length = math.prod(source.shape[d] for d in axes)
    row = Dim(length, _row_stride(source, axes) or 0, _row_stride(result, axes) or 0)
    starts = (
        source.misalignment + layout.shifts.inputs[0],
        result.misalignment + layout.shifts.output,
    )
    operator = request.name.replace("_", "")
    return Task(
        operator, types, layout._replace(reduced=(row,)), size, (starts[0] | starts[1]) % 16
    )


def _settings(
    request: RowRequest, types: Types, terms: Mapping[str, Description]
) -> dict[str, bytes]:
    present = sum(_TERM_BITS[role] for role in terms)
    eps = max(request.eps, float(np.finfo(types.value).smallest_subnormal)) if request.eps else 0
    return {
        "scaling": SCALING.pack(divisor_bits=rounded(eps, types.value).tobytes(), variant=present)
    }
