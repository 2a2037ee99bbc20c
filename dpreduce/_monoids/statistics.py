"""The operators that give many fields of `stats`. A kernel keeps only what its fields need."""

import math
from collections.abc import Sequence

from dpreduce._core.codes import is_float
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.generated.monoid import Sample, State
from dpreduce._monoids import extremes
from dpreduce._monoids.arithmetic import Total, chosen, degrees_of_freedom, is_nan, one_if, worst
from dpreduce._monoids.combined import Mixed
from dpreduce._monoids.definition import Definition, Scaling, with_weight, without_nan
from dpreduce._monoids.extremes import Extreme, Position
from dpreduce._monoids.moments import Moments
from dpreduce._monoids.sums import Integer, Sums


def _moments_by_name(
    call: Scaling, moments: Moments, state: State, total: Expression, ends: Sequence[Expression]
) -> dict[str, Expression]:
    """The fields of `stats` from sum to max."""
    count = moments.count(state)
    variance = moments.sums(state)[0] / degrees_of_freedom(count, call.divisor_as(moments.real))
    if is_float(call.value):
        ends = chosen(ex.equal(count, 0), (math.nan, math.nan), tuple(ends))
    names = "sum", "mean", "var", "std", "min", "max"
    found = total, total / count, variance, ex.square_root(variance), *ends
    return dict(zip(names, found, strict=True))


def _bounds(code: str) -> tuple[Extreme, Extreme]:
    dropped = extremes.NAN_IS_DROPPED
    return Extreme(code, False, dropped), Extreme(code, True, dropped)


def summary(call: Scaling, *, skips_nan: bool) -> Definition:
    """Unless it skips NaN, a last field is NaN if an element is."""
    code, moments = call.value, Moments(call.value, call.count_code(call.value))
    members = Sums(code), moments, *_bounds(code), *[Extreme(code, True)] * (not skips_nan)
    mixed = Mixed(members, (1, 2, 1, 1, 1)[: len(members)])

    def finish(state: State) -> list[Number]:
        total, spread, (low,), (high,), *probe = mixed.states(state)
        found = _moments_by_name(call, moments, spread, Total(*total).value, (low, high))
        if skips_nan:
            found = {f"nan{name}": x for name, x in found.items()} | {"count": spread[0]}
        else:
            found["ptp"] = high - low
            found = {name: ex.select(is_nan(*probe[0]), math.nan, x) for name, x in found.items()}
        return [Number(found[name]) for name in call.fields]

    def view(parts: Sample) -> Sample:
        value, weight = without_nan(parts) if skips_nan else with_weight(parts)
        return value, value, weight, *parts * (len(members) - 2)

    return Definition(mixed, finish, view)


def census(call: Scaling, *, real: str = "", is_masked: bool = True) -> Definition:
    """Every field of `stats`. It reduces the numbers and notes the first NaN, from which the plain
    fields follow. Integers have an exact sum in place of that, and are averaged as `real`."""
    code, real = call.value, real or call.value
    moments, (least, most) = Moments(real, call.count_code(real)), _bounds(code)
    last = Position(most, marks_empty=True) if is_float(code) else Integer("u8")
    best = (Position(x, marks_empty=True) for x in (least, most))
    parts = 1, 2, 2, 2, 1, 1 + is_float(code)
    mixed = Mixed((Sums(real), moments, *best, Integer("i8"), last), parts)

    def view(given: Sample) -> Sample:
        x, index = given[0], given[-1]
        counts = ex.differ(given[1], 0) if is_masked else ex.constant(True, ex.BOOL)
        is_number = counts & ~is_nan(x) if is_float(code) else counts
        number = ex.select(is_number, x, 0)
        spread = number if is_float(code) or real == "f8" else ex.cast(number, real)
        found = [ex.cast(number, real), spread, one_if(is_number, real)]
        for largest in False, True:
            found += chosen(is_number, (x, index), (worst(code, largest=largest), -1))
        found.append(one_if(ex.differ(x, 0), "i4"))
        if not is_float(code):
            return *found, ex.cast(number, "u8")
        return *found, *chosen(counts & is_nan(x), (ex.constant(0, code), index), (-math.inf, -1))

    def finish(state: State) -> list[Number]:
        total, spread, low, high, (nonzero,), last = mixed.states(state)
        plain = _moments_by_name(call, moments, spread, Total(*total).value, (low[0], high[0]))
        plain |= {"argmin": low[1], "argmax": high[1], "ptp": high[0] - low[0]}
        if not is_float(code):
            plain["sum"] = last[0]
        found = {f"nan{name}": x for name, x in plain.items()}
        found |= {"count_nonzero": nonzero, "count": spread[0]}
        for name, x in plain.items():
            nan = last[-1] if "arg" in name else math.nan
            found[name] = ex.select(ex.equal(last[0], 0), nan, x) if is_float(code) else x
        return [Number(found[name]) for name in call.fields]

    return Definition(mixed, finish, view)
