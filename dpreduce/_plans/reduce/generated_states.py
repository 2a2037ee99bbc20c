"""Merges and finishes the stored states of a generated operator, on the host."""

import functools
import math
from collections.abc import Mapping

from dpreduce._core.layout import Description
from dpreduce._kernels import expression as ex
from dpreduce._kernels.dispatch import Dispatch
from dpreduce._kernels.generated.monoid import Generated, Monoid, struct_layout
from dpreduce._kernels.loader import Loader
from dpreduce._monoids.combined import Following
from dpreduce._monoids.definition import Scaling
from dpreduce._monoids.named import DEFINITIONS
from dpreduce._plans.reduce import generating
from dpreduce._plans.reduce.generating import Numbers, Pass
from dpreduce._plans.reduce.rules import Rule
from dpreduce._plans.reduce.settings import Member, Settings
from dpreduce._plans.shared.computed import Computed


def _monoid(rule: Rule | None, operator: str, value: str, numbers: Numbers) -> Monoid:
    if rule and rule.written:
        return generating.written_monoid(*rule.written, numbers)
    return DEFINITIONS[operator](Scaling(value)).monoid


@functools.lru_cache(maxsize=256)
def state_bytes(rule: Rule | None, operator: str, value: str) -> int:
    return struct_layout(_monoid(rule, operator, value, Numbers()).codes)[1]


def merging(dispatch: Dispatch, rule: Rule | None, operator: str, value: str) -> Dispatch:
    monoid = Following(_monoid(rule, operator, value, numbers := Numbers()))
    return _with_steps(dispatch, Generated(monoid, (), (), (), ("merge",)), numbers)


def finishing(
    dispatch: Dispatch, call: Settings, count: int, arrays: Mapping[str, Description]
) -> Dispatch:
    """The arrays only give their names and types."""
    elements = dict(zip(arrays, Computed.of(arrays).operands, strict=True))
    shared = Pass(elements, ex.element(len(arrays), "i8").re, math.inf, Numbers())
    whole = generating.lowered([Member(call, {name: name for name in arrays})], shared)
    built = generating.built(whole, shared, is_stored=True).in_planes(call.typed, count)
    return _with_steps(dispatch, built.operator._replace(steps=("write",)), built.numbers)


def _with_steps(dispatch: Dispatch, operator: Generated, numbers: Numbers) -> Dispatch:
    loader = Loader((), (), 0, len(numbers), operator=operator)
    return dispatch._replace(shifts=(0, 0), loader=loader, words=tuple(numbers))
