"""A reduction whose elements come in parts. One pass leaves the states of each part, and a later
pass merges those and finishes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dpreduce._core.codes import size_of
from dpreduce._core.dtypes import dtype_of
from dpreduce._core.layout import Description, contiguous_strides
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Number
from dpreduce._kernels.generated.monoid import Generated, Result
from dpreduce._kernels.operators import MIXED_OPERATOR
from dpreduce._monoids.combined import OfStates
from dpreduce._plans.reduce import generated_kernel, generating
from dpreduce._plans.reduce.generating import Built, Numbers, Pass
from dpreduce._plans.reduce.prepare import ReduceRequest
from dpreduce._plans.reduce.rules import Rule, Typed
from dpreduce._plans.shared.computed import Computed
from dpreduce._runtime.program import Program, Site

INDEX = "index"  # the role of an operand that holds each element's index in the whole reduction


class Staged(NamedTuple):
    """Unless it takes states, its operands are those of the request, and then perhaps an INDEX.
    Otherwise they are the fields of the states."""

    request: ReduceRequest
    codes: tuple[tuple[str, str], ...]  # the role and the type of each of the request's operands
    shape: tuple[int, ...]  # of those operands, in all the parts together
    axes: frozenset[int]
    fp64: bool
    takes_states: bool = False
    leaves_states: bool = False

    @property
    def rule(self) -> Rule:
        return self.request.rule

    @property
    def length(self) -> int:
        return math.prod(self.shape[d] for d in self.axes)

    @property
    def index_code(self) -> str:
        return "i4" if self.length < (1 << 31) - 1 else "i8"

    @property
    def is_indexed(self) -> bool:
        return any(x.is_indexed for x in self.request.members(self._arrays, self.fp64))

    @property
    def typed(self) -> Typed:
        if not self.leaves_states:
            return self.request.checked(self._arrays, None, self.fp64)[0]
        return Typed(MIXED_OPERATOR, "u4", "u1", "u1", planes=self.state_codes, fields=1)

    @property
    def state_codes(self) -> tuple[str, ...]:
        return self._whole().operator.monoid.codes

    @property
    def can_take_states(self) -> bool:
        """Whether a kernel has room for samples that are whole states."""
        fields = [ex.element(k, code) for k, code in enumerate(self.state_codes)]
        return self._of_states(fields).fits(with_results=False)

    def built(self, operands: Mapping[str, Number]) -> Built:
        if self.takes_states:
            found = self._of_states(list(operands.values()))
        else:
            found, stand_ins = self._whole(), self._stand_ins
            given = {
                leaf: part
                for role, x in operands.items()
                for leaf, part in zip(stand_ins[role].parts, x.parts, strict=True)
            }
            found = found._replace(parts=ex.substituted(found.parts, given))
        if self.leaves_states:
            return found._replace(operator=_with_state_as_result(found.operator))
        return found

    def prepare(
        self,
        site: Site,
        inputs: Mapping[str, Description],
        out: None,
        overlaps: bool,
        computed: Computed | None = None,
    ) -> Program:
        """Its one launch writes OUT."""
        computed = computed or Computed.of(inputs)
        built = self.built(dict(zip(inputs, computed.operands, strict=True)))
        typed = self.typed
        kept = [size for d, size in enumerate(computed.shape) if d not in self.axes]
        steps = contiguous_strides(kept, 1 if typed.fields else size_of(typed.written))
        plan, launch, scratch = generated_kernel.launching(
            site, site.device(tuned=True), typed, built, computed, self.axes, steps
        )
        return Program(plan, (launch,) if launch else (), (), scratch)

    @property
    def _arrays(self) -> dict[str, Description]:
        strides = (0,) * len(self.shape)
        return {role: Description(dtype_of(x), self.shape, strides, 0) for role, x in self.codes}

    @property
    def _stand_ins(self) -> dict[str, Number]:
        roles = (*self.codes, (INDEX, self.index_code))
        return {role: ex.element(k, code) for k, (role, code) in enumerate(roles)}

    def _whole(self) -> Built:
        """The request's own operator. It is made for stand-ins, so that every stage finds the same
        fields in its state, whatever the operands are."""
        elements = self._stand_ins
        shared = Pass(elements, elements[INDEX].re, self.length, Numbers())
        members = self.request.members(self._arrays, self.fp64, length=self.length)
        return generating.built(generating.lowered(members, shared), shared)

    def _of_states(self, fields: Sequence[Number]) -> Built:
        whole = self._whole()
        monoid = whole.operator.monoid
        operator = whole.operator._replace(monoid=OfStates(monoid), sample=monoid.codes)
        return whole._replace(operator=operator, parts=tuple(x.re for x in fields))


def _with_state_as_result(operator: Generated) -> Generated:
    zero = ex.constant(0, "i8")
    return operator._replace(
        results=tuple(Result((x,), zero, size_of(x.code)) for x in operator.early)
    )
