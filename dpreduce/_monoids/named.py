"""The operator behind each name of `_kernels/operators.py`, and how its results are made."""

import functools
import math
from collections.abc import Callable

from dpreduce._core.codes import is_float, size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.generated.monoid import Monoid, Sample, State
from dpreduce._kernels.operators import CORRELATES, EXCESS, FOURTH, UNBIASED
from dpreduce._monoids import extremes
from dpreduce._monoids.arithmetic import (
    Binade,
    chosen,
    degrees_of_freedom,
    is_nan,
    one_if,
)
from dpreduce._monoids.combined import Mixed
from dpreduce._monoids.definition import Definition, Scaling, with_weight, without_nan
from dpreduce._monoids.extremes import ComplexLargest, Extreme, Position
from dpreduce._monoids.moments import PAIRS, POWERS, SQUARES, Moments, Products
from dpreduce._monoids.norms import Hypot, LogSumExp, PowerNorm
from dpreduce._monoids.recurrences import Affine, Fading
from dpreduce._monoids.statistics import census, summary
from dpreduce._monoids.sums import (
    ComplexProduct,
    Integer,
    PlainSums,
    Product,
    Sums,
    product_of,
    totals,
)

FEW_TERMS = 64  # a plain sum of so many loses only a few units in the last place


def _one(monoid: Monoid, finish: Callable[[State], Expression]) -> Definition:
    return Definition(monoid, lambda state: [Number(finish(state))])


def _sum(call: Scaling, parts: int = 1) -> Definition:
    if not is_float(call.value):
        return _one(Integer(call.value), lambda state: state[0])

    def finish(state: State) -> list[Number]:
        sums = state if call.is_tree else (x.value for x in totals(state))
        return [Number(*(x / call.divisor_as() if call.divides else x for x in sums))]

    return Definition((PlainSums if call.is_tree else Sums)(call.value, parts), finish)


def _average(call: Scaling) -> Definition:
    def finish(state: State) -> list[Number]:
        total, weight = (x.value for x in totals(state))
        if call.divides:
            total /= degrees_of_freedom(weight, call.divisor_as()) if call.divisor else weight
        return [Number(call.rooted(total)), Number(weight)]

    return Definition(Sums(call.value, 2), finish)


def _complex_average(call: Scaling) -> Definition:
    def finish(state: State) -> list[Number]:
        a, b, c, d = (x.value for x in totals(state))
        scale = Binade.of(ex.at_least(ex.absolute(c), ex.absolute(d))).inverse
        (p, q), (r, s) = (a * scale, b * scale), (c * scale, d * scale)
        turned = (x / (r * r + s * s) for x in (p * r + q * s, q * r - p * s))
        # A real divisor keeps an infinite part out of the other one.
        quotient = chosen(ex.equal(d, 0), (a / c, b / c), tuple(turned))
        return [Number(*quotient) if call.divides else Number(a, b), Number(c, d)]

    return Definition(Sums(call.value, 4), finish)


def _product(call: Scaling) -> Definition:
    if not is_float(call.value):
        return _one(Integer(call.value, "multiply"), lambda state: state[0])
    return Definition(Product(call.value), lambda state: [product_of(state)])


def _extreme(largest: bool, nan: str, call: Scaling) -> Definition:
    return _one(Extreme(call.value, largest, nan), lambda state: state[0])


def _position(largest: bool, nan: str, call: Scaling) -> Definition:
    def finish(state: State) -> Expression:
        return ex.select(is_nan(state[0]), -1, state[1]) if nan == extremes.NAN_LOSES else state[1]

    return _one(Position(Extreme(call.value, largest, nan)), finish)


def _range(call: Scaling) -> Definition:
    """One NaN is enough to make the difference NaN, so only one end looks for it. A sample may have
    a weight, which is zero if it is left out."""
    ends = Extreme(call.value, False, extremes.NAN_IS_DROPPED), Extreme(call.value, True)
    both = Mixed(ends, (1, 1))

    def view(parts: Sample) -> Sample:
        twice = parts[:1] * 2
        return chosen(ex.differ(parts[1], 0), twice, both.identity) if parts[1:] else twice

    return _one(both, lambda state: state[1] - state[0])._replace(view=view)


def _truth(seeks_zero: bool, call: Scaling) -> Definition:
    """The lowest bit says that a match was found."""
    code, matches = f"i{size_of(call.value)}", ex.equal if seeks_zero else ex.differ
    found = _one(Integer(code, "or"), lambda state: state[0] & 1 ^ seeks_zero)
    return found._replace(view=lambda parts: (one_if(matches(parts[0], 0), code),))


def _count(call: Scaling) -> Definition:
    found = _one(Integer("i8"), lambda state: state[0])
    return found._replace(view=lambda parts: (one_if(ex.differ(parts[0], 0), "i4"),))


def _moments(call: Scaling, products: Products) -> Moments:
    return Moments(call.real, call.count_code(call.real), products, call.longest > FEW_TERMS)


def _variance(call: Scaling, *, is_masked: bool, parts: int = 1) -> Definition:
    """That of a complex number is the sum of those of its parts."""
    moments = _moments(call, SQUARES)
    both = Mixed((moments,) * parts, (2,) * parts)

    def finish(state: State) -> Expression:
        states, divisor = both.states(state), call.divisor_as()
        squares = functools.reduce(ex.add, (moments.sums(x)[0] for x in states))
        freedom = degrees_of_freedom(moments.count(states[0]), divisor) if is_masked else divisor
        return call.rooted(squares / freedom)

    def view(given: Sample) -> Sample:
        weight = (given if is_masked else with_weight(given))[parts]
        return tuple(x for part in given[:parts] for x in (part, weight))

    return _one(both, finish)._replace(view=view, counts=True)


