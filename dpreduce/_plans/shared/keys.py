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


def key_of(element: str, *, one_zero: bool = False) -> Expression:
    """Of the first array's element. With `one_zero`, 0.0 and -0.0 tie."""
    x, code = ex.element(0, element).re, key_code(element)
    last = last_key(code)
    if not is_float(element):
        return ex.cast(x, code) ^ ~last if element in ("u4", "u8") else ex.cast(x, code)
    bits = ex.reinterpret(x, code)
    if one_zero:
        bits = ex.select(ex.equal(bits, ~last), 0, bits)
    return ex.select(ex.equal(x, x), ex.select(bits < 0, bits ^ last, bits), last)
