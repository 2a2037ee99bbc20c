"""An Operator's `merge` as it was recorded, and the rule that a reduction makes of that."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays import GLANCES
from dpreduce._core.codes import COMPLEX, is_float, is_inexact
from dpreduce._core.dtypes import dtype_of, name_of, rounded
from dpreduce._functions.operands import as_tuple, codes_of
from dpreduce._graph import operations
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import HALVES, computed_as
from dpreduce._kernels.expression import BOOL, Number
from dpreduce._kernels.generated.monoid import EARLY, LATE, leaves, struct_layout
from dpreduce._kernels.operators import WRITTEN
from dpreduce._monoids.combined import Written, cut
from dpreduce._plans.reduce import states
from dpreduce._plans.reduce.rules import Given, Rule, Typed

MOST_NUMBERS = 16  # in a state, where a complex one counts twice
NUMBER = "number"
# The operation's name, its result's type, its step's detail and the places of its operands. Those
# count through the earlier state's fields, the later one's, and then the steps. A number's detail
# is the place of its first word.
Step = tuple[str, str, Any, tuple[int, ...]]


class Formula(NamedTuple):
    """It is plain data, and a pickle of an Accumulator holds it as such."""

    codes: tuple[str, ...]  # of the fields
    identity: tuple[str, ...]  # as text, since NaN differs from itself and -0.0 equals 0.0
    is_tuple: bool
    is_commutative: bool
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    words: tuple[int, ...]  # the bits of its numbers

    @property
    def fields(self) -> int:
        return len(self.codes)

    def mirrored(self) -> "Formula":
        """With its two states swapped, for a kernel that meets the later elements first."""
        if self.is_commutative:
            return self
        both = 2 * self.fields

        def swapped(places: tuple[int, ...]) -> tuple[int, ...]:
            return tuple([(k + self.fields) % both if k < both else k for k in places])

        steps = tuple([(*step[:3], swapped(step[3])) for step in self.steps])
        return self._replace(steps=steps, outputs=swapped(self.outputs))

    def recorded(self, codes: tuple[str, ...]) -> "Formula":
        if codes != self.codes:
            now, before = (
                ", ".join(name_of(dtype_of(x)) for x in own) for own in (codes, self.codes)
            )
            raise TypeError(f"these arrays hold {now}, and earlier data {before}")
        return self


class Activated(NamedTuple):
    """The activation of a product, as it was recorded. Its one field is the value that it gets."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    codes: tuple[str, ...]  # of the outputs
    words: tuple[int, ...]
    is_tuple: bool


class Recordable(ABC):
    """`dpreduce.Operator`, to the layers below the recorder."""

    fields: int
    is_tuple: bool

    @abstractmethod
    def recorded(self, codes: tuple[str, ...]) -> Formula:
        """Calls `merge` on states of these types."""


GLANCES[Formula] = None  # it may be an argument of a repeated call
OPERATORS = Formula, Recordable


def arrays_of(operator: Formula | Recordable, x: Any) -> tuple[Any, ...]:
    """If the state is one number, a tuple is one array-like, as it is for any other reduction."""
    return as_tuple(x, operator.fields, "this Operator") if operator.is_tuple else (x,)


def recorded_for(operator: Any, x: Any) -> Formula:
    if not isinstance(operator, OPERATORS):
        raise TypeError(f"the operator must be a dpreduce.Operator, not {type(operator).__name__}")
    return operator.recorded(codes_of(arrays_of(operator, x)))


@functools.lru_cache(maxsize=256)
def rule_of(formula: Formula) -> Rule:
    """It raises unless the identity is one."""
    codes = formula.codes
    held = [["u1" if x == BOOL else computed_as(x)] * (1 + (x in COMPLEX)) for x in codes]
    if (count := sum(map(len, held))) > MOST_NUMBERS:
        raise ValueError(f"a state holds at most {MOST_NUMBERS} real numbers, and this one {count}")
    identity = list(chain(*map(_identity_parts, formula.identity, codes)))
    start = tuple(map(ex.constant, identity, chain(*held)))
    merge = _lowered(formula, held)
    rule = _rule(formula, Written(start, merge, formula.is_commutative))
    if _check_identity(rule, formula, identity):
        return rule
    return _rule(formula, Written(start, merge, formula.is_commutative, skips_empty=True))


def _rule(formula: Formula, monoid: Written) -> Rule:
    types = functools.partial(_types, formula.codes)
    return Rule("reduce", types, WRITTEN, written=(monoid, formula.words))


def _types(codes: tuple[str, ...], operator: str, given: Given) -> Typed:
    if len(codes) == 1:
        return Typed(operator, "u4", codes[0], codes[0])
    return Typed(operator, "u4", "u1", "u1", planes=codes, fields=1)


