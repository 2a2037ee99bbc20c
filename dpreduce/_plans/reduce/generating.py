"""Makes one generated operator of the reductions that share a pass, for any family's kernel."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import is_float, is_inexact, part_of, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import computed_as, converted, encoded
from dpreduce._kernels.catalogue import GENERATED_WORDS
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.generated.monoid import (
    EARLY,
    PART,
    Generated,
    Monoid,
    Result,
    Sample,
    State,
    depended_on,
    leaves,
    struct_layout,
)
from dpreduce._kernels.generated.words import GPU_WORD, as_words, word_count
from dpreduce._kernels.loader import VECTOR_BYTES, Source
from dpreduce._kernels.operators import OPERATORS
from dpreduce._kernels.structs import MOST_NUMBERS, MOST_PLANES, MOST_STATE_BYTES
from dpreduce._monoids.arithmetic import one_if
from dpreduce._monoids.combined import Mixed, Trimmed, Written, cut
from dpreduce._monoids.definition import Scaling
from dpreduce._monoids.named import DEFINITIONS
from dpreduce._monoids.sums import Integer
from dpreduce._plans.reduce import terms
from dpreduce._plans.reduce.fields import FIELDS
from dpreduce._plans.reduce.rules import INDEX, Typed
from dpreduce._plans.reduce.settings import Member, Settings, plane_starts


class Numbers(list[int]):
    """The bits of a loader's parameters."""

    def __init__(self) -> None:
        self.known: dict[tuple[int, str], Expression] = {}

    def __call__(self, number: float, code: str) -> Expression:
        return self.of_bits(ex.bits_of(number, code), code)

    def of_bits(self, bits: int, code: str) -> Expression:
        if len(self) == MOST_NUMBERS:
            return Expression("constant", code, detail=bits)
        if (bits, code) not in self.known:
            self.known[bits, code] = ex.parameter(len(self), code)
            self.append(bits)
        return self.known[bits, code]


class Lowered(NamedTuple):
    """An operator with its loader's side."""

    monoid: Monoid
    parts: Sample  # over the elements
    neutral: Sample  # the same parts for an element that is left out
    view: Callable[[Sample], Sample]
    finish: Callable[[State], Sequence[tuple[str, Number]]]  # each result, with its array's type
    counts: bool = False  # as in a Definition


class Pass(NamedTuple):
    """What the members of a pass have in common."""

    elements: Mapping[str, Number]  # of each array, by its name
    position: Expression  # of the element in its slice, if a member needs that
    longest: float  # the most elements behind a result. It is infinite if the states are kept
    numbers: Numbers
    min_count: int | None = None  # of a window
    is_tree: bool = False  # as in a Scaling


def scaling_of(call: Settings, numbers: Numbers, longest: float) -> Scaling:
    typed, rule = call.typed, call.rule
    fields = tuple(name for k, name in enumerate(FIELDS) if typed.fields >> k & 1)
    return Scaling(
        typed.value,
        numbers,
        call.divisor,
        rule.divides,
        rule.takes_root,
        typed.variant,
        fields,
        longest,
    )


def written_monoid(monoid: Written, words: Sequence[int], numbers: Numbers) -> Written:
    """With parameters in place of the scalars that stand for these numbers."""
    scalars = (x for x in ex.in_order(monoid.merge) if x.operation == "scalar")
    given = {x: numbers.of_bits(words[x.detail], x.code) for x in scalars}
    merge = ex.substituted(monoid.merge, given)
    return Written(monoid.start, merge, monoid.commutes, monoid.skips_empty)


def lowered(members: Sequence[Member], shared: Pass) -> Lowered:
    return _mixed([_of_member(member, shared) for member in members])


def _of_member(member: Member, shared: Pass) -> Lowered:
    (rule, typed, *_), row = member.call, OPERATORS[member.call.typed.operator]
    own = {role: shared.elements[name] for role, name in member.roles.items()}
    operands = [x for role, x in own.items() if not role.startswith("mask")]
    mask = terms.mask_of(own, list(own.values()))
    if rule.written:
        found = _of_written(member.call, operands, mask, shared.numbers)
    else:
        further = (
            shared.position if x == INDEX else shared.numbers(member.call.parameter, typed.value)
            for x in rule.further
        )
        found = _of_named(member.call, [*operands, *map(Number, further)], mask, shared)
    if shared.min_count is None:
        return found
    present = terms.presence(operands, mask, row, skips_nan=rule.skips_nan)
    code = typed.value if is_float(typed.value) else "u4"
    weight = one_if(present, code) if present else ex.constant(1, code)
    return _counted(found, weight, shared.numbers(shared.min_count, "u4"))


