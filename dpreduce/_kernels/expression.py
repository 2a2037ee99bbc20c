"""Typed expressions over the elements of arrays, from which loaders are generated.

An expression is one real number at each position. A complex number is a pair of them. The operands
of an operation have one type, so every cast is written out.
"""

import functools
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from dpreduce._core.codes import BFLOAT, COMPLEX, is_float, part_of, size_of
from dpreduce._core.dtypes import rounded

BOOL = "b1"


class Expression:
    """Equal expressions are one object, so hashing and comparing them takes no walk."""

    __slots__ = ("__weakref__", "code", "detail", "operands", "operation")
    operation: str
    code: str
    operands: tuple["Expression", ...]
    detail: Any

    def __new__(
        cls, operation: str, code: str, operands: tuple["Expression", ...] = (), detail: Any = None
    ) -> "Expression":
        key = operation, code, operands, detail
        if (known := _existing.get(key)) is None:
            known = object.__new__(cls)
            known.operation, known.code, known.operands, known.detail = key
            _existing[key] = known
        return known

    def __add__(self, other: "Operand") -> "Expression":
        return _binary("add", self, other)

    def __radd__(self, other: "Operand") -> "Expression":
        return _binary("add", other, self)

    def __sub__(self, other: "Operand") -> "Expression":
        return _binary("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Expression":
        return _binary("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Expression":
        return _binary("multiply", self, other)

    def __rmul__(self, other: "Operand") -> "Expression":
        return _binary("multiply", other, self)

    def __truediv__(self, other: "Operand") -> "Expression":
        return _binary("divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Expression":
        return _binary("divide", other, self)

    def __and__(self, other: "Operand") -> "Expression":
        return _binary("and", self, other)

    def __or__(self, other: "Operand") -> "Expression":
        return _binary("or", self, other)

    def __xor__(self, other: "Operand") -> "Expression":
        return _binary("xor", self, other)

    def __lshift__(self, other: "Operand") -> "Expression":
        return _binary("shift_left", self, other)

    def __rshift__(self, other: "Operand") -> "Expression":
        return _binary("shift_right", self, other)

    def __lt__(self, other: "Operand") -> "Expression":
        return _binary("less", self, other)

    def __gt__(self, other: "Operand") -> "Expression":
        return _binary("less", other, self)

    def __le__(self, other: "Operand") -> "Expression":
        return _binary("at_most", self, other)

    def __ge__(self, other: "Operand") -> "Expression":
        return _binary("at_most", other, self)

    def __neg__(self) -> "Expression":
        return negate(self)

    def __invert__(self) -> "Expression":
        return self ^ int(~np.zeros((), self.code))


Operand = Expression | float
_existing: WeakValueDictionary[tuple[Any, ...], Expression] = WeakValueDictionary()


class Number(NamedTuple):
    re: Expression
    im: Expression | None = None

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (self.re,) if self.im is None else (self.re, self.im)


def element(array: int, code: str) -> Number:
    """Of the loader's array with this number. Floats of two bytes come as float32."""
    real = "f4" if code in ("f2", BFLOAT) else part_of(code)
    parts = range(2 if code in COMPLEX else 1)
    return Number(*(Expression("element", real, detail=(array, part)) for part in parts))


def constant(number: float, code: str) -> Expression:
    return Expression("constant", code, detail=bits_of(number, code))


def parameter(index: int, code: str) -> Expression:
    """A number that is given with each call, so that a new value compiles nothing."""
    return Expression("parameter", code, detail=index)


def scalar(index: int, code: str) -> Expression:
    """A number that may change between calls with one plan."""
    return Expression("scalar", code, detail=index)


def row_total(phase: int, code: str) -> Expression:
    """What an earlier phase of a GPU's map made of this position's row."""
    return Expression("total", code, detail=phase)


def bits_of(number: float, code: str) -> int:
    return int.from_bytes(rounded(number, code).tobytes(), "little")


def _operands(*operands: Operand) -> tuple[Expression, ...]:
    """Python's numbers take the type of the others."""
    (code,) = {x.code for x in operands if isinstance(x, Expression)}
    return tuple(x if isinstance(x, Expression) else constant(x, code) for x in operands)


def _binary(operation: str, a: Operand, b: Operand) -> Expression:
    operands = _operands(a, b)
    compares = operation in ("equal", "differ", "less", "at_most")
    return Expression(operation, BOOL if compares else operands[0].code, operands)


add, subtract, multiply = (functools.partial(_binary, x) for x in ("add", "subtract", "multiply"))
equal, differ, less = (functools.partial(_binary, x) for x in ("equal", "differ", "less"))
bit_and, bit_or = (functools.partial(_binary, x) for x in ("and", "or"))
# Of integers, as in C. A divisor of zero, or an overflow, can end the process.
quotient, remainder = (functools.partial(_binary, x) for x in ("divide", "remainder"))
shift_left, shift_right = (functools.partial(_binary, x) for x in ("shift_left", "shift_right"))


def select(test: Expression, a: Operand, b: Operand) -> Expression:
    operands = _operands(a, b)
    return Expression("select", operands[0].code, (test, *operands))


def negate(x: Expression) -> Expression:
    return Expression("negate", x.code, (x,)) if is_float(x.code) else subtract(0, x)


def intrinsic(name: str, *operands: Operand) -> Expression:
    typed = _operands(*operands)
    return Expression("intrinsic", typed[0].code, typed, name)


square_root, fma, floor, ceil, trunc, rint = (
    functools.partial(intrinsic, x) for x in ("sqrt", "fma", "floor", "ceil", "trunc", "rint")
)


def reinterpret(x: Expression, code: str) -> Expression:
    return Expression("reinterpret", code, (x,))


def bits(x: Expression) -> Expression:
    return reinterpret(x, f"u{size_of(x.code)}")


def absolute(x: Expression) -> Expression:
    """Of a float."""
    return reinterpret(bit_and(bits(x), (1 << 8 * size_of(x.code) - 1) - 1), x.code)


def with_sign_of(size: Expression, x: Expression) -> Expression:
    return reinterpret(bits(absolute(size)) | bits(x) & 1 << 8 * size_of(x.code) - 1, x.code)


def has_sign(x: Expression) -> Expression:
    return reinterpret(x, f"i{size_of(x.code)}") < 0


def at_least(x: Expression, least: Operand) -> Expression:
    """This and the next keep a NaN in x."""
    return select(x < least, least, x)


def at_most(x: Expression, most: Operand) -> Expression:
    return select(x > most, most, x)


def cast(x: Expression, code: str) -> Expression:
    """Integers wrap, and so does a float's integer part. An infinity or NaN gives the integer 0."""
    if x.code == code:
        return x
    if code == BOOL:
        return differ(x, 0)
    if is_float(x.code) and not is_float(code):
        return cast(_integer_part(x), code)
    return Expression("convert", code, (x,))


def _integer_part(x: Expression) -> Expression:
    """Modulo 2^64. The processors' own conversions disagree beyond their range."""
    limits, word = np.finfo(x.code), cast(bits(x), "u8")
    fraction, point = limits.nmant, limits.maxexp - 1 + limits.nmant
    exponent = bit_and(shift_right(word, fraction), 2 * limits.maxexp - 1)
    mantissa = bit_or(bit_and(word, (1 << fraction) - 1), 1 << fraction)
    shrinks = less(exponent, point)
    distance = select(shrinks, subtract(point, exponent), subtract(exponent, point))
    within = bit_and(distance, 63)
    whole = select(shrinks, shift_right(mantissa, within), shift_left(mantissa, within))
    whole = select(less(distance, 64), whole, 0)
    return select(less(x, 0), negate(whole), whole)


def magnitude(z: Number) -> Expression:
    """Of floats. It is infinite if either part is, and otherwise only if the true value is."""
    if z.im is None:
        return absolute(z.re)
    limits, (a, b) = np.finfo(z.re.code), map(absolute, z.parts)
    # Scaling by the power of two below the larger part is exact. It and its inverse are normal.
    one = 1 << limits.nmant
    top = (2 * limits.maxexp - 2) * one
    power = bit_and(bits(select(less(a, b), b, a)), top + one)
    power = select(less(power, one), one, select(less(top - one, power), top - one, power))
    re, im = (multiply(x, reinterpret(subtract(top, power), a.code)) for x in (a, b))
    length = multiply(
        square_root(add(multiply(re, re), multiply(im, im))), reinterpret(power, a.code)
    )
    return select(bit_or(equal(a, np.inf), equal(b, np.inf)), np.inf, length)


def from_half_bits(half: Expression) -> Expression:
    """A float16 as a float32, for a processor that cannot convert it."""
    wide = cast(half, "u4")
    size = bit_and(wide, 0x7FFF)
    rebias = select(less(size, 0x7C00), constant(112 << 23, "u4"), 224 << 23)
    subnormal = bits(multiply(cast(reinterpret(size, "i4"), "f4"), 2.0**-24))
    unsigned = select(less(size, 0x400), subnormal, add(shift_left(size, 13), rebias))
    return reinterpret(bit_or(unsigned, shift_left(bit_and(wide, 0x8000), 16)), "f4")


def to_half_bits(x: Expression) -> Expression:
    """The float16 that is nearest to a float32, likewise."""
    size = bits(absolute(x))
    subnormal = bits(absolute(x) + 0.5) - bits_of(0.5, "f4")
    normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13
    unsigned = select(size < 113 << 23, subnormal, at_most(normal, 0x7C00))
    return cast(select(equal(x, x), unsigned, 0x7E00) | bits(x) >> 16 & 0x8000, "u2")


def arguments_for(operands: Iterable[Expression]) -> list[Expression]:
    return [Expression("argument", x.code, detail=k) for k, x in enumerate(operands)]


def rarely(
    test: Expression, usual: Expression, special: Callable[..., Expression], *operands: Expression
) -> Expression:
    """`special(*operands)` where the test holds. That is a function of its own, behind a branch. On
    a CPU it also sees the other lanes."""
    return Expression(
        "rarely", usual.code, (test, usual, *operands), special(*arguments_for(operands))
    )


def repeated(
    test: Callable[..., Expression], step: Callable[..., Expression], *operands: Expression
) -> Expression:
    """The first operand, replaced by `step(*operands)` for as long as `test(*operands)` holds."""
    arguments = arguments_for(operands)
    return Expression("repeated", operands[0].code, operands, (test(*arguments), step(*arguments)))


def on_nvidia(quick: Expression, portable: Expression) -> Expression:
    return Expression("on_nvidia", quick.code, (quick, portable))


def ptx_instruction(name: str, *operands: Expression) -> Expression:
    """A float32 instruction of PTX, written as it is. It belongs inside `on_nvidia`."""
    return Expression("ptx_instruction", "f4", operands, name)


def hopefully(quick: Expression, sure: Expression, *failures: Expression) -> Expression:
    """The value of `sure`, which `quick` equals unless one of the `failures` holds. An NVIDIA GPU
    tries `quick` for a batch of samples, and if any sample fails, computes `sure` for them all."""
    return Expression("hopefully", sure.code, (sure, quick, *failures))


class _HasOperands(Protocol):
    @property
    def operands(self) -> tuple[Any, ...]: ...


_Item = TypeVar("_Item", bound=_HasOperands)


def in_order(roots: Iterable[_Item]) -> list[_Item]:
    """Each expression, or node of a graph, under these once, and after its operands."""
    done: dict[_Item, None] = {}
    path: list[_Item] = []
    unvisited = [iter(roots)]  # the operands of each item on the path, and first the roots
    while unvisited:
        for x in unvisited[-1]:
            if x in done:
                continue
            if x.operands:
                path.append(x)
                unvisited.append(iter(x.operands))
                break
            done[x] = None
        else:
            unvisited.pop()
            if path:
                done[path.pop()] = None
    return list(done)


def leaves_of(roots: Iterable[Expression], known: Container[Expression]) -> list[Expression]:
    """Those under these that have no operands, or that are known and so need none."""
    seen, pending = dict[Expression, None](), list(roots)
    while pending:
        if (x := pending.pop()) not in seen:
            seen[x] = None
            pending += () if x in known else x.operands
    return [x for x in seen if x in known or not x.operands]


def substituted(
    roots: Iterable[Expression], leaves: Mapping[Expression, Expression]
) -> tuple[Expression, ...]:
    roots, new = tuple(roots), dict(leaves)
    for x in in_order(roots):
        if x not in new:
            operands = tuple([new[operand] for operand in x.operands])
            same = operands == x.operands
            new[x] = x if same else Expression(x.operation, x.code, operands, x.detail)
    return tuple(new[x] for x in roots)
