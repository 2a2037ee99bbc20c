"""What a reduction's kernel is told besides its layout: a Scaling and an Output."""

import math
from typing import NamedTuple

import numpy as np

from dpreduce._core.dtypes import rounded
from dpreduce._kernels import structs
from dpreduce._kernels.operators import uses_fp64
from dpreduce._plans.reduce.rules import Rule, Typed


class Settings(NamedTuple):
    rule: Rule
    typed: Typed
    length: int
    parameter: float
    initial: np.ndarray | None  # of the result's type
    plane_length: int
    element_bytes: int
    keeps_state: bool

    def packed(self, origin: int = 0) -> dict[str, bytes]:
        return {"scaling": self._scaling(), "output": self._output(origin)}

    def _scaling(self) -> bytes:
        typed, divisor = self.typed, self.parameter
        if not typed.takes_parameter:
            divisor = self.length - divisor if self.length and self.length > divisor else math.nan
        real = "f8" if uses_fp64(typed.operator, typed.value) else "f4"
        return structs.SCALING.pack(
            divisor_bits=rounded(divisor, real).tobytes(),
            divide=self.rule.divides,
            root=self.rule.takes_root,
            variant=typed.variant,
        )

    def _output(self, origin: int) -> bytes:
        typed, initial = self.typed, self.initial
        parts = () if initial is None else (initial.real, initial.imag)
        return structs.OUTPUT.pack(
            initial_bits=b"".join(x.astype(typed.value).tobytes().ljust(8, b"\0") for x in parts),
            initial_weight_bits=rounded(typed.weight, typed.value).tobytes(),
            plane_length=self.plane_length,
            origin=origin,
            format=structs.pack_format(typed.written),
            has_initial=initial is not None,
            fields=typed.fields,
            element_bytes=self.element_bytes,
            keeps_state=self.keeps_state,
        )
