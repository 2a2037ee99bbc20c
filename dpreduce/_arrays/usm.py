"""What the SYCL back end needs from any library whose arrays lie in SYCL's memory."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from dpreduce._arrays.base import Kind, View, out_of_memory
from dpreduce._core import dpctl_api


class SyclKind(Kind):
    # Whether its queues are in order, and it lends freed memory only to later work on the same one.
    frees_in_order = False

    @abstractmethod
    def memory(self, view: View) -> Any:
        """The allocation that holds the view, as dpctl's."""

    @abstractmethod
    def device_memory(self, size: int, like: View, *, zeroed: bool) -> Any:
        """A new one. Clearing it does not wait for the queue."""


def allocating(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except dpctl_api.AllocationError as error:
        raise out_of_memory(error) from error


def held_by_device(array: np.ndarray, like: View) -> np.ndarray:
    """In single precision, for a device without double."""
    if array.dtype.char in "dD" and not like.place.sycl_device.has_aspect_fp64:
        return array.astype("f4" if array.dtype.kind == "f" else "c8")
    return array
