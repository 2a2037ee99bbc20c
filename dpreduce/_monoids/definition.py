"""An operator with all that a call needs of it: its samples and its results."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dpreduce._core.codes import is_float
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression, Number
from dpreduce._kernels.generated.monoid import Monoid, Sample, State
from dpreduce._monoids.arithmetic import is_nan, one_if


class Scaling(NamedTuple):
    """All that a call says of an operator besides its name."""

    value: str  # the type that it computes in
    # Gives an expression for a number of this type, which a new value does not compile again.
    number: Callable[[float, str], Expression] = ex.constant
    divisor: float = (
        0.0  # or else ddof, a norm's order or alpha, if the operator takes one of those
    )
    divides: bool = False
    takes_root: bool = False
    variant: int = 0
    fields: tuple[str, ...] = ()  # that `stats` wants
    longest: float = math.inf  # the most elements behind a result
    is_tree: bool = (
        False  # the kernel adds them in so shallow a tree that a sum needs no compensation
    )

    @property
    def real(self) -> str:
        return self.value if is_float(self.value) else "f8"

    def divisor_as(self, real: str | None = None) -> Expression:
        return self.number(self.divisor, real or self.real)

    def count_code(self, real: str) -> str:
        return real if self.longest < 2 ** (24 if real == "f4" else 53) else "i8"

    def rooted(self, x: Expression) -> Expression:
        return ex.square_root(x) if self.takes_root else x


class Definition(NamedTuple):
    monoid: Monoid
    finish: Callable[[State], Sequence[Number]]
    # Makes the monoid's sample of the parts that a loader gives, of which an index is the last.
    view: Callable[[Sample], Sample] = tuple
    counts: bool = False  # the state's first field is the number of its elements


def with_weight(parts: Sample) -> Sample:
    return *parts, ex.constant(1, parts[0].code)


def without_nan(parts: Sample) -> Sample:
    (x,) = parts
    return ex.select(is_nan(x), 0, x), one_if(~is_nan(x), x.code)
