"""The keys of order/keys.hpp: signed integers that rise with the elements, and end with NaN."""

from dpreduce._core.codes import COMPLEX, is_float, size_of
from dpreduce._core.dtypes import code_of
from dpreduce._core.errors import LeftToDpnp
from dpreduce._core.layout import Description
from dpreduce._kernels import expression as ex
from dpreduce._kernels import structs
from dpreduce._kernels.expression import Expression


class Unordered(LeftToDpnp, TypeError):
    """dpnp sorts complex numbers by their real parts first."""


def ordered_code(name: str, array: Description) -> str:
    code = code_of(array.dtype, f"{name} does not support arrays of type")
    if code in COMPLEX:
        raise Unordered(f"{name} needs real numbers, as complex ones have no order")
    return code


def key_code(element: str) -> str:
    return "i8" if size_of(element) == 8 else "i4"


def kind_of_keys(element: str) -> int:
    kind = "floats" if is_float(element) else "unsigned" if element in ("u4", "u8") else "signed"
    return structs.member("order::Keys", kind)


def last_key(code: str) -> int:
    """The largest key of this type, which among floats is that of NaN."""
    return (1 << 8 * size_of(code) - 1) - 1


def element_of(key: Expression, element: str) -> Expression:
    """The opposite of `key_of`. An element of fewer than four bytes comes with four."""
    last, size = last_key(key.code), size_of(key.code)
    if is_float(element):
        return ex.reinterpret(ex.select(key < 0, key ^ last, key), f"f{size}")
    return ex.cast(key ^ ~last, element) if element in ("u4", "u8") else key


def key_of(element: str) -> Expression:
    """Of the first array's element."""
    x, code = ex.element(0, element).re, key_code(element)
    if is_float(element):
        return key_of_float(x)
    return ex.cast(x, code) ^ ~last_key(code) if element in ("u4", "u8") else ex.cast(x, code)


def key_of_float(x: Expression, *, one_zero: bool = False, nan: int | None = None) -> Expression:
    """With `one_zero`, 0.0 and -0.0 tie. `nan` is the key of NaN, if that is not to be the last."""
    last = last_key(code := key_code(x.code))

    def flipped(bits: Expression) -> Expression:
        return bits ^ (bits >> 8 * size_of(code) - 1 & last)

    bits = ex.reinterpret(x, code)
    bits = ex.select(ex.equal(bits, ~last), 0, bits) if one_zero else bits
    key = ex.select(ex.equal(x, x), flipped(bits), nan or last)
    if not one_zero or code != "i4":
        return key
    # On an NVIDIA GPU a sum keeps subnormal numbers, and its NaN has the bits of the last key.
    quick = flipped(ex.reinterpret(x + 0.0, code))
    return ex.on_nvidia(ex.at_most(quick, ex.constant(nan, code)) if nan else quick, key)
