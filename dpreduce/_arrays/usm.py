"""What the SYCL back end needs from any library whose arrays lie in SYCL's memory."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpreduce._arrays.base import Kind, View


class SyclKind(Kind):
    # Whether its queues are in order, and it lends freed memory only to later work on the same one.
    frees_in_order = False

    @abstractmethod
    def memories(self, arrays: Sequence[Any], like: View) -> list[Any]:
        """The allocation that holds each array or scratch, as dpctl's."""

    @abstractmethod
    def zeroed_memory(self, size: int, like: View) -> Any:
        """A new allocation on the device. Clearing it does not wait for the queue."""


def held_by_device(array: np.ndarray, like: View) -> np.ndarray:
    """In single precision, for a device without double."""
    if array.dtype.char in "dD" and not like.place.sycl_device.has_aspect_fp64:
        return array.astype("f4" if array.dtype.kind == "f" else "c8")
    return array
