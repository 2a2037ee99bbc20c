"""Between NumPy's dtypes and type codes, and how two types combine."""

import functools
import sys

import numpy as np

from dpreduce._core.codes import BFLOAT, ELEMENTS

# PyTorch has bfloat16 without ml_dtypes, so every library's is described by this stand-in.
BFLOAT16 = np.dtype([("bfloat16", "u2")])
BYTE = np.dtype("u1")
_WITHOUT_FP64 = {"f8": "f4", "c16": "c8"}


def from_numpy(dtype: np.dtype) -> np.dtype:
    if dtype.kind == "V" and dtype.name == "bfloat16":
        return BFLOAT16 if dtype.isnative else BFLOAT16.newbyteorder()
    return dtype


def to_numpy(dtype: np.dtype) -> np.dtype:
    if dtype.names and dtype == BFLOAT16 and (ml_dtypes := sys.modules.get("ml_dtypes")):
        dtype = np.dtype(ml_dtypes.bfloat16)
    return dtype


def dtype_of(code: str) -> np.dtype:
    return BFLOAT16 if code == BFLOAT else np.dtype(code)


def name_of(dtype: np.dtype) -> str:
    return "bfloat16" if dtype == BFLOAT16 else str(dtype)


def code_of(dtype: np.dtype, complaint: str) -> str:
    if dtype.names == BFLOAT16.names and dtype.newbyteorder("=") == BFLOAT16:
        return BFLOAT
    code = f"{dtype.kind}{dtype.itemsize}"
    # Add-on types such as ml_dtypes' can share a kind and size with NumPy's own.
    if code not in ELEMENTS or dtype.isbuiltin == 2:
        raise TypeError(
            f"{complaint} {dtype}; dpreduce takes bool, integers, bfloat16, float16, float32, "
            "float64, complex64 and complex128"
        )
    return code


def is_swapped(dtype: np.dtype) -> bool:
    return not (dtype[0] if dtype.names else dtype).isnative


def on_device(code: str, fp64: bool) -> str:
    """As in dpnp, a device without float64 narrows it."""
    return code if fp64 else _WITHOUT_FP64.get(code, code)


@functools.cache
def promoted(first: str, second: str) -> str:
    codes = {first, second}
    if BFLOAT in codes and codes <= {BFLOAT, "b1", "i1", "u1"}:
        return BFLOAT
    both = np.result_type(*("f4" if code == BFLOAT else code for code in codes))
    return f"{both.kind}{both.itemsize}"


@functools.lru_cache(maxsize=1024)
def can_cast(source: str, target: str, casting: str) -> bool:
    if BFLOAT in (source, target) and casting in ("no", "equiv", "safe"):
        return source == target or (casting == "safe" and promoted(source, target) == target)
    source, target = ("f2" if code == BFLOAT else code for code in (source, target))
    return np.can_cast(source, target, casting)  # type: ignore[arg-type]


def rounded(number: complex, code: str) -> np.ndarray:
    """A number as the type holds it. A bfloat16 comes as the float32 of the same value."""
    with np.errstate(over="ignore"):
        held = np.array(number, "f4" if code == BFLOAT else code)
    return from_bfloat16(to_bfloat16(held)) if code == BFLOAT else held


def stored_bits(number: complex, code: str) -> bytes:
    held = rounded(number, code)
    return (to_bfloat16(held) if code == BFLOAT else held).tobytes()


def to_bfloat16(numbers: np.ndarray) -> np.ndarray:
    """Rounds to the nearest, and to even in a tie."""
    singles = numbers.astype("f4")
    # As a vector, so that a single number also stays in 32 bits under NumPy 1.
    bits = np.where(np.isnan(singles), np.float32("nan"), singles).reshape(-1).view("u4")
    nearest: np.ndarray = bits + 0x7FFF + (bits >> 16 & 1) >> 16
    return nearest.astype("u2").reshape(numbers.shape).view(to_numpy(BFLOAT16))


def from_bfloat16(numbers: np.ndarray) -> np.ndarray:
    """As float32."""
    return np.asarray(numbers.view("u2").astype("u4") << np.uint32(16)).view("f4")
