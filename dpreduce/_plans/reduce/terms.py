"""What a reduction makes of its arrays at each position, before its operator sees it.

A sample is a value or a complex number, with a weight if the operator asks for one. `where=` and
the skipping of NaN put the operator's neutral value, and no weight, in an element's place.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dpreduce._core.codes import is_float
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.operators import Traits


class Sample(NamedTuple):
    value: Number
    weight: Number | None = None  # None for the call's usual one


# Takes an element of each array, in its own type, then the operator and the type it computes in.
Term = Callable[[Sequence[Number], Traits, str], Sample]


def _cast(x: Number, code: str) -> Number:
    return Number(*(ex.cast(part, code) for part in x.parts))


def _both_parts(x: Number) -> tuple[Expression, Expression]:
    return x.re, x.im or ex.constant(0, x.re.code)


def value(elements: Sequence[Number], operator: Traits, code: str) -> Sample:
    return Sample(_cast(elements[0], code))


def one(elements: Sequence[Number], operator: Traits, code: str) -> Sample:
    return Sample(Number(ex.constant(1, code)))


def nonzero(elements: Sequence[Number], operator: Traits, code: str) -> Sample:
    tests = (ex.cast(part, ex.BOOL) for part in elements[0].parts)
    return Sample(Number(ex.cast(functools.reduce(ex.bit_or, tests), code)))


def second(elements: Sequence[Number], operator: Traits, code: str) -> Sample:
    return Sample(_cast(elements[1], code))


def pair(elements: Sequence[Number], operator: Traits, code: str) -> Sample:
    """Two real numbers, in the places of a complex one's parts."""
    return Sample(Number(*(ex.cast(x.re, code) for x in elements[:2])))


def magnitude(elements: Sequence[Number], operator: Traits, code: str) -> Sample:
    return Sample(Number(ex.magnitude(_cast(elements[0], code))))


def product(
    elements: Sequence[Number], operator: Traits, code: str, *, conjugates: int | None = None
) -> Sample:
    """The second factor is also the weight."""
    x, y = (
        Number(z.re, ex.negate(z.im)) if z.im and number == conjugates else z
        for number, z in enumerate(_cast(z, code) for z in elements)
    )
    if not operator.complex:
        return Sample(Number(ex.multiply(x.re, y.re)), y)
    (a, b), (c, d) = _both_parts(x), _both_parts(y)
    re = ex.subtract(ex.multiply(a, c), ex.multiply(b, d))
    return Sample(Number(re, ex.add(ex.multiply(a, d), ex.multiply(b, c))), y)


inner_product = functools.partial(product, conjugates=0)
swapped_inner_product = functools.partial(product, conjugates=1)


def squared_distance(elements: Sequence[Number], operator: Traits, code: str) -> Sample:
    x, y = (_cast(z, code) for z in elements)
    pairs = zip(_both_parts(x), _both_parts(y), strict=True) if x.im or y.im else [(x.re, y.re)]
    gaps = [ex.subtract(*pair) for pair in pairs]
    return Sample(Number(functools.reduce(ex.add, (ex.multiply(gap, gap) for gap in gaps))))


def mask_of(names: Iterable[str], elements: Sequence[Number]) -> Expression | None:
    # where= is true for the elements that count, and a masked array's mask for the others.
    tests = [
        x.re if name == "mask" else ex.equal(ex.cast(x.re, "u1"), 0)
        for name, x in zip(names, elements, strict=True)
        if name.startswith("mask")
    ]
    return functools.reduce(ex.bit_and, tests) if tests else None


def presence(
    elements: Sequence[Number], mask: Expression | None, operator: Traits, *, skips_nan: bool
) -> Expression | None:
    """Whether an element counts. It is None if all do."""
    tested = [part for x in elements[: 1 + operator.paired] for part in x.parts if skips_nan]
    tests = [*filter(None, [mask]), *(ex.equal(x, x) for x in tested if is_float(x.code))]
    return functools.reduce(ex.bit_and, tests) if tests else None


def neutral_parts(
    operator: Traits, code: str, weight: Expression, neutral: float | None = None
) -> tuple[Expression, ...]:
    """The sample of an element that is left out: the neutral value, and no weight. With a `neutral`
    of the call's own, it keeps its weight."""
    if neutral is not None:
        return ex.constant(neutral, code), weight
    neutral = operator.neutral
    if not is_float(code):
        neutral = min(max(neutral, np.iinfo(code).min), np.iinfo(code).max)
    return ex.constant(neutral, code), *[ex.constant(0, code)] * (operator.parts - 1)


def parts_of(
    term: Term,
    elements: Sequence[Number],
    mask: Expression | None,
    operator: Traits,
    code: str,
    weight: Expression,
    *,
    skips_nan: bool,
    neutral: float | None = None,
) -> tuple[Expression, ...]:
    """The numbers in the operator's sample. `weight` is the usual one."""
    sample = term(elements, operator, code)
    numbers = [sample.value, sample.weight or Number(weight)][: 1 + operator.weighted]
    parts = tuple(part for x in numbers for part in _both_parts(x)[: 1 + operator.complex])
    if not (counts := presence(elements, mask, operator, skips_nan=skips_nan)):
        return parts
    pairs = zip(parts, neutral_parts(operator, code, weight, neutral), strict=True)
    return tuple(x if x is none else ex.select(counts, x, none) for x, none in pairs)