def _of_named(
    call: Settings, operands: Sequence[Number], mask: Expression | None, shared: Pass
) -> Lowered:
    typed, row, code = call.typed, OPERATORS[call.typed.operator], call.typed.value
    monoid, finish, view, counts = DEFINITIONS[typed.operator](
        scaling_of(call, shared.numbers, shared.longest)._replace(is_tree=shared.is_tree)
    )
    is_usual = abs(typed.weight) == 1
    weight = ex.constant(typed.weight, code) if is_usual else shared.numbers(typed.weight, code)
    parts = terms.parts_of(
        typed.term,
        operands,
        mask,
        row,
        code,
        weight,
        skips_nan=typed.skips_nan,
        neutral=typed.neutral,
    )
    neutral = terms.neutral_parts(row, code, weight, typed.neutral)
    if row.indexed:
        parts += (shared.position,)
        neutral += (ex.constant(np.iinfo(shared.position.code).max, shared.position.code),)

    def results(state: State) -> list[tuple[str, Number]]:
        if call.initial is not None:
            state = monoid.absorbed(state, [view(_initial(call, weight, shared))])
        written = part_of(typed.written) if typed.parts_apart else typed.written
        return list(zip(typed.planes or (written,), finish(state), strict=False))

    return Lowered(monoid, parts, neutral, view, results, counts)


def _initial(call: Settings, weight: Expression, shared: Pass) -> Sample:
    assert call.initial is not None
    row, code = OPERATORS[call.typed.operator], call.typed.value
    given = (call.initial.real, call.initial.imag)[: 1 + row.complex]
    parts = [shared.numbers(x.astype(code).item(), code) for x in given]
    parts += (weight, ex.constant(0, code))[: len(parts) * row.weighted]
    return *parts, *[ex.constant(0, "i8")] * row.indexed


def _of_written(
    call: Settings, operands: Sequence[Number], mask: Expression | None, numbers: Numbers
) -> Lowered:
    assert call.rule.written
    monoid, codes = (
        written_monoid(*call.rule.written, numbers),
        call.typed.planes or (call.typed.written,),
    )
    given = zip(chain(*(x.parts for x in operands)), monoid.start, strict=True)
    parts = tuple(
        ex.select(mask, ex.cast(x, none.code), none) if mask else ex.cast(x, none.code)
        for x, none in given
    )

    def results(state: State) -> list[tuple[str, Number]]:
        fields = cut(state, [len(x.parts) for x in operands])
        return [(code, Number(*x)) for code, x in zip(codes, fields, strict=True)]

    return Lowered(monoid, parts, monoid.start, tuple, results)


def _counted(inner: Lowered, weight: Expression, min_count: Expression) -> Lowered:
    """For a window. Too few elements give NaN, or the result of none if the type has no NaN.
    The count that this adds is trimmed away if the operator has its own."""
    size = len(inner.monoid.identity)

    def results(state: State) -> list[tuple[str, Number]]:
        count = state[0] if inner.counts else state[size]
        found, enough = [], count >= ex.cast(min_count, count.code)
        empty = inner.finish(inner.monoid.identity)
        for (code, x), (_, none) in zip(inner.finish(state[:size]), empty, strict=True):
            x = converted(x, code)
            lacking: Sequence[ex.Operand] = (math.nan, math.nan)
            lacking = lacking if is_inexact(code) else converted(none, code).parts
            parts = (ex.select(enough, *pair) for pair in zip(x.parts, lacking, strict=False))
            found.append((code, Number(*parts)))
        return found

    def view(parts: Sample) -> Sample:
        return *inner.view(parts[:-1]), one_if(ex.differ(parts[-1], 0), "u4")

    monoid = Mixed((inner.monoid, Integer("u4")), (len(inner.view(inner.parts)), 1))
    neutral = *inner.neutral, ex.constant(0, weight.code)
    return Lowered(monoid, (*inner.parts, weight), neutral, view, results)


def _mixed(members: Sequence[Lowered]) -> Lowered:
    """Members that do the same to the same samples, as a sum and a mean do, share a state."""
    if len(members) == 1:
        return members[0]
    keys: list[Hashable] = [(x.monoid, x.view(x.parts)) for x in members]
    distinct = dict(zip(keys, members, strict=True))
    own = list(distinct.values())
    monoid = Mixed(tuple(x.monoid for x in own), tuple(len(x.view(x.parts)) for x in own))

    def view(parts: Sample) -> Sample:
        pieces = cut(parts, [len(x.parts) for x in own])
        return tuple(chain(*(x.view(piece) for x, piece in zip(own, pieces, strict=True))))

    def results(state: State) -> list[tuple[str, Number]]:
        states = dict(zip(distinct, monoid.states(state), strict=True))
        return [y for key, x in zip(keys, members, strict=True) for y in x.finish(states[key])]

    parts, neutral = (tuple(chain(*x)) for x in zip(*(x[1:3] for x in own), strict=True))
    return Lowered(monoid, parts, neutral, view, results)


