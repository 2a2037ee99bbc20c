"""Finds the step of an elementwise function for its operands' forms, and packs its numbers."""

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreduce._core.codes import COMPLEX, is_float, is_inexact, part_of
from dpreduce._core.dtypes import dtype_of, rounded, to_numpy
from dpreduce._graph.node import KEPT_FORMS, NUMBER, Form, Home, Node, Step, dense_form, step_of
from dpreduce._graph.operations import KNOWN_POWER, WHERE, supports
from dpreduce._kernels.casts import HALVES
from dpreduce._kernels.expression import BOOL
from dpreduce._kernels.maths.powers import SIMPLE_EXPONENTS
from dpreduce._recording.libraries import (
    Unfused,
    backwards_axes,
    common_home,
    order_of_copy,
    order_of_result,
    result_code,
)

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_AS_GIVEN = ("isnan", "isinf", "isfinite", "signbit", "absolute")  # they convert no operand
_LOGICAL = {"logical_not": "invert"} | {
    f"logical_{x}": f"bitwise_{x}" for x in ("and", "or", "xor")
}
_SAME_WORK = {"fabs": "absolute", "float_power": "power", "fix": "trunc", "round": "rint"}
_UNARY = (
    "negative positive square sign conjugate invert floor ceil trunc rint fix fabs reciprocal sqrt "
    "rsqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh "
    "tanh arcsinh arccosh arctanh deg2rad rad2deg logical_not erf erfc"
)
_BINARY = (
    "add subtract multiply divide floor_divide remainder fmod power float_power maximum minimum "
    "fmax fmin hypot arctan2 logaddexp copysign nextafter bitwise_and bitwise_or bitwise_xor "
    "left_shift right_shift logical_and logical_or logical_xor"
)
ONE_OPERAND = (KNOWN_POWER, "square", "sqrt")  # what a power becomes if its exponent is compiled in
ARITIES = dict.fromkeys((*_UNARY.split(), *_AS_GIVEN), 1)
ARITIES |= dict.fromkeys((*_BINARY.split(), *COMPARISONS), 2)
# Where a library computes in another way than NumPy, for floats and for signed integers.
_OWN_WAYS = {
    ("dpnp", "f", "floor_divide"): "floor_of_rounded_quotient",
    ("dpnp", "i", "right_shift"): "right_shift_or_zero",
    ("cupy", "f", "floor_divide"): "floored_quotient",
    ("cupy", "f", "remainder"): "rounded_remainder",
}
_FORMATS = dict(zip("i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split(), "bhiqBHIQfd", strict=True))  # noqa: SIM905
NUMBER_TYPES = frozenset[Any](
    (bool, int, float, complex, *(np.dtype(x).type for x in "?bhilqBHILQefdFD"))
)
LARGEST_COMPLEX_EXPONENT = 100


class Constant(NamedTuple):
    """What makes nodes of numbers of one type."""

    step: Step
    pack: Callable[[Any], bytes]

    def node(self, number: Any) -> Node:
        try:
            return Node(self.step, (), self.pack(number))
        except (struct.error, OverflowError):
            raise Unfused from None  # the library knows what it does with a number that doesn't fit


@functools.lru_cache(maxsize=KEPT_FORMS)
def constant(home: Home, code: str) -> Constant:
    return Constant(step_of(NUMBER, dense_form(home, code, ()), None), _packer(code))


def _packer(code: str) -> Callable[[Any], bytes]:
    if code in COMPLEX:
        part = _packer(part_of(code))
        return lambda number: part(number.real) + part(number.imag)
    if code == BOOL:
        return lambda number: _packer("u8")(bool(number))
    if code in HALVES:
        return lambda number: _packer("f4")(rounded(float(number), code).item())
    return struct.Struct(f"={_FORMATS[code]}{8 - int(code[1:])}x").pack


class Recipe(NamedTuple):
    step: Step
    constant: Constant | None  # for the operands that are numbers


# By an operation, and then the Form of each array and the type of each number among its operands.
RECIPES: dict[tuple[Any, ...], Recipe] = {}
# Comes first in the key of a result that has to be reversed, so that the extension misses it.
_BACKWARDS = object()


def remember(key: tuple[Any, ...], found: Recipe) -> Recipe:
    if len(RECIPES) >= KEPT_FORMS:
        RECIPES.clear()
    RECIPES[key] = found
    return found


def exponent_for(number: Any) -> Any:
    """What `recipe` is told of an exponent: its type, and its value if that is simple or whole."""
    is_real = not isinstance(number, complex | np.complexfloating | bool | np.bool_)
    is_known = is_real and (number in SIMPLE_EXPONENTS or isinstance(number, int | np.integer))
    return (type(number), number) if is_known else (type(number), None)


def recipe(name: str, function: Callable[..., Any] | None, *operands: Any) -> Recipe:
    """An operand is a Form, the type of a number, or an exponent. The library's function of this
    name gives the result's type, unless `function` is an operator or lies elsewhere."""
    key = function or name, *operands
    if (found := RECIPES.get(key) or RECIPES.get((_BACKWARDS, *key))) is None:
        is_own = name.startswith("erf") or getattr(function, "__module__", None) == "_operator"
        found = _recipe(name, function if is_own else None, *operands)
        if backwards_axes(found.step.form.home, found.step.form.shape, forms_among(operands)):
            key = _BACKWARDS, *key
        remember(key, found)
    return found


def forms_among(operands: Sequence[Any]) -> list[Form | None]:
    return [x if type(x) is Form else None for x in operands]


def _recipe(name: str, function: Callable[..., Any] | None, *operands: Any) -> Recipe:
    forms = [x for x in operands if type(x) is Form]
    home = common_home(forms)
    given = [x if type(x) is Form else _example(x) for x in operands]
    asked = "trunc" if name == "fix" and home.is_dpnp else name  # or dpnp would warn a second time
    if not (function := function or getattr(home.module, asked, None)):
        raise Unfused
    code = result = result_code(home, function, *given)
    if name in _LOGICAL:
        name = _LOGICAL[name]
    elif name in _AS_GIVEN:
        code = forms[0].code
    elif name in COMPARISONS:
        code = result_code(home, operator.add, *given)
        inexact = (
            is_inexact(x.code) if type(x) is Form else np.dtype(type(x)).kind in "fc" for x in given
        )
        if is_float(code) and not any(inexact):
            raise Unfused  # int64 beside uint64, which the library may compare exactly
    is_scalar = home.module is np and name != WHERE and not any(x.shape for x in forms)
    name, argument = _SAME_WORK.get(name, name), None
    name = _OWN_WAYS.get((home.module.__name__, code[0], name), name)
    if name == "power" and type(operands[1]) is tuple and operands[1][1] is not None:
        name, argument = _power(home, code, operands[1][1])
    if name != WHERE and not supports(name, code):
        raise Unfused(f"no kernel does it for {to_numpy(dtype_of(code))}")
    shape = np.broadcast_shapes(*(x.shape for x in forms))
    arrays = forms_among(operands)
    if home.is_dpnp:  # it copies an operand of another type, and the copy's layout then counts
        arrays = [
            dense_form(home, code, x.shape, order_of_copy(x))
            if x and x.code != code and (k or name != WHERE) and x.low == 0
            else x
            for k, x in enumerate(arrays)
        ]
    order = order_of_result(home, shape, arrays)
    form = dense_form(home, result, shape, order, is_scalar)
    return Recipe(step_of(name, form, (code, argument)), constant(home, code))


def _example(likeness: Any) -> Any:
    kind, value = likeness if type(likeness) is tuple else (likeness, None)
    return kind(1 if value is None else value)


def _power(home: Home, code: str, exponent: Any) -> tuple[str, Any]:
    """The operation for an exponent that is known, and its further argument."""
    if exponent == 2 and supports("square", code):
        return "square", None
    if exponent == 0.5 and is_float(code) and home.module is np:
        return "sqrt", None  # as NumPy does, which shows for -0 and -inf
    if is_float(code):
        return (KNOWN_POWER, float(exponent)) if exponent in SIMPLE_EXPONENTS else ("power", None)
    fits = abs(exponent) <= LARGEST_COMPLEX_EXPONENT if code in COMPLEX else exponent >= 0
    if (
        exponent != int(exponent)
        or not fits
        or (code not in COMPLEX and exponent > np.iinfo(code).max)
    ):
        raise Unfused
    return KNOWN_POWER, int(exponent)
