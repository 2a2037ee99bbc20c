"""Sorts a call's arguments into arrays, floats and the rest, and makes its recording's key."""

from collections.abc import Iterable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from dpreduce._arrays import kind_of
from dpreduce._arrays.base import View, has_usm_interface
from dpreduce._arrays.numpy_arrays import NUMPY
from dpreduce._recording import trees
from dpreduce._recording.recording import Slots, is_array
from dpreduce._recording.surroundings import IMMUTABLE
from dpreduce._recording.traced import Traced

FLOATS = (float, np.float32, np.float64)


class InsideTrace(Exception):
    """Another fused function is calling, and this one becomes a part of it."""


class Arguments:
    __slots__ = ("floats", "key", "numbers", "objects", "slots")

    def __init__(self, key: list[Any], values: Iterable[Any]) -> None:
        self.key = key
        self.slots: Slots = {}
        self.floats: list[Any] = []
        self.numbers: dict[int, int] = {}  # of each array's slot, by the array's id
        self.objects: list[Any] = []  # known by their ids, so they have to be kept
        for value in values:
            kind = type(value)
            if kind is np.ndarray:
                self._add_array(value, NUMPY.view(value))
            elif kind in FLOATS:
                self.floats.append(value)
                key.append(kind)
            else:
                self._add(value)

    def _add_array(self, given: Any, view: View) -> None:
        count = len(self.slots)
        if (number := self.numbers.setdefault(id(given), count)) < count:
            self.key.append((View, number))
            return
        self.slots[number] = view.kind.present(view) if given is view else given, view
        self.key += type(given), view.kind, view.dtype, view.shape, view.strides
        if view.backend != "host":
            self.key += view.place, view.address % 16

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind is Traced:
            raise InsideTrace
        if kind is View:
            self._add_array(value, value)
        elif is_array(value):
            self._add_array(value, kind_of(value).view(value))
        elif isinstance(value, IMMUTABLE):
            # 0.0 equals -0.0, and NaN equals nothing.
            self.key += (
                kind,
                repr(value) if isinstance(value, float | complex | np.generic) else value,
            )
        elif trees.is_container(value) or kind is slice:
            parts: Sequence[Any] = (value.start, value.stop, value.step) if kind is slice else value
            self.key += kind, len(parts)
            for part in (*parts, *value.values()) if kind is dict else parts:
                self._add(part)
        elif not isinstance(value, type) and (
            hasattr(kind, "__array__") or has_usm_interface(value)
        ):
            raise TypeError(
                f"dpreduce.fuse takes NumPy, dpnp and CuPy arrays, and not a {kind.__module__}."
                f"{kind.__name__}, whose functions have other meanings. Pass its values as one of "
                "those, as numpy.asarray and from_dlpack give them"
            )
        else:
            self.objects.append(value)
            self.key += (
                object,
                value if kind is MethodType and value.__self__.__hash__ else id(value),
            )