class Built(NamedTuple):
    """A generated operator that has yet to learn its kernel and the places of its results."""

    operator: Generated  # each result's scale is the size of its elements
    parts: Sample  # that the loader gives
    numbers: Numbers

    @property
    def state_bytes(self) -> int:
        return struct_layout(self.operator.monoid.codes)[1]

    def words(self, *, with_results: bool) -> int:
        """That a GPU's kernel needs for each state, sample and result."""
        held = self.operator.monoid.codes, self.operator.sample, self._result_codes(with_results)
        return max(map(word_count, held))

    def unit(self, *, with_results: bool) -> int:
        """The bytes of a CPU's word."""
        return max([4, *map(size_of, (*self.operator.sample, *self._result_codes(with_results)))])

    def fits(self, *, with_results: bool) -> bool:
        planes = max(len(self.parts), len(self._result_codes(with_results)))
        return (
            self.state_bytes <= MOST_STATE_BYTES
            and planes <= MOST_PLANES
            and self.words(with_results=with_results) <= GENERATED_WORDS[-1]
        )

    def _result_codes(self, wanted: bool) -> list[str]:
        return [x.code for x in self.operator.result_parts] if wanted else []

    def in_planes(self, typed: Typed, count: int, origin: int = 0) -> "Built":
        """Each plane has so many results, of which the first place is `origin`. Places count the
        results if the planes differ in type, and otherwise bytes."""
        return self.placed(
            plane_starts(typed, count)[:-1] or [0], origin, in_bytes=not typed.fields
        )

    def placed(self, starts: Sequence[int], origin: int = 0, *, in_bytes: bool = False) -> "Built":
        results = tuple(
            x._replace(
                offset=self.numbers(at, "i8") if (at := start + origin * x.scale) else x.offset,
                scale=1 if in_bytes else x.scale,
            )
            for x, start in zip(self.operator.results, starts, strict=True)
        )
        return self._replace(operator=self.operator._replace(results=results))

    def on_cpu(
        self, source: Source, unit: int, steps: str, *, in_vectors: bool = True, lookahead: int = 0
    ) -> Source:
        lanes = VECTOR_BYTES // unit if in_vectors else 1
        operator = self.operator._replace(
            steps=tuple(steps.split()), lanes=lanes, lookahead=lookahead
        )
        return self._in(source, operator, f"u{unit}")

    def on_gpu(self, source: Source, words: int, batch: int = 0) -> Source:
        return self._in(source, self.operator._replace(words=words, batch=batch), GPU_WORD)

    def _in(self, source: Source, operator: Generated, word: str) -> Source:
        parts = as_words(self.parts, word)
        return source._replace(parts=parts, parameters=tuple(self.numbers), operator=operator)


def word_class(words: int) -> int:
    return next(x for x in GENERATED_WORDS if x >= words)


def built(
    whole: Lowered,
    shared: Pass,
    *,
    keeps_states: bool = False,
    is_stored: bool = False,
    wanted: Sequence[int] = (),
) -> Built:
    """The results are the states themselves if it keeps them. Such states, and those that have
    been stored, have all their fields. `wanted` picks some of the results."""
    loaded: dict[tuple[Expression, Expression], Expression] = {}
    given = []
    for x, none in zip(whole.parts, whole.neutral, strict=True):
        # Beyond the ends of its axis, a window's kernel has to change every part.
        if shared.min_count is not None or any(y.operation == "element" for y in ex.in_order([x])):
            x = loaded.setdefault((x, none), Expression(PART, x.code, detail=(len(loaded),)))
        given.append(x)
    state = leaves(EARLY, whole.monoid.codes)
    stored = [_as_stored(*x) for x in ([] if keeps_states else whole.finish(state))]
    stored = [stored[k] for k in wanted] or stored
    needed = range(len(state)) if keeps_states or is_stored else depended_on(chain(*stored), EARLY)
    monoid = Trimmed.of(whole.monoid, whole.view(tuple(given)), frozenset(needed))
    own = dict(zip(state, monoid.filled(leaves(EARLY, monoid.codes)), strict=True))
    zero = ex.constant(0, "i8")
    results = [
        Result(ex.substituted(x, own), zero, len(x) * size_of(x[0].code)) for x in stored
    ] or _as_struct(state)
    sources = {leaf: pair for pair, leaf in loaded.items()}
    # A loader has at least one part, even for a count of all the elements.
    parts, neutral = zip(
        *([sources[x] for x in monoid.parts] or [(_NOTHING, _NOTHING)]), strict=True
    )
    neutral = () if shared.min_count is None else neutral
    operator = Generated(monoid, tuple(x.code for x in parts), neutral, tuple(results))
    return Built(operator, parts, shared.numbers)


_NOTHING = ex.constant(0, "u4")


def _as_stored(code: str, x: Number) -> tuple[Expression, ...]:
    is_exact = code == computed_as(code) == x.re.code and not x.im
    return encoded(x if is_exact else converted(x, code), code)


def _as_struct(state: State) -> list[Result]:
    """The fields, and zeros for the padding, since these bytes may go into a pickle."""
    offsets, size = struct_layout(tuple(x.code for x in state))
    found = [Result((x,), ex.constant(at, "i8"), 1) for x, at in zip(state, offsets, strict=True)]
    taken = {at + k for x, at in zip(state, offsets, strict=True) for k in range(size_of(x.code))}
    padding = (at for at in range(size) if at not in taken)
    return found + [Result((ex.constant(0, "u1"),), ex.constant(at, "i8"), 1) for at in padding]
