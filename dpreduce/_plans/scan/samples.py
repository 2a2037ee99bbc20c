"""The types of a scan or a window, and the samples that its loader makes."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import is_float, is_inexact, part_of, size_of
from dpreduce._core.dtypes import dtype_of, name_of, on_device, rounded
from dpreduce._core.layout import Description
from dpreduce._kernels import expression as ex
from dpreduce._kernels import structs
from dpreduce._kernels.loader import Source
from dpreduce._kernels.operators import OPERATORS
from dpreduce._plans.reduce import rules, terms
from dpreduce._plans.reduce.kernel import mask_of, with_samples
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.reduce.rules import Typed
from dpreduce._plans.reduce.settings import Settings
from dpreduce._plans.shared.computed import Computed
from dpreduce._plans.shared.counting import counting_types

# A window gives these its integers as they are. Any other takes them as floats.
_EXACT = ("argmax", "argmin", "var", "std", "any", "all", "count", "count_nonzero")


class Samples(NamedTuple):
    request: ReduceRequest
    typed: Typed
    initial: np.ndarray | None
    in_window: bool = False
    averages: bool = False  # the window divides a sum by its own count

    @classmethod
    def of(
        cls, request: ReduceRequest, arrays: Mapping[str, Description], fp64: bool, in_window: bool
    ) -> "Samples":
        if not in_window:
            return cls(request, *counting_types(request, arrays, fp64))
        real, first = on_device("f8", fp64), arrays["a"]
        if request.dtype is not None and request.dtype.kind in "biu":
            raise TypeError(f"a window may give NaN, so dtype= cannot be {name_of(request.dtype)}")
        if first.dtype.kind in "biu" and not request.rule.name.endswith(_EXACT):
            arrays = {**arrays, "a": first._replace(dtype=dtype_of(real))}
        typed, initial = counting_types(request, arrays, fp64)
        if not is_inexact(typed.written):
            typed = typed._replace(written="i8", result=real)
        if typed.operator == "average" and typed.term is terms.value:
            return cls(request, typed._replace(operator="sum"), initial, True, True)
        return cls(request, typed, initial, True)

    @property
    def gives_integers(self) -> bool:
        """As a window, which marks too few elements with -1."""
        return self.in_window and not is_inexact(self.typed.written)

    @property
    def is_plain(self) -> bool:
        typed = self.typed
        is_double = not is_float(typed.value) or typed.operator.endswith(
            ("argmax", "argmin", "position")
        )
        own_bytes = 8 if is_double else size_of(typed.value)
        return self.initial is None and size_of(part_of(typed.written)) == own_bytes

    def fields(self) -> dict[str, int | bytes]:
        typed, rule = self.typed, rules.SUM if self.averages else self.request.rule
        settings = Settings(rule, typed, 0, self.request.parameter, self.initial, 0, 0, False)
        neutral = OPERATORS[typed.operator].neutral if is_float(typed.value) else 0
        return {
            "problem": structs.PROBLEM.pack(**settings.packed()),
            "neutral_bits": rounded(neutral, typed.value).tobytes(),
            "averages": self.averages,
        }

    def source(self, computed: Computed, names: list[str]) -> Source:
        typed, elements = self.typed, computed.operands
        _, source = computed.walked(frozenset(computed.order), (), 1, indexed=False)
        source = with_samples(
            source, typed, OPERATORS[typed.operator], typed.value, names, elements
        )
        if not self.in_window:
            return source
        tests = [ex.equal(x, x) for x in elements[0].parts if self.request.rule.skips_nan]
        tests += filter(None, [mask_of(names, elements)])
        present = ex.cast(functools.reduce(ex.bit_and, tests), typed.value) if tests else None
        return source._replace(parts=(*source.parts, present or ex.constant(1, typed.value)))
