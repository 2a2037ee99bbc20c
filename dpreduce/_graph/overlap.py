"""Whether two strided arrays have a byte in common."""

import functools
from types import SimpleNamespace

import numpy as np

from dpreduce._graph.node import KEPT_FORMS, Form

MOST_WORK = 1000  # of NumPy's exact search, after which the arrays count as overlapping
_ANYWHERE = 1 << 60


def overlap(first: Form, at: int, second: Form, other_at: int) -> bool:
    """Each form comes with the address of its first element."""
    apart = other_at - at
    near = first.low < apart + second.high and apart + second.low < first.high
    return near and meet(first, second, apart)


@functools.lru_cache(maxsize=KEPT_FORMS)
def meet(first: Form, second: Form, apart: int) -> bool:
    """For arrays whose spans overlap, as those of two columns do. The second starts `apart` bytes
    after the first."""
    try:
        arrays = _unreadable(first, 0), _unreadable(second, apart)
        return np.shares_memory(*arrays, MOST_WORK)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def _unreadable(form: Form, offset: int) -> np.ndarray:
    """An array with no memory behind it. NumPy only compares its addresses."""
    interface = {
        "version": 3,
        "data": (_ANYWHERE + offset, True),
        "shape": form.shape,
        "strides": form.strides,
        "typestr": f"|V{form.dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def may_overlap_itself(form: Form) -> bool:
    reach = form.dtype.itemsize
    for stride, size in sorted(zip(map(abs, form.strides), form.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False