def _complex_order(call: Scaling, *, gives_index: bool) -> Definition:
    """The variant is 1 if the signs were -1. With no element it is NaN, or the index -1."""

    def finish(state: State) -> list[Number]:
        rank, re, im, index = state
        if gives_index:
            return [Number(ex.select(ex.equal(rank, 0), -1, index))]
        parts = (-re, -im) if call.variant else (re, im)
        return [Number(*chosen(ex.equal(rank, 0), (math.nan, 0), parts))]

    return Definition(ComplexLargest(call.value), finish, lambda x: (*x[:3], x[4]))


def _complex_range(call: Scaling) -> Definition:
    """The largest, plus the largest of the negated."""
    return Definition(
        Mixed((ComplexLargest(call.value),) * 2, (4, 4)),
        lambda state: [Number(state[1] + state[5], state[2] + state[6])],
        lambda x: (*x[:3], x[4], *x[:2], -x[2], x[4]),
    )


def _powers(call: Scaling) -> Definition:
    """Skewness or kurtosis. Like SciPy's, they stay biased where the elements are too few."""
    moments = _moments(call, POWERS)

    def finish(state: State) -> Expression:
        n, (squares, cubes, fourths) = moments.count(state), moments.sums(state)
        if not call.variant & FOURTH:
            skew = cubes / squares * ex.square_root(n / squares)
            factor = ex.square_root((n - 1) * n) / (n - 2)
            return ex.select(n > 2, factor * skew, skew) if call.variant & UNBIASED else skew
        ratio = fourths / squares * (n / squares)
        if not call.variant & UNBIASED:
            return ratio - 3 if call.variant & EXCESS else ratio
        unbiased = (n - 1) / (n - 2) * (((n + 1) * (ratio - 3) + 6) / (n - 3))
        excess = ex.select(n > 3, unbiased, ratio - 3)
        return excess if call.variant & EXCESS else excess + 3

    return _one(moments, finish)._replace(counts=True)


def _pairs(call: Scaling) -> Definition:
    moments = _moments(call, PAIRS)

    def finish(state: State) -> Expression:
        first, second, products = moments.sums(state)
        if call.variant != CORRELATES:
            return products / degrees_of_freedom(moments.count(state), call.divisor_as())
        ratio = products / (ex.square_root(first) * ex.square_root(second))
        return ex.at_least(ex.at_most(ratio, 1), -1)

    return _one(moments, finish)._replace(view=lambda parts: parts[:3], counts=True)


def _fading(call: Scaling) -> Definition:
    """The variant is 1 for the variance."""
    rate = math.log1p(-call.divisor) if call.divisor < 1 else -1e4
    alpha = call.divisor_as() if call.divisor < 1 / 16 else None
    monoid = Fading(alpha, *(call.number(x, call.value) for x in (1 - call.divisor, rate)))
    return _one(
        monoid, lambda x: call.rooted(monoid.variance(x)) if call.variant else monoid.mean(x)
    )


_WINS, _LOSES, partial = extremes.NAN_WINS, extremes.NAN_LOSES, functools.partial
DEFINITIONS: dict[str, Callable[[Scaling], Definition]] = {
    "sum": _sum,
    "csum": partial(_sum, parts=2),
    "average": _average,
    "nanmean": lambda call: _average(call)._replace(view=without_nan),
    "caverage": _complex_average,
    "prod": _product,
    "cprod": lambda call: Definition(ComplexProduct(call.value), lambda x: [product_of(x)]),
    **{
        f"{prefix}{arg}{end}": partial(define, end == "max", nan)
        for prefix, nan in (("", _WINS), ("nan", _LOSES))
        for arg, define in (("", _extreme), ("arg", _position))
        for end in ("max", "min")
    },
    "range": _range,
    "maskedrange": _range,
    "any": partial(_truth, False),
    "all": partial(_truth, True),
    "count": _count,
    "variance": partial(_variance, is_masked=False),
    "maskedvar": partial(_variance, is_masked=True),
    "nanvar": lambda call: _variance(call, is_masked=True)._replace(view=without_nan),
    "cvar": partial(_variance, is_masked=False, parts=2),
    "cmaskedvar": partial(_variance, is_masked=True, parts=2),
    "logsumexp": lambda call: _one(LogSumExp(call.value), LogSumExp.result),
    "exponentials": lambda call: Definition(LogSumExp(call.value), LogSumExp.level_and_sum),
    "hypot": lambda call: _one(
        Hypot(call.value), partial(Hypot.result, infinity_wins=bool(call.variant))
    ),
    "pnorm": lambda call: _one(
        PowerNorm(call.value), lambda state: PowerNorm.result(state, call.divisor_as())
    ),
    "cextreme": partial(_complex_order, gives_index=False),
    "cposition": partial(_complex_order, gives_index=True),
    "crange": _complex_range,
    "summary": partial(summary, skips_nan=False),
    "nansummary": partial(summary, skips_nan=True),
    "plaincensus": partial(census, is_masked=False),
    "census": census,
    "intcensus": partial(census, real="f8"),
    "intcensus32": partial(census, real="f4"),
    "powers": _powers,
    "pairs": _pairs,
    "affine": lambda call: _one(Affine(call.value), lambda state: state[0]),
    "fading": _fading,
}
