"""An NVIDIA GPU's batch of samples takes the quick ways first, with one branch for all of them."""

import functools
import itertools
from collections.abc import Iterable, Sequence

from dpreduce._kernels import expression as ex
from dpreduce._kernels.evaluate import Evaluation
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.ir import Module, type_of

# Within these binary orders of magnitude, no step of a quick division overflows or underflows.
DIVISOR_RANGE, DIVIDEND_RANGE = 40, 84


def evaluate_all(
    module: Module, evaluations: Sequence[Evaluation], roots: Sequence[Expression]
) -> None:
    """Afterwards each evaluation knows these values, unless nothing is gained by a batch."""
    if not module.dialect.is_ptx or len(evaluations) == 1:
        return
    roots = list(dict.fromkeys(roots))
    wanted = list(itertools.product(evaluations, roots))
    twins = {evaluate: _Hopeful(evaluate) for evaluate in evaluations}
    values = [twins[evaluate](root) for evaluate, root in wanted]
    if failures := [x for twin in twins.values() for x in twin.failures_of(roots)]:
        kinds = [type_of(root.code) for _, root in wanted]
        values = module.replaced_when(
            _any(module, failures),
            kinds,
            values,
            lambda: [x for evaluate in evaluations for x in evaluate.by_a_call(roots)],
        )
    for (evaluate, root), value in zip(wanted, values, strict=True):
        evaluate.known[root] = value


class _Hopeful(Evaluation):
    """Keeps for each value the tests that say, if one of them holds, that it may be wrong."""

    def __init__(self, sure: Evaluation) -> None:
        super().__init__(sure.module, sure.lanes, sure.arrays, sure.stored, sure.word)
        self.known.update(sure.known)
        self.failures: dict[Expression, list[str]] = {}

    def failures_of(self, values: Iterable[Expression]) -> list[str]:
        return list(dict.fromkeys(test for x in values for test in self.failures.get(x, ())))

    def _needed(self, x: Expression) -> tuple[Expression, ...]:
        return _quick_way(x) or super()._needed(x)

    def _evaluate(self, x: Expression) -> str:
        if way := _quick_way(x):
            self.failures[x] = [*self.failures_of(way), *(self.known[test] for test in way[1:])]
            return self.known[way[0]]
        is_choice = x.operation == "select"
        self.failures[x] = self._of_choice(x) if is_choice else self.failures_of(self._needed(x))
        return super()._evaluate(x)

    def _of_choice(self, x: Expression) -> list[str]:
        """A value that is not chosen may be wrong, as the logarithm in where(x > 0, log(x), 0)."""
        test, first, second = (self.failures_of([y]) for y in x.operands)
        shared = list(dict.fromkeys([*test, *(y for y in first if y in second)]))
        sides = [[y for y in side if y not in shared] for side in (first, second)]
        if not any(sides):
            return shared
        options = ", ".join(f"i1 {_any(self.module, side)}" for side in sides)
        return [*shared, self.module.let(f"select i1 {self.known[x.operands[0]]}, {options}")]


def _any(module: Module, tests: Sequence[str]) -> str:
    """In one chain, since a comparison can take in the test before it for free."""
    return functools.reduce(lambda a, b: module.let(f"or i1 {a}, {b}"), tests, "false")


def _quick_way(x: Expression) -> tuple[Expression, ...]:
    """A value, and the tests of whether it has failed. Nothing if there is only the sure way."""
    if x.operation == "hopefully":
        return x.operands[1:]
    return _quick_quotient(*x.operands) if (x.operation, x.code) == ("divide", "f4") else ()


def _quick_quotient(dividend: Expression, divisor: Expression) -> tuple[Expression, ...]:
    """NVIDIA's own division takes the same steps, but branches after each quotient, and so cannot
    share the work on a divisor."""
    rough = ex.intrinsic("nvvm.rcp.approx.ftz.f", divisor)
    inverse = ex.fma(ex.fma(-divisor, rough, 1), rough, rough)
    near = dividend * inverse
    quotient = ex.fma(-ex.fma(divisor, near, -dividend), inverse, near)
    size = ex.absolute(divisor)
    is_extreme = (size < 2.0**-DIVISOR_RANGE) | (size > 2.0**DIVISOR_RANGE)
    most = ex.select(is_extreme, ex.constant(-1, "f4"), 2.0**DIVIDEND_RANGE)
    # Data often hold zeros, whose bits wrap round here and so pass. Over a negative divisor they
    # must not, as the quotient would lose its sign.
    doubled = ex.bits(dividend) * 2 + ((ex.bits(divisor) >> 31) - 1)
    is_tiny = doubled < 2 * ex.bits_of(2.0**-DIVIDEND_RANGE, "f4")
    return quotient, ex.absolute(dividend) > most, is_tiny