def _identity_parts(text: str, code: str) -> list[Any]:
    """An infinity stands for the end of an integer type's range."""
    number: Any = int(text) if text.lstrip("-").isdigit() else complex(text)
    name = name_of(dtype_of(code))
    if number.imag and code not in COMPLEX:
        raise TypeError(f"the identity has the complex number {text} for a field of {name}")
    if is_inexact(code):
        value = rounded(number if code in COMPLEX else number.real, code)
        return [value.real, value.imag][: 1 + (code in COMPLEX)]
    low, high = (0, 1) if code == BOOL else (np.iinfo(code).min, np.iinfo(code).max)
    whole = {math.inf: high, -math.inf: low}.get(number.real, number.real)
    if whole % 1 != 0 or not low <= whole <= high:
        raise ValueError(f"the identity has {text} for a field of {name}, which cannot hold that")
    return [int(whole)]


def _lowered(formula: Formula, held: Sequence[Sequence[str]]) -> tuple[ex.Expression, ...]:
    values: list[tuple[str, Number]] = []
    for side in EARLY, LATE:
        fields = cut(leaves(side, chain(*held)), list(map(len, held)))
        for code, parts in zip(formula.codes, fields, strict=True):
            values.append(
                (code, Number(ex.cast(parts[0], BOOL)) if code == BOOL else Number(*parts))
            )
    for operation, code, detail, operands in formula.steps:
        if operation == NUMBER:
            words = range(detail, detail + 1 + (code in COMPLEX))
            number = Number(*(ex.scalar(k, computed_as(code)) for k in words))
        else:
            number = operations.lowered(operation, detail, code, [values[k] for k in operands])
        values.append((code, number))
    parts = tuple(chain(*(values[k][1].parts for k in formula.outputs)))
    return tuple(map(ex.cast, parts, chain(*held)))


def _check_identity(rule: Rule, formula: Formula, identity: Sequence[Any]) -> bool:
    """Merges the identity with samples on either side, by the compiled formula itself. One sample
    has to stay as it is, since the operator need not be defined for them all. Returns whether all
    the usual ones do, and the identity too. If not, kernels have to keep it out of the formula."""
    assert rule.written
    codes = rule.written[0].codes
    is_flag = [x == BOOL for x in formula.codes for _ in range(1 + (x in COMPLEX))]
    # A field that equals the identity's would prove nothing.
    small = [
        0.75 - k / 64 if is_float(code) else int(identity[k] != 1) for k, code in enumerate(codes)
    ]
    large = [small[k] if flag else 4 + k for k, flag in enumerate(is_flag)]
    # In a compensated sum, every second field is the rounding error of the one before.
    uneven = [x * 2.0**-70 if k % 2 and is_float(codes[k]) else x for k, x in enumerate(small)]
    usual: list[Sequence[float]] = [small, large, uneven]
    # A negative identity, such as the index -1, says that the data lie above it.
    is_signed = len(codes) == 1 and codes[0][0] != "u" and not identity[0] < 0
    samples = [*usual, [-3]] if is_signed else usual
    nothing = [identity] * len(samples)
    merged = _merged(rule, [*nothing, *samples, identity], [*samples, *nothing, identity])
    tolerance = 0.05 if set(HALVES) & set(formula.codes) else 1e-4

    def is_close(found: Sequence[Any], wanted: Sequence[Any]) -> bool:
        return np.allclose(
            np.array(found, float), np.array(wanted, float), tolerance, 0, equal_nan=True
        )

    outcomes = [(x, merged[k], merged[k + len(samples)]) for k, x in enumerate(samples)]
    failures = [(x, y) for x, *sides in outcomes for y in sides if not is_close(y, x)]
    kept = [x for x in usual if all(x is not failed for failed, _ in failures)]
    # A magnitude may change a negative sample. A maximum that starts from zero loses it.
    lost = [(x, y) for x, y in failures if x[0] < 0 and is_close(y, identity)]
    if not kept or lost:
        sample, found = (", ".join(f"{x:g}" for x in own) for own in (lost or failures)[0])
        raise ValueError(
            f"the identity ({', '.join(formula.identity)}) must leave a state as it is, on either "
            f"side, but merge makes ({found}) of it and ({sample})"
        )
    twice = np.array(merged[-1], float)
    return kept == usual and np.array_equal(twice, np.array(identity, float), equal_nan=True)


def _merged(rule: Rule, early: Sequence[Any], late: Sequence[Any]) -> list[tuple[Any, ...]]:
    assert rule.written
    offsets, size = struct_layout(codes := rule.written[0].codes)
    names = list(map(str, offsets))
    struct = np.dtype({"names": names, "formats": codes, "offsets": offsets, "itemsize": size})
    first, second = (
        states.States(WRITTEN, "", "u4", np.array(list(map(tuple, side)), struct).view("u1"))
        for side in (early, late)
    )
    found: list[tuple[Any, ...]] = states.merged(first, second, 0, rule).data.view(struct).tolist()
    return found
