"""Traces elementwise functions. The array library says what types they have."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._core.codes import COMPLEX, is_float, is_inexact, part_of
from dpreduce._core.dtypes import can_cast
from dpreduce._graph.operations import KNOWN_POWER, WHERE, supports
from dpreduce._kernels.expression import BOOL
from dpreduce._kernels.maths.powers import SIMPLE_EXPONENTS
from dpreduce._recording.errors import Unfused
from dpreduce._recording.library import result_code
from dpreduce._recording.operands import (
    array_operand,
    as_node,
    cast,
    combined,
    likeness,
    operand,
    spread,
)
from dpreduce._recording.scalars import Scalar
from dpreduce._recording.trace import Trace
from dpreduce._recording.traced import Traced

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_AS_GIVEN = ("isnan", "isinf", "isfinite", "signbit", "absolute")  # they convert no operand
_LOGICAL = {"logical_not": "invert"} | {
    f"logical_{x}": f"bitwise_{x}" for x in ("and", "or", "xor")
}
_SAME_WORK = {"fabs": "absolute", "float_power": "power", "fix": "trunc"}
_UNARY = (
    "negative positive square sign conjugate invert floor ceil trunc rint fix fabs reciprocal sqrt "
    "rsqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh "
    "tanh arcsinh arccosh arctanh deg2rad rad2deg logical_not"
)
_BINARY = (
    "add subtract multiply divide floor_divide remainder fmod power float_power maximum minimum "
    "fmax fmin hypot arctan2 logaddexp copysign nextafter bitwise_and bitwise_or bitwise_xor "
    "left_shift right_shift logical_and logical_or logical_xor"
)
ARITIES = dict.fromkeys((*_UNARY.split(), *_AS_GIVEN), 1)
ARITIES |= dict.fromkeys((*_BINARY.split(), *_COMPARISONS), 2)


def _own(trace: Trace, name: str) -> Callable[..., Any]:
    if not (function := getattr(trace.library.module, name, None)):
        raise Unfused
    own: Callable[..., Any] = function
    return own


def _type_of(trace: Trace, function: Callable[..., Any], *operands: Any) -> str:
    likenesses = (None if x is None else likeness(x) for x in operands)
    return result_code(trace.library, function, *likenesses)


def ufunc(trace: Trace, name: str, function: Callable[..., Any], *args: Any) -> Traced:
    operands = [operand(trace, x) for x in args]
    arrays = [x for x in operands if type(x) is Traced]
    is_operator = getattr(function, "__module__", None) == "_operator"
    code = result = _type_of(trace, function if is_operator else _own(trace, name), *operands)
    if name in _LOGICAL:
        name = _LOGICAL[name]
    elif name in _AS_GIVEN:
        code = arrays[0]._code
    elif name in _COMPARISONS:
        code = _type_of(trace, operator.add, *(_in_range(x) for x in operands))
        if is_float(code) and not any(map(_is_inexact, operands)):
            raise Unfused  # int64 beside uint64, which the library may compare exactly
    name = trace.library.operation(_SAME_WORK.get(name, name), code)
    if name == "power" and (known := _known_power(trace, code, *operands)) is not None:
        return known
    if name == "floor_of_rounded_quotient":
        quotient = combined(trace, "divide", code, *(as_node(trace, x, code) for x in operands))
        return trace.array(combined(trace, "floor", code, quotient))
    if not supports(name, code):
        raise Unfused
    return trace.array(combined(trace, name, result, *(as_node(trace, x, code) for x in operands)))


def _in_range(value: Any) -> Any:
    """Any integer can be compared, though not added. NumPy 1 picks a type by its value."""
    return 1 if type(value) is int and np.__version__ >= "2" else value


def _is_inexact(value: Any) -> bool:
    if type(value) is Traced:
        return is_inexact(value._code)
    return not isinstance(value, int | np.integer | np.bool_)


def _known_power(trace: Trace, code: str, x: Any, exponent: Any) -> Traced | None:
    """An exponent that is written in the function is compiled in, if that is quicker."""
    if type(exponent) in (Traced, Scalar) or not isinstance(
        exponent, int | float | np.integer | np.floating
    ):
        return None
    if exponent == 2 and supports("square", code):
        name, detail = "square", None
    elif exponent == 0.5 and is_float(code) and trace.library.module is np:
        name, detail = "sqrt", None  # as NumPy does, which shows for -0 and -inf
    elif exponent in SIMPLE_EXPONENTS if is_float(code) else code[0] in "iu" and exponent >= 0:
        name, detail = KNOWN_POWER, float(exponent) if is_float(code) else int(exponent)
    else:
        return None
    return trace.array(combined(trace, name, code, as_node(trace, x, code), detail=detail))


def where(trace: Trace, condition: Any, x: Any, y: Any, /) -> Traced:
    test, *choices = (operand(trace, value) for value in (condition, x, y))
    if type(test) is not Traced:
        test = trace.array(as_node(trace, test, BOOL))
    code = _type_of(trace, _own(trace, "where"), test, *choices)
    nodes = (as_node(trace, choice, code) for choice in choices)
    return trace.array(combined(trace, WHERE, code, as_node(trace, test, BOOL), *nodes))


def clip(
    trace: Trace,
    a: Any,
    /,
    min: Any = None,
    max: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Traced:
    given = (a_min if min is None else min), (a_max if max is None else max)
    x, bounds = array_operand(trace, a), [None if x is None else operand(trace, x) for x in given]
    code = _type_of(trace, _own(trace, "clip"), x, *bounds)
    if code in COMPLEX:
        raise Unfused
    node = as_node(trace, x, code)
    for name, bound in zip(("maximum", "minimum"), bounds, strict=True):
        if bound is not None:
            node = combined(trace, name, code, node, as_node(trace, bound, code))
    return trace.array(node)


def round_(trace: Trace, a: Any, /, decimals: Any = 0) -> Traced:
    x = array_operand(trace, a)
    if type(decimals) is not int or decimals:
        raise Unfused
    code = _type_of(trace, _own(trace, "round"), x)
    return trace.array(combined(trace, "rint", code, as_node(trace, x, code)))


def real(trace: Trace, val: Any) -> Traced:
    x = array_operand(trace, val)
    return _part(trace, "real", x) if x._code in COMPLEX else x


def imag(trace: Trace, val: Any) -> Traced:
    x = array_operand(trace, val)
    return _part(trace, "imag", x) if x._code in COMPLEX else full_like(trace, x, 0)


def _part(trace: Trace, name: str, x: Traced) -> Traced:
    part = trace.array(combined(trace, name, part_of(x._code), x._node))
    # The library's is a view, so a write to either would show in the other.
    part._storage.argument = x._storage.argument
    part._storage.aliased = x._storage.aliased = True
    return part


def astype(
    trace: Trace,
    x: Any,
    /,
    dtype: Any,
    order: Any = "K",
    casting: str = "unsafe",
    *,
    copy: Any = True,
) -> Traced:
    array, code = array_operand(trace, x), _code_of(trace, dtype)
    if order not in ("K", None) or not can_cast(array._code, code, casting):
        raise Unfused
    return (
        array if code == array._code and not copy else trace.array(cast(trace, array._node, code))
    )


def _code_of(trace: Trace, dtype: Any) -> str:
    try:
        code = trace.library.code(dtype)
    except TypeError:
        raise Unfused from None
    lacking = code in ("f8", "c16") and not trace.library.fp64
    if lacking or not np.dtype(dtype).isnative:
        raise Unfused
    return code


def copy(trace: Trace, a: Any, /) -> Traced:
    return trace.array(array_operand(trace, a)._node)


def as_array(
    trace: Trace, a: Any, /, dtype: Any = None, *, copy: Any = None, device: Any = None
) -> Traced:
    if type(a) is not Traced or (device is not None and device != a.device):
        raise Unfused
    return astype(trace, a, a.dtype if dtype is None else dtype, copy=copy)


def full_like(trace: Trace, a: Any, /, fill_value: Any, dtype: Any = None) -> Traced:
    like, value = array_operand(trace, a), operand(trace, fill_value)
    code = like._code if dtype is None else _code_of(trace, dtype)
    if type(value) is Traced and value.shape:
        raise Unfused
    return trace.array(spread(trace, as_node(trace, value, code), like.shape))


def _filled_like(value: int, trace: Trace, a: Any, /, dtype: Any = None) -> Traced:
    return full_like(trace, a, value, dtype)


def nan_to_num(
    trace: Trace, x: Any, /, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Traced:
    array = result = array_operand(trace, x)
    if array._code not in ("f2", "f4", "f8"):
        raise Unfused
    largest = float(np.finfo(array._code).max)
    tests = array != array, array == math.inf, array == -math.inf
    for test, given, usual in zip(
        tests, (nan, posinf, neginf), (0, largest, -largest), strict=True
    ):
        value = as_node(trace, operand(trace, usual if given is None else given), array._code)
        result = where(trace, test, trace.array(value), result)
    return result


HANDLERS: dict[str, Callable[..., Any]] = {
    "where": where,
    "clip": clip,
    "round": round_,
    "real": real,
    "imag": imag,
    "astype": astype,
    "copy": copy,
    "asarray": as_array,
    "array": functools.partial(as_array, copy=True),
    "full_like": full_like,
    "zeros_like": functools.partial(_filled_like, 0),
    "empty_like": functools.partial(_filled_like, 0),
    "ones_like": functools.partial(_filled_like, 1),
    "nan_to_num": nan_to_num,
}
