"""What a reduction's kernel is told besides its layout: how to finish, and where to write."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import BYTE, dtype_of, rounded
from dpreduce._kernels import structs
from dpreduce._kernels.operators import OPERATORS, uses_fp64
from dpreduce._plans.reduce.rules import INDEX, Rule, Typed
from dpreduce._runtime.program import OUT, Buffer


class Settings(NamedTuple):
    rule: Rule
    typed: Typed
    length: int
    parameter: float
    initial: np.ndarray | None  # of the result's type
    plane_length: int = 0
    keeps_state: bool = False

    @property
    def divisor(self) -> float:
        if self.typed.takes_parameter:
            return self.parameter
        is_positive = self.length and self.length > self.parameter
        return self.length - self.parameter if is_positive else math.nan

    def packed(self, origin: int = 0) -> dict[str, bytes]:
        typed, initial = self.typed, self.initial
        real = "f8" if uses_fp64(typed.operator, typed.value) else "f4"
        scaling = structs.SCALING.pack(
            divisor_bits=rounded(self.divisor, real).tobytes(),
            divide=self.rule.divides,
            root=self.rule.takes_root,
            variant=typed.variant,
        )
        output = structs.OUTPUT.pack(
            initial_bits=b"" if initial is None else initial.real.astype(typed.value).tobytes(),
            plane_length=self.plane_length,
            origin=origin,
            format=structs.pack_format(typed.written),
            has_initial=initial is not None,
            fields=typed.fields,
            keeps_state=self.keeps_state,
        )
        return {"scaling": scaling, "output": output}


class Member(NamedTuple):
    """One reduction of a pass."""

    call: Settings
    roles: Mapping[str, str]  # for each of its own arrays, the name that the pass has for it

    @property
    def is_indexed(self) -> bool:
        return OPERATORS[self.call.typed.operator].indexed or INDEX in self.call.rule.further


def plane_length(results: int) -> int:
    return (results + 16) & -16  # whole multiples of 16 keep every plane aligned


def plane_starts(typed: Typed, results: int) -> list[int]:
    """In bytes. The end of the last plane follows them."""
    return list(accumulate((plane_length(results) * size_of(x) for x in typed.planes), initial=0))


def in_planes(typed: Typed, shape: tuple[int, ...]) -> Buffer:
    """The one allocation that holds several results of this shape."""
    *starts, end = plane_starts(typed, math.prod(shape))
    planes = ((at, dtype_of(x), shape) for at, x in zip(starts, typed.planes, strict=True))
    return Buffer(OUT, (end,), BYTE, planes=tuple(planes))
