"""What a family of functions makes of a call, once for each layout: buffers and launches."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple, Protocol

import numpy as np

from dpreduce._backends import BoundKernel, Scalars, load_backend
from dpreduce._core.devices import Device
from dpreduce._core.layout import Description
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._core.tuning import with_saved_table
from dpreduce._kernels.dispatch import Dispatch

OUT, SCRATCH = "out", "scratch"
Shape = tuple[int, ...]
# The name of an input or a buffer, and the bytes to add to its address.
Operand = tuple[str, int]
# While it is set, `bound` leaves a launch's kernel as its Dispatch, for side_by_side.py to bind.
binds_later = ContextVar("dpreduce_binds_later", default=False)


class Site(NamedTuple):
    """Where a call runs."""

    backend: str
    place: Hashable
    options: Options

    def device(self, *, tuned: bool = False) -> Device:
        if self.options.device:
            return self.options.device
        device = load_backend(self.backend).describe(self.place, self.options)
        return with_saved_table(self.backend, device) if tuned else device


class Buffer(NamedTuple):
    """A new C-ordered array. The last three fields say how a plain call shows a result."""

    name: str
    shape: Shape
    dtype: np.dtype
    axes: tuple[int, ...] | None = None  # it, or each of its planes, is transposed to these
    planes: tuple[tuple[int, np.dtype, Shape], ...] = ()  # it holds arrays from these bytes on
    cast: np.dtype | None = None  # the result's type, if the kernels cannot write that

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape)) * self.dtype.itemsize


class LibraryKernel(NamedTuple):
    """Work that the array's library does. The function takes a View of each operand."""

    function: Callable[..., None]
    layouts: tuple[tuple[np.dtype, Shape, Shape], ...]  # each operand's type, shape and strides


class Repetition(NamedTuple):
    """Launches that are too many to list, and are worked out anew as each call runs."""

    names: tuple[str, ...]  # that they give to the repetition's operands
    launches: Iterable["Launch"]


class Launch(NamedTuple):
    kernel: BoundKernel | LibraryKernel | Repetition | Dispatch
    operands: tuple[Operand, ...]
    scalars: Scalars = b""

    def moved(self, places: Mapping[str, Operand]) -> "Launch":
        """The same launch, with each operand that `places` names lying there."""
        found = ((*places.get(name, (name, 0)), own) for name, own in self.operands)
        return self._replace(operands=tuple((name, at + own) for name, at, own in found))


def bind(site: Site, dispatch: Dispatch) -> BoundKernel:
    return load_backend(site.backend).bind(dispatch, site.place, site.options)


def bound(site: Site, dispatch: Dispatch, names: Sequence[str], scalars: Scalars = b"") -> Launch:
    kernel = dispatch if binds_later.get() else bind(site, dispatch)
    return Launch(kernel, tuple((name, 0) for name in names), scalars)


def repeated(names: Iterable[str], launches: Iterable[Launch]) -> Launch:
    """One launch that stands for all of these, which use no other names."""
    own = tuple(dict.fromkeys(names))
    return Launch(Repetition(own, launches), tuple((name, 0) for name in own), None)


class Program(NamedTuple):
    """A plain call's program has no results if it writes the user's out=, which it calls OUT."""

    plan: Plan
    launches: tuple[Launch, ...] = ()
    results: tuple[Buffer, ...] = ()
    scratch: tuple[Buffer, ...] = ()
    settled: bool = False  # no other answer of the call's `holds` would change it


class Request(Hashable, Protocol):
    """A call's arguments, less its arrays and what may change without changing its program."""

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        """Checks the call, and plans it. With `overlaps`, the kernels must not write to `out`."""
