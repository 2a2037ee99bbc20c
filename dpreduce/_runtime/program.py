"""What a family of functions makes of a call, once for each layout: a list of steps."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._backends import load_backend
from dpreduce._core.devices import Device
from dpreduce._core.layout import Description
from dpreduce._core.options import Options
from dpreduce._core.plan import Plan
from dpreduce._core.tuning import with_saved_table
from dpreduce._kernels.dispatch import Dispatch

OUT = "out"
# Takes the call's arrays by name, and its packed scalars.
Step = Callable[[Mapping[str, View], bytes], None]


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


class KernelStep:
    """Launches one kernel on the named arrays, with the call's scalars unless it has its own."""

    def __init__(
        self, site: Site, dispatch: Dispatch, names: tuple[str, ...], scalars: bytes | None = b""
    ) -> None:
        self.launch = load_backend(site.backend).bind(dispatch, site.place, site.options)
        self.names, self.scalars = names, scalars

    def __call__(self, arrays: Mapping[str, View], scalars: bytes) -> None:
        own = self.scalars
        self.launch([arrays[name] for name in self.names], scalars if own is None else own)


class Result(NamedTuple):
    """A new array that the steps know by this name. The caller gets it with these axes."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: tuple[int, ...] | None


class Program(NamedTuple):
    plan: Plan
    steps: tuple[Step, ...]
    shape: tuple[int, ...]
    written: np.dtype
    writes_out: bool = False  # the user's out=, and not a new array
    scratch: tuple[tuple[str, tuple[int, ...], np.dtype], ...] = ()
    cast: np.dtype | None = None  # the result's type, if the kernels cannot write it
    # Several results share one allocation of so many bytes. Each has its start and its type.
    bytes_of_planes: int = 0
    planes: tuple[tuple[int, np.dtype], ...] = ()
    results: tuple[Result, ...] = ()  # of any shapes and types, in place of OUT
    settled: bool = False  # no other answer of the call's `holds` would change it


class Request(Hashable, Protocol):
    """A call's arguments, less its arrays and what may change without changing its steps."""

    def prepare(
        self, site: Site, inputs: Mapping[str, Description], out: Description | None, overlaps: bool
    ) -> Program:
        """Checks the call, and plans it. With `overlaps`, the kernels must not write to `out`."""
