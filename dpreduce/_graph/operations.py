"""The elementwise operations that kernels can do, by NumPy's names, for each kind of operand."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dpreduce._core.codes import COMPLEX, is_float, size_of
from dpreduce._graph import complex_operations
from dpreduce._kernels import expression as ex
from dpreduce._kernels.casts import converted, rounded
from dpreduce._kernels.expression import BOOL, Expression, Number
from dpreduce._kernels.maths import (
    division,
    error_function,
    exponential,
    logarithm,
    powers,
    trigonometry,
)

Table = Mapping[str, Callable[..., Expression]]
CAST, WHERE = "astype", "where"
KNOWN_POWER = "known_power"  # its detail is the exponent
LENGTH = "length"  # the root of the sum of its operands' squares


def _same(x: Expression) -> Expression:
    return x


def _always(truth: bool) -> Callable[[Expression], Expression]:
    return lambda x: ex.constant(truth, BOOL)


def _sign(x: Expression) -> Expression:
    below = x if x.code[0] == "u" else ex.select(x < 0, -1, ex.select(ex.equal(x, 0), 0, x))
    return ex.select(x > 0, 1, below)


def _shift(left: bool, x: Expression, count: Expression) -> Expression:
    """By the type's width or more, or by a negative count, every bit leaves."""
    last = 8 * size_of(x.code) - 1
    within = ex.cast(count, f"u{size_of(x.code)}") <= last
    if x.code[0] == "i" and not left:
        return x >> ex.select(within, count, last)
    return ex.select(within, x << (count & last) if left else x >> (count & last), 0)


def _extreme_or_nan(largest: bool, x: Expression, y: Expression) -> Expression:
    portable = ex.select(ex.equal(y, y), (ex.at_least if largest else ex.at_most)(x, y), y)
    if x.code != "f4":
        return portable
    name = "max.NaN.f32" if largest else "min.NaN.f32"
    return ex.on_nvidia(ex.ptx_instruction(name, x, y), portable)


def _next_after(x: Expression, towards: Expression) -> Expression:
    word = ex.bits(x)
    step = ex.reinterpret(ex.select((x < towards) ^ (x < 0), word + 1, word - 1), x.code)
    least = ex.with_sign_of(ex.reinterpret(ex.constant(1, word.code), x.code), towards)
    moved = ex.select(ex.equal(x, 0), least, step)
    unmoved = ex.select(ex.equal(x, towards), towards, math.nan)
    return ex.select((x < towards) | (x > towards), moved, unmoved)


def _length(*parts: Expression) -> Expression:
    def scaled(*parts: Expression) -> Expression:
        return functools.reduce(lambda a, b: ex.magnitude(Number(a, b)), parts)

    limits, square = np.finfo(parts[0].code), functools.reduce(ex.add, (x * x for x in parts))
    lost = (square < float(limits.tiny / limits.eps)) | ex.equal(square, math.inf)
    return ex.rarely(lost, ex.square_root(square), scaled, *parts)


