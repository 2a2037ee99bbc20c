"""The types of a scan or a window, and the samples of a compiled operator's loader."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dpreduce._core.codes import is_float, is_inexact, size_of
from dpreduce._core.dtypes import dtype_of, name_of, on_device, rounded
from dpreduce._core.layout import Description
from dpreduce._kernels import expression as ex
from dpreduce._kernels import structs
from dpreduce._kernels.loader import Source
from dpreduce._kernels.operators import OPERATORS
from dpreduce._plans.reduce import rules, terms
from dpreduce._plans.reduce.kernel import with_samples
from dpreduce._plans.reduce.prepare import Joined, ReduceRequest
from dpreduce._plans.reduce.settings import Member, Settings
from dpreduce._plans.shared.computed import Computed

# A window gives these its integers as they are. Any other takes them as floats.
_EXACT = (
    "argmax",
    "argmin",
    "var",
    "std",
    "any",
    "all",
    "count",
    "count_nonzero",
    "skew",
    "kurtosis",
    "covariance",
    "correlation",
)


def members_of(
    request: ReduceRequest, arrays: Mapping[str, Description], fp64: bool, in_window: bool
) -> list[Member]:
    """Each writes the type of its result."""
    found = []
    for own, roles in request.joined or [Joined(request, tuple((x, x) for x in arrays))]:
        given = {role: arrays[name] for role, name in roles}
        as_floats = in_window and not own.rule.written
        if as_floats and own.dtype is not None and own.dtype.kind in "biu":
            raise TypeError(f"a window may give NaN, so dtype= cannot be {name_of(own.dtype)}")
        real, is_exact = on_device("f8", fp64), own.rule.name.endswith(_EXACT)
        if as_floats and given["a"].dtype.kind in "biu" and not is_exact:
            given["a"] = given["a"]._replace(dtype=dtype_of(real))
        ((call, _),) = own.members(given, fp64, counts=True)
        is_whole = not is_inexact(call.typed.result) or call.typed[:2] == ("sum", "u8")
        result = real if as_floats and is_whole else call.typed.result
        typed = call.typed._replace(written=result, result=result)
        found.append(Member(call._replace(typed=typed), dict(roles)))
    return found


class Compiled(NamedTuple):
    """One reduction, as a compiled kernel would do it."""

    call: Settings
    in_window: bool
    averages: bool = False  # the window divides a sum by its own count

    @classmethod
    def of(cls, call: Settings, in_window: bool) -> "Compiled":
        if in_window and call.typed.operator == "average" and call.typed.term is terms.value:
            return cls(call._replace(typed=call.typed._replace(operator="sum")), True, True)
        return cls(call, in_window)

    @property
    def can_write(self) -> bool:
        """Whether such a kernel can store the result's type."""
        value, result = self.call.typed.value, self.call.typed.result
        if not is_float(value):
            return result[0] in "iu"
        return (
            is_float(result)
            and (value, result) != ("f8", "f2")
            and size_of(result) <= size_of(value)
        )

    @property
    def is_plain(self) -> bool:
        typed = self.call.typed
        return self.call.initial is None and size_of(typed.written) == size_of(typed.value)

    def fields(self) -> dict[str, int | bytes]:
        call = self.call._replace(rule=rules.SUM) if self.averages else self.call
        operator, value = call.typed[:2]
        neutral = OPERATORS[operator].neutral if is_float(value) else 0
        return {
            "problem": structs.PROBLEM.pack(**call.packed()),
            "neutral_bits": rounded(neutral, value).tobytes(),
            "averages": self.averages,
        }

    def source(self, computed: Computed, roles: Sequence[str]) -> Source:
        typed, elements = self.call.typed, computed.operands
        row = OPERATORS[typed.operator]
        _, source = computed.walked(frozenset(computed.order), (), 1, indexed=False)
        source = with_samples(source, typed, row, typed.value, roles, elements)
        if not self.in_window:
            return source
        mask = terms.mask_of(roles, elements)
        present = terms.presence(elements, mask, row, skips_nan=self.call.rule.skips_nan)
        weight = ex.cast(present, typed.value) if present else ex.constant(1, typed.value)
        return source._replace(parts=(*source.parts, weight))
