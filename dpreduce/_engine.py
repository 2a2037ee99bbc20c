"""Runs one reduction: views the arrays, looks up the prepared call, and launches it."""

import warnings
from typing import Any

import numpy as np

from dpreduce import _options
from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._backends import KernelUnavailable, load_backend
from dpreduce._layout import as_axis
from dpreduce._prepare import Description, Prepared, Request, prepare
from dpreduce._rules import Rule

_warned_devices: set[str] = set()


def reduce(
    rule: Rule, array: Any, axis: Any, dtype: Any, out: Any, keepdims: Any, ddof: float = 0.0
) -> Any:
    kind = kind_of(array)
    source = kind.view(array)
    target = None if out is None else kind.view_out(out, source)
    if axis is not None and type(axis) is not int:
        axis = as_axis(axis)
    if dtype is not None:
        dtype = kind.as_dtype(dtype)
    request = Request(rule, axis, dtype, bool(keepdims), ddof, _options.current.get())

    try:
        prepared = _prepare(request, source, target)
        result = None if request.options.explain else _run(prepared, source, target)
    except KernelUnavailable as cause:
        prepared, result = _on_host(request, source, target, cause)
    if result is None:
        return prepared.plan
    if target is None:
        return kind.present(result)
    if result is not target:
        kind.assign(target, result)
    kind.note_written(target)
    return out


def _describe(view: View) -> Description:
    return Description(view.dtype, view.shape, view.strides, view.address % 16)


def _prepare(request: Request, source: View, target: View | None) -> Prepared:
    out = None if target is None else _describe(target)
    overlaps = target is not None and (target.overlaps(source) or target.repeats_elements())
    return prepare(request, source.backend, source.place, _describe(source), out, overlaps)


def _run(prepared: Prepared, source: View, target: View | None) -> View:
    """The result, which is `target` itself only if the kernel could write there."""
    kind = source.kind
    if target is not None and prepared.writes_out:
        result = target
    else:
        result = kind.empty(prepared.shape, prepared.written, source)
    if prepared.launch:
        prepared.launch(source, result)
    for dtype in prepared.casts:
        written, result = result, kind.empty(prepared.shape, dtype, source)
        kind.assign(result, written)
    return result


def _on_host(
    request: Request, source: View, target: View | None, cause: KernelUnavailable
) -> tuple[Prepared, View | None]:
    """Reduces a host copy of a device array, with the result types of its device."""
    options = request.options
    device = options.device or load_backend(source.backend).describe(source.place, options)
    as_host = device._replace(name=f"the host, as {cause}", family="cpu")
    request = request._replace(options=options._replace(device=as_host))
    copy = NUMPY.view(source.kind.to_host(source))
    stand_in = None if target is None else NUMPY.view(np.empty(target.shape, target.dtype))
    prepared = _prepare(request, copy, stand_in)
    if options.explain:
        return prepared, None
    if device.name not in _warned_devices:
        message = f"dpreduce is copying arrays from {device.name} to the host, as {cause}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        _warned_devices.add(device.name)
    return prepared, source.kind.from_host(_run(prepared, copy, stand_in).array, source)
