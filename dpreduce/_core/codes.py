"""Types go by NumPy's codes: a kind (b, i, u, f or c) and a size in bytes. bfloat16, which NumPy
lacks, is h2."""

from typing import NamedTuple

SIGNED = ("i1", "i2", "i4", "i8")
UNSIGNED = ("u1", "u2", "u4", "u8")
INTEGERS = SIGNED + UNSIGNED
NARROW = ("b1", "i1", "i2", "u1", "u2")
FLOATS = ("f2", "f4", "f8")
BFLOAT = "h2"
COMPLEX = ("c8", "c16")
ELEMENTS = ("b1", *INTEGERS, *FLOATS, BFLOAT, *COMPLEX)


class Types(NamedTuple):
    """What a kernel reads, and what it computes in."""

    element: str
    value: str


def size_of(code: str) -> int:
    return int(code[1:])


def is_float(code: str) -> bool:
    return code[0] in "fh"


def is_inexact(code: str) -> bool:
    return code[0] in "fhc"


def part_of(code: str) -> str:
    """The type of a complex number's parts; any other type itself."""
    return f"f{size_of(code) // 2}" if code in COMPLEX else code
