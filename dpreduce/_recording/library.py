"""Asks the array library for the types of results, with arrays that hold next to nothing."""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from dpreduce._arrays.base import View
from dpreduce._core.codes import BFLOAT
from dpreduce._core.dtypes import BFLOAT16, code_of, dtype_of, from_numpy, on_device, to_numpy

# Where a library computes in another way than NumPy, for floats and for signed integers.
_OWN_WAYS = {
    ("dpnp", "f", "floor_divide"): "floor_of_rounded_quotient",
    ("dpnp", "i", "right_shift"): "right_shift_or_zero",
    ("cupy", "f", "floor_divide"): "floored_quotient",
    ("cupy", "f", "remainder"): "rounded_remainder",
}


class ArrayLike(NamedTuple):
    code: str
    is_scalar: bool  # it has no dimensions, which matters to NumPy 1


class NumberLike(NamedTuple):
    kind: type
    value: int  # an integer's own, as it may not fit an array's type


class Library(NamedTuple):
    module: Any
    place: Hashable
    fp64: bool

    def operation(self, name: str, code: str) -> str:
        return _OWN_WAYS.get((self.module.__name__, code[0], name), name)

    def code(self, dtype: Any) -> str:
        return code_of(from_numpy(np.dtype(dtype)), "dpreduce.fuse does not support the type")

    def example(self, like: ArrayLike | NumberLike | None) -> Any:
        if not isinstance(like, ArrayLike):
            return like and like.kind(like.value)
        dtype = to_numpy(dtype_of(like.code))
        if self.module is np:
            return np.ones(() if like.is_scalar else 1, "f2" if dtype == BFLOAT16 else dtype)
        if self.module.__name__ == "dpnp":
            return self.module.empty(0, dtype=dtype, sycl_queue=self.place)
        return self.module.empty(0, dtype)


def library_of(view: View, fp64: bool) -> Library:
    """Arrays of other libraries follow NumPy's rules."""
    module = sys.modules.get({"dpnp": "dpnp", "CuPy": "cupy"}.get(view.kind.library, ""), np)
    return Library(module, view.place if module is not np else None, fp64)


@functools.lru_cache(maxsize=4096)
def result_code(
    library: Library, function: Callable[..., Any], *operands: ArrayLike | NumberLike | None
) -> str:
    """It raises what the library does for these types."""
    with np.errstate(all="ignore"):
        code = library.code(function(*map(library.example, operands)).dtype)
    # Without ml_dtypes, float16 has stood in for bfloat16.
    if code == "f2" and any(x and x[0] == BFLOAT for x in operands):
        return BFLOAT
    return on_device(code, library.fp64)
