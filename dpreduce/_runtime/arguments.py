"""Turns the arguments beside a reduction's input into numbers and views."""

import numbers
import operator
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View, has_usm_interface
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._core.codes import is_inexact, part_of, size_of
from dpreduce._core.dtypes import code_of, name_of
from dpreduce._core.layout import as_axis, broadcast_strides, broadcasts


def view_of(array: Any) -> View:
    return array if type(array) is View else kind_of(array).view(array)


def as_array(value: Any) -> tuple[Any, View]:
    """An array-like is converted, so that the parts of a call need not each do that."""
    view = view_of(value)
    return view.array if view.kind is NUMPY else value, view


def companion(name: str, value: Any, source: View) -> View:
    """An array of the source's library, beside it. Host data is copied there."""
    kind = kind_of(value)
    if kind is NUMPY and source.kind is not NUMPY:
        host = NUMPY.view(value)
        code_of(host.dtype, f"{name} has the unsupported type")
        native = np.array(host.array, host.array.dtype.newbyteorder("="), order="C")
        return source.kind.from_host(native, source)
    return beside(name, value, "the input", source)


def beside(name: str, array: Any, first_name: str, first: View) -> View:
    """Raises unless the array belongs to the first's library and device."""
    kind = first.kind
    is_usm = kind.library == "dpnp" and has_usm_interface(array)
    if kind_of(array).library != kind.library and not is_usm:
        raise TypeError(
            f"{name} must be a {kind.library} array, like {first_name}, not "
            f"{type(array).__module__}.{type(array).__name__}"
        )
    view = kind.view_beside(array, first)
    if view.place != first.place:
        raise kind.misplaced(first_name, name)
    return view


def broadcast(name: str, view: View, shape: tuple[int, ...]) -> View:
    if view.shape == shape:
        return view
    if not broadcasts(view.shape, shape):
        raise ValueError(f"{name} has shape {view.shape}, which does not broadcast to {shape}")
    return view.part(0, shape, broadcast_strides(view.shape, view.strides, len(shape)))


def core_axes(axes: Any, axis: Any) -> tuple[int, int]:
    """The axis of each of vecdot's inputs."""
    if axes is None:
        axes = [-1 if axis is None else axis] * 2
    elif axis is not None:
        raise TypeError("cannot specify both axis= and axes=")
    if not isinstance(axes, list):
        raise TypeError(f"axes= must be a list, not {type(axes).__name__}")
    if len(axes) not in (2, 3):
        raise ValueError("axes= must list an axis for each input, and may end with () for out")
    if len(axes) == 3 and axes[2] != ():
        raise AxisError(f"the result has no core axis, so axes= must end with (), not {axes[2]}")
    found = []
    for entry in map(as_axis, axes[:2]):
        if isinstance(entry, tuple) and len(entry) != 1:
            raise AxisError(f"vecdot takes one axis of each input, not {entry}")
        found.append(entry[0] if isinstance(entry, tuple) else entry)
    return found[0], found[1]


def weighted_axes(
    weights: tuple[int, ...], shape: tuple[int, ...], axis: int | tuple[int, ...] | None
) -> list[int] | None:
    """The input's axes that average's weights run along; None if they broadcast to it."""
    listed = [] if axis is None else [d % len(shape) for d in np.atleast_1d(axis).tolist()]
    if weights != shape and axis is not None and weights == tuple(shape[d] for d in listed):
        return listed
    if len(weights) == len(shape) and broadcasts(weights, shape):
        return None
    shapes = f"weights has shape {weights} and the input {shape}"
    # The types of these errors are dpnp's.
    if axis is None:
        raise TypeError(f"Axis must be specified when the shapes differ: {shapes}")
    error = ValueError if len(weights) == len(listed) else TypeError
    raise error(f"{shapes}, so the weights match neither it nor its axis={axis}")


def mask_view(where: Any, source: View) -> View | None:
    if where is np.True_:
        return None
    if isinstance(where, list | tuple | int):
        where = NUMPY.view(where).array
        if where.dtype.kind in "iuf":
            where = where != 0  # as NumPy does, though it refuses arrays of numbers
    mask = companion("where=", where, source)
    if mask.dtype.kind != "b":
        raise TypeError(f"where= must hold booleans, not {name_of(mask.dtype)}")
    return broadcast("where=", mask, source.shape)


def mean_view(mean: Any, source: View) -> View:
    if type(mean) in (int, float, complex):
        # Python's numbers take the input's precision.
        code = code_of(source.dtype, "var and std do not support arrays of type")
        if is_inexact(code):
            return broadcast("mean=", _weak_scalar(mean, code, source), source.shape)
    return broadcast("mean=", companion("mean=", mean, source), source.shape)


def _weak_scalar(number: complex, code: str, source: View) -> View:
    size = max(size_of(part_of(code)), 4)
    held = np.array(number, f"c{2 * size}" if isinstance(number, complex) else f"f{size}")
    view = companion("mean=", held, source)
    if size_of(part_of(code)) == size or isinstance(number, complex):
        return view
    narrow = source.kind.empty((), source.dtype.newbyteorder("="), source)
    source.kind.assign(narrow, view)
    return narrow


def as_number(value: Any) -> complex | None:
    """Python's own int, float or complex; None unless the value is one number."""
    if getattr(value, "shape", None) == () and not isinstance(value, numbers.Number):
        view = view_of(value)
        value = view.kind.item(view)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    return complex(value) if isinstance(value, numbers.Complex) else None


def as_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    return operator.index(value)


def as_count(name: str, value: Any) -> int:
    if (count := as_integer(name, value)) < 0:
        raise ValueError(f"{name} must be non-negative, not {count}")
    return count


def degrees(ddof: object, correction: object) -> float:
    if correction is not None:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously; pass only one")
        ddof = correction
    number = ddof if type(ddof) is int else as_number(ddof)
    if not isinstance(number, int | float):
        raise TypeError(f"ddof must be an integer or a float, not {type(ddof).__name__}")
    return float(number)
