"""Reuses the memory of NumPy arrays that die during a fused call.

Fresh memory of a megabyte costs more in page faults than a kernel takes to fill it. The pool lasts
for one call, so nothing stays allocated afterwards.
"""

import sys
import threading

import numpy as np

# malloc reuses smaller blocks itself, and larger ones are too much to keep.
POOLED_BYTES = range(128 << 10, 64 << 20)
MOST_ARRAYS = 8


class _Thread(threading.local):
    arrays: list[np.ndarray] | None = None  # the latest that were lent, during a fused call


here = _Thread()


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Any view or buffer of an array refers to it, so its count of references shows its death."""
    if (arrays := here.arrays) is None:
        return np.empty(shape, dtype)
    dead = [k for k in range(len(arrays)) if sys.getrefcount(arrays[k]) == _ONLY_IN_A_LIST]
    for k in reversed(dead):  # the latest is the most likely to be in a cache
        if arrays[k].shape == shape and arrays[k].dtype == dtype and arrays[k].flags.writeable:
            arrays.append(arrays.pop(k))
            return arrays[-1]
    if len(arrays) == MOST_ARRAYS:
        del arrays[dead[0] if dead else 0]
    arrays.append(np.empty(shape, dtype))
    return arrays[-1]


_sample = [object()]
_ONLY_IN_A_LIST = sys.getrefcount(_sample[0])
