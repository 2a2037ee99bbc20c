"""One module for each way to run a plan. A back end is imported when it is first needed."""

import struct
import zlib
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from dpreduce import _native
from dpreduce._arrays.base import View
from dpreduce._core.devices import Device
from dpreduce._core.options import Options
from dpreduce._core.plan import ReductionPlan
from dpreduce._kernels.problem import Packed, Pass

# Reduces the first view into the second. A general kernel may also read another array and a mask.
Launch = Callable[[View, View, View | None, View | None], None]
# Takes the arrays behind a, b, c, bias and out, the address to start at in each, and the scalars.
GemmLaunch = Callable[[Sequence[View], Sequence[int], bytes], None]
GEMM_OFFSETS = struct.Struct("=5q")  # with the scalars after them, a gemm::Call


class GemmKernel(NamedTuple):
    name: str
    work_groups: bool
    barrier: str
    passes: tuple[Pass, ...]
    multiplies: bool


class Backend(Protocol):
    def describe(self, place: Any, options: Options) -> Device: ...

    def prepare(
        self, plan: ReductionPlan, packed: Packed, place: Any, options: Options
    ) -> Launch: ...

    def prepare_gemm(self, kernel: GemmKernel, place: Any, options: Options) -> GemmLaunch: ...


class KernelUnavailable(Exception):
    """A device cannot run a kernel, so the host has to. The message is the cause."""


def load_backend(name: str) -> Backend:
    return cast(Backend, import_module(f"{__name__}.{name}"))


def kernel_image(family: str, kernel: str) -> bytes:
    compressed = _native.image(f"{family}/{kernel}")
    if compressed is None:
        raise KernelUnavailable("this dpreduce was built host-only, without kernels")
    image = zlib.decompress(compressed)
    if family == "ptx":
        return image
    # The build split the words of SPIR-V into four planes of bytes.
    return np.frombuffer(image, np.uint8).reshape(4, -1).T.tobytes()
