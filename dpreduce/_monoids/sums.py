"""Sums and products."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpreduce._core.codes import size_of
from dpreduce._kernels import expression as ex
from dpreduce._kernels.expression import Expression
from dpreduce._kernels.generated.monoid import Monoid, Sample, State, pairwise
from dpreduce._kernels.maths.floats import exponent_bias, fraction_bits
from dpreduce._monoids.arithmetic import Binade, Total, times_power_of_two

_WHOLE = {"add": (0, ex.add), "multiply": (1, ex.multiply), "or": (0, ex.bit_or)}


@dataclass(frozen=True)
class Integer(Monoid):
    """A sum, a product or a union of bits, which wraps. A sample may be narrower than the state."""

    code: str
    operation: str = "add"

    @property
    def identity(self) -> State:
        return (ex.constant(_WHOLE[self.operation][0], self.code),)

    def merged(self, early: State, late: State) -> State:
        return (_WHOLE[self.operation][1](early[0], ex.cast(late[0], early[0].code)),)


def totals(state: Sequence[Expression]) -> list[Total]:
    return [Total(*state[k : k + 2]) for k in range(0, len(state), 2)]


@dataclass(frozen=True)
class Sums(Monoid):
    """Of each part of a sample. A batch is added pairwise, and the batches with compensation."""

    code: str
    count: int = 1

    @property
    def identity(self) -> State:
        return (ex.constant(0, self.code),) * 2 * self.count

    def merged(self, early: State, late: State) -> State:
        pairs = zip(totals(early), totals(late), strict=True)
        return tuple(x for own, other in pairs for x in own.plus_total(other))

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        terms = (pairwise(parts, ex.add) for parts in zip(*samples, strict=True))
        return tuple(
            x for own, term in zip(totals(state), terms, strict=True) for x in own.plus(term)
        )


@dataclass(frozen=True)
class PlainSums(Monoid):
    """Of each part of a sample, without compensation."""

    code: str
    count: int = 1

    @property
    def identity(self) -> State:
        return (ex.constant(0, self.code),) * self.count

    def merged(self, early: State, late: State) -> State:
        return tuple(map(ex.add, early, late))


def _without_exponent(x: Expression) -> tuple[Expression, Expression]:
    """For zero, inf and NaN the exponent is junk, and no scaling can change those."""
    fraction, bias = fraction_bits(x.code), exponent_bias(x.code)
    all_ones, word = 2 * bias + 1 << fraction, ex.bits(x)
    field = word & all_ones
    stripped = ex.reinterpret(word ^ field | bias << fraction, x.code)
    is_special = ex.equal(field, 0) | ex.equal(field, all_ones)
    exponent = ex.reinterpret(field >> fraction, f"i{size_of(x.code)}") - bias
    return ex.select(is_special, x, stripped), exponent


@dataclass(frozen=True)
class Product(Monoid):
    """A mantissa and an exponent. A parallel product multiplies in another order than the user
    wrote, and could otherwise overflow, or meet 0 * inf, where the true product is ordinary."""

    code: str

    @property
    def identity(self) -> State:
        return ex.constant(1, self.code), ex.constant(0, "i8")

    def merged(self, early: State, late: State) -> State:
        mantissa, carry = _without_exponent(early[0] * late[0])
        return mantissa, early[1] + late[1] + ex.cast(carry, "i8")

    def absorbed(self, state: State, samples: Sequence[Sample]) -> State:
        """In order, so that a short product rounds as the plain loop does."""
        product, exponents = state[0], []
        for (x,) in samples:
            is_subnormal = ex.absolute(x) < 2.0 ** (1 - exponent_bias(self.code))
            mantissa, exponent = _without_exponent(ex.select(is_subnormal, x * 2.0**64, x))
            product *= mantissa
            exponents.append(ex.select(is_subnormal, exponent - 64, exponent))
        mantissa, carry = _without_exponent(product)
        return mantissa, state[1] + ex.cast(pairwise([*exponents, carry], ex.add), "i8")


@dataclass(frozen=True)
class ComplexProduct(Monoid):
    """Likewise. The two parts share their exponent."""

    code: str
    batch = 8

    @property
    def identity(self) -> State:
        return ex.constant(1, self.code), ex.constant(0, self.code), ex.constant(0, "i8")

    def lifted(self, sample: Sample) -> State:
        re, im = sample
        binade = Binade.of(ex.at_least(ex.absolute(re), ex.absolute(im)))
        return re * binade.inverse, im * binade.inverse, binade.exponent

    def merged(self, early: State, late: State) -> State:
        (a, b, own), (c, d, other) = early, late
        re, im, carry = self.lifted((a * c - b * d, a * d + b * c))
        return re, im, own + ex.cast(other, own.code) + ex.cast(carry, own.code)


def product_of(state: State) -> ex.Number:
    return ex.Number(*(times_power_of_two(part, state[-1]) for part in state[:-1]))
