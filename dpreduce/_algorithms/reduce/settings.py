"""Packs what a kernel is told besides its layout: a Scaling, a Recipe and an Output."""

import math
import struct
from typing import NamedTuple

import numpy as np

from dpreduce._algorithms.reduce.rules import Rule, Typed
from dpreduce._core.dtypes import rounded
from dpreduce._kernels.catalogue import COMPLEX, OPERATORS, is_float, part_of, size_of, uses_fp64

_SCALING = struct.Struct("=8s3I4x")
_OPERAND = struct.Struct("=4s3Bx")
_RECIPE_TAIL = struct.Struct("=8s8s3B5x")
_OUTPUT = struct.Struct("=8s8s2q4s3I")
_KINDS = "biufh"


class Operand(NamedTuple):
    code: str
    swapped: bool = False
    plain: bool = True


def pack_scaling(rule: Rule, typed: Typed, length: int, parameter: float) -> bytes:
    divisor = parameter
    if not typed.takes_parameter:
        divisor = length - parameter if length and length > parameter else math.nan
    real = "f8" if uses_fp64(typed.operator, typed.value) else "f4"
    return _SCALING.pack(_bits(divisor, real), rule.divides, rule.takes_root, typed.variant)


def pack_scaling_alone(parameter: float, value: str, variant: int) -> bytes:
    """All three structs, for a kernel that reads only the first."""
    others = 2 * _OPERAND.size + _RECIPE_TAIL.size + _OUTPUT.size
    return _SCALING.pack(_bits(parameter, value), False, False, variant) + bytes(others)


def pack_merging(offset: int) -> bytes:
    """All three structs, for a merge of states whose later indices count from `offset`."""
    others = _SCALING.size + 2 * _OPERAND.size + _RECIPE_TAIL.size
    return bytes(others) + _OUTPUT.pack(b"", b"", 0, offset, b"", False, 0, True)


def pack_recipe(
    rule: Rule, typed: Typed, first: Operand, other: Operand | None, masked: bool
) -> bytes:
    operands = b"".join(
        _OPERAND.pack(_format(x.code, x.swapped), x.code in COMPLEX, rule.conjugates == n, x.plain)
        for n, x in (("first", first), ("other", other or first))
    )
    fill: float = OPERATORS[typed.operator].neutral
    if not is_float(typed.value):
        limits = np.iinfo(typed.value)
        fill = min(max(fill, limits.min), limits.max)
    numbers = _bits(fill, typed.value), _bits(typed.weight, typed.value)
    return operands + _RECIPE_TAIL.pack(*numbers, typed.term, masked, typed.skips_nan)


def pack_output(
    typed: Typed, initial: np.ndarray | None, plane_length: int, origin: int, keeps_state: bool
) -> bytes:
    """`initial` has the result's type."""
    parts = (b"", b"")
    if initial is not None:
        parts = (
            initial.real.astype(typed.value).tobytes(),
            initial.imag.astype(typed.value).tobytes(),
        )
    return _OUTPUT.pack(
        *parts,
        plane_length,
        origin,
        _format(typed.written),
        initial is not None,
        typed.fields,
        keeps_state,
    )


def _format(code: str, swapped: bool = False) -> bytes:
    part = part_of(code)
    return bytes([_KINDS.index(part[0]), size_of(part), swapped, 0])


def _bits(number: float, code: str) -> bytes:
    return rounded(number, code).tobytes()