_NUMBERS: Table = {
    "add": ex.add,
    "subtract": ex.subtract,
    "multiply": ex.multiply,
    "negative": ex.negate,
    "square": lambda x: x * x,
    "sign": _sign,
    "equal": ex.equal,
    "not_equal": ex.differ,
    "less": ex.less,
    "less_equal": lambda x, y: x <= y,
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "floor_divide": division.floor_divide,
    "remainder": division.remainder,
    "fmod": division.fmod,
    **dict.fromkeys(("positive", "conjugate"), _same),
}
_WHOLE: Table = {
    "bitwise_and": ex.bit_and,
    "bitwise_or": ex.bit_or,
    "bitwise_xor": lambda x, y: x ^ y,
    "invert": lambda x: ~x,
    "isnan": _always(False),
    "isinf": _always(False),
    "isfinite": _always(True),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "conjugate", "absolute"), _same),
}
_BOOLEANS: Table = {
    **_WHOLE,
    **dict.fromkeys(("add", "maximum", "fmax"), ex.bit_or),
    **dict.fromkeys(("multiply", "minimum", "fmin"), ex.bit_and),
    "equal": lambda x, y: ~(x ^ y),
    "not_equal": lambda x, y: x ^ y,
    "less": lambda x, y: ~x & y,
    "less_equal": lambda x, y: ~x | y,
    "greater": lambda x, y: x & ~y,
    "greater_equal": lambda x, y: x | ~y,
}
_INTEGERS: Table = {
    **_NUMBERS,
    **_WHOLE,
    **dict.fromkeys(("maximum", "fmax"), ex.at_least),
    **dict.fromkeys(("minimum", "fmin"), ex.at_most),
    "absolute": lambda x: ex.select(x < 0, -x, x),
    "signbit": lambda x: x < 0,
    "left_shift": functools.partial(_shift, True),
    "right_shift": functools.partial(_shift, False),
    "right_shift_or_zero": lambda x, count: ex.select(count < 0, 0, _shift(False, x, count)),
    KNOWN_POWER: powers.whole_power,
}
_MATHS = {
    error_function: "erf erfc",
    exponential: "exp exp2 expm1 sinh cosh tanh",
    logarithm: "log log1p log2 log10 logaddexp arcsinh arccosh arctanh",
    powers: "power cbrt",
    trigonometry: "sin cos tan arcsin arccos arctan arctan2",
}
_FLOATS: Table = {
    **_NUMBERS,
    **{name: getattr(home, name) for home, names in _MATHS.items() for name in names.split()},
    **{name: getattr(ex, name) for name in ("floor", "ceil", "trunc", "rint", "absolute")},
    "divide": lambda x, y: x / y,
    "reciprocal": lambda x: 1 / x,
    "sqrt": ex.square_root,
    "rsqrt": lambda x: 1 / ex.square_root(x),
    "hypot": lambda x, y: ex.magnitude(Number(x, y)),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "maximum": functools.partial(_extreme_or_nan, True),
    "minimum": functools.partial(_extreme_or_nan, False),
    "fmax": lambda x, y: ex.select(ex.equal(x, x), ex.at_least(x, y), y),
    "fmin": lambda x, y: ex.select(ex.equal(x, x), ex.at_most(x, y), y),
    "copysign": ex.with_sign_of,
    "signbit": ex.has_sign,
    "nextafter": _next_after,
    "isnan": lambda x: ex.differ(x, x),
    "isinf": lambda x: ex.equal(ex.absolute(x), math.inf),
    "isfinite": lambda x: ex.absolute(x) < math.inf,
    "floored_quotient": lambda x, y: ex.floor(x / y),
    "rounded_remainder": lambda x, y: ex.fma(-ex.floor(x / y), y, x),
    KNOWN_POWER: powers.simple_power,
    LENGTH: _length,
}
_COMPLEX = {**complex_operations.TABLE, KNOWN_POWER: complex_operations.whole_power}


def _table(code: str) -> Mapping[str, Callable[..., Any]]:
    if code in COMPLEX:
        return _COMPLEX
    return _FLOATS if is_float(code) else _BOOLEANS if code == BOOL else _INTEGERS


def supports(name: str, code: str) -> bool:
    """Whether kernels can do this operation on operands of this type."""
    return name in _table(code) and (name != "nextafter" or size_of(code) > 2)


def lowered(name: str, detail: Any, result: str, operands: Sequence[tuple[str, Number]]) -> Number:
    """An elementwise step with this detail, on operands that come with their types."""
    given, argument = detail or (operands[0][0], None)
    if name == CAST and given == result:
        return operands[0][1]
    codes = [BOOL if name == WHERE else given, *[given] * len(operands)]
    numbers = [
        x if own == code else converted(x, code)
        for (own, x), code in zip(operands, codes, strict=False)
    ]
    return applied(name, given, result, numbers, argument)


def applied(name: str, given: str, result: str, operands: Sequence[Number], detail: Any) -> Number:
    """The operation's expression. `given` is the type that it computes in."""
    if name == CAST:
        return converted(operands[0], result)
    if name == WHERE:
        test, *choices = operands
        pairs = zip(*(choice.parts for choice in choices), strict=True)
        return Number(*(ex.select(test.re, *pair) for pair in pairs))
    details = () if detail is None else (detail,)
    found = _table(given)[name](*(x if given in COMPLEX else x.re for x in operands), *details)
    return rounded(found if isinstance(found, Number) else Number(found), result)
